//! Finds the commits on a session's branch that the destination lacks, and that must still not be
//! brought to it: those that have landed in another form, and those of another branch.
//!
//! The note at the top of `rewritten` explains the words of a query and of a landing.

use std::collections::{BTreeSet, HashSet};
use std::slice;

use pcc_core::error::Result;
use pcc_core::{BranchName, Oid, RefName};
use pcc_git::{AuthoredCommit, RangeFilter, ReflogEntry, Repo};

use super::Query;
use super::rewritten::{self, Amended};
use super::unrecorded::{Unrecorded, may_be_coincidence};
use crate::state::merges::copies;
use crate::state::merges::landed::{self, Landed, TargetCommit};
use crate::state::merges::replay::MergeMethod;
use crate::state::merges::reverts::{self, Revert};

/// The commits on a branch that are not its own work, or that have landed already.
#[derive(Default)]
pub struct Excluded {
    /// Commits that are left out with all their ancestors.
    pub tips: Vec<Oid>,
    /// Single commits that the destination has a copy of, oldest first.
    pub cherry_picked: Vec<Oid>,
    /// Commits that were amended after they had landed. Only their landed form is left out.
    pub amended: Vec<Amended>,
    /// The target or its counterpart, if the branch builds on commits of it that the destination lacks.
    pub borrowed_from: Option<RefName>,
    /// The remote's branch that some of the commits were merged into, if the destination lacks that merge.
    pub merged_unfetched: Option<BranchName>,
    /// A commit of the destination that is taken for the squash of the branch's first commits, but may only happen
    /// to make the same change. It is set only if that doubt decides what lands.
    pub coincidence: Option<Oid>,
}

impl Excluded {
    /// Finds what to leave out. `own_commits` are those that were made on the branch, and `reverts` are the
    /// branch's own reverted landings.
    pub fn find(
        query: Query,
        destination: TargetCommit,
        fork: &Oid,
        own_commits: &[Oid],
        unrecorded: &Unrecorded,
        reverts: &[Revert],
    ) -> Result<Self> {
        let mut excluded = Self::default();
        if fork == query.tip {
            return Ok(excluded);
        }
        excluded.add_landed(query, destination, unrecorded, reverts)?;
        excluded.add_other_branches(query, fork, own_commits)?;
        if unrecorded.may_have_copies {
            excluded.add_copied(query, destination, own_commits)?;
        }
        excluded.add_copies_of_landed_fork_points(query, destination)?;
        excluded.amended =
            rewritten::amended_commits(query, destination, &excluded.tips_and(query.onto))?;
        // An amendment that only removes something looks cherry-picked, since the destination has all that is left.
        excluded
            .cherry_picked
            .retain(|id| excluded.amended.iter().all(|amended| amended.current != *id));
        Ok(excluded)
    }

    /// Returns the commits that are left out with their ancestors, followed by `commit`.
    pub fn tips_and(&self, commit: &Oid) -> Vec<Oid> {
        self.tips.iter().chain([commit]).cloned().collect()
    }

    /// Leaves out a commit of the branch and its ancestors. Returns false if the destination has the commit, or it
    /// is left out already.
    fn add(&mut self, Query { project, onto, .. }: Query, commit: Oid) -> Result<bool> {
        for covering in self.tips.iter().chain([onto]) {
            if project.repo.is_ancestor(&commit, covering)? {
                return Ok(false);
            }
        }
        self.tips.push(commit);
        Ok(true)
    }

    /// Leaves out the commits that have landed, from this branch or from one that shares them, however long ago.
    ///
    /// ```text
    /// o---S        the destination, where S is the squash of A
    ///  \
    ///   A---B      the branch, of which only B is left to land
    /// ```
    fn add_landed(
        &mut self,
        query: Query,
        destination: TargetCommit,
        unrecorded: &Unrecorded,
        own_reverts: &[Revert],
    ) -> Result<()> {
        let Query { project, tip, onto, .. } = query;
        // A record counts only if the destination still has that landing, perhaps in a rebased form.
        let records = records_sharing_commits(query)?;
        let to_locate: Vec<_> =
            records.iter().map(|record| (&record.landed, destination)).collect();
        let recorded: Vec<Landed> =
            landed::locate_all(project, &to_locate).into_iter().flatten().collect();
        let landings: Vec<&Landed> =
            recorded.iter().chain(&unrecorded.landed).chain(&unrecorded.of_former_tips).collect();

        let to_check: Vec<_> = landings.iter().map(|landing| (*landing, onto)).collect();
        let mut landed_tips = Vec::new();
        for (landing, revert) in landings.iter().zip(reverts::find_all(project, &to_check)) {
            let is_reverted = revert.is_some_and(|revert| revert.is_declared)
                || own_reverts.iter().any(|revert| revert.landed.commit == landing.commit);
            if !is_reverted {
                landed_tips.push(&landing.tip);
            }
        }
        for landed_tip in landed_tips {
            // A session that this one is stacked on may have gained commits after this one left it.
            if let Some(shared) = project.repo.merge_base(landed_tip, tip)? {
                self.add(query, shared)?;
            }
        }

        // A landing that no record confirms may be someone else's equal change.
        if let Some(landing) = &unrecorded.landed
            && recorded.iter().all(|on_record| on_record.commit != landing.commit)
            && may_be_coincidence(query, landing)?
        {
            self.coincidence = Some(landing.commit.clone());
        }

        // A pull request that was merged on the remote is on record before the destination has its commit.
        let remote_target = query.branches.name_on_remote(destination.branch);
        let has_unfetched_merge = records.iter().any(|record| {
            record.remote_target.as_ref() == Some(&remote_target)
                && landings.iter().all(|landing| landing.tip != record.landed.tip)
        });
        self.merged_unfetched = if has_unfetched_merge { Some(remote_target) } else { None };
        Ok(())
    }

