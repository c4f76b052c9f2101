//! `git pcc sandbox`: starts a run, or builds the image for one.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::ExitCode;

use pcc_agent::{plan, prompt};
use pcc_core::error::{Error, Result};
use pcc_core::{RunReport, SessionName};
use pcc_repo::project::Project;
use pcc_run::control::Change;
use pcc_run::{EventSink, Request, RunOptions, Task, block_on};
use pcc_sandbox::docker;
use serde_json::json;

use super::args::{CommonArgs, ImageArgs, ResumeArgs, RunArgs, SandboxCommand};
use super::live::{Live, Streams};
use super::output::{self, Output};
use super::runs::{change, collect, download, kill, list, logs, show};
use super::summary::summary;
use super::{Exit, batch, detach};

pub fn dispatch(dir: &Path, command: SandboxCommand, out: Output) -> Result<ExitCode> {
    match command {
        SandboxCommand::Image(args) => image(dir, args, out),
        SandboxCommand::Run(args) if args.batch.is_used() && args.common.walk_away => Err(Error::usage(
            "a queue of tasks, a check and a pull request need this machine, so they cannot be walked away from",
        )
        .hint("start each run with its own `git pcc sandbox --walk-away --prompt TEXT`, or use --detach")),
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
        SandboxCommand::Unpause(run) => change(Project::open(dir)?, run.get(), Change::Unpause, out),
        SandboxCommand::Extend { run, by } => change(Project::open(dir)?, run.get(), Change::Extend(by), out),
        SandboxCommand::Shell { run, command } => {
            block_on(pcc_run::shell::shell(Project::open(dir)?, run.get(), command))
                .map(|status| ExitCode::from(status as u8))
        }
    }
}

/// Runs work that reports its progress on stderr.
pub fn with_feed<T>(work: impl AsyncFnOnce(&EventSink) -> Result<T>) -> Result<T> {
    let feed = Live::new(Streams::Stderr).into_feed();
    let result = block_on(work(&feed));
    feed.finish();
    result
}

/// The prompt as the user gave it: the whole plan, if one phase is wanted.
pub fn read_prompt(project: &Project, args: &CommonArgs) -> Result<Option<String>> {
    if args.prompt.is_none() && args.prompt_file.is_none() && args.focus_phase.is_none() {
        return Ok(None);
    }
    let text = match (&args.prompt, &args.prompt_file) {
        _ if args.detaches() && detach::is_detached() => prompt::read(Path::new("-")),
        (Some(text), _) => prompt::from_bytes(text.as_bytes(), "the prompt"),
        (None, Some(file)) => prompt::read(&project.find_file(file)),
        (None, None) => {
            let root = project
                .repo
                .checkout()
                .map_or_else(|| project.repo.main_checkout(), Path::to_owned);
            let found =
                plan::USUAL_FILES.iter().map(|name| root.join(name)).find(|path| path.exists());
            prompt::read(&found.ok_or_else(|| {
                Error::usage(format!("there is no {}", plan::USUAL_FILES.join(" or ")))
                    .hint("name the plan with --prompt-file")
            })?)
        }
    };
    text.map(Some)
}

pub fn agent_task(text: &str, args: &CommonArgs, resume: bool) -> Result<Task> {
    let (title, prompt) = match &args.focus_phase {
        Some(phase) => plan::focus(text, phase)?,
        None => (prompt::title(text.trim()).to_owned(), text.trim().to_owned()),
    };
    Ok(Task::Agent { prompt, title, resume })
}

pub fn nothing_to_do() -> Error {
    Error::usage("there is nothing to run")
        .hint("give --prompt TEXT, --prompt-file FILE, --task TEXT, or a command after --")
}

/// One whose agent takes part in claims and news.
pub fn request(task: Task, choices: RunOptions) -> Request {
    Request { tools: Some(crate::mcp::serve_a_sandbox), ..Request::new(task, choices) }
}

fn start(project: Project, args: RunArgs, out: Output) -> Result<ExitCode> {
    let name = args.name.map(|name| SessionName::parse(&name.to_string_lossy())).transpose()?;
    let text = read_prompt(&project, &args.common)?;
    let task = match &text {
        Some(text) => agent_task(text, &args.common, false)?,
        None if !args.command.is_empty() => Task::Command(args.command),
        None if args.dry_run => Task::Nothing,
        None => return Err(nothing_to_do()),
    };
    let detach = args.common.detaches();
    let request = Request {
        walks_away: args.common.walk_away,
        name,
        base: args.base,
        dry_run: args.dry_run,
        ..request(task, RunOptions { allow_model: args.allow_model, ..args.common.choices()? })
    };
    launch(project, request, detach.then(|| text.unwrap_or_default()), out)
}

fn resume(
    project: Project,
    ResumeArgs { name, common }: ResumeArgs,
    out: Output,
) -> Result<ExitCode> {
    let name = Some(SessionName::parse(name.strip_prefix("pcc/").unwrap_or(&name))?);
    let text = read_prompt(&project, &common)?
        .ok_or_else(|| nothing_to_do().hint("say what to do next with --prompt TEXT"))?;
    let task = agent_task(&text, &common, true)?;
    let detach = common.detaches();
    let request =
        Request { name, walks_away: common.walk_away, ..request(task, common.choices()?) };
    launch(project, request, detach.then_some(text), out)
}

/// `detach_with` is the prompt to hand to the detached process.
fn launch(
    project: Project,
    request: Request,
    detach_with: Option<String>,
    out: Output,
) -> Result<ExitCode> {
    if let Some(prompt) = detach_with.as_ref().filter(|_| !detach::is_detached()) {
        return detach::start(prompt);
    }
    let prints_its_own_result = matches!(request.task, Task::Command(_))
        && !request.dry_run
        && !out.json
        && detach_with.is_none();
    let feed =
        Live::new(if prints_its_own_result { Streams::Split } else { Streams::Stderr }).into_feed();
    let on_started = |report: &RunReport| {
        if detach_with.is_some() {
            feed.finish();
            show(report, out);
            detach::release();
        }
    };
    let report = block_on(pcc_run::launch(project, request, &feed, on_started));
    feed.finish();
    let report = report?;
    if prints_its_own_result {
        output::eprint(&summary(&report));
    } else {
        show(&report, out);
    }
    Ok(Exit::when(report.is_good()))
}

fn image(dir: &Path, args: ImageArgs, out: Output) -> Result<ExitCode> {
    let host =
        || pcc_run::doctor::settings(&Project::open(dir)).text(None, pcc_core::config::DOCKER_HOST);
    let build = docker::Build {
        base: args.base,
        tag: args.tag,
        arguments: args.build_arg,
        network: args.docker_network,
        no_cache: args.no_cache,
        remote: args.remote.then(|| docker::Options { host: host(), ..Default::default() }),
    };
    let image = with_feed(async |feed| docker::build_image(build, &|text| feed.note(text)).await)?;
    out.result(&json!({ "image": image }), || format!("Built {image}\n"));
    Ok(Exit::when(true))
}
