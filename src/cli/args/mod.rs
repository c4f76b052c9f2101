//! The commands and flags. Their doc comments are the help text.

mod backlog;
mod batch;
mod coordination;
mod grants;
mod landing;
mod merge;
mod money;
mod review;
mod sandbox;
mod sessions;
mod setup;
mod templates;

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Parser, Subcommand};
use pcc_repo::install::Shell;

use super::complete::session_names;

pub use backlog::*;
pub use batch::*;
pub use coordination::*;
pub use grants::*;
pub use landing::*;
pub use merge::*;
pub use money::*;
pub use review::*;
pub use sandbox::*;
pub use sessions::*;
pub use setup::*;
pub use templates::*;

/// Run many coding agents on one repository, each in a worktree or a sandbox, without losing work
#[derive(Parser)]
#[command(name = "git-pcc", bin_name = "git pcc", version, max_term_width = 110)]
pub struct Cli {
    /// Use the repository at DIR
    #[arg(
        short = 'C',
        long,
        value_name = "DIR",
        global = true,
        allow_hyphen_values = true,
        help_heading = "General"
    )]
    pub repo: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long, global = true, help_heading = "General")]
    pub json: bool,
    /// Show each program that git-pcc starts
    #[arg(short, long, global = true, help_heading = "General")]
    pub verbose: bool,
    #[command(subcommand)]
    pub command: Option<Command>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Work through the backlog: run, check, repair and land its tasks until nothing can move
    Work(Box<WorkArgs>),
    /// Add tasks to the backlog, and show, cancel, retry or pause them
    #[command(subcommand, disable_help_subcommand = true)]
    Task(TaskCommand),
    /// Find the project's tools, dependencies and check, try them in a sandbox, and write .pcc.toml
    Init(Box<InitArgs>),
    /// Have an agent split a goal into a task file, for you to edit
    Plan(Box<PlanArgs>),
    /// Run Claude Code here, or in a worktree of its own if this one is busy
    Start(Box<StartArgs>),
    /// Make a session, and print its worktree's path
    New(NewArgs),
    /// Show every session: its state, its branch and its changes
    #[command(visible_alias = "list")]
    Status(StatusArgs),
    /// Watch every session on one screen, and act on them with single keys
    Dashboard(DashboardArgs),
    /// Print a session's folder
    Path(Named),
    /// Show what a session has changed, with its uncommitted and untracked files
    Diff(DiffArgs),
    /// Stop a session's agent or run, keeping all its work
    Stop(StopArgs),
    /// Delete a session's worktree and branch, unless they hold uncommitted or unmerged work
    Remove(RemoveArgs),
    /// Run Claude Code or a command in a sandbox, and get its commits on a branch
    Sandbox(Box<SandboxArgs>),
    /// Delete merged and empty sessions, and recover the work of interrupted runs
    Cleanup(CleanupArgs),
    /// List operations and snapshots, newest first
    Log(LogArgs),
    /// Print one file of a snapshot or a checkpoint, or list its changed files
    Show(ShowArgs),
    /// Undo the last operation, or restore a session from a snapshot
    Undo(UndoArgs),
    /// Claim files, folders, globs or symbols for this session: all of them, or none
    Claim(ClaimArgs),
    /// Release claims
    Release(ReleaseArgs),
    /// List the claims of all sessions
    Claims(ClaimsArgs),
    /// Predict merge conflicts between all sessions and with their targets
    Forecast(ForecastArgs),
    /// Show a task, its agent's closing words, its check and its diff; approve it, or request changes
    Review(ReviewArgs),
    /// Answer an agent's question, which continues its conversation
    Answer(AnswerArgs),
    /// Write to a session's agent while it works
    Send(SendArgs),
    /// Read a session's messages and notifications, and mark them as delivered
    Inbox(InboxArgs),
    /// List the branches that have been merged, check one, or watch the remotes
    Merges(MergesArgs),
    /// Notify this session when a branch is merged
    Subscribe(SubscribeArgs),
    /// Rebase sessions onto their target branch, keeping uncommitted work
    Rebase(RebaseArgs),
    /// Merge sessions into their target branch through a checked queue
    Land(Box<LandArgs>),
    /// Rank the attempts at a task by their check, conflicts, size and cost
    Compare(Box<CompareArgs>),
    /// Push sessions, and open or update their pull requests on GitHub or GitLab
    Pr(PrArgs),
    /// Explain the conflicts of a stopped rebase, merge, cherry-pick or stash pop, and resolve them
    Conflicts(Box<ConflictsArgs>),
    /// Merge three versions of a file by their structure, as git's merge driver
    MergeFile(MergeFileArgs),
    /// Show the limits on spending, and what is left of them
    Budget,
    /// Show runs, time, cost, worktrees and conflicts in all your repositories
    Stats(StatsArgs),
    /// Manage sandbox templates: an image, set-up commands, variables and allowed hosts
    #[command(subcommand, disable_help_subcommand = true)]
    Templates(TemplatesCommand),
    /// Set up hooks, the merge driver, the MCP server and the man page; with --alias, your shell
    Install(InstallArgs),
    /// Remove what install added for this repository, including the alias
    Uninstall(PartsArgs),
    /// Show and change settings
    #[command(subcommand, disable_help_subcommand = true)]
    Config(ConfigCommand),
    /// Print a shell's completions
    Completions {
        /// The shell that is to load them
        shell: Shell,
    },
    /// Serve the MCP tools on stdin and stdout
    #[command(alias = "mcp-serve")]
    Mcp,
    /// Handle an event from an installed hook
    Hook {
        /// claude, which reads its event on stdin, or a git hook's name
        name: OsString,
        /// The hook's own arguments
        #[arg(allow_hyphen_values = true)]
        args: Vec<OsString>,
    },
    #[command(hide = true)]
    CompleteWords {
        #[arg(last = true)]
        words: Vec<OsString>,
    },
    /// Check git, the providers, the image, the agent and the credentials
    Doctor,
    /// Run scripted agents in real sandboxes, and merge their work; needs no API key
    Demo(DemoArgs),
    #[command(hide = true, alias = "sandbox-run-multi")]
    SandboxRun(Box<RunArgs>),
    #[command(hide = true)]
    SandboxLogs(LogsArgs),
    #[command(hide = true)]
    SandboxDownload(DownloadArgs),
    #[command(hide = true)]
    SandboxKill(RunName),
    #[command(hide = true)]
    WatchMerges(Polling),
    #[command(hide = true)]
    MergeStatus(MergesArgs),
}
