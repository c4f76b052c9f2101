//! The flags of the commands that set git-pcc up and look after it.

use clap::{Args, Subcommand};
use pcc_core::ProviderChoice;
use pcc_repo::install::Shell;

use super::SandboxOptions;
use crate::cli::complete::setting_names;

#[derive(Args)]
#[command(
    after_help = "--env, --allow-host and --docker-image become part of the environment. Those hosts are open only during set-up."
)]
pub struct InitArgs {
    /// Do not ask before running and writing what was found
    #[arg(short, long)]
    pub yes: bool,
    /// Only show what was found
    #[arg(long, conflicts_with = "yes")]
    pub dry_run: bool,
    /// The shell line that runs the tests; repeat for more [default: land.check, else a guess]
    #[arg(long, value_name = "COMMAND")]
    pub check: Vec<String>,
    /// Replace the environment that .pcc.toml has with what is found now
    #[arg(long)]
    pub detect: bool,
    #[command(flatten)]
    pub options: SandboxOptions,
}

#[derive(Args)]
pub struct PartsArgs {
    /// The git hooks, the merge driver and the Claude Code hooks [default: these, --mcp and --man]
    #[arg(long)]
    pub hooks: bool,
    /// The MCP server
    #[arg(long)]
    pub mcp: bool,
    /// In your shell: `claude` as `git pcc start`, `pcd NAME` to go to a session, and completions
    #[arg(long)]
    pub alias: bool,
    /// The man page, which `git pcc --help` opens
    #[arg(long)]
    pub man: bool,
    /// All four
    #[arg(long)]
    pub all: bool,
    /// The shell for --alias [default: from SHELL]
    #[arg(long)]
    pub shell: Option<Shell>,
    /// For this repository (the default)
    #[arg(long, conflicts_with = "global")]
    pub local: bool,
    /// For all your repositories; leaves out the git hooks and the merge driver
    #[arg(long)]
    pub global: bool,
    /// Show which files would change
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Args)]
pub struct InstallArgs {
    #[command(flatten)]
    pub parts: PartsArgs,
    /// Ask about each part
    #[arg(short, long)]
    pub interactive: bool,
    /// Show what is installed
    #[arg(long, conflicts_with_all = ["interactive", "dry_run"])]
    pub status: bool,
}

#[derive(Subcommand)]
pub enum ConfigCommand {
    /// Show every setting, and where its value comes from
    List,
    /// Print a setting's value; exit 1 if it has none
    Get {
        /// Such as worktree.root
        #[arg(add = setting_names())]
        key: String,
    },
    /// Check a value, and write it to git config
    Set {
        /// Such as worktree.root
        #[arg(add = setting_names())]
        key: String,
        /// The value, or for a list all of them
        #[arg(required = true)]
        values: Vec<String>,
        /// In your own git config, for all repositories
        #[arg(long)]
        global: bool,
    },
    /// Remove a value from git config
    Unset {
        /// Such as worktree.root
        #[arg(add = setting_names())]
        key: String,
        /// From your own git config
        #[arg(long)]
        global: bool,
    },
    /// Approve the commands and other guarded values that are now in .pcc.toml
    Approve {
        /// Revoke the approval
        #[arg(long)]
        revoke: bool,
    },
}

#[derive(Args)]
pub struct CleanupArgs {
    /// Show what would be done
    #[arg(long)]
    pub dry_run: bool,
    /// Also remove runs whose work cannot be imported; this deletes their files for good
    #[arg(long)]
    pub force: bool,
}

#[derive(Args)]
pub struct DemoArgs {
    /// auto, docker or native [default: auto]
    #[arg(long)]
    pub provider: Option<ProviderChoice>,
    /// Keep the scratch repository
    #[arg(long)]
    pub keep: bool,
}
