//! The client for GitHub and GitHub Enterprise Server.

mod checks;
mod comments;
mod pulls;

use std::collections::HashMap;

use async_trait::async_trait;
use pcc_core::error::{Error, Result};
use pcc_core::redact::Redactor;
use pcc_repo::forge::address::Address;
use reqwest::Method;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::client::{Client, Reply, text};
use super::{Checks, FailedJob, Forge, Issue, Proposal, Pull, ReviewComment};

pub(super) struct GitHub {
    client: Client,
    /// Whether each person who has been asked about may push, by login.
    write_access: Mutex<HashMap<String, bool>>,
}

impl GitHub {
    pub fn new(client: Client) -> Self {
        Self { client, write_access: Mutex::default() }
    }

    /// Returns a REST path under the repository's own.
    fn path(&self, rest: &str) -> String {
        format!("repos/{}/{rest}", self.client.address.repository)
    }

    async fn graphql(&self, query: &str, variables: Value) -> Result<Reply> {
        // An Enterprise Server has /api/v3 for REST, and /api/graphql.
        let path = if self.client.address.api.ends_with("/v3") { "../graphql" } else { "graphql" };
        let body = json!({ "query": query, "variables": variables });
        let reply =
            self.client.send(Method::POST, &self.client.url(path, &[])?, Some(&body)).await?;
        self.client.expect_success(reply)
    }

    fn parse_issue(&self, json: &Value) -> Result<Issue> {
        Ok(Issue {
            number: json["number"]
                .as_u64()
                .ok_or_else(|| self.client.unexpected_answer("an issue"))?,
            title: text(&json["title"]),
            body: text(&json["body"]),
            url: text(&json["html_url"]),
            author: text(&json["user"]["login"]),
            is_open: json["state"] == "open",
        })
    }
}

/// GitHub's API for issues returns pull requests too.
fn is_pull_request(issue: &Value) -> bool {
    !issue["pull_request"].is_null()
}

#[async_trait(?Send)]
impl Forge for GitHub {
    fn address(&self) -> &Address {
        &self.client.address
    }

    fn token_redactor(&self) -> &Redactor {
        &self.client.redactor
    }

    async fn issue(&self, number: u64) -> Result<Issue> {
        let json = self.client.get_if_present(&self.path(&format!("issues/{number}"))).await?;
        let json = json.ok_or_else(|| Issue::not_found(self.address(), number))?;
        if is_pull_request(&json) {
            return Err(Error::usage(format!("#{number} is a pull request, and not an issue"))
                .hint("give the number of an issue"));
        }
        let issue = self.parse_issue(&json)?;
        // GitHub redirects to an issue that was transferred, whose new number means another issue here.
        if issue.number != number {
            return Err(Error::usage(format!("issue #{number} has moved to {}", issue.url))
                .hint("take it from a clone of that repository"));
        }
        Ok(issue)
    }

    async fn open_issues_labelled(&self, label: &str) -> Result<Vec<Issue>> {
        let query =
            [("labels", label), ("state", "open"), ("sort", "created"), ("direction", "asc")];
        let mut issues = Vec::new();
        for json in self.client.list(&self.path("issues"), &query, "").await? {
            // An empty label would otherwise stand for all issues.
            let mut labels = json["labels"].as_array().into_iter().flatten();
            let has_label =
                labels.any(|own| text(&own["name"]).to_lowercase() == label.to_lowercase());
            if has_label && !is_pull_request(&json) {
                issues.push(self.parse_issue(&json)?);
            }
        }
        Ok(Issue::in_order(issues))
    }

    async fn pull(&self, number: u64) -> Result<Pull> {
        self.parse_pull(&self.client.get(&self.path(&format!("pulls/{number}"))).await?)
    }

    async fn checks(&self, pull: &Pull) -> Result<Checks> {
        match &pull.head {
            Some(head) => self.checks_of(head).await,
            None => Ok(Checks::default()),
        }
    }

    async fn job_log(&self, job: &FailedJob) -> Result<String> {
        job.log(&self.client).await
    }

    async fn review_comments(&self, pull: &Pull) -> Result<Vec<ReviewComment>> {
        self.comments_of(pull.number).await
    }

    async fn open_pull_of(&self, branch: &str) -> Result<Option<Pull>> {
        self.find_open_pull(branch).await
    }

    async fn create(&self, proposal: &Proposal<'_>) -> Result<(Pull, bool)> {
        self.create_pull(proposal).await
    }

    async fn edit(&self, pull: Pull, title: &str, body: &str, base: &str) -> Result<Pull> {
        self.edit_pull(pull, title, body, base).await
    }

    async fn mark_ready(&self, pull: &mut Pull) -> Result<()> {
        self.mark_pull_ready(pull).await
    }
}
