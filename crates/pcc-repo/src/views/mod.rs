//! The reports that show a repository: status, diffs, snapshots and statistics. They change no branch and no session.

pub mod diff;
pub mod overview;
pub mod phase;
pub mod show;
pub mod stats;
pub mod status;
