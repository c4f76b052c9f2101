//! Recovers from commands that were killed, by going through the intents that they left.

use pcc_core::error::{Context, Error, Result};
use pcc_core::process::{LockedMarker, MarkerInfo, bounded};

use super::Transaction;
use super::intent::{self, Intent};
use crate::project::Project;

/// Recovers if any command was interrupted, unless another command is busy with the repository. What fails here is
/// tried again by the next command, and is reported by `cleanup`.
pub(crate) fn recover_if_needed(project: &Project) {
    let is_needed =
        !abandoned_intents(project).is_empty() || project.repo.has_killed_git_commands();
    if is_needed && let Some(transaction) = Transaction::begin_unless_busy(project) {
        transaction.recover_and_log_failures();
    }
}

/// Returns the intents whose writer is dead. A living writer keeps its file locked.
fn abandoned_intents(project: &Project) -> Vec<MarkerInfo> {
    let mut markers = LockedMarker::all_in(&project.state.join(intent::FOLDER));
    markers.retain(|marker| !marker.is_held);
    markers
}

impl Transaction<'_> {
    /// Rolls back or completes each interrupted change. Returns the reason for each one that is still left.
    pub fn recover(&self) -> Vec<Error> {
        let repo = &self.project.repo;
        let (ready, busy): (Vec<_>, Vec<_>) = abandoned_intents(self.project)
            .into_iter()
            .partition(|marker| repo.wait_for_git_commands_of(marker));
        repo.clear_stale_locks();

        let mut failures = Vec::new();
        for marker in &ready {
            failures.extend(self.recover_one(marker).err());
        }
        failures.extend(busy.iter().map(|_| Error::environment("its git is still running")));
        failures.into_iter().map(explain).collect()
    }

    pub(super) fn recover_and_log_failures(&self) {
        for error in self.recover() {
            tracing::warn!("{error}");
        }
    }

    /// Deletes the intents of interrupted commands, and leaves the repository as those left it.
    pub fn abandon_recovery(&self) {
        for marker in abandoned_intents(self.project) {
            marker.remove();
        }
    }

    fn recover_one(&self, marker: &MarkerInfo) -> Result<()> {
        let json = bounded::read_file(&marker.path, bounded::MAX_FILE_BYTES)
            .on_path("read", &marker.path)?;
        // A power cut can leave the file empty.
        if !json.is_empty() {
            let intent: Intent = serde_json::from_slice(&json).on_path("read", &marker.path)?;
            intent.recover(self)?;
        }
        marker.remove();
        Ok(())
    }
}

fn explain(error: Error) -> Error {
    let first_step = error.hint.clone().unwrap_or("correct that".to_owned());
    error
        .during("cannot recover from an interrupted command")
        .hint(format!("{first_step}; or leave things as they are with `git pcc cleanup --force`"))
}
