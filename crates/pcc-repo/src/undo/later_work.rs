//! Tells an operation's own changes from the work that was done after it, and takes back only the former.
//! It writes objects, and nothing else.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use pcc_core::Oid;
use pcc_core::error::{Context, Result};
use pcc_git::{Change, Checkout, MergeRules, Repo, Snapshot};
use pcc_merge::Allowed;

use crate::integration::merge_driver::{self, Outcome};
use crate::oplog::{Kind, Record, SessionState};

/// Why an operation cannot be taken back without dropping later work.
pub(super) enum Obstacle {
    /// A file was edited where the operation had changed it.
    Edit(PathBuf),
    /// Another merge or rebase has been started.
    Operation,
}

/// A snapshot, or the first path at which none could be made.
type Merged = Result<Snapshot, PathBuf>;

pub(super) struct LaterWork<'a> {
    /// The view that has the snapshots' objects.
    pub repo: &'a Repo,
    pub checkout: &'a Checkout,
    /// The operation's entry in the log.
    pub before: &'a Record,
    pub now: &'a SessionState,
}

/// The three sides of a merge. The changes from `base` to `theirs` are applied to `ours`.
struct Sides<'a> {
    base: &'a Snapshot,
    ours: &'a Snapshot,
    theirs: &'a Snapshot,
    is_included: &'a dyn Fn(&Path) -> bool,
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
    fn of(self, snapshot: &Snapshot) -> &Oid {
        match self {
            Self::Index => &snapshot.index,
            Self::Files => &snapshot.files,
        }
    }
}

fn is_at_the_same_place(one: &SessionState, other: &SessionState) -> bool {
    one.snapshot.head == other.snapshot.head && one.stop == other.stop
}

