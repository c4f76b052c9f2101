//! Stops whatever is at work in a session, in a sandbox or on this machine, and keeps its work.

use pcc_core::error::Result;
use pcc_repo::backlog::StoredBacklog;
use pcc_repo::project::Project;
use pcc_repo::session::remove;
use pcc_repo::session::stop::{self, Stopped};
use pcc_repo::state::live_agents::LiveAgents;
use pcc_repo::state::runs;
use pcc_repo::state::sessions::Sessions;
use pcc_run::{EventSink, block_on, manage};

use crate::tasks;

/// Stops the session's run and its local agents, and cancels its task. The name may also be that of a task which has
/// not started.
pub fn stop(project: &Project, name: &str, events: &EventSink) -> Result<Stopped> {
    let sessions = Sessions::load(project)?;
    if sessions.lookup(project, name).is_none()
        && let Some(task) = tasks::cancel_if_unfinished(project, name, None)?
    {
        return Ok(Stopped { cancelled_task: Some(task.clone()), ..Stopped::nothing_in(task) });
    }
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
    stopped.cancelled_task = tasks::cancel_if_unfinished(project, name, Some(session))?;
    Ok(stopped)
}

/// Removes the named sessions, and cancels the named tasks that have no session yet.
pub fn remove_sessions_or_tasks(
    project: &Project,
    request: &remove::Request,
) -> Result<remove::Report> {
    let backlog = StoredBacklog::open(project)?;
    let waiting_task = |name: &str| {
        backlog.named(name).filter(|task| task.stage().is_open() && !task.has_started())
    };
    if !request.names.iter().any(|name| waiting_task(name).is_some()) {
        return remove::remove_sessions(project, request);
    }

    let sessions = Sessions::load(project)?;
    let is_a_task =
        |name: &String| waiting_task(name).is_some() && sessions.lookup(project, name).is_none();
    let (task_names, names): (Vec<_>, Vec<_>) = request.names.iter().cloned().partition(is_a_task);
    let mut report =
        remove::remove_sessions(project, &remove::Request { names: &names, ..*request })?;
    for name in task_names {
        report.cancelled_tasks.extend(if request.dry_run {
            waiting_task(&name).map(|task| task.spec.name.clone())
        } else {
            tasks::cancel_if_unfinished(project, &name, None)?
        });
    }
    Ok(report)
}

/// Returns whether the work of the stopped run, if there was one, has reached the repository.
pub fn has_saved_the_work(stopped: &Stopped) -> bool {
    stopped.run.as_ref().is_none_or(|run| run.outcome != pcc_core::Outcome::ImportFailed)
}
