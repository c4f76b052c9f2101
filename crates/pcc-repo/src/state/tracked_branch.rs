//! Describes a branch that git-pcc follows: where it is, where it began, and which target its work is meant for.

use std::path::Path;

use pcc_core::error::Result;
use pcc_core::{BranchName, Oid, RefName};
use pcc_git::{Branches, ReflogEntry, ReflogSummary};
use pcc_store::Store;

use super::sessions::{Session, Sessions};
use crate::project::Project;

/// A session's branch, or another branch that is watched for merges.
pub struct TrackedBranch {
    /// Its short name, or `None` for a detached HEAD.
    pub branch: Option<BranchName>,
    pub tip: Option<Oid>,
    /// The full name of the branch that its work is meant for.
    pub target: Option<RefName>,
    /// Whether the target is another session's branch.
    pub is_stacked: bool,
    /// The branches of merged sessions that it was stacked on, for as long as its new target has not been recorded.
    pub former_parents: Vec<RefName>,
    /// The commit that it began at, if that is known.
    pub base: Option<Oid>,
    /// The commits that it was made at, rebased onto or first checked out at. They are not its own work.
    pub fork_points: Vec<Oid>,
    /// Where the branch stood when the session switched to it, if it is not the session's own branch.
    pub taken_over_at: Option<Oid>,
    pub reflog: ReflogSummary,
}

/// Returns the full name of the branch that a session's work is meant for.
pub fn target(project: &Project, branches: &Branches, session: &Session) -> Option<RefName> {
    let branch = session.checkout.branch.as_ref();
    resolve_target(project, branches, branch, recorded_target(project, session).as_ref()).name
}

/// Returns the target that was stored for a session, which may since have been renamed or deleted.
fn recorded_target(project: &Project, session: &Session) -> Option<RefName> {
    if let Some(target) = session.meta.as_ref().and_then(|meta| meta.target.clone()) {
        return Some(target);
    }
    // The database may know the target of a `pcc/` branch whose worktree git-pcc did not make.
    if session.was_created_by_git_pcc() || session.own_branch().is_none() {
        return None;
    }
    let Ok(Some(store)) = Store::open_existing(&project.state) else { return None };
    let Ok(Some(record)) = store.session(&session.name) else { return None };
    record.target
}

/// The branch that another branch's work is meant for.
struct Target {
    /// Its full name.
    name: Option<RefName>,
    is_session_branch: bool,
}

/// Returns the recorded target of a branch under its present name, or else the default branch.
fn resolve_target(
    project: &Project,
    branches: &Branches,
    branch: Option<&BranchName>,
    recorded: Option<&RefName>,
) -> Target {
    let is_session_branch = |name: &RefName| branches.name_on_remote(name).is_session_branch();
    let present_name = match recorded {
        // A session is not meant for its own pushed copy.
        Some(name) if is_session_branch(name) && Some(&branches.name_on_remote(name)) == branch => {
            None
        }
        Some(name) if branches.tip(name).is_some() => Some(name.to_owned()),
        Some(name) => project.repo.renamed_to(name),
        None => None,
    };
    let is_stacked = present_name.is_some() && recorded.is_some_and(is_session_branch);
    match present_name.or(branches.default.clone()) {
        // A branch that would be its own target is meant for its upstream.
        Some(name) if is_same_branch(branch, &name) => {
            Target { name: branches.counterpart(&name), is_session_branch: false }
        }
        name => Target { name, is_session_branch: is_stacked },
    }
}

/// Whether a short name and a full name are those of one local branch.
fn is_same_branch(short_name: Option<&BranchName>, full_name: &RefName) -> bool {
    short_name.is_some() && full_name.local_branch().as_ref() == short_name
}

/// Returns the commit of a session's branch, or else its HEAD. During a rebase HEAD may be anywhere, while the branch
/// still has the work.
pub fn tip<'a>(branches: &'a Branches, session: &'a Session) -> Option<&'a Oid> {
    let of_branch = session.checkout.branch.as_ref().and_then(|branch| branches.local_tip(branch));
    of_branch.or(session.checkout.head.as_ref())
}

/// Summarizes a branch's reflog. A branch that follows a remote's of the same name began with that one's work, which is
/// its own, so the commit that it was made at does not count as its start.
fn summarize_reflog(
    project: &Project,
    branches: &Branches,
    git_dir: &Path,
    branch: Option<&BranchName>,
) -> ReflogSummary {
    let follows_a_remote =
        branch.is_some_and(|name| branches.counterpart(&name.to_ref()).is_some());
    match project.repo.reflog_summary(git_dir, branch) {
        ReflogSummary::NothingCommitted { .. } if follows_a_remote => {
            ReflogSummary::NothingCommitted { made_at: None }
        }
        summary => summary,
    }
}

impl TrackedBranch {
    /// Describes the branch that a session has checked out.
    pub fn for_session(project: &Project, branches: &Branches, session: &Session) -> Self {
        let branch = session.checkout.branch.as_ref();
        let meta = session.meta.as_ref();
        let recorded_target = recorded_target(project, session);
        let target = resolve_target(project, branches, branch, recorded_target.as_ref());

        let taken_over_at = match branch {
            Some(other) if session.was_created_by_git_pcc() && session.own_branch().is_none() => {
                project.repo.first_checked_out_at(&session.checkout.git_dir, other)
            }
            _ => None,
        };
        let mut fork_points = meta.map(|meta| meta.fork_points.clone()).unwrap_or_default();
        fork_points.extend(taken_over_at.clone());

        Self {
            branch: branch.cloned(),
            tip: tip(branches, session).cloned(),
            target: target.name,
            is_stacked: target.is_session_branch,
            former_parents: Vec::new(),
            base: meta.and_then(|meta| meta.base.clone()),
            fork_points,
            taken_over_at,
            reflog: summarize_reflog(project, branches, &session.checkout.git_dir, branch),
        }
    }

