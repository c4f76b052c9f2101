//! Finds, opens, edits and reads merge requests. On GitLab, a prefix of the title is what makes one a draft.

use pcc_core::Oid;
use pcc_core::error::{Error, Result};
use pcc_repo::state::pull_requests::PullRequestState;
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};

use super::GitLab;
use crate::forge::client::{path_part, text};
use crate::forge::{Proposal, Pull};

/// Splits a title after the prefix that marks a draft, if it has one.
fn split_draft_prefix(title: &str) -> Option<(&str, &str)> {
    let title = title.trim_start();
    ["draft:", "[draft]", "(draft)"].into_iter().find_map(|prefix| {
        let (start, rest) = title.split_at_checked(prefix.len())?;
        if start.eq_ignore_ascii_case(prefix) { Some((start, rest)) } else { None }
    })
}

fn without_draft_prefixes(mut title: &str) -> &str {
    while let Some((_, rest)) = split_draft_prefix(title) {
        title = rest.trim_start();
    }
    title
}

/// Returns the title to send. A prefix that the title has by itself is put in quotes, so that it stays text.
fn full_title(title: &str, is_draft: bool) -> String {
    let our_prefix = if is_draft { "Draft: " } else { "" };
    match split_draft_prefix(title) {
        Some((own_prefix, rest)) => format!("{our_prefix}\"{own_prefix}\"{rest}"),
        None => format!("{our_prefix}{title}"),
    }
}

impl GitLab {
    pub(super) fn merge_request_path(&self, number: u64) -> String {
        self.path(&format!("merge_requests/{number}"))
    }

    pub(super) fn parse_merge_request(&self, json: &Value) -> Result<Pull> {
        let number =
            json["iid"].as_u64().ok_or_else(|| self.client.unexpected_answer("a merge request"))?;
        // One that is being merged just now is "locked", and counts as open.
        let state = match json["state"].as_str() {
            Some("merged") => PullRequestState::Merged,
            Some("closed") => PullRequestState::Closed,
            _ if json["draft"] == true => PullRequestState::Draft,
            _ => PullRequestState::Open,
        };
        let commit = |name: &str| Oid::parse(&text(&json[name])).ok();
        let is_checking = matches!(
            json["detailed_merge_status"].as_str(),
            Some("checking" | "unchecked" | "preparing")
        );
        Ok(Pull {
            number,
            node_id: String::new(),
            url: text(&json["web_url"]),
            state,
            title: without_draft_prefixes(&text(&json["title"])).to_owned(),
            body: text(&json["description"]),
            base: text(&json["target_branch"]),
            head: commit("sha"),
            // A fast-forward has no merge commit.
            merge_commit: if state == PullRequestState::Merged {
                commit("merge_commit_sha").or(commit("squash_commit_sha"))
            } else {
                None
            },
            has_conflicts: state.is_open() && json["has_conflicts"] == true && !is_checking,
        })
    }

    async fn project_id(&self, project: &str) -> Result<u64> {
        let json = self.client.get(&format!("projects/{}", path_part(project))).await?;
        json["id"].as_u64().ok_or_else(|| self.client.unexpected_answer("a project"))
    }

    async fn source_project_id(&self) -> Result<u64> {
        let look_up = || self.project_id(&self.client.address.pusher);
        self.source_project.get_or_try_init(look_up).await.copied()
    }

    pub(super) async fn find_open_merge_request(&self, branch: &str) -> Result<Option<Pull>> {
        let source = self.source_project_id().await?;
        let query = [("source_branch", branch), ("state", "opened")];
        let requests = self.client.list(&self.path("merge_requests"), &query, "").await?;
        // Anyone's fork may have a branch of the same name.
        let own = requests
            .iter()
            .find(|json| json["source_branch"] == branch && json["source_project_id"] == source);
        own.map(|json| self.parse_merge_request(json)).transpose()
    }

    pub(super) async fn create_merge_request(
        &self,
        proposal: &Proposal<'_>,
    ) -> Result<(Pull, bool)> {
        let Proposal { branch, base, title, body, is_draft } = *proposal;
        // The request is made in the project that has the branch, which for a fork is not the one that gets it.
        let path = format!("projects/{}/merge_requests", self.source_project_id().await?);
        let fields = json!({
            "source_branch": branch,
            "target_branch": base,
            "target_project_id": self.project_id(&self.client.address.repository).await?,
            "title": full_title(title, is_draft),
            "description": body,
        });
        let reply =
            self.client.send(Method::POST, &self.client.url(&path, &[])?, Some(&fields)).await?;
        if reply.status == StatusCode::CONFLICT
            && let Some(pull) = self.find_open_merge_request(branch).await?
        {
            return Ok((pull, false));
        }
        Ok((self.parse_merge_request(&self.client.expect_success(reply)?.body)?, true))
    }

    async fn update(&self, number: u64, fields: Value) -> Result<Pull> {
        let path = self.merge_request_path(number);
        self.parse_merge_request(&self.client.call(Method::PUT, &path, Some(&fields)).await?)
    }

    pub(super) async fn edit_merge_request(
        &self,
        pull: Pull,
        title: &str,
        body: &str,
        base: &str,
    ) -> Result<Pull> {
        let mut changed = serde_json::Map::new();
        if title != pull.title {
            let is_draft = pull.state == PullRequestState::Draft;
            changed.insert("title".to_owned(), full_title(title, is_draft).into());
        }
        if body != pull.body {
            changed.insert("description".to_owned(), body.into());
        }
        if base != pull.base {
            changed.insert("target_branch".to_owned(), base.into());
        }
        if changed.is_empty() {
            return Ok(pull);
        }
        self.update(pull.number, changed.into()).await
    }

    pub(super) async fn remove_draft_prefix(&self, pull: &mut Pull) -> Result<()> {
        *pull = self.update(pull.number, json!({ "title": pull.title })).await?;
        if pull.state == PullRequestState::Draft {
            return Err(Error::environment(format!("!{} is still a draft", pull.number))
                .hint(format!("mark it as ready at {}", pull.url)));
        }
        Ok(())
    }
}
