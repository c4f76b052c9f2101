//! Turns a forecast into notifications. A session is told of each finding once, for as long as the finding holds.

use std::collections::{BTreeMap, HashSet};

use pcc_core::error::Result;
use pcc_core::{digest, units};
use pcc_store::Store;

use super::Report;
use crate::notifications::{self, NotificationKind};
use crate::project::Project;
use crate::state::sessions::Session;

/// The most breaks that one session is told of.
const MAX_BREAKS: usize = 10;

/// Something that a session is to be told.
struct Finding {
    /// The key by which the finding is recognized in later forecasts.
    key: String,
    /// The location of a conflict, or the description of a break.
    text: String,
}

/// Posts the findings that are new to these sessions, and removes their notifications that no longer hold.
pub fn notify_sessions(project: &Project, sessions: &[&Session], report: &Report) -> Result<()> {
    // With nothing to tell, no database is created.
    let store = if report.conflicts.is_empty() && report.breaks.is_empty() {
        Store::open_existing(&project.state)?
    } else {
        Some(Store::open(&project.state)?)
    };
    let Some(store) = store else { return Ok(()) };

    store.in_transaction(|| {
        for session in sessions {
            notify_session(&store, session, report)?;
        }
        Ok(())
    })
}

fn notify_session(store: &Store, session: &Session, report: &Report) -> Result<()> {
    let conflicts = conflicts_by_other_side(report, session.name.as_str());
    let breaks = breaks_of(report, session.name.as_str());
    let keys: Vec<&str> =
        conflicts.values().flatten().chain(&breaks).map(|finding| finding.key.as_str()).collect();
    let already_told: HashSet<String> = store
        .retain_notifications(&session.checkout.id, NotificationKind::Forecast, &keys)?
        .into_iter()
        .collect();
    let post = |key: &str, text: &str| {
        notifications::post(store, session, key, NotificationKind::Forecast, None, text)
    };

    for (other_side, mut findings) in conflicts {
        findings.retain(|finding| !already_told.contains(&finding.key));
        let Some((first, rest)) = findings.split_first() else { continue };
        let locations: Vec<String> = findings.iter().map(|finding| finding.text.clone()).collect();
        let text = format!(
            "Your work will conflict with {other_side} in {}. \
             The check_conflicts tool, or `git pcc forecast` outside a sandbox, says more.",
            units::format_short_list(&locations)
        );
        // One notification names all the conflicts. The empty ones only keep theirs from being told again.
        post(&first.key, &text)?;
        for finding in rest {
            post(&finding.key, "")?;
        }
    }
    for finding in breaks {
        post(&finding.key, &finding.text)?;
    }
    Ok(())
}

/// Returns the conflicts of the named session, grouped by the name of their other side.
fn conflicts_by_other_side<'a>(report: &'a Report, name: &str) -> BTreeMap<&'a str, Vec<Finding>> {
    let mut groups: BTreeMap<&str, Vec<Finding>> = BTreeMap::new();
    for conflict in &report.conflicts {
        let other_side = match &conflict.between {
            [one, other] if one == name => other,
            [one, other] if other == name => one,
            _ => continue,
        };
        let location = conflict.location();
        let key = digest(["conflict", other_side, &location]);
        groups.entry(other_side).or_default().push(Finding { key, text: location });
    }
    groups
}

fn breaks_of(report: &Report, name: &str) -> Vec<Finding> {
    let breaks = report.breaks.iter().filter(|found| found.between.iter().any(|side| side == name));
    let texts = breaks.take(MAX_BREAKS).map(|found| found.describe(Some(name)) + ".");
    texts.map(|text| Finding { key: digest([&text]), text }).collect()
}
