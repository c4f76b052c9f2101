//! Lists and links the files of object folders, and reads and formats their lists of alternates.

use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use crate::command::c_quoted_line;

/// Returns an object folder, followed by those that it borrows from, directly or not. All paths are canonical.
pub(crate) fn with_alternates(dir: &Path) -> Vec<PathBuf> {
    let mut dirs: Vec<PathBuf> = dir.canonicalize().into_iter().collect();
    let mut next = 0;
    while let Some(dir) = dirs.get(next).cloned() {
        let list = fs::read(dir.join("info/alternates")).unwrap_or_default();
        for alternate in gix_odb::alternate::parse(&list).unwrap_or_default() {
            if let Ok(alternate) = dir.join(alternate).canonicalize()
                && !dirs.contains(&alternate)
            {
                dirs.push(alternate);
            }
        }
        next += 1;
    }
    dirs
}

/// Returns the content of `objects/info/alternates` for these absolute paths. They are quoted only where they must
/// be, since `git clone` does not understand quotes there.
pub(crate) fn alternates_file(dirs: &[PathBuf]) -> Vec<u8> {
    let mut content = Vec::new();
    for dir in dirs {
        let bytes = dir.as_os_str().as_bytes();
        if bytes.contains(&b'\n') {
            content.extend(c_quoted_line(dir));
        } else {
            content.extend(bytes);
            content.push(b'\n');
        }
    }
    content
}

/// Returns the packs, their indexes and the loose objects of an object folder, by their paths in it.
pub(crate) fn object_files(dir: &Path) -> Vec<PathBuf> {
    let is_searched = |entry: &DirEntry| entry.file_name() != "info";
    let walk = WalkDir::new(dir).max_depth(2).into_iter().filter_entry(is_searched);
    let files = walk.flatten().filter(|entry| entry.depth() == 2 && !entry.file_type().is_dir());
    files.filter_map(|entry| Some(entry.path().strip_prefix(dir).ok()?.to_owned())).collect()
}

/// Gives a file a second name, or makes a copy on a file system that has no hard links.
pub fn link_or_copy(from: &Path, to: &Path) -> io::Result<()> {
    let folder = to.parent().unwrap_or(to);
    fs::create_dir_all(folder)?;
    if fs::hard_link(from, to).is_ok() || to.exists() {
        return Ok(());
    }

    let copy = tempfile::NamedTempFile::new_in(folder)?;
    fs::copy(from, copy.path())?;
    copy.as_file().sync_all()?;
    copy.persist(to)?;
    Ok(())
}
