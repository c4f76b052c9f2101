//! The reports that show a repository and change nothing: status, diffs, snapshots and statistics.

pub mod diff;
pub mod overview;
pub mod show;
pub mod stats;
pub mod status;
