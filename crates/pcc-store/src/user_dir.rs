//! The folder that all of a user's repositories share. It holds the list of repositories, the blocks of ports,
//! approvals of `.pcc.toml`, and the receipts by which `uninstall` reverts each edit that `install` made.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use pcc_core::config::user_dirs;
use pcc_core::digest;
use pcc_core::error::{Context, OrLog, Result};
use pcc_core::files::{create_private_dir, remove_file_or_log};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Lock, json};

/// The user's state folder, which is `~/.local/state/git-pcc` on Linux.
pub struct UserDir(PathBuf);

impl UserDir {
    pub fn find() -> Result<Self> {
        user_dirs::state_dir().map(Self)
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    /// Creates this folder if it is missing, and returns its path.
    pub(crate) fn create_root(&self) -> Result<&Path> {
        create_private_dir(&self.0)?;
        Ok(&self.0)
    }

    /// Creates a subfolder if it is missing, and returns its path.
    pub(crate) fn create_folder(&self, name: &str) -> Result<PathBuf> {
        let dir = self.0.join(name);
        create_private_dir(&dir)?;
        Ok(dir)
    }

    /// Lists the symbolic links in a subfolder, as each link's own path and its target.
    fn links(&self, folder: &str) -> impl Iterator<Item = (PathBuf, PathBuf)> + use<> {
        let entries = fs::read_dir(self.0.join(folder)).into_iter().flatten().flatten();
        entries.filter_map(|entry| Some((entry.path(), fs::read_link(entry.path()).ok()?)))
    }

    pub fn lock(&self) -> Result<Lock> {
        Lock::acquire(&self.create_root()?.join("lock"))
    }

    /// Adds a repository to the list for `status --all`. Nothing else depends on that list, so a failure is only
    /// logged.
    pub fn remember_repository(common_dir: &Path) {
        let attempt = "cannot add to the list of repositories";
        let dir = Self::find().and_then(|user_dir| user_dir.create_folder("repositories"));
        let Some(dir) = dir.or_log(attempt) else { return };

        let link = dir.join(digest([common_dir.as_os_str().as_bytes()]));
        if !link.is_symlink() {
            symlink(common_dir, link).or_log(attempt);
        }
    }

    /// Returns the git common directory of each listed repository that still exists.
    pub fn repositories(&self) -> Vec<PathBuf> {
        self.links("repositories")
            .map(|(_, dir)| dir)
            .filter(|dir| dir.join("HEAD").exists())
            .collect()
    }

    /// Returns the first port of each block, and the git directory of the worktree that holds it.
    pub fn port_blocks(&self) -> Vec<(u16, PathBuf)> {
        let read_block = |(link, holder): (PathBuf, _)| {
            Some((link.file_name()?.to_str()?.parse().ok()?, holder))
        };
        self.links("ports").filter_map(read_block).collect()
    }

    /// Assigns the block of ports that begins at `first` to a worktree. The caller holds [`Self::lock`].
    pub fn assign_port_block(&self, first: u16, holder: &Path, _: &Lock) -> Result<()> {
        let link = self.create_folder("ports")?.join(first.to_string());
        remove_file_or_log(&link);
        symlink(holder, &link).on_path("create", &link)
    }

    fn approval_file(&self, common_dir: &Path) -> PathBuf {
        self.0.join("approvals").join(digest([common_dir.as_os_str().as_bytes()]))
    }

    /// Whether the user has approved exactly these keys and values for a repository.
    pub fn is_approved(&self, common_dir: &Path, entries: &[(&str, &str)]) -> bool {
        let approved: Vec<(String, String)> =
            json::load_if_valid(&self.approval_file(common_dir)).unwrap_or_default();
        approved
            .iter()
            .map(|(key, value)| (key.as_str(), value.as_str()))
            .eq(entries.iter().copied())
    }

    /// Records the user's approval, in place of the repository's earlier one.
    pub fn approve(&self, common_dir: &Path, entries: &[(&str, &str)]) -> Result<()> {
        self.create_folder("approvals")?;
        json::save(&self.approval_file(common_dir), &entries)
    }

    /// Stores how to revert an edit of `install`. `subject` identifies what was edited.
    pub fn save_receipt(&self, subject: &[&[u8]], receipt: &impl Serialize) -> Result<()> {
        json::save(&self.create_folder("receipts")?.join(digest(subject)), receipt)
    }

    pub fn receipt<T: DeserializeOwned>(&self, subject: &[&[u8]]) -> Option<T> {
        json::load_if_valid(&self.0.join("receipts").join(digest(subject)))
    }

    pub fn delete_receipt(&self, subject: &[&[u8]]) {
        remove_file_or_log(&self.0.join("receipts").join(digest(subject)));
    }
}
