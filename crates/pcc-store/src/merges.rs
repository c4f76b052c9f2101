//! Stores the merges that have been detected, the branches that are watched for one, and who is to be notified.

use jiff::Timestamp;
use pcc_core::Oid;
use pcc_core::error::Result;
use rusqlite::params;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Store;
use crate::sql_values::{Json, json_column, timestamp_column};

/// A worktree's request to be notified when a branch is merged.
pub struct SubscriptionRecord {
    pub worktree: String,
    pub branch: String,
    pub at: Timestamp,
}

impl Store {
    /// Records that a branch was merged, and returns the record's id, or `None` if it was recorded before. `work` is
    /// the last commit that was made on the branch.
    pub fn add_merge(
        &self,
        branch: &str,
        work: &Oid,
        report: &impl Serialize,
    ) -> Result<Option<i64>> {
        let sql = "INSERT INTO merges (branch, work, report) VALUES (?1, ?2, ?3)";
        if self.has_merge(branch, work)? {
            return Ok(None);
        }
        self.insert(sql, params![branch, work.as_str(), Json(report)]).map(Some)
    }

    pub fn delete_merge(&self, id: i64) -> Result<()> {
        self.execute("DELETE FROM merges WHERE id = ?1", [id])
    }

    pub fn has_merge(&self, branch: &str, work: &Oid) -> Result<bool> {
        self.with_connection(|connection| {
            connection
                .prepare_cached("SELECT 1 FROM merges WHERE branch = ?1 AND work = ?2")?
                .exists([branch, work.as_str()])
        })
    }

    /// Returns all merges with their ids, oldest first.
    pub fn merges<T: DeserializeOwned>(&self) -> Result<Vec<(i64, T)>> {
        let sql = "SELECT id, report FROM merges ORDER BY id";
        self.query_rows(sql, [], |row| Ok((row.get(0)?, json_column(row, 1)?)))
    }

    /// Returns the record of each watched branch as it was last seen.
    pub fn watched_branches<T: DeserializeOwned>(&self) -> Result<Vec<T>> {
        self.query_json("SELECT record FROM watched", [])
    }

    pub fn watch_branch(&self, branch: &str, record: &impl Serialize) -> Result<()> {
        self.execute("REPLACE INTO watched VALUES (?1, ?2)", params![branch, Json(record)])
    }

    /// Stops watching a branch, and deletes the subscriptions to it.
    pub fn stop_watching(&self, branch: &str) -> Result<()> {
        self.execute("DELETE FROM watched WHERE branch = ?1", [branch])?;
        self.execute("DELETE FROM subscriptions WHERE branch = ?1", [branch])
    }

    pub fn subscribe(&self, worktree: &str, branch: &str) -> Result<()> {
        let values = params![worktree, branch, self.now_ms()];
        self.execute("REPLACE INTO subscriptions VALUES (?1, ?2, ?3)", values)
    }

    /// Deletes a subscription, and returns whether there was one.
    pub fn unsubscribe(&self, worktree: &str, branch: &str) -> Result<bool> {
        let sql = "DELETE FROM subscriptions WHERE worktree = ?1 AND branch = ?2";
        Ok(self.execute_and_count(sql, [worktree, branch])? > 0)
    }

    pub fn subscriptions(&self) -> Result<Vec<SubscriptionRecord>> {
        let read_record = |row: &rusqlite::Row| {
            Ok(SubscriptionRecord {
                worktree: row.get(0)?,
                branch: row.get(1)?,
                at: timestamp_column(row, 2)?,
            })
        };
        self.query_rows(
            "SELECT worktree, branch, at_ms FROM subscriptions ORDER BY at_ms",
            [],
            read_record,
        )
    }
}
