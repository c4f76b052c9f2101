//! Stores the conflicts that have been seen, and how each one ended.

use pcc_core::error::Result;
use rusqlite::params;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Store;
use crate::sql_values::{Json, json_column};

/// The `ending` of a conflict that has not ended yet.
pub const CONFLICT_IS_OPEN: &str = "open";

/// One conflicted hunk as the database holds it. `T` is the report that describes it.
pub struct ConflictRecord<T> {
    /// Tells this hunk from the others of the same stopped merge or rebase.
    pub fingerprint: String,
    pub report: T,
    pub ending: String,
    pub strategy: Option<String>,
    /// The number in `git pcc log` of the operation that ended it.
    pub operation: Option<u64>,
}

impl Store {
    /// Adds each record. For a conflict that is already stored as open, only the ending is updated.
    pub fn save_conflicts<T: Serialize>(
        &self,
        worktree: &str,
        records: &[ConflictRecord<T>],
    ) -> Result<()> {
        let insert_sql = "INSERT OR IGNORE INTO conflicts (worktree, fingerprint, report, ending) VALUES (?1, ?2, ?3, 'open')";
        let update_sql = "UPDATE conflicts SET ending = ?3, strategy = ?4, operation = ?5 WHERE worktree = ?1 AND fingerprint = ?2 AND ending = 'open'";
        self.in_transaction(|| {
            for record in records {
                self.execute(
                    insert_sql,
                    params![worktree, record.fingerprint, Json(&record.report)],
                )?;
                let operation = record.operation.map(|id| id as i64);
                let values = params![
                    worktree,
                    record.fingerprint,
                    record.ending,
                    record.strategy,
                    operation
                ];
                self.execute(update_sql, values)?;
            }
            Ok(())
        })
    }

    /// Sets the ending of every conflict that an operation ended.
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

    /// Returns all conflicts, newest first.
    pub fn conflicts<T: DeserializeOwned>(&self) -> Result<Vec<ConflictRecord<T>>> {
        self.select_conflicts("ORDER BY rowid DESC", [])
    }

    fn select_conflicts<T: DeserializeOwned>(
        &self,
        filter: &str,
        values: impl rusqlite::Params,
    ) -> Result<Vec<ConflictRecord<T>>> {
        let read_record = |row: &rusqlite::Row| {
            Ok(ConflictRecord {
                fingerprint: row.get(0)?,
                report: json_column(row, 1)?,
                ending: row.get(2)?,
                strategy: row.get(3)?,
                operation: row.get::<_, Option<i64>>(4)?.map(|id| id as u64),
            })
        };
        let sql = format!(
            "SELECT fingerprint, report, ending, strategy, operation FROM conflicts {filter}"
        );
        self.query_rows(&sql, values, read_record)
    }
}
