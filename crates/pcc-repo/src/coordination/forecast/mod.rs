//! Forecasts conflicts by merging every pair of sessions, and each session with its target, in a scratch repository.
//! It touches no worktree, index or branch.
//!
//! 1. `work` turns each session's committed and uncommitted work into one commit.
//! 2. `pairs` chooses the commits that are to be merged with each other.
//! 3. `trial_merge` merges them, with git unless `insertions` can tell the result without it.
//! 4. `findings` says which of git's conflicts the structural merge resolves, and which clean merges are faulty.
//! 5. `breaks` finds changes that merge cleanly and yet do not fit together.
//! 6. `order` suggests an order in which to land, and `notify` tells each session what is new.

mod breaks;
mod findings;
mod insertions;
mod notify;
mod order;
mod pairs;
mod report;
mod trial_merge;
mod work;

use std::collections::{BTreeSet, HashSet};

use pcc_core::SessionName;
use pcc_core::error::Result;
use pcc_core::process::run_both;
use pcc_git::{Repo, TreeMerge};

use crate::coordination::merges;
use crate::oplog::checkpoints::LatestCheckpoints;
use crate::project::Project;
use crate::state::RepoState;
use crate::state::sessions::{Session, Sessions};
use breaks::BreakFinder;
use pairs::Pair;
use work::Work;

pub use breaks::{Break, breaks_in_merge};
pub use report::{Conflict, PairStatus, Report};

/// A callback that is shown each merge and the names of its two sides. It also gets the repository that has the
/// merge's objects, which is deleted after the forecast.
pub type MergeObserver<'a> = &'a mut dyn FnMut(&Repo, [&str; 2], &TreeMerge);

/// Forecasts the conflicts of the named sessions, or of all if none is named, and tells the sessions of them.
pub fn forecast(project: &Project, names: &[String]) -> Result<Report> {
    of_state(project, &RepoState::load(project)?, names)
}

/// Does the same for a caller that has loaded the repository's state.
pub fn of_state(project: &Project, state: &RepoState, names: &[String]) -> Result<Report> {
    let mut selected = Vec::new();
    for name in names {
        selected.push(&state.sessions().find(project, Some(name))?.name);
    }
    forecast_and_notify(project, state, &Scope { selected, against: None }, None)
}

/// Forecasts the conflicts of the named session, or else of the current one. With a `target`, it merges only with
/// that session or commit.
pub fn forecast_session(
    project: &Project,
    name: Option<&str>,
    target: Option<&str>,
    observer: MergeObserver,
) -> Result<Report> {
    let state = RepoState::load(project)?;
    let scope =
        Scope { selected: vec![&state.sessions().find(project, name)?.name], against: target };
    forecast_and_notify(project, &state, &scope, Some(observer))
}

/// Which merges a forecast is about.
struct Scope<'a> {
    /// The sessions that were asked about. If it is empty, all were.
    selected: Vec<&'a SessionName>,
    /// The only session or commit to merge with, if one was named.
    against: Option<&'a str>,
}

impl Scope<'_> {
    fn includes(&self, session: &Session) -> bool {
        self.selected.is_empty() || self.selected.contains(&&session.name)
    }
}

/// A forecast that no session has been told of yet.
struct Forecast<'a> {
    report: Report,
    to_notify: Vec<&'a Session>,
}

/// Computes a forecast between its two writes, which record the merges that have been found and notify the sessions.
fn forecast_and_notify(
    project: &Project,
    state: &RepoState,
    scope: &Scope,
    observer: Option<MergeObserver>,
) -> Result<Report> {
    let recorded = merges::record(project, state);

    let Forecast { mut report, to_notify } = compute(project, state, scope, observer)?;

    let notified = recorded.and_then(|_| notify::notify_sessions(project, &to_notify, &report));
    if let Err(error) = notified {
        report.warnings.push(format!("the sessions were not told: {}", error.with_next_step()));
    }
    Ok(report)
}

