//! The flags of the commands by which sessions keep out of each other's way.

use std::time::Duration;

use clap::{ArgGroup, Args};
use pcc_core::units;

use super::session_names;

#[derive(Args)]
pub struct ClaimArgs {
    /// Files, folders, quoted globs, or symbols such as src/db.rs::Store::open
    #[arg(required = true, value_name = "TARGET")]
    pub targets: Vec<String>,
    /// Block other sessions' edits and commits, rather than warn them
    #[arg(short = 'x', long)]
    pub exclusive: bool,
    /// The reason that other sessions are shown
    #[arg(short = 'm', long, value_name = "TEXT", allow_hyphen_values = true)]
    pub reason: Option<String>,
    /// How long it lasts, such as 30m or 2d [default: 24h]
    #[arg(long, alias = "expires", alias = "for", value_name = "TIME", value_parser = units::parse_expiry)]
    pub ttl: Option<Duration>,
}

#[derive(Args)]
pub struct ReleaseArgs {
    /// The claims on or within these [default: all of the session's]
    #[arg(value_name = "TARGET")]
    pub targets: Vec<String>,
    /// Release other sessions' claims too; this deletes them
    #[arg(short, long)]
    pub force: bool,
    /// Only this session's
    #[arg(long, value_name = "NAME", add = session_names())]
    pub session: Option<String>,
}

#[derive(Args)]
pub struct ClaimsArgs {
    /// Only the claims on these
    #[arg(value_name = "TARGET")]
    pub targets: Vec<String>,
    /// Only this session's
    #[arg(long, value_name = "NAME", add = session_names())]
    pub session: Option<String>,
}

#[derive(Args)]
pub struct ForecastArgs {
    /// Only the pairs that these sessions are in
    #[arg(value_name = "NAME", add = session_names())]
    pub names: Vec<String>,
}

#[derive(Args)]
#[command(group(ArgGroup::new("what").args(["check", "watch", "subscriptions"])))]
pub struct MergesArgs {
    /// Exit 0 if this branch or session has been merged, and 1 if not
    #[arg(long, alias = "branch", value_name = "BRANCH", add = session_names())]
    pub check: Option<String>,
    /// The branch that it is meant for [default: its session's target, or the main branch]
    #[arg(long, value_name = "BRANCH", requires = "check")]
    pub target: Option<String>,
    /// List who is waiting for which branch
    #[arg(long)]
    pub subscriptions: bool,
    /// Fetch repeatedly, and show each new merge
    #[arg(long)]
    pub watch: bool,
    #[command(flatten)]
    pub polling: Polling,
}

#[derive(Args)]
pub struct Polling {
    /// With --watch, fetch only once
    #[arg(long)]
    pub once: bool,
    /// With --watch, the time between fetches; a bare number is seconds [default: 60s]
    #[arg(long, value_name = "TIME", value_parser = interval)]
    pub interval: Option<Duration>,
}

/// Parses a duration, in which a bare number is seconds.
fn interval(text: &str) -> Result<Duration, String> {
    if text.parse::<f64>().is_ok() {
        units::parse_duration(&format!("{text}s"))
    } else {
        units::parse_duration(text)
    }
}

#[derive(Args)]
pub struct SubscribeArgs {
    /// A branch, or a session's name
    #[arg(add = session_names())]
    pub branch: String,
    /// The branch that it is meant for [default: its session's target, or the main branch]
    #[arg(long, value_name = "BRANCH")]
    pub target: Option<String>,
    /// Cancel the subscription
    #[arg(long, conflicts_with = "target")]
    pub cancel: bool,
}

#[derive(Args)]
pub struct RebaseArgs {
    /// Sessions' names, branches or folders [default: the current one]
    #[arg(value_name = "NAME", add = session_names())]
    pub names: Vec<String>,
    /// Every session that holds an agent's work
    #[arg(long, conflicts_with = "names")]
    pub all: bool,
    /// Onto this commit, rather than each one's target
    #[arg(long, value_name = "REV")]
    pub onto: Option<String>,
    /// Only show what would happen; exit 1 if there would be conflicts
    #[arg(long, alias = "dry-run")]
    pub check: bool,
}

#[derive(Args)]
pub struct SendArgs {
    /// A session's or a task's name, or all
    #[arg(add = session_names())]
    pub name: String,
    /// The message
    #[arg(required = true)]
    pub text: Vec<String>,
    /// Interrupt the agent's response or command, instead of waiting for its end
    #[arg(long)]
    pub now: bool,
}

#[derive(Args)]
pub struct InboxArgs {
    /// A session's name [default: the current one]
    #[arg(add = session_names())]
    pub name: Option<String>,
    /// Also show messages that were delivered before
    #[arg(long)]
    pub all: bool,
}
