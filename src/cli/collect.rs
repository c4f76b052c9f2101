//! Before a command that shows sessions or needs their work, collects the walked-away runs that have ended.
//! All that it says goes to stderr, so the command's own result is as it would be otherwise.

use std::path::Path;

use pcc_core::{Event, RunReport};
use pcc_repo::project::Project;
use pcc_run::EventSink;
use pcc_run::collect::{self, Needed};
use pcc_store::UserDir;

use super::args::{Command, RunArgs, RunName, SandboxCommand};
use super::live::{Live, Streams};
use super::output;
use super::summary::summary;

pub fn before(command: &Command, dir: &Path) {
    let Some(needed) = needed_by(command) else { return };

    let mut current = None;
    // If the repository cannot be opened, the command itself says why.
    if collect::may_have_any(dir)
        && let Ok(project) = Project::open(dir)
    {
        current = Some(project.repo.common_dir().to_owned());
        collect_in(project, &needed);
    }
    if matches!(command, Command::Status(args) if args.all)
        && let Ok(user) = UserDir::find()
    {
        for other in user.repositories() {
            if Some(&other) != current.as_ref()
                && collect::has_any(&other)
                && let Ok(project) = Project::open_git_dir(&other)
            {
                collect_in(project, &needed);
            }
        }
    }
}

fn collect_in(project: Project, needed: &Needed) {
    match collect::collect_ended(project, needed, progress_sink) {
        Ok(report) => {
            for run in &report.collected {
                output::eprint(&summary(run));
            }
            for problem in &report.problems {
                output::warn(&problem.with_next_step());
            }
        }
        Err(error) => output::warn(&error.with_next_step()),
    }
}

/// Shows git-pcc's own messages. The program's output goes only to the run's log.
fn progress_sink(run: &RunReport) -> EventSink {
    output::note(format!("{} has ended at {}; collecting its work", run.name, run.provider));
    let mut live = Live::new(Streams::Stderr);
    EventSink::new(move |entry| {
        if matches!(entry.event, Event::Note { .. } | Event::Warning { .. }) {
            live.show(entry);
        }
    })
}

/// Returns the sessions whose work a command needs. It is `None` for a command that collects nothing: a dry run, one
/// that handles a run itself, or one that has no use for runs.
fn needed_by(command: &Command) -> Option<Needed> {
    match command {
        Command::Status(_)
        | Command::Dashboard(_)
        | Command::Forecast(_)
        | Command::Merges(_)
        | Command::Budget
        | Command::Stats(_) => Some(Needed::None),
        Command::Diff(args) => Some(sessions(args.session.name.as_slice())),
        Command::Review(args) => Some(sessions(args.name.as_slice())),
        Command::Answer(args) => Some(one_session(&args.name)),
        Command::Start(args) => args.name.as_deref().map(one_session),
        Command::Compare(args) => Some(sessions(&args.names)),
        Command::Pr(args) if !args.refresh => Some(sessions(&args.names)),
        Command::Land(args) if !args.dry_run => Some(sessions(&args.names)),
        Command::Remove(args) if !args.dry_run => Some(sessions(&args.names)),
        Command::Rebase(args) if !args.check => Some(sessions(&args.names)),
        Command::SandboxRun(args) => needed_by_a_new_run(args),
        Command::SandboxLogs(args) => Some(one_run(&args.run)),
        Command::SandboxDownload(args) => Some(one_run(&args.run)),
        Command::Sandbox(args) => match &args.command {
            None => needed_by_a_new_run(&args.run),
            Some(SandboxCommand::Run(args)) => needed_by_a_new_run(args),
            Some(SandboxCommand::Resume(args)) => Some(one_session(&args.name)),
            Some(SandboxCommand::List { .. }) => Some(Needed::None),
            Some(SandboxCommand::Logs(args)) => Some(one_run(&args.run)),
            Some(SandboxCommand::Download(args)) => Some(one_run(&args.run)),
            Some(_) => None,
        },
        _ => None,
    }
}

/// A new run needs the work of the session that it continues, or of the branch that it starts from.
fn needed_by_a_new_run(args: &RunArgs) -> Option<Needed> {
    let name = args.name.as_ref().map(|name| name.to_string_lossy().into_owned());
    let names: Vec<_> = name.into_iter().chain(args.base.clone()).collect();
    if args.dry_run || names.is_empty() { None } else { Some(Needed::Named(names)) }
}

/// With no name, a command means all sessions or the current one.
fn sessions(names: &[String]) -> Needed {
    if names.is_empty() { Needed::All } else { Needed::Named(names.to_vec()) }
}

fn one_session(name: &str) -> Needed {
    Needed::Named(vec![name.to_owned()])
}

fn one_run(run: &RunName) -> Needed {
    one_session(run.get())
}
