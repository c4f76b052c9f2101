//! Turns a forecast into news. Each finding is told once for as long as it holds.

use std::collections::BTreeMap;

use pcc_core::error::Result;
use pcc_core::{digest, units};
use pcc_store::Store;

use super::Report;
use crate::notifications;
use crate::project::Project;
use crate::state::sessions::Session;

/// Of the breaks that concern one session.
const MAX_TOLD: usize = 10;

pub fn tell<'a>(
    project: &Project,
    sessions: impl Iterator<Item = &'a Session>,
    report: &Report,
) -> Result<()> {
    let is_quiet = report.conflicts.is_empty() && report.breaks.is_empty();
    let Some(store) = (if is_quiet {
        Store::open_existing(&project.state)?
    } else {
        Some(Store::open(&project.state)?)
    }) else {
        return Ok(());
    };
    store.atomically(|| {
        for session in sessions {
            let name = session.name.as_str();
            let mut by_rival: BTreeMap<&str, Vec<(String, String)>> = BTreeMap::new();
            for conflict in report.conflicts.iter().filter(|it| it.between.iter().any(|it| it == name)) {
                let rival = &conflict.between[usize::from(conflict.between[0] == name)];
                by_rival.entry(rival).or_default().push((digest(["conflict", rival, &conflict.place()]), conflict.place()));
            }
            let breaks = report.breaks.iter().filter(|it| it.between.iter().any(|it| it == name)).take(MAX_TOLD).map(|it| it.sentence(Some(name)) + ".");
            let breaks: Vec<(String, String)> = breaks.map(|text| (digest([&text]), text)).collect();
            let known = store.keep_news(&session.checkout.id, notifications::Kind::Forecast, &by_rival.values().flatten().chain(&breaks).map(|(key, _)| &**key).collect::<Vec<_>>())?;
            for (rival, places) in by_rival {
                let (keys, new): (Vec<String>, Vec<String>) = places.into_iter().filter(|(key, _)| !known.contains(key)).unzip();
                let text = format!("Your work will conflict with {rival} in {}. The check_conflicts tool, or `git pcc forecast` outside a sandbox, says more.", units::some_of(&new));
                // One item tells of all; the other keys only keep theirs from being told again.
                for (at, key) in keys.iter().enumerate() {
                    notifications::post(&store, session, key, notifications::Kind::Forecast, None, if at == 0 { &text } else { "" })?;
                }
            }
            breaks.iter().try_for_each(|(key, text)| notifications::post(&store, session, key, notifications::Kind::Forecast, None, text))?;
        }
        Ok(())
    })
}
