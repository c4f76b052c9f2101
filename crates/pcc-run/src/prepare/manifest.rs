//! Describes a prepared run as a manifest, and turns that into a [`Run`].

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use pcc_agent::credential::{ModelAccess, SUBSCRIPTION_VARIABLE};
use pcc_core::error::Result;
use pcc_core::{DiffStat, Outcome, RunReport, SessionName, StoredPath, lossy_path};
use pcc_git::short_name;
use pcc_repo::project::Project;
use pcc_repo::state::manifest::Manifest;
use pcc_sandbox::Provider;
use pcc_sandbox::catalogue::KeyHandling;
use pcc_store::SessionRecord;

use super::Prepared;
use crate::request::Task;
use crate::run::Run;

/// How long a sandbox may outlive its timeout, for its work to be exported.
const GRACE: Duration = Duration::from_secs(30 * 60);
/// The shorter grace of a walk-away run that is billed until its deadline. It only has to cover seeding.
const BILLED_WALK_AWAY_GRACE: Duration = Duration::from_secs(10 * 60);
/// The name that a check's sandbox has in its provider's listings, and after which the branch inside it is named.
const CHECK_LABEL: &str = "check";

impl Prepared {
    /// The manifest of a run whose work goes to a session.
    pub(crate) fn session_manifest(
        &self,
        session: &SessionRecord,
        provider: &dyn Provider,
        now: Timestamp,
    ) -> Manifest {
        let mut manifest = self.manifest(session.name.clone(), provider, now);
        manifest.worktree = StoredPath(session.worktree.clone());
        manifest.report.worktree = Some(lossy_path(&session.worktree));
        manifest.report.branch = session.branch.clone();
        manifest.report.target =
            session.target.as_deref().map(|target| short_name(target).to_owned());
        manifest
    }

    /// The manifest of a check. It has no session and no worktree, and is never stored.
    pub(crate) fn check_manifest(&self, provider: &dyn Provider, now: Timestamp) -> Manifest {
        self.manifest(SessionName::from_folder(CHECK_LABEL), provider, now)
    }

    /// Makes the run's handle, with what only the process that prepared the run knows: its secrets and its egress.
    pub(crate) fn new_run(
        &self,
        project: Arc<Project>,
        manifest: Manifest,
        provider: Box<dyn Provider>,
    ) -> Result<Run> {
        let mut run = Run::new(project, manifest, provider)?;
        run.spec.egress = self.egress.clone();
        run.redactor = self.redactor.clone();
        run.unknown_secrets.clear();
        Ok(run)
    }

    fn manifest(&self, name: SessionName, provider: &dyn Provider, now: Timestamp) -> Manifest {
        let conversation = match &self.resumed {
            _ if !self.is_claude() => None,
            Some(resumed) => Some(resumed.id.clone()),
            None => Some(uuid::Uuid::new_v4().to_string()),
        };
        Manifest {
            report: self.first_report(name, provider, now),
            worktree: StoredPath(PathBuf::new()),
            target: self.plan.target.clone(),
            upstream: self.upstream.clone(),
            skips_filters: self.resolved.skip_filters,
            uses_lfs: self.contents.uses_lfs,
            submodules: self.contents.submodules.clone(),
            identity: self.identity.clone(),
            options: provider.options().clone(),
            share_objects: self.resolved.share_objects && provider.capabilities().shares_host_files,
            lifetime_seconds: self.lifetime(provider).as_secs(),
            ports: self.gateway.ports(),
            env: self.gateway.proxy_environment(provider.has_network()),
            conversation,
            is_attended: matches!(self.request.task, Task::Interactive(_)),
            repair_terms: self.request.repair.as_ref().map(|repair| repair.terms.clone()),
        }
    }

    /// How long the sandbox's processes may run. Its files outlast them.
    fn lifetime(&self, provider: &dyn Provider) -> Duration {
        // A template's set-up has a timeout of its own, as long as the program's.
        let work = self.resolved.timeout * if self.resolved.template.is_some() { 2 } else { 1 };
        let is_billed_while_idle = self.request.walks_away && provider.capabilities().can_pause;
        work + if is_billed_while_idle { BILLED_WALK_AWAY_GRACE } else { GRACE }
    }

    /// When the work of a walk-away run is deleted, if the user has set a limit.
    fn collect_by(&self, provider: &dyn Provider, now: Timestamp) -> Option<Timestamp> {
        if !self.request.walks_away {
            return None;
        }
        Some(now + (self.lifetime(provider) + provider.file_retention()?))
    }

    /// Says where each secret that the sandbox can see comes from, so that a later process can redact it too.
    fn secret_sources(&self, provider: &dyn Provider) -> Vec<String> {
        let mut sources = self.request.options.grants.secrets.clone();
        if self.gateway.access().is_some_and(ModelAccess::is_subscription) {
            sources.push(SUBSCRIPTION_VARIABLE.to_owned());
        }
        if provider.capabilities().key_handling == KeyHandling::Visible {
            sources.extend(self.egress.keys.iter().map(|key| key.variable.to_owned()));
        }
        sources
    }

    fn first_report(
        &self,
        name: SessionName,
        provider: &dyn Provider,
        now: Timestamp,
    ) -> RunReport {
        let Self { request, plan, resolved, .. } = self;
        RunReport {
            id: self.id.clone(),
            branch: name.branch(),
            name,
            worktree: None,
            target: None,
            provider: provider.kind().to_string(),
            task: request.task.title(&self.redactor),
            dry_run: request.dry_run,
            outcome: Outcome::Running,
            exit_code: None,
            cost_usd: None,
            started_at: now,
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
            agent: if request.task.is_agent() {
                Some(resolved.agent.name().to_owned())
            } else {
                None
            },
            batch: Some(request.batch_id()),
            sandbox_cost_usd: None,
            rate_limited: false,
            interruption: None,
            retry_at: None,
            question: None,
            closing_words: None,
            undelivered_messages: Vec::new(),
            template: resolved.template.as_ref().map(|template| template.name.clone()),
            setup: None,
            secrets: self.secret_sources(provider),
            leaks: Vec::new(),
            check: None,
            provider_reason: self.provider_reason.clone(),
            walk_away: request.walks_away,
            collect_by: self.collect_by(provider, now),
            repair: request.repair.is_some(),
        }
    }
}
