//! Takes a stacked session off its parent once that is merged, and gives it the parent's target.

use crate::state::ahead_behind::AheadBehind;
use crate::state::tracked_branch::TrackedBranch;

/// A session and the merged parent that it has left, as positions among the branches of a `MergeScan`.
pub struct Unstacked {
    pub session: usize,
    pub parent: usize,
}

/// Gives each session whose parent is merged the parent's target. The first `session_count` branches are those of
/// sessions. This changes only `tracked`, and `coordination::merges::record` stores the change.
pub fn leave_merged_parents(
    tracked: &mut [TrackedBranch],
    ahead_behind: &[AheadBehind],
    session_count: usize,
) -> Vec<Unstacked> {
    let mut unstacked = Vec::new();
    for session in 0..session_count {
        let Some(parent_ref) = tracked[session].parent().cloned() else { continue };
        let parent_branch = parent_ref.local_branch();
        let merged_parent = tracked
            .iter()
            .zip(ahead_behind)
            .position(|(other, counts)| counts.is_merged() && other.branch == parent_branch);
        let Some(parent) = merged_parent else { continue };

        tracked[session].target = tracked[parent].target.clone();
        tracked[session].is_stacked = tracked[parent].is_stacked;
        tracked[session].former_parents.push(parent_ref);
        unstacked.push(Unstacked { session, parent });
    }
    unstacked
}
