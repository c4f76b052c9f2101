//! Defines the events of a run, as they are shown live and kept in the run's log.

use serde::{Deserialize, Serialize};

/// One thing that happened during a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    /// Information from git-pcc itself.
    Note {
        text: String,
    },
    Warning {
        text: String,
    },
    /// The agent's own words.
    Said {
        text: String,
    },
    /// The agent called a tool. `detail` is its main argument, such as a command or a path.
    Tool {
        name: String,
        detail: String,
    },
    ToolFailed {
        text: String,
    },
    /// What one of the agent's commands has printed. It is logged, and shown only on request.
    ToolOutput {
        text: String,
    },
    Stdout {
        text: String,
    },
    Stderr {
        text: String,
    },
    /// How far an upload has come, in bytes. It is shown, and never logged.
    Sending {
        what: String,
        sent: u64,
        total: u64,
    },
}

/// One line of a run's log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LogEntry {
    /// The time since the run started.
    pub elapsed_ms: u64,
    /// The run's cost so far, where it is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost_usd: Option<f64>,
    #[serde(flatten)]
    pub event: Event,
}
