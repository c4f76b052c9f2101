//! The reports that show a repository: status, diffs, reviews, snapshots and statistics. They change no branch and no session.

pub mod diff;
pub mod overview;
pub mod phase;
pub mod review;
pub mod show;
pub mod stats;
pub mod status;
