//! Temporary folders that do not pile up when git-pcc is killed. Each is locked for as long as its process uses it, so
//! one that is not locked has been abandoned. Nothing that cannot be made again may be kept in one.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use tempfile::TempDir;

use crate::error::{Context, OrLog, Result};
use crate::files;

const PREFIX: &str = "git-pcc-scratch-";

/// A private folder in the system's temporary folder. Dropping it deletes it.
#[derive(Debug)]
pub struct ScratchDir {
    // Fields are dropped in this order, so the folder is deleted before it is unlocked.
    dir: TempDir,
    _lock: File,
}

impl ScratchDir {
    pub fn new() -> Result<Self> {
        Self::new_in(&std::env::temp_dir()).in_tmpdir()
    }

    fn new_in(parent: &Path) -> io::Result<Self> {
        // Until the new folder is locked, another process may delete it as abandoned.
        loop {
            let dir = tempfile::Builder::new()
                .prefix(PREFIX)
                .permissions(Permissions::from_mode(0o700))
                .tempdir_in(parent)?;
            let lock = match File::open(dir.path()) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                opened => opened?,
            };
            // On a file system that cannot lock a folder, no other process can lock and delete it either.
            lock.lock().or_trace("cannot lock a temporary folder");
            if dir.path().exists() {
                return Ok(Self { dir, _lock: lock });
            }
        }
    }

    pub fn path(&self) -> &Path {
        self.dir.path()
    }
}

/// Deletes the folders that this user's killed commands have left. A failure is only logged.
pub fn remove_abandoned() {
    remove_abandoned_in(&std::env::temp_dir());
}

fn remove_abandoned_in(parent: &Path) {
    let user = rustix::process::geteuid().as_raw();
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        // An entry's metadata is that of a symbolic link itself, so a link is never followed.
        let is_ours = entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes())
            && entry.metadata().is_ok_and(|metadata| metadata.is_dir() && metadata.uid() == user);
        if is_ours
            && let Ok(lock) = File::open(entry.path())
            && lock.try_lock().is_ok()
        {
            files::remove_tree(&entry.path()).or_log("cannot delete an abandoned temporary folder");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_abandoned_scratch_folders_are_deleted() {
        let parent = tempfile::tempdir().unwrap();
        let in_use = ScratchDir::new_in(parent.path()).unwrap();
        let abandoned = parent.path().join(format!("{PREFIX}abandoned"));
        fs::create_dir(&abandoned).unwrap();
        fs::write(abandoned.join("index"), "").unwrap();
        let other = parent.path().join("other");
        fs::create_dir(&other).unwrap();
        let link = parent.path().join(format!("{PREFIX}link"));
        std::os::unix::fs::symlink(&other, &link).unwrap();

        remove_abandoned_in(parent.path());

        assert!(!abandoned.exists());
        assert!(in_use.path().exists() && other.exists() && link.exists());
    }
}
