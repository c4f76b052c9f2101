//! `git pcc sandbox`, which starts a run or builds the image for one. Its other subcommands are in `runs`.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use pcc_agent::{plan, prompt};
use pcc_core::SessionName;
use pcc_core::error::{Error, Result};
use pcc_repo::project::Project;
use pcc_run::control::Change;
use pcc_run::{EventSink, Request, RunOptions, Task, block_on};
use pcc_sandbox::docker;
use pcc_workflow::detached::{Spawner, WaitUntil};
use pcc_workflow::run_request::{RunRequest, Work, launch_and_check, nothing_to_run};
use serde_json::json;

use super::args::{CommonArgs, ImageArgs, ResumeArgs, RunArgs, SandboxCommand};
use super::live::{Live, Streams};
use super::output::{self, Output};
use super::runs::{change, collect, download, kill, list, logs, show};
use super::summary::summary;
use super::{Exit, batch};
use crate::mcp::serve_sandbox;

pub fn dispatch(dir: &Path, command: SandboxCommand, out: Output) -> Result<ExitCode> {
    match command {
        SandboxCommand::Image(args) => image(dir, args, out),
        SandboxCommand::Run(args) if args.batch.is_used() && args.common.walk_away => {
            let message = "--walk-away cannot be used with --task, --task-file, --after, --attempts, --check or --pr";
            let hint = "start each run with its own `git pcc sandbox --walk-away --prompt TEXT`, or use --detach";
            Err(Error::usage(message).hint(hint))
        }
        SandboxCommand::Run(args) if args.batch.is_used() => {
            batch::batch(Project::open(dir)?, *args, out)
        }
        SandboxCommand::Run(args) => start(Project::open(dir)?, *args, out),
        SandboxCommand::Resume(args) => resume(Project::open(dir)?, *args, out),
        SandboxCommand::List { all } => list(&Project::open(dir)?, all, out),
        SandboxCommand::Logs(args) => logs(&Project::open(dir)?, &args, out),
        SandboxCommand::Download(args) => download(Project::open(dir)?, &args, out),
        SandboxCommand::Kill(run) => kill(Project::open(dir)?, run.get(), out),
        SandboxCommand::Collect(run) => collect(Project::open(dir)?, run.get(), out),
        SandboxCommand::Pause(run) => change(Project::open(dir)?, run.get(), Change::Pause, out),
        SandboxCommand::Unpause(run) => {
            change(Project::open(dir)?, run.get(), Change::Unpause, out)
        }
        SandboxCommand::Extend { run, by } => {
            change(Project::open(dir)?, run.get(), Change::Extend(by), out)
        }
        SandboxCommand::Forward { name, port, local_port } => {
            forward(Project::open(dir)?, &name, port, local_port, out)
        }
        SandboxCommand::Shell { run, command } => {
            block_on(pcc_run::shell::shell(Project::open(dir)?, run.get(), command))
                .map(|status| ExitCode::from(status as u8))
        }
    }
}

/// Runs asynchronous work, and shows its events on stderr.
pub fn with_events_async<T>(work: impl AsyncFnOnce(&EventSink) -> Result<T>) -> Result<T> {
    with_events(|events| block_on(work(events)))
}

/// Runs blocking work, and shows its events on stderr.
pub fn with_events<T>(work: impl FnOnce(&EventSink) -> T) -> T {
    let events = Live::new(Streams::Stderr).into_event_sink();
    let result = work(&events);
    events.finish();
    result
}

/// Reads the prompt from wherever the flags say. Returns `None` if none of them gives one.
pub fn read_prompt(project: &Project, args: &CommonArgs, resumes: bool) -> Result<Option<Work>> {
    let text = match (&args.prompt, &args.prompt_file) {
        (Some(text), _) => prompt::from_bytes(text.as_bytes(), "the prompt")?,
        (None, Some(file)) => prompt::read(&project.find_file(file))?,
        (None, None) if args.focus_phase.is_some() => prompt::read(&find_plan(project)?)?,
        (None, None) => return Ok(None),
    };
    Ok(Some(Work::Prompt { text, phase: args.focus_phase.clone(), resumes }))
}

/// Finds the plan that `--focus-phase` means when no prompt is given.
fn find_plan(project: &Project) -> Result<PathBuf> {
    let root = project.repo.checkout().map_or_else(|| project.repo.main_checkout(), Path::to_owned);
    let found = plan::DEFAULT_FILES.iter().map(|name| root.join(name)).find(|path| path.exists());
    found.ok_or_else(|| {
        Error::usage(format!("there is no {}", plan::DEFAULT_FILES.join(" or ")))
            .hint("name the plan with --prompt-file")
    })
}

