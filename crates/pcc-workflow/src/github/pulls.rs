//! Finds, opens, edits and reads pull requests.

use pcc_core::Oid;
use pcc_core::error::{Error, Result};
use pcc_repo::state::pull_requests::State;
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};

use super::GitHub;

#[derive(Clone)]
pub struct Pull {
    pub number: u64,
    /// Its id in the GraphQL API.
    node_id: String,
    pub url: String,
    pub state: State,
    pub title: String,
    pub body: String,
    pub base: String,
    pub head: Option<Oid>,
    /// The base's commit with which it was merged.
    pub merge_commit: Option<Oid>,
}

pub struct Proposal<'a> {
    pub branch: &'a str,
    pub base: &'a str,
    pub title: &'a str,
    pub body: &'a str,
    pub is_draft: bool,
}

impl Pull {
    fn read(it: &Value) -> Result<Self> {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let state = match it["state"].as_str() {
            _ if it["merged_at"].is_string() || it["merged"] == true => State::Merged,
            Some("closed") => State::Closed,
            _ if it["draft"] == true => State::Draft,
            _ => State::Open,
        };
        let unexpected =
            || Error::environment("the answer is not a pull request").hint("check pcc.github.api");
        Ok(Self {
            number: it["number"].as_u64().ok_or_else(unexpected)?,
            node_id: text(&it["node_id"]),
            url: text(&it["html_url"]),
            title: text(&it["title"]),
            body: text(&it["body"]),
            base: text(&it["base"]["ref"]),
            head: Oid::parse(&text(&it["head"]["sha"])).ok(),
            // Before the merge, this is a trial merge.
            merge_commit: Oid::parse(&text(&it["merge_commit_sha"]))
                .ok()
                .filter(|_| state == State::Merged),
            state,
        })
    }
}

impl GitHub<'_> {
    fn head(&self, branch: &str) -> String {
        format!("{}:{branch}", self.address.pusher)
    }

    pub async fn pull(&self, number: u64) -> Result<Pull> {
        Pull::read(&self.call(Method::GET, &format!("pulls/{number}"), None).await?)
    }

    pub async fn open_pull_of(&self, branch: &str) -> Result<Option<Pull>> {
        let all =
            self.list("pulls", &[("head", &self.head(branch)), ("state", "open")], "").await?;
        all.iter().find(|it| it["head"]["ref"] == branch).map(Pull::read).transpose()
    }

    /// The flag is false if the branch turns out to have one already.
    pub async fn create(&self, proposal: &Proposal<'_>) -> Result<(Pull, bool)> {
        let Proposal { branch, base, title, body, is_draft } = *proposal;
        let is_a_fork = !self.address.repository.starts_with(&format!("{}/", self.address.pusher));
        let head = if is_a_fork { self.head(branch) } else { branch.to_owned() };
        let url = self.url("pulls", &[])?;
        let mut fields =
            json!({ "head": head, "base": base, "title": title, "body": body, "draft": is_draft });
        let mut reply = self.send(Method::POST, &url, Some(&fields)).await?;
        let says = |reply: &super::client::Reply, text| {
            reply.status == StatusCode::UNPROCESSABLE_ENTITY && reply.complaint().contains(text)
        };
        if says(&reply, "Draft pull requests are not supported") {
            fields["draft"] = false.into();
            reply = self.send(Method::POST, &url, Some(&fields)).await?;
        }
        if says(&reply, "already exists")
            && let Some(pull) = self.open_pull_of(branch).await?
        {
            return Ok((pull, false));
        }
        Ok((Pull::read(&self.expect_success(reply)?.body)?, true))
    }

    /// Sends only what differs.
    pub async fn edit(&self, pull: Pull, title: &str, body: &str, base: &str) -> Result<Pull> {
        let fields =
            [("title", &pull.title, title), ("body", &pull.body, body), ("base", &pull.base, base)];
        let changed = serde_json::Map::from_iter(
            fields
                .iter()
                .filter(|(_, old, new)| old != new)
                .map(|(name, _, new)| ((*name).to_owned(), (*new).into())),
        );
        if changed.is_empty() {
            return Ok(pull);
        }
        Pull::read(
            &self
                .call(Method::PATCH, &format!("pulls/{}", pull.number), Some(&changed.into()))
                .await?,
        )
    }

    /// Marks a draft as ready for review, which the REST API cannot do.
    pub async fn mark_ready(&self, pull: &mut Pull) -> Result<()> {
        let mutation = "mutation($id: ID!) { markPullRequestReadyForReview(input: {pullRequestId: $id}) { pullRequest { isDraft } } }";
        let reply = self.graphql(mutation, json!({ "id": pull.node_id })).await?;
        // GraphQL reports a failure in the body of a successful answer.
        if reply.body["data"]["markPullRequestReadyForReview"]["pullRequest"]["isDraft"] != false {
            let message = format!("#{} is still a draft: {}", pull.number, reply.complaint());
            return Err(
                Error::environment(message).hint(format!("mark it as ready at {}", pull.url))
            );
        }
        pull.state = State::Open;
        Ok(())
    }
}
