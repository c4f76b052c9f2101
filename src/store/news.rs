//! What each session is to be told. A file in its git directory says that there is something, so that a hook
//! need not open the database to learn that there is not.

use std::path::Path;

use jiff::Timestamp;
use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::{Json, Store, json, moment, named};
use crate::error::Result;
use crate::model::name_of;

const FLAG: &str = "pcc-news";

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Message,
    Merge,
    Forecast,
    Rebase,
    Release,
    /// From a later release.
    #[serde(other)]
    Other,
}

#[derive(Clone, Serialize)]
pub struct Item {
    pub id: i64,
    pub kind: Kind,
    /// The session that wrote a message.
    pub from: Option<String>,
    pub text: String,
    pub at: Timestamp,
    /// Whether it had been delivered before.
    pub read: bool,
}

pub fn may_be_waiting(git_dir: &Path) -> bool {
    git_dir.join(FLAG).exists()
}

pub fn set_waiting(git_dir: &Path, is_waiting: bool) {
    let _ = if is_waiting {
        json::touch(&git_dir.join(FLAG))
    } else {
        std::fs::remove_file(git_dir.join(FLAG))
    };
}

impl Store {
    /// False if the worktree has had news with that key. One without a text only takes up its key.
    pub fn add_news(
        &self,
        worktree: &str,
        key: &str,
        kind: Kind,
        from: Option<&str>,
        text: &str,
    ) -> Result<bool> {
        let sql = "INSERT OR IGNORE INTO news (worktree, key, kind, sender, text, at_ms) VALUES (?1, ?2, ?3, ?4, ?5, ?6)";
        let values =
            params![worktree, key, name_of(kind), from, text, Timestamp::now().as_millisecond()];
        self.changes_any(sql, values)
    }

    /// Oldest first.
    pub fn news(&self, worktree: &str, since: Timestamp, with_told: bool) -> Result<Vec<Item>> {
        let sql = "SELECT id, kind, sender, text, at_ms, is_told FROM news WHERE worktree = ?1 AND text != '' AND at_ms >= ?2 AND (?3 OR NOT is_told) ORDER BY id";
        let item = |row: &rusqlite::Row| {
            Ok(Item {
                id: row.get(0)?,
                kind: named(row.get(1)?)?,
                from: row.get(2)?,
                text: row.get(3)?,
                at: moment(row.get(4)?)?,
                read: row.get(5)?,
            })
        };
        self.rows(sql, params![worktree, since.as_millisecond(), with_told], item)
    }

    pub fn mark_told(&self, id: i64) -> Result<()> {
        self.execute("UPDATE news SET is_told = 1 WHERE id = ?1", [id])
    }

    /// Forgets a worktree's news of one kind, but for those keys, so that what comes true again is told again.
    /// Returns the keys that it has.
    pub fn keep_news(&self, worktree: &str, kind: Kind, keys: &[&str]) -> Result<Vec<String>> {
        let sql = "DELETE FROM news WHERE worktree = ?1 AND kind = ?2 AND key NOT IN (SELECT value FROM json_each(?3))";
        self.execute(sql, params![worktree, name_of(kind), Json(keys)])?;
        let sql = "SELECT key FROM news WHERE worktree = ?1 AND kind = ?2";
        self.rows(sql, [worktree, &name_of(kind)], |row| row.get(0))
    }

    pub fn expire_news(&self, before: Timestamp) -> Result<()> {
        self.execute("DELETE FROM news WHERE at_ms < ?1", [before.as_millisecond()])
    }
}
