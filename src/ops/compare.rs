//! Ranks attempts at one task: by the check, then by conflicts with other work, the size of the diff and the cost.

use serde::Serialize;

use super::roster::{Roster, Session};
use super::{Project, forecast, runs, standing};
use crate::error::{Error, Result};
use crate::model::{Check, DiffStat, Oid, Outcome, RunReport, SessionName, units};
use crate::store::Store;

#[derive(Serialize)]
pub struct Attempt {
    pub name: SessionName,
    /// From 1.
    pub rank: usize,
    pub commit: Oid,
    /// Of its last run.
    pub outcome: Option<Outcome>,
    /// Only if it was of this commit.
    pub check: Option<Check>,
    /// With its target and with other sessions, breaks included.
    pub conflicts: usize,
    pub diffstat: DiffStat,
    pub cost_usd: Option<f64>,
    #[serde(skip)]
    pub last_run: Option<RunReport>,
}

/// One name stands for all attempts at its task. Several names are those sessions.
pub fn compare(project: &Project, names: &[String]) -> Result<Vec<Attempt>> {
    let (roster, mut sessions) = (Roster::load(project)?, Vec::new());
    for name in names {
        sessions.extend(roster.find_or_attempts(project, name)?);
    }
    if let Some(task) = sessions.first().and_then(|it| it.attempt_of()).filter(|_| names.len() == 1)
    {
        sessions = roster.attempts_of(task.as_str());
    }
    sessions.sort_by_key(|it| &it.name);
    sessions.dedup_by_key(|it| &it.name);
    let names = Vec::from_iter(sessions.iter().map(|it| it.name.to_string()));
    ranked(project, &sessions, &forecast::forecast(project, &names)?)
}

pub(super) fn ranked(
    project: &Project,
    sessions: &[&Session],
    forecast: &forecast::Report,
) -> Result<Vec<Attempt>> {
    let (repo, branches) = (&project.repo, project.repo.branches()?);
    let is_compared = |name: &String| sessions.iter().any(|it| it.name.as_str() == name);
    let measure = |session: &&Session| {
        let empty =
            || Error::usage(format!("{} has no commit", session.name)).hint("name other sessions");
        let (tip, mut runs) = (
            standing::tip(&branches, session).ok_or_else(empty)?,
            runs::of_session(project, session)?,
        );
        let goal =
            standing::target(project, &branches, session).and_then(|name| branches.tip(&name));
        let fork = goal.map(|goal| repo.merge_base(tip, goal)).transpose()?.flatten();
        let is_its = |sides: &&[String; 2]| {
            sides.iter().any(|it| it == session.name.as_str()) && !sides.iter().all(is_compared)
        };
        Ok(Attempt {
            name: session.name.clone(),
            rank: 0,
            commit: tip.clone(),
            outcome: runs.last().map(|run| run.outcome),
            check: runs
                .last()
                .and_then(|run| run.check.clone())
                .filter(|check| check.commit == *tip),
            conflicts: forecast.clashes().filter(is_its).count(),
            diffstat: fork.map_or(Ok(DiffStat::default()), |fork| repo.diffstat(&fork, tip))?,
            cost_usd: units::total_cost(
                runs.iter()
                    .flat_map(|run| [run.cost_usd, run.sandbox_cost_usd.filter(|it| *it > 0.0)]),
            ),
            last_run: runs.pop(),
        })
    };
    let mut attempts = sessions.iter().map(measure).collect::<Result<Vec<_>>>()?;
    rank(&mut attempts);
    Ok(attempts)
}

/// Doing nothing passes most checks, so that comes last. An unfinished run comes after the finished ones.
pub fn rank(attempts: &mut [Attempt]) {
    let key = |it: &Attempt| {
        let check = it.check.as_ref().map_or(1, |check| if check.passed { 0 } else { 2 });
        let is_unfinished = it.outcome.is_some_and(|it| it != Outcome::Success);
        (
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

/// Keeps a check with the run whose work it was of.
pub fn note_check(project: &Project, run: &mut RunReport, check: &Check) -> Result<()> {
    run.check = Some(check.clone());
    Store::open(&project.state)?.save_run(run)
}
