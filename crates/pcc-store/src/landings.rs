//! Landings, and pull requests as they were last seen.

use pcc_core::Oid;
use pcc_core::error::Result;
use rusqlite::params;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Json, Store, from_json};

/// Stored, so fields are only ever added.
#[derive(Serialize, Deserialize)]
pub struct LandingRecord<How> {
    pub how: How,
    /// The target's commit with which it was merged. Unless that is on the target, the record says nothing.
    pub commit: Oid,
    /// The branch that a pull request was merged into. That holds before the commit has been fetched.
    pub remote_target: Option<String>,
    /// The target's commit just before it, if that is known.
    #[serde(default)]
    pub before: Option<Oid>,
    /// The branch was rewritten after this tip, and its later form is what landed.
    #[serde(default)]
    pub was_rewritten: bool,
}

impl Store {
    pub fn add_landing<How: Serialize>(
        &self,
        tip: &Oid,
        record: &LandingRecord<How>,
    ) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO landings VALUES (?1, ?2)";
        self.execute(sql, params![tip.as_str(), Json(record)])
    }

    /// Each with the branch's commit that was merged, newest first.
    pub fn landings<How: DeserializeOwned>(&self) -> Result<Vec<(String, LandingRecord<How>)>> {
        let sql = "SELECT tip, record FROM landings ORDER BY rowid DESC";
        self.rows(sql, [], |row| Ok((row.get(0)?, from_json(row, 1)?)))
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
