//! The flags of `land`, `compare` and `pr`.

use clap::Args;
use pcc_core::units;

use super::{SandboxOptions, session_names};

#[derive(Args)]
pub struct LandArgs {
    /// Sessions, or a task whose best attempt is to land [default: this session]
    #[arg(add = session_names())]
    pub names: Vec<String>,
    /// Every session with unmerged commits that git-pcc made, or in which an agent was seen
    #[arg(long, conflicts_with = "names")]
    pub all: bool,
    /// A shell line that the target must pass with each session's work, in a sandbox, as well as the session's own check; may be repeated [default: land.check]
    #[arg(long, value_name = "COMMAND")]
    pub check: Vec<String>,
    /// Skip all checks, and also land sessions that require one
    #[arg(long, conflicts_with = "check")]
    pub no_check: bool,
    /// How many sessions one check covers; 1 checks each [default: all, and fewer once one has failed]
    #[arg(long, value_name = "N", value_parser = units::parse_count)]
    pub batch: Option<u32>,
    /// Run this many checks, or agents for --fix, at once [default: sandbox.maxConcurrent]
    #[arg(long, value_name = "N", value_parser = units::parse_count)]
    pub max_concurrent: Option<u32>,
    /// Make one commit of each session, rather than rebase its commits
    #[arg(long)]
    pub squash: bool,
    /// Make a merge commit for each session
    #[arg(long, conflicts_with = "squash")]
    pub merge: bool,
    /// The message of the session's commit; without --merge, this squashes
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    pub message: Option<String>,
    /// Fetch first, push each landing, and start again if the remote has moved
    #[arg(long)]
    pub push: bool,
    /// Land on this local branch, rather than on each session's target
    #[arg(long, value_name = "BRANCH")]
    pub onto: Option<String>,
    /// Have its agent repair a session that conflicts or fails, twice at most, and then do its task again
    #[arg(long)]
    pub fix: bool,
    /// Accept a sandbox's changes to hooks, agent settings and other files that tools obey, and let your hooks run on what has landed
    #[arg(long)]
    pub trust: bool,
    /// Skip your pre-rebase, pre-merge-commit and commit-msg hooks
    #[arg(long)]
    pub no_verify: bool,
    /// Show the order, the conflicts and what would not land; run no check, and change nothing
    #[arg(short = 'n', long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub options: SandboxOptions,
}

#[derive(Args)]
pub struct CompareArgs {
    /// A task that has attempts, or several sessions
    #[arg(required = true, add = session_names())]
    pub names: Vec<String>,
    /// A shell line to check each with, in a sandbox, as well as its own check; may be repeated [default: land.check]
    #[arg(long, value_name = "COMMAND")]
    pub check: Vec<String>,
    #[command(flatten)]
    pub options: SandboxOptions,
}

#[derive(Args)]
pub struct PrArgs {
    /// [default: this session]
    #[arg(add = session_names())]
    pub names: Vec<String>,
    /// [default: the subject of its first commit]
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub title: Option<String>,
    /// The branch to be merged into [default: its target]
    #[arg(long, value_name = "BRANCH")]
    pub base: Option<String>,
    /// Open it ready for review rather than as a draft, or mark an existing draft as ready
    #[arg(long)]
    pub ready: bool,
    /// Publish the session's first prompt in the body
    #[arg(long, conflicts_with = "refresh")]
    pub include_prompt: bool,
    /// Also publish your unpushed commits of the base that the session builds on
    #[arg(long, conflicts_with = "refresh")]
    pub include_unpushed: bool,
    /// Accept a sandbox's changes to files that CI runs, and let your pre-push hook run on what has landed
    #[arg(long)]
    pub trust: bool,
    /// Skip your commit-msg hook, which checks commits that were made in a sandbox
    #[arg(long, conflicts_with = "refresh")]
    pub no_verify: bool,
    /// Push nothing, and fetch the state of the open pull requests
    #[arg(long, conflicts_with_all = ["names", "title", "base", "ready", "trust"])]
    pub refresh: bool,
}
