//! Stores what the user has seen and approved of a session's work. The record is in the worktree's own git directory,
//! which no sandbox can write, and is deleted with the session.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use pcc_core::Oid;
use pcc_core::error::Result;
use serde::{Deserialize, Serialize};

use crate::{Lock, json};

const FILE: &str = "pcc-review.json";
const LOCK_FILE: &str = "pcc-review.guard";

/// A session's own work at one moment: the difference between two commits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub base: Oid,
    pub tip: Oid,
}

/// It is stored, so fields are only ever added.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReviewRecord {
    pub approved: Option<Change>,
    pub last_look: Option<Change>,
    /// The last change that was looked at and was another one than that of `last_look`.
    pub earlier_look: Option<Change>,
    /// Whether the user has approved or asked for changes since the last look.
    pub is_decided: bool,
    pub findings: Option<Findings>,
    /// The files whose conflicts a rebase has resolved by itself.
    pub resolved_paths: BTreeSet<String>,
}

/// What a second agent has made of a session's work.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Findings {
    /// The commit that it has read.
    pub commit: Oid,
    /// It is `None` if the reviewer has found nothing.
    pub text: Option<String>,
    /// Whether they were given to the session's own agent.
    pub went_to_the_author: bool,
}

pub fn load(git_dir: &Path) -> Result<ReviewRecord> {
    let record = json::load(&git_dir.join(FILE))
        .map_err(|error| error.hint("delete that file, and review the session again"))?;
    Ok(record.unwrap_or_default())
}

/// Changes the record while no other process can.
pub fn update(git_dir: &Path, change: impl FnOnce(&mut ReviewRecord)) -> Result<()> {
    let _lock = Lock::acquire(&git_dir.join(LOCK_FILE))?;
    let before = load(git_dir)?;
    let mut record = before.clone();
    change(&mut record);
    if record == before { Ok(()) } else { json::save(&git_dir.join(FILE), &record) }
}

/// Returns the file in which the user writes comments on a commit. Editors colour it by its ending.
pub fn draft_file(git_dir: &Path, tip: &Oid) -> PathBuf {
    git_dir.join(format!("pcc-review-{}.md", tip.short()))
}
