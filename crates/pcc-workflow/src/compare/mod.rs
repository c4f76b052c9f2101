//! Ranks attempts at one task: by their tests and their check, then by conflicts with other work, the size of the
//! diff and the cost. This module reads recorded results, and [`checks`] runs the checks that are missing.

pub mod checks;

use pcc_core::error::{Error, OrLog, Result};
use pcc_core::{ChangedTest, CheckResult, DiffStat, Oid, Outcome, RunReport, SessionName, units};
use pcc_git::Branches;
use pcc_repo::backlog::Task;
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

/// One session's attempt at a task, with the facts by which it is ranked.
#[derive(Serialize)]
pub struct Attempt {
    pub name: SessionName,
    /// The attempt's place, counting from 1.
    pub rank: usize,
    pub commit: Oid,
    /// How the attempt's task ended.
    pub outcome: Option<Outcome>,
    /// The result of its check, if that ran on this very commit.
    pub check: Option<CheckResult>,
    /// The target's tests that it deletes or changes.
    pub changed_tests: Vec<ChangedTest>,
    /// The result of the check on its code with the target's version of the tests.
    pub target_tests_check: Option<CheckResult>,
    /// Whether it ranks last, because it failed the check with the target's tests, or changed tests and has not had
    /// that check.
    pub weakens_tests: bool,
    /// How many conflicts and breaks the forecast finds with its target and with sessions outside the comparison.
    pub conflicts: usize,
    pub diffstat: DiffStat,
    pub cost_usd: Option<f64>,
    #[serde(skip)]
    pub session: Session,
    /// The commit with the files from which its own work starts.
    #[serde(skip)]
    pub base: Option<Oid>,
    /// The session's runs, oldest first.
    #[serde(skip)]
    pub runs: Vec<RunReport>,
    #[serde(skip)]
    pub own_check: OwnCheck,
}

impl Attempt {
    pub fn has_failed_its_check(&self) -> bool {
        self.check.as_ref().is_some_and(|check| !check.passed)
    }

    pub fn set_target_tests_check(&mut self, check: Option<CheckResult>) {
        self.weakens_tests = match &check {
            Some(check) => !check.passed,
            None => !self.changed_tests.is_empty(),
        };
        self.target_tests_check = check;
    }

    /// Whether it weakens tests while another attempt does the work without that. If all of them change the tests,
    /// the task probably calls for it.
    pub fn is_outranked_for_its_tests(&self, all: &[Self]) -> bool {
        self.weakens_tests
            && all.iter().any(|other| other.diffstat.files > 0 && !other.weakens_tests)
    }
}

/// Ranks the named sessions. A single name stands for all attempts at its task.
pub fn compare(project: &Project, names: &[String]) -> Result<Vec<Attempt>> {
    let sessions = Sessions::load(project)?;
    let mut compared = Vec::new();
    for name in names {
        compared.extend(sessions.find_or_attempts(project, name)?);
    }
    if names.len() == 1
        && let Some(task) = compared.first().and_then(|session| session.attempt_of())
    {
        compared = sessions.attempts_of(task.as_str());
    }
    compared.sort_by_key(|session| &session.name);
    compared.dedup_by_key(|session| &session.name);

    let names: Vec<_> = compared.iter().map(|session| session.name.to_string()).collect();
    ranked(project, &compared, &forecast::forecast(project, &names)?)
}

/// The result of a task that has had several attempts.
#[derive(Default)]
pub(crate) struct Choice {
    pub best: Option<SessionName>,
    /// The attempts that have lost because they weaken tests.
    pub weakening: Vec<SessionName>,
}

/// Chooses among the attempts at one task that have passed.
pub(crate) fn choose_best(project: &Project, attempts: &[&Task]) -> Choice {
    let passed = attempts.iter().filter(|attempt| attempt.stage().has_passed());
    let mut passed: Vec<_> = passed.filter_map(|attempt| attempt.session().cloned()).collect();
    let started = attempts.iter().filter(|attempt| !attempt.progress.runs.is_empty());
    let started: Vec<_> =
        started.filter_map(|attempt| Some(attempt.session()?.to_string())).collect();

    let mut weakening = Vec::new();
    if started.len() > 1 && !passed.is_empty() {
        let ranked =
            compare(project, &started).or_log("cannot rank the attempts").unwrap_or_default();
        let outranked = ranked.iter().filter(|attempt| attempt.is_outranked_for_its_tests(&ranked));
        weakening.extend(outranked.map(|attempt| attempt.name.clone()));
        passed.retain(|name| !weakening.contains(name));
        passed.sort_by_key(|name| ranked.iter().position(|attempt| attempt.name == *name));
    }
    Choice { best: passed.into_iter().next(), weakening }
}

