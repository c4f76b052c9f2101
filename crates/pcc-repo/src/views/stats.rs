//! Sums up what git-pcc has done in all of a user's repositories, and estimates the next run from that.

use std::collections::{BTreeMap, HashSet};

use pcc_agent::prices::Prices;
use pcc_core::error::Result;
use pcc_core::units::round_cost;
use pcc_core::{Outcome, lossy_path};
use pcc_store::UserDir;
use pcc_store::usage::{Event, Record, RunUsage};
use serde::Serialize;

use crate::project::Project;

/// How many of the newest runs an estimate rests on, and how many make a repository's own enough.
const SAMPLE: usize = 20;
const ENOUGH: usize = 3;

/// Of a month, a provider or a repository.
#[derive(Default, Serialize)]
pub struct Totals {
    pub name: String,
    pub runs: usize,
    pub succeeded: usize,
    pub duration_ms: u64,
    pub median_duration_ms: u64,
    pub model_usd: f64,
    pub sandbox_usd: f64,
    pub worktrees_made: usize,
    pub worktrees_cleaned: usize,
    pub conflicts_resolved: usize,
    pub landed: usize,
}

#[derive(Serialize)]
pub struct Report {
    /// Oldest first.
    pub months: Vec<Totals>,
    /// Both have the busiest first.
    pub providers: Vec<Totals>,
    pub repositories: Vec<Totals>,
}

/// Medians, for one run of an agent.
#[derive(Serialize)]
pub struct Estimate {
    pub model_usd: f64,
    pub sandbox_usd: f64,
    pub duration_ms: u64,
    /// How many runs it rests on.
    pub runs: usize,
}

fn run_of(record: &Record) -> Option<&RunUsage> {
    if let Event::Run(run) = &record.event { Some(run) } else { None }
}

fn median<T: Copy + PartialOrd>(values: impl Iterator<Item = T>) -> Option<T> {
    let mut all = Vec::from_iter(values);
    all.sort_by(|one, other| one.partial_cmp(other).unwrap_or(std::cmp::Ordering::Equal));
    all.get(all.len() / 2).copied()
}

/// Newest first, each with its month. A run that `cleanup` finished again counts once.
fn records(user: &UserDir, months: &[String]) -> Vec<(String, Record)> {
    let mut seen = HashSet::new();
    let all =
        months.iter().flat_map(|month| user.usage(month).into_iter().map(|it| (month.clone(), it)));
    all.rev().filter(|(_, it)| run_of(it).is_none_or(|run| seen.insert(run.id.clone()))).collect()
}

fn totals(name: String, records: &[&Record]) -> Totals {
    let runs = || records.iter().filter_map(|it| run_of(it));
    let mut totals = Totals {
        name,
        runs: runs().count(),
        succeeded: runs().filter(|run| run.outcome == Outcome::Success).count(),
        duration_ms: runs().map(|run| run.duration_ms).sum(),
        median_duration_ms: median(runs().map(|run| run.duration_ms)).unwrap_or(0),
        model_usd: round_cost(runs().filter_map(|run| run.model_usd).sum()),
        sandbox_usd: round_cost(runs().filter_map(|run| run.sandbox_usd).sum()),
        ..Totals::default()
    };
    for record in records {
        match record.event {
            Event::Run(_) => {}
            Event::WorktreeMade => totals.worktrees_made += 1,
            Event::WorktreeCleaned => totals.worktrees_cleaned += 1,
            Event::ConflictsResolved { count } => totals.conflicts_resolved += count,
            Event::Landed => totals.landed += 1,
        }
    }
    totals
}

/// Of the last few months, this one included, or of the one that is named.
pub fn stats(last: u32, only: Option<&str>) -> Result<Report> {
    let user = UserDir::find()?;
    let first = jiff::ZonedDateTime::now()
        .date()
        .first_of_month()
        .saturating_sub(jiff::Span::new().months(last - 1))
        .strftime("%Y-%m")
        .to_string();
    let mut months = user.months();
    months.retain(|month| only.map_or(*month >= first, |only| month == only));
    let all = records(&user, &months);
    let by = |key: fn(&(String, Record)) -> Option<&str>| {
        let mut groups = BTreeMap::<&str, Vec<&Record>>::new();
        all.iter()
            .filter_map(|it| Some((key(it)?, &it.1)))
            .for_each(|(name, record)| groups.entry(name).or_default().push(record));
        groups
            .into_iter()
            .map(|(name, records)| totals(name.to_owned(), &records))
            .collect::<Vec<_>>()
    };
    let busiest_first = |mut list: Vec<Totals>| {
        list.sort_by_key(|it| std::cmp::Reverse((it.runs, it.worktrees_made)));
        list
    };
    Ok(Report {
        months: by(|(month, _)| Some(month)),
        providers: busiest_first(by(|(_, it)| Some(&run_of(it)?.provider))),
        repositories: busiest_first(by(|(_, it)| {
            Some(it.repository.strip_suffix("/.git").unwrap_or(&it.repository))
        })),
    })
}

/// From the runs that succeeded lately. Without a provider, on that of the newest.
pub fn estimate(project: Option<&Project>, provider: Option<&str>) -> Option<Estimate> {
    let user = UserDir::find().ok()?;
    let months = user.months();
    let mut all = records(&user, &months[months.len().saturating_sub(2)..]);
    all.retain(|(_, it)| {
        run_of(it).is_some_and(|run| {
            run.agent.is_some() && run.outcome == Outcome::Success && run.model_usd.is_some()
        })
    });
    let here = project.map(|it| lossy_path(it.repo.common_dir()));
    let is_here = |(_, it): &(String, Record)| Some(&it.repository) == here.as_ref();
    if all.iter().filter(|it| is_here(it)).count() >= ENOUGH {
        all.retain(is_here);
    }
    let runs: Vec<_> = all.iter().filter_map(|(_, it)| run_of(it)).take(SAMPLE).collect();
    let duration_ms = median(runs.iter().map(|run| run.duration_ms))?;
    let rate = Prices::at_hand().hourly(provider.unwrap_or(&runs[0].provider));
    Some(Estimate {
        model_usd: median(runs.iter().filter_map(|run| run.model_usd))?,
        sandbox_usd: round_cost(rate * duration_ms as f64 / 3.6e6),
        duration_ms,
        runs: runs.len(),
    })
}
