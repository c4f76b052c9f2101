//! The tools for sessions, claims, merges and messages. Their doc comments are what the model reads.

use std::time::Duration;

use pcc_core::claim;
use pcc_core::error::{Error, Result};
use pcc_repo::coordination::{claims, merges};
use pcc_repo::notifications;
use pcc_repo::views::status::{Filter, status};
use rmcp::schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Caller;
use super::tool::Reach::{Reads, Session};
use super::tool::{Nothing, Tool};

const MAX_CLAIM_HOURS: f64 = 365.0 * 24.0;
const DEFAULT_EVENT_LIMIT: usize = 50;

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
#[serde(rename_all = "snake_case")]
enum Mode {
    #[serde(
        alias = "SHARED",
        alias = "INTENT",
        alias = "ADVISORY",
        alias = "shared",
        alias = "intent"
    )]
    Advisory,
    #[serde(alias = "EXCLUSIVE")]
    Exclusive,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
#[serde(deny_unknown_fields)]
struct Claim {
    /// Files, folders, globs, or symbols such as src/db.rs::Store::open
    #[serde(alias = "targets", alias = "paths")]
    files: Vec<String>,
    /// advisory (the default) warns others; exclusive stops their edits and commits
    mode: Option<Mode>,
    #[serde(default)]
    #[schemars(skip)]
    exclusive: bool,
    /// What you are doing there, which others are shown
    reason: Option<String>,
    /// How long it lasts; 24 unless the user has set another time
    #[serde(rename = "ttlHours", alias = "ttl_hours")]
    hours: Option<f64>,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
#[serde(rename_all = "camelCase")]
struct ClaimOne {
    file_path: String,
    /// EXCLUSIVE (the default), SHARED or INTENT
    #[schemars(with = "Option<String>")]
    mode: Option<Mode>,
    reason: Option<String>,
    ttl_hours: Option<f64>,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
#[serde(deny_unknown_fields)]
struct Files {
    /// Files, folders, globs or symbols
    #[serde(default, alias = "targets", alias = "paths", alias = "filePaths")]
    files: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
#[serde(untagged)]
enum Id {
    Number(i64),
    Text(String),
}

#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
#[serde(rename_all = "camelCase")]
struct ReleaseOne {
    claim_id: Id,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
struct ListClaims {
    /// Only the claims on these
    #[serde(default, alias = "filePaths")]
    files: Vec<String>,
    /// Only this session's
    #[serde(alias = "sessionId")]
    session: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
struct Branch {
    /// A branch, or a session's name
    branch: String,
    /// The branch that it is meant for, if not its usual target
    #[serde(rename = "targetBranch", alias = "target")]
    target: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
struct Events {
    /// Only this branch's or session's
    branch: Option<String>,
    /// The newest so many; 50 by default
    limit: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
struct Message {
    /// A session's name, or all
    #[serde(alias = "session", alias = "name")]
    to: String,
    /// At most 2,000 characters
    #[serde(alias = "message")]
    text: String,
}

fn claim_files(caller: &Caller, args: Claim) -> Result<claims::Claimed> {
    let is_exclusive = args.exclusive || matches!(args.mode, Some(Mode::Exclusive));
    let request = claims::Request {
        targets: caller.host_paths(&args.files)?,
        mode: if is_exclusive { claim::Mode::Exclusive } else { claim::Mode::Advisory },
        reason: args.reason,
        lifetime: args.hours.map(claim_lifetime).transpose()?,
    };
    claims::claim(&caller.project()?, &request)
}

fn claim_lifetime(hours: f64) -> Result<Duration> {
    if hours > 0.0 && hours <= MAX_CLAIM_HOURS {
        return Ok(Duration::from_secs_f64(hours * 3600.0));
    }
    Err(Error::usage(format!("ttlHours is {hours}")).hint("give more than 0, and up to a year"))
}

/// Claims one file with parallel-cc's arguments, and adds the fields of its result.
fn claim_one_file(caller: &Caller, args: ClaimOne) -> Result<Value> {
    let claim = Claim {
        files: vec![args.file_path],
        mode: Some(args.mode.unwrap_or(Mode::Exclusive)),
        exclusive: false,
        reason: args.reason,
        hours: args.ttl_hours,
    };
    let report = claim_files(caller, claim)?;

    let mut result = json!(report);
    result["success"] = json!(report.granted);
    result["claimId"] = json!(report.claims.first().map(|claim| claim.id.to_string()));
    Ok(result)
}

/// Releases one claim by its id, as parallel-cc did.
fn release_one_claim(caller: &Caller, args: ReleaseOne) -> Result<Value> {
    let id = match args.claim_id {
        Id::Number(id) => id,
        Id::Text(text) => text.parse().map_err(|_| {
            Error::usage(format!("{text:?} is no claim's id")).hint("see list_file_claims")
        })?,
    };
    let report = claims::release(&caller.project()?, None, &[], &[id], false)?;
    let success = !report.released.is_empty();
    Ok(json!({ "success": success, "released": report.released, "refused": report.refused }))
}

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::new(
            "get_parallel_status",
            Reads,
            "List every session of this repository: its branch and worktree, what its agent is doing, and how far it is ahead of or behind its target.",
            |caller, Nothing {}| super::sandbox::status_after_collecting(caller),
        ),
        Tool::new(
            "get_my_session",
            Reads,
            "Show the session that you work in: its name, branch, worktree, target branch and first port.",
            |caller, Nothing {}| status(&caller.project()?, Filter::Current),
        ),
        Tool::new(
            "claim_files",
            Session,
            "Hold files, folders, globs or single functions before a larger change, so that other agents keep off them. All are granted or none: if `granted` is false, `conflicts` says who holds what, so work elsewhere or message them.",
            claim_files,
        ),
        Tool::new(
            "release_files",
            Session,
            "Give up your claims on these, or all of your claims if none are named. Do this once you are done with them.",
            |caller, args: Files| {
                claims::release(
                    &caller.project()?,
                    None,
                    &caller.host_paths(&args.files)?,
                    &[],
                    false,
                )
            },
        ),
        Tool::new(
            "check_file_conflicts",
            Reads,
            "Ask whether other sessions have claimed these files or symbols, why, and what they have changed. `free` is false if you would be stopped from editing them.",
            |caller, args: Files| {
                claims::check(&caller.project()?, &caller.host_paths(&args.files)?)
            },
        ),
        Tool::new(
            "list_file_claims",
            Reads,
            "List the claims of all sessions, with their holder, mode, reason and expiry.",
            |caller, args: ListClaims| {
                let session =
                    args.session.as_deref().map(|name| caller.host_path(name)).transpose()?;
                claims::list(
                    &caller.project()?,
                    session.as_deref(),
                    &caller.host_paths(&args.files)?,
                )
                .map(|all| json!({ "claims": all }))
            },
        ),
        Tool::new(
            "notify_when_merged",
            Session,
            "Be told once, with a later tool result, when a branch is merged. There is no need to poll. If `merged` is true, it has been already.",
            |caller, args: Branch| {
                merges::subscribe(&caller.project()?, &args.branch, args.target.as_deref())
            },
        ),
        Tool::new(
            "check_merge_status",
            Reads,
            "Ask whether a branch has been merged into its target, by a merge commit, a fast-forward, a squash or a rebase.",
            |caller, args: Branch| {
                merges::check(&caller.project()?, &args.branch, args.target.as_deref())
            },
        ),
        Tool::new(
            "get_merge_events",
            Reads,
            "List the merges that have happened in this repository, oldest first.",
            |caller, args: Events| {
                merges::events(
                    &caller.project()?,
                    args.branch.as_deref(),
                    args.limit.unwrap_or(DEFAULT_EVENT_LIMIT),
                )
                .map(|all| json!({ "merges": all }))
            },
        ),
        Tool::new(
            "send_message",
            Session,
            "Send a short message to another session's agent, or to all. It arrives with that agent's next tool call or prompt, and any reply reaches you in the same way.",
            |caller, args: Message| {
                notifications::send(&caller.project()?, &caller.host_path(&args.to)?, &args.text)
            },
        ),
        // Prompts that were written for parallel-cc call these.
        Tool::unlisted("claim_file", Session, claim_one_file),
        Tool::unlisted("release_file", Session, release_one_claim),
    ]
}
