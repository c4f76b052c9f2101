//! Stops whatever is at work in a session, in a sandbox or on this machine, and keeps its work.

use pcc_core::error::Result;
use pcc_repo::project::Project;
use pcc_repo::session::stop::{self, Stopped};
use pcc_repo::state::live_agents::LiveAgents;
use pcc_repo::state::runs;
use pcc_repo::state::sessions::Sessions;
use pcc_run::{EventSink, block_on, manage};

/// Stops the session's run and its local agents.
pub fn stop(project: &Project, name: &str, events: &EventSink) -> Result<Stopped> {
    let sessions = Sessions::load(project)?;
    let session = sessions.find(project, Some(name))?;

    let killed_run = match LiveAgents::load(project).unfinished_run(session) {
        Some(run) if run.state != runs::State::Ended => {
            block_on(manage::kill(project.clone(), run.report.id.as_str(), events)).map(Some)
        }
        _ => Ok(None),
    };

    // The local agents are stopped even if the run could not be.
    let mut stopped = stop::stop(project, session)?;
    stopped.run = killed_run?;
    Ok(stopped)
}

/// Returns whether the work of the stopped run, if there was one, has reached the repository.
pub fn has_saved_the_work(stopped: &Stopped) -> bool {
    stopped.run.as_ref().is_none_or(|run| run.outcome != pcc_core::Outcome::ImportFailed)
}
