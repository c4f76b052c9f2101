//! `git pcc start`. It stands in for `claude`, so stdout and the exit status are the agent's alone.

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use pcc_agent::{arguments, claude};
use pcc_core::error::{Error, Result};
use pcc_core::process::{Process, variable};
use pcc_core::terminal::line;
use pcc_core::units::count;
use pcc_core::{RunReport, SessionName, config};
use pcc_repo::project::Project;
use pcc_repo::session::start::{self, ExitCleanup};
use pcc_run::{RunOptions, Task};

use super::Exit;
use super::args::StartArgs;
use super::live::{Live, Streams};
use super::output::{self, ACCENT, BOLD, Output, paint, quoted};
use super::summary::summary;

/// Counts how often git-pcc has started what it took for Claude Code, and has been started by that in turn.
const DEPTH: &str = "PCC_START_DEPTH";
const MAX_DEPTH: u32 = 5;

pub fn start(dir: &Path, args: StartArgs, out: Output) -> Result<ExitCode> {
    let StartArgs { name, base, sandbox, trust, args, options } = args;
    let choices = options.choices()?;
    if sandbox {
        return in_a_sandbox(Project::open(dir)?, name.as_deref(), base, args, choices, out);
    }
    if choices != RunOptions::default() || arguments::has_flag(&args, &["--sandbox"]) {
        return Err(Error::usage("that asks for a sandbox, and this would run without one")
            .hint("use `git pcc start --sandbox [NAME] -- ARGS`"));
    }
    let is_plain = name.is_none() && base.is_none();
    let project =
        if is_plain { Project::around(dir).ok().flatten() } else { Some(Project::open(dir)?) };
    let agent = agent(project.as_ref())?;
    let Some(project) = project.filter(|_| arguments::starts_a_session(&args)) else {
        if !is_plain {
            return Err(Error::usage(
                "those arguments do not start Claude Code in the session's folder",
            )
            .hint("leave out the session's name"));
        }
        return Err(agent.args(args).current_dir(dir).exec());
    };
    if let Some(error) = project.state.create().err().filter(|_| is_plain) {
        output::warn(&format!("this agent gets no session: {}", error.sentence()));
        return Err(agent.args(args).current_dir(dir).exec());
    }
    output::warn_all(&project.settings.warnings());
    let request =
        start::Request { name: name.as_deref(), base: base.as_deref(), trust, args: &args };
    let start::LaunchSpec { name, cwd, args, env, mut seat } =
        start::prepare_launch(&project, &request, &output::note)?;
    let status = agent.args(args).envs(&env).current_dir(&cwd).attend(|pid| seat.give_to(pid));
    drop(seat);
    if status.as_ref().is_ok_and(|status| i32::from(*status) == 128 + libc::SIGKILL) {
        output::warn("Claude Code was killed");
    }
    part(&project, &name, false);
    status.map(ExitCode::from)
}

fn agent(project: Option<&Project>) -> Result<Process> {
    let depth = variable(DEPTH).and_then(|depth| depth.parse().ok()).unwrap_or(0);
    let settings = project.map_or_else(Project::user_settings, |project| project.settings.clone());
    let program = claude::find(settings.get(None, config::AGENT_PATH)?)?.ok_or_else(|| {
        Error::environment("Claude Code is not installed").hint(claude::INSTALL_HINT)
    })?;
    if depth >= MAX_DEPTH {
        return Err(Error::environment(format!(
            "{} starts git-pcc again, without end",
            program.display()
        ))
        .hint("name the real Claude Code with `git pcc config set --global agent.path FILE`"));
    }
    Ok(Process::attended(program).env(DEPTH, (depth + 1).to_string()))
}

/// The agent's status stands whatever happens here.
fn part(project: &Project, name: &SessionName, was_made_for_it: bool) {
    match start::leave(project, name, was_made_for_it) {
        Err(error) => output::warn(&format!("{name} stays as it is: {}", error.sentence())),
        Ok(ExitCleanup::NothingToSay) => {}
        Ok(ExitCleanup::Removed { is_resumable }) => {
            let resume =
                is_resumable.then(|| format!("; `git pcc start {name}` resumes its conversation"));
            output::note(format!(
                "Nothing changed in {name}, so its worktree was removed{}",
                resume.unwrap_or_default()
            ));
        }
        Ok(ExitCleanup::Stays { hidden_work, dirty_files, unmerged, target, session }) => {
            let work = [(unmerged, "unmerged commit"), (dirty_files, "uncommitted file")];
            let work: Vec<String> = work
                .iter()
                .filter(|(number, _)| *number > 0)
                .map(|(number, noun)| count(*number, noun))
                .collect();
            let with = if let Some(hidden_work) = hidden_work {
                format!(", with {hidden_work}")
            } else if work.is_empty() {
                String::new()
            } else {
                format!(", with {}", work.join(" and "))
            };
            let merge = session
                .checkout
                .branch
                .as_deref()
                .zip(target)
                .filter(|_| unmerged > 0 && dirty_files == 0)
                .map(|(branch, target)| {
                    format!("`git merge {}` on {} takes it in", quoted(branch), line(&target))
                });
            let last = if work.is_empty() {
                format!("`git pcc remove {name}` deletes it")
            } else {
                format!("`git pcc diff {name}` shows it")
            };
            let next: Vec<String> =
                [Some(format!("`git pcc start {name}` continues")), Some(last), merge]
                    .into_iter()
                    .flatten()
                    .collect();
            let place = line(&session.checkout.path.to_string_lossy());
            output::eprint(&format!(
                "{} stays in {place}{with}\n{} {}\n",
                paint(BOLD, name),
                paint(ACCENT, "Next:"),
                next.join("; ")
            ));
        }
    }
}

fn in_a_sandbox(
    project: Project,
    name: Option<&str>,
    base: Option<String>,
    args: Vec<OsString>,
    choices: RunOptions,
    out: Output,
) -> Result<ExitCode> {
    let (name, is_new) = start::name_for_a_sandbox(&project, name)?;
    let request = pcc_run::Request {
        name,
        base,
        ..super::sandbox::request(Task::Interactive(args), choices)
    };
    // Once the agent has the screen, our own lines go to the log alone.
    let feed = Live::new(Streams::Stderr).into_feed();
    let report =
        pcc_run::block_on(pcc_run::launch(project.clone(), request, &feed, |_: &RunReport| {
            feed.finish()
        }));
    feed.finish();
    let report = report?;
    let is_untouched = report.is_good()
        && report.end_commit.as_ref() == Some(&report.start_commit)
        && report.kept.is_empty();
    if is_untouched && is_new {
        part(&project, &report.name, true);
    } else {
        output::eprint(&summary(&report));
    }
    out.result(&serde_json::json!({ "runs": [&report] }), String::new);
    Ok(Exit::when(report.is_good()))
}
