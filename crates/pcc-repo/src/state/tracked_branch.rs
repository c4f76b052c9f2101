//! A session's branch, or another branch: where it is, where it began, and where its work goes.

use std::path::Path;

use pcc_core::Oid;
use pcc_core::error::Result;
use pcc_git::{Branches, ReflogEntry, ReflogSummary};
use pcc_store::Store;

use super::sessions::{Session, Sessions};
use crate::project::Project;

pub struct TrackedBranch {
    pub branch: Option<String>,
    pub tip: Option<Oid>,
    /// The full name of the branch that its work is meant for.
    pub target: Option<String>,
    /// Whether that is another session's branch.
    pub is_stacked: bool,
    /// The branches of merged sessions that it was stacked on, until that is recorded.
    pub former_parents: Vec<String>,
    /// The commit that it began at, if that is known.
    pub base: Option<Oid>,
    /// The commits that it was made at, rebased onto or first checked out at. They are not its own work.
    pub fork_points: Vec<Oid>,
    /// Where the branch stood when the session switched to it, if it is not the session's own branch.
    pub taken_over_at: Option<Oid>,
    pub reflog: ReflogSummary,
}

/// The full name of the branch that a session's work is meant for.
pub fn target(project: &Project, branches: &Branches, session: &Session) -> Option<String> {
    let branch = session.checkout.branch.as_deref();
    target_of(project, branches, branch, recorded_target(project, session).as_deref()).0
}

fn recorded_target(project: &Project, session: &Session) -> Option<String> {
    let from_database = || {
        if session.is_ours() || session.own_branch().is_none() {
            return None;
        }
        Store::open_existing(&project.state).ok()??.session(&session.name).ok()??.target
    };
    session.meta.as_ref().and_then(|origin| origin.target.clone()).or_else(from_database)
}

/// The recorded target under its present name, or else the default branch; and whether it is a session's branch.
fn target_of(
    project: &Project,
    branches: &Branches,
    branch: Option<&str>,
    recorded: Option<&str>,
) -> (Option<String>, bool) {
    let is_a_sessions = |name: &str| branches.name_on_remote(name).starts_with("pcc/");
    let present = match recorded {
        // A session is not meant for its own pushed copy.
        Some(name) if is_a_sessions(name) && Some(&*branches.name_on_remote(name)) == branch => {
            None
        }
        Some(name) if branches.tip(name).is_some() => Some(name.to_owned()),
        Some(name) => project.repo.renamed_to(name),
        None => None,
    };
    let is_stacked = present.is_some() && recorded.is_some_and(is_a_sessions);
    match present.or(branches.default.clone()) {
        Some(wanted) if is_named(branch, &wanted) => (branches.counterpart(&wanted), false),
        wanted => (wanted, is_stacked),
    }
}

fn is_named(branch: Option<&str>, full_name: &str) -> bool {
    branch.is_some() && full_name.strip_prefix("refs/heads/") == branch
}

/// During a rebase HEAD is anywhere, and the branch still has the work.
pub fn tip<'a>(branches: &'a Branches, session: &'a Session) -> Option<&'a Oid> {
    let of_branch = session.checkout.branch.as_ref().and_then(|branch| branches.local_tip(branch));
    of_branch.or(session.checkout.head.as_ref())
}

/// A branch that follows a remote's of the same name began with that one's work, which is its own.
fn past(
    project: &Project,
    branches: &Branches,
    git_dir: &Path,
    branch: Option<&str>,
) -> ReflogSummary {
    let follows_a_remote =
        branch.is_some_and(|name| branches.counterpart(&format!("refs/heads/{name}")).is_some());
    match project.repo.reflog_summary(git_dir, branch) {
        ReflogSummary::NothingCommitted { .. } if follows_a_remote => {
            ReflogSummary::NothingCommitted { made_at: None }
        }
        past => past,
    }
}

impl TrackedBranch {
    pub fn of(project: &Project, branches: &Branches, session: &Session) -> Self {
        let branch = session.checkout.branch.as_deref();
        let origin = session.meta.as_ref();
        let (target, is_stacked) =
            target_of(project, branches, branch, recorded_target(project, session).as_deref());
        let mut footings = origin.map(|origin| origin.fork_points.clone()).unwrap_or_default();
        let taken_over_at = match branch {
            Some(other) if session.is_ours() && session.own_branch().is_none() => {
                project.repo.first_checked_out_at(&session.checkout.git_dir, other)
            }
            _ => None,
        };
        footings.extend(taken_over_at.clone());
        Self {
            branch: branch.map(str::to_owned),
            tip: tip(branches, session).cloned(),
            target,
            is_stacked,
            former_parents: Vec::new(),
            base: origin.and_then(|origin| origin.base.clone()),
            fork_points: footings,
            taken_over_at,
            reflog: past(project, branches, &session.checkout.git_dir, branch),
        }
    }