/// Computes a forecast. It writes only to caches and to the scratch repository.
fn compute<'a>(
    project: &Project,
    state: &'a RepoState,
    scope: &Scope,
    observer: Option<MergeObserver>,
) -> Result<Forecast<'a>> {
    let sessions = state.sessions();
    let scan = state.scan();
    let so_far = LatestCheckpoints::load(project, state.agents(), &sessions.all)?;
    let scratch = so_far.project.repo.scratch()?;
    let mut report = Report::default();
    let works =
        work::gather(project, &sessions.all, scan, &so_far, &scratch, &mut report.warnings)?;

    let repo = &scratch.repo;
    let pairs = match scope.against {
        Some(name) => pairs::with_named_side(project, repo, sessions, &works, scope, name)?,
        None => pairs::with_targets_and_each_other(project, repo, scan, sessions, &works, scope)?,
    };
    let changes = pairs::changes_of_sides(repo, &pairs)?;

    let merge_pairs = || {
        let merges = match observer {
            Some(observer) => {
                trial_merge::merge_observed(project, repo, &pairs, &changes, observer)?
            }
            None => trial_merge::merge_or_predict(project, repo, &pairs, &changes)?,
        };
        findings::add_conflicts(project, repo, &merges, &mut report)?;
        findings::find_faults(project, repo, &merges, &changes)
    };
    let (faults, break_finder) =
        run_both(merge_pairs, || BreakFinder::new(&project.state, repo, &changes));
    let faults = faults?;
    report.breaks = find_new_breaks(&break_finder, &pairs, &report);
    report.conflicts.extend(faults);

    report.order = order::landing_order(scan, &works, &report);
    add_what_was_compared(&mut report, &works, &pairs);
    Ok(Forecast { report, to_notify: sessions_to_notify(sessions, &works, scope) })
}

/// Returns each break once. A name that both sides added to one file is left out if that file has a conflict anyway.
fn find_new_breaks(finder: &BreakFinder, pairs: &[Pair], report: &Report) -> Vec<Break> {
    let mut conflicted_files = HashSet::new();
    for Conflict { between: [one, other], path, .. } in
        report.conflicts.iter().chain(&report.resolvable)
    {
        conflicted_files.insert([one, other, path]);
        conflicted_files.insert([other, one, path]);
    }

    let mut seen = HashSet::new();
    let mut breaks = Vec::new();
    for found in pairs.iter().flat_map(|pair| finder.breaks_between(&pair.sides)) {
        let [one, other] = &found.between;
        let is_reported_as_conflict = found.is_same_name_in_one_file()
            && conflicted_files.contains(&[one, other, &found.path]);
        if !is_reported_as_conflict && seen.insert(found.clone()) {
            breaks.push(found);
        }
    }
    breaks
}

/// Fills in the report's targets and compared pairs. A session counts as compared with a target that it has needed no
/// merge with, because it already has all of its commits.
fn add_what_was_compared(report: &mut Report, works: &[Work], pairs: &[Pair]) {
    report.compared = pairs.iter().map(Pair::names).collect();

    let mut targets = BTreeSet::new();
    for work in works {
        for target in work.targets() {
            report.compared.insert([work.session.name.to_string(), target.name.clone()]);
            targets.insert(target.name.clone());
        }
    }
    report.targets = targets.into_iter().collect();
}

/// Returns the sessions that are to hear of their conflicts. A conflict with what the trunk has committed is for the
/// other side to resolve, so the main checkout only hears if it is on another branch or has uncommitted work.
fn sessions_to_notify<'a>(
    sessions: &'a Sessions,
    works: &[Work],
    scope: &Scope,
) -> Vec<&'a Session> {
    // A forecast against one side would retract what a session has been told about the others.
    if scope.against.is_some() {
        return Vec::new();
    }
    let has_own_work = |session: &Session| {
        let work = works.iter().find(|work| work.session.name == session.name);
        work.is_some_and(|work| !work.is_the_trunk || work.commit != work.tip)
    };
    let selected = sessions.all.iter().filter(|session| scope.includes(session));
    selected.filter(|session| !session.checkout.is_main() || has_own_work(session)).collect()
}
