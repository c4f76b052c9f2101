//! Reads and changes a checkout's own index through git: its conflicts, its flags and its entries.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use pcc_core::Oid;
use pcc_core::error::{Context, Result};
use pcc_core::process::Process;

use crate::command::{GitCommand, path_from_bytes, path_list, records, split_once};
use crate::objects::{Change, GITLINK, TreeEntry};
use crate::repo::{Checkout, Repo, WorktreePaths};

/// A path that has a conflict, and so has several versions in an index.
#[derive(Clone, Debug, PartialEq)]
pub struct Unmerged {
    pub path: PathBuf,
    /// The base, our version and their version, of which any may be absent.
    pub stages: [Option<TreeEntry>; 3],
}

impl Unmerged {
    /// Reads records as `git ls-files --unmerged -z` prints them.
    pub fn parse_list<'a>(records: impl IntoIterator<Item = &'a [u8]>) -> Vec<Self> {
        let mut by_path: BTreeMap<PathBuf, [Option<TreeEntry>; 3]> = BTreeMap::new();
        for record in records {
            let (header, _path) = split_once(record, b'\t');
            if let Some(stage @ b'1'..=b'3') = header.last()
                && let Some(entry) = TreeEntry::parse(record)
            {
                let stages = by_path.entry(entry.path.clone()).or_default();
                stages[usize::from(stage - b'1')] = Some(entry);
            }
        }
        by_path.into_iter().map(|(path, stages)| Self { path, stages }).collect()
    }
}

/// The paths whose index entries git does not compare with their files.
#[derive(Default)]
pub(crate) struct IndexFlags {
    pub skip_worktree: HashSet<PathBuf>,
    assume_unchanged: HashSet<PathBuf>,
}

impl IndexFlags {
    /// Whether git would not notice an edit to this file.
    pub fn hides_edits_to(&self, path: &Path) -> bool {
        self.skip_worktree.contains(path) || self.assume_unchanged.contains(path)
    }
}

impl Repo {
    /// Returns the paths that have a conflict in a checkout's index.
    pub fn unmerged(&self, checkout: &Checkout) -> Result<Vec<Unmerged>> {
        let listing = self.git_in_checkout(checkout, &["ls-files", "--unmerged", "-z"]).bytes()?;
        Ok(Unmerged::parse_list(records(&listing)))
    }

    pub(crate) fn index_flags(&self, checkout: &Checkout) -> Result<IndexFlags> {
        let mut flags = IndexFlags::default();
        for record in records(&self.git_in_checkout(checkout, &["ls-files", "-v", "-z"]).bytes()?) {
            let [tag, b' ', path @ ..] = record else { continue };
            if tag.eq_ignore_ascii_case(&b'S') {
                flags.skip_worktree.insert(path_from_bytes(path));
            } else if tag.is_ascii_lowercase() {
                flags.assume_unchanged.insert(path_from_bytes(path));
            }
        }
        Ok(flags)
    }

    /// Returns a file that is marked assume-unchanged and has been edited. Git's own rebase would overwrite it.
    pub fn edited_assume_unchanged_file(&self, checkout: &Checkout) -> Result<Option<PathBuf>> {
        let marked: Vec<PathBuf> =
            self.index_flags(checkout)?.assume_unchanged.into_iter().collect();
        if marked.is_empty() {
            return Ok(None);
        }
        let index = self.copy_of_index(checkout)?;
        index.update(&["--no-assume-unchanged"], &marked)?;
        index.git(&["update-index", "-q", "--refresh"]).query()?;
        let changed = index.git(&["diff-files", "--name-only", "-z"]).bytes()?;
        Ok(records(&changed).map(path_from_bytes).find(|path| marked.contains(path)))
    }

    /// Returns a file as the last merge left it, with the line endings that it has on the disk.
    pub fn auto_merge_content(&self, checkout: &Checkout, path: &Path) -> Option<Vec<u8>> {
        let mut revision = OsString::from("AUTO_MERGE:");
        revision.push(path);
        self.git_in_checkout(checkout, &["cat-file", "--filters"]).arg(revision).bytes().ok()
    }

