//! Lists the repository's checkouts, tells what has changed in them, and updates their files and their indexes.

mod diff;
mod dirty;
mod edits;
mod filters;
mod fingerprint;
mod index;
mod lifecycle;
mod list;
mod patterns;
mod pinned_commands;
mod racy;
mod repair;
mod staged;
mod stat_check;
pub mod status;
mod submodules;
mod switch;

pub use edits::set_aside;
pub(crate) use edits::{addable_files, unused_name};
pub(crate) use fingerprint::timestamp_granularity;
pub use index::Unmerged;
pub(crate) use index::{IndexFlags, remove_files};
pub use list::Worktree;
pub use switch::{CheckoutTrees, TrackedTrees};
