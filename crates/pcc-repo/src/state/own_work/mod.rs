//! Answers the question "which changes are this session's own, and have yet to reach this commit?". `land`,
//! `rebase`, `diff`, `forecast` and `pr` all ask here. It writes git objects, and changes nothing else.
//!
//! The answer is a base: the session's own work is the difference between the base and its tip, and what lands is
//! the three-way merge on that base. Usually the base is where the branch left its target. It lies further on if
//! the branch holds commits that have landed in another form or that are another branch's, and further back if one
//! of its own landings was reverted.
//!
//! `unrecorded` finds landings by their content, `excluded` finds the commits to leave out, `rewritten` handles
//! commits that were changed after they landed, and [`provenance`] tells whose commits the rest are.

mod excluded;
pub mod provenance;
mod rewritten;
mod unrecorded;

use std::collections::HashSet;
use std::slice;

use pcc_core::error::{Error, Result};
use pcc_core::{Oid, RefName, SessionName};
use pcc_git::{Branches, CommitInfo, Repo, short_name};

use super::merges::landed::{self, LandingRecord, TargetCommit};
use super::merges::reverts::{self, Revert};
use super::tracked_branch::TrackedBranch;
use crate::project::Project;
use excluded::Excluded;
use rewritten::Amended;

/// The question for [`OwnWork::find`]: a session's commit, and the destination that its work is to go onto.
#[derive(Clone, Copy)]
pub struct Query<'a> {
    pub project: &'a Project,
    pub branches: &'a Branches,
    /// All recorded landings.
    pub records: &'a [LandingRecord],
    pub tracked: &'a TrackedBranch,
    pub tip: &'a Oid,
    /// The destination: the commit that the work is to go on top of.
    pub onto: &'a Oid,
    /// The full name of the destination's local branch, if that is not the session's target.
    pub onto_branch: Option<&'a RefName>,
    /// Whether the user has named the destination. If so, the commits of a session that this one is stacked on go
    /// along.
    pub is_explicit: bool,
}

impl<'a> Query<'a> {
    /// Returns a query whose destination is a commit of the session's own target.
    pub fn new(
        project: &'a Project,
        branches: &'a Branches,
        records: &'a [LandingRecord],
        tracked: &'a TrackedBranch,
        tip: &'a Oid,
        onto: &'a Oid,
    ) -> Self {
        Self {
            project,
            branches,
            records,
            tracked,
            tip,
            onto,
            onto_branch: None,
            is_explicit: false,
        }
    }
}

/// The changes of a session that have yet to reach a destination.
pub struct OwnWork {
    pub tip: Oid,
    pub onto: Oid,
    /// The newest commit that `tip` and `onto` share.
    pub fork: Oid,
    /// A commit with the files from which the own work starts. It may be on no branch.
    pub base: Oid,
    /// The branch's own landings that were reverted, so that their changes are to land again.
    pub reverts: Vec<Revert>,
    excluded: Excluded,
    /// A landed commit that the branch has since rewritten. `base` assumes that every difference from it is meant.
    rewritten_landing: Option<Oid>,
    unrecorded: unrecorded::Unrecorded,
}

impl OwnWork {
    /// Finds the own work. Returns `None` if the tip and the destination share no history.
    pub fn find(query: Query) -> Result<Option<Self>> {
        let Query { project, tracked, tip, onto, .. } = query;
        let repo = &project.repo;
        let Some(fork) = repo.merge_base(tip, onto)? else { return Ok(None) };
        let local_target = tracked.local_target(query.branches).unwrap_or_default();
        let goal =
            TargetCommit { commit: onto, branch: query.onto_branch.unwrap_or(&local_target) };

        let own_commits = tracked.own_commits(project);
        let unrecorded = unrecorded::find(query, goal, &fork, &own_commits)?;
        let of_this_branch = reverts::BranchQuery {
            goal,
            ancestor: if own_commits.contains(&fork) { Some(fork.clone()) } else { None },
            found: unrecorded.landed.clone().filter(|landing| own_commits.contains(&landing.tip)),
            own: own_commits.clone(),
        };
        let mut reverts =
            reverts::find_for_branches(project, query.records, &[of_this_branch]).remove(0);
        let excluded = Excluded::find(query, goal, &fork, &own_commits, &unrecorded, &reverts)?;

        let mut base = excluded.base(repo, &fork)?;
        reverts.retain(|revert| has_reverted_work(query, &fork, revert));
        // The landings are taken out of the base newest first, and are then listed oldest first.
        reverts.sort_by_cached_key(|revert| {
            repo.count_commits(onto, slice::from_ref(&revert.landed.commit)).ok()
        });
        for revert in &reverts {
            base = base_without_landing(repo, &base, revert)?;
        }
        reverts.reverse();
        reverts.dedup_by(|one, other| one.landed == other.landed);

        let rewritten_landing =
            rewritten::landed_tip_before_rewrite(query, &unrecorded.of_former_tips, &base)?;
        if let Some(landed) = &rewritten_landing {
            base = excluded::combine_bases(repo, &base, landed)?;
        }
        Ok(Some(Self {
            tip: tip.clone(),
            onto: onto.clone(),
            fork,
            base,
            reverts,
            excluded,
            rewritten_landing,
            unrecorded,
        }))
    }

