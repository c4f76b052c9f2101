//! Holds a checkout's files against its index without starting git. It settles only what times and sizes leave in
//! no doubt, and names the rest for git to judge.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use gix_index::entry::stat::{Options, Time};
use gix_index::entry::{Flags, Mode, Stat};
use gix_index::hash::Kind;
use gix_index::{Entry, File};
use pcc_core::Oid;
use rustix::fs::FileType;

use crate::watch::Watch;
use crate::{Checkout, Repo, lines, path_from};

const STRICTLY: Options =
    Options { trust_ctime: true, check_stat: true, use_nsec: true, use_stdev: false };

#[derive(Default)]
pub struct Glance {
    /// Git too takes a file of another size for changed, without reading it.
    pub resized: BTreeSet<PathBuf>,
    /// Tracked files that may have changed, and what the tracked folders hold that the index does not.
    pub doubtful: Vec<PathBuf>,
    /// Whether the index is known to be as HEAD.
    pub has_nothing_staged: bool,
}

enum Verdict {
    Unchanged,
    Resized,
    Doubtful,
}

/// By the path of each tracked folder with its closing slash, the entries directly in it, in order.
type Folders<'a> = BTreeMap<&'a [u8], Vec<(&'a [u8], &'a Entry)>>;

fn folder_of(path: &[u8]) -> &[u8] {
    &path[..memchr::memrchr(b'/', path).map_or(0, |at| at + 1)]
}

fn by_folder(index: &File) -> Folders<'_> {
    let mut folders = Folders::from([(&b""[..], Vec::new())]);
    for entry in index.entries() {
        let path: &[u8] = entry.path(index);
        // A sparse index has an entry for each folder that is left out.
        let path = path.strip_suffix(b"/").unwrap_or(path);
        let mut folder = folder_of(path);
        let entries = folders.entry(folder).or_default();
        entries.push((path, entry));
        let is_new = entries.len() == 1;
        while let Some(name) = folder.strip_suffix(b"/").filter(|_| is_new) {
            folder = folder_of(name);
            folders.entry(folder).or_default();
        }
    }
    folders
}

/// The index keeps the low 32 bits of each number.
#[allow(clippy::unnecessary_cast, reason = "the fields' types differ between systems")]
fn as_indexed(file: &rustix::fs::Stat) -> (Option<Mode>, Stat) {
    let mode = match FileType::from_raw_mode(file.st_mode) {
        FileType::RegularFile if file.st_mode & 0o100 == 0 => Some(Mode::FILE),
        FileType::RegularFile => Some(Mode::FILE_EXECUTABLE),
        FileType::Symlink => Some(Mode::SYMLINK),
        _ => None,
    };
    let stat = Stat {
        mtime: Time { secs: file.st_mtime as u32, nsecs: file.st_mtime_nsec as u32 },
        ctime: Time { secs: file.st_ctime as u32, nsecs: file.st_ctime_nsec as u32 },
        dev: file.st_dev as u32,
        ino: file.st_ino as u32,
        uid: file.st_uid,
        gid: file.st_gid,
        size: file.st_size as u32,
    };
    (mode, stat)
}

fn judge(index: &File, entry: &Entry, found: Option<rustix::fs::Stat>) -> Verdict {
    let special =
        Flags::STAGE_MASK | Flags::ASSUME_VALID | Flags::INTENT_TO_ADD | Flags::SKIP_WORKTREE;
    let (mode, stat) = match found {
        Some(file) if !entry.flags.intersects(special) => as_indexed(&file),
        None if entry.flags & special == Flags::SKIP_WORKTREE => return Verdict::Unchanged,
        _ => return Verdict::Doubtful,
    };
    // Git sets the size to nothing where it wants the file read again.
    if mode != Some(entry.mode) || entry.stat.size == 0 && !entry.id.is_empty_blob() {
        Verdict::Doubtful
    } else if entry.stat.matches(&stat, STRICTLY) && !stat.is_racy(index.timestamp(), STRICTLY) {
        Verdict::Unchanged
    } else if entry.stat.size != stat.size && entry.stat.size != 0 {
        Verdict::Resized
    } else {
        Verdict::Doubtful
    }
}

/// What a tracked folder holds that is neither an entry nor a tracked folder.
fn strangers(root: &Path, folder: &[u8], folders: &Folders) -> Vec<PathBuf> {
    let entries = &folders[folder];
    let mut found = Vec::new();
    for child in fs::read_dir(root.join(path_from(folder))).into_iter().flatten().flatten() {
        let name = child.file_name();
        let is_known = name == ".git"
            || entries
                .binary_search_by(|(path, _)| path[folder.len()..].cmp(name.as_bytes()))
                .is_ok()
            || child.file_type().is_ok_and(|kind| kind.is_dir())
                && folders.contains_key(&[folder, name.as_bytes(), b"/"].concat()[..]);
        if !is_known {
            found.push(path_from(folder).join(name));
        }
    }
    found
}

impl Repo {
    /// Adds each tracked file and folder to `watch`. `None` where those do not tell all, as with a submodule.
    pub(super) fn glance(&self, checkout: &Checkout, watch: &mut Watch) -> Option<Glance> {
        let head = checkout.head.as_ref()?;
        let kind = Kind::from_hex_len(head.as_str().len())?;
        let index =
            File::at(checkout.git_dir.join("index"), kind, true, Default::default()).ok()?;
        let is_filled = |it: &Entry| {
            it.mode == Mode::COMMIT
                && checkout.path.join(path_from(it.path(&index))).join(".git").exists()
        };
        if index.entries().iter().any(is_filled) {
            return None;
        }
        let folders = by_folder(&index);
        let mut glance = Glance::default();
        for (folder, entries) in &folders {
            watch.add(&[folder, &b".gitignore"[..]].concat());
            for (path, entry) in entries {
                match judge(&index, entry, watch.add(path)) {
                    Verdict::Unchanged => {}
                    Verdict::Resized => drop(glance.resized.insert(path_from(path))),
                    Verdict::Doubtful => glance.doubtful.push(path_from(path)),
                }
            }
            glance.doubtful.extend(strangers(&checkout.path, folder, &folders));
        }
        let tree = index.tree().filter(|tree| tree.num_entries.is_some());
        glance.has_nothing_staged =
            tree.is_some_and(|tree| self.tree_of_head(head) == Some(tree.id.to_string()));
        Some(glance)
    }

    /// One git command answers for every checkout, and a commit's tree never changes.
    fn tree_of_head(&self, head: &Oid) -> Option<String> {
        static TREES: Mutex<Option<HashMap<String, String>>> = Mutex::new(None);
        let mut trees = TREES.lock().unwrap_or_else(PoisonError::into_inner);
        if trees.as_ref().is_none_or(|trees| !trees.contains_key(head.as_str())) {
            let linked = self
                .linked_git_dirs()
                .filter_map(|dir| Some(format!("worktrees/{}/HEAD", dir.file_name()?.to_str()?)));
            let heads = linked.chain(["main-worktree/HEAD".to_owned(), head.to_string()]);
            let list = self.git(&[
                "rev-list",
                "--no-walk",
                "--no-commit-header",
                "--format=%H %T",
                "--ignore-missing",
                "--stdin",
            ]);
            let listed = list.input(lines(heads)).text().ok()?;
            let pairs = listed.lines().filter_map(|line| line.split_once(' '));
            *trees = Some(pairs.map(|(commit, tree)| (commit.into(), tree.into())).collect());
        }
        trees.as_ref()?.get(head.as_str()).cloned()
    }
}