    /// Returns the bytes that a blob has once it is checked out at a path.
    pub fn checked_out_content(
        &self,
        checkout: &Checkout,
        path: &Path,
        blob: &Oid,
    ) -> Result<Vec<u8>> {
        let mut option = OsString::from("--path=");
        option.push(path);
        let cat_file = self.git_in_checkout(checkout, &["cat-file", "--filters"]);
        cat_file.arg(option).arg(blob.as_str()).bytes()
    }

    /// Returns the id that a file would have if it were staged.
    pub fn hash_file(&self, checkout: &Checkout, path: &Path) -> Option<Oid> {
        self.git_in_checkout(checkout, &["hash-object", "--"]).arg(path).object_id().ok()
    }

    /// Returns a file's bytes after the filters and the encoding that its attributes ask for.
    pub fn content_if_staged(&self, checkout: &Checkout, path: &Path) -> Option<Vec<u8>> {
        let hash_object = self.git_in_checkout(checkout, &["hash-object", "-w", "--"]).arg(path);
        self.read_blobs([&hash_object.object_id().ok()?]).ok()?.pop()
    }

    /// Stages files as they are on the disk, or their deletion.
    pub fn stage(&self, checkout: &Checkout, paths: &[&Path]) -> Result<()> {
        self.update_index_paths(checkout, &["--add", "--remove"], paths)
    }

    /// Deletes a file, and stages its deletion.
    pub fn stage_removal(&self, checkout: &Checkout, path: &Path) -> Result<()> {
        self.update_index_paths(checkout, &["--force-remove"], &[path])?;
        remove_files(&checkout.path, &[path])
    }

    /// Stages one version, and writes it over the file. A submodule's own checkout stays where it is.
    pub fn stage_version(&self, checkout: &Checkout, entry: &TreeEntry) -> Result<()> {
        self.update_index_records(checkout, entry.index_record(0))?;
        if entry.mode != GITLINK {
            let args = ["checkout-index", "--force", "--index", "--"];
            self.git_in_checkout(checkout, &args).arg(&entry.path).run()?;
        }
        Ok(())
    }

    /// Runs `git update-index` with some options on these paths.
    pub(crate) fn update_index_paths(
        &self,
        checkout: &Checkout,
        options: &[&str],
        paths: &[impl AsRef<Path>],
    ) -> Result<()> {
        let update_index = self.git_in_checkout(checkout, &["update-index"]).args(options);
        update_index.args(["-z", "--stdin"]).input(path_list(paths)).run()
    }

    /// Puts entries into the index, which [`TreeEntry::index_record`] has formatted. This touches no file.
    pub(crate) fn update_index_records(&self, checkout: &Checkout, records: Vec<u8>) -> Result<()> {
        self.git_in_checkout(checkout, &["update-index", "-z", "--index-info"]).input(records).run()
    }

    /// Has git note the present times and sizes of the files that have not changed.
    pub fn refresh_index(&self, worktree: &Path) -> Result<()> {
        // With `-q`, git would not say that the index is locked.
        let args = ["update-index", "--unmerged", "--ignore-submodules", "--refresh"];
        self.git_in_worktree(worktree, &args).query()?;
        Ok(())
    }
}

impl WorktreePaths {
    /// Returns the changes that are being committed. This is for a commit's hook, whose environment names the index.
    pub fn staged_changes() -> Result<Vec<Change>> {
        let diff = GitCommand::new(Process::new("git"), &["diff", "--cached", "--raw", "-z"])
            .args(["--no-renames", "--no-abbrev", "--no-relative", "--no-color", "--no-ext-diff"]);
        Change::parse_list(&diff.bytes()?)
    }
}

/// Deletes files from a worktree, and the folders that this leaves empty.
pub(crate) fn remove_files(worktree: &Path, paths: &[&Path]) -> Result<()> {
    for path in paths {
        let file = worktree.join(path);
        if fs::symlink_metadata(&file).is_ok_and(|found| !found.is_dir()) {
            fs::remove_file(&file).on_path("remove", &file)?;
        }
        for folder in path.ancestors().filter(|folder| !folder.as_os_str().is_empty()) {
            match fs::remove_dir(worktree.join(folder)) {
                Err(error) if error.kind() == std::io::ErrorKind::DirectoryNotEmpty => break,
                // The path itself is usually no folder, and any of its folders may be gone already.
                Ok(()) | Err(_) => {}
            }
        }
    }
    Ok(())
}
