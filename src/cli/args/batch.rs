//! The flags that make one `git pcc sandbox` many runs.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{ArgMatches, Args, FromArgMatches};
use pcc_core::units;

#[derive(Args)]
pub struct BatchArgs {
    #[command(flatten)]
    pub tasks: Tasks,
    /// Read tasks from a file, one a line or as a Markdown list; or from stdin with -
    #[arg(long, value_name = "FILE", allow_hyphen_values = true, conflicts_with_all = ["single", "focus_phase"], help_heading = "Many runs")]
    pub task_file: Option<PathBuf>,
    /// How many run at once [default: 4]
    #[arg(long, value_name = "N", value_parser = units::parse_count, help_heading = "Many runs")]
    pub max_concurrent: Option<u32>,
    /// Stop the others, keeping their work, once a task has failed
    #[arg(long, help_heading = "Many runs")]
    pub fail_fast: bool,
    /// Make this many attempts at each task, for `compare`
    #[arg(long, value_name = "N", value_parser = units::parse_count, help_heading = "Many runs")]
    pub attempts: Option<u32>,
    /// A shell line that the work must pass, in a new sandbox, now and when it lands; may be repeated
    #[arg(long, value_name = "COMMAND", help_heading = "Many runs")]
    pub check: Vec<String>,
    /// Give a failing check's output back to the agent, up to this many times
    #[arg(long, value_name = "N", requires = "check", help_heading = "Many runs")]
    pub retries: Option<u32>,
    /// Push each task that succeeds, and open a draft pull request
    #[arg(long, help_heading = "Many runs")]
    pub pr: bool,
    /// With --pr, publish each task's prompt in its pull request
    #[arg(long, requires = "pr", help_heading = "Many runs")]
    pub include_prompt: bool,
    /// With --pr, also publish your unpushed commits that the tasks build on
    #[arg(long, requires = "pr", help_heading = "Many runs")]
    pub include_unpushed: bool,
}

impl BatchArgs {
    /// Returns whether any flag asks for a batch rather than a single run.
    pub fn is_used(&self) -> bool {
        !self.tasks.given.is_empty()
            || self.tasks.all_after.is_some()
            || self.task_file.is_some()
            || self.attempts.is_some()
            || !self.check.is_empty()
            || self.pr
    }
}

// clap gives the two flags as separate lists, which `Tasks` pairs by their positions.
#[derive(Args)]
struct Unpaired {
    /// A task for an agent and a session of its own; may be repeated
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, conflicts_with_all = ["single", "focus_phase"], help_heading = "Many runs")]
    task: Vec<OsString>,
    /// Start the --task before this from the work of another task or session; with none before it, every task
    #[arg(long, value_name = "NAME", help_heading = "Many runs")]
    after: Vec<String>,
}

/// Each `--task` with the `--after` that follows it.
pub struct Tasks {
    pub given: Vec<GivenTask>,
    /// An `--after` that comes before any `--task`, and so applies to all.
    pub all_after: Option<String>,
}

pub struct GivenTask {
    pub text: OsString,
    pub after: Option<String>,
}

impl FromArgMatches for Tasks {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let Unpaired { task, after } = Unpaired::from_arg_matches(matches)?;
        let positions_of = |id| matches.indices_of(id).into_iter().flatten();
        let given = task.into_iter().map(|text| GivenTask { text, after: None }).collect();
        let mut tasks = Self { given, all_after: None };

        for (name, position) in after.into_iter().zip(positions_of("after")) {
            let tasks_before = positions_of("task").filter(|task| *task < position).count();
            let slot = match tasks_before {
                0 => &mut tasks.all_after,
                count => &mut tasks.given[count - 1].after,
            };
            if slot.replace(name).is_some() {
                return Err(clap::Error::raw(
                    clap::error::ErrorKind::ArgumentConflict,
                    "a task can follow only one other",
                ));
            }
        }
        Ok(tasks)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|tasks| *self = tasks)
    }
}

impl Args for Tasks {
    fn augment_args(command: clap::Command) -> clap::Command {
        Unpaired::augment_args(command)
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Unpaired::augment_args_for_update(command)
    }
}
