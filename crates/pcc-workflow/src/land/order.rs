//! Chooses the sessions to land, and puts them in the forecast's order.

use std::collections::BTreeSet;

use pcc_core::SessionName;
use pcc_core::error::{Error, Result};
use pcc_repo::coordination::forecast;
use pcc_repo::project::Project;
use pcc_repo::state::agent_sessions;
use pcc_repo::state::live_agents::LiveAgents;
use pcc_repo::state::merges::scan::MergeScan;
use pcc_repo::state::sessions::{Session, Sessions};

use super::Request;
use crate::compare;

pub struct Chosen {
    pub order: Vec<SessionName>,
    /// Worktrees with unmerged commits that `--all` passes over.
    pub left_out: Vec<SessionName>,
}

pub fn choose(project: &Project, request: &Request) -> Result<Chosen> {
    let roster = Sessions::load(project)?;
    let mut chosen: Vec<&Session> = Vec::new();
    let mut left_out = Vec::new();
    if request.all {
        let survey = MergeScan::take(project, &roster.all, None)?;
        let presence = LiveAgents::load(project);
        let lines = roster.all.iter().zip(survey.tracked.iter().zip(&survey.ahead_behind));
        let waiting = lines.filter(|(it, (line, standing))| {
            let has_work =
                standing.unmerged > 0 && !line.is_where_it_began() || presence.run(it).is_some();
            !it.checkout.is_main() && !line.is_the_trunk(&survey.branches) && has_work
        });
        for (session, (line, _)) in waiting {
            if agent_sessions::is_in(project, &presence, session, line) {
                chosen.push(session);
            } else {
                left_out.push(session.name.clone());
            }
        }
    } else if request.names.is_empty() {
        let unnamed = || {
            Error::usage("no session is named").hint("give a name from `git pcc status`, or --all")
        };
        chosen
            .push(roster.current(project).filter(|it| !it.checkout.is_main()).ok_or_else(unnamed)?);
    }
    for name in &request.names {
        chosen.extend(roster.find_or_attempts(project, name)?);
    }
    chosen.sort_by_key(|it| &it.name);
    chosen.dedup_by_key(|it| &it.name);
    let tasks: BTreeSet<_> = chosen.iter().map(|it| it.attempt_of().unwrap_or(&it.name)).collect();
    if request.message.is_some() && tasks.len() > 1 {
        return Err(Error::usage(format!(
            "-m gives one message, and {} sessions are chosen",
            tasks.len()
        ))
        .hint("land them one at a time, or leave out -m"));
    }
    Ok(Chosen { order: in_order(project, chosen)?, left_out })
}

fn in_order(project: &Project, mut chosen: Vec<&Session>) -> Result<Vec<SessionName>> {
    if chosen.len() < 2 {
        return Ok(chosen.iter().map(|it| it.name.clone()).collect());
    }
    let forecast = forecast::forecast(project, &[])?;
    chosen.sort_by_key(|it| forecast.order.iter().position(|name| *name == it.name));
    let mut order: Vec<SessionName> = Vec::new();
    for session in &chosen {
        match session.attempt_of() {
            _ if order.contains(&session.name) => {}
            None => order.push(session.name.clone()),
            // The best attempt goes first, and the next has its turn only if that one is set aside.
            task => {
                let attempts: Vec<_> =
                    chosen.iter().copied().filter(|it| it.attempt_of() == task).collect();
                order.extend(
                    compare::ranked(project, &attempts, &forecast)?.into_iter().map(|it| it.name),
                );
            }
        }
    }
    Ok(order)
}
