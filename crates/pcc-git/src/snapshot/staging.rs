//! Replaces and deletes files in a worktree while an editor may be saving them.
//!
//! A file is never written in place or unlinked. Its new version is prepared in a folder inside the worktree, the two
//! are exchanged in one step, and the old one is only dropped if it is still what the caller has saved.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use pcc_core::error::{Context, Result};
use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;

use crate::worktree::{addable_files, unused_name};

/// A staging folder's name is this prefix, followed by a UUID.
const PREFIX: &str = ".pcc-undo-";

/// Identifies one version of a file. It leaves out the change time, which a rename alters.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct FileVersion {
    inode: u64,
    size: u64,
    modified_seconds: i64,
    modified_nanoseconds: i64,
}

impl FileVersion {
    fn at(file: &Path) -> Option<Self> {
        let found = fs::symlink_metadata(file).ok()?;
        Some(Self {
            inode: found.ino(),
            size: found.len(),
            modified_seconds: found.mtime(),
            modified_nanoseconds: found.mtime_nsec(),
        })
    }

    /// Returns the version of a worktree's file. Returns `None` if there is nothing at that path, or a folder, or if
    /// the path leads through a link.
    pub fn of(root: &Path, path: &Path) -> Option<Self> {
        if addable_files(root, &[path]).is_empty() { None } else { Self::at(&root.join(path)) }
    }
}

/// A file that has been moved out of the worktree. A program that had it open may still write to it.
struct Displaced {
    /// The path that it had in the worktree.
    path: PathBuf,
    /// Its place in the staging folder.
    now_at: PathBuf,
    /// The version that may be dropped.
    version: Option<FileVersion>,
}

/// A temporary folder in a worktree, in which new versions of files are prepared and old ones are held.
pub(super) struct Staging<'a> {
    root: &'a Path,
    /// The folder's name in the worktree. It lies there so that it is on the same file system.
    pub name: String,
    displaced: Vec<Displaced>,
}

impl<'a> Staging<'a> {
    pub fn create(root: &'a Path) -> Result<Self> {
        let name = format!("{PREFIX}{}", uuid::Uuid::new_v4().simple());
        let dir = root.join(&name);
        fs::DirBuilder::new().mode(0o700).create(&dir).on_path("write to", root)?;
        if let Err(error) = fs::write(dir.join(".gitignore"), "*\n") {
            delete_staging_folder(&dir)?;
            return Err(error).on_path("write to", root);
        }
        Ok(Self { root, name, displaced: Vec::new() })
    }

    /// Returns the place of a path's version in one of the subfolders.
    pub fn file(&self, subfolder: &str, path: &Path) -> PathBuf {
        self.root.join(&self.name).join(subfolder).join(path)
    }

    /// Returns a path in the staging folder that nothing uses.
    pub fn spare_file(&self) -> PathBuf {
        self.root.join(&self.name).join(uuid::Uuid::new_v4().simple().to_string())
    }

    /// Puts a prepared file in place of the `expected` one. Returns false, having changed nothing, if another is there.
    pub fn install(
        &mut self,
        path: &Path,
        prepared: &Path,
        expected: Option<FileVersion>,
    ) -> Result<bool> {
        let target = self.root.join(path);
        if FileVersion::of(self.root, path) != expected {
            return Ok(false);
        }
        if expected.is_none() {
            let has_parents = self.make_parents(path)?;
            return Ok(has_parents && rename_if_free(prepared, &target).on_path("write", &target)?);
        }

        let prepared_version = FileVersion::at(prepared);
        match self.exchange(prepared, &target) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
            result => result.on_path("write", &target)?,
        }

