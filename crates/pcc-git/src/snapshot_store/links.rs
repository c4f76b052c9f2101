//! Keeps the repository's `git gc` from taking objects that a snapshot needs.
//!
//! A snapshot builds on commits and files of the repository, whose `git gc` knows nothing of the store. So the store
//! has a hard link to each of the repository's object files, which takes no room for as long as the repository has
//! the file too.

use std::collections::HashSet;
use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use pcc_core::error::{Context, Result};

use super::SnapshotStore;
use crate::objects::{link_or_copy, object_files};

/// The folder of the links, in the store.
pub(super) const FOLDER: &str = "linked";
/// Other processes may keep adding objects, but these are not the ones that a finished snapshot needs.
const MAX_PASSES: usize = 4;

/// Whether a file holds objects or is a pack's index, and git has finished writing it.
fn is_linked(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    if path.starts_with("pack") {
        let is_temporary = name.starts_with('.') || name.starts_with("tmp");
        !is_temporary && (name.ends_with(".pack") || name.ends_with(".idx"))
    } else {
        name.bytes().all(|byte| byte.is_ascii_hexdigit())
    }
}

impl SnapshotStore {
    /// Links the object files that have no link yet, those that the repository borrows from others included.
    pub(super) fn link_objects(&self) -> Result<()> {
        let links = self.dir.join(FOLDER);
        let mut linked: HashSet<PathBuf> = object_files(&links).into_iter().collect();
        let folders = self.objects.object_dirs();
        // A `git gc` may move an object to a place that a pass has already seen.
        for _ in 0..MAX_PASSES {
            let mut has_found_any = false;
            for (index, folder) in folders.iter().enumerate() {
                // A borrowed folder on another disk may hold far more than this repository, and is not copied.
                if index > 0 && device_of(folder) != device_of(&links) {
                    continue;
                }
                let mut new = object_files(folder);
                new.retain(|path| is_linked(path) && !linked.contains(path));
                has_found_any |= !new.is_empty();
                for path in new {
                    match link_or_copy(&folder.join(&path), &links.join(&path)) {
                        Err(error) if error.kind() == ErrorKind::NotFound => continue,
                        result => result.on_path("write to", &links)?,
                    }
                    linked.insert(path);
                }
            }
            if !has_found_any {
                break;
            }
        }
        Ok(())
    }

    /// Returns the links whose files the repository has deleted, and which now take up room. Where git has written a
    /// file again under the same name, and so with the same objects, the link is renewed.
    pub(super) fn stale_links(&self) -> Vec<PathBuf> {
        let links = self.dir.join(FOLDER);
        let folders = self.objects.object_dirs();
        let draft = self.dir.join("link.draft");
        let mut stale = Vec::new();
        for path in object_files(&links) {
            let link = links.join(&path);
            match folders.iter().map(|folder| folder.join(&path)).find(|file| file.exists()) {
                None => stale.push(link),
                Some(original) if fs::metadata(&link).is_ok_and(|file| file.nlink() == 1) => {
                    // This fails on a file system that has no hard links, where the copy stays.
                    fs::remove_file(&draft).ok();
                    fs::hard_link(original, &draft).and_then(|()| fs::rename(&draft, link)).ok();
                }
                Some(_) => {}
            }
        }
        stale
    }
}

fn device_of(folder: &Path) -> Option<u64> {
    fs::metadata(folder).ok().map(|found| found.dev())
}
