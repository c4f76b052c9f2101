//! Tells what a checkout that was cut off has left of a file from someone's work on it, and undoes only the former.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use pcc_core::Oid;
use pcc_core::error::{Context, Error, Result};
use serde::{Deserialize, Serialize};

use crate::unmerged::index_record;
use crate::{Change, Checkout, GITLINK, Repo, Snapshot, TreeEntry, path_list};

/// A write that is killed, or that fills the disk, ends after a whole number of these.
const BLOCK: u64 = 512;

/// What a checkout's index and tracked files hold, as trees or commits.
#[derive(Clone, Serialize, Deserialize)]
pub struct Trees {
    pub index: Oid,
    pub files: Oid,
}

impl Trees {
    pub fn of(commit: &Oid) -> Self {
        Self { index: commit.clone(), files: commit.clone() }
    }
}

/// Those that git could add: no folder, and nothing behind a link.
pub(super) fn files_among<'a>(root: &Path, paths: &[&'a Path]) -> Vec<&'a Path> {
    let on_disk = |path: &Path| fs::symlink_metadata(root.join(path)).ok();
    let is_a_file = |path: &&Path| {
        on_disk(path).is_some_and(|it| it.is_file() || it.is_symlink())
            && path.ancestors().skip(1).all(|dir| on_disk(dir).is_some_and(|it| it.is_dir()))
    };
    paths.iter().copied().filter(is_a_file).collect()
}

/// The new side of some changes, as `update-index --index-info` reads it.
pub(super) fn index_records<'a>(changes: impl Iterator<Item = &'a Change>) -> Vec<u8> {
    let record = |Change { path, new_mode, new_id, .. }: &Change| {
        let entry = TreeEntry { mode: *new_mode, id: new_id.clone(), path: path.clone() };
        index_record(&entry, 0, path)
    };
    changes.flat_map(record).collect()
}

impl Repo {
    /// The paths at which `now` has a file that is neither a known tree's version nor the start of one.
    fn edited(&self, root: &Path, now: &Oid, known: &[&Oid]) -> Result<HashSet<PathBuf>> {
        let mut others: HashMap<PathBuf, Vec<Change>> = HashMap::new();
        for tree in known {
            let changes = self.changes(tree, now)?.into_iter();
            for change in changes.filter(|it| it.new_mode != 0 && it.old_id != it.new_id) {
                others.entry(change.path.clone()).or_default().push(change);
            }
        }
        let mut edited = HashSet::new();
        for (path, changes) in others.into_iter().filter(|(_, it)| it.len() == known.len()) {
            let may_be_torn = changes[0].new_mode != GITLINK
                && fs::symlink_metadata(root.join(&path)).is_ok_and(|it| it.len() % BLOCK == 0);
            if !(may_be_torn && self.is_the_start_of_any(&changes)?) {
                edited.insert(path);
            }
        }
        Ok(edited)
    }

    fn is_the_start_of_any(&self, changes: &[Change]) -> Result<bool> {
        let whole = changes.iter().filter(|it| ![0, GITLINK].contains(&it.old_mode));
        let blobs =
            self.blobs([&changes[0].new_id].into_iter().chain(whole.map(|it| &it.old_id)))?;
        Ok(blobs[1..].iter().any(|it| it.starts_with(&blobs[0])))
    }

