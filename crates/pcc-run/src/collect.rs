//! Collects the walked-away runs that have ended, on behalf of whatever command happens to run next.
//! It never waits for a run that is still at work, and its failure never fails that command.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use pcc_core::error::{Error, Result};
use pcc_core::files::modified;
use pcc_core::{Outcome, RunReport, units};
use pcc_git::WorktreePaths;
use pcc_repo::integration::secrets;
use pcc_repo::project::Project;
use pcc_repo::state::manifest::{
    AWAY, COLLECTION_FAILED, ENDING, JOB_STARTED, MANIFEST, Manifest, SEEN_TO_END,
};
use pcc_repo::state::runs;
use pcc_store::{RunDir, StateDir};

use crate::cost_meter::since;
use crate::{EventSink, block_on, manage};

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

/// A walked-away run whose work is still in its sandbox.
struct Uncollected {
    dir: RunDir,
    manifest: Manifest,
    is_needed: bool,
}

/// Whether the repository around `dir` may have a walked-away run. It starts no process and opens no database.
pub fn may_have_any(dir: &Path) -> bool {
    // Where the repository is not in the usual place, only git can find it.
    let is_placed_by_git = std::env::var_os("GIT_DIR").is_some();
    match WorktreePaths::discover(dir) {
        Some(place) if !is_placed_by_git => has_any(&place.common_dir),
        _ => true,
    }
}

pub fn has_any(common_dir: &Path) -> bool {
    StateDir::of(common_dir).run_dirs().iter().any(|dir| dir.has(AWAY))
}

/// `feed_for` is called for each run that is about to be collected.
pub fn collect_ended(
    project: Project,
    needed: &Needed,
    feed_for: impl Fn(&RunReport) -> EventSink,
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
                Ok(true) => run.collect(&project, &feed_for).await,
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
    for dir in project.state.run_dirs().into_iter().filter(|dir| dir.has(AWAY)) {
        // `cleanup` reports a manifest that cannot be read.
        let Ok(Some(manifest)) = dir.load::<Manifest>(MANIFEST) else { continue };
        let is_needed = needed.includes(&manifest.report);
        let is_due = if dir.is_owned() {
            // Another process follows it, but may not have seen its end yet, as when this machine has just woken.
            is_needed && (dir.has(JOB_STARTED) || is_known_to_have_ended(&dir))
        } else if runs::report_so_far(&dir, &manifest).outcome == Outcome::ImportFailed {
            // Its summary has said what the user must do first.
            false
        } else {
            let last_failure = modified(&dir.path().join(COLLECTION_FAILED));
            is_needed || last_failure.is_none_or(|time| since(time) >= RETRY_PAUSE)
        };
        if is_due {
            found.push(Uncollected { dir, manifest, is_needed });
        }
    }
    found.sort_by_key(|run| run.manifest.report.started_at);
    found
}

fn is_known_to_have_ended(dir: &RunDir) -> bool {
    dir.has(SEEN_TO_END) || dir.has(ENDING)
}

impl Uncollected {
    async fn has_ended(&self, project: &Project) -> Result<bool> {
        if is_known_to_have_ended(&self.dir) {
            return Ok(true);
        }
        let ask = async {
            let provider = manage::provider_of(project, &self.manifest, None).await?;
            match provider.as_remote() {
                Some(remote) => Ok(!remote.job_runs(&self.dir.id).await?),
                None => Ok(false),
            }
        };
        let RunReport { name, provider, .. } = &self.manifest.report;
        let answer: Result<bool> = if self.is_needed && !self.dir.is_owned() {
            ask.await
        } else {
            tokio::time::timeout(ANSWER_TIMEOUT, ask).await.unwrap_or_else(|_| {
                let limit = units::duration(ANSWER_TIMEOUT);
                Err(Error::environment(format!("{provider} did not answer within {limit}"))
                    .hint(format!("`git pcc sandbox collect {name}` waits longer")))
            })
        };
        answer.map_err(|error| error.during(format_args!("cannot tell whether {name} has ended")))
    }

    async fn collect(
        &self,
        project: &Arc<Project>,
        feed_for: impl Fn(&RunReport) -> EventSink,
    ) -> Result<RunReport> {
        let RunReport { id, name, secrets, .. } = &self.manifest.report;
        self.mark(SEEN_TO_END);
        // A run that is collected without its secret loses its output, and its work is not searched for the secret.
        let (_, unreadable) = secrets::read_again(secrets);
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
        let feed = feed_for(&self.manifest.report);
        let began = Instant::now();
        let is_in_time = || {
            if began.elapsed() <= OTHER_COLLECTOR_TIMEOUT {
                return Ok(());
            }
            Err(Error::environment(format!("another git-pcc is still collecting {name}"))
                .hint(format!("`git pcc sandbox collect {name}` waits for it")))
        };
        let collected = manage::see_to_the_end(project, id, &feed, is_in_time).await;
        feed.finish();
        match collected {
            Ok(Some(report)) => Ok(report),
            // Another process was quicker.
            Ok(None) => runs::find(project, id.as_str()).map(|found| found.report),
            Err(error) => {
                self.mark(COLLECTION_FAILED);
                Err(error)
            }
        }
    }

    fn mark(&self, name: &str) {
        if let Err(error) = self.dir.mark(name) {
            tracing::debug!(%error, name, "the run's folder was not marked");
        }
    }
}
