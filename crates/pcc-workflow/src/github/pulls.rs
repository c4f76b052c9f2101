//! Finds, opens, edits and reads pull requests.

use pcc_core::Oid;
use pcc_core::error::{Error, Result};
use pcc_repo::state::pull_requests::PullRequestState;
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};

use super::GitHub;
use super::client::Reply;

/// A pull request, as GitHub reports it.
#[derive(Clone)]
pub struct Pull {
    pub number: u64,
    /// The pull request's id in the GraphQL API.
    node_id: String,
    pub url: String,
    pub state: PullRequestState,
    pub title: String,
    pub body: String,
    pub base: String,
    pub head: Option<Oid>,
    /// The commit of the base branch that merged the pull request.
    pub merge_commit: Option<Oid>,
}

/// The fields of a pull request that is to be opened.
pub struct Proposal<'a> {
    pub branch: &'a str,
    pub base: &'a str,
    pub title: &'a str,
    pub body: &'a str,
    pub is_draft: bool,
}

impl Pull {
    fn from_json(json: &Value) -> Result<Self> {
        let number = json["number"].as_u64().ok_or_else(|| {
            Error::environment("the answer is not a pull request").hint("check pcc.github.api")
        })?;
        let state = if json["merged_at"].is_string() || json["merged"] == true {
            PullRequestState::Merged
        } else if json["state"] == "closed" {
            PullRequestState::Closed
        } else if json["draft"] == true {
            PullRequestState::Draft
        } else {
            PullRequestState::Open
        };
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let commit = |value: &Value| Oid::parse(&text(value)).ok();
        Ok(Self {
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
        })
    }
}

impl GitHub<'_> {
    /// Returns `OWNER:BRANCH`, which names a branch in any fork.
    fn qualified_head(&self, branch: &str) -> String {
        format!("{}:{branch}", self.address.pusher)
    }

    pub async fn pull(&self, number: u64) -> Result<Pull> {
        Pull::from_json(&self.call(Method::GET, &format!("pulls/{number}"), None).await?)
    }

    /// Returns the branch's open pull request, if it has one.
    pub async fn open_pull_of(&self, branch: &str) -> Result<Option<Pull>> {
        let pulls = self
            .list("pulls", &[("head", &self.qualified_head(branch)), ("state", "open")], "")
            .await?;
        pulls.iter().find(|pull| pull["head"]["ref"] == branch).map(Pull::from_json).transpose()
    }

    /// Opens a pull request, and returns it with `true`. If the branch turns out to have one already, it returns
    /// that one with `false`. Where the repository cannot have drafts, it opens an ordinary pull request.
    pub async fn create(&self, proposal: &Proposal<'_>) -> Result<(Pull, bool)> {
        let Proposal { branch, base, title, body, is_draft } = *proposal;
        let is_fork = !self.address.repository.starts_with(&format!("{}/", self.address.pusher));
        let head = if is_fork { self.qualified_head(branch) } else { branch.to_owned() };
        let url = self.url("pulls", &[])?;
        let mut fields =
            json!({ "head": head, "base": base, "title": title, "body": body, "draft": is_draft });
        let mut reply = self.send(Method::POST, &url, Some(&fields)).await?;
        let is_rejected_with = |reply: &Reply, text| {
            reply.status == StatusCode::UNPROCESSABLE_ENTITY && reply.error_message().contains(text)
        };
        if is_rejected_with(&reply, "Draft pull requests are not supported") {
            fields["draft"] = false.into();
            reply = self.send(Method::POST, &url, Some(&fields)).await?;
        }
        if is_rejected_with(&reply, "already exists")
            && let Some(pull) = self.open_pull_of(branch).await?
        {
            return Ok((pull, false));
        }
        Ok((Pull::from_json(&self.expect_success(reply)?.body)?, true))
    }

    /// Changes a pull request's title, body and base. Only the fields that differ are sent.
    pub async fn edit(&self, pull: Pull, title: &str, body: &str, base: &str) -> Result<Pull> {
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
        let path = format!("pulls/{}", pull.number);
        Pull::from_json(&self.call(Method::PATCH, &path, Some(&changed.into())).await?)
    }

    /// Marks a draft as ready for review, which the REST API cannot do.
    pub async fn mark_ready(&self, pull: &mut Pull) -> Result<()> {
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
