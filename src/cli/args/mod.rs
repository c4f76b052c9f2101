//! The commands and flags. Their doc comments are the help text.

mod batch;
mod coordination;
mod grants;
mod landing;
mod merge;
mod money;
mod sandbox;
mod sessions;
mod setup;
mod templates;

use std::ffi::OsString;
use std::path::PathBuf;

pub use batch::*;
use clap::{Parser, Subcommand};
pub use coordination::*;
pub use grants::*;
pub use landing::*;
pub use merge::*;
pub use money::*;
pub use sandbox::*;
pub use sessions::*;
pub use setup::*;
pub use templates::*;

use super::complete::session_names;
use crate::ops::install::Shell;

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
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run Claude Code here, or in a worktree of its own if this one is busy
    #[command(
        after_help = "Examples:\n  git pcc start\n  git pcc start login -- --model opus\n  git pcc start login --sandbox"
    )]
    Start(Box<StartArgs>),
    /// Make a session, and print its worktree's path
    #[command(after_help = "Example:\n  cd \"$(git pcc new login --base origin/main)\"")]
    New(NewArgs),
    /// Show every session: what its agent is doing, and how its work stands
    #[command(visible_alias = "list")]
    Status(StatusArgs),
    /// Watch every session on one screen, and act on them with single keys
    Dashboard(DashboardArgs),
    /// Print a session's folder
    Path(Named),
    /// Show what a session has changed, with its uncommitted and untracked files
    Diff(DiffArgs),
    /// End a session's agent or run, keeping all its work
    Stop(StopArgs),
    /// Delete a session's worktree and branch, unless work would go with them
    Remove(RemoveArgs),
    /// Run Claude Code or a command in a sandbox, and get its commits on a branch
    #[command(
        after_help = "Examples:\n  git pcc sandbox --name auth --prompt-file PLAN.md\n  git pcc sandbox --task 'add auth' --task 'add tests' --after add-auth --budget 10\n  git pcc sandbox --allow-host npm -- npm update"
    )]
    Sandbox(Box<SandboxArgs>),
    /// Remove merged and empty sessions, and recover the work of runs that were cut off
    Cleanup(CleanupArgs),
    /// List operations and snapshots, newest first
    Log(LogArgs),
    /// Take back the last operation, or put a session back to a snapshot
    Undo(UndoArgs),
    /// Hold files, folders, globs or symbols for this session: all of them, or none
    #[command(
        after_help = "Example:\n  git pcc claim --exclusive src/db.rs::Store::open 'migrations/*.sql' -m 'adding a pool'"
    )]
    Claim(ClaimArgs),
    /// Give up claims
    Release(ReleaseArgs),
    /// List the claims of all sessions
    Claims(ClaimsArgs),
    /// Show the conflicts to come, between all sessions and with their targets
    Forecast(ForecastArgs),
    /// Leave a message for a session's agent, which gets it on its next hook
    Send(SendArgs),
    /// Read a session's messages and news, which its agent then does not get
    Inbox(InboxArgs),
    /// List the branches that have been merged, check one, or watch the remotes
    Merges(MergesArgs),
    /// Have this session told when a branch is merged
    Subscribe(SubscribeArgs),
    /// Move sessions onto their targets, with their uncommitted work
    Rebase(RebaseArgs),
    /// Put sessions' work on their target one by one, each only if the two pass a check together
    #[command(after_help = "Example:\n  git pcc land --all --check 'cargo test'")]
    Land(Box<LandArgs>),
    /// Rank the attempts at a task by their check, conflicts, size and cost
    Compare(Box<CompareArgs>),
    /// Push sessions, and open or update their pull requests on GitHub
    Pr(PrArgs),
    /// Explain the conflicts of a stopped rebase, merge, cherry-pick or stash pop, and resolve them
    #[command(
        after_help = "Examples:\n  git pcc conflicts\n  git pcc conflicts --apply --continue\n  git pcc conflicts --apply 3fa91c2"
    )]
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
    /// Set up hooks, the merge driver and the MCP server; with --alias, your shell
    Install(InstallArgs),
    /// Take out what install put in from this repository, an alias included
    Uninstall(PartsArgs),
    /// Show and change settings
    #[command(subcommand, disable_help_subcommand = true)]
    Config(ConfigCommand),
    /// Print a shell's completions
    Completions { shell: Shell },
    /// Serve the MCP tools on stdin and stdout
    #[command(alias = "mcp-serve")]
    Mcp,
    /// What the installed hooks call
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
    /// Watch scripted stand-in agents work in real sandboxes, and their work land; needs no key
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

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    fn describe(command: &mut clap::Command, path: &str, page: &mut String) {
        let help = command.render_help().to_string();
        let help: Vec<&str> = help.lines().map(str::trim_end).collect();
        *page += &format!("\n## {path}\n\n```text\n{}\n```\n", help.join("\n"));
        for inner in command
            .get_subcommands_mut()
            .filter(|inner| !inner.is_hide_set() && !["run", "help"].contains(&inner.get_name()))
        {
            describe(inner, &format!("{path} {}", inner.get_name()), page);
        }
    }

    #[test]
    fn the_command_reference_is_current() {
        let mut command = super::Cli::command().term_width(110);
        command.build();
        let mut page = "# Commands\n\nThis page is generated from the help text by `PCC_UPDATE_DOCS=1 cargo test --lib`.\n".to_owned();
        describe(&mut command, "git pcc", &mut page);
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/commands.md");
        if std::env::var_os("PCC_UPDATE_DOCS").is_some() {
            std::fs::write(path, &page).unwrap();
        }
        assert_eq!(std::fs::read_to_string(path).unwrap(), page);
    }
}
