//! What this crate needs to know about merging lines. The merge itself is the caller's, so that this crate does not
//! depend on the merge crate and its grammars.

use pcc_core::process::Process;

use crate::command::GitCommand;

/// A function that merges the base, ours and theirs by lines, and returns `None` if it cannot.
pub type LineMerger = fn([&[u8]; 3]) -> Option<Vec<u8>>;

/// Returns `merge.conflictStyle`, as it applies in the current folder.
pub fn conflict_style() -> Option<String> {
    GitCommand::new(Process::new("git"), &["config", "--get", "merge.conflictStyle"]).text().ok()
}
