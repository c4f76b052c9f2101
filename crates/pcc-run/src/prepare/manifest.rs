//! What is put on record of a run before it starts.

use std::time::Duration;

use pcc_agent::credential::SUBSCRIPTION_VARIABLE;
use pcc_core::{DiffStat, Outcome, RunReport, StoredPath, lossy_path};
use pcc_git::short_name;
use pcc_repo::state::manifest::Manifest;
use pcc_sandbox::Provider;
use pcc_sandbox::catalogue::{self, Keys};
use pcc_store::SessionRecord;

use super::Prepared;
use crate::Task;

/// How long a sandbox may outlive its timeout, for its work to be exported.
const GRACE: Duration = Duration::from_secs(30 * 60);

/// The same for a run that is walked away from and billed until its deadline. It only has to be seeded first.
const BILLED_AWAY_GRACE: Duration = Duration::from_secs(10 * 60);

impl Prepared {
    /// How long the sandbox's processes may run. Its files outlast them.
    fn lifetime(&self, provider: &str) -> Duration {
        let work = self.settled.timeout * if self.settled.template.is_some() { 2 } else { 1 };
        let is_billed_while_idle = self.request.walks_away && catalogue::facts(provider).pauses;
        work + if is_billed_while_idle { BILLED_AWAY_GRACE } else { GRACE }
    }

    /// When the work of a run that is walked away from is deleted, if the user has set a limit.
    fn collect_by(&self, provider: &dyn Provider) -> Option<jiff::Timestamp> {
        if !self.request.walks_away {
            return None;
        }
        let limit = provider.as_remote()?.keep_limit()?;
        Some(jiff::Timestamp::now() + (self.lifetime(provider.name()) + limit))
    }

    pub fn manifest(&self, session: &SessionRecord, provider: &dyn Provider) -> Manifest {
        let conversation = || {
            self.resumed
                .as_ref()
                .map_or_else(|| uuid::Uuid::new_v4().to_string(), |saved| saved.id.clone())
        };
        Manifest {
            report: RunReport {
                collect_by: self.collect_by(provider),
                ..self.first_report(session, provider.name())
            },
            worktree: StoredPath(session.worktree.clone()),
            target: self.plan.target.clone(),
            upstream: self.upstream.clone(),
            skips_filters: self.settled.skip_filters,
            submodules: self.submodules.clone(),
            identity: self.identity.clone(),
            options: provider.options().clone(),
            share_objects: self.settled.share_objects && provider.as_remote().is_none(),
            lifetime_seconds: self.lifetime(provider.name()).as_secs(),
            ports: self.gateway.ports(),
            env: self.gateway.proxy_environment(provider.has_network()),
            conversation: self.is_claude().then(conversation),
            is_attended: matches!(self.request.task, Task::Interactive(_)),
        }
    }

    fn first_report(&self, session: &SessionRecord, provider: &str) -> RunReport {
        let Self { request, plan, settled, .. } = self;
        let subscription = self
            .gateway
            .access()
            .filter(|it| it.is_subscription())
            .map(|_| SUBSCRIPTION_VARIABLE.to_owned());
        let is_visible = catalogue::facts(provider).keys == Keys::Visible;
        let keys =
            self.egress.keys.iter().filter(|_| is_visible).map(|key| key.variable.to_owned());
        RunReport {
            id: self.id.clone(),
            name: session.name.clone(),
            branch: session.branch.clone(),
            worktree: Some(lossy_path(&session.worktree)),
            target: session.target.as_deref().map(|target| short_name(target).to_owned()),
            provider: provider.to_owned(),
            task: request.task.title(&self.redactor),
            dry_run: request.dry_run,
            outcome: Outcome::Running,
            exit_code: None,
            cost_usd: None,
            started_at: jiff::Timestamp::now(),
            duration_ms: 0,
            detail: None,
            hint: None,
            resumable: false,
            start_commit: plan.start.clone(),
            end_commit: None,
            parked_on: None,
            commit_count: 0,
            commits: Vec::new(),
            diffstat: DiffStat::default(),
            flagged: Vec::new(),
            changed_tests: Vec::new(),
            kept: Vec::new(),
            kept_files: None,
            refused_hosts: Vec::new(),
            violations: Vec::new(),
            agent: request.task.is_agent().then(|| settled.agent.name().to_owned()),
            batch: Some(request.group.id.clone()),
            sandbox_cost_usd: None,
            rate_limited: false,
            template: settled.template.as_ref().map(|it| it.name.clone()),
            setup: None,
            secrets: request
                .options
                .grants
                .secrets
                .iter()
                .cloned()
                .chain(subscription)
                .chain(keys)
                .collect(),
            leaks: Vec::new(),
            check: None,
            provider_reason: self.reason.clone(),
            walk_away: request.walks_away,
            collect_by: None,
        }
    }
}
