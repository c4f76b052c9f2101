//! Tells whether another look is worth its cost. Starts no process, and opens no database.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::oplog::checkpoints;
use crate::project::Project;
use crate::state::live_agents::LiveAgents;
use crate::state::sessions::Session;

#[derive(Clone, Copy, PartialEq)]
pub struct Pulse {
    /// Differs once an agent or a run has begun, ended or changed its state.
    pub states: u64,
    /// Differs once anything else has happened, but for an edit that no agent made.
    pub work: u64,
}

impl Pulse {
    pub(super) fn take(project: &Project, sessions: &[Session]) -> Self {
        let presence = LiveAgents::load(project);
        let [mut states, mut work] = [DefaultHasher::new(), DefaultHasher::new()];
        for session in sessions {
            let activity = presence.activity(session);
            let run = presence.run(session);
            (activity.map(|it| it as u8), run.map(|it| it.state as u8)).hash(&mut states);
            presence.heartbeats(session).for_each(|it| it.at.hash(&mut work));
            run.and_then(|it| it.report.cost_usd).map(f64::to_bits).hash(&mut work);
            let dir = run.map(|it| project.state.run_dir(&it.report.id));
            dir.as_ref().and_then(checkpoints::latest).hash(&mut work);
        }
        project.repo.hash_branch_and_index_times(&mut work);
        project.state.last_write().hash(&mut work);
        Self { states: states.finish(), work: work.finish() }
    }
}
