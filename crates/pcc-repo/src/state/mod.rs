//! What is true of a repository at one moment: its sessions, their agents and runs, and how their branches stand.

pub mod agent_sessions;
pub mod ahead_behind;
pub mod blocked;
pub mod live_agents;
pub mod manifest;
pub mod merges;
pub mod own_check;
pub mod own_work;
pub mod prompts;
pub mod pull_requests;
mod repo_state;
pub mod run_folder;
pub mod runs;
mod session_cache;
pub mod sessions;
pub mod tracked_branch;
pub mod work_state;

pub use repo_state::{RepoState, SessionView};
pub use session_cache::{SessionBranches, SessionCache};
