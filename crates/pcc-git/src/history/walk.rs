//! Lists the commits of a range, with the same result and in the same order as `git rev-list`.
//!
//! The order decides how a rebase replays commits. gitoxide's topological walk has it too, but reads all of history
//! unless there is a commit-graph file.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use foldhash::{HashMap, HashMapExt, HashSet, HashSetExt};
use gix_hash::ObjectId;
use gix_object::Kind;
use pcc_core::Oid;
use pcc_core::error::Result;

use crate::objects::ObjectReader;
use crate::odb::{CommitHeader, from_gix_id, to_gix_id};
use crate::repo::Repo;

/// How many more excluded commits are read once the walk seems to be over, in case their dates are out of order.
const CLOCK_SKEW_ALLOWANCE: usize = 5;

/// A commit's place in history.
#[derive(Clone, Debug)]
pub struct CommitInfo {
    pub id: Oid,
    /// When it was committed, in seconds.
    pub time: i64,
    pub tree: Oid,
    pub parents: Vec<Oid>,
}

impl From<CommitHeader> for CommitInfo {
    fn from(commit: CommitHeader) -> Self {
        Self {
            id: from_gix_id(commit.id),
            time: commit.time,
            tree: from_gix_id(commit.tree),
            parents: commit.parents.into_iter().map(from_gix_id).collect(),
        }
    }
}

/// The options of `git rev-list` that a walk supports. Without any, the newest commit comes first.
#[derive(Clone, Copy, Default)]
pub(super) struct WalkOptions {
    /// This is `--first-parent`.
    pub first_parent: bool,
    /// This is `--ancestry-path`: only the descendants of the known commits are listed.
    pub ancestry_path: bool,
    /// This is `--topo-order --reverse`.
    pub parents_first: bool,
    /// This is `--ignore-missing`: a tip or a known commit that `git gc` has pruned is passed over.
    pub ignore_missing: bool,
}

impl Repo {
    /// Returns the commits that the tips reach and the `known` commits do not.
    pub(super) fn walk<'a>(
        &self,
        tips: impl IntoIterator<Item = &'a Oid>,
        known: &[Oid],
        options: WalkOptions,
    ) -> Result<Vec<CommitInfo>> {
        let tips = self.starting_points(tips, options)?;
        let known = self.starting_points(known, options)?;

        let mut commits = RangeWalk::new(self).run(&tips, &known, options.first_parent)?;
        if options.ancestry_path {
            let descendants = descendants_of(&known, &commits);
            commits.retain(|commit| descendants.contains(&commit.id));
        }
        if options.parents_first {
            commits = parents_first(&commits).into_iter().cloned().collect();
        }
        Ok(commits.into_iter().map(CommitInfo::from).collect())
    }

    fn starting_points<'a>(
        &self,
        ids: impl IntoIterator<Item = &'a Oid>,
        options: WalkOptions,
    ) -> Result<Vec<ObjectId>> {
        let mut commits = Vec::new();
        for id in ids {
            if !options.ignore_missing || self.has_commit(id)? {
                commits.push(self.peel(to_gix_id(id), Kind::Commit)?);
            }
        }
        Ok(commits)
    }

    /// Whether a commit is still there, or can be fetched.
    pub(super) fn has_commit(&self, id: &Oid) -> Result<bool> {
        if self.is_stored(id) {
            return Ok(true);
        }
        Ok(self.git(&["cat-file", "-e", id.as_str()]).output()?.success())
    }
}

/// Goes down from the tips and the known commits together, newest first, until only excluded commits are left.
struct RangeWalk<'a> {
    reader: ObjectReader<'a>,
    /// Every commit that has been in the queue.
    seen: HashMap<ObjectId, CommitHeader>,
    /// The commits that a known one has been found to reach.
    excluded: HashSet<ObjectId>,
    /// The commits to visit, by their time. Of those with one time, the one that was seen first comes first.
    queue: BinaryHeap<(i64, Reverse<usize>, ObjectId)>,
}

impl<'a> RangeWalk<'a> {
    fn new(repo: &'a Repo) -> Self {
        Self {
            reader: ObjectReader::new(repo),
            seen: HashMap::new(),
            excluded: HashSet::new(),
            queue: BinaryHeap::new(),
        }
    }