    /// For a branch that no session is on. It may be a remote's, or have been deleted.
    pub fn of_branch(
        project: &Project,
        branches: &Branches,
        branch: &str,
        tip: Option<Oid>,
        recorded_target: Option<&str>,
    ) -> Self {
        let (target, is_stacked) = target_of(project, branches, Some(branch), recorded_target);
        let past = branches.local_tip(branch).map_or(ReflogSummary::Unknown, |_| {
            past(project, branches, project.repo.common_dir(), Some(branch))
        });
        Self {
            branch: Some(branch.to_owned()),
            tip,
            target,
            is_stacked,
            former_parents: Vec::new(),
            base: None,
            fork_points: Vec::new(),
            taken_over_at: None,
            reflog: past,
        }
    }

    pub fn is_where_it_began(&self) -> bool {
        self.tip == self.base
            || matches!(&self.reflog, ReflogSummary::NothingCommitted { made_at } if *made_at == self.tip)
    }

    /// Whether it is the branch that the others are meant for, and its target is only its own upstream.
    pub fn is_the_trunk(&self, branches: &Branches) -> bool {
        self.target
            .as_ref()
            .and_then(|name| branches.counterpart(name))
            .is_some_and(|name| is_named(self.branch.as_deref(), &name))
    }

    /// The full name of the session's branch that it is stacked on.
    pub fn parent(&self) -> Option<&str> {
        if self.is_stacked { self.target.as_deref() } else { None }
    }

    /// The full name of its target, or of the local copy of a remote's.
    pub fn local_target(&self, branches: &Branches) -> Option<String> {
        let target = self.target.as_ref()?;
        if target.starts_with("refs/heads/") {
            Some(target.clone())
        } else {
            branches.counterpart(target)
        }
    }

    /// The target and its counterpart, with their tips.
    pub fn goals<'a>(&self, branches: &'a Branches) -> Vec<(String, &'a Oid)> {
        let counterpart = match &self.target {
            Some(name) if !self.is_the_trunk(branches) => branches.counterpart(name),
            _ => None,
        };
        let names = self.target.clone().into_iter().chain(counterpart);
        names.filter_map(|name| branches.tip(&name).map(|tip| (name, tip))).collect()
    }

    /// The branch's reflog, oldest first.
    pub fn moves(&self, project: &Project) -> Vec<ReflogEntry> {
        let branch = self.branch.as_ref();
        branch.map(|name| project.repo.reflog_of(&format!("refs/heads/{name}"))).unwrap_or_default()
    }

    /// For a stacked line, the line at the bottom of its stack, whose target they are all meant for.
    pub fn bottom_of_stack(&self, project: &Project, branches: &Branches) -> Result<Option<Self>> {
        if !self.is_stacked {
            return Ok(None);
        }
        let sessions = Sessions::load(project)?.all;
        let parent_of = |line: &Self| {
            let branch = line.parent()?.strip_prefix("refs/heads/")?;
            let session = sessions.iter().find(|it| it.checkout.branch.as_deref() == Some(branch));
            Some(match session {
                Some(session) => Self::of(project, branches, session),
                None => Self::of_branch(project, branches, branch, None, None),
            })
        };
        // The bound ends a stack whose targets form a circle.
        let mut parents =
            std::iter::successors(parent_of(self), parent_of).take(sessions.len() + 1);
        Ok(parents.find(|it| !it.is_stacked))
    }

    /// Whether a merge commit was ever made on the branch.
    pub fn has_merged(&self, project: &Project) -> bool {
        let is_a_merge = |it: &ReflogEntry| {
            it.reason.starts_with("commit (merge)") || it.reason.contains(": Merge made by")
        };
        self.moves(project).iter().any(is_a_merge)
    }

    /// The commits that the branch has been at just after it gained or moved work of its own.
    pub fn own_commits(&self, project: &Project) -> Vec<Oid> {
        let moves = self.moves(project).into_iter();
        let own = moves.filter(|it| {
            it.adds_work() || it.ends_a_rebase() && !self.fork_points.contains(&it.to)
        });
        let mut commits: Vec<_> = own.map(|it| it.to).collect();
        if let ReflogSummary::Committed { last, .. } = &self.reflog {
            commits.push(last.clone());
        }
        commits
    }

    /// The newest commit of `tip` that a parent's branch has ever been at, even if that has been rewritten since.
    pub fn left_parent_at(&self, project: &Project, parent: &str, tip: &Oid) -> Option<Oid> {
        match project.repo.fork_point(parent, tip)? {
            // The parent once took in this branch's work, which stays this branch's.
            commit if self.own_commits(project).contains(&commit) => {
                self.last_fork_point(project, tip)
            }
            commit => Some(commit),
        }
    }

    /// The newest commit below `tip` that the branch was made at or rebased onto.
    pub fn last_fork_point(&self, project: &Project, tip: &Oid) -> Option<Oid> {
        let is_below = |it: &&Oid| project.repo.is_ancestor(it, tip).unwrap_or(false);
        self.fork_points.iter().rfind(is_below).cloned()
    }
}