    /// A tree with the new side of some changes.
    pub fn patched<'a>(
        &self,
        tree: &Oid,
        changes: impl Iterator<Item = &'a Change>,
    ) -> Result<Oid> {
        let raw = self.raw(&self.common_dir)?;
        raw.git(&["read-tree", tree.as_str()]).run()?;
        raw.git(&["update-index", "-z", "--index-info"]).input(index_records(changes)).run()?;
        raw.git(&["write-tree", "--missing-ok"]).id()
    }

    /// Those of these paths whose file is someone's work, as git would commit it.
    fn edited_on_disk(
        &self,
        root: &Path,
        paths: &[&Path],
        known: &[&Oid],
    ) -> Result<HashSet<PathBuf>> {
        let dir = tempfile::tempdir().in_tmpdir()?;
        let git = |args: &[&str]| {
            let whole = ["-c", "core.splitIndex=false", "-c", "core.sparseCheckout=false"];
            let git = self.git_in(root, &[&whole, args].concat());
            git.with(|git| git.env("GIT_INDEX_FILE", dir.path().join("index")))
        };
        let files = path_list(&files_among(root, paths));
        git(&["update-index", "--add", "-z", "--stdin"]).input(files).run()?;
        self.edited(root, &git(&["write-tree"]).id()?, known)
    }

    /// Undoes as much as has happened of a move from `before` to `after`, but not at a path that is spared or edited.
    pub fn take_back_move(
        &self,
        checkout: &Checkout,
        [before, after]: [&Trees; 2],
        spared: &HashSet<PathBuf>,
    ) -> Result<()> {
        // Since the move was cut off, `git gc` may have taken the trees of uncommitted work from the repository.
        let trees = [&before.index, &before.files, &after.index, &after.files];
        self.publish(&trees.map(Oid::clone))?;
        let moving = self.changes(&after.files, &before.files)?;
        let paths: Vec<_> = moving.iter().map(|it| &*it.path).collect();
        let now = self.tracked_with(checkout, &paths)?;
        let mended = |now: &Oid, before: &Oid, after: &Oid| {
            let edited = self.edited(&checkout.path, now, &[before, after])?;
            // A file and a folder of one name would push each other out.
            let folders: HashSet<&Path> = edited.iter().flat_map(|it| it.ancestors()).collect();
            let is_free = |it: &&Change| {
                let is_in_a_file = it.path.ancestors().any(|part| edited.contains(part));
                !spared.contains(&it.path) && !folders.contains(&*it.path) && !is_in_a_file
            };
            self.patched(now, self.changes(after, before)?.iter().filter(is_free))
        };
        let files = mended(&now.files, &before.files, &after.files)?;
        let index = mended(&now.index, &before.index, &after.index)?;
        if let Some(path) = self.untracked_in_the_way(checkout, &now, &files)? {
            let path = checkout.path.join(path);
            return Err(Error::environment(format!("{} is in the way", path.display()))
                .hint("move it away"));
        }
        self.prepare_move(checkout, &now, &files)?;
        self.move_tracked(checkout, &now, &Trees { index, files })
    }

    /// `wanted`, with the files of `now` that are someone's work and are not to be overwritten.
    pub fn with_later_edits(
        &self,
        root: &Path,
        [wanted, now]: [&Snapshot; 2],
        others: &[&Oid],
        overwritten: &HashSet<PathBuf>,
    ) -> Result<Snapshot> {
        let store = self.snapshot_objects()?;
        let known = [&[&wanted.files, &wanted.index], others].concat();
        // A snapshot has a changed file's own bytes, and an index has what filters make of them.
        let as_they_are = store.edited(root, &now.files, &known)?;
        let paths = as_they_are.difference(overwritten).map(PathBuf::as_path);
        let edited = store.edited_on_disk(root, &Vec::from_iter(paths), &known)?;
        let changes = store.changes(&wanted.files, &now.files)?;
        let files =
            store.patched(&wanted.files, changes.iter().filter(|it| edited.contains(&it.path)))?;
        let own = now.private.iter().filter(|(path, _)| edited.contains(&**path));
        Ok(Snapshot {
            files,
            private: wanted.private.iter().chain(own).cloned().collect(),
            ..wanted.clone()
        })
    }

    /// Of a half-filled worktree, each file that someone has edited.
    pub(super) fn set_edits_aside(&self, root: &Path) -> Result<()> {
        let head = self.git_in(root, &["rev-parse", "HEAD^{tree}"]).id()?;
        let tracked = self.tree_entries(&head, |_| true)?;
        let paths: Vec<_> = tracked.iter().map(|it| &*it.path).collect();
        let edited = self.edited_on_disk(root, &paths, &[&head])?;
        edited.iter().try_for_each(|path| set_aside(&root.join(path)))
    }
}

/// Renames a file or a folder to `NAME.edited`, or a longer such name.
pub fn set_aside(path: &Path) -> Result<()> {
    fs::rename(path, unused_name(path)).on_path("rename", path)
}

/// Adds `.edited` to a path until nothing has that name.
pub(super) fn unused_name(path: &Path) -> PathBuf {
    let mut unused = path.to_owned();
    while fs::symlink_metadata(&unused).is_ok() {
        unused.add_extension("edited");
    }
    unused
}
