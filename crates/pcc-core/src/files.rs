//! Copies, moves, measures and deletes folders of users' files. Never follows a link.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, fchown, symlink};
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::error::{Context, Result};
use crate::process::{bounded, in_parallel};

fn walk(root: &Path) -> WalkDir {
    // A trailing slash would make a link to a folder be followed.
    WalkDir::new(root.components().as_path()).follow_root_links(false)
}

/// Copies what lies at `path` under one root to the same place under another, and counts the files.
/// Overwrites nothing. Files share their blocks where the file system can, and keep their times, by
/// which build tools judge them.
pub fn copy_into(
    from: &Path,
    to: &Path,
    path: &Path,
    leave_out: impl Fn(&Path) -> bool,
) -> Result<usize> {
    let is_no_folder =
        |dir: &Path| fs::symlink_metadata(to.join(dir)).is_ok_and(|found| !found.is_dir());
    if path.ancestors().skip(1).any(is_no_folder) {
        return Ok(0);
    }
    let parent = to.join(path.parent().unwrap_or(path));
    fs::create_dir_all(&parent).on_path("create", &parent)?;
    let mut entries = walk(&from.join(path)).into_iter();
    let mut files = Vec::<PathBuf>::new();
    while let Some(entry) = entries.next() {
        let entry = match entry {
            Err(error) if error.io_error().is_some_and(is_gone) => continue,
            entry => entry.context("cannot copy")?,
        };
        let relative = entry.path().strip_prefix(from).unwrap_or(path);
        if !entry.file_type().is_dir() {
            files.extend((!leave_out(entry.path())).then(|| relative.to_owned()));
        } else if leave_out(entry.path()) || is_no_folder(relative) {
            entries.skip_current_dir();
        } else {
            let mode =
                fs::metadata(entry.path()).map_or(0o700, |dir| dir.permissions().mode() | 0o700);
            let dir = to.join(relative);
            fs::DirBuilder::new()
                .recursive(true)
                .mode(mode)
                .create(&dir)
                .on_path("create", &dir)?;
        }
    }
    let copy = |file: &PathBuf| match copy_file(&from.join(file), &to.join(file)) {
        // A build may be running in the source.
        Err(error) if is_gone(&error) => Ok(0),
        copied => copied.map(usize::from).on_path("copy", &from.join(file)),
    };
    in_parallel(&files, copy).into_iter().sum()
}

/// A plain file under a root. Never through a link, which an agent or a merge may have put in the way.
pub fn read_plain(root: &Path, path: &Path) -> Option<Vec<u8>> {
    fs::read(plain_file(root, path)?).ok()
}

/// The same, for a caller to whom a larger file is as good as none.
pub fn read_up_to(root: &Path, path: &Path, most: u64) -> Option<Vec<u8>> {
    bounded::file(&plain_file(root, path)?, most).ok()
}

fn plain_file(root: &Path, path: &Path) -> Option<PathBuf> {
    let file = root.canonicalize().ok()?.join(path);
    (file.canonicalize().ok()? == file && file.is_file()).then_some(file)
}

/// By rename, keeping the file's permissions and owner.
pub fn replace(path: &Path, bytes: &[u8], mode_if_new: u32) -> Result<()> {
    replace_after(path, bytes, mode_if_new, File::sync_all)
}

/// The same without waiting for the disk, as git writes a checkout's files.
pub fn replace_quickly(path: &Path, bytes: &[u8]) -> Result<()> {
    replace_after(path, bytes, 0o600, |_| Ok(()))
}

fn replace_after(
    path: &Path,
    bytes: &[u8],
    mode_if_new: u32,
    flush: fn(&File) -> io::Result<()>,
) -> Result<()> {
    let write = || {
        let dir = path.parent().unwrap_or(path);
        let old = fs::metadata(path).ok();
        fs::create_dir_all(dir)?;
        let mut file = tempfile::NamedTempFile::new_in(dir)?;
        file.write_all(bytes)?;
        if let Some(old) = &old {
            let _ = fchown(&file, Some(old.uid()), Some(old.gid()));
        }
        file.as_file().set_permissions(
            old.map_or(fs::Permissions::from_mode(mode_if_new), |old| old.permissions()),
        )?;
        flush(file.as_file())?;
        io::Result::Ok(file.persist(path).map(drop)?)
    };
    write().on_path("write", path)
}

