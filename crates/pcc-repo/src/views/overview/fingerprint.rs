//! Tells whether the overview is worth loading again. It starts no process, and opens no database.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::oplog::checkpoints;
use crate::project::Project;
use crate::state::live_agents::LiveAgents;
use crate::state::sessions::Session;

/// Two hashes of the repository's state, which are cheap enough to take every second.
#[derive(Clone, Copy, PartialEq)]
pub struct Fingerprint {
    /// This changes when an agent or a run begins, ends or changes its state.
    pub states: u64,
    /// This changes when anything else happens, except for an edit that no agent made.
    pub work: u64,
}

impl Fingerprint {
    pub(super) fn take(project: &Project, sessions: &[Session]) -> Self {
        let live_agents = LiveAgents::load(project);
        let mut states = DefaultHasher::new();
        let mut work = DefaultHasher::new();

        for session in sessions {
            let run = live_agents.unfinished_run(session);
            live_agents.activity(session).map(|activity| activity as u8).hash(&mut states);
            run.map(|run| run.state as u8).hash(&mut states);

            for heartbeat in live_agents.heartbeats(session) {
                heartbeat.at.hash(&mut work);
            }
            run.and_then(|run| run.report.cost_usd).map(f64::to_bits).hash(&mut work);
            let dir = run.map(|run| project.state.run_dir(&run.report.id));
            dir.as_ref().and_then(checkpoints::latest).hash(&mut work);
        }

        project.repo.hash_branch_and_index_times(&mut work);
        project.state.last_database_write().hash(&mut work);
        let backlog = project.state.backlog_dir();
        backlog.journal_size().hash(&mut work);
        backlog.live_owners().len().hash(&mut states);
        Self { states: states.finish(), work: work.finish() }
    }
}
