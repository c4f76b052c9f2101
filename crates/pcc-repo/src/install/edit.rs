//! Plans and applies one change to one of the user's files.
//!
//! Installing saves a receipt of the change. With it, `uninstall` restores the exact earlier bytes, as long as the
//! file has not changed since. Otherwise it removes only git-pcc's own entries.

use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use pcc_core::error::{Context, Error, OrLog, Result};
use pcc_core::files::replace;
use pcc_core::process::bounded;
use pcc_core::sequence::common_prefix_and_suffix;
use pcc_store::UserDir;
use serde::{Deserialize, Serialize};

use super::Direction;

/// A function from a file's bytes to its new bytes. A file that does not exist has no bytes.
pub type Rewrite = Box<dyn Fn(&[u8]) -> Result<Vec<u8>>>;

/// How the program that owns a file keeps two writers from changing it at once.
#[derive(Clone, Copy, PartialEq)]
pub enum LockStyle {
    None,
    /// Git creates a file with the same name and the suffix `.lock`.
    File,
    /// Claude Code creates a folder with that name.
    Folder,
}

/// A planned change to one file.
pub struct Edit {
    pub path: PathBuf,
    /// The name that distinguishes this change's receipt from those of other changes to the same file.
    pub label: String,
    /// Adds git-pcc's part when installing, and takes it out when uninstalling.
    pub rewrite: Rewrite,
    /// Whether the rewrite would have changed the file when the edit was planned.
    pub changes_file: bool,
    /// The permissions that the file gets if it is new.
    pub mode: u32,
    pub lock_style: LockStyle,
    /// What remains after uninstalling from a file that held nothing but our part.
    pub blank_contents: &'static [u8],
    /// Whether the whole file is git-pcc's, so that no part of it can be the user's.
    pub owns_file: bool,
}

/// The record from which an edit is reversed.
#[derive(Serialize, Deserialize)]
struct Receipt {
    /// How many bytes at the start of the file the edit left unchanged.
    start: usize,
    /// How many bytes at the end of the file the edit left unchanged.
    end: usize,
    /// The bytes that were between those two parts before the edit.
    middle: Vec<u8>,
}

/// Reads a file, and fails if it is too large or is not a regular file.
pub fn read_bounded(path: &Path) -> io::Result<Vec<u8>> {
    bounded::read_file(path, bounded::MAX_FILE_BYTES)
}

fn read_if_exists(path: &Path) -> Result<Option<Vec<u8>>> {
    use io::ErrorKind::{FileTooLarge, InvalidInput, NotFound};
    match read_bounded(path) {
        Err(error) if error.kind() == NotFound => Ok(None),
        Err(error) if matches!(error.kind(), FileTooLarge | InvalidInput) => {
            Err(Error::usage(format!("cannot use {}: {error}", path.display()))
                .hint("nothing was changed; correct that file, and try again"))
        }
        read => read.map(Some).on_path("read", path),
    }
}

/// Returns the path that a chain of symbolic links leads to, even if nothing exists there yet.
fn follow_symlinks(path: &Path) -> PathBuf {
    // The limit ends a chain that forms a loop.
    const MAX_CHAIN: usize = 40;
    let follow = |path: &PathBuf| Some(path.parent()?.join(fs::read_link(path).ok()?));
    std::iter::successors(Some(path.to_owned()), follow).take(MAX_CHAIN).last().unwrap_or_default()
}

impl Edit {
    /// Tries the rewrite on the file's present contents, and writes nothing.
    pub fn plan(
        path: &Path,
        label: &str,
        rewrite: impl Fn(&[u8]) -> Result<Vec<u8>> + 'static,
    ) -> Result<Self> {
        let before = read_if_exists(path)?.unwrap_or_default();
        let after = rewrite(&before)
            .map_err(|error| error.during(format_args!("cannot use {}", path.display())))?;
        Ok(Self {
            path: path.to_owned(),
            label: label.to_owned(),
            rewrite: Box::new(rewrite),
            changes_file: after != before,
            mode: 0o644,
            lock_style: LockStyle::None,
            blank_contents: b"",
            owns_file: false,
        })
    }

    /// Makes the change. The file is read again under its lock, since its owner may have written it after the plan.
    pub fn apply(&self, user: &UserDir, direction: Direction) -> Result<()> {
        let _lock = OwnerLock::acquire(&self.path, self.lock_style)?;
        let real_path = follow_symlinks(&self.path);
        let before = read_if_exists(&self.path)?.unwrap_or_default();
        match direction {
            Direction::Install => self.install(user, &real_path, &before),
            Direction::Uninstall => self.uninstall(user, &real_path, &before),
        }
    }

