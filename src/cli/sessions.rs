//! `git pcc new`, `git pcc path` and `git pcc stop`.

use std::path::Path;
use std::process::ExitCode;

use pcc_core::error::Result;
use pcc_core::{Outcome, SessionName, lossy_path, units};
use pcc_repo::project::Project;
use pcc_repo::session::create;
use pcc_repo::state::live_agents::LiveAgents;
use pcc_repo::state::runs::State;
use pcc_repo::state::sessions::Sessions;
use pcc_run::manage;
use serde_json::json;

use super::Exit;
use super::args::{Named, NewArgs};
use super::output::{self, Output};
use super::sandbox::with_feed;
use super::summary::summary;

pub fn new(dir: &Path, args: &NewArgs, out: Output) -> Result<ExitCode> {
    let name = SessionName::parse(&args.name)?;
    let project = Project::open(dir)?;
    output::warn_all(&project.settings.warnings());
    let made = create::new(&project, name, args.base.as_deref(), &output::note)?;
    if made.copied_files > 0 {
        output::note(format!("Copied {}", units::count(made.copied_files, "file")));
    }
    made.problems.iter().for_each(|problem| _ = output::eprint(&output::describe(problem)));
    if out.json {
        output::print_json(&made, true)
    } else {
        output::print_path(&made.path)
    };
    Ok(Exit::when(made.problems.is_empty()))
}

pub fn path(dir: &Path, args: &Named, out: Output) -> Result<ExitCode> {
    let project = Project::open(dir)?;
    let roster = Sessions::load(&project)?;
    let session = roster.find(&project, args.name.as_deref())?;
    session.require_folder(&project)?;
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
    let roster = Sessions::load(&project)?;
    let session = roster.find(&project, Some(name))?;
    let presence = LiveAgents::load(&project);
    let run = presence.run(session).filter(|run| run.state != State::Ended);
    let run = run.map(|run| {
        with_feed(async |feed| manage::kill(project.clone(), run.report.id.as_str(), feed).await)
    });
    let mut stopped = pcc_repo::session::stop::stop(&project, session)?;
    stopped.run = run.transpose()?;
    output::warn_all(&stopped.warnings);
    out.result(&stopped, || {
        let name = &stopped.name;
        let agents = units::count(stopped.agents.len(), "agent");
        let local = (!stopped.agents.is_empty()).then(|| {
            format!(
                "Stopped {agents} in {name}. Its work is kept; `git pcc start {name}` continues.\n"
            )
        });
        let text: String = stopped.run.iter().map(summary).chain(local).collect();
        if text.is_empty() { format!("Nothing is running in {name}\n") } else { text }
    });
    Ok(Exit::when(stopped.run.is_none_or(|run| run.outcome != Outcome::ImportFailed)))
}
