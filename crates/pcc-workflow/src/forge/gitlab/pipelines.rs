//! Reads the state and the failed jobs of a merge request's current pipeline.

use pcc_core::Oid;
use pcc_core::error::Result;
use pcc_repo::state::pull_requests::ChecksState;
use serde_json::Value;

use super::GitLab;
use crate::forge::client::{optional_text, path_part, text};
use crate::forge::{Checks, FailedJob};

/// How many levels of pipelines that trigger others are followed.
const MAX_DEPTH: usize = 3;

fn has_failed(job: &Value) -> bool {
    job["status"] == "failed" && job["allow_failure"] != true
}

/// Returns a job that has no log, with GitLab's reason for its failure.
fn without_log(name: String, job: &Value) -> FailedJob {
    let reason = optional_text(&job["failure_reason"]);
    FailedJob {
        name,
        url: optional_text(&job["web_url"]).or(optional_text(&job["target_url"])),
        log_path: None,
        summary: optional_text(&job["yaml_errors"])
            .or(optional_text(&job["description"]))
            .or(reason.map(|reason| format!("GitLab gives the reason as {reason}.")))
            .unwrap_or_default(),
    }
}

impl GitLab {
    pub(super) async fn checks_of(&self, number: u64, head: &Oid) -> Result<Checks> {
        let request = self.client.get(&self.merge_request_path(number)).await?;
        let pipeline = &request["head_pipeline"];
        if !self.is_pipeline_of(pipeline, head).await? {
            return Ok(Checks::default());
        }
        let state = match pipeline["status"].as_str() {
            Some("success") => return Ok(Checks::new(Some(ChecksState::Passing), Vec::new())),
            Some("skipped") => ChecksState::Passing,
            Some("failed" | "canceled") => ChecksState::Failing,
            _ => ChecksState::Pending,
        };
        let mut failed = self.failed_jobs(pipeline, "", 0).await??;
        if failed.is_empty() && pipeline["status"] == "failed" {
            failed = self.failures_outside_jobs(pipeline).await?;
        }
        let state = if failed.is_empty() { state } else { ChecksState::Failing };
        Ok(Checks::new(Some(state), failed))
    }

    /// Returns the path of the project that ran a pipeline, which may be a fork or one that was triggered.
    fn project_path_of(&self, pipeline: &Value) -> String {
        match pipeline["project_id"].as_u64() {
            Some(id) => format!("projects/{id}"),
            None => format!("projects/{}", path_part(&self.client.address.repository)),
        }
    }

    /// Whether a pipeline tested this commit. After a push, GitLab names the earlier pipeline until there is a new one.
    async fn is_pipeline_of(&self, pipeline: &Value, head: &Oid) -> Result<bool> {
        let Ok(tested) = Oid::parse(&text(&pipeline["sha"])) else { return Ok(false) };
        if tested == *head {
            return Ok(true);
        }
        // A merged results pipeline runs on a trial merge of the head.
        let git_ref = text(&pipeline["ref"]);
        if !git_ref.starts_with("refs/merge-requests/") || git_ref.ends_with("/head") {
            return Ok(false);
        }
        let path = format!("{}/repository/commits/{tested}", self.project_path_of(pipeline));
        let commit = self.client.get_if_present(&path).await?.unwrap_or_default();
        let mut parents = commit["parent_ids"].as_array().into_iter().flatten();
        Ok(parents.any(|parent| parent == head.as_str()))
    }

    /// Returns the failed jobs of a pipeline and of those that it triggered. GitLab's lists leave out retried jobs.
    /// The inner error is for a pipeline that the token may not read.
    async fn failed_jobs(
        &self,
        pipeline: &Value,
        name_prefix: &str,
        depth: usize,
    ) -> Result<Result<Vec<FailedJob>>> {
        let project = self.project_path_of(pipeline);
        let path = format!("{project}/pipelines/{}", pipeline["id"]);
        let jobs = match self.client.try_list(&format!("{path}/jobs"), &[], "").await? {
            Ok(jobs) => jobs,
            Err(error) => return Ok(Err(error)),
        };
        let name_of = |job: &Value| format!("{name_prefix}{}", text(&job["name"]));
        let mut failed = Vec::new();
        for job in jobs.iter().filter(|job| has_failed(job)) {
            let log_path = Some(format!("{project}/jobs/{}/trace", job["id"]));
            failed.push(FailedJob { log_path, ..without_log(name_of(job), job) });
        }

        let triggers = self.client.list(&format!("{path}/bridges"), &[], "").await?;
        for trigger in triggers.iter().filter(|trigger| has_failed(trigger)) {
            let downstream = &trigger["downstream_pipeline"];
            if downstream["status"] == "canceled" {
                continue;
            }
            let mut below = Vec::new();
            if downstream.is_object() && depth < MAX_DEPTH {
                let prefix = format!("{} / ", name_of(trigger));
                let found = Box::pin(self.failed_jobs(downstream, &prefix, depth + 1)).await?;
                below = found.unwrap_or_default();
            }
            if below.is_empty() {
                below.push(without_log(name_of(trigger), trigger));
            }
            failed.append(&mut below);
        }
        Ok(Ok(failed))
    }

    /// Explains a pipeline that failed though none of its jobs did: its file is not valid, or another service has
    /// posted a failed status.
    async fn failures_outside_jobs(&self, pipeline: &Value) -> Result<Vec<FailedJob>> {
        if pipeline["yaml_errors"].is_string() {
            return Ok(vec![without_log("pipeline".to_owned(), pipeline)]);
        }
        let project = self.project_path_of(pipeline);
        let path = format!("{project}/repository/commits/{}/statuses", text(&pipeline["sha"]));
        let statuses = self.client.list(&path, &[], "").await?;
        let failed = statuses
            .iter()
            .filter(|status| has_failed(status) && status["pipeline_id"] == pipeline["id"]);
        Ok(failed.map(|status| without_log(text(&status["name"]), status)).collect())
    }
}
