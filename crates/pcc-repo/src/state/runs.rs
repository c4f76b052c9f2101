//! Records runs in the database and under refs, and finds them again by merging the database with the runs' folders.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use pcc_core::error::{Error, OrLog, Result};
use pcc_core::{RunId, RunReport, SessionName, spelling};
use pcc_store::{RunDir, StateDir, Store, usage};

use super::manifest::{MANIFEST, Manifest};
use super::run_folder::{RunFolder, RunFolderContents, RunState};
use super::sessions::Session;
use crate::project::Project;

/// The last parts of the refs that keep `git gc` from pruning what a sandbox was given, and what came back from it.
const PINS: [&str; 4] = ["start", "target", "upstream", END_REF];
/// The last part of the ref that holds a run's last commit until that is on a branch.
pub const END_REF: &str = "end";

/// Fails if the session has a run that is under way, or one whose work has not been recovered.
pub fn refuse_if_busy(project: &Project, name: &SessionName) -> Result<()> {
    for run in unfinished(&project.state).iter().filter(|run| run.report.name == *name) {
        match run.state {
            State::Running => {
                return Err(Error::environment(format!("the session {name} already has a run"))
                    .hint(format!("watch it with `git pcc sandbox logs -f {name}`, or stop it with `git pcc sandbox kill {name}`")));
            }
            State::Orphaned => {
                return Err(Error::environment(format!(
                    "the last run of {name} was interrupted, and its work has not been collected"
                ))
                .hint("run `git pcc cleanup` first"));
            }
            State::Ended => {}
        }
    }
    Ok(())
}

/// Removes a run's folder, and the refs that pinned its commits.
pub fn discard(project: &Project, dir: &RunDir) -> Result<()> {
    unpin(project, &dir.id)?;
    dir.remove(MANIFEST)
}

/// Stores the report of a run that has ended, and counts the run in the usage statistics.
pub fn record(project: &Project, run: &RunReport) -> Result<()> {
    project.record_usage(usage::Event::Run(usage::RunUsage {
        id: run.id.clone(),
        provider: run.provider.clone(),
        agent: run.agent.clone(),
        outcome: run.outcome,
        duration_ms: run.duration_ms,
        model_usd: run.cost_usd,
        sandbox_usd: run.sandbox_cost_usd,
    }));
    Store::open(&project.state)?.save_run(run)
}

/// Creates the refs that keep the commits which a sandbox was given.
pub fn pin(project: &Project, manifest: &Manifest) -> Result<()> {
    let names = PINS.iter().map(|leaf| manifest.report.id.reference(leaf));
    project.repo.set_refs(&names.zip(manifest.given_commits()).collect::<Vec<_>>())
}

pub fn unpin(project: &Project, id: &RunId) -> Result<()> {
    let names = PINS.map(|leaf| id.reference(leaf));
    // Where the refs could not be created, git cannot lock them to delete them either.
    let is_absent = |name: &String| project.repo.refs(name).is_ok_and(|refs| refs.is_empty());
    match project.repo.delete_refs(&names) {
        Err(_) if names.iter().all(is_absent) => Ok(()),
        deleted => deleted,
    }
}

/// Deletes both parts of a run's log.
pub fn remove_log(project: &Project, id: &RunId) {
    let log = project.state.run_log_file(id);
    for part in [older_log(&log), log] {
        match fs::remove_file(&part) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            removed => {
                removed.or_log(format_args!("cannot delete {}", part.display()));
            }
        }
    }
}

/// The part of a long log before the current one.
pub fn older_log(log: &Path) -> PathBuf {
    log.with_extension("1.jsonl")
}

/// A run's state as `sandbox list` reports it. It is a summary of [`RunState`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// A walk-away run counts as running until it is collected.
    Running,
    /// Its supervisor is dead, and `cleanup` has not been run.
    Orphaned,
    Ended,
}

impl From<RunState> for State {
    fn from(state: RunState) -> Self {
        match state {
            RunState::Starting
            | RunState::Running
            | RunState::Paused
            | RunState::WalkedAway
            | RunState::AwaitingCollection => Self::Running,
            RunState::Orphaned => Self::Orphaned,
            RunState::ImportFailed | RunState::Absent => Self::Ended,
        }
    }
}

/// A run, as its folder or else the database describes it.
pub struct FoundRun {
    pub report: RunReport,
    pub state: State,
    /// The manifest, for as long as the run has its folder.
    pub manifest: Option<Manifest>,
}

