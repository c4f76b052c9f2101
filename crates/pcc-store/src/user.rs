//! What is shared by all of a user's repositories: their list, approvals, ports, and how to take back
//! each edit that `install` made.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use pcc_core::config::user_dirs;
use pcc_core::digest;
use pcc_core::error::{Context, Result};
use pcc_core::files::create_private;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::dirs::{Lock, wait_for_lock};
use crate::json;

pub struct UserDir(PathBuf);

impl UserDir {
    pub fn find() -> Result<Self> {
        user_dirs::state_dir().map(Self)
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    pub(super) fn created(&self, folder: &str) -> Result<PathBuf> {
        let dir = self.0.join(folder);
        create_private(&dir).map(|()| dir)
    }

    /// Each link's own path, and its target.
    fn links(&self, folder: &str) -> impl Iterator<Item = (PathBuf, PathBuf)> + use<> {
        let entries = fs::read_dir(self.0.join(folder)).into_iter().flatten().flatten();
        entries.filter_map(|entry| Some((entry.path(), fs::read_link(entry.path()).ok()?)))
    }

    pub fn lock(&self) -> Result<Lock> {
        wait_for_lock(&self.created("")?.join("lock"))
    }

    /// Lists a repository for `status --all`. Nothing else depends on that, so it may fail.
    pub fn remember_repository(common_dir: &Path) {
        if let Ok(dir) = Self::find().and_then(|user| user.created("repositories")) {
            let _ = symlink(common_dir, dir.join(digest([common_dir.as_os_str().as_bytes()])));
        }
    }

    /// Their git common directories, leaving out those that are gone.
    pub fn repositories(&self) -> Vec<PathBuf> {
        self.links("repositories")
            .map(|(_, dir)| dir)
            .filter(|dir| dir.join("HEAD").exists())
            .collect()
    }

    /// The first port of each block, and the git directory of the worktree that holds it.
    pub fn ports(&self) -> Vec<(u16, PathBuf)> {
        let block = |(link, holder): (PathBuf, _)| {
            Some((link.file_name()?.to_str()?.parse().ok()?, holder))
        };
        self.links("ports").filter_map(block).collect()
    }

    pub fn give_ports(&self, first: u16, holder: &Path, _: &Lock) -> Result<()> {
        let link = self.created("ports")?.join(first.to_string());
        let _ = fs::remove_file(&link);
        symlink(holder, &link).on_path("create", &link)
    }

    fn approval(&self, common_dir: &Path) -> PathBuf {
        self.0.join("approvals").join(digest([common_dir.as_os_str().as_bytes()]))
    }

    pub fn is_approved(&self, common_dir: &Path, entries: &[(&str, &str)]) -> bool {
        let approved: Vec<(String, String)> =
            json::load(&self.approval(common_dir)).ok().flatten().unwrap_or_default();
        approved.iter().map(|(key, value)| (&**key, &**value)).eq(entries.iter().copied())
    }

    /// Replaces the repository's earlier approval.
    pub fn approve(&self, common_dir: &Path, entries: &[(&str, &str)]) -> Result<()> {
        self.created("approvals")?;
        json::save(&self.approval(common_dir), &entries)
    }

    pub fn save_receipt(&self, about: &[&[u8]], receipt: &impl Serialize) -> Result<()> {
        json::save(&self.created("receipts")?.join(digest(about)), receipt)
    }

    pub fn receipt<T: DeserializeOwned>(&self, about: &[&[u8]]) -> Option<T> {
        json::load(&self.0.join("receipts").join(digest(about))).ok()?
    }

    pub fn drop_receipt(&self, about: &[&[u8]]) {
        let _ = fs::remove_file(self.0.join("receipts").join(digest(about)));
    }
}