    fn run(
        mut self,
        tips: &[ObjectId],
        known: &[ObjectId],
        first_parent: bool,
    ) -> Result<Vec<CommitHeader>> {
        for id in tips.iter().chain(known) {
            self.enqueue(*id)?;
        }
        for id in known {
            self.exclude(*id);
        }

        let mut included: Vec<CommitHeader> = Vec::new();
        let mut allowance = CLOCK_SKEW_ALLOWANCE;
        while let Some((_, _, id)) = self.queue.pop() {
            let commit = self.seen[&id].clone();
            if !self.excluded.contains(&id) {
                let followed = if first_parent { 1 } else { commit.parents.len() };
                for parent in commit.parents.iter().take(followed) {
                    self.enqueue(*parent)?;
                }
                included.push(commit);
                continue;
            }

            for parent in commit.parents {
                // As in git, excluded history need not be complete.
                if self.seen.contains_key(&parent) || self.reader.find_commit(parent)?.is_some() {
                    self.enqueue(parent)?;
                    self.exclude(parent);
                }
            }
            if self.is_more_to_find(included.last()) {
                allowance = CLOCK_SKEW_ALLOWANCE;
            } else if allowance == 1 {
                break;
            } else {
                allowance -= 1;
            }
        }
        included.retain(|commit| !self.excluded.contains(&commit.id));
        Ok(included)
    }

    fn enqueue(&mut self, id: ObjectId) -> Result<()> {
        if !self.seen.contains_key(&id) {
            let commit = self.reader.commit(id)?;
            self.queue.push((commit.time, Reverse(self.seen.len()), id));
            self.seen.insert(id, commit);
        }
        Ok(())
    }

    /// Excludes a commit that has been seen, and its ancestors as far as they are known.
    fn exclude(&mut self, id: ObjectId) {
        self.excluded.insert(id);
        let mut pending = self.seen[&id].parents.clone();
        while let Some(ancestor) = pending.pop() {
            if self.excluded.insert(ancestor)
                && let Some(commit) = self.seen.get(&ancestor)
            {
                pending.extend(&commit.parents);
            }
        }
    }

    /// Whether the queue has a commit of the range, or one that is new enough to reach the last one that was included.
    fn is_more_to_find(&self, last_included: Option<&CommitHeader>) -> bool {
        let Some((newest_time, ..)) = self.queue.peek() else { return false };
        last_included.is_some_and(|commit| commit.time <= *newest_time)
            || self.queue.iter().any(|(_, _, id)| !self.excluded.contains(id))
    }
}

/// Sorts commits so that parents come before their children, and the commits of one line of history stay together.
fn parents_first(commits: &[CommitHeader]) -> Vec<&CommitHeader> {
    let by_id: HashMap<_, _> = commits.iter().map(|commit| (commit.id, commit)).collect();
    let mut unsorted_children: HashMap<ObjectId, usize> = HashMap::new();
    for parent in commits.iter().flat_map(|commit| &commit.parents) {
        *unsorted_children.entry(*parent).or_default() += 1;
    }

    let is_tip = |commit: &&CommitHeader| !unsorted_children.contains_key(&commit.id);
    let mut ready: Vec<&CommitHeader> = commits.iter().rev().filter(is_tip).collect();
    let mut sorted = Vec::new();
    while let Some(commit) = ready.pop() {
        for parent in &commit.parents {
            let children = unsorted_children.entry(*parent).or_default();
            *children -= 1;
            if *children == 0 {
                ready.extend(by_id.get(parent));
            }
        }
        sorted.push(commit);
    }
    sorted.reverse();
    sorted
}

/// Returns the `ancestors`, and those of the commits that descend from one of them.
fn descendants_of(ancestors: &[ObjectId], commits: &[CommitHeader]) -> HashSet<ObjectId> {
    let mut descendants: HashSet<ObjectId> = ancestors.iter().copied().collect();
    for commit in parents_first(commits) {
        if commit.parents.iter().any(|parent| descendants.contains(parent)) {
            descendants.insert(commit.id);
        }
    }
    descendants
}