    /// Leaves out the commits of the session's target or of its stack's target, and those of the sessions that it
    /// is or was stacked on, in any of their past forms.
    ///
    /// ```text
    /// o            the destination
    ///  \
    ///   P          another session's branch, or the target's upstream
    ///    \
    ///     B        the branch, whose own work is only B
    /// ```
    fn add_other_branches(&mut self, query: Query, fork: &Oid, own_commits: &[Oid]) -> Result<()> {
        let Query { project, branches, tracked, tip, onto, .. } = query;
        let parent = if query.is_explicit { None } else { tracked.parent() };
        for parent in tracked.former_parents.iter().chain(parent) {
            if let Some(commit) = tracked.fork_point_from_parent(project, parent, tip) {
                self.add(query, commit)?;
            }
        }

        // The whole stack is meant for the target of its bottom branch. There is none if the stack is a circle, and a
        // trunk's target is only its own upstream.
        let bottom = tracked.bottom_of_stack(project, branches)?;
        let bottom = bottom.as_ref().unwrap_or(tracked);
        if bottom.is_stacked || bottom.is_trunk(branches) {
            return Ok(());
        }
        for (name, target_tip) in bottom.target_tips(branches) {
            if target_tip == onto {
                continue;
            }
            let shared = match project.repo.merge_base(tip, target_tip)? {
                // The branch's own commits have landed on that branch, but have yet to land on the destination.
                Some(shared) if own_commits.contains(&shared) => {
                    tracked.last_fork_point(project, &shared)
                }
                shared => shared,
            };
            if let Some(shared) = shared
                && shared != *fork
                && self.add(query, shared)?
            {
                self.borrowed_from = Some(name);
            }
        }
        Ok(())
    }

    /// Leaves out the commits of which the destination has copies: those that the session began on, if they have been
    /// rebased since, and those that someone has cherry-picked.
    ///
    /// ```text
    /// o---F'---A'     the destination, which has rebased F and picked A
    ///  \
    ///   F---A---B     the branch, which began on F. Only B is left to land.
    /// ```
    fn add_copied(
        &mut self,
        query: Query,
        destination: TargetCommit,
        own_commits: &[Oid],
    ) -> Result<()> {
        let Query { project, tracked, tip, onto, .. } = query;
        let repo = &project.repo;
        let left_out = self.tips_and(onto);
        let commits = repo.authored_commits_in_range(tip, &left_out, RangeFilter::All)?;
        let copies = copies::find(repo, &commits, onto, tip)?;
        // These are the commits that are not left out yet, each with its copy if it has one.
        let mut remaining: Vec<_> = commits.iter().zip(copies).collect();

        // The branch may have taken in its target with plain git, which records no fork point.
        let taken_in =
            repo.fork_point(destination.branch, tip).filter(|id| !own_commits.contains(id));
        let is_fork_point =
            |id: &&Oid| tracked.fork_points.contains(id) || taken_in.as_ref() == Some(id);
        // A fork point is left out with its ancestors, but only if the destination has a copy of each.
        for fork_point in commits.iter().map(|commit| &commit.id).filter(is_fork_point) {
            let below = repo.commits_in_range(fork_point, &left_out)?;
            let is_below =
                |commit: &AuthoredCommit| below.iter().any(|other| other.id == commit.id);
            let are_all_copied = remaining
                .iter()
                .filter(|(commit, _)| is_below(commit))
                .all(|(commit, copy)| commit.is_merge() || copy.is_some());
            if are_all_copied {
                remaining.retain(|(commit, _)| !is_below(commit));
                self.add(query, fork_point.clone())?;
            }
        }

        // Single commits are left out only of a straight line, since a merge commit may have changed their work.
        if remaining.iter().any(|(commit, _)| commit.is_merge()) {
            return Ok(());
        }
        for (commit, copy) in remaining {
            let Some(copy) = copy else { continue };
            // An equal patch at another place in the file is not a copy. Picking a true copy again changes nothing.
            let picked_again = repo.merge_with_base(&commit.parents[0], &copy.id, &commit.id)?;
            let landing = Landed {
                tip: commit.id.clone(),
                how: MergeMethod::Rebase,
                before: copy.parents.first().cloned(),
                commit: copy.id,
            };
            if picked_again == Some(copy.tree)
                && !rewritten::is_reverted(project, &landing, destination)
            {
                self.cherry_picked.push(landing.tip);
            }
        }
        Ok(())
    }

