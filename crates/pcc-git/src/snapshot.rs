//! Saves a checkout's index and files as objects of the snapshot store. Never writes to its index, its files or the stash.

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use pcc_core::error::Result;
use pcc_core::{Oid, StoredPath};
use serde::{Deserialize, Serialize};

use crate::mend::files_among;
use crate::refs::DURABLE;
use crate::status::Status;
use crate::{Checkout, Repo, TreeEntry, is_folder, path_from, path_list, records, split_once};

/// The address of the author and committer of git-pcc's own commits.
pub const OWN_ADDRESS: &str = "git-pcc@localhost";
/// Past this many, a snapshot with a size limit leaves out untracked folders.
const MAX_UNTRACKED: usize = 10_000;
/// Untracked files may together be as large as this many files of the largest size.
const MAX_FULL_SIZE_FILES: u64 = 10;

/// Stored in the operation log, so fields are only ever added.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    pub head: Option<Oid>,
    /// The tree of the index. A conflicted path has our side.
    pub index: Oid,
    /// That tree, with the exact bytes of every changed or untracked file.
    pub files: Oid,
    /// Files and folders that were too large to save, or could not be read.
    pub skipped: Vec<StoredPath>,
    /// The permissions of saved files that others may not read, which a tree cannot hold.
    pub private: Vec<(StoredPath, u32)>,
}

impl Snapshot {
    /// That of a checkout which is at a commit and has no changes.
    pub fn of_commit(commit: &Oid) -> Self {
        Self {
            head: Some(commit.clone()),
            index: commit.clone(),
            files: commit.clone(),
            skipped: Vec::new(),
            private: Vec::new(),
        }
    }
}

/// Which files a snapshot leaves out for being larger than so many bytes.
#[derive(Clone, Copy)]
enum Limit {
    None,
    Untracked(u64),
    /// This leaves out unreadable files too.
    Any(u64),
}

/// A snapshot, and what else was found while taking it. Paths are relative to the checkout.
pub struct Contents {
    pub snapshot: Snapshot,
    /// Changed and untracked paths, counting edits that the index has been told to overlook.
    pub dirty: Vec<PathBuf>,
    pub ignored: Vec<PathBuf>,
    /// Submodules and other repositories inside it, whose files are not in the snapshot.
    pub repositories: Vec<PathBuf>,
}

/// What `ls-files --stage -v` shows.
#[derive(Default)]
struct Index {
    /// For `update-index --index-info`.
    entries: Vec<u8>,
    /// Marked assume-unchanged or skip-worktree.
    overlooked: Vec<PathBuf>,
    submodules: Vec<PathBuf>,
}

impl Index {
    fn parse(listing: &[u8]) -> Self {
        let mut index = Self::default();
        for record in records(listing) {
            let (header, path) = split_once(record, b'\t');
            let [tag, b' ', entry @ .., b' ', b'0' | b'2'] = header else { continue };
            index.entries.extend([entry, b" 0\t", path, b"\0"].concat());
            if entry.starts_with(b"160000") {
                index.submodules.push(path_from(path));
            } else if *tag == b'S' || tag.is_ascii_lowercase() {
                index.overlooked.push(path_from(path));
            }
        }
        index
    }
}

impl Repo {
    /// Of a missing worktree, the index alone is saved.
    pub fn snapshot(&self, checkout: &Checkout, max_file: Option<u64>) -> Result<Contents> {
        self.snapshot_within(checkout, max_file.map_or(Limit::None, Limit::Any))
    }

    /// Saves every change to a tracked file, whatever its size. The caller must keep the untracked files that are
    /// left out, either by not touching them or by setting them aside.
    pub fn snapshot_without_large_untracked(
        &self,
        checkout: &Checkout,
        max_file: u64,
    ) -> Result<Contents> {
        self.snapshot_within(checkout, Limit::Untracked(max_file))
    }

