//! Reads the state of a commit's checks and statuses on GitHub.

use std::collections::HashMap;

use pcc_core::Oid;
use pcc_core::error::Result;
use pcc_repo::state::pull_requests::ChecksState;
use serde_json::Value;

use super::GitHub;

impl GitHub<'_> {
    /// Returns the worst state among the commit's current checks and statuses, or `None` if it has none.
    pub async fn checks(&self, commit: &Oid) -> Result<Option<ChecksState>> {
        let runs = self.list(&format!("commits/{commit}/check-runs"), &[], "/check_runs").await;
        let statuses = self.list(&format!("commits/{commit}/status"), &[], "/statuses").await;
        // A fine-grained token may read only one of the two.
        let (runs, statuses) = match (runs, statuses) {
            (Err(error), Err(_)) => return Err(error),
            (runs, statuses) => (runs.unwrap_or_default(), statuses.unwrap_or_default()),
        };
        let mut workflows = Vec::new();
        if runs.iter().any(|run| state_of(run) != ChecksState::Passing) {
            match self
                .list("actions/runs", &[("head_sha", commit.as_str())], "/workflow_runs")
                .await
            {
                Ok(found) => workflows = found,
                Err(error) => tracing::debug!(%error, "checks are told apart by their names alone"),
            }
        }
        Ok(current_runs(&runs, &workflows).into_iter().chain(&statuses).map(state_of).max())
    }
}

fn state_of(check: &Value) -> ChecksState {
    match check["conclusion"].as_str().or(check["state"].as_str()) {
        Some("success" | "neutral" | "skipped") => ChecksState::Passing,
        None | Some("pending") => ChecksState::Pending,
        Some(_) => ChecksState::Failing,
    }
}

/// Returns the check runs that no later one has superseded. GitHub keeps all of them on the commit.
///
/// Jobs of different workflows may share a name, so a job of GitHub Actions is superseded only by a later run of
/// its own workflow, for the same event. Any other check is superseded by a later one of its app and name.
fn current_runs<'a>(runs: &'a [Value], workflows: &[Value]) -> Vec<&'a Value> {
    let is_superseded = |workflow: &Value| {
        workflows.iter().any(|other| {
            other["workflow_id"] == workflow["workflow_id"]
                && other["event"] == workflow["event"]
                && other["id"].as_u64() > workflow["id"].as_u64()
        })
    };
    let recency = |run: &'a Value| (run["id"].as_u64(), run["started_at"].as_str());

    let mut unnamed = Vec::new();
    let mut latest_by_name = HashMap::new();
    for run in runs {
        let suite = &run["check_suite"]["id"];
        let workflow = workflows.iter().find(|workflow| workflow["check_suite_id"] == *suite);
        if workflow.is_some_and(is_superseded) {
            continue;
        }
        let Some(name) = run["name"].as_str() else {
            unnamed.push(run);
            continue;
        };
        let workflow_suite = if workflow.is_some() { suite.as_u64() } else { None };
        let key = (run["app"]["id"].as_u64(), workflow_suite, name);
        let latest = latest_by_name.entry(key).or_insert(run);
        if recency(run) > recency(latest) {
            *latest = run;
        }
    }
    unnamed.into_iter().chain(latest_by_name.into_values()).collect()
}
