//! Checked values and pure rules that every other module shares. Never does I/O.

pub mod claim;
mod clock;
pub mod config;
pub mod decode;
pub mod error;
mod event;
pub mod files;
pub mod glob;
mod ids;
pub mod invariants;
pub mod lines;
pub mod network;
pub mod process;
mod provider;
pub mod redact;
mod report;
pub mod retry;
pub mod sandbox_options;
pub mod sequence;
pub mod spelling;
pub mod terminal;
pub mod units;

pub use claim::{Claim, Clash};
pub use clock::Clock;
pub use event::{Entry, Event};
pub use ids::{Oid, RunId, SessionName, StoredPath, is_safe_relative_path};
pub use provider::{ProviderChoice, ProviderKind};
pub use report::{
    ChangedTest, Check, Commit, DiffStat, Flagged, Kept, KeptFiles, Leak, Outcome, Refused,
    RunReport, Setup, TestChange, lossy_path,
};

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

/// An enum's name in JSON.
pub fn name_of(value: impl serde::Serialize) -> String {
    serde_json::to_value(value)
        .ok()
        .and_then(|name| Some(name.as_str()?.to_owned()))
        .unwrap_or_default()
}

/// In hex. It is the same in every release, and no two lists of parts share one.
pub fn digest(parts: impl IntoIterator<Item: AsRef<[u8]>>) -> String {
    use sha2::Digest;
    let mut hasher = sha2::Sha256::new();
    for part in parts {
        hasher.update((part.as_ref().len() as u64).to_le_bytes());
        hasher.update(part);
    }
    hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect()
}
