//! Checked values and pure rules that every other module shares. Never does I/O.

pub mod decode;
mod event;
mod ids;
pub mod lines;
pub mod network;
mod report;
pub mod sequence;
pub mod terminal;
pub mod units;

pub use event::{Entry, Event};
pub use ids::{Oid, RunId, SessionName, StoredPath, is_safe_relative_path};
pub use report::{Commit, DiffStat, Flagged, Kept, Outcome, Refused, RunReport, lossy_path};

/// Who commits in a sandbox.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Identity {
    pub name: String,
    pub email: String,
}

/// What a local agent is doing. Of several in one worktree, the greatest is shown.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    Ended,
    Idle,
    Working,
    NeedsYou,
}
