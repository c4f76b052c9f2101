//! The merges that have been noticed and stored in the database. `coordination::merges` stores them.

use jiff::Timestamp;
use pcc_core::error::Result;
use pcc_core::{BranchName, Oid, SessionName};
use pcc_git::Branches;
use pcc_store::Store;
use serde::{Deserialize, Serialize};

use super::replay::MergeMethod;
use crate::project::Project;
use crate::state::ahead_behind::Landing;
use crate::state::sessions::Sessions;

/// A branch's merge into its target. It is stored, so fields are only ever added.
#[derive(Clone, Serialize, Deserialize)]
pub struct Merge {
    pub branch: BranchName,
    pub session: Option<SessionName>,
    pub target: BranchName,
    pub how: MergeMethod,
    /// The branch's commit that was merged.
    pub tip: Oid,
    /// The target's commit that merged it.
    pub commit: Oid,
    pub detected_at: Timestamp,
}

/// A stored merge. Later events have greater ids.
#[derive(Clone, Serialize)]
pub struct Event {
    pub id: i64,
    #[serde(flatten)]
    pub merge: Merge,
}

impl Merge {
    /// Describes a landing that a scan has found.
    pub fn describe(
        project: &Project,
        sessions: &Sessions,
        branches: &Branches,
        branch: &BranchName,
        landing: &Landing,
    ) -> Result<Self> {
        let (how, commit) = if let Some(landed) = &landing.replayed {
            (landed.how, landed.commit.clone())
        } else if let Some(target_tip) = branches.tip(&landing.on)
            && let Some(commit) = project.repo.merge_commit_of(&landing.tip, target_tip)?
        {
            (MergeMethod::MergeCommit, commit)
        } else {
            (MergeMethod::FastForward, landing.tip.clone())
        };
        Ok(Self {
            branch: branch.to_owned(),
            session: sessions.on_branch(branch).map(|session| session.name.clone()),
            target: BranchName::from_short(landing.on.short()),
            how,
            tip: landing.tip.clone(),
            commit,
            detected_at: project.now(),
        })
    }

    /// Returns false once its target has been moved back past it.
    pub fn is_still_there(&self, project: &Project, branches: &Branches) -> bool {
        branches
            .local_or_remote_tip(&self.target)
            .is_none_or(|tip| project.repo.is_ancestor(&self.commit, tip).unwrap_or(false))
    }
}

/// Returns all stored merges, oldest first.
pub fn stored(project: &Project) -> Result<Vec<Event>> {
    let Some(store) = Store::open_existing(&project.state)? else { return Ok(Vec::new()) };
    Ok(store.merges()?.into_iter().map(|(id, merge)| Event { id, merge }).collect())
}
