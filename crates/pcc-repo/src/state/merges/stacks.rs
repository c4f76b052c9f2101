//! Takes a stacked session off its parent once that is merged, and gives it the parent's target.

use pcc_core::error::Result;
use pcc_store::{LandingRecord, SessionMeta, Store};

use super::scan::{MergeScan, describe};
use crate::project::Project;
use crate::state::ahead_behind::AheadBehind;
use crate::state::sessions::Sessions;
use crate::state::tracked_branch::TrackedBranch;

/// A session and the merged parent that it has left, as positions among the branches of a [`MergeScan`].
pub struct Unstacked {
    session: usize,
    parent: usize,
}

/// Gives each session whose parent is merged the parent's target. The first `session_count` branches are those of
/// sessions. This changes only `tracked`, and [`Unstacked::record`] stores the change.
pub fn leave_merged_parents(
    tracked: &mut [TrackedBranch],
    ahead_behind: &[AheadBehind],
    session_count: usize,
) -> Vec<Unstacked> {
    let mut unstacked = Vec::new();
    for session in 0..session_count {
        let Some(parent_ref) = tracked[session].parent().map(str::to_owned) else { continue };
        let parent_branch = parent_ref.strip_prefix("refs/heads/");
        let merged_parent = tracked.iter().zip(ahead_behind).position(|(other, counts)| {
            counts.is_merged() && other.branch.as_deref() == parent_branch
        });
        let Some(parent) = merged_parent else { continue };

        tracked[session].target = tracked[parent].target.clone();
        tracked[session].is_stacked = tracked[parent].is_stacked;
        tracked[session].former_parents.push(parent_ref);
        unstacked.push(Unstacked { session, parent });
    }
    unstacked
}

impl Unstacked {
    /// Stores the session's new target.
    pub fn record(&self, project: &Project, sessions: &Sessions, scan: &MergeScan) -> Result<()> {
        let child = &scan.tracked[self.session];
        // The parent may have been rewritten before it landed. Only its reflog shows that the session holds its
        // earlier commits, and the reflog is deleted with the branch, so those commits get a record of their own.
        if let Some(branch) = &scan.tracked[self.parent].branch
            && let Some(landing) = &scan.ahead_behind[self.parent].landing
            && let Some(tip) = &child.tip
            && let Some(left_at) =
                child.left_parent_at(project, &format!("refs/heads/{branch}"), tip)
            && !project.repo.is_ancestor(&left_at, &landing.tip)?
        {
            let merge = describe(project, sessions, &scan.branches, branch, landing)?;
            let record = LandingRecord {
                how: merge.how,
                commit: merge.commit,
                remote_target: None,
                before: landing.replayed.as_ref().and_then(|replayed| replayed.before.clone()),
                was_rewritten: true,
            };
            Store::open(&project.state)?.add_landing(&left_at, &record)?;
        }
        let git_dir = &sessions.all[self.session].checkout.git_dir;
        SessionMeta::update(git_dir, |meta| meta.target = child.target.clone())
    }
}
