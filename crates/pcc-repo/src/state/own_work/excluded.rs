//! Finds the commits on a session's branch that the destination lacks, and that must still not be
//! brought to it: those that have landed in another form, and those of another branch.

use std::collections::{BTreeSet, HashSet};
use std::slice;

use pcc_core::Oid;
use pcc_core::error::Result;
use pcc_git::{AuthoredCommit, RangeFilter, ReflogEntry, Repo};

use super::Query;
use super::rewritten::{self, Amended};
use super::unrecorded::{Unrecorded, may_be_a_coincidence};
use crate::state::merges::copies;
use crate::state::merges::landed::{self, Goal, Landed};
use crate::state::merges::replay::How;
use crate::state::merges::reverts::{self, Revert};

#[derive(Default)]
pub struct Excluded {
    /// Commits that are left out with all their ancestors.
    pub tips: Vec<Oid>,
    /// Single commits that the destination has a copy of, oldest first.
    pub cherry_picked: Vec<Oid>,
    pub amended: Vec<Amended>,
    /// The target or its counterpart, if the branch builds on commits of it that the destination lacks.
    pub borrowed_from: Option<String>,
    /// The remote's branch that some of the commits were merged into, if the destination lacks that merge.
    pub merged_unfetched: Option<String>,
    /// A commit that is taken for the squash of the branch's first commits, where it may only happen to
    /// make the same change, and where that decides what lands.
    pub coincidence: Option<Oid>,
}

impl Excluded {
    /// `own_commits` are those that were made on the branch, and `reverts` its own reverted landings.
    pub fn find(
        query: Query,
        goal: Goal,
        fork: &Oid,
        own_commits: &[Oid],
        found: &Unrecorded,
        reverts: &[Revert],
    ) -> Result<Self> {
        let mut excluded = Self::default();
        if fork == query.tip {
            return Ok(excluded);
        }
        excluded.add_landed(query, goal, found, reverts)?;
        excluded.add_other_branches(query, fork, own_commits)?;
        if found.may_have_copies {
            excluded.add_copied(query, goal, own_commits)?;
        }
        excluded.add_copies_of_landed_footings(query, goal)?;
        excluded.amended = rewritten::amended(query, goal, &excluded.with(query.onto))?;
        // An amendment that only takes something out looks as if all of it were there.
        excluded.cherry_picked.retain(|id| excluded.amended.iter().all(|it| it.now != *id));
        Ok(excluded)
    }

    /// The commits that are left out with their ancestors, and one more.
    pub fn with(&self, commit: &Oid) -> Vec<Oid> {
        self.tips.iter().chain([commit]).cloned().collect()
    }

    /// Leaves out a commit of the branch, unless the destination has it or it is left out already.
    fn add(&mut self, Query { project, onto, .. }: Query, commit: Oid) -> Result<bool> {
        for known in self.tips.iter().chain([onto]) {
            if project.repo.is_ancestor(&commit, known)? {
                return Ok(false);
            }
        }
        self.tips.push(commit);
        Ok(true)
    }

