//! Collects the walk-away runs that have ended, on behalf of whatever command happens to run next.
//! It never waits for a run that is still at work, and its failure never fails that command.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use jiff::Timestamp;
use pcc_core::error::{Error, OrLog, Result};
use pcc_core::{RunReport, units};
use pcc_git::WorktreePaths;
use pcc_repo::integration::secrets;
use pcc_repo::project::Project;
use pcc_repo::state::manifest::Manifest;
use pcc_repo::state::run_folder::{RunFolder, RunFolderContents, RunState};
use pcc_repo::state::runs;
use pcc_store::StateDir;

use super::{open_provider_of, wait_or_finish};
use crate::events::EventSink;
use crate::run::time_since;
use crate::runtime::block_on;

/// How long a command waits to hear whether a run has ended, unless it needs that run's work.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a command waits for another process to collect work that it needs.
const OTHER_COLLECTOR_TIMEOUT: Duration = Duration::from_secs(120);
/// After a collection has failed, commands that do not need the work leave it alone for this long.
const RETRY_PAUSE: Duration = Duration::from_secs(10 * 60);

/// The runs whose work a command needs. Other runs are collected too, but only if that is easy.
#[derive(Clone, Debug)]
pub enum Needed {
    None,
    /// Each is the name of a session or of a branch, or the id of a run.
    Named(Vec<String>),
    All,
}

impl Needed {
    fn includes(&self, run: &RunReport) -> bool {
        let names_of_run = [run.name.as_str(), run.branch.as_str(), run.id.as_str()];
        match self {
            Self::None => false,
            Self::Named(names) => names.iter().any(|name| names_of_run.contains(&name.as_str())),
            Self::All => true,
        }
    }
}

#[derive(Default)]
pub struct Report {
    pub collected: Vec<RunReport>,
    pub problems: Vec<Error>,
}

/// A walk-away run whose work is still in its sandbox.
struct Uncollected {
    folder: RunFolder,
    manifest: Manifest,
    is_needed: bool,
}

/// Whether the repository around `dir` may have a walk-away run. It starts no process and opens no database.
pub fn may_have_any(dir: &Path) -> bool {
    // Where the repository is not in the usual place, only git can find it.
    let is_placed_by_git = std::env::var_os("GIT_DIR").is_some();
    match WorktreePaths::discover(dir) {
        Some(paths) if !is_placed_by_git => has_any(&paths.common_dir),
        _ => true,
    }
}

/// Whether the repository with this common directory has a walk-away run.
pub fn has_any(common_dir: &Path) -> bool {
    RunFolder::all(&StateDir::of(common_dir)).iter().any(RunFolder::is_walk_away)
}

/// Collects the runs that have ended. `sink_for` is called for each run that is about to be collected.
pub fn collect_ended(
    project: Project,
    needed: &Needed,
    sink_for: impl Fn(&RunReport) -> EventSink,
) -> Result<Report> {
    let uncollected = find_uncollected(&project, needed);
    let mut report = Report::default();
    if uncollected.is_empty() {
        return Ok(report);
    }
    let project = Arc::new(project);
    block_on(async {
        let answers = join_all(uncollected.iter().map(|run| run.has_ended(&project))).await;
        for (run, has_ended) in uncollected.iter().zip(answers) {
            let collected = match has_ended {
                Ok(true) => run.collect(&project, &sink_for).await,
                Ok(false) => continue,
                Err(error) => Err(error),
            };
            match collected {
                Ok(collected) => report.collected.push(collected),
                Err(error) => report.problems.push(error),
            }
        }
        Ok(report)
    })
}

fn find_uncollected(project: &Project, needed: &Needed) -> Vec<Uncollected> {
    let mut found = Vec::new();
    for folder in RunFolder::all(&project.state).into_iter().filter(RunFolder::is_walk_away) {
        // `cleanup` reports a manifest that cannot be read.
        let Some(RunFolderContents { manifest, state, .. }) = folder.read() else { continue };
        let is_needed = needed.includes(&manifest.report);
        let is_due = match state {
            // Another process follows it, but may not have seen its end yet, as when this machine has just woken.
            RunState::Starting | RunState::Running | RunState::Paused => {
                is_needed && (folder.job_started().exists() || folder.is_known_to_have_ended())
            }
            RunState::WalkedAway | RunState::AwaitingCollection | RunState::Orphaned => {
                let last_failure = folder.collection_failed().modified_at();
                is_needed
                    || last_failure
                        .is_none_or(|time| time_since(time, Timestamp::now()) >= RETRY_PAUSE)
            }
            // The summary of a failed import has said what the user must do first.
            RunState::ImportFailed | RunState::Absent => false,
        };
        if is_due {
            found.push(Uncollected { folder, manifest, is_needed });
        }
    }
    found.sort_by_key(|run| run.manifest.report.started_at);
    found
}

impl Uncollected {
    async fn has_ended(&self, project: &Project) -> Result<bool> {
        if self.folder.is_known_to_have_ended() {
            return Ok(true);
        }
        let ask = async {
            let provider = open_provider_of(project, &self.manifest, None).await?;
            Ok(!provider.is_job_running(self.folder.id()).await?)
        };
        let RunReport { name, provider, .. } = &self.manifest.report;
        let answer: Result<bool> = if self.is_needed && !self.folder.dir().is_owned() {
            ask.await
        } else {
            tokio::time::timeout(ANSWER_TIMEOUT, ask).await.unwrap_or_else(|_| {
                let limit = units::format_duration(ANSWER_TIMEOUT);
                Err(Error::environment(format!("{provider} did not answer within {limit}"))
                    .hint(format!("`git pcc sandbox collect {name}` waits longer")))
            })
        };
        answer.map_err(|error| error.during(format_args!("cannot tell whether {name} has ended")))
    }

    async fn collect(
        &self,
        project: &Arc<Project>,
        sink_for: impl Fn(&RunReport) -> EventSink,
    ) -> Result<RunReport> {
        let RunReport { id, name, secrets, .. } = &self.manifest.report;
        self.folder.seen_to_end().create().or_trace("another process has removed the run's folder");
        // A run that is collected without its secret loses its output, and its work is not searched for the secret.
        let (_, unreadable) = secrets::read_stored_sources(secrets);
        if let Some(secret) = unreadable.first()
            && !self.is_needed
        {
            return Err(Error::environment(format!(
                "{name} has ended, and was not collected because its secret {secret} cannot be read here"
            ))
            .hint(format!(
                "set {secret} so that the work can be searched for it, or run `git pcc sandbox collect {name}`"
            )));
        }
        let events = sink_for(&self.manifest.report);
        let began = Instant::now();
        let fail_if_late = || {
            if began.elapsed() <= OTHER_COLLECTOR_TIMEOUT {
                return Ok(());
            }
            Err(Error::environment(format!("another git-pcc is still collecting {name}"))
                .hint(format!("`git pcc sandbox collect {name}` waits for it")))
        };
        let collected = wait_or_finish(project, id, &events, fail_if_late).await;
        events.finish();
        match collected {
            Ok(Some(report)) => Ok(report),
            // Another process was quicker.
            Ok(None) => runs::find(project, id.as_str()).map(|found| found.report),
            Err(error) => {
                self.folder
                    .collection_failed()
                    .create()
                    .or_trace("cannot record a failed collection");
                Err(error)
            }
        }
    }
}
