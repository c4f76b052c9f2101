//! The conflicts that have been seen, and how each ended.

use pcc_core::error::Result;
use rusqlite::params;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Json, Store, from_json};

/// The ending of one that has none yet.
pub const OPEN: &str = "open";

pub struct ConflictRecord<T> {
    pub fingerprint: String,
    pub report: T,
    pub ending: String,
    pub strategy: Option<String>,
    pub operation: Option<u64>,
}

impl Store {
    /// Each is added, unless it is open already. Then it only gets its ending.
    pub fn save_conflicts<T: Serialize>(
        &self,
        worktree: &str,
        records: &[ConflictRecord<T>],
    ) -> Result<()> {
        let add = "INSERT OR IGNORE INTO conflicts (worktree, fingerprint, report, ending) VALUES (?1, ?2, ?3, 'open')";
        let end = "UPDATE conflicts SET ending = ?3, strategy = ?4, operation = ?5 WHERE worktree = ?1 AND fingerprint = ?2 AND ending = 'open'";
        self.atomically(|| {
            records.iter().try_for_each(|it| {
                let operation = it.operation.map(|id| id as i64);
                self.execute(add, params![worktree, it.fingerprint, Json(&it.report)])?;
                self.execute(
                    end,
                    params![worktree, it.fingerprint, it.ending, it.strategy, operation],
                )
            })
        })
    }

    pub fn end_conflicts_of(&self, operation: u64, ending: &str) -> Result<()> {
        self.execute(
            "UPDATE conflicts SET ending = ?2 WHERE operation = ?1",
            params![operation as i64, ending],
        )
    }

    pub fn open_conflicts<T: DeserializeOwned>(
        &self,
        worktree: &str,
    ) -> Result<Vec<ConflictRecord<T>>> {
        self.select_conflicts("WHERE worktree = ?1 AND ending = 'open'", [worktree])
    }

    /// Newest first.
    pub fn conflicts<T: DeserializeOwned>(&self) -> Result<Vec<ConflictRecord<T>>> {
        self.select_conflicts("ORDER BY rowid DESC", [])
    }

    fn select_conflicts<T: DeserializeOwned>(
        &self,
        filter: &str,
        values: impl rusqlite::Params,
    ) -> Result<Vec<ConflictRecord<T>>> {
        let record = |row: &rusqlite::Row| {
            Ok(ConflictRecord {
                fingerprint: row.get(0)?,
                report: from_json(row, 1)?,
                ending: row.get(2)?,
                strategy: row.get(3)?,
                operation: row.get::<_, Option<i64>>(4)?.map(|id| id as u64),
            })
        };
        let sql = format!(
            "SELECT fingerprint, report, ending, strategy, operation FROM conflicts {filter}"
        );
        self.rows(&sql, values, record)
    }
}
