//! Reads what people have written on a merge request, and whether they may push. The notes of a review that has not
//! been submitted are not among the discussions.

use pcc_core::error::Result;
use serde_json::Value;

use super::GitLab;
use crate::forge::ReviewComment;
use crate::forge::client::{optional_text, text};

/// The access level of the role Developer, which is the lowest that may push.
const DEVELOPER: u64 = 30;

/// What a user is to the project.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Standing {
    Bot,
    Writer,
    Other,
}

fn is_resolved(notes: &[Value]) -> bool {
    let mut resolvable = notes.iter().filter(|note| note["resolvable"] == true).peekable();
    resolvable.peek().is_some() && resolvable.all(|note| note["resolved"] == true)
}

impl GitLab {
    pub(super) async fn notes_of(&self, number: u64) -> Result<Vec<ReviewComment>> {
        let path = format!("{}/discussions", self.merge_request_path(number));
        let discussions = self.client.list(&path, &[], "").await?;
        let threads = discussions.iter().filter_map(|discussion| discussion["notes"].as_array());
        let mut comments = Vec::new();
        for note in threads.filter(|notes| !is_resolved(notes)).flatten() {
            let Some(body) = optional_text(&note["body"]) else { continue };
            if note["system"] == true {
                continue;
            }
            let standing = match note["author"]["id"].as_u64() {
                Some(user) => self.standing_of(user).await?,
                None => Standing::Other,
            };
            if standing == Standing::Bot {
                continue;
            }
            // A comment on a line that was removed has only the old line.
            let position = &note["position"];
            let line = position["new_line"].as_u64().or(position["old_line"].as_u64());
            let comment = ReviewComment {
                id: format!("note-{}", note["id"]),
                author: text(&note["author"]["username"]),
                has_write_access: standing == Standing::Writer,
                text: body,
                path: optional_text(&position["new_path"]).or(optional_text(&position["old_path"])),
                line: line.and_then(|line| line.try_into().ok()),
                code: None,
            };
            comments.push((text(&note["created_at"]), comment));
        }
        Ok(ReviewComment::oldest_first(comments))
    }

    async fn standing_of(&self, user: u64) -> Result<Standing> {
        let mut known = self.standings.lock().await;
        if let Some(standing) = known.get(&user) {
            return Ok(*standing);
        }
        let standing = self.look_up_standing(user).await?;
        known.insert(user, standing);
        Ok(standing)
    }

    async fn look_up_standing(&self, user: u64) -> Result<Standing> {
        let profile = self.client.get_if_present(&format!("users/{user}")).await?;
        if profile.is_some_and(|profile| profile["bot"] == true) {
            return Ok(Standing::Bot);
        }
        // With `all`, the members of the project's groups count too.
        let path = self.path(&format!("members/all/{user}"));
        let Some(member) = self.client.get_if_present(&path).await? else {
            return Ok(Standing::Other);
        };
        let level = member["access_level"].as_u64();
        let level = level.ok_or_else(|| self.client.unexpected_answer("a member"))?;
        let is_active = member["state"] == "active" && member["membership_state"] != "awaiting";
        Ok(if level >= DEVELOPER && is_active { Standing::Writer } else { Standing::Other })
    }
}
