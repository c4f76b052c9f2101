//! Merges that have been noticed, the branches that are watched for one, and who wants to be told.

use jiff::Timestamp;
use rusqlite::params;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Store, moment, parsed};
use crate::error::Result;
use crate::model::Oid;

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
        self.call(|db| {
            db.execute(
                sql,
                params![branch, work.as_str(), parsed(serde_json::to_string(report))?],
            )?;
            Ok(Some(db.last_insert_rowid()))
        })
    }

    pub fn delete_merge(&self, id: i64) -> Result<()> {
        self.call(|db| db.execute("DELETE FROM merges WHERE id = ?1", [id])).map(drop)
    }

    pub fn has_merge(&self, branch: &str, work: &Oid) -> Result<bool> {
        self.call(|db| {
            db.prepare_cached("SELECT 1 FROM merges WHERE branch = ?1 AND work = ?2")?
                .exists([branch, work.as_str()])
        })
    }

    /// With their ids, oldest first.
    pub fn merges<T: DeserializeOwned>(&self) -> Result<Vec<(i64, T)>> {
        let merge = |row: &rusqlite::Row| {
            Ok((row.get(0)?, parsed(serde_json::from_str(&row.get::<_, String>(1)?))?))
        };
        self.call(|db| {
            db.prepare("SELECT id, report FROM merges ORDER BY id")?.query_map([], merge)?.collect()
        })
    }

    pub fn watched<T: DeserializeOwned>(&self) -> Result<Vec<T>> {
        self.records("SELECT record FROM watched", [])
    }

    pub fn watch(&self, branch: &str, record: &impl Serialize) -> Result<()> {
        self.put("REPLACE INTO watched VALUES (?1, ?2)", branch, record)
    }

    /// Ends the subscriptions to it too.
    pub fn stop_watching(&self, branch: &str) -> Result<()> {
        let from = |table: &str| {
            self.call(|db| db.execute(&format!("DELETE FROM {table} WHERE branch = ?1"), [branch]))
                .map(drop)
        };
        from("watched").and_then(|()| from("subscriptions"))
    }

    pub fn subscribe(&self, worktree: &str, branch: &str) -> Result<()> {
        let values = params![worktree, branch, Timestamp::now().as_millisecond()];
        self.call(|db| db.execute("REPLACE INTO subscriptions VALUES (?1, ?2, ?3)", values))
            .map(drop)
    }

    pub fn unsubscribe(&self, worktree: &str, branch: &str) -> Result<bool> {
        self.call(|db| {
            db.execute(
                "DELETE FROM subscriptions WHERE worktree = ?1 AND branch = ?2",
                [worktree, branch],
            )
        })
        .map(|count| count > 0)
    }

    pub fn subscriptions(&self) -> Result<Vec<SubscriptionRecord>> {
        let record = |row: &rusqlite::Row| {
            Ok(SubscriptionRecord {
                worktree: row.get(0)?,
                branch: row.get(1)?,
                at: moment(row.get(2)?)?,
            })
        };
        self.call(|db| {
            db.prepare("SELECT worktree, branch, at_ms FROM subscriptions ORDER BY at_ms")?
                .query_map([], record)?
                .collect()
        })
    }
}
