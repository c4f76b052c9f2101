//! Records runs, and finds them again.

use std::collections::HashMap;
use std::fs;

use pcc_core::error::{Error, Result};
use pcc_core::{Kept, Oid, Outcome, RunId, RunReport, SessionName, spelling};
use pcc_store::{CreatedBy, Lock, RunDir, SessionRecord, StateDir, Store, usage};

use super::manifest::{AWAY, COST, ENDING, MANIFEST, Manifest};
use super::sessions::Session;
use crate::project::Project;
use crate::session::plan::{self, Plan};
use crate::transaction::intent::IntentGuard;

/// Refs that hold what was handed to a sandbox, and what came back until it is on a branch.
const PINS: [&str; 4] = ["start", "target", "upstream", END];
pub const END: &str = "end";

/// A run that this process owns until it drops the lock.
pub struct Owned {
    pub dir: RunDir,
    pub manifest: Manifest,
    /// Until its worktree has its files.
    pub making: Option<IntentGuard>,
    pub _lock: Lock,
}

/// Makes the session and the run's folder in one turn, so that a session never has two runs.
pub fn begin(
    project: &Project,
    plan: &Plan,
    describe: impl FnOnce(&SessionRecord) -> Manifest,
) -> Result<Owned> {
    let store = Store::open(&project.state)?;
    let turn = project.turn()?;
    // Checked first, because a busy session is the likeliest reason for a name not to settle.
    if let Some(name) = plan.exact_name() {
        refuse_if_busy(project, name)?;
    }
    let (session, making) =
        plan.apply(project, plan.name(project, &turn)?, CreatedBy::Sandbox, &turn)?;
    let manifest = describe(&session);
    let dir = project.state.run_dir(&manifest.report.id);
    let record = || {
        store.save_session(&session)?;
        let lock = dir.create()?;
        dir.save(MANIFEST, &manifest)?;
        pin(project, &manifest)?;
        store.save_run(&manifest.report).map(|()| lock)
    };
    match record() {
        Ok(lock) => Ok(Owned { dir, manifest, making, _lock: lock }),
        Err(error) => {
            let _ = take_back(project, &dir, &manifest, plan.is_new, &turn);
            Err(error)
        }
    }
}

pub fn refuse_if_busy(project: &Project, name: &SessionName) -> Result<()> {
    for run in unfinished(&project.state).iter().filter(|run| run.report.name == *name) {
        match run.state {
            State::Running => {
                return Err(Error::environment(format!("the session {name} already has a run"))
                    .hint(format!("watch it with `git pcc sandbox logs -f {name}`, or stop it with `git pcc sandbox kill {name}`")));
            }
            State::Orphaned => {
                return Err(Error::environment(format!(
                    "the last run of {name} was cut off, and its work has not been collected"
                ))
                .hint("run `git pcc cleanup` first"));
            }
            State::Ended => {}
        }
    }
    Ok(())
}

/// Removes every trace of a run that did no work, and of its session if that was made for it.
pub fn take_back(
    project: &Project,
    dir: &RunDir,
    manifest: &Manifest,
    with_session: bool,
    turn: &Lock,
) -> Result<()> {
    let report = &manifest.report;
    let store = Store::open(&project.state)?;
    if with_session {
        plan::discard(project, &report.name, &manifest.worktree, &report.start_commit, turn)?;
        store.delete_session(&report.name)?;
    }
    store.delete_run(&dir.id)?;
    remove_log(project, &dir.id);
    discard(project, dir)
}

/// Removes a run's folder, and lets go of what was handed to it.
pub fn discard(project: &Project, dir: &RunDir) -> Result<()> {
    unpin(project, &dir.id).and_then(|()| dir.remove(MANIFEST))
}

/// Removes the session that a finished run had to itself. Its work stays under the run's refs.
pub fn dissolve_session(project: &Project, report: &mut RunReport, tip: &Oid) -> Result<()> {
    let store = Store::open(&project.state)?;
    let reference = report.id.reference("kept/answer");
    project.repo.set_import_ref(&reference, tip)?;
    report.kept.push(Kept::new("the agent's whole answer", reference));
    if let Some(worktree) = project.repo.worktree_of(&report.branch)? {
        plan::discard(project, &report.name, &worktree.path, tip, &project.state.lock()?)?;
    }
    (report.worktree, report.resumable) = (None, false);
    store.delete_session(&report.name)?;
    store.save_run(report)
}

