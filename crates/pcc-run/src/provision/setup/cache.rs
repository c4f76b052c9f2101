//! Keeps what a template's `setup` left in the workspace and the home folder. An entry is made before any agent has
//! run, from files that are all part of its key.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use pcc_core::error::{Context, OrLog, Result};
use pcc_core::files::{self, create_private_dir};
use pcc_sandbox::Channel;
use pcc_store::Lock;

use super::archive;
use crate::provision::home::GRANTED_FILES;
use crate::run::Run;

const FOLDER: &str = "cache/setup";
/// How long an entry is used, so that set-up which pins no versions catches up in time.
const MAX_AGE: jiff::SignedDuration = jiff::SignedDuration::from_hours(14 * 24);
const MAX_KEPT: usize = 8;

/// One entry of the cache, as one sandbox fills or restores it.
pub struct Cache<'a> {
    run: &'a Run,
    channel: &'a Channel,
    key: String,
}

impl<'a> Cache<'a> {
    pub fn new(run: &'a Run, channel: &'a Channel, key: String) -> Self {
        Self { run, channel, key }
    }

    fn dir(&self) -> PathBuf {
        self.run.project.state.join(FOLDER).join(&self.key)
    }

    fn is_filled(&self) -> bool {
        files::modified(&self.dir())
            .is_some_and(|at| jiff::Timestamp::now().duration_since(at) < MAX_AGE)
    }

    /// Waits for the lock that allows filling the entry. Returns `None` if another run has filled it by then, so runs
    /// that start together set up only once.
    pub async fn lock_unless_filled(&self) -> Result<Option<Lock>> {
        let state = &self.run.project.state;
        create_private_dir(&state.join(FOLDER))?;
        while !self.is_filled() {
            // Keys share sixteen lock files, so that those do not pile up.
            if let Some(lock) = state.try_lock_named(&format!("{FOLDER}/{}.lock", &self.key[..1])) {
                return Ok(if self.is_filled() { None } else { Some(lock) });
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        Ok(None)
    }

    /// Unpacks the entry in the sandbox. An entry that cannot be unpacked is deleted.
    pub async fn restore(&self) -> Result<()> {
        for (name, root) in archive::names_and_roots(self.run) {
            let path = self.dir().join(name);
            // An empty folder has no archive. If the whole entry has gone, opening the archive reports that.
            if !path.exists() && self.dir().exists() {
                continue;
            }
            let file = tokio::fs::File::open(&path).await.on_path("read", &path)?;
            if let Err(error) = archive::unpack(self.channel, file, root).await {
                files::remove_tree(&self.dir())
                    .or_log("cannot delete a damaged set-up from the cache");
                return Err(error);
            }
        }
        Ok(())
    }

    /// Archives the workspace and the home folder, in at most `max_bytes`, and deletes the oldest entries.
    pub async fn fill(&self, max_bytes: u64) -> Result<()> {
        let staging = self.run.folder.path().join("setup");
        create_private_dir(&staging)?;
        for (name, root) in archive::names_and_roots(self.run) {
            let names = self.names_to_archive(root).await?;
            if names.is_empty() {
                continue;
            }
            archive::pack(self.run, self.channel, root, &names, &staging.join(name), max_bytes / 2)
                .await?;
        }
        files::remove_tree(&self.dir())?;
        fs::rename(&staging, self.dir()).on_path("write", &self.dir())?;
        archive::delete_oldest_entries(&self.run.project.state.join(FOLDER), MAX_KEPT)
    }

    /// Lists what lies directly in a folder, without the files that git-pcc itself has written there.
    async fn names_to_archive(&self, root: &Path) -> Result<Vec<PathBuf>> {
        // The folder itself is listed with an empty path.
        let mut excluded = vec![".git", ".gitconfig", ""];
        if root == self.run.layout.home {
            excluded.extend(GRANTED_FILES);
        }
        let mut entries = self.channel.walk(root, 1).await?;
        entries.retain(|entry| excluded.iter().all(|name| entry.path != Path::new(name)));
        Ok(entries.into_iter().map(|entry| Path::new(".").join(entry.path)).collect())
    }
}
