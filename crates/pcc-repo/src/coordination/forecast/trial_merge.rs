//! Finds out what git would make of each pair. The number of pairs grows with the square of the number of sessions,
//! so `git merge-tree` is only asked about those whose result does not follow from their changes.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use pcc_core::error::Result;
use pcc_core::process::in_parallel;
use pcc_git::{Change, Repo, TreeMerge, Unmerged};

use super::MergeObserver;
use super::insertions::Insertions;
use super::pairs::{Changes, CommitRange, Pair};
use crate::project::Project;

/// Fewer merges than this are not worth a process of their own.
const MIN_MERGES_PER_PROCESS: usize = 10;

/// The merge of a pair that may have conflicts.
pub struct TrialMerge<'a> {
    pub pair: &'a Pair,
    pub result: MergeResult,
}

pub enum MergeResult {
    FromGit(TreeMerge),
    /// Git would find conflicting lines in these files, and merge the others as the line merge does.
    Predicted(Vec<Unmerged>),
}

impl TrialMerge<'_> {
    pub fn unmerged(&self) -> &[Unmerged] {
        match &self.result {
            MergeResult::FromGit(merge) => &merge.unmerged,
            MergeResult::Predicted(unmerged) => unmerged,
        }
    }

    pub fn tree_merge(&self) -> Option<&TreeMerge> {
        match &self.result {
            MergeResult::FromGit(merge) => Some(merge),
            MergeResult::Predicted(_) => None,
        }
    }
}

/// Merges the pairs that may conflict, and returns them in their order. Git merges only those that cannot be predicted.
pub fn merge_or_predict<'a>(
    project: &Project,
    repo: &Repo,
    pairs: &'a [Pair],
    changes: &Changes,
) -> Result<Vec<TrialMerge<'a>>> {
    let candidates = pairs_that_may_conflict(pairs, changes);
    let predictable = candidates.iter().filter_map(Candidate::predictable_files);
    let home = project.repo.home_checkout();
    let insertions =
        Insertions::find(repo, home.as_deref(), predictable.flatten().flatten().copied())?;

    let mut predictions = Vec::new();
    let mut unpredicted = Vec::new();
    for candidate in &candidates {
        let prediction =
            candidate.predictable_files().and_then(|files| insertions.predict_conflicts(files));
        if prediction.is_none() {
            unpredicted.push(candidate.pair);
        }
        predictions.push(prediction);
    }

    let mut from_git = merge_with_git(project, repo, &unpredicted)?.into_iter();
    let mut merges = Vec::new();
    for (candidate, prediction) in candidates.iter().zip(predictions) {
        let result = match prediction {
            Some(unmerged) => MergeResult::Predicted(unmerged),
            None => {
                MergeResult::FromGit(from_git.next().expect("git merged each unpredicted pair"))
            }
        };
        merges.push(TrialMerge { pair: candidate.pair, result });
    }
    Ok(merges)
}

/// Has git merge every pair that may conflict, and shows each merge to the observer, which may read its tree.
pub fn merge_observed<'a>(
    project: &Project,
    repo: &Repo,
    pairs: &'a [Pair],
    changes: &Changes,
    observer: MergeObserver,
) -> Result<Vec<TrialMerge<'a>>> {
    let candidates = pairs_that_may_conflict(pairs, changes);
    let pairs: Vec<&Pair> = candidates.iter().map(|candidate| candidate.pair).collect();

    let mut merges = Vec::new();
    for (&pair, merge) in pairs.iter().zip(merge_with_git(project, repo, &pairs)?) {
        observer(repo, pair.sides.each_ref().map(|side| side.name.as_str()), &merge);
        merges.push(TrialMerge { pair, result: MergeResult::FromGit(merge) });
    }
    Ok(merges)
}

/// Merges the pairs in one `git merge-tree` for each core, and returns the merges in their order.
fn merge_with_git(project: &Project, repo: &Repo, pairs: &[&Pair]) -> Result<Vec<TreeMerge>> {
    let commits: Vec<_> = pairs
        .iter()
        .map(|Pair { sides: [ours, theirs], .. }| (&ours.range.tip, &theirs.range.tip))
        .collect();
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let batch_size = commits.len().div_ceil(cores).max(MIN_MERGES_PER_PROCESS);
    let batches: Vec<_> = commits.chunks(batch_size).collect();

    let home = project.repo.home_checkout();
    let mut merges = Vec::new();
    for merged in in_parallel(&batches, |batch| repo.merge_trees(home.as_deref(), batch)) {
        merges.extend(merged?);
    }
    Ok(merges)
}

/// A pair in which git may find a conflict.
struct Candidate<'pair, 'change> {
    pair: &'pair Pair,
    overlap: Overlap<'change>,
}

/// Where the changes of two sides can meet.
enum Overlap<'a> {
    /// They meet only in these files, each of which is given as our change and theirs. There may be none.
    Files(Vec<[&'a Change; 2]>),
    /// Only git can tell.
    Unknown,
}

impl<'change> Candidate<'_, 'change> {
    /// Returns the files that both sides changed, if the merge depends on nothing else. Sessions that are not siblings
    /// may have merged each other, and then have several merge bases.
    fn predictable_files(&self) -> Option<&[[&'change Change; 2]]> {
        match &self.overlap {
            Overlap::Files(files) if self.pair.are_siblings => Some(files),
            _ => None,
        }
    }
}

fn pairs_that_may_conflict<'pair, 'change>(
    pairs: &'pair [Pair],
    changes: &'change Changes,
) -> Vec<Candidate<'pair, 'change>> {
    let by_range: BTreeMap<&CommitRange, ChangedPaths> =
        changes.iter().map(|(range, changes)| (range, ChangedPaths::new(changes))).collect();

    let mut candidates = Vec::new();
    for pair in pairs {
        let [ours, theirs] = pair.sides.each_ref().map(|side| &side.range);
        let overlap = if ours.base == theirs.base {
            by_range[ours].overlap_with(&by_range[theirs])
        } else {
            Overlap::Unknown
        };
        let cannot_conflict = matches!(&overlap, Overlap::Files(files) if files.is_empty());
        if !cannot_conflict {
            candidates.push(Candidate { pair, overlap });
        }
    }
    candidates
}

/// One side's changes, indexed for comparing them with those of many other sides.
struct ChangedPaths<'a> {
    changes: &'a [Change],
    by_path: HashMap<&'a Path, &'a Change>,
    has_deletion: bool,
}

impl<'a> ChangedPaths<'a> {
    fn new(changes: &'a [Change]) -> Self {
        Self {
            changes,
            by_path: changes.iter().map(|change| (&*change.path, change)).collect(),
            has_deletion: changes.iter().any(|change| change.new_mode == 0),
        }
    }

    /// Compares the changes of two sides that began at the same commit.
    fn overlap_with(&self, theirs: &Self) -> Overlap<'a> {
        // A deletion may be half of a folder's rename, which moves the files that the other side adds to that folder.
        if self.has_deletion || theirs.has_deletion {
            return Overlap::Unknown;
        }
        if self.has_folder_at_file_of(theirs) || theirs.has_folder_at_file_of(self) {
            return Overlap::Unknown;
        }

        let mut files = Vec::new();
        for our_change in self.changes {
            if let Some(&their_change) = theirs.by_path.get(&*our_change.path) {
                files.push([our_change, their_change]);
            }
        }
        Overlap::Files(files)
    }

    fn has_folder_at_file_of(&self, other: &Self) -> bool {
        let mut folders = self.changes.iter().flat_map(|change| change.path.ancestors().skip(1));
        folders.any(|folder| other.by_path.contains_key(folder))
    }
}
