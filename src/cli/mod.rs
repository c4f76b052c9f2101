//! The command line. It parses arguments, calls the library and renders the reports, and never runs git or SQL itself.
//!
//! `args` defines the commands and flags. Most other modules hold one command, and `output`, `table`, `live`, `pager`,
//! `progress` and `screen` are what they print with.

mod args;
mod batch;
mod board;
mod budget;
mod claims;
mod cleanup;
mod collect;
mod compare;
#[cfg(test)]
mod compatibility;
mod complete;
mod config;
mod conflicts;
mod dashboard;
mod demo;
mod detached;
mod diff;
mod doctor;
mod forecast;
mod help;
mod init;
mod install;
mod land;
mod live;
mod merge_file;
mod merges;
mod messages;
mod oplog;
mod output;
mod pager;
mod plan;
mod progress;
mod pulls;
mod rebase;
mod removal;
mod review;
mod runs;
mod sandbox;
mod screen;
mod sessions;
mod start;
mod stats;
mod status;
mod summary;
mod table;
mod task_table;
mod tasks;
mod templates;
mod usage;
mod work;

use std::process::ExitCode;

use pcc_core::error::{OrLog, Result};
use pcc_workflow::detached::PROGRAM_ARGUMENT;

use crate::logging;
use args::{Cli, Command, SandboxCommand};
use output::Output;

/// The exit status of every command but `start` and `sandbox shell`, which pass on their program's.
#[derive(Clone, Copy)]
enum Exit {
    Done = 0,
    /// A negative outcome, such as a failed run.
    Negative = 1,
    /// Bad usage or environment.
    Error = 2,
}

impl Exit {
    /// Returns `Done` for a good outcome, and `Negative` for any other.
    fn when(is_good: bool) -> ExitCode {
        ExitCode::from(if is_good { Self::Done } else { Self::Negative } as u8)
    }
}

/// Runs `git pcc` with this process's arguments.
pub fn main() -> ExitCode {
    let args: Vec<_> = std::env::args_os().collect();
    if let [_, hook, rest @ ..] = &args[..]
        && hook == "hook"
        && rest.first().is_none_or(|name| name != "-h" && name != "--help")
    {
        crate::hook::run(rest);
        return Exit::when(true);
    }
    if let [_, first, rest @ ..] = &args[..]
        && first == PROGRAM_ARGUMENT
    {
        return detached::main(rest);
    }

    let parsed = usage::parse(args);
    let json = match &parsed {
        Ok(Some(cli)) => cli.json,
        Ok(None) => false,
        Err(_) => usage::asks_for_json(),
    };
    let out = Output { json };
    let status = match parsed {
        Ok(Some(cli)) => dispatch(cli, out),
        Ok(None) => Ok(Exit::when(true)),
        Err(error) => Err(error),
    };
    progress::end();

    match status.and_then(|status| output::check_written().map(|()| status)) {
        Ok(status) => status,
        Err(error) => {
            out.error(&error);
            ExitCode::from(Exit::Error as u8)
        }
    }
}

fn dispatch(cli: Cli, out: Output) -> Result<ExitCode> {
    let is_tracing = logging::print_events_if_asked(cli.verbose);
    let dir = &cli.repo.unwrap_or_else(|| ".".into());
    let has_no_command = cli.command.is_none();
    let command = cli.command.unwrap_or(Command::Status(args::StatusArgs::default()));
    screen::set_command(dir, matches!(command, Command::Diff(_) | Command::Review(_)));
    if !is_tracing {
        progress::begin(&command);
    }
    collect::before(&command, dir);

    let in_sandbox = |command| sandbox::dispatch(dir, command, out);
    match command {
        Command::Sandbox(args) => in_sandbox(args.command.unwrap_or(SandboxCommand::Run(args.run))),
        Command::SandboxRun(args) => in_sandbox(SandboxCommand::Run(args)),
        Command::SandboxLogs(args) => in_sandbox(SandboxCommand::Logs(args)),
        Command::SandboxDownload(args) => in_sandbox(SandboxCommand::Download(args)),
        Command::SandboxKill(args) => in_sandbox(SandboxCommand::Kill(args)),
        Command::Work(args) => work::work(dir, *args, out),
        Command::Task(command) => tasks::dispatch(dir, command, out),
        Command::Init(args) => init::init(dir, *args, out),
        Command::Plan(args) => plan::plan(dir, *args, out),
        Command::Start(args) => start::start(dir, *args, out),
        Command::New(args) => sessions::new(dir, &args, out),
        Command::Status(args) if has_no_command => {
            status::status(dir, &args, out).map_err(usage::with_hint_about_commands)
        }
        Command::Status(args) => status::status(dir, &args, out),
        Command::Dashboard(args) => dashboard::dashboard(dir, &args, out),
        Command::Path(args) => sessions::path(dir, &args, out),
        Command::Diff(args) => diff::diff(dir, &args, out),
        Command::Stop(args) => sessions::stop(dir, &args.name, out),
        Command::Remove(args) => removal::remove(dir, &args, out),
        Command::Log(args) => oplog::log(dir, &args, out),
        Command::Show(args) => oplog::show(dir, &args, out),
        Command::Undo(args) => oplog::undo(dir, &args, out),
        Command::Claim(args) => claims::claim(dir, args, out),
        Command::Release(args) => claims::release(dir, &args, out),
        Command::Claims(args) => claims::claims(dir, &args, out),
        Command::Forecast(args) => forecast::forecast(dir, &args, out),
        Command::Review(args) => review::review(dir, &args, out),
        Command::Answer(args) => messages::answer(dir, &args, out),
        Command::Send(args) => messages::send(dir, &args, out),
        Command::Inbox(args) => messages::inbox(dir, &args, out),
        Command::Merges(args) | Command::MergeStatus(args) => merges::merges(dir, &args, out),
        Command::WatchMerges(polling) => merges::watch(dir, &polling, out),
        Command::Subscribe(args) => merges::subscribe(dir, &args, out),
        Command::Rebase(args) => rebase::rebase(dir, args, out),
        Command::Land(args) => land::land(dir, *args, out),
        Command::Compare(args) => compare::compare(dir, *args, out),
        Command::Pr(args) => pulls::pr(dir, args, out),
        Command::Budget => budget::budget(dir, out),
        Command::Stats(args) => stats::stats(&args, out),
        Command::Templates(command) => templates::templates(dir, command, out),
        Command::Conflicts(args) => conflicts::conflicts(dir, *args, out),
        Command::MergeFile(args) => merge_file::merge_file(dir, &args, out),
        Command::Install(args) => install::install(dir, &args, out),
        Command::Uninstall(args) => install::uninstall(dir, &args, out),
        Command::Config(command) => config::config(dir, command, out),
        Command::Completions { shell } => {
            output::print(shell.completions());
            Ok(Exit::when(true))
        }
        Command::CompleteWords { words } => Ok(complete::words(words)),
        Command::Mcp => crate::mcp::serve(dir).map(|()| Exit::when(true)),
        Command::Hook { name, .. } => {
            if std::env::set_current_dir(dir).or_trace("cannot enter the folder").is_some() {
                crate::hook::run(&[name]);
            }
            Ok(Exit::when(true))
        }
        Command::Cleanup(args) => cleanup::cleanup(dir, &args, out),
        Command::Doctor => doctor::doctor(dir, out),
        Command::Demo(args) => demo::demo(args, out),
    }
}
