//! Records how a session's worktree was created and when it was last used. The files lie in the worktree's own git
//! directory, so they follow the worktree when it moves, and can never be mistaken for those of a later one. Times here
//! are compared with those of files, so this module reads the system's clock.

use std::path::Path;

use jiff::Timestamp;
use pcc_core::error::{OrLog, Result};
use pcc_core::files::modified;
use pcc_core::{Clock, Oid, RefName, SessionName};
use serde::{Deserialize, Serialize};

use crate::{Lock, OwnCheck, files, json};

/// The lock that is held from a read of the record until its write. No other lock is taken meanwhile.
const LOCK_FILE: &str = "pcc-origin.guard";
/// The file that marks a commit as concluding a merge. The post-commit hook's script looks for it too.
const MERGING_FILE: &str = "pcc-merging";
const LAST_USE_FILE: &str = "pcc-used";
/// The file that holds the earliest time that the clock has shown since the worktree was created, if that is before its
/// creation.
const EARLIEST_TIME_FILE: &str = "pcc-clock.json";
const MAX_FORK_POINTS: usize = 20;

/// The command that created a worktree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CreatedBy {
    New,
    Start,
    Sandbox,
    /// The user, or another tool.
    #[serde(other)]
    Other,
}

/// What git cannot tell about a session's worktree. It is stored, so fields are only ever added.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SessionMeta {
    pub name: SessionName,
    #[serde(rename = "maker")]
    pub created_by: CreatedBy,
    /// The full name of the branch that the work is meant for.
    pub target: Option<RefName>,
    /// The commit that the session began at.
    pub base: Option<Oid>,
    pub created_at: Timestamp,
    /// When its template had been applied. Ignored files that are newer are someone's work.
    #[serde(rename = "furnished_at")]
    pub initialized_at: Option<Timestamp>,
    /// Whether a sandbox may have written its files.
    pub sandboxed: bool,
    /// The task that it is one of several attempts at.
    pub attempt_of: Option<SessionName>,
    /// The number of the issue that its task was made from, which its landing or its pull request closes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub closes_issue: Option<u64>,
    /// The commits that its branch was made at and rebased onto, oldest first. They are not its own work.
    #[serde(default)]
    #[serde(rename = "footings")]
    pub fork_points: Vec<Oid>,
    /// When the first run on its branch began, if that was in an earlier worktree.
    #[serde(default)]
    pub first_run_at: Option<Timestamp>,
    /// The periods in which the session was removed, oldest first.
    #[serde(default)]
    pub absences: Vec<Absence>,
    /// The session's own check at the time of its removal. It is copied here because another session may take its name,
    /// and so its row in the database.
    #[serde(default)]
    pub check_at_removal: Option<OwnCheck>,
}

/// A period between the removal of a session and its restoration.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Absence {
    /// The name that the session had before it was removed.
    pub name: SessionName,
    pub removed_at: Timestamp,
    pub restored_at: Timestamp,
}

impl SessionMeta {
    /// The name of its file, in the worktree's git directory.
    pub const FILE: &str = "pcc-origin.json";

    /// Returns the name that the session had at a time, or `None` if it was removed then.
    pub fn name_at(&self, time: Timestamp) -> Option<&SessionName> {
        match self.absences.iter().find(|absence| time < absence.restored_at) {
            Some(absence) if time <= absence.removed_at => Some(&absence.name),
            Some(_) => None,
            None => Some(&self.name),
        }
    }

    /// Reads a worktree's record. A damaged record counts as none, which is the cautious reading.
    pub fn load(git_dir: &Path, clock: &Clock) -> Option<Self> {
        let mut meta: Self = json::load_if_valid(&git_dir.join(Self::FILE))?;
        if let Some(earlier) = earliest_time_before(git_dir, meta.created_at, clock) {
            meta.created_at = earlier;
            // File times no longer tell the template's files from someone's work, so all of them count as work.
            meta.initialized_at = Some(Timestamp::UNIX_EPOCH);
        }
        Some(meta)
    }

    /// Writes the record that `change` makes of the present one, and returns it. This is the only
    /// way to write, since a record that was read earlier may lack another command's change.
    pub fn replace(
        git_dir: &Path,
        clock: &Clock,
        change: impl FnOnce(Option<Self>) -> Self,
    ) -> Result<Self> {
        let _lock = Lock::acquire(&git_dir.join(LOCK_FILE))?;
        let meta = change(Self::load(git_dir, clock));
        json::save(&git_dir.join(Self::FILE), &meta)?;
        Ok(meta)
    }

    /// Changes the record, if the worktree has one.
    pub fn update(git_dir: &Path, clock: &Clock, change: impl FnOnce(&mut Self)) -> Result<()> {
        if !git_dir.join(Self::FILE).exists() {
            return Ok(());
        }
        let _lock = Lock::acquire(&git_dir.join(LOCK_FILE))?;
        let Some(mut meta) = Self::load(git_dir, clock) else { return Ok(()) };
        change(&mut meta);
        json::save(&git_dir.join(Self::FILE), &meta)
    }

    /// Adds a commit that the session's branch was rebased onto. Only the newest such commits are kept.
    pub fn add_fork_point(&mut self, commit: &Oid) {
        self.fork_points.push(commit.clone());
        let excess = self.fork_points.len().saturating_sub(MAX_FORK_POINTS);
        self.fork_points.drain(..excess);
    }
}

/// Returns when git added a linked worktree. This is for a worktree that has no [`SessionMeta`].
pub fn worktree_added_at(git_dir: &Path) -> Option<Timestamp> {
    let created_at = modified(&git_dir.join("commondir"))?;
    // A file's time comes from the system's clock, whichever clock the project has.
    Some(earliest_time_before(git_dir, created_at, &Clock::System).unwrap_or(created_at))
}

/// Returns the earliest time that the clock has shown since a worktree was created, if the clock was ever set back to
/// before that. Whatever is dated before a worktree's creation counts as an earlier worktree's, so the time of creation
/// must go back with the clock.
fn earliest_time_before(git_dir: &Path, created_at: Timestamp, clock: &Clock) -> Option<Timestamp> {
    let file = git_dir.join(EARLIEST_TIME_FILE);
    let now = clock.now();
    let recorded = json::load_if_valid(&file).filter(|recorded| *recorded < created_at);
    if recorded.unwrap_or(created_at) <= now {
        return recorded;
    }

    json::save(&file, &now).or_log("cannot record that the clock was set back");
    Some(now)
}

/// Records that git has just changed something in a worktree.
pub fn record_use(git_dir: &Path, now: Timestamp) {
    files::touch(&git_dir.join(LAST_USE_FILE), now).or_log("cannot record the use of a worktree");
}

/// Returns when [`record_use`] was last called for a worktree.
pub fn last_use(git_dir: &Path) -> Option<Timestamp> {
    modified(&git_dir.join(LAST_USE_FILE))
}

/// Records that the commit in progress concludes a merge or a squash. Git gives its later hooks no sign of that.
pub fn set_merging_flag(git_dir: &Path) {
    files::open_or_create(&git_dir.join(MERGING_FILE)).or_log("cannot record a merge in progress");
}

/// Deletes the flag of [`set_merging_flag`], and returns whether it was set.
pub fn take_merging_flag(git_dir: &Path) -> bool {
    std::fs::remove_file(git_dir.join(MERGING_FILE)).is_ok()
}