/// Creates a request whose agent gets the MCP tools, and so takes part in claims and messages.
pub fn request(task: Task, options: RunOptions) -> Request {
    Request { tools: Some(serve_sandbox), ..Request::new(task, options) }
}

fn start(project: Project, args: RunArgs, out: Output) -> Result<ExitCode> {
    let name = args.name.map(|name| SessionName::parse(&name.to_string_lossy())).transpose()?;
    let work = match read_prompt(&project, &args.common, false)? {
        Some(prompt) => prompt,
        None if args.command.is_empty() => Work::Nothing,
        None => Work::Command(args.command),
    };
    let detaches = args.common.detaches();
    let request = RunRequest {
        work,
        name,
        base: args.base,
        dry_run: args.dry_run,
        walks_away: args.common.walk_away,
        options: RunOptions { allow_model: args.allow_model, ..args.common.into_run_options()? },
        ..RunRequest::default()
    };
    run(project, request, detaches, out)
}

fn resume(project: Project, args: ResumeArgs, out: Output) -> Result<ExitCode> {
    let name = SessionName::parse(args.name.strip_prefix("pcc/").unwrap_or(&args.name))?;
    let Some(work) = read_prompt(&project, &args.common, true)? else {
        return Err(nothing_to_run().hint("say what to do next with --prompt TEXT"));
    };
    let detaches = args.common.detaches();
    let request = RunRequest {
        work,
        name: Some(name),
        walks_away: args.common.walk_away,
        options: args.common.into_run_options()?,
        ..RunRequest::default()
    };
    run(project, request, detaches, out)
}

/// Carries out a request for one run, and shows its report.
pub fn run(project: Project, request: RunRequest, detaches: bool, out: Output) -> Result<ExitCode> {
    if detaches { run_detached(&project, request, out) } else { run_here(project, request, out) }
}

/// Returns once the run has started, so that every early error is seen and sets the exit status.
fn run_detached(project: &Project, request: RunRequest, out: Output) -> Result<ExitCode> {
    let mut live = Live::new(Streams::Stderr);
    let spawner = Spawner::for_command_line(&project.dir)?;
    let report = spawner.run(request, WaitUntil::Started, move |entry| {
        live.show(entry);
    })?;
    show(&report, out);
    Ok(Exit::when(report.is_ok_so_far()))
}

/// Supervises the run in this process, to its end.
fn run_here(project: Project, request: RunRequest, out: Output) -> Result<ExitCode> {
    let request = request.into_launch_request(serve_sandbox)?;
    let command_owns_stdout =
        matches!(request.task, Task::Command(_)) && !request.dry_run && !out.json;
    let streams = if command_owns_stdout { Streams::Split } else { Streams::Stderr };

    let events = Live::new(streams).into_event_sink();
    let report = block_on(launch_and_check(project, request, &events, |_| ()));
    events.finish();
    let report = report?;

    if command_owns_stdout {
        output::eprint(&summary(&report));
    } else {
        show(&report, out);
    }
    Ok(Exit::when(report.is_ok_so_far() && report.check.is_none_or(|check| check.passed)))
}

fn forward(
    project: Project,
    name: &str,
    port: u16,
    local_port: Option<u16>,
    out: Output,
) -> Result<ExitCode> {
    let announce = |local_port: u16| {
        let address = format!("127.0.0.1:{local_port}");
        out.result(&json!({ "name": name, "port": port, "address": address }), || {
            format!(
                "http://{address} reaches port {port} of {}; Ctrl-C ends that\n",
                output::quoted(name)
            )
        });
    };
    with_events_async(async |events| {
        pcc_run::forward::forward(project, name, port, local_port, events, announce).await
    })?;
    Ok(Exit::when(true))
}

fn image(dir: &Path, args: ImageArgs, out: Output) -> Result<ExitCode> {
    let remote = if args.remote {
        let host = pcc_workflow::doctor::settings(&Project::open(dir))
            .text(None, pcc_core::config::DOCKER_HOST);
        Some(pcc_core::sandbox_options::docker::Options { host, ..Default::default() })
    } else {
        None
    };
    let build = docker::Build {
        base: args.base,
        tag: args.tag,
        arguments: args.build_arg,
        network: args.docker_network,
        no_cache: args.no_cache,
        platform: args.platform,
        remote,
    };
    let image = with_events_async(async |events| {
        docker::build_sandbox_image(build, &events.provider_sender()).await
    })?;
    out.result(&json!({ "image": image }), || format!("Built {image}\n"));
    Ok(Exit::when(true))
}
