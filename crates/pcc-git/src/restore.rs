//! The steps by which a snapshot's index and files get back into a worktree. The caller has saved what is there.

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use pcc_core::Oid;
use pcc_core::error::{Context, Result};

use crate::mend::index_records;
use crate::{
    Change, Checkout, Git, REBASED_BRANCH, Repo, Snapshot, TreeEntry, path_from, path_list, records,
};

/// The paths that git does not compare with their files.
pub(super) struct IndexFlags {
    /// This includes paths that are about to be added outside a sparse checkout.
    pub skip_worktree: HashSet<PathBuf>,
    assume_unchanged: HashSet<PathBuf>,
}

impl IndexFlags {
    pub fn overlooks(&self, path: &Path) -> bool {
        self.skip_worktree.contains(path) || self.assume_unchanged.contains(path)
    }
}

/// An index that git uses in place of a checkout's own.
pub(super) struct TemporaryIndex<'a> {
    repo: &'a Repo,
    checkout: &'a Checkout,
    dir: tempfile::TempDir,
}

impl TemporaryIndex<'_> {
    pub fn git(&self, args: &[&str]) -> Git {
        let whole = ["-c", "core.splitIndex=false", "-c", "core.sparseCheckout=false"];
        let git = self.repo.git_of(self.checkout, &[&whole, args].concat());
        git.with(|git| git.env("GIT_INDEX_FILE", self.dir.path().join("index")))
    }
}

impl Repo {
    /// A file that `now` does not hold, being ignored, and that going to `wanted` would overwrite.
    pub fn in_the_way(
        &self,
        worktree: &Path,
        now: &Snapshot,
        wanted: &Snapshot,
    ) -> Result<Option<PathBuf>> {
        let store = self.snapshot_objects()?;
        let changes = store.changes(&now.files, &wanted.files)?;
        let saved = store.verbatim_files(now)?;
        Ok(self
            .files_in_the_way(worktree, &changes)?
            .into_iter()
            .find(|path| !saved.contains(path)))
    }

    /// Gives a worktree that has no files yet the index and files of a snapshot, whose commits are published.
    pub fn fill_from(&self, worktree: &Path, wanted: &Snapshot) -> Result<()> {
        self.check_out(worktree, wanted.index.as_str())?;
        let store = self.snapshot_objects()?;
        let (gone, written): (Vec<_>, Vec<_>) = store
            .changes(&wanted.index, &wanted.files)?
            .into_iter()
            .partition(|change| change.new_mode == 0);
        remove_files(worktree, gone.into_iter().map(|change| change.path))?;
        store.write_raw(
            worktree,
            &wanted.files,
            &written.iter().map(|change| &*change.path).collect::<Vec<_>>(),
        )?;
        for (path, mode) in &wanted.private {
            let file = worktree.join(&**path);
            fs::set_permissions(&file, fs::Permissions::from_mode(*mode))
                .on_path("protect", &file)?;
        }
        Ok(())
    }

    /// The changed and untracked files, which a snapshot holds as they were on disk. It holds the others as git
    /// stores them, after filters and line-end conversion.
    pub fn verbatim_files(&self, snapshot: &Snapshot) -> Result<HashSet<PathBuf>> {
        if snapshot.index == snapshot.files {
            return Ok(HashSet::new());
        }
        let unstaged = self.changes(&snapshot.index, &snapshot.files)?.into_iter();
        Ok(unstaged.filter(|change| change.new_mode != 0).map(|change| change.path).collect())
    }

    /// The bytes that a blob has once it is checked out at a path.
    pub fn as_checked_out(&self, checkout: &Checkout, path: &Path, blob: &Oid) -> Result<Vec<u8>> {
        let mut option = std::ffi::OsString::from("--path=");
        option.push(path);
        self.git_of(checkout, &["cat-file", "--filters"]).arg(option).arg(blob.as_str()).run()
    }

    fn temporary_index<'a>(&'a self, checkout: &'a Checkout) -> Result<TemporaryIndex<'a>> {
        Ok(TemporaryIndex { repo: self, checkout, dir: tempfile::tempdir().in_tmpdir()? })
    }

