//! Copies, moves, measures and deletes folders of users' files. It never follows a symbolic link.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, fchown, symlink};
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::error::{Context, OrLog, Result};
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
    is_excluded: impl Fn(&Path) -> bool,
) -> Result<usize> {
    let is_blocked_by_a_file =
        |dir: &Path| fs::symlink_metadata(to.join(dir)).is_ok_and(|metadata| !metadata.is_dir());
    if path.ancestors().skip(1).any(is_blocked_by_a_file) {
        return Ok(0);
    }

    let parent = to.join(path.parent().unwrap_or(path));
    fs::create_dir_all(&parent).on_path("create", &parent)?;

    // Folders are created in order, and then the files are copied in parallel.
    let mut entries = walk(&from.join(path)).into_iter();
    let mut files = Vec::<PathBuf>::new();
    while let Some(entry) = entries.next() {
        let entry = match entry {
            Err(error) if error.io_error().is_some_and(is_not_found) => continue,
            entry => entry.context("cannot copy")?,
        };
        let relative = entry.path().strip_prefix(from).unwrap_or(path);
        if !entry.file_type().is_dir() {
            if !is_excluded(entry.path()) {
                files.push(relative.to_owned());
            }
        } else if is_excluded(entry.path()) || is_blocked_by_a_file(relative) {
            entries.skip_current_dir();
        } else {
            let source_mode = fs::metadata(entry.path()).map_or(0, |dir| dir.permissions().mode());
            let mode = source_mode | 0o700;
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
        Err(error) if is_not_found(&error) => Ok(0),
        copied => copied.map(usize::from).on_path("copy", &from.join(file)),
    };
    in_parallel(&files, copy).into_iter().sum()
}

/// Reads a regular file under a root. It never reads through a link, which an agent or a merge may have put in the way.
pub fn read_regular_file(root: &Path, path: &Path) -> Option<Vec<u8>> {
    fs::read(regular_file_path(root, path)?).ok()
}

/// Reads a file as [`read_regular_file`] does, but treats one that is larger than `max_bytes` as missing.
pub fn read_regular_file_up_to(root: &Path, path: &Path, max_bytes: u64) -> Option<Vec<u8>> {
    bounded::read_file(&regular_file_path(root, path)?, max_bytes).ok()
}

/// Returns the full path of a regular file under a root, unless a link is on the way to it.
fn regular_file_path(root: &Path, path: &Path) -> Option<PathBuf> {
    let file = root.canonicalize().ok()?.join(path);
    let has_no_links = file.canonicalize().ok()? == file;
    if has_no_links && file.is_file() { Some(file) } else { None }
}

/// Replaces a file by renaming a new one over it, once that is on the disk. The file keeps its permissions and owner.
pub fn replace(path: &Path, bytes: &[u8], mode_if_new: u32) -> Result<()> {
    write_and_rename(path, bytes, mode_if_new, File::sync_all)
}

/// Replaces a file as [`replace`] does, but without waiting for the disk, as git writes a checkout's files.
pub fn replace_without_sync(path: &Path, bytes: &[u8]) -> Result<()> {
    write_and_rename(path, bytes, 0o600, |_| Ok(()))
}

fn write_and_rename(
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

        let permissions = match old {
            Some(old) => {
                // Only root may give a file to another user.
                fchown(&file, Some(old.uid()), Some(old.gid()))
                    .or_trace("cannot keep a file's owner");
                old.permissions()
            }
            None => fs::Permissions::from_mode(mode_if_new),
        };
        file.as_file().set_permissions(permissions)?;

        flush(file.as_file())?;
        file.persist(path)?;
        io::Result::Ok(())
    };
    write().on_path("write", path)
}

fn is_not_found(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::NotFound
}

/// Copies a file or a link, unless something is in its place. Returns whether it copied anything.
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
        Err(error) if !is_not_found(&error) => {
            // A move that was interrupted may have left half a file.
            fs::remove_file(&target)
                .or_else(|_| fs::remove_dir_all(&target))
                .or_trace("no partial copy was deleted");
            copy_into(from, to, path, |_| false).map(drop)
        }
        _ => Ok(()),
    }
}

fn files_under(path: &Path) -> impl Iterator<Item = fs::Metadata> {
    let entries = walk(path).into_iter().flatten().filter(|entry| !entry.file_type().is_dir());
    entries.filter_map(|entry| fs::symlink_metadata(entry.path()).ok())
}

/// Returns the relative paths of everything with this name under a folder. Fails if any folder cannot be read.
pub fn find_named(root: &Path, name: &str) -> Result<Vec<PathBuf>> {
    let mut pending = vec![PathBuf::new()];
    let mut paths = Vec::new();
    while let Some(dir) = pending.pop() {
        for entry in fs::read_dir(root.join(&dir)).on_path("read", &root.join(&dir))?.flatten() {
            if entry.file_name() == name {
                paths.push(dir.join(name));
            } else if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                pending.push(dir.join(entry.file_name()));
            }
        }
    }
    Ok(paths)
}

/// Whether the files under a path add up to more than `limit` bytes. It stops counting at the limit.
pub fn is_larger_than(path: &Path, limit: u64) -> bool {
    let mut total = 0;
    files_under(path).any(|file| {
        total += file.len();
        total > limit
    })
}

/// Whether a file under a path was created or changed after a time.
pub fn has_changed_since(path: &Path, time: jiff::Timestamp) -> bool {
    let time = (time.as_second(), i64::from(time.subsec_nanosecond()));
    files_under(path).any(|file| (file.ctime(), file.ctime_nsec()) > time)
}

/// Deletes a file, and logs a failure. A file that is not there is no failure.
pub fn remove_file_or_log(path: &Path) {
    if let Err(error) = fs::remove_file(path)
        && !is_not_found(&error)
    {
        tracing::warn!("cannot delete {}: {error}", path.display());
    }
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

/// Makes every folder under a root writable. Some tools, Go among them, leave read-only folders.
fn make_removable(root: &Path) {
    let mut pending = vec![root.to_owned()];
    while let Some(dir) = pending.pop() {
        fs::set_permissions(&dir, fs::Permissions::from_mode(0o700))
            .or_trace("cannot make a folder writable");
        for entry in fs::read_dir(&dir).into_iter().flatten().flatten() {
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                pending.push(entry.path());
            }
        }
    }
}

/// Creates a folder and its parents so that only the user can enter them, as logs and sandbox files require.
pub fn create_private_dir(dir: &Path) -> Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(dir).on_path("create", dir)
}

/// Returns a file's modification time, if the file exists.
pub fn modified(path: &Path) -> Option<jiff::Timestamp> {
    fs::metadata(path).ok()?.modified().ok()?.try_into().ok()
}
