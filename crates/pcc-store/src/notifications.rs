//! Stores the notifications for each session. A flag file in the session's git directory says that some are unread, so
//! that a hook need not open the database to learn that none are.

use std::path::Path;

use jiff::Timestamp;
use pcc_core::error::{OrLog, Result};
use pcc_core::files::remove_file_or_log;
use pcc_core::variant_name;
use rusqlite::params;
use serde::{Deserialize, Serialize};

use crate::sql_values::{Json, enum_column, timestamp_column};
use crate::{Store, files};

const UNREAD_FLAG_FILE: &str = "pcc-news";

/// What a notification is about.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NotificationKind {
    Message,
    /// A message in the user's own words. It is read as a [`Self::Message`] that has `from_user` set.
    UserMessage,
    /// One of the user's messages has not reached its agent.
    Undelivered,
    Merge,
    Forecast,
    Rebase,
    /// A claim has been released.
    Release,
    /// A kind that a later version of git-pcc stored.
    #[serde(other)]
    Other,
}

/// One notification, as `--json` shows it.
#[derive(Clone, Serialize)]
pub struct Notification {
    pub id: i64,
    pub kind: NotificationKind,
    /// The session that wrote a message.
    pub from: Option<String>,
    /// Whether the user wrote it, in that session's folder.
    pub from_user: bool,
    pub text: String,
    pub at: Timestamp,
    /// Whether it had been delivered before.
    pub read: bool,
}

/// Whether a worktree may have unread notifications. If this is false, it has none.
pub fn may_have_unread(git_dir: &Path) -> bool {
    git_dir.join(UNREAD_FLAG_FILE).exists()
}

/// Creates or deletes the flag file that [`may_have_unread`] looks for.
pub fn set_unread_flag(git_dir: &Path, has_unread: bool) {
    let flag = git_dir.join(UNREAD_FLAG_FILE);
    if has_unread {
        files::open_or_create(&flag).or_log("cannot flag a session's unread notifications");
    } else {
        remove_file_or_log(&flag);
    }
}

fn read_notification(row: &rusqlite::Row) -> rusqlite::Result<Notification> {
    let kind = enum_column(row, 1)?;
    let from_user = kind == NotificationKind::UserMessage;
    Ok(Notification {
        id: row.get(0)?,
        kind: if from_user { NotificationKind::Message } else { kind },
        from_user,
        from: row.get(2)?,
        text: row.get(3)?,
        at: timestamp_column(row, 4)?,
        read: row.get(5)?,
    })
}

impl Store {
    /// Adds a notification, and returns false if the worktree has had one with that key. A notification with an empty
    /// text is never shown, and only uses up its key.
    pub fn add_notification(
        &self,
        worktree: &str,
        key: &str,
        kind: NotificationKind,
        from: Option<&str>,
        text: &str,
    ) -> Result<bool> {
        let sql = "INSERT OR IGNORE INTO news (worktree, key, kind, sender, text, at_ms) VALUES (?1, ?2, ?3, ?4, ?5, ?6)";
        let values = params![worktree, key, variant_name(kind), from, text, self.now_ms()];
        Ok(self.execute_and_count(sql, values)? > 0)
    }

    /// Returns a worktree's notifications since a time, oldest first.
    pub fn notifications(
        &self,
        worktree: &str,
        since: Timestamp,
        include_delivered: bool,
    ) -> Result<Vec<Notification>> {
        let sql = "SELECT id, kind, sender, text, at_ms, is_told FROM news WHERE worktree = ?1 AND text != '' AND at_ms >= ?2 AND (?3 OR NOT is_told) ORDER BY id";
        self.query_rows(
            sql,
            params![worktree, since.as_millisecond(), include_delivered],
            read_notification,
        )
    }

    /// Returns the notifications of several worktrees, newest first. Each reader is a worktree and the time from which
    /// its notifications count. Each result comes with the index of its reader.
    pub fn latest_notifications<'a>(
        &self,
        readers: impl Iterator<Item = (&'a str, Timestamp)>,
        limit: usize,
    ) -> Result<Vec<(usize, Notification)>> {
        // CROSS and the plus make SQLite walk back from the newest row, and stop at the limit.
        // IN skips the rows of other worktrees without a scan of the readers for each.
        let sql = "WITH readers (place, name, since) AS MATERIALIZED (SELECT key, value ->> 0, value ->> 1 FROM json_each(?1)) \
                   SELECT id, kind, sender, text, at_ms, is_told, place FROM news CROSS JOIN readers \
                   WHERE +worktree IN (SELECT name FROM readers) AND name = worktree AND text != '' AND at_ms >= since \
                   ORDER BY id DESC LIMIT ?2";
        let readers: Vec<_> = readers.map(|(id, since)| (id, since.as_millisecond())).collect();
        self.query_rows(sql, params![Json(readers), limit as i64], |row| {
            Ok((row.get::<_, i64>(6)? as usize, read_notification(row)?))
        })
    }

    pub fn mark_delivered(&self, id: i64) -> Result<()> {
        self.execute("UPDATE news SET is_told = 1 WHERE id = ?1", [id])
    }

    /// Deletes a worktree's notifications of one kind, except those with these keys, so that something that becomes
    /// true again is reported again. Returns the keys that remain.
    pub fn retain_notifications(
        &self,
        worktree: &str,
        kind: NotificationKind,
        keys: &[&str],
    ) -> Result<Vec<String>> {
        let sql = "DELETE FROM news WHERE worktree = ?1 AND kind = ?2 AND key NOT IN (SELECT value FROM json_each(?3))";
        self.execute(sql, params![worktree, variant_name(kind), Json(keys)])?;
        let sql = "SELECT key FROM news WHERE worktree = ?1 AND kind = ?2";
        self.query_rows(sql, [worktree, &variant_name(kind)], |row| row.get(0))
    }

    pub fn delete_notifications_before(&self, before: Timestamp) -> Result<()> {
        self.execute("DELETE FROM news WHERE at_ms < ?1", [before.as_millisecond()])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::StateDir;

    #[test]
    fn the_latest_notifications_leave_out_other_worktrees_and_earlier_ones_of_one_name() {
        let dir = tempfile::tempdir().unwrap();
        let store = Store::open(&StateDir::of(dir.path())).unwrap();
        let all = [("", "a"), ("12", "b"), ("gone", "c"), ("again", "d"), ("", "e"), ("12", "")];
        for (worktree, text) in all {
            store.add_notification(worktree, text, NotificationKind::Message, None, text).unwrap();
        }
        let ever = Timestamp::UNIX_EPOCH;
        let later = Timestamp::now() + jiff::SignedDuration::from_hours(1);
        let latest = |limit| {
            let readers = [("again", later), ("", ever), ("12", ever)].into_iter();
            let found = store.latest_notifications(readers, limit).unwrap();
            found.iter().map(|(reader, item)| format!("{reader}{} ", item.text)).collect::<String>()
        };
        assert_eq!([latest(2), latest(9)], ["1e 2b ", "1e 2b 1a "]);
    }
}
