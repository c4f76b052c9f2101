//! Chooses the sessions to land, and puts them in the forecast's order.

use super::Request;
use crate::error::{Error, Result};
use crate::model::SessionName;
use crate::ops::merges::Survey;
use crate::ops::presence::Presence;
use crate::ops::roster::{Roster, Session};
use crate::ops::{Project, compare, forecast};

pub fn choose(project: &Project, request: &Request) -> Result<Vec<SessionName>> {
    let roster = Roster::load(project)?;
    let mut chosen: Vec<&Session> = Vec::new();
    if request.all {
        let (survey, presence) =
            (Survey::take(project, &roster.sessions, None)?, Presence::load(project));
        let lines = roster.sessions.iter().zip(survey.lines.iter().zip(&survey.standings));
        let waiting = lines.filter(|(it, (line, standing))| {
            let has_work =
                standing.unmerged > 0 && !line.is_where_it_began() || presence.run(it).is_some();
            !it.checkout.is_main() && !line.is_the_trunk(&survey.branches) && has_work
        });
        chosen.extend(waiting.map(|(it, _)| it));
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
                let attempts =
                    Vec::from_iter(chosen.iter().copied().filter(|it| it.attempt_of() == task));
                order.extend(
                    compare::ranked(project, &attempts, &forecast)?.into_iter().map(|it| it.name),
                );
            }
        }
    }
    Ok(order)
}
