//! The states in which a local agent can be.

use serde::{Deserialize, Serialize};

/// What a local agent is doing. The variants are in order of urgency, and of several agents in one worktree, the most
/// urgent is shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    Ended,
    /// The agent has finished its turn, and waits for a prompt.
    Idle,
    Working,
    /// The agent waits for a permission or an answer.
    NeedsYou,
}
