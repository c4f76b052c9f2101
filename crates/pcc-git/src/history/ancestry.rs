//! Answers questions about which commits descend from which.

use std::collections::{BTreeSet, HashSet};
use std::slice;

use gix_hash::ObjectId;
use gix_object::Kind;
use gix_revision::{Graph, merge_base};
use pcc_core::Oid;
use pcc_core::error::Result;

use super::CommitInfo;
use super::walk::WalkOptions;
use crate::objects::ObjectReader;
use crate::odb::{from_gix_id, to_gix_id};
use crate::repo::Repo;
use pcc_core::error::OrLog;

/// gitoxide refuses some malformed commits that git accepts, and that old histories do have.
const GIT_IS_ASKED: &str = "cannot walk the history in this process, so git is asked";

impl Repo {
    /// Whether this clone lacks the parents of some commits, so that related commits may have no merge base.
    pub fn is_shallow(&self) -> bool {
        self.common_dir.join("shallow").exists()
    }

    /// Whether `descendant` is `ancestor` or reaches it.
    pub fn is_ancestor(&self, ancestor: &Oid, descendant: &Oid) -> Result<bool> {
        if ancestor == descendant {
            return Ok(true);
        }
        let reader = ObjectReader::new(self);
        let mut graph = Graph::new(&reader, None);
        let answer = merge_base::is_ancestor(
            self.peel_to_commit(ancestor)?,
            self.peel_to_commit(descendant)?,
            &mut graph,
        );
        if let Some(answer) = reader.convert(answer).or_trace(GIT_IS_ASKED) {
            return Ok(answer);
        }
        let git =
            self.git(&["merge-base", "--is-ancestor", ancestor.as_str(), descendant.as_str()]);
        Ok(git.query()?.is_some())
    }

    /// Returns the best common ancestor of two commits, or `None` if they share no history.
    pub fn merge_base(&self, one: &Oid, other: &Oid) -> Result<Option<Oid>> {
        let reader = ObjectReader::new(self);
        let base = best_merge_base(&reader, self.peel_to_commit(one)?, self.peel_to_commit(other)?);
        if let Some(base) = reader.convert(base).or_trace(GIT_IS_ASKED) {
            return Ok(base.map(from_gix_id));
        }
        let output = self.git(&["merge-base", one.as_str(), other.as_str()]).query()?;
        output.map(|output| Oid::from_output(&output)).transpose()
    }

    /// Returns a recent common ancestor of all of these commits, or `None` if they have none.
    pub(super) fn common_ancestor<'a>(
        &self,
        commits: impl IntoIterator<Item = &'a Oid>,
    ) -> Result<Option<Oid>> {
        let mut commits = commits.into_iter();
        let Some(mut ancestor) = commits.next().cloned() else { return Ok(None) };
        for commit in commits {
            match self.merge_base(&ancestor, commit)? {
                Some(base) => ancestor = base,
                None => return Ok(None),
            }
        }
        Ok(Some(ancestor))
    }

    pub(crate) fn peel_to_commit(&self, id: &Oid) -> Result<ObjectId> {
        self.peel(to_gix_id(id), Kind::Commit)
    }

    /// Reads a commit's tree, parents and time.
    pub fn commit_info(&self, commit: &Oid) -> Result<CommitInfo> {
        Ok(ObjectReader::new(self).commit(self.peel_to_commit(commit)?)?.into())
    }

    /// Counts the commits that `tip` reaches and none of `known` does.
    pub fn count_commits(&self, tip: &Oid, known: &[Oid]) -> Result<usize> {
        Ok(self.walk([tip], known, WalkOptions::default())?.len())
    }

    /// Returns the commits that `tip` reaches and none of `known` does, with parents before their children.
    pub fn commits_in_range(&self, tip: &Oid, known: &[Oid]) -> Result<Vec<CommitInfo>> {
        self.walk([tip], known, WalkOptions { parents_first: true, ..WalkOptions::default() })
    }

    /// Returns the commit that lies this many first parents back, or the oldest one if there are fewer.
    pub fn nth_ancestor_or_root(&self, commit: &Oid, steps: u32) -> Result<Oid> {
        let reader = ObjectReader::new(self);
        let mut ancestor = self.peel_to_commit(commit)?;
        for _ in 0..steps {
            match reader.commit(ancestor)?.parents.first() {
                Some(parent) => ancestor = *parent,
                None => break,
            }
        }
        Ok(from_gix_id(ancestor))
    }

    /// Returns the merge commit by which a branch took in one of its ancestors. Returns `None` if that ancestor lies
    /// on the branch's own line of first parents.
    pub fn merge_commit_of(&self, ancestor: &Oid, tip: &Oid) -> Result<Option<Oid>> {
        let first_parents = self.first_parent_commits(tip, ancestor, &BTreeSet::new())?;
        if first_parents.last().is_none_or(|oldest| oldest.parents.first() == Some(ancestor)) {
            return Ok(None);
        }
        let options = WalkOptions { ancestry_path: true, ..WalkOptions::default() };
        let descendants = self.walk([tip], slice::from_ref(ancestor), options)?;
        let descendants: HashSet<Oid> = descendants.into_iter().map(|commit| commit.id).collect();
        Ok(first_parents.into_iter().map(|commit| commit.id).rfind(|id| descendants.contains(id)))
    }

    /// Returns those of `tips` that are one of `commits` or descend from one. `known` reaches none of `commits`.
    pub fn tips_that_reach(
        &self,
        tips: &BTreeSet<&Oid>,
        commits: &HashSet<Oid>,
        known: &Oid,
    ) -> Result<HashSet<Oid>> {
        let options =
            WalkOptions { parents_first: true, ignore_missing: true, ..WalkOptions::default() };
        let mut reaching = commits.clone();
        for commit in self.walk(tips.iter().copied(), slice::from_ref(known), options)? {
            if commit.parents.iter().any(|parent| reaching.contains(parent)) {
                reaching.insert(commit.id);
            }
        }
        reaching.retain(|id| tips.contains(id));
        Ok(reaching)
    }
}

/// Returns the newest common ancestor that no other common ancestor reaches.
fn best_merge_base(
    reader: &ObjectReader,
    one: ObjectId,
    other: ObjectId,
) -> gix_error::Result<Option<ObjectId>> {
    let mut graph = Graph::new(reader, None);
    let newest_first: Vec<ObjectId> =
        merge_base(one, &[other], &mut graph)?.into_iter().flatten().collect();

    // Where commits have equal or skewed dates, gitoxide may list a base that is an ancestor of another.
    for candidate in &newest_first {
        let mut is_redundant = false;
        for rival in newest_first.iter().filter(|rival| *rival != candidate) {
            is_redundant |= merge_base::is_ancestor(*candidate, *rival, &mut graph)?;
        }
        if !is_redundant {
            return Ok(Some(*candidate));
        }
    }
    Ok(None)
}
