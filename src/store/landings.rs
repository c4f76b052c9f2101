//! Landings, and pull requests as they were last seen.

use rusqlite::params;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Json, Store};
use crate::error::Result;
use crate::model::Oid;

/// Stored, so fields are only ever added.
#[derive(Serialize, Deserialize)]
pub struct LandingRecord<How> {
    pub how: How,
    /// The target's commit with which it was merged. Unless that is on the target, the record says nothing.
    pub commit: Oid,
    /// The branch that a pull request was merged into. That holds before the commit has been fetched.
    pub remote_target: Option<String>,
}

impl Store {
    pub fn add_landing<How: Serialize>(
        &self,
        tip: &Oid,
        record: &LandingRecord<How>,
    ) -> Result<()> {
        let sql = "INSERT OR IGNORE INTO landings VALUES (?1, ?2)";
        self.execute(sql, params![tip.as_str(), Json(record)])
    }

    pub fn landings<How: DeserializeOwned>(&self, tip: &Oid) -> Result<Vec<LandingRecord<How>>> {
        self.records(
            "SELECT record FROM landings WHERE tip = ?1 ORDER BY rowid DESC",
            [tip.as_str()],
        )
    }

    pub fn save_pull_request(&self, branch: &str, record: &impl Serialize) -> Result<()> {
        self.execute(
            "INSERT INTO pull_requests VALUES (?1, ?2) ON CONFLICT DO UPDATE SET record = ?2",
            params![branch, Json(record)],
        )
    }

    /// Oldest first.
    pub fn pull_requests<T: DeserializeOwned>(&self) -> Result<Vec<T>> {
        self.records("SELECT record FROM pull_requests ORDER BY rowid", [])
    }
}
