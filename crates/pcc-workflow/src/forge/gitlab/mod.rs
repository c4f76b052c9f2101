//! The client for gitlab.com and for self-hosted GitLab.

mod discussions;
mod merge_requests;
mod pipelines;

use std::collections::HashMap;

use async_trait::async_trait;
use pcc_core::error::Result;
use pcc_core::redact::Redactor;
use pcc_repo::forge::address::Address;
use serde_json::Value;
use tokio::sync::{Mutex, OnceCell};

use super::client::{Client, path_part, text};
use super::{Checks, FailedJob, Forge, Issue, Proposal, Pull, ReviewComment};
use discussions::Standing;

pub(super) struct GitLab {
    client: Client,
    /// The id of the project that branches are pushed to.
    source_project: OnceCell<u64>,
    /// The standing of each user who has been asked about, by id.
    standings: Mutex<HashMap<u64, Standing>>,
}

impl GitLab {
    pub fn new(client: Client) -> Self {
        Self { client, source_project: OnceCell::new(), standings: Mutex::default() }
    }

    /// Returns a path under the project's own.
    fn path(&self, rest: &str) -> String {
        format!("projects/{}/{rest}", path_part(&self.client.address.repository))
    }

    fn parse_issue(&self, json: &Value) -> Result<Issue> {
        Ok(Issue {
            number: json["iid"]
                .as_u64()
                .ok_or_else(|| self.client.unexpected_answer("an issue"))?,
            title: text(&json["title"]),
            body: text(&json["description"]),
            url: text(&json["web_url"]),
            author: text(&json["author"]["username"]),
            is_open: json["state"] == "opened",
        })
    }
}

#[async_trait(?Send)]
impl Forge for GitLab {
    fn address(&self) -> &Address {
        &self.client.address
    }

    fn token_redactor(&self) -> &Redactor {
        &self.client.redactor
    }

    async fn issue(&self, number: u64) -> Result<Issue> {
        let json = self.client.get_if_present(&self.path(&format!("issues/{number}"))).await?;
        self.parse_issue(&json.ok_or_else(|| Issue::not_found(self.address(), number))?)
    }

    async fn open_issues_labelled(&self, label: &str) -> Result<Vec<Issue>> {
        let query =
            [("labels", label), ("state", "opened"), ("order_by", "created_at"), ("sort", "asc")];
        let mut issues = Vec::new();
        for json in self.client.list(&self.path("issues"), &query, "").await? {
            // GitLab takes an empty label, "Any" and "None" for wildcards.
            if json["labels"].as_array().is_some_and(|labels| labels.iter().any(|own| own == label))
            {
                issues.push(self.parse_issue(&json)?);
            }
        }
        Ok(Issue::in_order(issues))
    }

    async fn pull(&self, number: u64) -> Result<Pull> {
        self.parse_merge_request(&self.client.get(&self.merge_request_path(number)).await?)
    }

    async fn checks(&self, pull: &Pull) -> Result<Checks> {
        match &pull.head {
            Some(head) => self.checks_of(pull.number, head).await,
            None => Ok(Checks::default()),
        }
    }

    async fn job_log(&self, job: &FailedJob) -> Result<String> {
        job.log(&self.client).await
    }

    async fn review_comments(&self, pull: &Pull) -> Result<Vec<ReviewComment>> {
        self.notes_of(pull.number).await
    }

    async fn open_pull_of(&self, branch: &str) -> Result<Option<Pull>> {
        self.find_open_merge_request(branch).await
    }

    async fn create(&self, proposal: &Proposal<'_>) -> Result<(Pull, bool)> {
        self.create_merge_request(proposal).await
    }

    async fn edit(&self, pull: Pull, title: &str, body: &str, base: &str) -> Result<Pull> {
        self.edit_merge_request(pull, title, body, base).await
    }

    async fn mark_ready(&self, pull: &mut Pull) -> Result<()> {
        self.remove_draft_prefix(pull).await
    }
}
