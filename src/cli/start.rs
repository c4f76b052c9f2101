//! `git pcc start`. It is used in place of `claude`, so stdout and the exit status are the agent's alone.

use std::path::Path;
use std::process::ExitCode;

use pcc_agent::{arguments, claude};
use pcc_core::error::{Error, Result};
use pcc_core::process::{Process, env_var};
use pcc_core::terminal::escape_line;
use pcc_core::units::count_noun;
use pcc_core::{SessionName, config};
use pcc_repo::project::Project;
use pcc_repo::session::start::{self, ExitCleanup};
use pcc_run::RunOptions;
use pcc_workflow::interactive;

use super::Exit;
use super::args::StartArgs;
use super::output::{self, ACCENT, BOLD, Output, paint, quoted};
use super::sandbox::with_events;
use super::summary::summary;

/// The variable that counts how often git-pcc has started what it took for Claude Code, and has been started by that
/// in turn.
const DEPTH_VARIABLE: &str = "PCC_START_DEPTH";
const MAX_DEPTH: u32 = 5;

pub fn start(dir: &Path, args: StartArgs, out: Output) -> Result<ExitCode> {
    let StartArgs { name, base, sandbox, trust, args: agent_args, options } = args;
    let options = options.into_run_options()?;
    if sandbox {
        let tools = crate::mcp::serve_sandbox;
        let request = interactive::Request { name, base, agent_args, options, tools };
        return start_in_sandbox(&Project::open(dir)?, request, out);
    }
    if options != RunOptions::default() || arguments::has_flag(&agent_args, &["--sandbox"]) {
        return Err(Error::usage("that asks for a sandbox, and this would run without one")
            .hint("use `git pcc start --sandbox [NAME] -- ARGS`"));
    }

    // Unless a session is asked for, Claude Code must start wherever `claude` alone would.
    let wants_session = name.is_some() || base.is_some();
    let project = if wants_session {
        Some(Project::open(dir)?)
    } else {
        Project::around(dir).unwrap_or(None)
    };
    let agent = agent_process(project.as_ref())?;
    let project = match project {
        Some(project) if arguments::starts_a_session(&agent_args) => project,
        _ if wants_session => {
            return Err(Error::usage(
                "those arguments do not start Claude Code in the session's folder",
            )
            .hint("leave out the session's name"));
        }
        _ => return Err(agent.args(agent_args).current_dir(dir).exec()),
    };
    if let Err(error) = project.state.create()
        && !wants_session
    {
        output::warn(&format!("this agent gets no session: {}", error.with_next_step()));
        return Err(agent.args(agent_args).current_dir(dir).exec());
    }

    let request =
        start::Request { name: name.as_deref(), base: base.as_deref(), trust, args: &agent_args };
    start_on_host(&project, agent, &request)
}

fn start_on_host(project: &Project, agent: Process, request: &start::Request) -> Result<ExitCode> {
    output::warn_all(&project.settings.warnings());
    let start::LaunchSpec { name, cwd, args, env, mut lease } =
        start::prepare_launch(project, request, &output::note)?;
    let status =
        agent.args(args).envs(&env).current_dir(&cwd).run_on_terminal(|pid| lease.give_to(pid));
    drop(lease);

    if status.as_ref().is_ok_and(|status| i32::from(*status) == 128 + libc::SIGKILL) {
        output::warn("Claude Code was killed");
    }
    show_cleanup(&name, start::clean_up_after_exit(project, &name, false));
    status.map(ExitCode::from)
}

fn start_in_sandbox(
    project: &Project,
    request: interactive::Request,
    out: Output,
) -> Result<ExitCode> {
    let report = with_events(|events| interactive::run_in_sandbox(project, request, events))?;
    match report.cleanup {
        Some(cleanup) => show_cleanup(&report.run.name, cleanup),
        None => {
            output::eprint(&summary(&report.run));
        }
    }
    out.result(&serde_json::json!({ "runs": [&report.run] }), String::new);
    Ok(Exit::when(report.run.is_ok_so_far()))
}

/// Finds Claude Code, and refuses a program that turns out to be git-pcc again.
fn agent_process(project: Option<&Project>) -> Result<Process> {
    let settings = project.map_or_else(Project::user_settings, |project| project.settings.clone());
    let program =
        claude::find(settings.explicit_value(None, config::AGENT_PATH)?)?.ok_or_else(|| {
            Error::environment("Claude Code is not installed").hint(claude::INSTALL_HINT)
        })?;

    let depth = env_var(DEPTH_VARIABLE).and_then(|depth| depth.parse().ok()).unwrap_or(0);
    if depth >= MAX_DEPTH {
        return Err(Error::environment(format!(
            "{} starts git-pcc again, without end",
            program.display()
        ))
        .hint("name the real Claude Code with `git pcc config set --global agent.path FILE`"));
    }
    Ok(Process::interactive(program).env(DEPTH_VARIABLE, (depth + 1).to_string()))
}

/// Says what became of the session. A failure is only a warning, since the exit status is the agent's.
fn show_cleanup(name: &SessionName, cleanup: Result<ExitCleanup>) {
    match cleanup {
        Err(error) => output::warn(&format!("{name} stays as it is: {}", error.with_next_step())),
        Ok(ExitCleanup::NothingToReport) => {}
        Ok(ExitCleanup::Removed { is_resumable }) => {
            let mut text = format!("Nothing changed in {name}, so its worktree was removed");
            if is_resumable {
                text += &format!("; `git pcc start {name}` resumes its conversation");
            }
            output::note(text);
        }
        Ok(ExitCleanup::Stays { hidden_work, dirty_files, unmerged, target, session }) => {
            let mut work = Vec::new();
            if unmerged > 0 {
                work.push(count_noun(unmerged, "unmerged commit"));
            }
            if dirty_files > 0 {
                work.push(count_noun(dirty_files, "uncommitted file"));
            }
            let with_work = match hidden_work {
                Some(hidden_work) => format!(", with {hidden_work}"),
                None if work.is_empty() => String::new(),
                None => format!(", with {}", work.join(" and ")),
            };

            let mut next_steps = vec![format!("`git pcc start {name}` continues")];
            if work.is_empty() {
                next_steps.push(format!("`git pcc remove {name}` deletes it"));
            } else {
                next_steps.push(format!("`git pcc diff {name}` shows it"));
            }
            if let (Some(branch), Some(target)) = (&session.checkout.branch, &target)
                && unmerged > 0
                && dirty_files == 0
            {
                next_steps.push(format!(
                    "`git merge {}` on {} merges it",
                    quoted(branch),
                    escape_line(target)
                ));
            }

            output::eprint(&format!(
                "{} stays in {}{with_work}\n{} {}\n",
                paint(BOLD, name),
                escape_line(&session.checkout.path.to_string_lossy()),
                paint(ACCENT, "Next:"),
                next_steps.join("; ")
            ));
        }
    }
}
