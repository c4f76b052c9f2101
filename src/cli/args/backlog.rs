//! The flags of `git pcc task`, `work` and `plan`.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{ArgGroup, Args, Subcommand};
use pcc_core::units;

use super::{ReviewRuleArgs, RunOptionArgs};
use crate::cli::complete::task_names;

#[derive(Subcommand)]
pub enum TaskCommand {
    /// Store a task, or those of a file or of issues; `work` starts them
    Add(Box<AddTaskArgs>),
    /// Show each task's state, and why it waits or has ended
    List {
        /// Also show the tasks that landed or were cancelled more than a week ago
        #[arg(long)]
        all: bool,
    },
    /// Show a task's prompt, its last check and its history
    Show {
        /// The task's name
        #[arg(add = task_names())]
        name: String,
    },
    /// Stop tasks and take them out of the backlog, keeping their work
    Cancel(ChosenTasks),
    /// Take up tasks again that have failed, need you or were cancelled
    Retry(ChosenTasks),
    /// Stop tasks until they are resumed, keeping their work and conversations
    Pause(TasksOrBacklog),
    /// End a pause or a wait for a limit, or accept a task that an agent has proposed
    Resume(TasksOrBacklog),
    /// Show the report with which `work` last ended
    Report,
}

#[derive(Args)]
#[command(
    group(ArgGroup::new("what").args(["text", "file", "issue", "label"]).required(true).multiple(true)),
    mut_arg("budget", |arg| arg.help("The spending limit for all runs of each task, in US dollars"))
)]
pub struct AddTaskArgs {
    /// What the agent should do
    #[arg(conflicts_with_all = ["file", "issue", "label"])]
    pub text: Option<OsString>,
    /// Read tasks from a file, one a line or as a Markdown list; or from stdin with -
    #[arg(long, alias = "task-file", value_name = "FILE", allow_hyphen_values = true)]
    pub file: Option<PathBuf>,
    /// Make a task of each of these issues of the remote's repository; its pull request or commit closes the issue
    #[arg(long, value_name = "N", num_args = 1.., value_delimiter = ',', value_parser = issue_number, conflicts_with = "file")]
    pub issue: Vec<u64>,
    /// The same for each open issue with this label; may be repeated
    #[arg(long, value_name = "LABEL", conflicts_with = "file")]
    pub label: Vec<String>,
    /// The name of the task and its session [default: from the text]
    #[arg(long, allow_hyphen_values = true)]
    pub name: Option<String>,
    /// A task or a session whose work it needs; may be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',', add = task_names())]
    pub after: Vec<String>,
    /// Files, folders or globs that it will change; tasks that share one run in turn
    #[arg(long, value_name = "PATH", num_args = 1..)]
    pub touches: Vec<String>,
    /// The branch that it starts from and is meant for [default: the current one]
    #[arg(long, value_name = "REV", allow_hyphen_values = true)]
    pub base: Option<String>,
    /// A shell line that its work must pass, besides the check for all tasks; may be repeated
    #[arg(long, value_name = "COMMAND")]
    pub check: Vec<String>,
    /// Give a failing check's output back to the agent, up to this many times [default: 2]
    #[arg(long, value_name = "N")]
    pub retries: Option<u32>,
    #[command(flatten)]
    pub review: ReviewRuleArgs,
    #[command(flatten)]
    pub options: RunOptionArgs,
}

fn issue_number(text: &str) -> Result<u64, String> {
    let number = text.trim().trim_start_matches('#').parse().ok().filter(|number| *number > 0);
    number.ok_or_else(|| "give the issue's number, such as 12".to_owned())
}

#[derive(Args)]
pub struct ChosenTasks {
    /// The tasks' names
    #[arg(value_name = "NAME", required_unless_present = "all", add = task_names())]
    pub names: Vec<String>,
    /// Every task that this applies to
    #[arg(long, conflicts_with = "names")]
    pub all: bool,
}

#[derive(Args)]
pub struct TasksOrBacklog {
    /// The tasks' names [default: the whole backlog]
    #[arg(value_name = "NAME", add = task_names())]
    pub names: Vec<String>,
    /// The whole backlog, as without a name
    #[arg(long, conflicts_with = "names")]
    pub all: bool,
}

#[derive(Args)]
#[command(
    after_help = "The goal, the check and the options are stored with each task, so `git pcc work` alone goes on with them.",
    mut_arg("budget", |arg| arg.help("The spending limit until the backlog is finished, in US dollars"))
)]
pub struct WorkArgs {
    /// First add the new tasks of a file, one a line or as a Markdown list; or from stdin with -
    #[arg(long, value_name = "FILE", allow_hyphen_values = true)]
    pub task_file: Option<PathBuf>,
    /// Land each task on its target as soon as it passes, and delete its session
    #[arg(long)]
    pub land: bool,
    /// With --land, push each landing to the target's upstream
    #[arg(long, requires = "land")]
    pub push: bool,
    /// Push each task that passes, and open a draft pull request, and follow that until it is merged
    #[arg(long, conflicts_with = "land")]
    pub pr: bool,
    /// A shell line that the target and all work must pass; may be repeated [default: land.check]
    #[arg(long, value_name = "COMMAND")]
    pub check: Vec<String>,
    /// Give a failing check's output back to the agent, up to this many times [default: 2]
    #[arg(long, value_name = "N")]
    pub retries: Option<u32>,
    #[command(flatten)]
    pub review: ReviewRuleArgs,
    /// How many tasks run at once [default: 4]
    #[arg(long, value_name = "N", value_parser = units::parse_count)]
    pub max_concurrent: Option<u32>,
    /// Return once the target has passed its check, and go on in the background
    #[arg(short, long)]
    pub detach: bool,
    #[command(flatten)]
    pub options: RunOptionArgs,
}

#[derive(Args)]
#[command(group(ArgGroup::new("what").args(["text", "prompt_file"]).required(true)))]
pub struct PlanArgs {
    /// The goal to split into tasks
    pub text: Option<OsString>,
    /// Read the goal or a plan from a file, or from stdin with -
    #[arg(long, value_name = "FILE", allow_hyphen_values = true)]
    pub prompt_file: Option<PathBuf>,
    /// The task file to write
    #[arg(short, long, value_name = "FILE", default_value = "TODO.md")]
    pub output: PathBuf,
    /// Overwrite that file if it exists
    #[arg(long)]
    pub force: bool,
    #[command(flatten)]
    pub options: RunOptionArgs,
}
