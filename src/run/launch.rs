//! A run from start to end. Everything that can be refused is checked before anything is made.

use std::sync::Arc;
use std::time::Duration;

use super::conversation::{self, Saved};
use super::fingerprint::Fingerprint;
use super::finish::Live;
use super::gateway::Gateway;
use super::request::Settled;
use super::signals::Interrupts;
use super::supervise::Supervisor;
use super::{Feed, Request, Run, Task, max_import, site};
use crate::agent::{claude, credential};
use crate::error::{Error, Result};
use crate::git::short_name;
use crate::model::{DiffStat, Outcome, RunId, RunReport, SessionName, StoredPath, lossy_path};
use crate::ops::manifest::{Manifest, STARTED};
use crate::ops::session::{self, Naming, Plan};
use crate::ops::{Project, preflight, runs};
use crate::process::blocking;
use crate::sandbox::{Channel, Program, Provider, Spec, registry};
use crate::store::Session;

/// How long a sandbox may outlive its timeout, for its work to be exported.
const GRACE: Duration = Duration::from_secs(30 * 60);

/// `on_started` is called once the program runs; any error comes before that.
pub async fn launch(
    project: Project,
    mut request: Request,
    feed: &Feed,
    on_started: impl FnOnce(&RunReport),
) -> Result<RunReport> {
    let project = Arc::new(project);
    project.settings.warnings().into_iter().for_each(|warning| feed.warn(warning));
    let naming = request.name.clone().map_or_else(
        || Naming::Suggested(SessionName::from_text(&request.task.title())),
        Naming::Exact,
    );
    let plan = Arc::new(session::plan(&project, naming, request.base.as_deref())?);
    let resumed = resumed(&project, &request, &plan)?;
    if let Some(saved) = &resumed {
        request.choices = std::mem::take(&mut request.choices).over(saved.choices.clone());
    }
    let settled = request.choices.settle(&project.settings)?;
    max_import(&project)?;
    let gateway =
        Gateway::new(settled.policy.clone(), request.model_access(&settled.policy)?, feed.clone())?;
    let (identity, is_stand_in) = preflight::identity(
        &project.repo,
        request.choices.git_user.clone(),
        request.choices.git_email.clone(),
    )?;

    let (submodules, uncommitted, provider) = tokio::try_join!(
        inspect(&project, &plan, &settled),
        unseen_changes(&project, &plan),
        choose(&project, &plan, &request, &settled, feed)
    )?;
    let (provider, choice) = provider;
    let mut interrupts = Interrupts::catch()?;
    let id = RunId::random();
    let probe = Spec {
        id: id.clone(),
        title: String::new(),
        borrowed: Vec::new(),
        lifetime: GRACE,
        ports: Vec::new(),
    };
    let owned = runs::begin(&project, &plan, |session| Manifest {
        report: first_report(id, session, &plan, &request, provider.name()),
        worktree: StoredPath(session.worktree.clone()),
        target: plan.target.clone(),
        submodules,
        identity,
        options: provider.options().clone(),
        share_objects: settled.share_objects,
        lifetime_seconds: (settled.timeout + GRACE).as_secs(),
        ports: gateway.ports(),
        env: gateway.proxy_environment(provider.layout(&probe).has_network),
        conversation: matches!(request.task, Task::Agent { .. }).then(|| {
            resumed
                .as_ref()
                .map_or_else(|| uuid::Uuid::new_v4().to_string(), |saved| saved.id.clone())
        }),
    })?;
    let take_back = || {
        runs::take_back(&project, &owned.dir, &owned.manifest, plan.is_new, &project.state.lock()?)
    };
    let run = Run::new(project.clone(), owned.manifest.clone(), provider)
        .inspect_err(|_| drop(take_back()))?;
    feed.log_to(project.state.log(&run.dir.id));

    let start = async {
        // Never abandoned halfway, or the engine might finish it after we had cleaned up.
        run.provider.create(&run.spec).await?;
        tokio::select! {
            biased;
            () = interrupts.next() => Err(Error::environment("interrupted before the run began")),
            ready = run.start(&request, resumed.as_ref(), &gateway, feed) => ready,
        }
    };
    let (started, checked_out) = tokio::join!(start, check_out(&run, &plan));
    let (channel, seeded) = match checked_out.and(started) {
        Ok(ready) => ready,
        Err(error) => {
            if let Err(leftover) =
                run.provider.destroy(&run.dir.id).await.and_then(|()| take_back())
            {
                feed.warn(format!("{leftover}; run `git pcc cleanup`"));
            }
            return Err(error);
        }
    };
    announce(&run, &plan, choice, feed);
    uncommitted.into_iter().for_each(|warning| feed.warn(warning));
    if is_stand_in {
        feed.warn("git has no user.name or user.email, so commits get a stand-in; see --git-user and --git-email");
    }

    if request.dry_run {
        let exported = run.harvest(&channel, &Default::default()).await;
        run.provider.destroy(&run.dir.id).await.and_then(|()| take_back()).and(exported)?;
        let report = runs::report_so_far(&run.dir, &run.manifest);
        return Ok(RunReport {
            outcome: Outcome::Success,
            worktree: report.worktree.clone().filter(|_| !plan.is_new),
            ..report
        });
    }
    let earlier_cost = resumed.map_or(0.0, |saved| claude::cost_so_far(&saved.transcript));
    let supervisor = Supervisor {
        run: &run,
        channel: &channel,
        gateway: &gateway,
        settled: &settled,
        feed,
        earlier_cost,
    };
    let (report, checkpoints) = supervisor.supervise(&request, &mut interrupts, on_started).await;
    run.finish(Some(Live { channel, checkpoints, seeded }), report, feed).await
}

