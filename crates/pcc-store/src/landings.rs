//! Stores landings, and each branch's pull request as it was last seen.

use pcc_core::Oid;
use pcc_core::error::Result;
use rusqlite::params;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Store;
use crate::sql_values::{Json, json_column};

/// The record that a branch's commit was merged into its target. It is stored, so fields are only ever added.
#[derive(Serialize, Deserialize)]
pub struct LandingRecord<How> {
    /// The way in which the branch was merged.
    pub how: How,
    /// The target's commit that merged the branch. Unless that commit is on the target, the record proves nothing.
    pub commit: Oid,
    /// The branch that a pull request was merged into. This counts even before the commit has been fetched.
    pub remote_target: Option<String>,
    /// The target's tip just before the merge, if that is known.
    #[serde(default)]
    pub before: Option<Oid>,
    /// Whether the branch was rewritten after this tip, and its later form is what landed.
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

    /// Returns all landings, newest first, each with the id of the branch's commit that was merged.
    pub fn landings<How: DeserializeOwned>(&self) -> Result<Vec<(String, LandingRecord<How>)>> {
        let sql = "SELECT tip, record FROM landings ORDER BY rowid DESC";
        self.query_rows(sql, [], |row| Ok((row.get(0)?, json_column(row, 1)?)))
    }

    pub fn save_pull_request(&self, branch: &str, record: &impl Serialize) -> Result<()> {
        self.execute(
            "INSERT INTO pull_requests VALUES (?1, ?2) ON CONFLICT DO UPDATE SET record = ?2",
            params![branch, Json(record)],
        )
    }

    /// Returns all pull requests, oldest first.
    pub fn pull_requests<T: DeserializeOwned>(&self) -> Result<Vec<T>> {
        self.query_json("SELECT record FROM pull_requests ORDER BY rowid", [])
    }
}
