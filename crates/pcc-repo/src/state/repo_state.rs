//! The loaded model of a repository, which queries read.

use pcc_core::error::Result;
use pcc_core::{BranchName, RefName};
use pcc_git::Branches;

use super::ahead_behind::AheadBehind;
use super::live_agents::LiveAgents;
use super::merges::scan::MergeScan;
use super::sessions::{Session, Sessions};
use super::tracked_branch::TrackedBranch;
use crate::project::Project;

/// The sessions, agents, branches and merges of a repository at one moment.
///
/// A command loads it once and hands it to its queries. It never changes, and has no way to change the repository:
/// that takes a [`crate::transaction::Transaction`]. Even the merges that it has found are stored only by an explicit
/// call of [`crate::coordination::merges::record`].
pub struct RepoState {
    sessions: Sessions,
    agents: LiveAgents,
    scan: MergeScan,
}

/// One session, with what the [`RepoState`] knows of its branch.
#[derive(Clone, Copy)]
pub struct SessionView<'a> {
    pub session: &'a Session,
    pub branch: &'a TrackedBranch,
    pub ahead_behind: &'a AheadBehind,
}

impl RepoState {
    pub fn load(project: &Project) -> Result<Self> {
        Self::of_sessions(project, Sessions::load(project)?)
    }

    /// Loads the rest of the state, for a caller that has just listed the sessions.
    pub fn of_sessions(project: &Project, sessions: Sessions) -> Result<Self> {
        let scan = MergeScan::take(project, &sessions.all, None)?;
        Ok(Self { sessions, agents: LiveAgents::load(project), scan })
    }

    /// Does the same, and also scans a branch that no session need be on, against `target` or else its usual one.
    pub fn with_branch(
        project: &Project,
        sessions: Sessions,
        branch: &BranchName,
        target: Option<RefName>,
    ) -> Result<Self> {
        let scan = MergeScan::take(project, &sessions.all, Some((branch, target)))?;
        Ok(Self { sessions, agents: LiveAgents::load(project), scan })
    }

    pub fn sessions(&self) -> &Sessions {
        &self.sessions
    }

    pub fn agents(&self) -> &LiveAgents {
        &self.agents
    }

    pub fn branches(&self) -> &Branches {
        &self.scan.branches
    }

    /// Returns where every tracked branch stands. The sessions' branches come first, in the sessions' order.
    pub fn scan(&self) -> &MergeScan {
        &self.scan
    }

    /// Returns each session with its branch, the main checkout first and then by name.
    pub fn views(&self) -> impl Iterator<Item = SessionView<'_>> {
        self.sessions.all.iter().enumerate().map(|(index, session)| SessionView {
            session,
            branch: &self.scan.tracked[index],
            ahead_behind: &self.scan.ahead_behind[index],
        })
    }
}
