//! How a worktree came to be. The record lies in the worktree's own git directory, so it follows the
//! worktree when that moves, and can never be taken for that of a later one.

use std::path::Path;

use jiff::Timestamp;
use pcc_core::error::Result;
use pcc_core::files;
use pcc_core::{Oid, SessionName};
use serde::{Deserialize, Serialize};

use crate::dirs::wait_for_lock;
use crate::{OwnCheck, json};

const FILE: &str = "pcc-origin.json";
/// Held from a read of the record to its write. No other lock is taken meanwhile.
const LOCK: &str = "pcc-origin.guard";
/// The post-commit hook's script looks for it too.
const MERGING: &str = "pcc-merging";
const LAST_USE: &str = "pcc-used";
/// The earliest time that the clock has shown since the worktree was made, if that is before it was made.
const PUT_BACK: &str = "pcc-clock.json";
const MAX_FOOTINGS: usize = 20;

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

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SessionMeta {
    pub name: SessionName,
    #[serde(rename = "maker")]
    pub created_by: CreatedBy,
    /// The full name of the branch that the work is meant for.
    pub target: Option<String>,
    pub base: Option<Oid>,
    pub created_at: Timestamp,
    /// When its template had been applied. Ignored files that are newer are someone's work.
    #[serde(rename = "furnished_at")]
    pub initialized_at: Option<Timestamp>,
    /// Whether a sandbox may have written its files.
    pub sandboxed: bool,
    /// The task that it is one of several attempts at.
    pub attempt_of: Option<SessionName>,
    /// The commits that its branch was made at and rebased onto, oldest first. They are not its own work.
    #[serde(default)]
    #[serde(rename = "footings")]
    pub fork_points: Vec<Oid>,
    /// When the first run on its branch began, if that was in an earlier worktree.
    #[serde(default)]
    pub first_run_at: Option<Timestamp>,
    /// Each time that the session was removed and brought back, oldest first.
    #[serde(default)]
    pub absences: Vec<Absence>,
    /// Its own check as it was removed. Another session may take its name, and so its place in the database.
    #[serde(default)]
    pub check_at_removal: Option<OwnCheck>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Absence {
    /// The session's name before it.
    pub name: SessionName,
    pub removed_at: Timestamp,
    pub restored_at: Timestamp,
}

impl SessionMeta {
    /// The name that the session had at a moment, or `None` if it was removed then.
    pub fn name_at(&self, moment: Timestamp) -> Option<&SessionName> {
        match self.absences.iter().find(|it| moment < it.restored_at) {
            Some(absence) => (moment <= absence.removed_at).then_some(&absence.name),
            None => Some(&self.name),
        }
    }

    /// A damaged record counts as none, which is the cautious reading.
    pub fn load(git_dir: &Path) -> Option<Self> {
        let mut origin: Self = json::load(&git_dir.join(FILE)).ok()??;
        if let Some(earlier) = put_back(git_dir, origin.created_at) {
            // Files' times no longer tell the template's from someone's work.
            (origin.created_at, origin.initialized_at) = (earlier, Some(Timestamp::UNIX_EPOCH));
        }
        Some(origin)
    }

    /// Writes the record that `change` makes of the present one, and returns it. This is the only
    /// way to write, since a record that was read earlier may lack another command's change.
    pub fn replace(git_dir: &Path, change: impl FnOnce(Option<Self>) -> Self) -> Result<Self> {
        let _lock = wait_for_lock(&git_dir.join(LOCK))?;
        let origin = change(Self::load(git_dir));
        json::save(&git_dir.join(FILE), &origin)?;
        Ok(origin)
    }

    /// Changes the record, if the worktree has one.
    pub fn update(git_dir: &Path, change: impl FnOnce(&mut Self)) -> Result<()> {
        if !git_dir.join(FILE).exists() {
            return Ok(());
        }
        let _lock = wait_for_lock(&git_dir.join(LOCK))?;
        let Some(mut origin) = Self::load(git_dir) else { return Ok(()) };
        change(&mut origin);
        json::save(&git_dir.join(FILE), &origin)
    }
}

/// For a linked worktree that has no [`SessionMeta`].
pub fn added_at(git_dir: &Path) -> Option<Timestamp> {
    files::modified(&git_dir.join("commondir")).map(|made| put_back(git_dir, made).unwrap_or(made))
}

/// What is dated before a worktree was made counts as an earlier worktree's. So when the clock goes back past
/// that moment, the moment goes back with it.
fn put_back(git_dir: &Path, made: Timestamp) -> Option<Timestamp> {
    let file = git_dir.join(PUT_BACK);
    let now = Timestamp::now();
    let known = json::load(&file).ok().flatten().filter(|known| *known < made);
    if known.unwrap_or(made) <= now {
        return known;
    }
    let _ = json::save(&file, &now);
    Some(now)
}

pub fn add_fork_point(git_dir: &Path, commit: &Oid) -> Result<()> {
    SessionMeta::update(git_dir, |origin| {
        origin.fork_points.push(commit.clone());
        origin.fork_points.drain(..origin.fork_points.len().saturating_sub(MAX_FOOTINGS));
    })
}

/// Notes that git has just changed something in a worktree.
pub fn note_use(git_dir: &Path) {
    let _ = json::touch(&git_dir.join(LAST_USE));
}

pub fn last_use(git_dir: &Path) -> Option<Timestamp> {
    files::modified(&git_dir.join(LAST_USE))
}

/// Notes that the commit under way concludes a merge or a squash, of which git leaves its later hooks no sign.
pub fn note_merging(git_dir: &Path) {
    let _ = json::touch(&git_dir.join(MERGING));
}

/// True only once.
pub fn was_merging(git_dir: &Path) -> bool {
    std::fs::remove_file(git_dir.join(MERGING)).is_ok()
}
