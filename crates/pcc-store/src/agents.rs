//! What each local agent is doing. These are files rather than rows, so that a hook never waits for
//! the database. A file's time of change is its agent's heartbeat.

use std::fs;
use std::path::PathBuf;

use jiff::Timestamp;
use pcc_core::error::{Context, Result};
use pcc_core::files;
use pcc_core::files::create_private;
use pcc_core::process::ProcessId;
use pcc_core::{Activity, StoredPath};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::dirs::stems;
use crate::{StateDir, json};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Agent {
    /// Git's id for the worktree; empty for the main checkout.
    pub worktree: String,
    pub activity: Activity,
    /// Claude Code itself, which `stop` may signal.
    pub process: Option<ProcessId>,
    /// The `start` around it, or where the agent is not known, another process that shows the worktree to be in use.
    pub witness: Option<ProcessId>,
    pub conversation: Option<String>,
    pub transcript: Option<StoredPath>,
}

pub struct Heartbeat {
    pub key: String,
    pub agent: Agent,
    pub at: Timestamp,
}

impl StateDir {
    fn agent_file(&self, key: &str) -> PathBuf {
        self.join("agents").join(format!("{key}.json"))
    }

    /// `key` must be safe as a file name.
    pub fn save_agent(&self, key: &str, agent: &Agent) -> Result<()> {
        create_private(&self.join("agents"))?;
        json::save(&self.agent_file(key), agent)
    }

    pub fn agent(&self, key: &str) -> Option<Agent> {
        json::load(&self.agent_file(key)).ok()?
    }

    /// Much quicker than saving it again: replacing a file makes ext4 write it out.
    pub fn beat(&self, key: &str) -> Result<()> {
        json::touch(&self.agent_file(key)).on_path("write", &self.agent_file(key))
    }

    pub fn forget_agent(&self, key: &str) {
        let _ = fs::remove_file(self.agent_file(key));
    }

    pub fn agents(&self) -> Vec<Heartbeat> {
        let sighting = |key: String| {
            let path = self.agent_file(&key);
            Some(Heartbeat { agent: json::load(&path).ok()??, at: files::modified(&path)?, key })
        };
        stems(&self.join("agents"), ".json").into_iter().filter_map(sighting).collect()
    }

    fn cost_file(&self, conversation: &str) -> PathBuf {
        self.join("agents").join(format!("{conversation}.cost"))
    }

    pub fn cost<T: DeserializeOwned>(&self, conversation: &str) -> Option<T> {
        json::load(&self.cost_file(conversation)).ok()?
    }

    pub fn save_cost(&self, conversation: &str, tally: &impl Serialize) -> Result<()> {
        json::save(&self.cost_file(conversation), tally)
    }

    pub fn forget_cost(&self, conversation: &str) {
        let _ = fs::remove_file(self.cost_file(conversation));
    }
}
