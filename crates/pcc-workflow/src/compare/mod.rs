//! Ranks attempts at one task: by their tests and their check, then by conflicts with other work, the size of the
//! diff and the cost. It runs no check.

pub mod checks;

use pcc_core::error::{Error, Result};
use pcc_core::{ChangedTest, Check, DiffStat, Oid, Outcome, RunReport, SessionName, units};
use pcc_repo::coordination::forecast;
use pcc_repo::integration::changed_tests;
use pcc_repo::project::Project;
use pcc_repo::state::own_work::OwnWork;
use pcc_repo::state::sessions::{Session, Sessions};
use pcc_repo::state::tracked_branch::{self, TrackedBranch};
use pcc_repo::state::{own_check, runs, work_state};
use pcc_store::OwnCheck;
use serde::Serialize;

/// Why an attempt that weakens tests is not chosen.
pub const WEAKENS_TESTS: &str =
    "it changes existing tests, and has not passed the target's version of them";

#[derive(Serialize)]
pub struct Attempt {
    pub name: SessionName,
    /// From 1.
    pub rank: usize,
    pub commit: Oid,
    /// How its task ended.
    pub outcome: Option<Outcome>,
    /// Only if it was of this commit.
    pub check: Option<Check>,
    /// The target's tests that it deletes or changes.
    pub changed_tests: Vec<ChangedTest>,
    /// The result of the check on its code with the target's version of the tests.
    pub target_tests_check: Option<Check>,
    /// Whether it ranks last, because it failed that check, or changed tests and has not had it.
    pub weakens_tests: bool,
    /// With its target and with other sessions, breaks included.
    pub conflicts: usize,
    pub diffstat: DiffStat,
    pub cost_usd: Option<f64>,
    #[serde(skip)]
    pub session: Session,
    /// The commit with the files from which its own work starts.
    #[serde(skip)]
    pub base: Option<Oid>,
    /// Oldest first.
    #[serde(skip)]
    pub runs: Vec<RunReport>,
    #[serde(skip)]
    pub own_check: OwnCheck,
}

impl Attempt {
    pub fn has_failed_its_check(&self) -> bool {
        self.check.as_ref().is_some_and(|check| !check.passed)
    }

    pub fn set_target_tests_check(&mut self, check: Option<Check>) {
        self.weakens_tests = match &check {
            Some(check) => !check.passed,
            None => !self.changed_tests.is_empty(),
        };
        self.target_tests_check = check;
    }

    /// Whether it weakens tests while another attempt does the work without that. If all of them change the tests,
    /// the task probably calls for it.
    pub fn is_outranked_for_its_tests(&self, all: &[Self]) -> bool {
        self.weakens_tests && all.iter().any(|it| it.diffstat.files > 0 && !it.weakens_tests)
    }
}

/// One name stands for all attempts at its task. Several names are those sessions.
pub fn compare(project: &Project, names: &[String]) -> Result<Vec<Attempt>> {
    let roster = Sessions::load(project)?;
    let mut sessions = Vec::new();
    for name in names {
        sessions.extend(roster.find_or_attempts(project, name)?);
    }
    if let Some(task) = sessions.first().and_then(|it| it.attempt_of()).filter(|_| names.len() == 1)
    {
        sessions = roster.attempts_of(task.as_str());
    }
    sessions.sort_by_key(|it| &it.name);
    sessions.dedup_by_key(|it| &it.name);
    let names: Vec<_> = sessions.iter().map(|it| it.name.to_string()).collect();
    ranked(project, &sessions, &forecast::forecast(project, &names)?)
}

pub(crate) fn ranked(
    project: &Project,
    sessions: &[&Session],
    forecast: &forecast::Report,
) -> Result<Vec<Attempt>> {
    let is_compared = |name: &String| sessions.iter().any(|it| it.name.as_str() == name);
    let mut attempts = measure(project, sessions)?;
    for attempt in &mut attempts {
        let is_its = |sides: &&[String; 2]| {
            sides.iter().any(|it| it == attempt.name.as_str()) && !sides.iter().all(is_compared)
        };
        attempt.conflicts = forecast.clashes().filter(is_its).count();
    }
    rank(&mut attempts);
    Ok(attempts)
}

/// What is known of each session by itself, which leaves out its conflicts and its rank.
pub fn measure(project: &Project, sessions: &[&Session]) -> Result<Vec<Attempt>> {
    let repo = &project.repo;
    let branches = repo.branches()?;
    let measure_one = |session: &&Session| {
        let empty =
            || Error::usage(format!("{} has no commit", session.name)).hint("name other sessions");
        let tip = tracked_branch::tip(&branches, session).ok_or_else(empty)?;
        let runs = runs::of_session(project, session)?;
        let own = own_check::load(project, session)?;
        let line = TrackedBranch::of(project, &branches, session);
        // One whose own work cannot be told ranks as having none, and `land` gives the cause at its turn.
        let work = OwnWork::for_its_target(project, &branches, &line, tip).unwrap_or(None);
        let base = work.map(|work| work.base);
        let (diffstat, changed_tests) = match &base {
            Some(base) => (
                repo.diffstat(base, tip)?,
                changed_tests::find(repo, base, tip, &own_check::usual_commands(project, &own))?,
            ),
            None => Default::default(),
        };
        let outcome = match work_state::failed_run(project, session, &runs) {
            Some(run) => Some(run.outcome),
            None => runs.last().map(|run| match run.outcome {
                Outcome::Running => Outcome::Running,
                _ => Outcome::Success,
            }),
        };
        let target_tests = own.with_target_tests.clone().filter(|it| it.commit == *tip);
        let mut attempt = Attempt {
            name: session.name.clone(),
            rank: 0,
            commit: tip.clone(),
            outcome,
            check: own.verdict.clone().filter(|check| check.commit == *tip),
            changed_tests,
            target_tests_check: None,
            weakens_tests: false,
            conflicts: 0,
            diffstat,
            cost_usd: units::total_cost(
                runs.iter()
                    .flat_map(|run| [run.cost_usd, run.sandbox_cost_usd.filter(|it| *it > 0.0)]),
            ),
            session: (*session).clone(),
            base,
            runs,
            own_check: own,
        };
        attempt.set_target_tests_check(target_tests.map(|it| it.check));
        Ok(attempt)
    };
    sessions.iter().map(measure_one).collect()
}

/// Weakening the tests passes any check and doing nothing passes most, so those come last. An unfinished task comes
/// after the finished ones.
pub fn rank(attempts: &mut [Attempt]) {
    let key = |it: &Attempt| {
        let check = it.check.as_ref().map_or(1, |check| if check.passed { 0 } else { 2 });
        let is_unfinished = it.outcome.is_some_and(|it| it != Outcome::Success);
        (
            it.weakens_tests,
            it.diffstat.files == 0,
            check,
            is_unfinished,
            it.conflicts,
            it.diffstat.insertions + it.diffstat.deletions,
        )
    };
    let cost = |it: &Attempt| it.cost_usd.unwrap_or(f64::INFINITY);
    attempts
        .sort_by(|one, other| key(one).cmp(&key(other)).then(cost(one).total_cmp(&cost(other))));
    attempts.iter_mut().zip(1..).for_each(|(attempt, rank)| attempt.rank = rank);
}
