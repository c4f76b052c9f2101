//! Reads what people have written on a pull request, and whether they may push.

use std::collections::HashSet;

use pcc_core::error::{Error, Result};
use serde_json::{Value, json};

use super::GitHub;
use crate::forge::ReviewComment;
use crate::forge::client::{MAX_PAGES, optional_text, path_part, text};

/// Only the GraphQL API tells whether a thread is resolved.
const THREADS_QUERY: &str =
    "query($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) { pullRequest(number: $number) {
    reviewThreads(first: 100, after: $after) {
      nodes { isResolved comments(first: 100) { nodes { id } } }
      pageInfo { hasNextPage endCursor }
    }
  } }
}";

impl GitHub {
    pub(super) async fn comments_of(&self, number: u64) -> Result<Vec<ReviewComment>> {
        let list = async |path: String| self.client.list(&self.path(&path), &[], "").await;
        // The reviews are read after their comments, so that no comment of a pending review is taken for submitted.
        let mut on_lines = list(format!("pulls/{number}/comments")).await?;
        let mut reviews = list(format!("pulls/{number}/reviews")).await?;
        let conversation = list(format!("issues/{number}/comments")).await?;

        if !on_lines.is_empty() {
            let resolved_nodes = self.comments_in_resolved_threads(number).await?;
            let is_resolved =
                |comment: &&Value| resolved_nodes.contains(&text(&comment["node_id"]));
            let resolved: HashSet<_> = on_lines
                .iter()
                .filter(is_resolved)
                .filter_map(|comment| comment["id"].as_u64())
                .collect();
            let is_among_resolved =
                |id: &Value| id.as_u64().is_some_and(|id| resolved.contains(&id));
            on_lines.retain(|comment| {
                !is_among_resolved(&comment["id"]) && !is_among_resolved(&comment["in_reply_to_id"])
            });
        }
        for review in &reviews {
            if review["state"] == "PENDING" || review["state"] == "DISMISSED" {
                on_lines.retain(|comment| comment["pull_request_review_id"] != review["id"]);
            }
        }
        reviews.retain(|review| {
            review["state"] == "COMMENTED" || review["state"] == "CHANGES_REQUESTED"
        });

        let mut comments = Vec::new();
        for (kind, time_field, items) in [
            ("review", "submitted_at", reviews),
            ("line", "created_at", on_lines),
            ("comment", "created_at", conversation),
        ] {
            for item in &items {
                if let Some(comment) = self.parse_comment(kind, item).await? {
                    comments.push((text(&item[time_field]), comment));
                }
            }
        }
        Ok(ReviewComment::oldest_first(comments))
    }

    /// Returns a comment or a review, unless it is empty or a bot's. Each `kind` has ids of its own.
    async fn parse_comment(&self, kind: &str, json: &Value) -> Result<Option<ReviewComment>> {
        let Some(body) = optional_text(&json["body"]) else { return Ok(None) };
        if json["user"]["type"] == "Bot" {
            return Ok(None);
        }
        // The author is null if the account has been deleted.
        let login = json["user"]["login"].as_str();
        let has_write_access = match login {
            Some(login) => self.may_push(login).await?,
            None => false,
        };
        // A comment on a line that has changed since has only its original line.
        let line = json["line"].as_u64().or(json["original_line"].as_u64());
        let is_on_a_line = line.is_some() && json["subject_type"] != "file";
        // The hunk ends with the commented line, after the character that marks it as added, removed or kept.
        let code = json["diff_hunk"].as_str().and_then(|hunk| hunk.lines().last()?.get(1..));
        Ok(Some(ReviewComment {
            id: format!("{kind}-{}", json["id"]),
            author: login.unwrap_or("ghost").to_owned(),
            has_write_access,
            text: body,
            path: optional_text(&json["path"]),
            line: if is_on_a_line { line.and_then(|line| line.try_into().ok()) } else { None },
            code: if is_on_a_line { code.map(str::to_owned) } else { None },
        }))
    }

    /// Returns the GraphQL ids of the first hundred comments of each resolved thread.
    async fn comments_in_resolved_threads(&self, number: u64) -> Result<HashSet<String>> {
        let (owner, name) = self.client.address.repository.split_once('/').unwrap_or_default();
        let mut resolved = HashSet::new();
        let mut after = Value::Null;
        for _ in 0..MAX_PAGES {
            let variables =
                json!({ "owner": owner, "name": name, "number": number, "after": after });
            let reply = self.graphql(THREADS_QUERY, variables).await?;
            let page = &reply.body["data"]["repository"]["pullRequest"]["reviewThreads"];
            let (Some(threads), None) = (page["nodes"].as_array(), reply.body.get("errors")) else {
                let cause = reply.error_message();
                return Err(Error::environment(format!(
                    "cannot read the threads of #{number}: {cause}"
                ))
                .hint("check that the token may read pull requests, and try again"));
            };
            for thread in threads.iter().filter(|thread| thread["isResolved"] == true) {
                let comments = thread["comments"]["nodes"].as_array().into_iter().flatten();
                resolved.extend(comments.map(|comment| text(&comment["id"])));
            }
            if page["pageInfo"]["hasNextPage"] != true {
                return Ok(resolved);
            }
            after = page["pageInfo"]["endCursor"].clone();
        }
        Err(self.client.too_many_pages())
    }

    /// Whether a person may push. A comment's `author_association` does not tell: a member or a collaborator may have
    /// only the right to read.
    async fn may_push(&self, login: &str) -> Result<bool> {
        let mut known = self.write_access.lock().await;
        if let Some(may_push) = known.get(login) {
            return Ok(*may_push);
        }
        let path = self.path(&format!("collaborators/{}/permission", path_part(login)));
        let may_push = match self.client.get_if_present(&path).await? {
            Some(json) => match json["permission"].as_str() {
                Some(permission) => ["admin", "maintain", "write"].contains(&permission),
                None => return Err(self.client.unexpected_answer("a permission")),
            },
            None => false,
        };
        known.insert(login.to_owned(), may_push);
        Ok(may_push)
    }
}
