//! Decides where a task's new session begins, and what it is called.

use pcc_core::error::{Error, Result};
use pcc_core::{Oid, RefName, SessionName, units};
use pcc_repo::backlog::{Dependency, Goal, Task};
use pcc_repo::project::Project;
use pcc_repo::state::RepoState;

use super::Assignment;
use crate::compare;
use crate::scheduler::remote_target;

pub struct StartPoint {
    pub commit: Oid,
    /// The full name of the branch that the work is meant for, which is the parent's for a stacked session.
    pub target: Option<RefName>,
}

/// Returns the task's name, with a number if a session, a branch or a folder has taken that since the task was added.
pub fn free_session_name(project: &Project, task: &Task) -> Result<SessionName> {
    let root = project.worktree_root()?;
    for name in task.spec.name.and_alternatives() {
        if !root.join(name.as_str()).exists() && project.repo.branch_tip(&name.branch())?.is_none()
        {
            return Ok(name);
        }
    }
    Ok(task.spec.name.clone())
}

impl Assignment {
    /// A task starts from the work that it builds on, if that has not landed, and otherwise from its target.
    pub(super) fn start_point(&self, task: &Task) -> Result<StartPoint> {
        let repo = &self.project.repo;
        let branch = match &self.unlanded_parent_sessions(task)?[..] {
            [] => None,
            [parent] => Some(parent.clone()),
            several => {
                let names: Vec<_> =
                    several.iter().map(|branch| branch.short().to_owned()).collect();
                let cause = format!(
                    "it builds on {}, and can be stacked on only one",
                    units::format_short_list(&names)
                );
                return Err(Error::environment(cause).hint("land the others first"));
            }
        };
        // A commit that was fixed earlier would lack the work that the task builds on.
        if let Some(commit) = &task.spec.base
            && branch.is_none()
            && (task.spec.after.is_empty() || task.spec.target.is_none())
        {
            return Ok(StartPoint { commit: commit.clone(), target: task.spec.target.clone() });
        }

        let target = branch.or_else(|| task.spec.target.clone());
        let commit = target.as_ref().map(|target| repo.resolve(target)).transpose()?.flatten();
        let commit = commit.ok_or_else(|| {
            let name = target.as_ref().map_or("its target", |target| target.short());
            Error::environment(format!("there is no branch {name} to start from"))
                .hint("make that branch again, or cancel the task and add it anew")
        })?;
        let commit = match &target {
            Some(target) if task.spec.goal == Goal::PullRequest => {
                self.with_merged_pull_requests(task, target, commit)?
            }
            _ => commit,
        };
        Ok(StartPoint { commit, target })
    }

    /// Returns the commit of the remote's copy of a target, if pull requests have taken that past the local `commit`.
    fn with_merged_pull_requests(&self, task: &Task, target: &RefName, commit: Oid) -> Result<Oid> {
        let repo = &self.project.repo;
        let needs_merged_work = !task.spec.after.is_empty() && self.parent.is_empty();
        if needs_merged_work {
            remote_target::fetch(&self.project, target)?;
        }
        let branches = repo.branches()?;
        let Some(remote_tip) = branches.counterpart(target).and_then(|name| branches.tip(&name))
        else {
            return Ok(commit);
        };
        // Work that it builds on and that was merged there matters more than the user's unpushed commits.
        let is_newer = repo.is_ancestor(&commit, remote_tip)?
            || needs_merged_work && !repo.is_ancestor(remote_tip, &commit)?;
        Ok(if is_newer { remote_tip.clone() } else { commit })
    }

    /// Returns the branches of the sessions that the task builds on and that have not been merged.
    fn unlanded_parent_sessions(&self, task: &Task) -> Result<Vec<RefName>> {
        let mut branches = Vec::new();
        if !self.parent.is_empty() {
            let attempts: Vec<_> = self.parent.iter().collect();
            let best = compare::choose_best(&self.project, &attempts).best.ok_or_else(|| {
                let spec = &attempts[0].spec;
                let name = spec.attempt_of.as_ref().unwrap_or(&spec.name);
                Error::environment(format!("it builds on {name}, which did not succeed"))
            })?;
            branches.push(best.branch().to_ref());
        }

        let is_a_session = |dependency: &Dependency| matches!(dependency, Dependency::Session(_));
        if task.spec.after.iter().any(is_a_session) {
            for view in RepoState::load(&self.project)?.views() {
                if task.spec.after.contains(&Dependency::Session(view.session.name.clone()))
                    && !view.ahead_behind.is_merged()
                {
                    branches.extend(
                        view.session.checkout.branch.as_ref().map(|branch| branch.to_ref()),
                    );
                }
            }
        }
        Ok(branches)
    }
}
