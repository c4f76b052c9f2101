//! Everything that can refuse a run, checked before anything is made.

use std::sync::Arc;
use std::time::Duration;

use super::conversation::{self, Saved};
use super::gateway::Gateway;
use super::request::Settled;
use super::{Feed, Request, Task, max_import, site};
use crate::agent::claude;
use crate::config::{self, Source};
use crate::error::{Error, Result};
use crate::git::short_name;
use crate::model::{
    DiffStat, Identity, Outcome, RunId, RunReport, SessionName, StoredPath, lossy_path,
};
use crate::ops::manifest::{Manifest, Submodule};
use crate::ops::session::{self, Naming, Plan};
use crate::ops::{Project, preflight, runs, start};
use crate::process::blocking;
use crate::sandbox::{Provider, registry};
use crate::store::SessionRecord;

/// How long a sandbox may outlive its timeout, for its work to be exported.
const GRACE: Duration = Duration::from_secs(30 * 60);

/// A person's working day is longer than an unattended task.
const ATTENDED_TIMEOUT: Duration = Duration::from_secs(24 * 3600);

pub struct Prepared {
    pub request: Request,
    pub settled: Settled,
    pub plan: Arc<Plan>,
    pub resumed: Option<Saved>,
    pub gateway: Arc<Gateway>,
    /// Why `auto` picked the provider.
    pub reason: Option<String>,
    /// To be shown only if the run starts.
    pub warnings: Vec<String>,
    identity: Identity,
    submodules: Vec<Submodule>,
}

pub async fn prepare(
    project: &Arc<Project>,
    mut request: Request,
    feed: &Feed,
) -> Result<(Prepared, Box<dyn Provider>)> {
    let suggested = || Naming::Suggested(SessionName::from_text(&request.task.title()));
    let naming = request.name.clone().map_or_else(suggested, Naming::Exact);
    let plan = Arc::new(session::plan(project, naming, request.base.as_deref())?);
    let resumed = resumed(project, &request, &plan)?;
    if let Some(saved) = &resumed {
        request.choices = std::mem::take(&mut request.choices).over(saved.choices.clone());
    }
    let mut settled = request.choices.settle(&project.settings)?;
    let is_unset = request.choices.timeout.is_none()
        && project.settings.lookup(config::TIMEOUT).0 == Source::Default;
    if is_unset && matches!(request.task, Task::Interactive(_)) {
        settled.timeout = ATTENDED_TIMEOUT;
    }
    // A bad value must be refused now, not when the work comes back.
    max_import(project)?;
    let access = request.model_access(&settled.policy)?;
    let has_a_desk = request.tools.is_some() && request.task.is_agent();
    let gateway = Gateway::new(settled.policy.clone(), access, has_a_desk, feed.clone())?;
    let (name, email) = (request.choices.git_user.clone(), request.choices.git_email.clone());
    let (identity, is_stand_in) = preflight::identity(&project.repo, name, email)?;
    let (submodules, unseen, (provider, reason)) = tokio::try_join!(
        inspect(project, &plan, &settled),
        unseen_changes(project, &plan),
        choose(project, &plan, &request, &settled, feed)
    )?;
    let stand_in = "git has no user.name or user.email, so commits get a stand-in; see --git-user and --git-email";
    let warnings = unseen
        .into_iter()
        .chain(preflight::parked_work(project, &plan))
        .chain(is_stand_in.then(|| stand_in.to_owned()))
        .collect();
    Ok((
        Prepared {
            request,
            settled,
            plan,
            resumed,
            gateway,
            reason,
            warnings,
            identity,
            submodules,
        },
        provider,
    ))
}

fn resumed(project: &Project, request: &Request, plan: &Plan) -> Result<Option<Saved>> {
    if let (Task::Interactive(_), Some(name)) = (&request.task, plan.exact_name()) {
        let dir = if plan.is_new {
            start::parted_sandbox_conversation(project, name)
        } else {
            Some(project.state.conversation_dir(name))
        };
        return Ok(dir.and_then(|dir| conversation::load_from(&dir)));
    }
    let Some(name) =
        plan.exact_name().filter(|_| matches!(request.task, Task::Agent { resume: true, .. }))
    else {
        return Ok(None);
    };
    if plan.is_new {
        return Err(Error::usage(format!("there is no session named {name}"))
            .hint("see `git pcc sandbox list`"));
    }
    runs::refuse_if_busy(project, name)?;
    conversation::load(project, name).map(Some)
}

async fn inspect(
    project: &Arc<Project>,
    plan: &Arc<Plan>,
    settled: &Settled,
) -> Result<Vec<Submodule>> {
    let (project, plan, skip_filters) = (project.clone(), plan.clone(), settled.skip_filters);
    blocking(move || {
        let commits: Vec<_> =
            [plan.start.clone()].into_iter().chain(plan.target.clone().map(|(_, id)| id)).collect();
        // The main checkout first: its submodules' repositories outlive every other worktree.
        let checkouts: Vec<_> =
            [&*plan.main_checkout].into_iter().chain(project.repo.checkout()).collect();
        preflight::inspect(&project, &commits, &checkouts, skip_filters)
    })
    .await
}

async fn choose(
    project: &Project,
    plan: &Plan,
    request: &Request,
    settled: &Settled,
    feed: &Feed,
) -> Result<(Box<dyn Provider>, Option<String>)> {
    let site = site(project, Some(plan.root.clone()));
    let (provider, reason) =
        registry::select(settled.provider, &site, &settled.options, &|line| feed.note(line))
            .await?;
    if request.task.is_agent() && provider.lacks_agent() && !request.dry_run {
        return Err(Error::environment("Claude Code is not installed").hint(claude::INSTALL_HINT));
    }
    Ok((provider, reason))
}

async fn unseen_changes(project: &Arc<Project>, plan: &Arc<Plan>) -> Result<Option<String>> {
    let (project, plan) = (project.clone(), plan.clone());
    blocking(move || Ok(preflight::unseen_changes(&project, &plan))).await
}

impl Prepared {
    pub fn manifest(&self, session: &SessionRecord, provider: &dyn Provider) -> Manifest {
        let conversation = || {
            self.resumed
                .as_ref()
                .map_or_else(|| uuid::Uuid::new_v4().to_string(), |saved| saved.id.clone())
        };
        Manifest {
            report: self.first_report(session, provider.name()),
            worktree: StoredPath(session.worktree.clone()),
            target: self.plan.target.clone(),
            submodules: self.submodules.clone(),
            identity: self.identity.clone(),
            options: provider.options().clone(),
            share_objects: self.settled.share_objects,
            lifetime_seconds: (self.settled.timeout + GRACE).as_secs(),
            ports: self.gateway.ports(),
            env: self.gateway.proxy_environment(provider.has_network()),
            conversation: self.request.task.is_agent().then(conversation),
            is_attended: matches!(self.request.task, Task::Interactive(_)),
        }
    }

    fn first_report(&self, session: &SessionRecord, provider: &str) -> RunReport {
        let Self { request, plan, .. } = self;
        RunReport {
            id: RunId::random(),
            name: session.name.clone(),
            branch: session.branch.clone(),
            worktree: Some(lossy_path(&session.worktree)),
            target: session.target.as_deref().map(|target| short_name(target).to_owned()),
            provider: provider.to_owned(),
            task: request.task.title(),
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
            kept: Vec::new(),
            refused_hosts: Vec::new(),
            violations: Vec::new(),
        }
    }
}
