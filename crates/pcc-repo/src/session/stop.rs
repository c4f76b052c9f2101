//! Ends a session's local agents, after saving its files. The worktree and the branch stay.

use std::time::Duration;

use pcc_core::error::{Error, Result};
use pcc_core::process::{ProcessId, wait_until};
use pcc_core::{RunReport, SessionName};
use pcc_store::Heartbeat;
use rustix::process::Signal;
use serde::Serialize;

use crate::oplog::{self, Kind};
use crate::project::Project;
use crate::state::live_agents::{LiveAgents, is_alive};
use crate::state::sessions::Session;

/// Claude Code needs well under a second.
const GRACE: Duration = Duration::from_secs(10);

#[derive(Serialize)]
pub struct Stopped {
    pub name: SessionName,
    /// The process ids of the agents that were ended.
    pub agents: Vec<u32>,
    /// The snapshot's place in the log.
    pub operation: Option<u64>,
    /// A sandbox run that was ended.
    pub run: Option<RunReport>,
    pub warnings: Vec<String>,
}

pub fn stop(project: &Project, session: &Session) -> Result<Stopped> {
    let presence = LiveAgents::load(project);
    let living: Vec<&Heartbeat> = presence.living(session).collect();
    let visible = living
        .iter()
        .filter_map(|it| it.agent.process.as_ref())
        .filter(|it| it.is_alive() == Some(true));
    let mut agents: Vec<&ProcessId> = visible.collect();
    agents.sort_by_key(|process| process.pid);
    agents.dedup();
    let mut stopped = Stopped {
        name: session.name.clone(),
        agents: agents.iter().map(|it| it.pid).collect(),
        operation: None,
        run: None,
        warnings: Vec::new(),
    };
    if living.is_empty() {
        return Ok(stopped);
    }
    // Stopping deletes nothing, so a runaway agent is stopped even if this fails.
    match oplog::take_snapshot(project, Kind::Stop, session) {
        Ok(entry) => stopped.operation = entry.map(|entry| entry.number),
        Err(error) => stopped.warnings.push(format!("no snapshot was taken: {}", error.sentence())),
    }
    for signal in [Signal::TERM, Signal::KILL] {
        agents.iter().for_each(|agent| agent.signal(signal));
        // After Ctrl-Z, neither it nor the `start` around it would do anything.
        let starts = living
            .iter()
            .filter(|it| it.agent.process.is_some())
            .filter_map(|it| it.agent.witness.as_ref());
        agents.iter().copied().chain(starts).for_each(|process| process.signal(Signal::CONT));
        wait_until(GRACE, || agents.iter().all(|agent| agent.is_alive() != Some(true)));
    }
    let is_seen = |it: &Heartbeat| {
        it.agent.process.iter().chain(&it.agent.witness).any(|it| it.is_alive() == Some(true))
    };
    if !agents.is_empty() {
        // The `start` around each has its own tidying to do.
        wait_until(GRACE, || !living.iter().any(|it| is_seen(it)));
    }
    for unseen in living.iter().filter(|it| is_alive(it) && !is_seen(it)) {
        project.state.forget_agent(&unseen.key);
        stopped.warnings.push(
            "an agent in another container cannot be stopped from here; it now counts as ended"
                .to_owned(),
        );
    }
    match living
        .iter()
        .find(|it| is_seen(it))
        .and_then(|it| it.agent.witness.as_ref())
        .filter(|_| agents.is_empty())
    {
        Some(holder) => Err(Error::environment(format!(
            "{} is in use by process {}, which is not known to be an agent",
            session.name, holder.pid
        ))
        .hint("wait for it, or end it yourself")),
        None => Ok(stopped),
    }
}
