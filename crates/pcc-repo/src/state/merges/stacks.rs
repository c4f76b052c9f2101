//! Takes a stacked session off its parent once that is merged, and gives it the parent's target.

use pcc_core::error::Result;
use pcc_store::{LandingRecord, SessionMeta, Store};

use super::scan::{MergeScan, describe};
use crate::project::Project;
use crate::state::ahead_behind::AheadBehind;
use crate::state::sessions::Sessions;
use crate::state::tracked_branch::TrackedBranch;

/// The positions of a session and of the merged parent that it has left, among a survey's lines.
pub struct Unstacked {
    session: usize,
    parent: usize,
}

/// Changes the target of each of the first `sessions` lines that is stacked on a merged one.
pub fn leave_merged_parents(
    lines: &mut [TrackedBranch],
    standings: &[AheadBehind],
    sessions: usize,
) -> Vec<Unstacked> {
    let mut unstacked = Vec::new();
    for session in 0..sessions {
        let Some(name) = lines[session].parent().map(str::to_owned) else { continue };
        let is_it = |(line, standing): (&TrackedBranch, &AheadBehind)| {
            standing.is_merged() && line.branch.as_deref() == name.strip_prefix("refs/heads/")
        };
        let Some(parent) = lines.iter().zip(standings).position(is_it) else { continue };
        lines[session].target = lines[parent].target.clone();
        lines[session].is_stacked = lines[parent].is_stacked;
        lines[session].former_parents.push(name);
        unstacked.push(Unstacked { session, parent });
    }
    unstacked
}

impl Unstacked {
    pub fn record(&self, project: &Project, roster: &Sessions, survey: &MergeScan) -> Result<()> {
        let line = &survey.tracked[self.session];
        // The parent may have been repaired before it landed. Only its reflog shows that the session
        // holds its earlier commits, and that goes with its branch.
        if let Some(branch) = &survey.tracked[self.parent].branch
            && let Some(landing) = &survey.ahead_behind[self.parent].landing
            && let Some(tip) = &line.tip
            && let Some(left_at) =
                line.left_parent_at(project, &format!("refs/heads/{branch}"), tip)
            && !project.repo.is_ancestor(&left_at, &landing.tip)?
        {
            let merge = describe(project, roster, &survey.branches, branch, landing)?;
            let record = LandingRecord {
                how: merge.how,
                commit: merge.commit,
                remote_target: None,
                before: landing.replayed.as_ref().and_then(|it| it.before.clone()),
                was_rewritten: true,
            };
            Store::open(&project.state)?.add_landing(&left_at, &record)?;
        }
        let git_dir = &roster.all[self.session].checkout.git_dir;
        SessionMeta::update(git_dir, |origin| origin.target = line.target.clone())
    }
}