fn resumed(project: &Project, request: &Request, plan: &Plan) -> Result<Option<Saved>> {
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
) -> Result<Vec<crate::ops::manifest::Submodule>> {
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
    if matches!(request.task, Task::Agent { .. }) && provider.lacks_agent() && !request.dry_run {
        return Err(Error::environment("Claude Code is not installed").hint(claude::INSTALL_HINT));
    }
    Ok((provider, reason))
}

fn first_report(
    id: RunId,
    session: &Session,
    plan: &Plan,
    request: &Request,
    provider: &str,
) -> RunReport {
    RunReport {
        id,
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
    }
}

async fn check_out(run: &Run, plan: &Plan) -> Result<()> {
    let (repo, worktree) = (run.project.repo.clone(), run.manifest.worktree.to_path_buf());
    let is_throwaway = plan.is_new && run.manifest.report.dry_run;
    blocking(move || if is_throwaway { Ok(()) } else { repo.populate(&worktree) }).await
}

async fn unseen_changes(project: &Arc<Project>, plan: &Arc<Plan>) -> Result<Option<String>> {
    let (project, plan) = (project.clone(), plan.clone());
    blocking(move || Ok(preflight::unseen_changes(&project, &plan))).await
}

fn announce(run: &Run, plan: &Plan, choice: Option<String>, feed: &Feed) {
    let report = &run.manifest.report;
    let verb = if plan.is_new { "new session" } else { "continuing" };
    feed.note(format!(
        "{verb} {} on {}, from {}",
        report.name,
        report.branch,
        report.start_commit.short()
    ));
    let why = choice.map(|reason| format!(" (auto: {reason})")).unwrap_or_default();
    feed.note(format!("provider {}{why}: {}", run.provider.name(), run.provider.describe()));
}

impl Run {
    async fn start(
        &self,
        request: &Request,
        resumed: Option<&Saved>,
        gateway: &Gateway,
        feed: &Feed,
    ) -> Result<(Channel, Option<Fingerprint>)> {
        let channel = self.provider.connect(&self.dir.id).await?;
        let agent = async {
            if !matches!(request.task, Task::Agent { .. }) {
                return Ok(());
            }
            let checked = check_agent(&channel)
                .await
                .and_then(|_| gateway.access().map(drop).ok_or_else(credential::missing));
            match checked {
                Err(error) if request.dry_run => {
                    feed.warn(format!("a real run would stop here: {error}"))
                }
                other => other?,
            }
            match resumed {
                Some(saved) => self.restore_conversation(saved).await,
                None => Ok(()),
            }
        };
        tokio::try_join!(
            self.seed(&channel, feed),
            gateway.listen(&channel, self.layout.sees_host),
            agent
        )?;
        if !request.dry_run {
            self.manifest
                .conversation
                .as_ref()
                .map_or(Ok(()), |_| self.remember(&request.choices))?;
            self.dir.mark(STARTED)?;
        }
        let seeded = self.fingerprint(&channel).await;
        Ok((channel, seeded))
    }
}

/// The agent's version, as it runs in this sandbox.
pub(super) async fn check_agent(channel: &Channel) -> Result<String> {
    let argv = [claude::PROGRAM, "--version"].map(Into::into).into();
    let finished = channel
        .output(Program { argv, env: claude::environment(), ..Program::default() }, b"")
        .await?;
    match finished.status {
        0 => Ok(String::from_utf8_lossy(&finished.stdout).trim().to_owned()),
        127 => Err(Error::environment(
            "Claude Code is not in the sandbox, or needs a C library that the image lacks",
        )
        .hint(format!(
            "{}; or build an image that has it with `git pcc sandbox image`",
            claude::INSTALL_HINT
        ))),
        status => Err(Error::environment(format!(
            "Claude Code does not start in the sandbox (status {status}): {}",
            finished.stderr
        ))
        .hint("raise --memory if it is low, or run `git pcc doctor`")),
    }
}
