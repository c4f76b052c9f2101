//! `git pcc new`, `path` and `stop`, which create a session, find its folder and stop its agent.

use std::path::Path;
use std::process::ExitCode;

use pcc_core::error::Result;
use pcc_core::{SessionName, lossy_path, units};
use pcc_repo::project::Project;
use pcc_repo::session::create;
use pcc_repo::session::stop::Stopped;
use pcc_repo::state::sessions::Sessions;
use pcc_workflow::stop;
use serde_json::json;

use super::Exit;
use super::args::{Named, NewArgs};
use super::output::{self, Output, Rendered};
use super::sandbox::with_events;
use super::summary::summary;

pub fn new(dir: &Path, args: &NewArgs, out: Output) -> Result<ExitCode> {
    let name = SessionName::parse(&args.name)?;
    let project = Project::open(dir)?;
    output::warn_all(&project.settings.warnings());
    let created = create::new(&project, name, args.base.as_deref(), &output::note)?;
    if created.copied_files > 0 {
        output::note(format!("Copied {}", units::count_noun(created.copied_files, "file")));
    }
    for problem in &created.problems {
        output::eprint(&output::describe(problem));
    }
    if out.json {
        output::print_json(&created, true)
    } else {
        output::print_path(&created.path)
    };
    Ok(Exit::when(created.problems.is_empty()))
}

pub fn path(dir: &Path, args: &Named, out: Output) -> Result<ExitCode> {
    let project = Project::open(dir)?;
    let sessions = Sessions::load(&project)?;
    let session = sessions.find(&project, args.name.as_deref())?;
    session.require_folder(&project)?;
    session.check_out_files(&project)?;
    let path = &session.checkout.path;
    if out.json {
        output::print_json(&json!({ "name": session.name, "worktree": lossy_path(path) }), true)
    } else {
        output::print_path(path)
    };
    Ok(Exit::when(true))
}

pub fn stop(dir: &Path, name: &str, out: Output) -> Result<ExitCode> {
    let project = Project::open(dir)?;
    let stopped = with_events(|events| stop::stop(&project, name, events))?;
    out.rendered(&stopped, render_stopped(&stopped));
    Ok(Exit::when(stop::has_saved_the_work(&stopped)))
}

pub fn render_stopped(stopped: &Stopped) -> Rendered {
    let name = &stopped.name;
    let mut text = stopped.run.as_ref().map(summary).unwrap_or_default();
    if !stopped.agents.is_empty() {
        let agents = units::count_noun(stopped.agents.len(), "agent");
        text += &format!(
            "Stopped {agents} in {name}. Its work is kept; `git pcc start {name}` continues.\n"
        );
    }
    if let Some(task) = &stopped.cancelled_task {
        text +=
            &format!("Cancelled the task {task}; `git pcc task retry {task}` takes it up again.\n");
    }
    if text.is_empty() {
        text = format!("Nothing is running in {name}\n");
    }
    Rendered { warnings: stopped.warnings.clone(), ..Rendered::new(text) }
}