    /// Leaves out the copies that a plain `git rebase` has made of a parent session's commits, once those have
    /// landed.
    ///
    /// ```text
    /// o---T---S        the destination, where S is the squash of P
    ///  \   \
    ///   \   P'---B'    the branch, after `git rebase` onto T. Only B' is left to land.
    ///    P---B         the branch as it began, on the parent's commit P
    /// ```
    fn add_copies_of_landed_fork_points(
        &mut self,
        query: Query,
        destination: TargetCommit,
    ) -> Result<()> {
        let Query { project, tracked, tip, onto, .. } = query;
        let repo = &project.repo;
        if !tracked.reflog_entries(project).iter().any(ReflogEntry::is_git_rebase) {
            return Ok(());
        }
        for fork_point in &tracked.fork_points {
            let originals =
                repo.authored_commits_of_tips([fork_point], &[tip.clone(), onto.clone()])?;
            if originals.is_empty() {
                continue;
            }
            let copies = copies::find(repo, &originals, tip, onto)?;
            // Every one of the parent's commits must have a copy.
            let Some(copies) = copies.into_iter().collect::<Option<Vec<_>>>() else { continue };
            let copy_ids: Vec<_> = copies.iter().map(|copy| &copy.id).collect();
            let has_no_child =
                |copy: &&AuthoredCommit| copies.iter().all(|other| other.parents[0] != copy.id);
            let Some(last) = copies.iter().find(has_no_child) else { continue };
            let below = repo.commits_in_range(&last.id, &self.tips_and(onto))?;
            let (Some(first), Some(fork)) = (below.first(), repo.merge_base(fork_point, tip)?)
            else {
                continue;
            };

            // The session may have put work of its own between the copies, or into them.
            let are_only_copies = below.iter().all(|commit| copy_ids.contains(&&commit.id))
                && repo.merge_with_base(&fork, &first.parents[0], fork_point)?.as_ref()
                    == Some(&last.tree);
            // The originals have landed if the same search, made for the fork point, leaves all of that out.
            let mut landed_of_fork_point = Self::default();
            let fork_point_query = Query { tip: fork_point, ..query };
            landed_of_fork_point.add_landed(
                fork_point_query,
                destination,
                &Unrecorded::default(),
                &[],
            )?;
            if are_only_copies && landed_of_fork_point.tips.contains(fork_point) {
                self.add(query, last.id.clone())?;
            }
        }
        Ok(())
    }

    /// Returns a commit that has the changes of the fork point, and of everything that is left out.
    pub fn base(&self, repo: &Repo, fork: &Oid) -> Result<Oid> {
        let mut base = fork.clone();
        for tip in self.tips.iter().chain(self.amended.iter().map(|amended| &amended.landed)) {
            base = combine_bases(repo, &base, tip)?;
        }
        for commit in &self.cherry_picked {
            let parent = repo.resolve(&format!("{commit}^"))?.unwrap_or_else(|| base.clone());
            // A commit that does not apply without those before it is left to the three-way merge.
            if let Some(tree) = repo.merge_with_base(&parent, &base, commit)? {
                base = repo.commit_with_parent(&tree, &base)?;
            }
        }
        Ok(base)
    }
}

/// Returns the records of landings that included some of the branch's commits which the destination lacks.
fn records_sharing_commits<'a>(query: Query<'a>) -> Result<Vec<&'a landed::LandingRecord>> {
    let Query { project, records, tip, onto, .. } = query;
    if records.is_empty() {
        return Ok(Vec::new());
    }
    let commits = project.repo.commits_in_range(tip, slice::from_ref(onto))?;
    let ids: HashSet<_> = commits.into_iter().map(|commit| commit.id).collect();
    let landed_tips: BTreeSet<_> = records.iter().map(|record| &record.landed.tip).collect();
    let sharing_tips = project.repo.tips_that_reach(&landed_tips, &ids, onto)?;
    Ok(records.iter().filter(|record| sharing_tips.contains(&record.landed.tip)).collect())
}

/// Returns a commit that has the changes of both commits. If neither contains the other, a merge is made for that,
/// which is on no branch.
pub fn combine_bases(repo: &Repo, base: &Oid, other: &Oid) -> Result<Oid> {
    if repo.is_ancestor(base, other)? {
        Ok(other.clone())
    } else if repo.is_ancestor(other, base)? {
        Ok(base.clone())
    } else {
        // Where the two conflict, the branch has resolved that, and its resolution is its own work.
        repo.merge_preferring_ours(base, other, pcc_merge::line_merge_preferring_ours)
    }
}
