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

/// How many of the newest runs an estimate is based on.
const ESTIMATE_SAMPLE_SIZE: usize = 20;
/// With this many runs of its own, a repository's estimate ignores the other repositories.
const MIN_OWN_RUNS: usize = 3;
const MILLISECONDS_PER_HOUR: f64 = 3.6e6;

/// The totals of a month, a provider or a repository.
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
    /// The months, oldest first.
    pub months: Vec<Totals>,
    /// The providers, busiest first, like the repositories.
    pub providers: Vec<Totals>,
    pub repositories: Vec<Totals>,
}

/// The median cost and duration of one run of an agent.
#[derive(Serialize)]
pub struct Estimate {
    pub model_usd: f64,
    pub sandbox_usd: f64,
    pub duration_ms: u64,
    /// How many runs it is based on.
    pub runs: usize,
}

fn run_of(record: &Record) -> Option<&RunUsage> {
    if let Event::Run(run) = &record.event { Some(run) } else { None }
}

fn median<T: Copy + PartialOrd>(values: impl Iterator<Item = T>) -> Option<T> {
    let mut all: Vec<T> = values.collect();
    all.sort_by(|one, other| one.partial_cmp(other).unwrap_or(std::cmp::Ordering::Equal));
    all.get(all.len() / 2).copied()
}

/// A usage record, with the month of the file that it is in.
struct MonthlyRecord {
    month: String,
    record: Record,
}

/// Returns the records of these months, newest first. A run that `cleanup` finished again counts once.
fn load_records(user: &UserDir, months: &[String]) -> Vec<MonthlyRecord> {
    let mut seen_runs = HashSet::new();
    let mut records = Vec::new();
    for month in months.iter().rev() {
        for record in user.usage(month).into_iter().rev() {
            if run_of(&record).is_none_or(|run| seen_runs.insert(run.id.clone())) {
                records.push(MonthlyRecord { month: month.clone(), record });
            }
        }
    }
    records
}

fn totals(name: String, records: &[&Record]) -> Totals {
    let runs = || records.iter().filter_map(|record| run_of(record));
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

/// Totals the records in groups, sorted by the name that `group_of` gives them.
fn totals_by(
    records: &[MonthlyRecord],
    group_of: fn(&MonthlyRecord) -> Option<&str>,
) -> Vec<Totals> {
    let mut groups = BTreeMap::<&str, Vec<&Record>>::new();
    for entry in records {
        if let Some(name) = group_of(entry) {
            groups.entry(name).or_default().push(&entry.record);
        }
    }
    groups.into_iter().map(|(name, records)| totals(name.to_owned(), &records)).collect()
}

fn busiest_first(mut groups: Vec<Totals>) -> Vec<Totals> {
    groups.sort_by_key(|totals| std::cmp::Reverse((totals.runs, totals.worktrees_made)));
    groups
}

/// Returns the statistics of `only_month`, or else of the last `month_count` months, this one included.
pub fn stats(month_count: u32, only_month: Option<&str>) -> Result<Report> {
    let user = UserDir::find()?;
    let this_month = jiff::ZonedDateTime::now().date().first_of_month();
    let first_month = this_month.saturating_sub(jiff::Span::new().months(month_count - 1));
    let first_month = first_month.strftime("%Y-%m").to_string();

    let mut months = user.usage_months();
    months.retain(|month| match only_month {
        Some(only_month) => month == only_month,
        None => *month >= first_month,
    });
    let records = load_records(&user, &months);

    let providers = totals_by(&records, |entry| Some(&run_of(&entry.record)?.provider));
    let repositories = totals_by(&records, |entry| {
        let git_dir = &entry.record.repository;
        Some(git_dir.strip_suffix("/.git").unwrap_or(git_dir))
    });
    Ok(Report {
        months: totals_by(&records, |entry| Some(&entry.month)),
        providers: busiest_first(providers),
        repositories: busiest_first(repositories),
    })
}

/// Estimates the next run from those that succeeded lately. Without a provider, it assumes that of the newest run.
pub fn estimate(project: Option<&Project>, provider: Option<&str>) -> Option<Estimate> {
    let user = UserDir::find().ok()?;
    let months = user.usage_months();
    let mut records = load_records(&user, &months[months.len().saturating_sub(2)..]);
    records.retain(|entry| {
        run_of(&entry.record).is_some_and(|run| {
            run.agent.is_some() && run.outcome == Outcome::Success && run.model_usd.is_some()
        })
    });

    let git_dir = project.map(|project| lossy_path(project.repo.common_dir()));
    let is_own = |entry: &MonthlyRecord| Some(&entry.record.repository) == git_dir.as_ref();
    if records.iter().filter(|entry| is_own(entry)).count() >= MIN_OWN_RUNS {
        records.retain(is_own);
    }

    let runs: Vec<_> = records
        .iter()
        .filter_map(|entry| run_of(&entry.record))
        .take(ESTIMATE_SAMPLE_SIZE)
        .collect();
    let duration_ms = median(runs.iter().map(|run| run.duration_ms))?;
    let hourly_usd =
        Prices::current_or_built_in().hourly_at_default_size(provider.unwrap_or(&runs[0].provider));
    Some(Estimate {
        model_usd: median(runs.iter().filter_map(|run| run.model_usd))?,
        sandbox_usd: round_cost(hourly_usd * duration_ms as f64 / MILLISECONDS_PER_HOUR),
        duration_ms,
        runs: runs.len(),
    })
}