    /// Adds the files that a snapshot left out and that going to `wanted` would overwrite.
    pub fn save_what_is_overwritten(
        &self,
        checkout: &Checkout,
        snapshot: &mut Snapshot,
        wanted: &Snapshot,
    ) -> Result<()> {
        if snapshot.skipped.is_empty() {
            return Ok(());
        }
        let skipped: HashSet<&Path> = snapshot.skipped.iter().map(|path| &**path).collect();
        let is_skipped = |it: &TreeEntry| it.path.ancestors().any(|part| skipped.contains(part));
        let store = self.snapshot_objects()?;
        let entries = store.tree_entries(&wanted.files, is_skipped)?;
        let paths: Vec<_> = entries.iter().map(|entry| &*entry.path).collect();
        let paths = files_among(&checkout.path, &paths);
        if !paths.is_empty() {
            let raw = store.raw(&checkout.path)?;
            raw.git(&["read-tree", snapshot.files.as_str()]).run()?;
            raw.git(&["update-index", "--add", "-z", "--stdin"]).input(path_list(&paths)).run()?;
            snapshot.files = raw.git(&["write-tree", "--missing-ok"]).id()?;
            snapshot.skipped.retain(|path| !paths.contains(&&**path));
        }
        Ok(())
    }

    fn snapshot_within(&self, checkout: &Checkout, limit: Limit) -> Result<Contents> {
        let store = self.snapshot_objects()?;
        // A file can vanish between being listed and being read.
        let take = || store.take_snapshot(checkout, limit);
        take().or_else(|_| take()).or_else(|_| take())
    }

    fn take_snapshot(&self, checkout: &Checkout, limit: Limit) -> Result<Contents> {
        let root = if checkout.is_present { &checkout.path } else { &checkout.git_dir };
        let status = if checkout.is_present { self.full_status(root)? } else { Status::default() };
        let list =
            self.git_with(&checkout.git_dir, Some(root), &["ls-files", "--stage", "-v", "-z"]);
        let mut index = Index::parse(&list.run()?);
        let raw = self.raw(root)?;
        let write_tree = || raw.git(&["write-tree", "--missing-ok"]).id();
        match checkout.head.as_ref().filter(|_| checkout.is_unfilled()) {
            Some(head) => raw.git(&["read-tree", head.as_str()]).run()?,
            None => raw.git(&["update-index", "-z", "--index-info"]).input(index.entries).run()?,
        };
        let staged = write_tree()?;

        let on_disk = |path: &Path| {
            fs::symlink_metadata(root.join(path)).ok().filter(|_| checkout.is_present)
        };
        let (mut repositories, mut untracked): (Vec<_>, Vec<_>) =
            status.untracked.into_iter().partition(|path| is_folder(path));
        let mut dirty = repositories.clone();
        let mut skipped = match limit {
            Limit::Untracked(max_file) | Limit::Any(max_file) => {
                self.leave_out_untracked(root, &mut untracked, max_file)?
            }
            Limit::None => Vec::new(),
        };
        let is_left_out = |path: &Path, size: u64| match limit {
            Limit::Any(max_file) => size > max_file || fs::File::open(root.join(path)).is_err(),
            Limit::Untracked(_) | Limit::None => false,
        };
        index.overlooked.retain(|path| on_disk(path).is_some());
        let mut gone = Vec::new();
        let mut present = Vec::new();
        for path in status.unstaged.into_iter().chain(untracked).chain(index.overlooked) {
            let is_behind_a_link =
                path.ancestors().skip(1).any(|dir| on_disk(dir).is_some_and(|it| it.is_symlink()));
            match on_disk(&path).filter(|_| !is_behind_a_link) {
                Some(file) if file.is_dir() && index.submodules.contains(&path) => dirty.push(path),
                Some(file) if file.is_file() && is_left_out(&path, file.len()) => {
                    skipped.push(path)
                }
                Some(file) if file.is_file() || file.is_symlink() => present.push(path),
                _ => gone.push(path),
            }
        }
        for (options, paths) in
            [(&["--force-remove"][..], &gone), (&["--add", "--replace"], &present)]
        {
            if !paths.is_empty() {
                let args = [&["update-index"], options, &["-z", "--stdin"]].concat();
                raw.git(&args).input(path_list(paths)).run()?;
            }
        }
        let files =
            if gone.is_empty() && present.is_empty() { staged.clone() } else { write_tree()? };

        let head = status.head.or_else(|| checkout.head.clone());
        let committed = match &head {
            Some(head) => head.clone(),
            None => self.empty_tree()?,
        };
        for (from, to) in
            [(&committed, &staged), (&staged, &files)].into_iter().filter(|(from, to)| from != to)
        {
            dirty.extend(self.changes(from, to)?.into_iter().map(|change| change.path));
        }
        dirty.extend(skipped.iter().cloned());
        dirty.sort();
        dirty.dedup();
        let has_files = |path: &PathBuf| {
            fs::read_dir(root.join(path)).is_ok_and(|mut dir| dir.next().is_some())
        };
        repositories.extend(
            index.submodules.into_iter().filter(|path| checkout.is_present && has_files(path)),
        );
        let with_mode = |path: PathBuf| {
            Some((on_disk(&path).filter(|file| file.is_file())?.mode() & 0o777, path))
        };
        let modes =
            present.into_iter().filter_map(with_mode).filter(|(mode, _)| mode & 0o044 != 0o044);
        let private = modes.map(|(mode, path)| (StoredPath(path), mode)).collect();
        let skipped = skipped.into_iter().map(StoredPath).collect();
        Ok(Contents {
            snapshot: Snapshot { head, index: staged, files, skipped, private },
            dirty,
            ignored: status.ignored,
            repositories,
        })
    }

