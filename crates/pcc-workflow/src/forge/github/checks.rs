//! Reads the state of a commit's checks and statuses on GitHub.

use std::collections::HashMap;

use pcc_core::Oid;
use pcc_core::error::Result;
use pcc_repo::state::pull_requests::ChecksState;
use serde_json::Value;

use super::GitHub;
use crate::forge::client::{optional_text, text};
use crate::forge::{Checks, FailedJob};

impl GitHub {
    pub(super) async fn checks_of(&self, commit: &Oid) -> Result<Checks> {
        // The workflows are read before their jobs, so that one which fails meanwhile is not taken for one without jobs.
        // If the token may not read the workflows, checks are told apart by their names alone.
        let query = [("head_sha", commit.as_str())];
        let workflows =
            self.client.try_list(&self.path("actions/runs"), &query, "/workflow_runs").await?;
        let workflows = workflows.unwrap_or_default();

        let path = self.path(&format!("commits/{commit}"));
        let runs = self.client.try_list(&format!("{path}/check-runs"), &[], "/check_runs").await?;
        let statuses = self.client.try_list(&format!("{path}/status"), &[], "/statuses").await?;
        // A fine-grained token may read only one of the two.
        let (runs, statuses) = match (runs, statuses) {
            (Err(error), Err(_)) => return Err(error),
            (runs, statuses) => (runs.unwrap_or_default(), statuses.unwrap_or_default()),
        };

        let mut states = Vec::new();
        let mut failed = Vec::new();
        for run in current_runs(&runs, &workflows) {
            // A workflow passes in spite of a failed job if that job has `continue-on-error`.
            if workflow_of(run, &workflows)
                .is_some_and(|workflow| workflow["conclusion"] == "success")
            {
                states.push(ChecksState::Passing);
                continue;
            }
            states.push(state_of(run));
            if has_failed(run) {
                failed.push(self.failed_run(run));
            }
        }
        for status in &statuses {
            states.push(state_of(status));
            if has_failed(status) {
                failed.push(FailedJob {
                    name: text(&status["context"]),
                    url: optional_text(&status["target_url"]),
                    log_path: None,
                    summary: text(&status["description"]),
                });
            }
        }
        for workflow in workflows.iter().filter(|workflow| !is_superseded(workflow, &workflows)) {
            let has_jobs =
                runs.iter().any(|run| run["check_suite"]["id"] == workflow["check_suite_id"]);
            // A job that waits for others has no check run yet.
            if workflow["status"].as_str().is_some_and(|status| status != "completed")
                || workflow["conclusion"] == "action_required"
            {
                states.push(ChecksState::Pending);
            } else if !has_jobs && has_failed(workflow) {
                states.push(ChecksState::Failing);
                failed.push(FailedJob {
                    name: text(&workflow["name"]),
                    url: optional_text(&workflow["html_url"]),
                    log_path: None,
                    summary: format!(
                        "The workflow {} failed, and no job of it can be read. Its file may not be valid.",
                        text(&workflow["path"])
                    ),
                });
            }
        }
        Ok(Checks::new(states.into_iter().max(), failed))
    }

    fn failed_run(&self, run: &Value) -> FailedJob {
        // A job of GitHub Actions has the id of its check run. Other apps keep their logs elsewhere.
        let log_path = match run["id"].as_u64() {
            Some(id) if run["app"]["slug"] == "github-actions" => {
                Some(self.path(&format!("actions/jobs/{id}/logs")))
            }
            _ => None,
        };
        let output = ["title", "summary", "text"].map(|name| optional_text(&run["output"][name]));
        FailedJob {
            name: optional_text(&run["name"]).unwrap_or_else(|| "unnamed".to_owned()),
            url: optional_text(&run["html_url"]),
            log_path,
            summary: output.into_iter().flatten().collect::<Vec<_>>().join("\n"),
        }
    }
}

/// Returns how a check run, a workflow run or a status has ended.
fn outcome(check: &Value) -> Option<&str> {
    check["conclusion"].as_str().or(check["state"].as_str())
}

fn state_of(check: &Value) -> ChecksState {
    match outcome(check) {
        Some("success" | "neutral" | "skipped") => ChecksState::Passing,
        None | Some("pending" | "action_required") => ChecksState::Pending,
        Some(_) => ChecksState::Failing,
    }
}

/// Whether a check went wrong by itself, as opposed to one that was cancelled.
fn has_failed(check: &Value) -> bool {
    matches!(outcome(check), Some("failure" | "error" | "timed_out" | "startup_failure"))
}

fn workflow_of<'a>(run: &Value, workflows: &'a [Value]) -> Option<&'a Value> {
    workflows.iter().find(|workflow| workflow["check_suite_id"] == run["check_suite"]["id"])
}

fn is_superseded(workflow: &Value, workflows: &[Value]) -> bool {
    workflows.iter().any(|other| {
        other["workflow_id"] == workflow["workflow_id"]
            && other["event"] == workflow["event"]
            && other["id"].as_u64() > workflow["id"].as_u64()
    })
}

/// Returns the check runs that no later one has superseded. GitHub keeps all of them on the commit.
///
/// Jobs of different workflows may share a name, so a job of GitHub Actions is superseded only by a later run of
/// its own workflow, for the same event. Any other check is superseded by a later one of its app and name.
fn current_runs<'a>(runs: &'a [Value], workflows: &[Value]) -> Vec<&'a Value> {
    let recency = |run: &'a Value| (run["id"].as_u64(), run["started_at"].as_str());

    let mut unnamed = Vec::new();
    let mut latest_by_name = HashMap::new();
    for run in runs {
        let suite = &run["check_suite"]["id"];
        let workflow = workflow_of(run, workflows);
        if workflow.is_some_and(|workflow| is_superseded(workflow, workflows)) {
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
