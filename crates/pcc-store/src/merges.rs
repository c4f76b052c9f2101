//! Merges that have been noticed, the branches that are watched for one, and who wants to be told.

use jiff::Timestamp;
use pcc_core::Oid;
use pcc_core::error::Result;
use rusqlite::params;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Json, Store, from_json, moment};

pub struct SubscriptionRecord {
    pub worktree: String,
    pub branch: String,
    pub at: Timestamp,
}

impl Store {
    /// Its id, unless that work on that branch has its event already.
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
        self.call(|db| {
            db.prepare_cached("SELECT 1 FROM merges WHERE branch = ?1 AND work = ?2")?
                .exists([branch, work.as_str()])
        })
    }

    /// With their ids, oldest first.
    pub fn merges<T: DeserializeOwned>(&self) -> Result<Vec<(i64, T)>> {
        let sql = "SELECT id, report FROM merges ORDER BY id";
        self.rows(sql, [], |row| Ok((row.get(0)?, from_json(row, 1)?)))
    }

    pub fn watched<T: DeserializeOwned>(&self) -> Result<Vec<T>> {
        self.records("SELECT record FROM watched", [])
    }

    pub fn watch(&self, branch: &str, record: &impl Serialize) -> Result<()> {
        self.execute("REPLACE INTO watched VALUES (?1, ?2)", params![branch, Json(record)])
    }

    /// Ends the subscriptions to it too.
    pub fn stop_watching(&self, branch: &str) -> Result<()> {
        let from =
            |table: &str| self.execute(&format!("DELETE FROM {table} WHERE branch = ?1"), [branch]);
        from("watched").and_then(|()| from("subscriptions"))
    }

    pub fn subscribe(&self, worktree: &str, branch: &str) -> Result<()> {
        let values = params![worktree, branch, Timestamp::now().as_millisecond()];
        self.execute("REPLACE INTO subscriptions VALUES (?1, ?2, ?3)", values)
    }

    pub fn unsubscribe(&self, worktree: &str, branch: &str) -> Result<bool> {
        self.changes_any(
            "DELETE FROM subscriptions WHERE worktree = ?1 AND branch = ?2",
            [worktree, branch],
        )
    }

    pub fn subscriptions(&self) -> Result<Vec<SubscriptionRecord>> {
        let record = |row: &rusqlite::Row| {
            Ok(SubscriptionRecord {
                worktree: row.get(0)?,
                branch: row.get(1)?,
                at: moment(row.get(2)?)?,
            })
        };
        self.rows("SELECT worktree, branch, at_ms FROM subscriptions ORDER BY at_ms", [], record)
    }
}
