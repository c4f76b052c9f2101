//! Keeps the repository's `git gc` from taking objects that a snapshot needs.
//!
//! A snapshot builds on commits and files of the repository, whose `git gc` knows nothing of the store. So the store
//! has a hard link to each of the repository's object files, which takes no room for as long as the repository has
//! the file too.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use pcc_core::error::{Context, Result};

use super::SnapshotStore;
use crate::odb::{link_or_copy, lock, object_files};
use crate::repo::FolderTimes;
use crate::worktree::timestamp_granularity;
use pcc_core::error::OrLog;

/// The folder of the links, in the store.
pub(super) const FOLDER: &str = "linked";
/// Other processes may keep adding objects, but these are not the ones that a finished snapshot needs.
const MAX_PASSES: usize = 4;

impl SnapshotStore {
    /// Links the object files that have no link yet, those that the repository borrows from others included.
    pub(super) fn link_objects(&self) -> Result<()> {
        let links = self.dir.join(FOLDER);
        let mut folders = self.objects.object_dirs();
        // A borrowed folder on another disk may hold far more than this repository, and is not copied.
        let own_folder = folders.first().cloned();
        folders.retain(|folder| {
            Some(folder) == own_folder.as_ref() || device_of(folder) == device_of(&links)
        });

        // A `git gc` may move an object to a place that a pass has already seen.
        for _ in 0..MAX_PASSES {
            let mut has_found_any = false;
            for folder in &folders {
                for name in file_names(folder).iter().filter(|name| holds_objects(name)) {
                    let found = self.link_subfolder(&folder.join(name), &links.join(name));
                    has_found_any |= found.on_path("write to", &links)?;
                }
            }
            if !has_found_any {
                break;
            }
        }
        Ok(())
    }

    /// Links the new files of one subfolder, and returns whether there were any. A subfolder whose files all had
    /// links when it was last listed, and that has not changed since, is not listed again.
    fn link_subfolder(&self, subfolder: &Path, links: &Path) -> io::Result<bool> {
        let Some(modified) = modification_time(subfolder) else { return Ok(false) };
        let times = FolderTimes { objects: modified, links: modification_time(links) };
        let complete_subfolders = &self.objects.objects_cache.linked_subfolders;
        if lock(complete_subfolders).get(subfolder) == Some(&times) {
            return Ok(false);
        }
        let is_time_reliable = would_change_with_the_next_write(modified);

        let linked = file_names(links);
        let mut has_found_any = false;
        for name in file_names(subfolder).difference(&linked) {
            if !is_finished_object_file(subfolder, name) {
                continue;
            }
            has_found_any = true;
            match link_or_copy(&subfolder.join(name), &links.join(name)) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                result => result?,
            }
        }
        if is_time_reliable && !has_found_any {
            lock(complete_subfolders).insert(subfolder.to_owned(), times);
        }
        Ok(has_found_any)
    }

    /// Returns the links whose files the repository has deleted, and which now take up room. Where git has written a
    /// file again under the same name, and so with the same objects, the link is renewed.
    pub(super) fn stale_links(&self) -> Vec<PathBuf> {
        let links = self.dir.join(FOLDER);
        let folders = self.objects.object_dirs();
        let mut stale = Vec::new();
        for path in object_files(&links) {
            let link = links.join(&path);
            match folders.iter().map(|folder| folder.join(&path)).find(|file| file.exists()) {
                None => stale.push(link),
                Some(original) if fs::metadata(&link).is_ok_and(|file| file.nlink() == 1) => {
                    // This fails on a file system that has no hard links, where the copy stays.
                    self.renew_link(&original, &link)
                        .or_trace("cannot renew a link to an object file");
                }
                Some(_) => {}
            }
        }
        stale
    }

    fn renew_link(&self, original: &Path, link: &Path) -> io::Result<()> {
        let draft = self.dir.join("link.draft");
        if draft.exists() {
            fs::remove_file(&draft)?;
        }
        fs::hard_link(original, &draft)?;
        fs::rename(&draft, link)
    }
}

/// Whether an object folder's entry of this name holds packs or loose objects.
fn holds_objects(name: &OsStr) -> bool {
    name == "pack" || name.len() == 2
}

/// Whether a file holds objects or is a pack's index, and git has finished writing it.
fn is_finished_object_file(subfolder: &Path, name: &OsStr) -> bool {
    let name = name.to_string_lossy();
    if subfolder.ends_with("pack") {
        let is_temporary = name.starts_with('.') || name.starts_with("tmp");
        !is_temporary && (name.ends_with(".pack") || name.ends_with(".idx"))
    } else {
        name.bytes().all(|byte| byte.is_ascii_hexdigit())
    }
}

/// Whether a modification time is so long ago that another write could not leave the same one.
fn would_change_with_the_next_write(modified: SystemTime) -> bool {
    let has_fraction =
        modified.duration_since(UNIX_EPOCH).is_ok_and(|time| time.subsec_nanos() != 0);
    modified.elapsed().is_ok_and(|age| age > timestamp_granularity(has_fraction))
}

fn file_names(folder: &Path) -> HashSet<OsString> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.file_name()).collect()
}

fn modification_time(folder: &Path) -> Option<SystemTime> {
    fs::metadata(folder).and_then(|metadata| metadata.modified()).ok()
}

fn device_of(folder: &Path) -> Option<u64> {
    fs::metadata(folder).ok().map(|metadata| metadata.dev())
}
