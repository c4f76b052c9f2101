//! The operation log, which `undo` reads. It lives in the snapshot store, as `refs/pcc/ops/NUMBER/SESSION`: each ref is
//! a snapshot whose commit message describes it, so the log and the work that it names cannot come apart.
//!
//! Only a [`crate::transaction::Transaction`] adds or deletes entries.
//!
//! | Module | Job |
//! |---|---|
//! | `format` | what an entry holds, and how its commit is written |
//! | `refs` | the names of the entries' refs |
//! | `capture` | describing a session as it is, for a new entry |
//! | `read` | loading entries, and finding those that have expired or have been undone |
//! | `report` | what `git pcc log` shows |
//! | `other_branches` | the branches of a stack that an undo moves too |
//! | [`snapshots`], [`checkpoints`] | opening the snapshot store; the checkpoints of runs, which it also holds |

mod capture;
pub mod checkpoints;
mod format;
pub(crate) mod lfs;
pub(crate) mod other_branches;
mod read;
mod refs;
mod report;
pub mod snapshots;

pub(crate) use capture::capture_files;
pub use capture::{capture_with_git_state, max_file_size};
pub use format::{
    BranchMove, Entry, Kind, Record, Removal, SavedGitState, SessionState, to_stored_paths,
};
pub(crate) use read::entries_matching;
pub use read::{entries, expired, expiry_cutoff, is_undone, retention_period, with_commits_of};
pub(crate) use refs::{REFS, operation_number_of};
pub use refs::{landing_reference, session_reference};
pub use report::{LogLine, log};