/// Ranks sessions with a forecast that is already made. Conflicts among the sessions themselves do not count, since
/// only one of them will land.
pub(crate) fn ranked(
    project: &Project,
    sessions: &[&Session],
    forecast: &forecast::Report,
) -> Result<Vec<Attempt>> {
    let is_compared = |name: &String| sessions.iter().any(|session| session.name.as_str() == name);
    let mut attempts = measure(project, sessions)?;
    for attempt in &mut attempts {
        let is_with_outsider = |sides: &&[String; 2]| {
            sides.iter().any(|side| side == attempt.name.as_str()) && !sides.iter().all(is_compared)
        };
        attempt.conflicts = forecast.clashing_pairs().filter(is_with_outsider).count();
    }
    rank(&mut attempts);
    Ok(attempts)
}

/// Returns what is known of each session by itself, which leaves out its conflicts and its rank.
pub fn measure(project: &Project, sessions: &[&Session]) -> Result<Vec<Attempt>> {
    let branches = project.repo.branches()?;
    sessions.iter().map(|session| measure_one(project, &branches, session)).collect()
}

fn measure_one(project: &Project, branches: &Branches, session: &Session) -> Result<Attempt> {
    let repo = &project.repo;
    let tip = tracked_branch::tip(branches, session).ok_or_else(|| {
        Error::usage(format!("{} has no commit", session.name)).hint("name other sessions")
    })?;
    let runs = runs::of_session(project, session)?;
    let own_check = own_check::load(project, session)?;

    // A session whose own work cannot be found ranks as having none, and `land` reports the cause when it gets to it.
    let tracked = TrackedBranch::for_session(project, branches, session);
    let work = OwnWork::for_target(project, branches, &tracked, tip).unwrap_or(None);
    let base = work.map(|work| work.base);
    let mut diffstat = DiffStat::default();
    let mut changed_tests = Vec::new();
    if let Some(base) = &base {
        diffstat = repo.diffstat(base, tip)?;
        let commands = own_check::usual_commands(project, &own_check);
        changed_tests = changed_tests::find(repo, base, tip, &commands)?;
    }

    let outcome = match work_state::failed_run(project, session, &runs) {
        Some(run) => Some(run.outcome),
        None => runs.last().map(|run| match run.outcome {
            Outcome::Running => Outcome::Running,
            _ => Outcome::Success,
        }),
    };
    let costs =
        runs.iter().flat_map(|run| [run.cost_usd, run.sandbox_cost_usd.filter(|cost| *cost > 0.0)]);
    let cost_usd = units::total_cost(costs);
    let target_tests = own_check.with_target_tests.clone().filter(|verdict| verdict.commit == *tip);
    let mut attempt = Attempt {
        name: session.name.clone(),
        rank: 0,
        commit: tip.clone(),
        outcome,
        check: own_check.verdict.clone().filter(|check| check.commit == *tip),
        changed_tests,
        target_tests_check: None,
        weakens_tests: false,
        conflicts: 0,
        diffstat,
        cost_usd,
        session: session.clone(),
        base,
        runs,
        own_check,
    };
    attempt.set_target_tests_check(target_tests.map(|verdict| verdict.check));
    Ok(attempt)
}

/// What attempts are sorted by before their cost, most important first. Less is better in every field.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct RankKey {
    /// Weakening the tests passes any check.
    weakens_tests: bool,
    /// Doing nothing passes most checks.
    changes_nothing: bool,
    check: CheckRank,
    is_unfinished: bool,
    conflicts: usize,
    changed_lines: u64,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum CheckRank {
    Passed,
    NotRun,
    Failed,
}

impl RankKey {
    fn of(attempt: &Attempt) -> Self {
        Self {
            weakens_tests: attempt.weakens_tests,
            changes_nothing: attempt.diffstat.files == 0,
            check: match &attempt.check {
                Some(check) if check.passed => CheckRank::Passed,
                Some(_) => CheckRank::Failed,
                None => CheckRank::NotRun,
            },
            is_unfinished: attempt.outcome.is_some_and(|outcome| outcome != Outcome::Success),
            conflicts: attempt.conflicts,
            changed_lines: attempt.diffstat.insertions + attempt.diffstat.deletions,
        }
    }
}

/// Sorts the attempts best first, and numbers them.
pub fn rank(attempts: &mut [Attempt]) {
    let cost = |attempt: &Attempt| attempt.cost_usd.unwrap_or(f64::INFINITY);
    attempts.sort_by(|one, other| {
        RankKey::of(one).cmp(&RankKey::of(other)).then_with(|| cost(one).total_cmp(&cost(other)))
    });
    for (index, attempt) in attempts.iter_mut().enumerate() {
        attempt.rank = index + 1;
    }
}
