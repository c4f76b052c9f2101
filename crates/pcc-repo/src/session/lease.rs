//! Marks a checkout as in use for as long as this process, or the agent that it starts, is alive.

use pcc_core::Activity;
use pcc_core::error::Result;
use pcc_core::process::ProcessId;
use pcc_store::{Agent, Lock, StateDir};

use crate::project::Project;

pub struct WorktreeLease {
    state: StateDir,
    key: String,
    agent: Agent,
}

impl WorktreeLease {
    /// The lock is held from the finding that the checkout is free until here.
    pub fn take(project: &Project, worktree_id: &str, _: &Lock) -> Result<Self> {
        let agent = Agent {
            worktree: worktree_id.to_owned(),
            activity: Activity::Idle,
            process: None,
            witness: ProcessId::current(),
            conversation: None,
            transcript: None,
        };
        let key = format!("seat-{}", uuid::Uuid::new_v4().simple());
        project.state.save_agent(&key, &agent)?;
        Ok(Self { state: project.state.clone(), key, agent })
    }

    pub fn give_to(&mut self, pid: u32) {
        self.agent.process = ProcessId::of(pid);
        // If this fails, the first record still holds the seat.
        let _ = self.state.save_agent(&self.key, &self.agent);
    }
}

impl Drop for WorktreeLease {
    fn drop(&mut self) {
        self.agent.activity = Activity::Ended;
        if self.agent.process.is_none() || self.state.save_agent(&self.key, &self.agent).is_err() {
            self.state.forget_agent(&self.key);
        }
    }
}
