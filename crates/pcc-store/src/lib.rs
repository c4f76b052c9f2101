//! Everything that git-pcc stores: all SQL, and its own files in the git directory and in the user's home folder.
//! No type of the database library leaves this crate.
//!
//! There are five places, and most modules add the methods for one subject to one of them:
//!
//! - [`StateDir`] is `pcc/` in a repository's git directory. It holds the locks, a [`RunDir`] for each unfinished run,
//!   with its [`mailbox`], and the files of `agents`, `edits` and `cache`. Its clock dates what is stored there.
//! - [`Store`] is the SQLite database in that folder. Its tables are those of `sessions`, `runs`, `checks`, `claims`,
//!   `notifications`, `merges`, `landings` and `conflicts`.
//! - [`BacklogDir`] is `pcc-backlog/`, beside the state folder. It holds the [`Journal`] of the tasks.
//! - A worktree's own git directory holds [`session_meta`], [`answers`] and [`reviews`].
//! - [`UserDir`] is shared by all of a user's repositories. It holds approvals, ports, the [`ledger`] and [`usage`].
//!
//! `files`, `json`, `locks` and `sql_values` are the plumbing below those. `write_detector` notices files that are
//! written while their folder is being saved.

mod agents;
pub mod answers;
mod cache;
mod checks;
mod claims;
mod conflicts;
mod database;
mod edits;
mod files;
mod journal;
mod json;
mod landings;
pub mod ledger;
mod locks;
pub mod mailbox;
mod merges;
pub mod notifications;
pub mod reviews;
mod run_dir;
mod runs;
pub mod session_meta;
mod sessions;
mod sql_values;
mod state_dir;
pub mod usage;
mod user_dir;
mod write_detector;

pub use agents::{AgentRecord, Heartbeat};
pub use checks::{CheckList, OwnCheck, TargetTestsVerdict, VerdictKey};
pub use claims::ClaimRecord;
pub use conflicts::{CONFLICT_IS_OPEN, ConflictRecord};
pub use database::Store;
pub use edits::Edit;
pub use journal::{BacklogDir, Journal};
pub use landings::LandingRecord;
pub use locks::Lock;
pub use run_dir::RunDir;
pub use session_meta::{Absence, CreatedBy, SessionMeta};
pub use sessions::SessionRecord;
pub use state_dir::StateDir;
pub use user_dir::UserDir;
pub use write_detector::WriteDetector;