        // If the file was saved at the very moment of the exchange, the two are exchanged again.
        let is_replaced = FileVersion::at(prepared) == expected;
        let is_swapped_back = !is_replaced && self.exchange(prepared, &target).is_ok();
        let version = if is_swapped_back { prepared_version } else { expected };
        self.displaced.push(Displaced { path: path.into(), now_at: prepared.into(), version });
        Ok(!is_swapped_back)
    }

    /// Deletes the `expected` file, and the folders that this empties. Returns false if another file is there.
    pub fn remove(&mut self, path: &Path, expected: Option<FileVersion>) -> Result<bool> {
        let target = self.root.join(path);
        if let Some(found) = FileVersion::of(self.root, path) {
            if Some(found) != expected {
                return Ok(false);
            }
            let now_at = self.spare_file();
            match fs::rename(&target, &now_at) {
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(true),
                result => result.on_path("remove", &target)?,
            }
            if FileVersion::at(&now_at) != expected
                && rename_if_free(&now_at, &target).unwrap_or(false)
            {
                return Ok(false);
            }
            self.displaced.push(Displaced { path: path.into(), now_at, version: expected });
        }

        // The path itself is a folder where it was that of a submodule.
        let deepest_folder = if target.is_dir() { path } else { path.parent().unwrap_or(path) };
        for folder in deepest_folder.ancestors().filter(|dir| !dir.as_os_str().is_empty()) {
            if fs::remove_dir(self.root.join(folder)).is_err() {
                break;
            }
        }
        Ok(true)
    }

    /// Creates the folders of a path. Returns false if a file or a link is where one of them should be.
    pub fn make_parents(&self, path: &Path) -> Result<bool> {
        let is_no_folder = |dir: &Path| {
            !dir.as_os_str().is_empty()
                && fs::symlink_metadata(self.root.join(dir)).is_ok_and(|found| !found.is_dir())
        };
        if path.ancestors().skip(1).any(is_no_folder) {
            return Ok(false);
        }
        let parent = self.root.join(path.parent().unwrap_or(path));
        fs::create_dir_all(&parent).on_path("create", &parent)?;
        Ok(true)
    }

    /// Deletes the staging folder. A displaced file that has been written to since goes back into the worktree as
    /// `NAME.edited`, and those paths are returned.
    pub fn finish(self) -> Result<Vec<PathBuf>> {
        let mut rescued = Vec::new();
        for Displaced { path, now_at, version } in &self.displaced {
            if FileVersion::at(now_at) == *version {
                continue;
            }
            let has_its_folder = self.make_parents(path)?;
            let place =
                if has_its_folder { path } else { Path::new(path.file_name().unwrap_or_default()) };
            let target = unused_name(&self.root.join(place).with_added_extension("edited"));
            fs::rename(now_at, &target).on_path("write", &target)?;
            rescued.push(target.strip_prefix(self.root).unwrap_or(&target).to_owned());
        }
        delete_staging_folder(&self.root.join(&self.name))?;
        Ok(rescued)
    }

    /// Swaps two files, in one step where the file system can.
    fn exchange(&self, one: &Path, other: &Path) -> io::Result<()> {
        match renameat_with(CWD, one, CWD, other, RenameFlags::EXCHANGE) {
            Err(error) if is_unsupported(error) => {
                let spare = self.spare_file();
                fs::rename(other, &spare)?;
                fs::rename(one, other)?;
                fs::rename(&spare, one)
            }
            result => Ok(result?),
        }
    }
}

/// Whether a rename has failed for its flags. Network file systems, among others, only have the plain rename.
fn is_unsupported(error: Errno) -> bool {
    [Errno::INVAL, Errno::NOSYS, Errno::NOTSUP].contains(&error)
}

/// Moves a file to a path that is free or holds an empty folder. Returns false if it is taken.
fn rename_if_free(file: &Path, target: &Path) -> io::Result<bool> {
    if fs::symlink_metadata(target).is_ok() && fs::remove_dir(target).is_err() {
        return Ok(false);
    }
    match renameat_with(CWD, file, CWD, target, RenameFlags::NOREPLACE) {
        Ok(()) => Ok(true),
        Err(Errno::EXIST) => Ok(false),
        Err(error) if is_unsupported(error) => fs::rename(file, target).map(|()| true),
        Err(error) => Err(error.into()),
    }
}

/// Deletes a staging folder. Its `.gitignore` goes last, so that a `git add` at the same moment picks up nothing.
fn delete_staging_folder(dir: &Path) -> Result<()> {
    for entry in fs::read_dir(dir).on_path("remove", dir)?.flatten() {
        let path = entry.path();
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            fs::remove_dir_all(&path).on_path("remove", &path)?;
        } else if entry.file_name() != ".gitignore" {
            fs::remove_file(&path).on_path("remove", &path)?;
        }
    }
    fs::remove_dir_all(dir).on_path("remove", dir)
}

/// Deletes the staging folders that a killed command has left in a worktree. The caller holds the repository's lock.
pub fn remove_stale_staging(root: &Path) -> Result<()> {
    for entry in fs::read_dir(root).on_path("read", root)?.flatten() {
        let name = entry.file_name();
        let id = name.to_str().and_then(|name| name.strip_prefix(PREFIX));
        let is_ours = id.is_some_and(|id| uuid::Uuid::try_parse(id).is_ok());
        if is_ours && entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            delete_staging_folder(&entry.path())?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_write_through_a_handle_that_was_opened_before_the_exchange_is_rescued() {
        let root = tempfile::tempdir().unwrap();
        let root = root.path();
        let path = Path::new("notes");
        fs::write(root.join(path), "old\n").unwrap();
        let mut editor = fs::File::options().append(true).open(root.join(path)).unwrap();
        let mut staging = Staging::create(root).unwrap();
        let prepared = staging.spare_file();
        fs::write(&prepared, "new\n").unwrap();

        assert!(staging.install(path, &prepared, FileVersion::of(root, path)).unwrap());
        editor.write_all(b"late\n").unwrap();

        assert_eq!(staging.finish().unwrap(), [Path::new("notes.edited")]);
        assert_eq!(fs::read_to_string(root.join("notes")).unwrap(), "new\n");
        assert_eq!(fs::read_to_string(root.join("notes.edited")).unwrap(), "old\nlate\n");
        assert_eq!(fs::read_dir(root).unwrap().count(), 2);
    }
}
