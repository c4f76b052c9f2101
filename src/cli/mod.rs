//! The command line: parses, calls and renders. Never runs git or SQL itself.

mod args;
mod demo;
mod detach;
mod live;
mod maintenance;
mod output;
mod sandbox;
mod summary;
mod table;
mod usage;

use std::process::ExitCode;

use crate::error::Result;
use crate::process::variable;
use args::{Cli, Command, SandboxCommand};
use output::Output;

/// Every exit status but that of `sandbox shell`, which passes on its command's.
#[derive(Clone, Copy)]
enum Exit {
    Done = 0,
    /// A negative outcome, such as a failed run.
    Negative = 1,
    /// Bad usage or environment.
    Error = 2,
}

impl Exit {
    fn when(is_good: bool) -> ExitCode {
        ExitCode::from(if is_good { Self::Done } else { Self::Negative } as u8)
    }
}

/// Runs `git pcc` with this process's arguments.
pub fn main() -> ExitCode {
    let cli = usage::parse();
    let out = Output { json: cli.as_ref().map_or_else(|_| usage::asks_for_json(), |cli| cli.json) };
    cli.and_then(|cli| dispatch(cli, out)).unwrap_or_else(|error| {
        out.error(&error);
        ExitCode::from(Exit::Error as u8)
    })
}

fn dispatch(cli: Cli, out: Output) -> Result<ExitCode> {
    start_tracing(cli.verbose);
    let dir = &cli.repo.unwrap_or_else(|| ".".into());
    let subcommand = match cli.command {
        Command::Sandbox(args) => args.command.unwrap_or(SandboxCommand::Run(args.run)),
        Command::SandboxRun(args) => SandboxCommand::Run(args),
        Command::SandboxLogs(args) => SandboxCommand::Logs(args),
        Command::SandboxDownload(args) => SandboxCommand::Download(args),
        Command::SandboxKill(args) => SandboxCommand::Kill(args),
        Command::Cleanup(args) => return maintenance::cleanup(dir, &args, out),
        Command::Doctor => return maintenance::doctor(dir, out),
        Command::Demo(args) => return demo::demo(args, out),
    };
    sandbox::dispatch(dir, subcommand, out)
}

fn start_tracing(verbose: bool) {
    use tracing_subscriber::filter::{LevelFilter, Targets};
    use tracing_subscriber::prelude::*;
    let level = variable("PCC_LOG").map(|level| level.parse().unwrap_or(LevelFilter::DEBUG));
    let Some(level) = level.or(verbose.then_some(LevelFilter::DEBUG)) else { return };
    // Our own events alone: those of libraries can hold request bodies and logins.
    let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
    let format = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_timer(tracing_subscriber::fmt::time::uptime());
    tracing_subscriber::registry().with(format).with(ours).init();
}
