//! Moves sessions onto their targets. Each rebase is made in memory first, so a session either moves as a whole or is
//! left exactly as it was. Only the current session may stop halfway, for `conflicts`.

mod apply;
mod choose;
pub(crate) mod merger;
mod plan;
pub mod replayer;
mod report;
pub mod resolutions;
mod step;

use pcc_core::Oid;
use pcc_core::error::{Error, Result};

use crate::coordination::merges;
use crate::project::Project;
use crate::state::{RepoState, SessionCache};
use choose::Chosen;
use step::Step;

pub use plan::upstream_for_git;
pub use report::{Conflict, Outcome, Report, Request, SessionReport};

pub fn rebase(project: &Project, request: &Request) -> Result<Report> {
    let state = RepoState::load(project)?;
    merges::record(project, &state)?;
    let onto = request.onto.as_deref().map(|name| resolve_onto(project, name)).transpose()?;
    let Chosen { positions, left_out } = choose::sessions(project, &state, request)?;

    let mut report =
        Report { check: request.check, operation: request.part_of, left_out, ..Report::default() };
    let cache = SessionCache::default();
    for index in positions {
        let mut item = SessionReport {
            name: state.sessions().all[index].name.clone(),
            onto: request.onto.clone(),
            outcome: Outcome::Skipped,
            commits: 0,
            dropped: 0,
            resolved: Vec::new(),
            conflicts: Vec::new(),
            reason: None,
            blocked: None,
        };
        let mut step =
            Step { project, request, onto: onto.as_ref(), operation: &mut report.operation };
        match step.rebase(&cache, &mut item) {
            Ok(Outcome::UpToDate)
                if onto.is_none() && parent_would_move(&state, index, &report) =>
            {
                item.commits = state.scan().ahead_behind[index].ahead;
                item.outcome = Outcome::WouldRebase;
            }
            Ok(outcome) => item.outcome = outcome,
            Err(refusal) => {
                item.reason = Some(refusal.error.with_next_step());
                item.blocked = Some(refusal.blocked);
            }
        }
        report.sessions.push(item);
    }
    Ok(report)
}

fn resolve_onto(project: &Project, name: &str) -> Result<Oid> {
    project.repo.resolve_preferring_branch(name)?.ok_or_else(|| {
        Error::usage(format!("--onto {name:?} is not a commit"))
            .hint("give a branch, a tag or a commit id")
    })
}

/// Whether `--check` has found that the session which this one is stacked on would be rebased.
fn parent_would_move(state: &RepoState, index: usize, report: &Report) -> bool {
    let Some(parent) = choose::parent_of(state.scan(), index) else { return false };
    let name = &state.sessions().all[parent].name;
    report.sessions.iter().any(|item| item.name == *name && item.outcome == Outcome::WouldRebase)
}
