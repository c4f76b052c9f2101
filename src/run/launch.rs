//! A run from start to end. One that cannot start is taken back whole.

use std::sync::Arc;

use super::fingerprint::Fingerprint;
use super::finish::Live;
use super::prepare::{Prepared, prepare};
use super::signals::Interrupts;
use super::supervise::Supervisor;
use super::{Feed, Request, Run};
use crate::agent::{claude, credential};
use crate::error::{Error, Result};
use crate::model::{Outcome, RunReport};
use crate::ops::manifest::STARTED;
use crate::ops::presence::Presence;
use crate::ops::{Project, background, runs};
use crate::process::blocking;
use crate::sandbox::{Channel, Program};

/// `on_started` is called once the program runs; any error comes before that.
pub async fn launch(
    project: Project,
    request: Request,
    feed: &Feed,
    on_started: impl FnOnce(&RunReport),
) -> Result<RunReport> {
    let project = Arc::new(project);
    project.settings.warnings().into_iter().for_each(|warning| feed.warn(warning));
    let (prepared, provider) = prepare(&project, request, feed).await?;
    let Prepared { request, settled, plan, gateway, .. } = &prepared;

    let mut interrupts = Interrupts::catch()?;
    let owned = runs::begin(&project, plan, |session| prepared.manifest(session, &*provider))?;
    let take_back = || {
        runs::take_back(&project, &owned.dir, &owned.manifest, plan.is_new, &project.state.lock()?)
    };
    let run = Run::new(project.clone(), owned.manifest.clone(), provider)
        .inspect_err(|_| drop(take_back()))?;
    let abandon = async || run.provider.destroy(&run.dir.id).await.and_then(|()| take_back());
    feed.log_to(project.state.log(&run.dir.id));

    let (started, checked_out) =
        tokio::join!(run.start(&prepared, &mut interrupts, feed), run.check_out(&prepared));
    let (channel, seeded) = match checked_out.and(started) {
        Ok(ready) => ready,
        Err(error) => {
            if let Err(leftover) = abandon().await {
                feed.warn(format!("{leftover}; run `git pcc cleanup`"));
            }
            return Err(error);
        }
    };
    run.announce(&prepared, feed);

    if request.dry_run {
        let exported = run.harvest(&channel, &Default::default()).await;
        run.dir.beat();
        let report = runs::report_so_far(&run.dir, &run.manifest);
        abandon().await.and(exported)?;
        let worktree = report.worktree.clone().filter(|_| !plan.is_new);
        return Ok(RunReport { outcome: Outcome::Success, worktree, ..report });
    }
    let earlier_cost =
        prepared.resumed.as_ref().map_or(0.0, |saved| claude::cost_so_far(&saved.transcript));
    let supervisor = Supervisor {
        run: &run,
        channel: &channel,
        gateway,
        settled,
        feed,
        earlier_cost,
        resumes: prepared.resumed.is_some(),
    };
    let (report, checkpoints) = supervisor.supervise(request, &mut interrupts, on_started).await;
    let report = run.finish(Some(Live { channel, checkpoints, seeded }), report, feed).await?;
    if request.tools.is_some() && report.commit_count > 0 && Presence::load(&project).has_anyone() {
        background::wake_and_forget(project.repo.common_dir(), background::Urgency::Now);
    }
    Ok(report)
}

impl Run {
    async fn check_out(&self, prepared: &Prepared) -> Result<()> {
        let (repo, worktree) = (self.project.repo.clone(), self.manifest.worktree.to_path_buf());
        let is_throwaway = prepared.plan.is_new && prepared.request.dry_run;
        blocking(move || if is_throwaway { Ok(()) } else { repo.populate(&worktree) }).await
    }

    async fn start(
        &self,
        prepared: &Prepared,
        interrupts: &mut Interrupts,
        feed: &Feed,
    ) -> Result<(Channel, Option<Fingerprint>)> {
        // Never abandoned halfway, or the engine might finish it after we had cleaned up.
        self.provider.create(&self.spec).await?;
        let furnish = async {
            let channel = self.provider.connect(&self.dir.id).await?;
            tokio::try_join!(
                self.seed(&channel, feed),
                prepared.gateway.listen(&channel, self.layout.sees_host),
                self.ready_the_agent(&channel, prepared, feed),
            )?;
            let seeded = self.fingerprint(&channel).await;
            Ok((channel, seeded))
        };
        let ready = tokio::select! {
            biased;
            () = interrupts.next() => Err(Error::environment("interrupted before the run began")),
            ready = furnish => ready,
        }?;
        if !prepared.request.dry_run {
            if self.manifest.conversation.is_some() {
                self.remember(&prepared.request.choices)?;
            }
            self.dir.mark(STARTED)?;
        }
        Ok(ready)
    }

    async fn ready_the_agent(
        &self,
        channel: &Channel,
        prepared: &Prepared,
        feed: &Feed,
    ) -> Result<()> {
        if !prepared.request.task.is_agent() {
            return Ok(());
        }
        if self.manifest.is_attended {
            let answers =
                claude::first_run_answers(&self.layout.workspace, prepared.gateway.stand_in());
            channel
                .write_file(&self.layout.home.join(claude::STATE_FILE), answers.as_bytes())
                .await?;
        }
        let credential = prepared.gateway.access().ok_or_else(credential::missing);
        match (check_agent(channel).await.and(credential), &prepared.resumed) {
            (Err(error), _) if prepared.request.dry_run => {
                feed.warn(format!("a real run would stop here: {error}"))
            }
            (Err(error), _) => return Err(error),
            (Ok(_), Some(saved)) => self.restore_conversation(saved).await?,
            (Ok(_), None) => {}
        }
        Ok(())
    }

    fn announce(&self, prepared: &Prepared, feed: &Feed) {
        let RunReport { name, branch, start_commit, .. } = &self.manifest.report;
        let verb = if prepared.plan.is_new { "new session" } else { "continuing" };
        feed.note(format!("{verb} {name} on {branch}, from {}", start_commit.short()));
        let why =
            prepared.reason.as_ref().map(|reason| format!(" (auto: {reason})")).unwrap_or_default();
        feed.note(format!("provider {}{why}: {}", self.provider.name(), self.provider.describe()));
        prepared.warnings.iter().for_each(|warning| feed.warn(warning));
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
