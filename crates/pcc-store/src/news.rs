//! What each session is to be told. A file in its git directory says that there is something, so that a hook
//! need not open the database to learn that there is not.

use std::path::Path;

use jiff::Timestamp;
use pcc_core::error::Result;
use pcc_core::name_of;
use rusqlite::params;
use serde::{Deserialize, Serialize};

use crate::{Json, Store, json, moment, named};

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

fn item(row: &rusqlite::Row) -> rusqlite::Result<Item> {
    Ok(Item {
        id: row.get(0)?,
        kind: named(row.get(1)?)?,
        from: row.get(2)?,
        text: row.get(3)?,
        at: moment(row.get(4)?)?,
        read: row.get(5)?,
    })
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
        self.rows(sql, params![worktree, since.as_millisecond(), with_told], item)
    }

    /// Of several worktrees, each since its own moment. Newest first, with the worktree's place among those.
    pub fn latest_news<'a>(
        &self,
        readers: impl Iterator<Item = (&'a str, Timestamp)>,
        most: usize,
    ) -> Result<Vec<(usize, Item)>> {
        // CROSS and the plus make it walk back from the newest row, and stop at the limit.
        // IN passes over the rows of other worktrees without a scan of the readers for each.
        let sql = "WITH readers (place, name, since) AS MATERIALIZED (SELECT key, value ->> 0, value ->> 1 FROM json_each(?1)) \
                   SELECT id, kind, sender, text, at_ms, is_told, place FROM news CROSS JOIN readers \
                   WHERE +worktree IN (SELECT name FROM readers) AND name = worktree AND text != '' AND at_ms >= since \
                   ORDER BY id DESC LIMIT ?2";
        let readers: Vec<_> = readers.map(|(id, since)| (id, since.as_millisecond())).collect();
        self.rows(sql, params![Json(readers), most as i64], |row| {
            Ok((row.get::<_, i64>(6)? as usize, item(row)?))
        })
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::StateDir;

    #[test]
    fn the_latest_news_leaves_out_other_worktrees_and_earlier_ones_of_one_name() {
        let dir = tempfile::tempdir().unwrap();
        let store = Store::open(&StateDir::of(dir.path())).unwrap();
        let all = [("", "a"), ("12", "b"), ("gone", "c"), ("again", "d"), ("", "e"), ("12", "")];
        for (worktree, text) in all {
            store.add_news(worktree, text, Kind::Message, None, text).unwrap();
        }
        let ever = Timestamp::UNIX_EPOCH;
        let later = Timestamp::now() + jiff::SignedDuration::from_hours(1);
        let latest = |most| {
            let readers = [("again", later), ("", ever), ("12", ever)].into_iter();
            let found = store.latest_news(readers, most).unwrap();
            found.iter().map(|(at, item)| format!("{at}{} ", item.text)).collect::<String>()
        };
        assert_eq!([latest(2), latest(9)], ["1e 2b ", "1e 2b 1a "]);
    }
}