    /// Commits that have landed, from this branch or from one that shares them, however long ago.
    fn add_landed(
        &mut self,
        query: Query,
        goal: Goal,
        found: &Unrecorded,
        reverts: &[Revert],
    ) -> Result<()> {
        let Query { project, records, tip, onto, .. } = query;
        let repo = &project.repo;
        let mut sharing = Vec::new();
        if !records.is_empty() {
            let commits = repo.commits_in_range(tip, slice::from_ref(onto))?;
            let commits: HashSet<_> = commits.into_iter().map(|it| it.id).collect();
            let tips: BTreeSet<_> = records.iter().map(|it| &it.landed.tip).collect();
            let tips = repo.tips_that_reach(&tips, &commits, onto)?;
            sharing.extend(records.iter().filter(|it| tips.contains(&it.landed.tip)));
        }
        let wanted: Vec<_> = sharing.iter().map(|it| (&it.landed, goal)).collect();
        let located = landed::locate_all(project, &wanted);
        let landings: Vec<_> =
            located.iter().chain([&found.landed]).flatten().chain(&found.of_former_tips).collect();
        let their_reverts =
            reverts::find_all(project, &landings.iter().map(|it| (*it, onto)).collect::<Vec<_>>());
        let standing = landings.iter().zip(their_reverts).filter(|(landed, revert)| {
            revert.as_ref().is_none_or(|it| !it.is_declared)
                && reverts.iter().all(|it| it.landed.commit != landed.commit)
        });
        for landed_tip in standing.map(|(it, _)| &it.tip).chain(query.assumed) {
            // A session that this one is stacked on may have gone on after this one left it.
            if let Some(shared) = repo.merge_base(landed_tip, tip)? {
                self.add(query, shared)?;
            }
        }

        if let Some(landed) = &found.landed
            && located.iter().flatten().all(|it| it.commit != landed.commit)
            && may_be_a_coincidence(query, landed)?
        {
            self.coincidence = Some(landed.commit.clone());
        }
        let target = query.branches.name_on_remote(goal.branch);
        let is_unfetched = |record: &&&landed::Record| {
            record.remote_target.as_ref() == Some(&target)
                && landings.iter().all(|it| it.tip != record.landed.tip)
        };
        self.merged_unfetched = sharing.iter().find(is_unfetched).map(|_| target.clone());
        Ok(())
    }

    /// Commits of its target or of its stack's, and of the sessions that it is or was stacked on, in any of their past forms.
    fn add_other_branches(&mut self, query: Query, fork: &Oid, own_commits: &[Oid]) -> Result<()> {
        let Query { project, branches, line, tip, onto, .. } = query;
        let parent = if query.is_explicit { None } else { line.parent() };
        for parent in line.former_parents.iter().map(String::as_str).chain(parent) {
            if let Some(commit) = line.left_parent_at(project, parent, tip) {
                self.add(query, commit)?;
            }
        }
        let bottom = line.bottom_of_stack(project, branches)?;
        let bottom = bottom.as_ref().unwrap_or(line);
        if bottom.is_stacked || bottom.is_the_trunk(branches) {
            return Ok(());
        }
        for (name, commit) in bottom.goals(branches).into_iter().filter(|(_, it)| *it != onto) {
            let shared = match project.repo.merge_base(tip, commit)? {
                // Its own commits have landed there. They have yet to land here.
                Some(shared) if own_commits.contains(&shared) => {
                    line.last_fork_point(project, &shared)
                }
                shared => shared,
            };
            if let Some(shared) = shared.filter(|it| it != fork)
                && self.add(query, shared)?
            {
                self.borrowed_from = Some(name);
            }
        }
        Ok(())
    }

    /// Commits of which the destination has copies: the rebased form of what the session began on,
    /// and commits that someone has cherry-picked.
    fn add_copied(&mut self, query: Query, goal: Goal, own_commits: &[Oid]) -> Result<()> {
        let Query { project, line, tip, onto, .. } = query;
        let repo = &project.repo;
        let known = self.with(onto);
        let commits = repo.authored_commits_in_range(tip, &known, RangeFilter::All)?;
        let copies = copies::find(repo, &commits, onto, tip)?;
        let mut pairs: Vec<_> = commits.iter().zip(copies).collect();
        // The branch may have taken in its target by plain git, which leaves no footing.
        let taken_in = repo.fork_point(goal.branch, tip).filter(|it| !own_commits.contains(it));
        let is_a_footing = |it: &&AuthoredCommit| {
            line.fork_points.contains(&it.id) || taken_in.as_ref() == Some(&it.id)
        };
        for footing in commits.iter().filter(is_a_footing).map(|it| &it.id) {
            let below = repo.commits_in_range(footing, &known)?;
            let is_below = |id: &Oid| below.iter().any(|it| it.id == *id);
            let mut of_footing = pairs.iter().filter(|(it, _)| is_below(&it.id));
            if of_footing.all(|(it, copy)| it.is_merge() || copy.is_some()) {
                pairs.retain(|(it, _)| !is_below(&it.id));
                self.add(query, footing.clone())?;
            }
        }
        if pairs.iter().any(|(it, _)| it.is_merge()) {
            return Ok(());
        }
        for (commit, copy) in pairs {
            let Some(copy) = copy else { continue };
            // An equal patch at another place of the file is no copy.
            let picked_again = repo.merge_with_base(&commit.parents[0], &copy.id, &commit.id)?;
            let landed = Landed {
                tip: commit.id.clone(),
                how: How::Rebase,
                before: copy.parents.first().cloned(),
                commit: copy.id,
            };
            if picked_again == Some(copy.tree)
                && !reverts::find_all(project, &[(&landed, goal.commit)])[0]
                    .as_ref()
                    .is_some_and(|it| it.is_declared)
            {
                self.cherry_picked.push(landed.tip);
            }
        }
        Ok(())
    }