    pub(super) fn copy_of_index<'a>(
        &'a self,
        checkout: &'a Checkout,
    ) -> Result<TemporaryIndex<'a>> {
        let index = self.temporary_index(checkout)?;
        crate::diff::copy_index(&checkout.git_dir.join("index"), &index.dir.path().join("index"))
            .on_path("copy the index of", &checkout.path)?;
        Ok(index)
    }

    /// Writes some of a snapshot's files into a folder of the worktree, as they would be at their own paths.
    pub(super) fn write_with_prefix(
        &self,
        checkout: &Checkout,
        snapshot: &Snapshot,
        paths: &HashSet<&Path>,
        prefix: &str,
    ) -> Result<()> {
        let verbatim = self.verbatim_files(snapshot)?;
        let (verbatim, converted): (Vec<&Path>, Vec<&Path>) =
            paths.iter().partition(|path| verbatim.contains(**path));
        let read = ["read-tree", snapshot.files.as_str()];
        let write = ["checkout-index", "--force", "-z", "--stdin", "--prefix", prefix];
        if !verbatim.is_empty() {
            let raw = self.raw(&checkout.path)?;
            raw.git(&read).run()?;
            raw.git(&write).input(path_list(&verbatim)).run()?;
        }
        if !converted.is_empty() {
            let index = self.temporary_index(checkout)?;
            index.git(&read).run()?;
            // A filter may ask for a password.
            let git = index.git(&write).input(path_list(&converted));
            git.with(|git| if self.is_trusting { git.in_foreground() } else { git }).run()?;
        }
        Ok(())
    }

    /// Reads the flags of an index that is about to get these changes.
    pub(super) fn index_flags(&self, checkout: &Checkout, staged: &[Change]) -> Result<IndexFlags> {
        let mut flags = IndexFlags {
            skip_worktree: self.outside_sparse_checkout(checkout, staged)?,
            assume_unchanged: HashSet::new(),
        };
        for record in records(&self.git_of(checkout, &["ls-files", "-v", "-z"]).run()?) {
            let [tag, b' ', path @ ..] = record else { continue };
            if tag.eq_ignore_ascii_case(&b'S') {
                flags.skip_worktree.insert(path_from(path));
            } else if tag.is_ascii_lowercase() {
                flags.assume_unchanged.insert(path_from(path));
            }
        }
        Ok(flags)
    }

    /// A file that is marked assume-unchanged and has been edited. Git's own rebase would overwrite it.
    pub fn hidden_edit(&self, checkout: &Checkout) -> Result<Option<PathBuf>> {
        let marked = Vec::from_iter(self.index_flags(checkout, &[])?.assume_unchanged);
        if marked.is_empty() {
            return Ok(None);
        }
        let index = self.copy_of_index(checkout)?;
        let unmark = ["update-index", "--no-assume-unchanged", "-z", "--stdin"];
        index.git(&unmark).input(path_list(&marked)).run()?;
        index.git(&["update-index", "-q", "--refresh"]).ask()?;
        let changed = index.git(&["diff-files", "--name-only", "-z"]).run()?;
        Ok(records(&changed).map(path_from).find(|path| marked.contains(path)))
    }

    /// Finds the added paths that a sparse checkout leaves out. Git before 2.41 only tells that by checking them out.
    fn outside_sparse_checkout(
        &self,
        checkout: &Checkout,
        staged: &[Change],
    ) -> Result<HashSet<PathBuf>> {
        let added: Vec<_> = staged.iter().filter(|change| change.old_mode == 0).collect();
        if added.is_empty() || !checkout.git_dir.join("info/sparse-checkout").exists() {
            return Ok(HashSet::new());
        }
        let tree = self.patched(&self.empty_tree()?, added.iter().copied())?;
        let dir = tempfile::tempdir().in_tmpdir()?;
        let files = dir.path().join("files");
        fs::create_dir(&files).in_tmpdir()?;
        let args = ["-c", "core.splitIndex=false", "read-tree", "--reset", "-u", tree.as_str()];
        let git = self.for_worktree(true).git_with(&checkout.git_dir, Some(&files), &args);
        git.with(|git| git.env("GIT_INDEX_FILE", dir.path().join("index"))).run()?;
        let is_absent = |path: &PathBuf| {
            [&files, &checkout.path].iter().all(|root| root.join(path).symlink_metadata().is_err())
        };
        Ok(added.into_iter().map(|change| change.path.clone()).filter(is_absent).collect())
    }

    /// Makes these changes to the index, and leaves its other entries as they are. Touches no file.
    pub(super) fn update_index(
        &self,
        checkout: &Checkout,
        staged: &[Change],
        flags: &IndexFlags,
    ) -> Result<()> {
        self.publish_files(staged.iter().map(|change| (change.new_mode, &change.new_id)))?;
        if !staged.is_empty() {
            let update = self.git_of(checkout, &["update-index", "-z", "--index-info"]);
            update.input(index_records(staged.iter())).run()?;
        }
        let present = staged.iter().filter(|change| change.new_mode != 0).map(|it| &it.path);
        let skipped: Vec<_> = present.filter(|path| flags.skip_worktree.contains(*path)).collect();
        if !skipped.is_empty() {
            let mark = self.git_of(checkout, &["update-index", "--skip-worktree", "-z", "--stdin"]);
            mark.input(path_list(&skipped)).run()?;
        }
        self.refresh_index(&checkout.path)
    }

    /// Replaces the unmerged versions of the chosen paths with those of a snapshot's index. Touches no file.
    pub fn clear_conflicts(
        &self,
        checkout: &Checkout,
        snapshot: &Snapshot,
        is_chosen: impl Fn(&Path) -> bool,
    ) -> Result<()> {
        let mut paths: Vec<_> =
            self.unmerged(checkout)?.into_iter().map(|file| file.path).collect();
        paths.retain(|path| is_chosen(path));
        if paths.is_empty() {
            return Ok(());
        }
        let remove = self.git_of(checkout, &["update-index", "--force-remove", "-z", "--stdin"]);
        remove.input(path_list(&paths)).run()?;
        let store = self.snapshot_objects()?;
        let entries = store.tree_entries(&snapshot.index, |entry| paths.contains(&entry.path))?;
        self.publish_files(entries.iter().map(|entry| (entry.mode, &entry.id)))?;
        let record = |entry: &TreeEntry| crate::unmerged::index_record(entry, 0, &entry.path);
        let add = self.git_of(checkout, &["update-index", "-z", "--index-info"]);
        add.input(entries.iter().flat_map(record).collect::<Vec<_>>()).run().map(drop)
    }

    pub fn read_blob(&self, blob: &Oid) -> Result<Vec<u8>> {
        self.git(&["cat-file", "blob", blob.as_str()]).run()
    }

    /// Stores bytes as a blob, without any conversion.
    pub fn write_blob(&self, bytes: Vec<u8>) -> Result<Oid> {
        let args = [&crate::refs::DURABLE[..], &["hash-object", "-w", "--stdin"]].concat();
        self.git(&args).input(bytes).id()
    }

    /// Writes some of a tree's files byte for byte.
    pub(super) fn write_raw(&self, root: &Path, tree: &Oid, paths: &[&Path]) -> Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        let raw = self.raw(root)?;
        raw.git(&["read-tree", tree.as_str()]).run()?;
        raw.git(&["checkout-index", "--force", "-z", "--stdin"])
            .input(path_list(paths))
            .run()
            .map(drop)
    }

    pub fn untracked_files(&self, worktree: &Path) -> Result<Vec<PathBuf>> {
        Ok(self.full_status(worktree)?.untracked)
    }

    pub fn ignored_files(&self, worktree: &Path) -> Result<Vec<PathBuf>> {
        Ok(self.full_status(worktree)?.ignored)
    }

    /// Points a worktree's HEAD at a branch, or else detaches it. Touches no file.
    pub fn set_head(&self, worktree: &Path, branch: Option<&str>, commit: &Oid) -> Result<()> {
        let git = match branch {
            Some(branch) => {
                self.git_in(worktree, &["symbolic-ref", "HEAD", &format!("refs/heads/{branch}")])
            }
            None => self.git_in(
                worktree,
                &["update-ref", "--no-deref", "-m", "git-pcc: undo", "HEAD", commit.as_str()],
            ),
        };
        git.run().map(drop)
    }

    /// Makes an unfinished rebase end on this branch, in case the session came back under a new one.
    pub fn retarget_rebase(&self, git_dir: &Path, branch: Option<&str>) -> Result<()> {
        let files = REBASED_BRANCH.map(|file| git_dir.join(file));
        match branch.zip(files.iter().find(|file| file.exists())) {
            Some((branch, file)) => {
                fs::write(file, format!("refs/heads/{branch}\n")).on_path("write", file)
            }
            None => Ok(()),
        }
    }

    pub fn refresh_index(&self, worktree: &Path) -> Result<()> {
        // With `-q`, git would not say that the index is locked.
        let refresh = ["update-index", "--unmerged", "--ignore-submodules", "--refresh"];
        self.git_in(worktree, &refresh).ask().map(drop)
    }
}

/// Folders that this empties go too.
pub(super) fn remove_files(worktree: &Path, paths: impl Iterator<Item = PathBuf>) -> Result<()> {
    for path in paths {
        let file = worktree.join(&path);
        if fs::symlink_metadata(&file).is_ok_and(|found| !found.is_dir()) {
            fs::remove_file(&file).on_path("remove", &file)?;
        }
        let folders = path.ancestors().filter(|dir| !dir.as_os_str().is_empty());
        folders.for_each(|dir| drop(fs::remove_dir(worktree.join(dir))));
    }
    Ok(())
}