    /// Describes a branch that no session is on. It may be a remote's, or have been deleted.
    pub fn for_branch(
        project: &Project,
        branches: &Branches,
        branch: &BranchName,
        tip: Option<Oid>,
        recorded_target: Option<&RefName>,
    ) -> Self {
        let target = resolve_target(project, branches, Some(branch), recorded_target);
        let reflog = if branches.local_tip(branch).is_some() {
            summarize_reflog(project, branches, project.repo.common_dir(), Some(branch))
        } else {
            ReflogSummary::Unknown
        };
        Self {
            branch: Some(branch.to_owned()),
            tip,
            target: target.name,
            is_stacked: target.is_session_branch,
            former_parents: Vec::new(),
            base: None,
            fork_points: Vec::new(),
            taken_over_at: None,
            reflog,
        }
    }

    /// Whether it is still at the commit at which it was created.
    pub fn is_where_it_began(&self) -> bool {
        self.tip == self.base
            || matches!(&self.reflog, ReflogSummary::NothingCommitted { made_at } if *made_at == self.tip)
    }

    /// Whether it is the branch that the others are meant for, and its target is only its own upstream.
    pub fn is_trunk(&self, branches: &Branches) -> bool {
        let Some(target) = &self.target else { return false };
        branches
            .counterpart(target)
            .is_some_and(|local| is_same_branch(self.branch.as_ref(), &local))
    }

    /// Returns the full name of the session's branch that it is stacked on.
    pub fn parent(&self) -> Option<&RefName> {
        if self.is_stacked { self.target.as_ref() } else { None }
    }

    /// Returns the full name of its target, or of the local copy of a remote's.
    pub fn local_target(&self, branches: &Branches) -> Option<RefName> {
        let target = self.target.as_ref()?;
        if target.local_branch().is_some() {
            Some(target.clone())
        } else {
            branches.counterpart(target)
        }
    }

    /// Returns the full name and the tip of its target, and then of that target's local or remote counterpart.
    pub fn target_tips<'a>(&self, branches: &'a Branches) -> Vec<(RefName, &'a Oid)> {
        let counterpart = match &self.target {
            Some(name) if !self.is_trunk(branches) => branches.counterpart(name),
            _ => None,
        };
        let names = self.target.clone().into_iter().chain(counterpart);
        names.filter_map(|name| branches.tip(&name).map(|tip| (name, tip))).collect()
    }

    /// Returns the branch's reflog, oldest first.
    pub fn reflog_entries(&self, project: &Project) -> Vec<ReflogEntry> {
        match &self.branch {
            Some(name) => project.repo.reflog_of(&name.to_ref()),
            None => Vec::new(),
        }
    }

    /// If it is stacked, returns the branch at the bottom of its stack, whose target they are all meant for.
    pub fn bottom_of_stack(&self, project: &Project, branches: &Branches) -> Result<Option<Self>> {
        if !self.is_stacked {
            return Ok(None);
        }
        let sessions = Sessions::load(project)?;
        let parent_of = |child: &Self| {
            let branch = &child.parent()?.local_branch()?;
            Some(match sessions.on_branch(branch) {
                Some(session) => Self::for_session(project, branches, session),
                None => Self::for_branch(project, branches, branch, None, None),
            })
        };
        // The bound ends a stack whose targets form a circle.
        let mut parents =
            std::iter::successors(parent_of(self), parent_of).take(sessions.all.len() + 1);
        Ok(parents.find(|parent| !parent.is_stacked))
    }

    /// Whether a merge commit was ever made on the branch.
    pub fn has_made_merge_commit(&self, project: &Project) -> bool {
        let is_a_merge = |entry: &ReflogEntry| {
            entry.reason.starts_with("commit (merge)") || entry.reason.contains(": Merge made by")
        };
        self.reflog_entries(project).iter().any(is_a_merge)
    }

    /// Returns the commits that the branch has been at just after it gained work of its own, or had that rebased.
    pub fn own_commits(&self, project: &Project) -> Vec<Oid> {
        let mut commits = Vec::new();
        for entry in self.reflog_entries(project) {
            // A rebase that ends at the commit which it went onto has moved no work.
            let has_rebased_work = entry.ends_a_rebase() && !self.fork_points.contains(&entry.to);
            if entry.adds_work() || has_rebased_work {
                commits.push(entry.to);
            }
        }
        if let ReflogSummary::Committed { last, .. } = &self.reflog {
            commits.push(last.clone());
        }
        commits
    }

    /// Returns the newest commit of `tip` that a parent's branch has ever been at, even if that has been rewritten since.
    pub fn fork_point_from_parent(
        &self,
        project: &Project,
        parent: &RefName,
        tip: &Oid,
    ) -> Option<Oid> {
        match project.repo.fork_point(parent, tip)? {
            // The parent once took in this branch's work, which stays this branch's.
            commit if self.own_commits(project).contains(&commit) => {
                self.last_fork_point(project, tip)
            }
            commit => Some(commit),
        }
    }

    /// Returns the newest commit below `tip` that the branch was made at or rebased onto.
    pub fn last_fork_point(&self, project: &Project, tip: &Oid) -> Option<Oid> {
        let is_below = |commit: &&Oid| project.repo.is_ancestor(commit, tip).unwrap_or(false);
        self.fork_points.iter().rfind(is_below).cloned()
    }
}
