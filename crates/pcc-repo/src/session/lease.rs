//! Marks a checkout as in use for as long as this process, or the agent that it starts, is alive.

use pcc_core::Activity;
use pcc_core::error::{OrLog, Result};
use pcc_core::process::ProcessId;
use pcc_store::{AgentRecord, StateDir};

use crate::project::Project;
use crate::transaction::Transaction;

/// The record of an agent that keeps other commands from taking a worktree. Dropping the lease releases it.
pub struct WorktreeLease {
    state: StateDir,
    key: String,
    agent: AgentRecord,
}

impl WorktreeLease {
    /// Takes the lease for this process. The lock must have been held since the worktree was found to be free.
    pub fn take(project: &Project, worktree_id: &str, _: &Transaction) -> Result<Self> {
        let agent = AgentRecord {
            question: None,
            worktree: worktree_id.to_owned(),
            activity: Activity::Idle,
            process: None,
            liveness_process: ProcessId::current(),
            conversation: None,
            transcript: None,
        };
        let key = format!("seat-{}", uuid::Uuid::new_v4().simple());
        project.state.save_agent(&key, &agent)?;
        Ok(Self { state: project.state.clone(), key, agent })
    }

    /// Records the process of the agent that was started, so that the lease lasts for as long as that lives.
    pub fn give_to(&mut self, pid: u32) {
        self.agent.process = ProcessId::of(pid);
        // If this fails, the first record still holds the worktree.
        self.state.save_agent(&self.key, &self.agent).or_log("cannot record the agent's process");
    }
}

impl Drop for WorktreeLease {
    fn drop(&mut self) {
        self.agent.activity = Activity::Ended;
        if self.agent.process.is_none() || self.state.save_agent(&self.key, &self.agent).is_err() {
            self.state.delete_agent(&self.key);
        }
    }
}
