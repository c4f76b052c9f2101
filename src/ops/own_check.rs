//! Reads and changes the record of a session's own check. It never runs one.

use jiff::Timestamp;

use super::Project;
use super::roster::Session;
use crate::config;
use crate::error::Result;
use crate::store::{OwnCheck, Store};

/// The session's record, which is empty if it has no check of its own.
pub fn load(project: &Project, session: &Session) -> Result<OwnCheck> {
    match Store::open_existing(&project.state)? {
        Some(store) => load_from(&store, session),
        None => Ok(OwnCheck::default()),
    }
}

pub(super) fn load_from(store: &Store, session: &Session) -> Result<OwnCheck> {
    let is_its_own =
        |record: &OwnCheck| session.began_at().is_none_or(|made| made <= record.recorded_at);
    Ok(store.own_check(&session.name)?.filter(is_its_own).unwrap_or_default())
}

/// Changes the session's record in one transaction, so that no other process's change is lost.
pub fn update(
    project: &Project,
    session: &Session,
    change: impl FnOnce(&mut OwnCheck),
) -> Result<()> {
    let store = Store::open(&project.state)?;
    store.atomically(|| {
        let mut record = load_from(&store, session)?;
        record.recorded_at = Timestamp::now();
        change(&mut record);
        store.save_own_check(&session.name, &record)
    })
}

/// The commands that apply to every session: those given with `--check`, or else those of `land.check`.
pub fn shared_commands(project: &Project, given: &[String]) -> Vec<String> {
    if !given.is_empty() {
        return given.to_vec();
    }
    // As in git's own lists, an empty value clears the values before it.
    let values = project.settings.lookup(config::LAND_CHECK).1;
    values.rsplit(String::is_empty).next().unwrap_or_default().to_vec()
}

/// The commands that a plain `git pcc land` would run for this session.
pub fn usual_commands(project: &Project, own: &OwnCheck) -> Vec<String> {
    [own.commands(), shared_commands(project, &[])].concat()
}