impl LaterWork<'_> {
    /// Counts the session's commits that it neither had before the operation nor got from it.
    pub fn count_commits(&self) -> Result<usize> {
        let before = self.before;
        let mut known: Vec<Oid> = before
            .tip()
            .into_iter()
            .chain(&before.snapshot.head)
            .chain(&before.new_head)
            .cloned()
            .collect();
        known.extend(before.state().stop.and_then(|stop| stop.incoming));
        if let Some(after) = &before.after {
            known.extend(after.tip.iter().chain(&after.snapshot.head).cloned());
        }
        let mut count = 0;
        // During a rebase these differ, and new commits are only on HEAD.
        for tip in self.now.tip.iter().chain(&self.now.snapshot.head) {
            count += self.repo.count_commits(tip, &known)?;
            known.push(tip.clone());
        }
        Ok(count)
    }

    /// The session as it was before the operation, with the edits that were made since. Paths that are not included
    /// stay as they are now.
    pub fn keep(&self, is_included: &dyn Fn(&Path) -> bool) -> Result<Result<Snapshot, Obstacle>> {
        let after = match self.result_of_the_operation()? {
            Ok(after) => after,
            Err(path) => return Ok(Err(Obstacle::Edit(path))),
        };
        let before = self.before.state();
        let base = if is_at_the_same_place(&after, self.now) {
            after.snapshot
        } else if is_at_the_same_place(&before, self.now) {
            // The operation has been taken back by other means, such as `git rebase --abort`.
            self.without_what_was_reset(before.snapshot)?
        } else if self.now.stop.is_some() {
            return Ok(Err(Obstacle::Operation));
        } else {
            self.without_later_changes(&after.snapshot)?
        };
        Ok(self.go_back_from(&base, is_included)?.map_err(Obstacle::Edit))
    }

    /// The session as it is now, but for the included paths, which are as they were before the operation.
    pub fn overwrite(
        &self,
        is_included: &dyn Fn(&Path) -> bool,
    ) -> Result<Result<Snapshot, Obstacle>> {
        Ok(self.go_back_from(&self.now.snapshot, is_included)?.map_err(Obstacle::Edit))
    }

    fn go_back_from(&self, base: &Snapshot, is_included: &dyn Fn(&Path) -> bool) -> Result<Merged> {
        let ours = &self.now.snapshot;
        let theirs = &self.before.snapshot;
        self.merge(&Sides { base, ours, theirs, is_included, uses_structure: false })
    }

    /// Whether the log says how the operation left the session. It does not if the operation was killed, for example.
    pub fn can_be_told_apart(&self) -> bool {
        let Record { kind, new_head, after, .. } = self.before;
        after.is_some() || *kind == Kind::Rebase && new_head.is_some()
    }

    /// Where the log does not say, this is the session as it was before.
    fn result_of_the_operation(&self) -> Result<Result<SessionState, PathBuf>> {
        let Record { kind, snapshot, new_head, after, .. } = self.before;
        if let Some(after) = after {
            return Ok(Ok(after.clone()));
        }
        let (Kind::Rebase, Some(old_head), Some(new_head)) = (kind, &snapshot.head, new_head)
        else {
            return Ok(Ok(self.before.state()));
        };
        // A rebase that does not stop carries the uncommitted work over to the new commit, and does nothing else.
        let carried = self.merge(&Sides {
            base: &Snapshot::of_commit(old_head),
            ours: snapshot,
            theirs: &Snapshot::of_commit(new_head),
            is_included: &|_| true,
            uses_structure: true,
        })?;
        let tip = Some(new_head.clone());
        Ok(carried.map(|snapshot| SessionState { snapshot, tip, stop: None }))
    }

    /// A snapshot without its uncommitted edits to those files that are now as HEAD has them. An abort resets the
    /// index and the edits that `git status` hides, and that is no later work.
    fn without_what_was_reset(&self, before: Snapshot) -> Result<Snapshot> {
        if self.before.kind != Kind::Rebase {
            return Ok(before);
        }
        let Some(head) = &before.head else { return Ok(before) };
        let what_is_left = |layer: Layer| {
            let changed_now = self.repo.paths_that_differ(head, layer.of(&self.now.snapshot))?;
            let mut changes = self.repo.changes(head, layer.of(&before))?;
            changes.retain(|it| it.old_mode == 0 || changed_now.contains(&it.path));
            self.repo.tree_with_changes(head, changes.iter())
        };
        let index = what_is_left(Layer::Index)?;
        let files = what_is_left(Layer::Files)?;
        Ok(Snapshot { index, files, ..before })
    }

    /// The present HEAD, with only those uncommitted changes that the operation is known to have left.
    fn without_later_changes(&self, after: &Snapshot) -> Result<Snapshot> {
        let now = &self.now.snapshot;
        let head = now.head.clone().map_or_else(|| self.repo.empty_tree(), Ok)?;
        let left_by_it = |layer: Layer| {
            let later = self.repo.paths_that_differ(layer.of(after), layer.of(now))?;
            let changes = self.repo.changes(&head, layer.of(now))?;
            self.repo
                .tree_with_changes(&head, changes.iter().filter(|it| !later.contains(&it.path)))
        };
        Ok(Snapshot {
            index: left_by_it(Layer::Index)?,
            files: left_by_it(Layer::Files)?,
            ..now.clone()
        })
    }

    fn merge(&self, sides: &Sides) -> Result<Merged> {
        let files = match self.merge_layer(sides, Layer::Files)? {
            Ok(tree) => tree,
            Err(path) => return Ok(Err(path)),
        };
        let index = match self.merge_layer(sides, Layer::Index)? {
            Ok(tree) => tree,
            Err(path) => return Ok(Err(path)),
        };
        let Sides { ours, theirs, .. } = sides;
        let private = [&ours.private[..], &theirs.private].concat();
        Ok(Ok(Snapshot { index, files, private, ..(*theirs).clone() }))
    }

    fn merge_layer(&self, sides: &Sides, layer: Layer) -> Result<Result<Oid, PathBuf>> {
        let [base, ours, theirs] = [sides.base, sides.ours, sides.theirs].map(|it| layer.of(it));
        let our_changes = self.repo.changes(base, ours)?.into_iter();
        let our_changes: HashMap<PathBuf, Change> =
            our_changes.map(|change| (change.path.clone(), change)).collect();
        let mut patch = self.repo.changes(base, theirs)?;
        patch.retain(|change| (sides.is_included)(&change.path));
        for change in &mut patch {
            let Some(our_change) = our_changes.get(&change.path) else { continue };
            if (our_change.new_mode, &our_change.new_id) == (change.new_mode, &change.new_id) {
                continue;
            }
            let Some(id) = self.merge_contents(sides, layer, our_change, change)? else {
                return Ok(Err(change.path.clone()));
            };
            change.new_id = id;
            if our_change.new_mode != our_change.old_mode {
                change.new_mode = our_change.new_mode;
            }
        }
        if patch.is_empty() {
            return Ok(Ok(ours.clone()));
        }
        let merged = self.repo.tree_with_changes(ours, patch.iter())?;
        // A file and a folder of one name push each other out of a tree.
        let patched: HashSet<&PathBuf> = patch.iter().map(|change| &change.path).collect();
        let mut changed = self.repo.paths_that_differ(ours, &merged)?.into_iter();
        Ok(changed.find(|path| !patched.contains(path)).map_or(Ok(merged), Err))
    }

    /// Merges a file that both sides changed. Returns `None` if they conflict.
    fn merge_contents(
        &self,
        sides: &Sides,
        layer: Layer,
        ours: &Change,
        theirs: &Change,
    ) -> Result<Option<Oid>> {
        let is_an_edit =
            |it: &Change| it.is_regular_file_change() && it.old_mode != 0 && it.new_mode != 0;
        if !is_an_edit(ours) || !is_an_edit(theirs) {
            return Ok(None);
        }
        let path = &ours.path;
        // On disk, line ends and filters make one text of blobs that differ.
        let read = |snapshot: &Snapshot, blob: &Oid| {
            if layer == Layer::Files && !self.repo.verbatim_files(snapshot)?.contains(path) {
                self.repo.checked_out_content(self.checkout, path, blob)
            } else {
                self.repo.read_blob(blob)
            }
        };
        let texts = [
            read(sides.base, &ours.old_id)?,
            read(sides.ours, &ours.new_id)?,
            read(sides.theirs, &theirs.new_id)?,
        ];
        if texts[0] == texts[1] {
            return Ok(Some(theirs.new_id.clone()));
        }
        let dir = tempfile::tempdir().in_tmpdir()?;
        let labels = ["base", "ours", "theirs"];
        let files = labels.map(|name| dir.path().join(name));
        for (file, text) in files.iter().zip(texts) {
            fs::write(file, text).in_tmpdir()?;
        }
        let report = merge_driver::merge_file(&merge_driver::Request {
            files: files.each_ref().map(PathBuf::as_path),
            labels: labels.map(str::to_owned),
            path,
            marker_size: MergeRules::DEFAULT.marker_size,
            allowed: Allowed::Safe,
        })?;
        let is_merged = report.outcome == Outcome::Clean
            || report.outcome == Outcome::Resolved && sides.uses_structure;
        if !is_merged {
            return Ok(None);
        }
        self.repo.write_blob(fs::read(&files[1]).in_tmpdir()?).map(Some)
    }
}