    /// The copies that a rebase by plain git has made of a parent's commits, once those have landed.
    fn add_copies_of_landed_footings(&mut self, query: Query, goal: Goal) -> Result<()> {
        let Query { project, line, tip, onto, .. } = query;
        let repo = &project.repo;
        if !line.moves(project).iter().any(ReflogEntry::is_git_rebase) {
            return Ok(());
        }
        for footing in &line.fork_points {
            let originals =
                repo.authored_commits_of_tips([footing], &[tip.clone(), onto.clone()])?;
            if originals.is_empty() {
                continue;
            }
            let copies = copies::find(repo, &originals, tip, onto)?;
            let Some(copies) = copies.into_iter().collect::<Option<Vec<_>>>() else { continue };
            let ids: Vec<_> = copies.iter().map(|it| &it.id).collect();
            let Some(last) =
                copies.iter().find(|it| copies.iter().all(|other| other.parents[0] != it.id))
            else {
                continue;
            };
            let below = repo.commits_in_range(&last.id, &self.with(onto))?;
            let (Some(first), Some(fork)) = (below.first(), repo.merge_base(footing, tip)?) else {
                continue;
            };
            // The session may have put work of its own between the copies, or into them.
            let are_only_copies = below.iter().all(|it| ids.contains(&&it.id))
                && repo.merge_with_base(&fork, &first.parents[0], footing)?.as_ref()
                    == Some(&last.tree);
            let mut of_footing = Self::default();
            let nothing_found = Unrecorded::default();
            of_footing.add_landed(Query { tip: footing, ..query }, goal, &nothing_found, &[])?;
            if are_only_copies && of_footing.tips.contains(footing) {
                self.add(query, last.id.clone())?;
            }
        }
        Ok(())
    }

    /// A commit that has the changes of the fork point, and of all that is left out.
    pub fn base(&self, repo: &Repo, fork: &Oid) -> Result<Oid> {
        let mut base = fork.clone();
        for tip in self.tips.iter().chain(self.amended.iter().map(|it| &it.landed)) {
            base = base_with(repo, &base, tip)?;
        }
        for commit in &self.cherry_picked {
            let parent = repo.resolve(&format!("{commit}^"))?.unwrap_or_else(|| base.clone());
            // One that needs the commits before it is left to the three-way merge.
            if let Some(tree) = repo.merge_with_base(&parent, &base, commit)? {
                base = repo.commit_with_parent(&tree, &base)?;
            }
        }
        Ok(base)
    }
}

/// A commit that has the changes of both.
pub fn base_with(repo: &Repo, base: &Oid, other: &Oid) -> Result<Oid> {
    if repo.is_ancestor(base, other)? {
        Ok(other.clone())
    } else if repo.is_ancestor(other, base)? {
        Ok(base.clone())
    } else {
        // Where the two conflict, the branch has resolved that, and its resolution is its own work.
        repo.merge_preferring_ours(base, other)
    }
}
