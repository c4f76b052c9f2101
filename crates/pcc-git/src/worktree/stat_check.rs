//! Compares a checkout's files with its index without starting git. It decides only what times and sizes leave in no
//! doubt, and leaves the rest for git to judge.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use gix_index::Entry;
use gix_index::entry::stat::{Options, Time};
use gix_index::entry::{Flags, Mode, Stage, Stat};
use gix_object::bstr::ByteSlice;
use pcc_core::Oid;
use rustix::fs::{FileType, lstat};

use super::addable_files;
use super::fingerprint::FileFingerprint;
use crate::command::path_from_bytes;
use crate::objects::Change;
use crate::odb::{from_gix_id, to_gix_id};
use crate::repo::{Checkout, Repo};
use pcc_core::error::OrLog;

/// Every time and size is compared, even where the user has told git to overlook some.
const STRICT_COMPARISON: Options =
    Options { trust_ctime: true, check_stat: true, use_nsec: true, use_stdev: false };

/// What times and sizes tell of a whole checkout.
#[derive(Default)]
pub(super) struct StatCheck {
    /// The files whose size has changed. Git too takes those for changed without reading them.
    pub resized: BTreeSet<PathBuf>,
    /// The tracked files that may have changed, and whatever the tracked folders hold that the index does not.
    pub doubtful: Vec<PathBuf>,
    /// Whether the index is known to be the same as HEAD.
    pub has_nothing_staged: bool,
}

#[derive(PartialEq)]
enum FileState {
    Unchanged,
    Resized,
    Doubtful,
}

/// The entries that are directly in each tracked folder, in order. A folder's path ends with a slash, and that of the
/// root is empty.
type EntriesByFolder<'a> = BTreeMap<&'a [u8], Vec<(&'a [u8], &'a Entry)>>;

/// An index that has been read in this process.
pub(super) struct IndexFile {
    pub file: gix_index::File,
}

impl Repo {
    /// Reads an index. Returns `None` if it is missing, or if only git can read it.
    pub(super) fn read_index(&self, path: &Path) -> Option<IndexFile> {
        // Git does not verify the checksum either.
        let skips_checksum = true;
        let hash = self.object_database().hash;
        let file = gix_index::File::at(path, hash, skips_checksum, Default::default());
        Some(IndexFile { file: file.or_trace("cannot read an index in this process")? })
    }

    /// Returns the tree of `head`, if the index's cached tree shows that nothing is staged.
    pub(super) fn unchanged_tree(&self, index: &IndexFile, head: &Oid) -> Option<Oid> {
        let cached = index.file.tree().filter(|tree| tree.num_entries.is_some())?;
        self.tree_of(head).ok().filter(|tree| *tree == from_gix_id(cached.id))
    }

    /// Checks every tracked file and folder, and adds them to the fingerprint. Returns `None` where those do not tell
    /// all, as with a submodule that is checked out.
    pub(super) fn stat_check(
        &self,
        checkout: &Checkout,
        fingerprint: &mut FileFingerprint,
    ) -> Option<StatCheck> {
        let head = checkout.head.as_ref()?;
        let index = self.read_index(&checkout.git_dir.join("index"))?;
        if index.has_populated_submodule(&checkout.path) {
            return None;
        }

        let folders = index.entries_by_folder();
        let mut check = StatCheck::default();
        for (folder, entries) in &folders {
            fingerprint.add(&[folder, &b".gitignore"[..]].concat());
            for (path, entry) in entries {
                match index.compare(entry, fingerprint.add(path)) {
                    FileState::Unchanged => {}
                    FileState::Resized => {
                        check.resized.insert(path_from_bytes(path));
                    }
                    FileState::Doubtful => check.doubtful.push(path_from_bytes(path)),
                }
            }
            check.doubtful.extend(untracked_entries(&checkout.path, folder, &folders));
        }
        check.has_nothing_staged = self.unchanged_tree(&index, head).is_some();
        Some(check)
    }
}

impl IndexFile {
    pub fn has_conflicts(&self) -> bool {
        self.file.entries().iter().any(|entry| entry.stage() != Stage::Unconflicted)
    }

    /// Whether every tracked file is certainly as the index has it. Submodules are not looked at.
    pub fn matches_all_files(&self, root: &Path) -> bool {
        for (folder, entries) in self.entries_by_folder() {
            // Git takes the files of a folder that has become a link for deleted.
            if let Some(name) = folder.strip_suffix(b"/")
                && root.join(path_from_bytes(name)).is_symlink()
            {
                return false;
            }
            for (path, entry) in entries {
                let on_disk = lstat(root.join(path_from_bytes(path))).ok();
                if entry.mode != Mode::COMMIT
                    && self.compare(entry, on_disk) != FileState::Unchanged
                {
                    return false;
                }
            }
        }
        true
    }

    /// Lists the files whose entries are from this second or a later one, and that are not certainly unchanged.
    pub fn doubtful_files_written_since(&self, root: &Path, second: u64) -> Vec<PathBuf> {
        let mut doubtful = Vec::new();
        for entry in self.file.entries() {
            let path = path_from_bytes(entry.path(&self.file));
            if u64::from(entry.stat.mtime.secs) >= second
                && self.compare(entry, lstat(root.join(&path)).ok()) != FileState::Unchanged
            {
                doubtful.push(path);
            }
        }
        doubtful
    }

