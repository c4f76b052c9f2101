//! The flags of the commands that make, show and end sessions.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::Args;

use super::{SandboxOptions, session_names};

#[derive(Args)]
pub struct StartArgs {
    /// A session to create, or to continue with its last conversation
    #[arg(add = session_names())]
    pub name: Option<String>,
    /// The commit that a new session starts from [default: HEAD]
    #[arg(long, value_name = "REV")]
    pub base: Option<String>,
    /// Run it in a sandbox, without permission prompts
    #[arg(long)]
    pub sandbox: bool,
    /// Run it on this machine even where it could run what a sandbox wrote
    #[arg(long, conflicts_with = "sandbox")]
    pub trust: bool,
    /// Arguments for Claude Code
    #[arg(last = true)]
    pub args: Vec<OsString>,
    #[command(flatten)]
    pub options: SandboxOptions,
}

#[derive(Args)]
pub struct NewArgs {
    /// Its name; its branch is pcc/NAME
    pub name: String,
    /// The commit that it starts from; a branch also becomes its target [default: HEAD]
    #[arg(long, alias = "from", value_name = "REV")]
    pub base: Option<String>,
}

#[derive(Args, Default)]
pub struct StatusArgs {
    /// Only sessions that a sandbox has worked in
    #[arg(long)]
    pub sandbox_only: bool,
    /// The sessions of every repository in which you have used git-pcc
    #[arg(long)]
    pub all: bool,
}

#[derive(Args)]
pub struct DashboardArgs {
    /// Ring the terminal's bell when a session needs you or finishes
    #[arg(long)]
    pub bell: bool,
    /// Show a desktop notification when a session needs you or finishes
    #[arg(long)]
    pub notify: bool,
}

#[derive(Args)]
pub struct Named {
    /// A session's name, branch or folder [default: the current one]
    #[arg(add = session_names())]
    pub name: Option<String>,
}

#[derive(Args)]
pub struct DiffArgs {
    #[command(flatten)]
    pub session: Named,
    /// Show how much each file has changed
    #[arg(long)]
    pub stat: bool,
    /// Show only the names of the files
    #[arg(long, conflicts_with = "stat")]
    pub name_only: bool,
    /// Make a patch for `git apply`, with binary files
    #[arg(long, conflicts_with_all = ["stat", "name_only"])]
    pub binary: bool,
    /// Only these paths, from the root of the worktree
    #[arg(last = true)]
    pub paths: Vec<PathBuf>,
}

#[derive(Args)]
pub struct StopArgs {
    /// A session's name, branch or folder
    #[arg(add = session_names())]
    pub name: String,
}

#[derive(Args)]
#[command(
    after_help = "Ignored files are saved, and `git pcc undo` restores them. Only caches, such as node_modules, \
    and unchanged copies from the main checkout are deleted, if they are over 10 MiB (snapshot.keepIgnored)."
)]
pub struct RemoveArgs {
    /// Sessions' names, branches or folders
    #[arg(required = true, value_name = "NAME", add = session_names())]
    pub names: Vec<String>,
    /// Remove it anyway; this deletes its uncommitted and unmerged work, which `git pcc undo` restores
    #[arg(short, long)]
    pub force: bool,
    /// Show what would be done
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Args)]
pub struct LogArgs {
    /// Only this session's, which may have been removed
    #[arg(add = session_names())]
    pub name: Option<String>,
    /// Show no more than this many
    #[arg(short = 'n', long, value_name = "N")]
    pub max_count: Option<usize>,
}

#[derive(Args)]
pub struct ShowArgs {
    /// A number from `git pcc log`, or a ref such as refs/pcc/runs/ID/checkpoint; `SNAPSHOT:PATH` also gives the path
    pub snapshot: String,
    /// The file, from the root of the worktree [default: list the changed files]
    pub path: Option<std::path::PathBuf>,
    /// Whose snapshot, if the operation has several
    #[arg(long, value_name = "NAME", add = session_names())]
    pub session: Option<String>,
}

#[derive(Args)]
pub struct UndoArgs {
    /// A number from `git pcc log` [default: the last one that you asked for]
    pub id: Option<u64>,
    /// Keep later edits and commits, which undo otherwise saves and then deletes [default: without an ID]
    #[arg(long)]
    pub keep: bool,
    /// Show what would be done
    #[arg(long)]
    pub dry_run: bool,
}