fn is_gone(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::NotFound
}

fn copy_file(from: &Path, to: &Path) -> io::Result<bool> {
    let source = fs::symlink_metadata(from)?;
    if fs::symlink_metadata(to).is_ok() {
        return Ok(false);
    }
    if source.is_symlink() {
        symlink(fs::read_link(from)?, to)?;
    } else if source.is_file() {
        // This makes a reflink on Btrfs, XFS and APFS.
        fs::copy(from, to)?;
        File::open(to)?.set_modified(source.modified()?)?;
    }
    Ok(source.is_symlink() || source.is_file())
}

/// Moves what lies at `path` under one root to the same place under another, on any file system.
pub fn move_into(from: &Path, to: &Path, path: &Path) -> Result<()> {
    let path = path.components().as_path();
    let source = from.join(path);
    let target = to.join(path);
    let parent = target.parent().unwrap_or(to);
    fs::create_dir_all(parent).on_path("create", parent)?;
    match fs::rename(&source, &target) {
        Err(error) if !is_gone(&error) => {
            // A move that was cut off may have left half a file.
            let _ = fs::remove_file(&target).or_else(|_| fs::remove_dir_all(&target));
            copy_into(from, to, path, |_| false).map(drop)
        }
        _ => Ok(()),
    }
}

fn files_under(path: &Path) -> impl Iterator<Item = fs::Metadata> {
    let entries = walk(path).into_iter().flatten().filter(|entry| !entry.file_type().is_dir());
    entries.filter_map(|entry| fs::symlink_metadata(entry.path()).ok())
}

/// The relative paths of everything of this name under a folder. Fails if any folder cannot be read.
pub fn find_named(root: &Path, name: &str) -> Result<Vec<PathBuf>> {
    let mut pending = vec![PathBuf::new()];
    let mut found = Vec::new();
    while let Some(dir) = pending.pop() {
        for entry in fs::read_dir(root.join(&dir)).on_path("read", &root.join(&dir))?.flatten() {
            if entry.file_name() == name {
                found.push(dir.join(name));
            } else if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                pending.push(dir.join(entry.file_name()));
            }
        }
    }
    Ok(found)
}

/// Stops counting at the limit.
pub fn is_larger_than(path: &Path, limit: u64) -> bool {
    let mut total = 0;
    files_under(path).any(|file| {
        total += file.len();
        total > limit
    })
}

/// Whether a file there was made or changed after a moment.
pub fn has_changed_since(path: &Path, moment: jiff::Timestamp) -> bool {
    let moment = (moment.as_second(), i64::from(moment.subsec_nanosecond()));
    files_under(path).any(|file| (file.ctime(), file.ctime_nsec()) > moment)
}

/// Deletes a folder in which nothing runs any longer. One that is not there is no error.
pub fn remove_tree(dir: &Path) -> Result<()> {
    match fs::remove_dir_all(dir) {
        Err(_) if dir.exists() => {
            make_removable(dir);
            fs::remove_dir_all(dir).on_path("remove", dir)
        }
        _ => Ok(()),
    }
}

/// Some tools, Go among them, leave read-only folders.
fn make_removable(root: &Path) {
    let mut pending = vec![root.to_owned()];
    while let Some(dir) = pending.pop() {
        let _ = fs::set_permissions(&dir, fs::Permissions::from_mode(0o700));
        let entries = fs::read_dir(&dir).into_iter().flatten().flatten();
        pending.extend(
            entries
                .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
                .map(|entry| entry.path()),
        );
    }
}

/// Logs and sandbox files are for the user alone.
pub fn create_private(dir: &Path) -> Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(dir).on_path("create", dir)
}

pub fn modified(path: &Path) -> Option<jiff::Timestamp> {
    fs::metadata(path).ok()?.modified().ok()?.try_into().ok()
}
