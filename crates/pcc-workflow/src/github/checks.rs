//! How the checks of a commit stand.

use std::collections::HashMap;

use pcc_core::Oid;
use pcc_core::error::Result;
use pcc_repo::state::pull_requests::Checks;
use serde_json::Value;

use super::GitHub;

impl GitHub<'_> {
    /// `None` if the commit has none.
    pub async fn checks(&self, commit: &Oid) -> Result<Option<Checks>> {
        let runs = self.list(&format!("commits/{commit}/check-runs"), &[], "/check_runs").await;
        let statuses = self.list(&format!("commits/{commit}/status"), &[], "/statuses").await;
        // A fine-grained token may read only one of the two.
        let (runs, statuses) = match (runs, statuses) {
            (Err(error), Err(_)) => return Err(error),
            (runs, statuses) => (runs.unwrap_or_default(), statuses.unwrap_or_default()),
        };
        let mut workflows = Vec::new();
        if runs.iter().any(|run| verdict(run) != Checks::Passing) {
            match self
                .list("actions/runs", &[("head_sha", commit.as_str())], "/workflow_runs")
                .await
            {
                Ok(found) => workflows = found,
                Err(error) => tracing::debug!(%error, "checks are told apart by their names alone"),
            }
        }
        Ok(current(&runs, &workflows).into_iter().chain(&statuses).map(verdict).max())
    }
}

fn verdict(check: &Value) -> Checks {
    match check["conclusion"].as_str().or(check["state"].as_str()) {
        Some("success" | "neutral" | "skipped") => Checks::Passing,
        None | Some("pending") => Checks::Pending,
        Some(_) => Checks::Failing,
    }
}

/// The check runs that no later one has superseded. GitHub keeps all of them on the commit.
///
/// Jobs of different workflows may share a name, so a job of GitHub Actions is superseded only by a later
/// run of its own workflow, for the same event. Any other check is superseded by a later one of its app
/// and name.
fn current<'a>(runs: &'a [Value], workflows: &[Value]) -> Vec<&'a Value> {
    let is_superseded = |workflow: &Value| {
        workflows.iter().any(|other| {
            other["workflow_id"] == workflow["workflow_id"]
                && other["event"] == workflow["event"]
                && other["id"].as_u64() > workflow["id"].as_u64()
        })
    };
    let age = |run: &'a Value| (run["id"].as_u64(), run["started_at"].as_str());
    let mut current = Vec::new();
    let mut latest = HashMap::new();
    for run in runs {
        let suite = &run["check_suite"]["id"];
        match (workflows.iter().find(|it| it["check_suite_id"] == *suite), run["name"].as_str()) {
            (Some(workflow), _) if is_superseded(workflow) => {}
            (workflow, Some(name)) => {
                let key = (run["app"]["id"].as_u64(), workflow.and(suite.as_u64()), name);
                let known = latest.entry(key).or_insert(run);
                if age(run) > age(known) {
                    *known = run;
                }
            }
            (_, None) => current.push(run),
        }
    }
    current.extend(latest.into_values());
    current
}