    /// Whether the index has the old side of a change, and the file is certainly as the index has it.
    pub fn has_old_side(&self, root: &Path, change: &Change) -> bool {
        let path = change.path.as_os_str().as_bytes().as_bstr();
        let Some(entry) = self.file.entry_by_path_and_stage(path, Stage::Unconflicted) else {
            // A sparse index may have the path inside the entry for a folder.
            return change.is_addition() && !self.file.is_sparse();
        };
        entry.id == to_gix_id(&change.old_id)
            && entry.mode.bits() == change.old_mode
            && !addable_files(root, &[&change.path]).is_empty()
            && self.compare(entry, lstat(root.join(&change.path)).ok()) == FileState::Unchanged
    }

    fn has_populated_submodule(&self, root: &Path) -> bool {
        let mut submodules = self.file.entries().iter().filter(|entry| entry.mode == Mode::COMMIT);
        submodules
            .any(|entry| root.join(path_from_bytes(entry.path(&self.file))).join(".git").exists())
    }

    fn entries_by_folder(&self) -> EntriesByFolder<'_> {
        let mut folders = EntriesByFolder::from([(&b""[..], Vec::new())]);
        for entry in self.file.entries() {
            let path: &[u8] = entry.path(&self.file);
            // A sparse index has an entry for each folder that is left out.
            let path = path.strip_suffix(b"/").unwrap_or(path);
            let mut folder = folder_of(path);
            let entries = folders.entry(folder).or_default();
            entries.push((path, entry));

            // The folders above a new one are tracked too, even if they hold no file themselves.
            if entries.len() == 1 {
                while let Some(name) = folder.strip_suffix(b"/") {
                    folder = folder_of(name);
                    folders.entry(folder).or_default();
                }
            }
        }
        folders
    }

    /// Compares an entry with what is at its path, if anything is.
    fn compare(&self, entry: &Entry, on_disk: Option<rustix::fs::Stat>) -> FileState {
        let special_flags = entry.flags
            & (Flags::STAGE_MASK
                | Flags::ASSUME_VALID
                | Flags::INTENT_TO_ADD
                | Flags::SKIP_WORKTREE);
        let file = match on_disk {
            Some(file) if special_flags.is_empty() => file,
            None if special_flags == Flags::SKIP_WORKTREE => return FileState::Unchanged,
            _ => return FileState::Doubtful,
        };

        // Git sets an entry's size to 0 where it wants the file to be read again.
        let must_be_read = entry.stat.size == 0 && !entry.id.is_empty_blob();
        let stat = index_stat(&file);
        let is_racy = stat.is_racy(self.file.timestamp(), STRICT_COMPARISON);
        if index_mode(&file) != Some(entry.mode) || must_be_read {
            FileState::Doubtful
        } else if entry.stat.matches(&stat, STRICT_COMPARISON) && !is_racy {
            FileState::Unchanged
        } else if entry.stat.size != stat.size && entry.stat.size != 0 {
            FileState::Resized
        } else {
            FileState::Doubtful
        }
    }
}

/// Returns the part of a path up to and including its last slash.
fn folder_of(path: &[u8]) -> &[u8] {
    &path[..memchr::memrchr(b'/', path).map_or(0, |slash| slash + 1)]
}

/// Returns the mode that a file would have in the index.
fn index_mode(file: &rustix::fs::Stat) -> Option<Mode> {
    match FileType::from_raw_mode(file.st_mode) {
        FileType::RegularFile if file.st_mode & 0o100 == 0 => Some(Mode::FILE),
        FileType::RegularFile => Some(Mode::FILE_EXECUTABLE),
        FileType::Symlink => Some(Mode::SYMLINK),
        _ => None,
    }
}

/// Returns a file's times and size as the index would have them. It keeps the low 32 bits of each number.
#[allow(clippy::unnecessary_cast, reason = "the fields' types differ between systems")]
fn index_stat(file: &rustix::fs::Stat) -> Stat {
    Stat {
        mtime: Time { secs: file.st_mtime as u32, nsecs: file.st_mtime_nsec as u32 },
        ctime: Time { secs: file.st_ctime as u32, nsecs: file.st_ctime_nsec as u32 },
        dev: file.st_dev as u32,
        ino: file.st_ino as u32,
        uid: file.st_uid,
        gid: file.st_gid,
        size: file.st_size as u32,
    }
}

/// Returns what a tracked folder holds that is neither a tracked file nor a tracked folder.
fn untracked_entries(root: &Path, folder: &[u8], folders: &EntriesByFolder) -> Vec<PathBuf> {
    let entries = &folders[folder];
    let mut untracked = Vec::new();
    for child in fs::read_dir(root.join(path_from_bytes(folder))).into_iter().flatten().flatten() {
        let name = child.file_name();
        let has_entry =
            entries.binary_search_by(|(path, _)| path[folder.len()..].cmp(name.as_bytes())).is_ok();
        let is_tracked_folder = || {
            child.file_type().is_ok_and(|kind| kind.is_dir())
                && folders.contains_key(&[folder, name.as_bytes(), b"/"].concat()[..])
        };
        if name != ".git" && !has_entry && !is_tracked_folder() {
            untracked.push(path_from_bytes(folder).join(name));
        }
    }
    untracked
}