    /// Finds the work that has reached neither the branch's target nor the target's counterpart. Returns `None` if
    /// the branch has no target, or shares no history with it.
    pub fn for_target(
        project: &Project,
        branches: &Branches,
        tracked: &TrackedBranch,
        tip: &Oid,
    ) -> Result<Option<Self>> {
        let onto = match tracked.target_tips(branches)[..] {
            [(_, target), (_, counterpart)] if project.repo.is_ancestor(target, counterpart)? => {
                counterpart
            }
            [(_, target), ..] => target,
            [] => return Ok(None),
        };
        Self::find(Query::new(
            project,
            branches,
            &landed::load_records(project),
            tracked,
            tip,
            onto,
        ))
    }

    /// Whether git's own merge of the two commits would have the right base.
    pub fn has_usual_merge_base(&self) -> bool {
        self.base == self.fork
    }

    /// Whether the branch takes back landed work. Git's own merge would not show that.
    pub fn takes_back_landed_work(&self) -> bool {
        self.rewritten_landing.is_some() || self.unrecorded.is_partly_taken_back
    }

    /// Returns the target or its counterpart, if the branch builds on commits of it that the destination lacks.
    pub fn borrowed_from(&self) -> Option<&str> {
        self.excluded.borrowed_from.as_deref()
    }

    /// Whether a commit of the branch was amended after it had landed.
    pub fn is_amended(&self, commit: &Oid) -> bool {
        self.excluded.amended.iter().any(|amended| amended.current == *commit)
    }

    /// Returns the branch's commits that someone has cherry-picked onto the destination.
    pub fn cherry_picked(&self) -> &[Oid] {
        &self.excluded.cherry_picked
    }

    /// Returns the commits that hold the own work, merge commits included, oldest first. A commit that was amended
    /// after it had landed is given its landed form as its parent.
    pub fn commits(&self, repo: &Repo) -> Result<Vec<CommitInfo>> {
        let mut remaining =
            repo.commits_in_range(&self.tip, &self.excluded.tips_and(&self.onto))?;
        remaining.retain(|commit| !self.excluded.cherry_picked.contains(&commit.id));
        if remaining.is_empty()
            && let Some(landed) = &self.rewritten_landing
        {
            // Each commit seems to have landed, since the rewrite has only taken something out.
            remaining = repo.commits_in_range(&self.tip, &[landed.clone(), self.onto.clone()])?;
        }
        for Amended { current, landed } in &self.excluded.amended {
            for commit in &mut remaining {
                if commit.id == *current && commit.parents.len() == 1 {
                    commit.parents = vec![landed.clone()];
                }
            }
        }

        let mut commits = Vec::new();
        for Revert { landed, .. } in &self.reverts {
            if remaining.iter().all(|commit| commit.id != landed.tip) {
                let mut to_land_again =
                    repo.commits_in_range(&landed.commit, landed.before.as_slice())?;
                // The merge commit that landed the work is no part of it.
                to_land_again.pop_if(|commit| commit.parents.len() > 1 && commit.id != landed.tip);
                commits.extend(to_land_again);
            }
        }
        commits.extend(remaining);
        let mut seen = HashSet::new();
        commits.retain(|commit| seen.insert(commit.id.clone()));
        Ok(commits)
    }

