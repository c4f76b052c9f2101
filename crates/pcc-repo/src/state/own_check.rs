//! Reads and changes the record of a session's own check, which is the check that its task or `compare --check`
//! gave it. It also finds the commands that apply to every session. It never runs a check.

use pcc_core::Oid;
use pcc_core::config::{self, CommittedSettings, SettingSource, Settings};
use pcc_core::error::Result;
use pcc_git::Checkout;
use pcc_store::{OwnCheck, Store};

use super::sessions::Session;
use crate::project::Project;

/// Returns the session's record, which is empty if it has no check of its own.
pub fn load(project: &Project, session: &Session) -> Result<OwnCheck> {
    match Store::open_existing(&project.state)? {
        Some(store) => load_from(&store, session),
        None => Ok(OwnCheck::default()),
    }
}

/// Like [`load`], with a database that is already open. Records are stored by name, so one from before the session
/// began or was restored belongs to an earlier session.
pub(crate) fn load_from(store: &Store, session: &Session) -> Result<OwnCheck> {
    let last_absence = session.meta.as_ref().and_then(|meta| meta.absences.last());
    let since = last_absence.map(|absence| absence.restored_at).or_else(|| session.began_at());
    let is_of_this_session =
        |record: &OwnCheck| since.is_none_or(|since| since <= record.recorded_at);
    Ok(store.own_check(&session.name)?.filter(is_of_this_session).unwrap_or_default())
}

/// Changes the session's record in one transaction, so that no other process's change is lost.
pub fn update(
    project: &Project,
    session: &Session,
    change: impl FnOnce(&mut OwnCheck),
) -> Result<()> {
    let store = Store::open(&project.state)?;
    store.in_transaction(|| {
        let mut record = load_from(&store, session)?;
        record.recorded_at = project.now();
        change(&mut record);
        store.save_own_check(&session.name, &record)
    })
}

/// Returns the commands that apply to every session: those given with `--check`, or else those of `land.check`.
pub fn shared_commands(project: &Project, given: &[String]) -> Vec<String> {
    if !given.is_empty() {
        return given.to_vec();
    }
    commands_in(&project.settings)
}

fn commands_in(settings: &Settings) -> Vec<String> {
    // As in git's own lists, an empty value clears the values before it.
    let (_, values) = settings.lookup(config::LAND_CHECK);
    values.rsplit(String::is_empty).next().unwrap_or_default().to_vec()
}

/// Like [`shared_commands`], for a landing on `branch` at `commit`. It reads the `.pcc.toml` that the target has
/// now, since a fast-forward may just have changed that file, and the main checkout may be on another branch.
pub fn shared_commands_on(
    project: &Project,
    given: &[String],
    branch: &str,
    commit: &Oid,
) -> Result<Vec<String>> {
    let usual_commands = shared_commands(project, given);
    let (source, _) = project.settings.lookup(config::LAND_CHECK);
    if !given.is_empty() || matches!(source, SettingSource::Variable(_) | SettingSource::GitConfig)
    {
        return Ok(usual_commands);
    }
    let is_at_target = |checkout: &Checkout| {
        checkout.branch.as_deref() == Some(branch) && checkout.head.as_ref() == Some(commit)
    };
    let home = project
        .repo
        .checkouts()?
        .into_iter()
        .find(|checkout| checkout.is_main() && is_at_target(checkout));
    let file = match home {
        Some(checkout) => CommittedSettings::read(&checkout.path)?,
        None => {
            let text =
                project.repo.file_at(commit, config::COMMITTED_FILE.as_ref()).unwrap_or_default();
            CommittedSettings::parse(&text).map_err(|error| {
                error
                    .during(format_args!("cannot use the {} of {branch}", config::COMMITTED_FILE))
                    .hint("correct that file")
            })?
        }
    };
    let mut settings = project.settings.clone();
    settings.committed = Ok(file);
    let targets_commands = commands_in(&settings);
    Ok(if targets_commands.is_empty() { usual_commands } else { targets_commands })
}

/// Returns the commands that a plain `git pcc land` would run for this session.
pub fn usual_commands(project: &Project, own: &OwnCheck) -> Vec<String> {
    [own.commands(), shared_commands(project, &[])].concat()
}