/// Lists the runs that still have a folder. It needs no database.
pub fn unfinished(state_dir: &StateDir) -> Vec<FoundRun> {
    let mut runs = Vec::new();
    for folder in RunFolder::all(state_dir) {
        if let Some(RunFolderContents { manifest, report, state }) = folder.read() {
            runs.push(FoundRun { report, state: state.into(), manifest: Some(manifest) });
        }
    }
    runs
}

fn finished_run(report: RunReport) -> FoundRun {
    FoundRun { report, state: State::Ended, manifest: None }
}

/// Lists runs, oldest first. Without `every_run`, only the last of each session's finished runs is included.
pub fn list(project: &Project, every_run: bool) -> Result<Vec<FoundRun>> {
    unfinished_and_stored(project, |store| store.runs(!every_run))
}

/// Lists every unfinished run, and the finished ones of these sessions alone, however many others there have been.
pub fn of_sessions(project: &Project, sessions: &[&SessionName]) -> Result<Vec<FoundRun>> {
    unfinished_and_stored(project, |store| store.runs_of_sessions(sessions))
}

/// Merges the unfinished runs with those that `select` reads from the database.
fn unfinished_and_stored(
    project: &Project,
    select: impl FnOnce(Store) -> Result<Vec<RunReport>>,
) -> Result<Vec<FoundRun>> {
    let mut runs = unfinished(&project.state);
    let stored = match Store::open_existing(&project.state)? {
        Some(store) => select(store)?,
        None => Vec::new(),
    };

    // Runs are sorted in the database's order, since the clock may have been put back between two of them.
    let positions: HashMap<RunId, usize> =
        stored.iter().map(|run| run.id.clone()).zip(1..).collect();
    let has_folder: Vec<RunId> = runs.iter().map(|run| run.report.id.clone()).collect();
    runs.extend(
        stored.into_iter().filter(|report| !has_folder.contains(&report.id)).map(finished_run),
    );
    runs.sort_by_key(|run| {
        let position_if_not_stored = if run.state == State::Running { usize::MAX } else { 0 };
        (
            positions.get(&run.report.id).copied().unwrap_or(position_if_not_stored),
            run.report.started_at,
        )
    });
    Ok(runs)
}

/// Finds a run by its id, or the last run of a session by the name of the session or of its branch.
pub fn find(project: &Project, wanted: &str) -> Result<FoundRun> {
    let wanted = wanted.strip_prefix("pcc/").unwrap_or(wanted);
    let mut runs = list(project, false)?;
    let is_wanted =
        |run: &FoundRun| run.report.name.as_str() == wanted || run.report.id.as_str() == wanted;
    if let Some(position) = runs.iter().rposition(is_wanted) {
        return Ok(runs.swap_remove(position));
    }
    if let Some(store) = Store::open_existing(&project.state)?
        && let Some(earlier) = store.run(wanted)?
    {
        return Ok(finished_run(earlier));
    }
    let hint = spelling::suggestion(wanted, runs.iter().map(|run| run.report.name.as_str()));
    Err(Error::usage(format!("no run is named {wanted:?}"))
        .hint(hint.as_deref().unwrap_or("see `git pcc sandbox list`")))
}

/// Lists a session's finished runs, oldest first, without those of an earlier session of its name.
pub fn of_session(project: &Project, session: &Session) -> Result<Vec<RunReport>> {
    match Store::open_existing(&project.state)? {
        Some(store) => of_session_in(&store, session),
        None => Ok(Vec::new()),
    }
}

pub(crate) fn of_session_in(store: &Store, session: &Session) -> Result<Vec<RunReport>> {
    // A session that was removed and restored may have had other names before.
    let restored = session.meta.as_ref().filter(|meta| !meta.absences.is_empty());
    let mut names = vec![&session.name];
    if let Some(meta) = restored {
        names.extend(meta.absences.iter().map(|absence| &absence.name));
    }

    let mut runs = store.runs_of_sessions(&names)?;
    if session.was_created_by_git_pcc()
        && let Some(began_at) = session.began_at()
    {
        runs.retain(|run| run.started_at >= began_at);
    }
    if let Some(meta) = restored {
        runs.retain(|run| meta.name_at(run.started_at) == Some(&run.name));
    }
    Ok(runs)
}