    /// Takes the untracked files that are too large, alone or together, out of the list. Returns them, with a folder
    /// standing for all that it holds.
    fn leave_out_untracked(
        &self,
        root: &Path,
        untracked: &mut Vec<PathBuf>,
        max_file: u64,
    ) -> Result<Vec<PathBuf>> {
        let size = |path: &PathBuf| {
            let file = fs::symlink_metadata(root.join(path)).ok();
            file.filter(|file| file.is_file()).map_or(0, |file| file.len())
        };
        let mut room = max_file.saturating_mul(MAX_FULL_SIZE_FILES);
        let total: u64 = untracked.iter().map(size).filter(|size| *size <= max_file).sum();
        let mut skipped = Vec::new();
        if untracked.len() > MAX_UNTRACKED || total > room {
            // Such as a node_modules that nobody ignores.
            let listed = self.status(root, true)?.untracked;
            skipped.extend(listed.into_iter().filter(|path| is_folder(path)));
            let folders: HashSet<&Path> = skipped.iter().map(PathBuf::as_path).collect();
            untracked.retain(|path| !path.ancestors().any(|part| folders.contains(part)));
        }
        // The smallest come first, since they are the likeliest to have been written by hand.
        let mut by_size: Vec<_> = untracked.drain(..).map(|path| (size(&path), path)).collect();
        by_size.sort();
        for (size, path) in by_size {
            if size <= max_file.min(room) {
                room -= size;
                untracked.push(path);
            } else {
                skipped.push(path);
            }
        }
        untracked.sort();
        Ok(skipped)
    }

    /// A commit of the files, shaped like a stash: its parents are HEAD, the index, and then `also`.
    pub fn commit_snapshot(&self, snapshot: &Snapshot, also: &[Oid], message: &str) -> Result<Oid> {
        let store = self.snapshot_objects()?;
        let index = store.commit_tree(
            &snapshot.index,
            &Vec::from_iter(&snapshot.head),
            "git-pcc: index\n",
        )?;
        let parents: Vec<&Oid> = snapshot.head.iter().chain([&index]).chain(also).collect();
        store.commit_tree(&snapshot.files, &parents, message)
    }

    /// A commit of git-pcc's own, which is never signed.
    pub fn commit_tree(&self, tree: &Oid, parents: &[&Oid], message: &str) -> Result<Oid> {
        let args =
            ["-c", "i18n.commitEncoding=UTF-8", "commit-tree", "--no-gpg-sign", tree.as_str()];
        let mut git = self.git(&[&DURABLE[..], &args].concat());
        for role in ["AUTHOR", "COMMITTER"] {
            git = git.with(|git| {
                git.env(format!("GIT_{role}_NAME"), "git-pcc")
                    .env(format!("GIT_{role}_EMAIL"), OWN_ADDRESS)
            });
        }
        parents
            .iter()
            .fold(git, |git, parent| git.arg("-p").arg(parent.as_str()))
            .input(message)
            .id()
    }
}
