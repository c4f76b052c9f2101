//! Records what each local agent is doing. These are files rather than rows, so that a hook never waits for the
//! database. A file's modification time is its agent's heartbeat.

use std::path::PathBuf;

use jiff::Timestamp;
use pcc_core::error::{Context, Result};
use pcc_core::files::{create_private_dir, modified, remove_file_or_log};
use pcc_core::process::ProcessId;
use pcc_core::{Activity, StoredPath};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{StateDir, files, json};

/// The stored state of one agent that runs on the host.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AgentRecord {
    /// Git's id for the worktree. It is empty for the main checkout.
    pub worktree: String,
    pub activity: Activity,
    /// The process of Claude Code itself, which `stop` may signal.
    pub process: Option<ProcessId>,
    /// The `git pcc start` that runs the agent. Where the agent is not known, this is another process whose being alive
    /// shows that the worktree is in use.
    #[serde(rename = "witness")]
    pub liveness_process: Option<ProcessId>,
    pub conversation: Option<String>,
    pub transcript: Option<StoredPath>,
    /// What the agent waits for the user to answer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub question: Option<String>,
}

/// An agent's record, and the time of its last sign of life.
pub struct Heartbeat {
    /// The name under which the record was saved.
    pub key: String,
    pub agent: AgentRecord,
    pub at: Timestamp,
}

impl StateDir {
    fn agent_file(&self, key: &str) -> PathBuf {
        self.join("agents").join(format!("{key}.json"))
    }

    /// Writes an agent's record, which also counts as a heartbeat. `key` must be safe as a file name.
    pub fn save_agent(&self, key: &str, agent: &AgentRecord) -> Result<()> {
        create_private_dir(&self.join("agents"))?;
        json::save_dated(&self.agent_file(key), agent, self.clock().now())
    }

    pub fn agent(&self, key: &str) -> Option<AgentRecord> {
        json::load_if_valid(&self.agent_file(key))
    }

    /// Records that an agent is alive. This is much quicker than saving its record again, because replacing a file
    /// makes ext4 write it out.
    pub fn record_agent_heartbeat(&self, key: &str) -> Result<()> {
        let path = self.agent_file(key);
        files::touch(&path, self.clock().now()).on_path("write", &path)
    }

    pub fn delete_agent(&self, key: &str) {
        remove_file_or_log(&self.agent_file(key));
    }

    /// Lists every agent that has a readable record.
    pub fn agent_heartbeats(&self) -> Vec<Heartbeat> {
        let read_heartbeat = |key: String| {
            let path = self.agent_file(&key);
            Some(Heartbeat { agent: json::load_if_valid(&path)?, at: modified(&path)?, key })
        };
        let keys = files::names_without_suffix(&self.join("agents"), ".json");
        keys.into_iter().filter_map(read_heartbeat).collect()
    }

    fn cost_file(&self, conversation: &str) -> PathBuf {
        self.join("agents").join(format!("{conversation}.cost"))
    }

    /// Reads what a conversation has cost, as far as its transcript has been priced.
    pub fn conversation_cost<T: DeserializeOwned>(&self, conversation: &str) -> Option<T> {
        json::load_if_valid(&self.cost_file(conversation))
    }

    pub fn save_conversation_cost(&self, conversation: &str, tally: &impl Serialize) -> Result<()> {
        json::save(&self.cost_file(conversation), tally)
    }

    pub fn delete_conversation_cost(&self, conversation: &str) {
        remove_file_or_log(&self.cost_file(conversation));
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use pcc_core::Clock;

    use super::*;

    #[test]
    fn a_heartbeat_has_the_time_of_the_state_folders_clock() {
        let dir = tempfile::tempdir().unwrap();
        let clock = Clock::stopped_at("2020-01-01T00:00:00Z".parse().unwrap());
        let state = StateDir::of(dir.path()).with_clock(clock.clone());
        let agent: AgentRecord =
            serde_json::from_str(r#"{"worktree":"a","activity":"idle"}"#).unwrap();

        state.save_agent("key", &agent).unwrap();
        assert_eq!(state.agent_heartbeats()[0].at, clock.now());

        clock.advance(Duration::from_secs(90));
        state.record_agent_heartbeat("key").unwrap();
        assert_eq!(state.agent_heartbeats()[0].at, clock.now());
    }
}
