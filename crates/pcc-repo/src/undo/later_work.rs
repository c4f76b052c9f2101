//! Separates an operation's own changes from the work that was done after it, and computes a snapshot that undoes only
//! the former. It writes objects, and nothing else.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use pcc_core::Oid;
use pcc_core::error::{Error, Result};
use pcc_git::{Change, Checkout, Repo, Snapshot};
use pcc_merge::Allowed;

use crate::merging::text::{self, Outcome, TextMerge};
use crate::oplog::{Kind, Record, SessionState};

/// Why no snapshot could be computed.
pub(super) enum LaterWorkError {
    /// This file was edited where the operation had changed it.
    ConflictingEdit(PathBuf),
    /// Another merge or rebase has been started.
    LaterOperation,
    /// Git or the file system failed.
    Failed(Error),
}

impl From<Error> for LaterWorkError {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// Says of a path whether the undo may change it.
type PathFilter<'a> = &'a dyn Fn(&Path) -> bool;

/// A session before an operation and now, from which the later work is derived.
pub(super) struct LaterWork<'a> {
    /// The view of the repository that has the snapshots' objects.
    pub repo: &'a Repo,
    pub checkout: &'a Checkout,
    /// The operation's entry in the log.
    pub before: &'a Record,
    pub now: &'a SessionState,
}

/// The three sides of a merge. The changes from `base` to `theirs` are applied to `ours`.
struct MergeSides<'a> {
    base: &'a Snapshot,
    ours: &'a Snapshot,
    theirs: &'a Snapshot,
    is_included: PathFilter<'a>,
    /// Whether a conflict between lines may be resolved by the file's structure.
    uses_structure: bool,
}

/// One of the two trees of a snapshot.
#[derive(Clone, Copy, PartialEq)]
enum Layer {
    Index,
    Files,
}

impl Layer {
    fn tree(self, snapshot: &Snapshot) -> &Oid {
        match self {
            Self::Index => &snapshot.index,
            Self::Files => &snapshot.files,
        }
    }
}

fn have_same_head_and_stop(one: &SessionState, other: &SessionState) -> bool {
    one.snapshot.head == other.snapshot.head && one.stop == other.stop
}

/// Git gives the mode 0 to the side of a change on which the file does not exist.
fn is_addition(change: &Change) -> bool {
    change.old_mode == 0
}

fn is_edit_of_regular_file(change: &Change) -> bool {
    change.is_regular_file_change() && !is_addition(change) && change.new_mode != 0
}

