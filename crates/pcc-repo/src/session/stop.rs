//! Ends a session's local agents, after saving its files. The worktree and the branch stay.

use std::time::Duration;

use pcc_core::error::{Error, Result};
use pcc_core::process::{ProcessId, wait_until};
use pcc_core::{RunReport, SessionName};
use pcc_store::Heartbeat;
use rustix::process::Signal;
use serde::Serialize;

use crate::oplog::Kind;
use crate::project::Project;
use crate::state::live_agents::{LiveAgents, is_alive};
use crate::state::sessions::Session;
use crate::transaction::snapshot;

/// How long an agent gets to exit after each signal. Claude Code needs well under a second.
const EXIT_TIMEOUT: Duration = Duration::from_secs(10);

/// The report of `stop`.
#[derive(Serialize)]
pub struct Stopped {
    pub name: SessionName,
    /// The process ids of the agents that were ended.
    pub agents: Vec<u32>,
    /// The number of the snapshot in the operation log.
    pub operation: Option<u64>,
    /// A sandbox run that was ended.
    pub run: Option<RunReport>,
    /// The task that was cancelled, so that the backlog does not go on with it.
    pub cancelled_task: Option<SessionName>,
    pub warnings: Vec<String>,
}

impl Stopped {
    pub fn nothing_in(name: SessionName) -> Self {
        Self {
            name,
            agents: Vec::new(),
            operation: None,
            run: None,
            cancelled_task: None,
            warnings: Vec::new(),
        }
    }
}

/// Takes a snapshot of the session, and ends its local agents.
pub fn stop(project: &Project, session: &Session) -> Result<Stopped> {
    let live_agents = LiveAgents::load(project);
    let heartbeats: Vec<&Heartbeat> = live_agents.live_heartbeats(session).collect();
    let mut agents: Vec<&ProcessId> = heartbeats
        .iter()
        .filter_map(|heartbeat| heartbeat.agent.process.as_ref())
        .filter(|process| is_running(process))
        .collect();
    agents.sort_by_key(|process| process.pid);
    agents.dedup();
    let mut stopped = Stopped {
        agents: agents.iter().map(|process| process.pid).collect(),
        ..Stopped::nothing_in(session.name.clone())
    };
    if heartbeats.is_empty() {
        return Ok(stopped);
    }

    // Stopping deletes nothing, so a runaway agent is stopped even if the snapshot fails.
    match snapshot::take_snapshot(project, Kind::Stop, session) {
        Ok(entry) => stopped.operation = entry.map(|entry| entry.number),
        Err(error) => {
            stopped.warnings.push(format!("no snapshot was taken: {}", error.with_next_step()))
        }
    }
    terminate(&agents, &heartbeats);

    for heartbeat in &heartbeats {
        if is_alive(heartbeat) && !has_running_process(heartbeat) {
            project.state.delete_agent(&heartbeat.key);
            stopped.warnings.push(
                "an agent in another container cannot be stopped from here; it now counts as ended"
                    .to_owned(),
            );
        }
    }
    if agents.is_empty()
        && let Some(heartbeat) = heartbeats.iter().find(|heartbeat| has_running_process(heartbeat))
        && let Some(holder) = &heartbeat.agent.liveness_process
    {
        return Err(Error::environment(format!(
            "{} is in use by process {}, which is not known to be an agent",
            session.name, holder.pid
        ))
        .hint("wait for it, or end it yourself"));
    }
    Ok(stopped)
}

/// Asks the agents to exit, kills those that do not, and waits for the `git pcc start` that launched each.
fn terminate(agents: &[&ProcessId], heartbeats: &[&Heartbeat]) {
    let launchers: Vec<&ProcessId> = heartbeats
        .iter()
        .filter(|heartbeat| heartbeat.agent.process.is_some())
        .filter_map(|heartbeat| heartbeat.agent.liveness_process.as_ref())
        .collect();
    for signal in [Signal::TERM, Signal::KILL] {
        for agent in agents {
            agent.signal(signal);
        }
        // After Ctrl-Z, neither an agent nor its launcher acts until it is continued.
        for process in agents.iter().chain(&launchers) {
            process.signal(Signal::CONT);
        }
        wait_until(EXIT_TIMEOUT, || !agents.iter().any(|agent| is_running(agent)));
    }
    if !agents.is_empty() {
        // Each launcher cleans up its session before it exits.
        wait_until(EXIT_TIMEOUT, || {
            !heartbeats.iter().any(|heartbeat| has_running_process(heartbeat))
        });
    }
}

/// Whether a process can be seen from here, and is alive. One in another container cannot be seen.
fn is_running(process: &ProcessId) -> bool {
    process.is_alive() == Some(true)
}

fn has_running_process(heartbeat: &Heartbeat) -> bool {
    heartbeat.agent.process.iter().chain(&heartbeat.agent.liveness_process).any(is_running)
}