    fn install(&self, user: &UserDir, real_path: &Path, before: &[u8]) -> Result<()> {
        let after = (self.rewrite)(before)?;
        user.save_receipt(&self.receipt_key(&after), &Receipt::between(before, &after))?;
        for new_path in real_path.ancestors().take_while(|path| !path.exists()) {
            user.save_receipt(&creation_key(new_path), &true)?;
        }
        replace(real_path, &after, self.mode)
    }

    fn uninstall(&self, user: &UserDir, real_path: &Path, before: &[u8]) -> Result<()> {
        let mut after = (self.rewrite)(before)?;
        let receipt_key = self.receipt_key(before);
        let receipt = user.receipt::<Receipt>(&receipt_key);
        if let Some(restored) = receipt.as_ref().and_then(|receipt| receipt.undo(before)) {
            // After an upgrade, the restored bytes still hold our part as an older release wrote it.
            after = (self.rewrite)(&restored)?;
        }

        let is_blank = after.is_empty()
            || without_whitespace(&after) == without_whitespace(self.blank_contents);
        // A hook script with nothing left in it does nothing, so it goes even if no receipt says who created it.
        let is_executable = self.mode & 0o100 != 0;
        let is_script_without_receipt =
            is_executable && !real_path.is_symlink() && receipt.is_none();
        if is_blank
            && (self.owns_file || is_script_without_receipt || was_created_by_us(user, real_path))
        {
            fs::remove_file(real_path).on_path("remove", real_path)?;
            user.delete_receipt(&creation_key(real_path));
            remove_created_folders(user, real_path);
        } else {
            replace(real_path, &after, self.mode)?;
        }
        user.delete_receipt(&receipt_key);
        Ok(())
    }

    /// Returns the key of this edit's receipt. It includes the installed bytes, so the receipt is not found once
    /// the file has changed.
    fn receipt_key<'a>(&'a self, installed: &'a [u8]) -> [&'a [u8]; 3] {
        [self.path.as_os_str().as_bytes(), self.label.as_bytes(), installed]
    }
}

fn without_whitespace(bytes: &[u8]) -> Vec<u8> {
    bytes.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).collect()
}

/// Returns the key of the receipt which says that `install` created a file or a folder.
fn creation_key(path: &Path) -> [&[u8]; 2] {
    [b"made", path.as_os_str().as_bytes()]
}

fn was_created_by_us(user: &UserDir, path: &Path) -> bool {
    user.receipt(&creation_key(path)) == Some(true)
}

/// Removes the folders above a deleted file, innermost first, while they are empty and `install` created them.
fn remove_created_folders(user: &UserDir, file: &Path) {
    for dir in file.ancestors().skip(1) {
        if !was_created_by_us(user, dir) || fs::remove_dir(dir).is_err() {
            break;
        }
        user.delete_receipt(&creation_key(dir));
    }
}

impl Receipt {
    fn between(before: &[u8], after: &[u8]) -> Self {
        let (start, end) = common_prefix_and_suffix(before, after);
        Self { start, end, middle: before[start..before.len() - end].to_vec() }
    }

    /// Returns the bytes from before the edit, or `None` if the receipt does not fit `after`.
    fn undo(&self, after: &[u8]) -> Option<Vec<u8>> {
        let prefix = after.get(..self.start)?;
        let suffix = after.get(after.len().checked_sub(self.end)?..)?;
        Some([prefix, &self.middle, suffix].concat())
    }
}

/// The lock that a file's owner respects. Dropping it removes the lock file or folder.
struct OwnerLock(PathBuf);

impl OwnerLock {
    const TIMEOUT: Duration = Duration::from_secs(5);
    const POLL_INTERVAL: Duration = Duration::from_millis(20);

    /// Waits for the lock. Returns `None` if the file has no lock, or if the lock cannot be created at all.
    fn acquire(path: &Path, style: LockStyle) -> Result<Option<Self>> {
        let lock = path.with_added_extension("lock");
        let began = Instant::now();
        loop {
            let created = match style {
                LockStyle::None => return Ok(None),
                LockStyle::File => File::create_new(&lock).map(drop),
                LockStyle::Folder => fs::create_dir(&lock),
            };
            match created.map_err(|error| error.kind()) {
                Ok(()) => return Ok(Some(Self(lock))),
                Err(io::ErrorKind::AlreadyExists) if began.elapsed() < Self::TIMEOUT => {
                    std::thread::sleep(Self::POLL_INTERVAL);
                }
                Err(io::ErrorKind::AlreadyExists) => {
                    let message = format!("another program is writing {}", path.display());
                    return Err(Error::environment(message)
                        .hint(format!("try again; if none is, remove {}", lock.display())));
                }
                // Writing the file itself will report what else is wrong.
                Err(_) => return Ok(None),
            }
        }
    }
}

impl Drop for OwnerLock {
    fn drop(&mut self) {
        fs::remove_file(&self.0)
            .or_else(|_| fs::remove_dir(&self.0))
            .or_log(format_args!("cannot remove the lock {}", self.0.display()));
    }
}