impl LaterWork<'_> {
    /// Counts the session's commits that it neither had before the operation nor got from it.
    pub fn count_commits(&self) -> Result<usize> {
        let before = self.before;
        let mut known: Vec<Oid> = Vec::new();
        known.extend(before.tip().cloned());
        known.extend(before.snapshot.head.clone());
        known.extend(before.new_head.clone());
        known.extend(before.state().stop.and_then(|stop| stop.incoming));
        if let Some(after) = &before.after {
            known.extend(after.tip.clone());
            known.extend(after.snapshot.head.clone());
        }

        let mut count = 0;
        // During a rebase the branch and HEAD differ, and new commits are only on HEAD.
        for tip in self.now.tip.iter().chain(&self.now.snapshot.head) {
            count += self.repo.count_commits(tip, &known)?;
            known.push(tip.clone());
        }
        Ok(count)
    }

    /// Whether the log says how the operation left the session. It does not if the operation was killed, for example.
    pub fn is_operation_result_known(&self) -> bool {
        let Record { kind, new_head, after, .. } = self.before;
        after.is_some() || (*kind == Kind::Rebase && new_head.is_some())
    }

    /// Returns the session as it was before the operation, with the edits that were made since. Paths that are not
    /// included stay as they are now.
    pub fn undo_keeping_edits(&self, is_included: PathFilter) -> Result<Snapshot, LaterWorkError> {
        let after = self.state_after_operation()?;
        let before = self.before.state();
        let base = if have_same_head_and_stop(&after, self.now) {
            after.snapshot
        } else if have_same_head_and_stop(&before, self.now) {
            // The operation has been undone by other means, such as `git rebase --abort`.
            self.without_edits_reset_by_abort(before.snapshot)?
        } else if self.now.stop.is_some() {
            return Err(LaterWorkError::LaterOperation);
        } else {
            self.without_later_changes(&after.snapshot)?
        };
        self.undo_from(&base, is_included)
    }

    /// Returns the session as it is now, except for the included paths, which are as they were before the operation.
    pub fn undo_dropping_edits(&self, is_included: PathFilter) -> Result<Snapshot, LaterWorkError> {
        self.undo_from(&self.now.snapshot, is_included)
    }

    /// Applies to the present session the changes that lead from `base` back to before the operation.
    fn undo_from(
        &self,
        base: &Snapshot,
        is_included: PathFilter,
    ) -> Result<Snapshot, LaterWorkError> {
        self.merge_snapshots(&MergeSides {
            base,
            ours: &self.now.snapshot,
            theirs: &self.before.snapshot,
            is_included,
            uses_structure: false,
        })
    }

    /// Returns the session as the operation left it. Where the log does not say, that is taken to be as it was before.
    fn state_after_operation(&self) -> Result<SessionState, LaterWorkError> {
        let Record { kind, snapshot, new_head, after, .. } = self.before;
        if let Some(after) = after {
            return Ok(after.clone());
        }
        let (Kind::Rebase, Some(old_head), Some(new_head)) = (kind, &snapshot.head, new_head)
        else {
            return Ok(self.before.state());
        };

        // A rebase that does not stop carries the uncommitted work over to the new commit, and does nothing else.
        let rebased = self.merge_snapshots(&MergeSides {
            base: &Snapshot::of_commit(old_head),
            ours: snapshot,
            theirs: &Snapshot::of_commit(new_head),
            is_included: &|_| true,
            uses_structure: true,
        })?;
        Ok(SessionState { snapshot: rebased, tip: Some(new_head.clone()), stop: None })
    }

    /// Returns a snapshot without its uncommitted edits to those files that are now as HEAD has them. An abort resets
    /// the index and the edits that `git status` hides, and that is no later work.
    fn without_edits_reset_by_abort(&self, before: Snapshot) -> Result<Snapshot> {
        if self.before.kind != Kind::Rebase {
            return Ok(before);
        }
        let Some(head) = &before.head else { return Ok(before) };
        let remaining_tree = |layer: Layer| {
            let changed_now = self.repo.paths_that_differ(head, layer.tree(&self.now.snapshot))?;
            let mut changes = self.repo.changes(head, layer.tree(&before))?;
            changes.retain(|change| is_addition(change) || changed_now.contains(&change.path));
            self.repo.tree_with_changes(head, changes.iter())
        };
        let index = remaining_tree(Layer::Index)?;
        let files = remaining_tree(Layer::Files)?;
        Ok(Snapshot { index, files, ..before })
    }

    /// Returns the present HEAD, with only those uncommitted changes that the operation is known to have left.
    fn without_later_changes(&self, after: &Snapshot) -> Result<Snapshot> {
        let now = &self.now.snapshot;
        let head = match &now.head {
            Some(head) => head.clone(),
            None => self.repo.empty_tree()?,
        };
        let tree_left_by_operation = |layer: Layer| {
            let changed_later = self.repo.paths_that_differ(layer.tree(after), layer.tree(now))?;
            let mut changes = self.repo.changes(&head, layer.tree(now))?;
            changes.retain(|change| !changed_later.contains(&change.path));
            self.repo.tree_with_changes(&head, changes.iter())
        };
        let index = tree_left_by_operation(Layer::Index)?;
        let files = tree_left_by_operation(Layer::Files)?;
        Ok(Snapshot { index, files, ..now.clone() })
    }

    fn merge_snapshots(&self, sides: &MergeSides) -> Result<Snapshot, LaterWorkError> {
        let files = self.merge_layer(sides, Layer::Files)?;
        let index = self.merge_layer(sides, Layer::Index)?;
        let private = [&sides.ours.private[..], &sides.theirs.private].concat();
        Ok(Snapshot { index, files, private, ..sides.theirs.clone() })
    }

    /// Merges one tree of the snapshots. It fails at the first path that conflicts.
    fn merge_layer(&self, sides: &MergeSides, layer: Layer) -> Result<Oid, LaterWorkError> {
        let base = layer.tree(sides.base);
        let ours = layer.tree(sides.ours);
        let theirs = layer.tree(sides.theirs);
        let mut our_changes: HashMap<PathBuf, Change> = HashMap::new();
        for change in self.repo.changes(base, ours)? {
            our_changes.insert(change.path.clone(), change);
        }

        let mut patch = self.repo.changes(base, theirs)?;
        patch.retain(|change| (sides.is_included)(&change.path));
        for change in &mut patch {
            let Some(our_change) = our_changes.get(&change.path) else { continue };
            if our_change.new_mode == change.new_mode && our_change.new_id == change.new_id {
                continue;
            }
            let Some(merged_blob) = self.merge_contents(sides, layer, our_change, change)? else {
                return Err(LaterWorkError::ConflictingEdit(change.path.clone()));
            };
            change.new_id = merged_blob;
            if our_change.new_mode != our_change.old_mode {
                change.new_mode = our_change.new_mode;
            }
        }
        if patch.is_empty() {
            return Ok(ours.clone());
        }

        let merged = self.repo.tree_with_changes(ours, patch.iter())?;
        // A file and a folder of one name push each other out of a tree.
        let patched: HashSet<&PathBuf> = patch.iter().map(|change| &change.path).collect();
        for path in self.repo.paths_that_differ(ours, &merged)? {
            if !patched.contains(&path) {
                return Err(LaterWorkError::ConflictingEdit(path));
            }
        }
        Ok(merged)
    }

    /// Merges a file that both sides changed, and returns the new blob. Returns `None` if they conflict.
    fn merge_contents(
        &self,
        sides: &MergeSides,
        layer: Layer,
        ours: &Change,
        theirs: &Change,
    ) -> Result<Option<Oid>> {
        if !is_edit_of_regular_file(ours) || !is_edit_of_regular_file(theirs) {
            return Ok(None);
        }
        let path = &ours.path;
        // Blobs that differ may be the same text on disk, because of line endings and filters.
        let read = |snapshot: &Snapshot, blob: &Oid| {
            if layer == Layer::Files && !self.repo.verbatim_files(snapshot)?.contains(path) {
                self.repo.checked_out_content(self.checkout, path, blob)
            } else {
                self.repo.read_blob(blob)
            }
        };
        let base_text = read(sides.base, &ours.old_id)?;
        let our_text = read(sides.ours, &ours.new_id)?;
        let their_text = read(sides.theirs, &theirs.new_id)?;
        if base_text == our_text {
            return Ok(Some(theirs.new_id.clone()));
        }

        let texts = [&base_text, &our_text, &their_text].map(Vec::as_slice);
        let merged =
            TextMerge::new(path, texts, text::conflict_style(self.repo), Allowed::Safe).run();
        let is_merged = merged.outcome == Outcome::Clean
            || (merged.outcome == Outcome::Resolved && sides.uses_structure);
        if !is_merged {
            return Ok(None);
        }
        Ok(Some(self.repo.write_blob(merged.text)?))
    }
}
