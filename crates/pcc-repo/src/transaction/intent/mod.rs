//! Takes back or finishes a change of several steps that was killed, or that failed halfway. Each change is noted in
//! `pcc/underway/` before its first step. Mending may be cut off too, and never overwrites work that it has not saved.

mod making;
mod recreating;
mod removing;
mod restoring;
mod shift;

use std::time::Duration;

use pcc_core::error::{Context, Error, Result};
use pcc_core::process::{LockedMarker, MarkerInfo, bounded};
use pcc_store::Lock;
use serde::{Deserialize, Serialize};

use crate::oplog::{self, Entry};
use crate::project::Project;
use crate::state::sessions::{Session, Sessions};

pub use making::{Adding, CreateWorktree};
pub use recreating::Recreating;
pub use removing::Removing;
pub use restoring::{Autostash, Restoring};
pub use shift::{BranchUpdate, PendingLogEntry};

const FOLDER: &str = "underway";
/// A command that only looks does not wait longer for one that is at work.
const PATIENCE: Duration = Duration::from_secs(2);

/// Stored, so variants and fields are only ever added.
#[derive(Serialize, Deserialize)]
#[serde(tag = "change", rename_all = "snake_case")]
pub enum Intent {
    Carrying(Autostash),
    Logging(PendingLogEntry),
    Making(CreateWorktree),
    Recreating(Recreating),
    Removing(Removing),
    Restoring(Restoring),
    Shift(BranchUpdate),
}

/// Dropping it leaves the change to the next command.
pub struct IntentGuard {
    note: LockedMarker,
    intent: Intent,
}

impl Intent {
    pub fn note(self, project: &Project) -> Result<IntentGuard> {
        let dir = project.state.join(FOLDER);
        project.state.create()?;
        let json = serde_json::to_vec(&self).context("cannot describe a change")?;
        Ok(IntentGuard {
            note: LockedMarker::write(&dir, &json).on_path("write to", &dir)?,
            intent: self,
        })
    }

    /// Mends at once if the steps fail.
    pub fn during<T>(
        self,
        project: &Project,
        turn: &Lock,
        steps: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        self.note(project)?.end(steps(), |intent| intent.mend(project, turn))
    }

    pub fn mend(&self, project: &Project, turn: &Lock) -> Result<()> {
        match self {
            Self::Carrying(it) => it.mend(project, turn),
            Self::Logging(it) => it.mend(project),
            Self::Making(it) => it.mend(project),
            Self::Recreating(it) => it.mend(project, turn),
            Self::Removing(it) => it.mend(project, turn),
            Self::Restoring(it) => it.mend(project, turn),
            Self::Shift(it) => it.mend(project),
        }
    }
}

impl IntentGuard {
    pub fn done(self) {
        self.note.remove();
    }

    pub fn end<T>(self, result: Result<T>, mend: impl FnOnce(&Intent) -> Result<()>) -> Result<T> {
        if result.is_ok() || mend(&self.intent).is_ok() {
            self.done();
        }
        result
    }
}

fn left(project: &Project) -> Vec<MarkerInfo> {
    LockedMarker::all_in(&project.state.join(FOLDER)).into_iter().filter(|it| !it.is_held).collect()
}

/// For any command. What fails here is tried again by the next, and is reported by `cleanup`.
pub(crate) fn settle_if_due(project: &Project) {
    if (!left(project).is_empty() || project.repo.has_killed_git_commands())
        && let Some(turn) = project.state.lock_within(PATIENCE)
    {
        settle(project, &turn);
    }
}

/// Returns what could not be mended.
pub fn settle(project: &Project, turn: &Lock) -> Vec<Error> {
    let (ended, busy): (Vec<_>, Vec<_>) =
        left(project).into_iter().partition(|note| project.repo.wait_for_git_commands_of(note));
    project.repo.clear_stale_locks();
    let mend = |note: &MarkerInfo| {
        let json = bounded::file(&note.path, bounded::MAX_FILE).on_path("read", &note.path)?;
        // A power cut can leave it empty.
        if !json.is_empty() {
            serde_json::from_slice::<Intent>(&json)
                .on_path("read", &note.path)?
                .mend(project, turn)?;
        }
        note.remove();
        Ok(())
    };
    let waiting = busy.iter().map(|_| Error::environment("its git is still running"));
    let explain = |error: Error| {
        let first = error.hint.clone().unwrap_or("correct that".to_owned());
        let error = error.during("cannot yet put right a command that was cut off");
        tracing::debug!(%error);
        error.hint(format!("{first}; or leave things as they are with `git pcc cleanup --force`"))
    };
    ended.iter().filter_map(|note| mend(note).err()).chain(waiting).map(explain).collect()
}

pub fn give_up(project: &Project, _: &Lock) {
    left(project).iter().for_each(MarkerInfo::remove);
}

/// `None` if it was never logged, or has been forgotten.
fn entry(project: &Project, reference: &str) -> Result<Option<Entry>> {
    Ok(oplog::matching(project, reference)?.pop())
}

fn session_with_a_folder(project: &Project, id: &str) -> Result<Option<Session>> {
    let mut all = Sessions::load(project)?.all.into_iter();
    Ok(all
        .find(|it| it.checkout.id == id && it.checkout.is_present && !it.checkout.is_unpopulated()))
}
