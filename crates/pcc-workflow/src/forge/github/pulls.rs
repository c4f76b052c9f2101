//! Finds, opens, edits and reads pull requests.

use pcc_core::Oid;
use pcc_core::error::{Error, Result};
use pcc_repo::state::pull_requests::PullRequestState;
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};

use super::GitHub;
use crate::forge::client::{Reply, text};
use crate::forge::{Proposal, Pull};

impl GitHub {
    pub(super) fn parse_pull(&self, json: &Value) -> Result<Pull> {
        let number = json["number"]
            .as_u64()
            .ok_or_else(|| self.client.unexpected_answer("a pull request"))?;
        let state = if json["merged_at"].is_string() || json["merged"] == true {
            PullRequestState::Merged
        } else if json["state"] == "closed" {
            PullRequestState::Closed
        } else if json["draft"] == true {
            PullRequestState::Draft
        } else {
            PullRequestState::Open
        };
        let commit = |value: &Value| Oid::parse(&text(value)).ok();
        Ok(Pull {
            number,
            node_id: text(&json["node_id"]),
            url: text(&json["html_url"]),
            state,
            title: text(&json["title"]),
            body: text(&json["body"]),
            base: text(&json["base"]["ref"]),
            head: commit(&json["head"]["sha"]),
            // Until the pull request is merged, this field names a trial merge.
            merge_commit: if state == PullRequestState::Merged {
                commit(&json["merge_commit_sha"])
            } else {
                None
            },
            // The field is null while GitHub is working it out.
            has_conflicts: state.is_open() && json["mergeable"] == false,
        })
    }

    /// Returns `OWNER:BRANCH`, which names a branch in any fork.
    fn qualified_head(&self, branch: &str) -> String {
        format!("{}:{branch}", self.client.address.pusher)
    }

    pub(super) async fn find_open_pull(&self, branch: &str) -> Result<Option<Pull>> {
        let head = self.qualified_head(branch);
        let query = [("head", head.as_str()), ("state", "open")];
        let pulls = self.client.list(&self.path("pulls"), &query, "").await?;
        let pull = pulls.iter().find(|pull| pull["head"]["ref"] == branch);
        pull.map(|pull| self.parse_pull(pull)).transpose()
    }

    /// Where the repository cannot have drafts, this opens an ordinary pull request.
    pub(super) async fn create_pull(&self, proposal: &Proposal<'_>) -> Result<(Pull, bool)> {
        let Proposal { branch, base, title, body, is_draft } = *proposal;
        let is_fork = !self
            .client
            .address
            .repository
            .starts_with(&format!("{}/", self.client.address.pusher));
        let head = if is_fork { self.qualified_head(branch) } else { branch.to_owned() };
        let url = self.client.url(&self.path("pulls"), &[])?;
        let mut fields =
            json!({ "head": head, "base": base, "title": title, "body": body, "draft": is_draft });
        let mut reply = self.client.send(Method::POST, &url, Some(&fields)).await?;
        let is_rejected_with = |reply: &Reply, text| {
            reply.status == StatusCode::UNPROCESSABLE_ENTITY && reply.error_message().contains(text)
        };
        if is_rejected_with(&reply, "Draft pull requests are not supported") {
            fields["draft"] = false.into();
            reply = self.client.send(Method::POST, &url, Some(&fields)).await?;
        }
        if is_rejected_with(&reply, "already exists")
            && let Some(pull) = self.find_open_pull(branch).await?
        {
            return Ok((pull, false));
        }
        Ok((self.parse_pull(&self.client.expect_success(reply)?.body)?, true))
    }

    pub(super) async fn edit_pull(
        &self,
        pull: Pull,
        title: &str,
        body: &str,
        base: &str,
    ) -> Result<Pull> {
        let fields =
            [("title", &pull.title, title), ("body", &pull.body, body), ("base", &pull.base, base)];
        let mut changed = serde_json::Map::new();
        for (name, old, new) in fields {
            if old != new {
                changed.insert(name.to_owned(), new.into());
            }
        }
        if changed.is_empty() {
            return Ok(pull);
        }
        let path = self.path(&format!("pulls/{}", pull.number));
        self.parse_pull(&self.client.call(Method::PATCH, &path, Some(&changed.into())).await?)
    }

    /// Marks a draft as ready for review, which the REST API cannot do.
    pub(super) async fn mark_pull_ready(&self, pull: &mut Pull) -> Result<()> {
        let mutation = "mutation($id: ID!) { markPullRequestReadyForReview(input: {pullRequestId: $id}) { pullRequest { isDraft } } }";
        let reply = self.graphql(mutation, json!({ "id": pull.node_id })).await?;
        // GraphQL reports a failure in the body of a successful answer.
        if reply.body["data"]["markPullRequestReadyForReview"]["pullRequest"]["isDraft"] != false {
            let message = format!("#{} is still a draft: {}", pull.number, reply.error_message());
            return Err(
                Error::environment(message).hint(format!("mark it as ready at {}", pull.url))
            );
        }
        pull.state = PullRequestState::Open;
        Ok(())
    }
}
