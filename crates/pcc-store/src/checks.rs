//! Stores the check that each session was given, and the verdicts of checks on trees.

use jiff::Timestamp;
use pcc_core::error::Result;
use pcc_core::process::ProcessId;
use pcc_core::{CheckResult, Oid, SessionName};
use rusqlite::params;
use serde::{Deserialize, Serialize};

use crate::Store;
use crate::sql_values::Json;

/// How many of the newest verdicts are kept.
const MAX_VERDICTS: i64 = 1000;

/// A session's own check. This is its stored form, so fields are only ever added.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct OwnCheck {
    /// When the record was made. A record that is older than its session belongs to an earlier session of the same
    /// name.
    pub recorded_at: Timestamp,
    /// The check that its task was started with.
    pub from_task: Option<CheckList>,
    /// The check that `compare --check` last judged it by.
    pub from_compare: Option<CheckList>,
    /// The process that runs its task and then this check, until both are over.
    pub supervisor: Option<ProcessId>,
    /// The last result on a commit of the session's own: the command that failed, or else the last one.
    pub verdict: Option<CheckResult>,
    /// The last result with the target's version of the tests, for an attempt that touched them.
    pub with_target_tests: Option<TargetTestsVerdict>,
}

/// Commands that must all pass, and the sandbox that each of them gets.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CheckList {
    pub commands: Vec<String>,
    /// The choices that shape the sandbox. They say where each secret is read from, and never hold its value.
    pub sandbox: serde_json::Value,
}

/// The result of checking an attempt with the target branch's version of the tests.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TargetTestsVerdict {
    /// The attempt's commit. The check itself ran on a copy of it that has the target's tests.
    pub commit: Oid,
    pub commands: Vec<String>,
    pub check: CheckResult,
}

/// Everything that a verdict depends on. A verdict is reused only for the same key.
pub struct VerdictKey {
    pub tree: Oid,
    pub command: String,
    /// A digest of how the sandbox was set up.
    pub environment: String,
}

impl OwnCheck {
    /// Returns the task's check list and then that of `compare`, as far as they exist.
    pub fn lists(&self) -> impl Iterator<Item = &CheckList> {
        self.from_task.iter().chain(&self.from_compare)
    }

    /// Returns the commands of all lists, in the order in which they run.
    pub fn commands(&self) -> Vec<String> {
        self.lists().flat_map(|list| list.commands.clone()).collect()
    }
}

impl Store {
    pub fn own_check(&self, session: &SessionName) -> Result<Option<OwnCheck>> {
        let sql = "SELECT record FROM own_checks WHERE session = ?1";
        Ok(self.query_json(sql, [session.as_str()])?.pop())
    }

    pub fn save_own_check(&self, session: &SessionName, check: &OwnCheck) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO own_checks (session, record) VALUES (?1, ?2)";
        self.execute(sql, params![session.as_str(), Json(check)])
    }

    /// Returns the last verdict for this key, if it was reached within `max_age`.
    pub fn verdict(
        &self,
        key: &VerdictKey,
        max_age: jiff::SignedDuration,
    ) -> Result<Option<CheckResult>> {
        let sql = "SELECT report FROM verdicts \
                   WHERE tree = ?1 AND command = ?2 AND environment = ?3 AND at_ms BETWEEN ?4 AND ?5";
        let now = self.now();
        let values = params![
            key.tree.as_str(),
            key.command,
            key.environment,
            (now - max_age).as_millisecond(),
            now.as_millisecond(),
        ];
        Ok(self.query_json(sql, values)?.pop())
    }

    /// Returns the verdicts of a command on any tree that were reached within `max_age`.
    pub fn verdicts_of(
        &self,
        command: &str,
        max_age: jiff::SignedDuration,
    ) -> Result<Vec<CheckResult>> {
        let sql = "SELECT report FROM verdicts WHERE command = ?1 AND at_ms >= ?2";
        self.query_json(sql, params![command, (self.now() - max_age).as_millisecond()])
    }

    /// Stores a verdict, and deletes those that are no longer among the newest.
    pub fn save_verdict(&self, key: &VerdictKey, check: &CheckResult) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO verdicts (tree, command, environment, at_ms, report) \
                   VALUES (?1, ?2, ?3, ?4, ?5)";
        let now = self.now_ms();
        let row_id = self.insert(
            sql,
            params![key.tree.as_str(), key.command, key.environment, now, Json(check)],
        )?;
        self.execute("DELETE FROM verdicts WHERE rowid <= ?1", [row_id - MAX_VERDICTS])
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use jiff::SignedDuration;
    use pcc_core::Clock;

    use super::*;
    use crate::StateDir;

    #[test]
    fn a_verdict_is_reused_until_it_is_too_old() {
        let dir = tempfile::tempdir().unwrap();
        let clock = Clock::stopped_at("2020-01-01T00:00:00Z".parse().unwrap());
        let store = Store::open(&StateDir::of(dir.path()).with_clock(clock.clone())).unwrap();
        let id = Oid::parse(&"a".repeat(40)).unwrap();
        let key = VerdictKey { tree: id.clone(), command: "make".into(), environment: "e".into() };
        let check = CheckResult {
            failed_in_setup: false,
            command: "make".into(),
            commit: id,
            passed: true,
            exit_code: None,
            detail: None,
            duration_ms: 1,
            output: String::new(),
            reused: false,
            failures: 0,
        };
        let max_age = SignedDuration::from_secs(3600);
        store.save_verdict(&key, &check).unwrap();

        clock.advance(Duration::from_secs(3600));
        assert_eq!(store.verdict(&key, max_age).unwrap(), Some(check));

        clock.advance(Duration::from_millis(1));
        assert_eq!(store.verdict(&key, max_age).unwrap(), None);
    }
}