/// Of a run that has ended.
pub fn record(project: &Project, run: &RunReport) -> Result<()> {
    project.count(usage::Event::Run(usage::RunUsage {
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

pub fn pin(project: &Project, manifest: &Manifest) -> Result<()> {
    let names = PINS.iter().map(|leaf| manifest.report.id.reference(leaf));
    project.repo.set_refs(&names.zip(manifest.known()).collect::<Vec<_>>())
}

pub fn unpin(project: &Project, id: &RunId) -> Result<()> {
    let names = PINS.map(|leaf| id.reference(leaf));
    // Where they could not be made, git cannot lock them to delete them either.
    let is_absent = |name: &String| project.repo.refs(name).is_ok_and(|it| it.is_empty());
    let deleted = project.repo.delete_refs(&names);
    deleted.or_else(|error| if names.iter().all(is_absent) { Ok(()) } else { Err(error) })
}

pub fn remove_log(project: &Project, id: &RunId) {
    let log = project.state.log(id);
    let _ = [fs::remove_file(older_log(&log)), fs::remove_file(log)];
}

/// The part of a long log before the current one.
pub fn older_log(log: &std::path::Path) -> std::path::PathBuf {
    log.with_extension("1.jsonl")
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// One that was walked away from counts as this until it is collected.
    Running,
    /// Its supervisor is dead, and `cleanup` has not been run.
    Orphaned,
    Ended,
}

pub struct Found {
    pub report: RunReport,
    pub state: State,
    /// Present while the run still has its folder.
    pub manifest: Option<Manifest>,
}

/// The best that a run's folder knows of it.
pub fn report_so_far(dir: &RunDir, manifest: &Manifest) -> RunReport {
    dir.load(ENDING).ok().flatten().unwrap_or_else(|| {
        let start = manifest.report.started_at;
        let elapsed = start.duration_until(dir.last_beat().unwrap_or(start));
        let duration_ms = elapsed.as_millis().try_into().unwrap_or(0);
        RunReport {
            cost_usd: dir.load(COST).ok().flatten(),
            duration_ms,
            ..manifest.report.clone()
        }
    })
}

/// The runs that still have a folder. Needs no database.
pub fn unfinished(state: &StateDir) -> Vec<Found> {
    let found = |dir: RunDir| {
        // In this order, because a finishing run removes its manifest before it lets go of its lock.
        let is_owned = dir.is_owned();
        let manifest: Manifest = dir.load(MANIFEST).ok()??;
        let report = report_so_far(&dir, &manifest);
        let state = match (is_owned, report.outcome) {
            (true, _) => State::Running,
            (false, Outcome::ImportFailed) => State::Ended,
            (false, Outcome::Running) if dir.has(AWAY) => State::Running,
            (false, _) => State::Orphaned,
        };
        Some(Found { report, state, manifest: Some(manifest) })
    };
    state.run_dirs().into_iter().filter_map(found).collect()
}

fn recorded(report: RunReport) -> Found {
    Found { report, state: State::Ended, manifest: None }
}

/// Oldest first. Without `every_run`, finished runs are left out but for each session's last.
pub fn list(project: &Project, every_run: bool) -> Result<Vec<Found>> {
    with_stored(project, |store| store.runs(!every_run))
}

/// Every unfinished run, and the finished ones of these sessions alone, however many others there have been.
pub fn of_sessions(project: &Project, sessions: &[&SessionName]) -> Result<Vec<Found>> {
    with_stored(project, |store| store.runs_among(sessions))
}

fn with_stored(
    project: &Project,
    select: impl FnOnce(Store) -> Result<Vec<RunReport>>,
) -> Result<Vec<Found>> {
    let mut runs = unfinished(&project.state);
    let stored = Store::open_existing(&project.state)?.map(select).transpose()?.unwrap_or_default();
    // In the database's order, since the clock may have been put back between two runs.
    let places: HashMap<RunId, usize> = stored.iter().map(|it| it.id.clone()).zip(1..).collect();
    let has_folder: Vec<RunId> = runs.iter().map(|run| run.report.id.clone()).collect();
    runs.extend(stored.into_iter().filter(|report| !has_folder.contains(&report.id)).map(recorded));
    runs.sort_by_key(|run| {
        let unlisted = if run.state == State::Running { usize::MAX } else { 0 };
        (places.get(&run.report.id).copied().unwrap_or(unlisted), run.report.started_at)
    });
    Ok(runs)
}

/// By session name (its last run), branch name or run id.
pub fn find(project: &Project, wanted: &str) -> Result<Found> {
    let wanted = wanted.strip_prefix("pcc/").unwrap_or(wanted);
    let mut runs = list(project, false)?;
    if let Some(at) = runs
        .iter()
        .rposition(|run| [run.report.name.as_str(), run.report.id.as_str()].contains(&wanted))
    {
        return Ok(runs.swap_remove(at));
    }
    let earlier =
        Store::open_existing(&project.state)?.map(|store| store.run(wanted)).transpose()?.flatten();
    earlier.map(recorded).ok_or_else(|| {
        let hint = spelling::suggestion(wanted, runs.iter().map(|run| run.report.name.as_str()));
        Error::usage(format!("no run is named {wanted:?}"))
            .hint(hint.as_deref().unwrap_or("see `git pcc sandbox list`"))
    })
}

/// A session's finished runs, oldest first, without those of an earlier session of its name.
pub fn of_session(project: &Project, session: &Session) -> Result<Vec<RunReport>> {
    match Store::open_existing(&project.state)? {
        Some(store) => of_session_in(&store, session),
        None => Ok(Vec::new()),
    }
}

pub(crate) fn of_session_in(store: &Store, session: &Session) -> Result<Vec<RunReport>> {
    let since = if session.is_ours() { session.began_at() } else { None };
    let mut names = vec![&session.name];
    let restored = session.meta.as_ref().filter(|origin| !origin.absences.is_empty());
    names.extend(restored.iter().flat_map(|origin| &origin.absences).map(|it| &it.name));
    let mut runs = store.runs_among(&names)?;
    runs.retain(|run| since.is_none_or(|since| run.started_at >= since));
    if let Some(origin) = restored {
        runs.retain(|run| origin.name_at(run.started_at) == Some(&run.name));
    }
    Ok(runs)
}