    /// Fails where only the user can say what should go onto the target, by naming it with `--onto`.
    pub fn require_certainty(
        &self,
        query: Query,
        commits: &[CommitInfo],
        name: &SessionName,
        target: &str,
    ) -> Result<()> {
        if let Some(branch) = &self.excluded.borrowed_from {
            let first_step = if query.tracked.is_stacked {
                "rebase the whole stack with `git pcc rebase --all`"
            } else {
                "bring the two together first, as with `git pull --rebase`"
            };
            return Err(Error::environment(format!(
                "it builds on commits of {} that {target} lacks",
                short_name(branch)
            ))
            .hint(format!("{first_step}, or move its own commits alone with --onto {target}")));
        }
        if let Some(remote_target) = &self.excluded.merged_unfetched {
            return Err(Error::environment(format!(
                "a pull request with some of its commits was merged into {remote_target}, and {target} does not have that yet"
            ))
            .hint(format!("update {target} with `git pull` first")));
        }
        if let Some(Revert { commit, landed, .. }) =
            self.reverts.iter().find(|revert| !revert.is_declared)
        {
            return Err(Error::environment(format!(
                "{} on {target} has removed all that it landed earlier, and may or may not be a revert",
                commit.short()
            ))
            .hint(format!(
                "bring that work back with --onto {target}, or leave it out with `git rebase --onto {target} {}` in its worktree",
                landed.tip.short()
            )));
        }
        if let Some(commit) = self.excluded.coincidence.as_ref().map(Oid::short) {
            return Err(Error::environment(format!(
                "it takes back a change of its own that {commit} on {target} has made too"
            ))
            .hint(format!("take it back there as well with --onto {target}, or keep it with `git merge {target}` in its worktree")));
        }
        if self.rewritten_landing.is_some() {
            return Err(Error::environment("it has rewritten commits that have landed")
                .hint(format!("land how its files differ from what landed, removals included, with `git pcc land {name} --onto {target}`; or run `git merge {target}` in its worktree, and see that the result is right")));
        }
        let reapplied =
            rewritten::newest_reapplied_commit(query, &self.unrecorded.of_former_tips, commits)?;
        if let Some(id) = reapplied.as_ref().map(Oid::short) {
            return Err(Error::environment(format!("a rebase has made {id} from a commit that had landed already"))
                .hint(format!("leave it out with `git rebase --onto {target} {id}` in its worktree, or land it again with --onto {target}")));
        }
        if let Some(id) =
            provenance::newest_foreign_commit(query, commits)?.as_ref().map(Oid::short)
        {
            return Err(Error::environment(format!(
                "it began on {id}, which is not its own work and is not on {target}"
            ))
            .hint(format!("include it with --onto {target}, or leave it out with `git rebase --onto {target} {id}` in its worktree")));
        }
        Ok(())
    }
}

/// Whether the branch still has the work of a reverted landing. A branch that has taken in the revert has dropped
/// that work, unless it has commits with the work that the destination lacks.
fn has_reverted_work(Query { project, tip, onto, .. }: Query, fork: &Oid, revert: &Revert) -> bool {
    let repo = &project.repo;
    // If git cannot tell, both of these are false.
    let has = |holder: &Oid, commit: &Oid| repo.is_ancestor(commit, holder).unwrap_or(false);
    let lacks = |holder: &Oid, commit: &Oid| !repo.is_ancestor(commit, holder).unwrap_or(true);

    let landing = &revert.landed;
    if has(tip, &landing.tip) && lacks(onto, &landing.tip) {
        return true;
    }
    lacks(fork, &revert.commit) && (has(tip, &landing.commit) || has(tip, &landing.tip))
}

/// Returns the base without the changes of a reverted landing, if it has them.
fn base_without_landing(
    repo: &Repo,
    base: &Oid,
    Revert { landed, commit, .. }: &Revert,
) -> Result<Oid> {
    let has_its_changes =
        repo.is_ancestor(&landed.tip, base)? || repo.is_ancestor(&landed.commit, base)?;
    if !has_its_changes {
        return Ok(base.clone());
    }
    let Some(before) = &landed.before else { return Ok(base.clone()) };
    let tree = repo.merge_with_base(&landed.commit, base, before)?.ok_or_else(|| {
        Error::environment(format!(
            "its earlier landing was reverted by {}, and cannot be told apart from later changes",
            commit.short()
        ))
        .hint("in its worktree, merge its target and then revert what reverted it")
    })?;
    repo.commit_with_parent(&tree, base)
}
