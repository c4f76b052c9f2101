//! Stores the report of each run.

use pcc_core::error::Result;
use pcc_core::{RunId, RunReport, SessionName};
use rusqlite::{Params, params};

use crate::Store;
use crate::sql_values::Json;

impl Store {
    pub fn save_run(&self, run: &RunReport) -> Result<()> {
        let sql = "INSERT INTO runs (id, session, started_ms, report) VALUES (?1, ?2, ?3, ?4) \
                   ON CONFLICT (id) DO UPDATE SET report = ?4";
        let started = run.started_at.as_millisecond();
        self.execute(sql, params![run.id.as_str(), run.name.as_str(), started, Json(run)])
    }

    pub fn delete_run(&self, id: &RunId) -> Result<()> {
        self.execute("DELETE FROM runs WHERE id = ?1", [id.as_str()])
    }

    pub fn run(&self, id: &str) -> Result<Option<RunReport>> {
        Ok(self.select_runs("WHERE id = ?1", [id])?.pop())
    }

    /// Returns all runs, or only the latest of each session, oldest first.
    pub fn runs(&self, only_latest: bool) -> Result<Vec<RunReport>> {
        let latest = "WHERE rowid IN (SELECT max(rowid) FROM runs GROUP BY session) ORDER BY rowid";
        self.select_runs(if only_latest { latest } else { "ORDER BY rowid" }, [])
    }

    /// Returns the runs of these sessions, oldest first.
    pub fn runs_of_sessions(&self, sessions: &[&SessionName]) -> Result<Vec<RunReport>> {
        let filter = "WHERE session IN (SELECT value FROM json_each(?1)) ORDER BY rowid";
        self.select_runs(filter, [Json(sessions)])
    }

    /// Returns the runs in whose work a secret was found.
    pub fn runs_with_leaks(&self) -> Result<Vec<RunReport>> {
        self.select_runs("WHERE json_array_length(report, '$.leaks') > 0", [])
    }

    pub fn has_runs(&self, session: &SessionName) -> Result<bool> {
        Ok(!self.select_runs("WHERE session = ?1 LIMIT 1", [session.as_str()])?.is_empty())
    }

    fn select_runs(&self, filter: &str, values: impl Params) -> Result<Vec<RunReport>> {
        self.query_json(&format!("SELECT report FROM runs {filter}"), values)
    }
}
