//! Lists everything in a sandbox's workspace when its program has ended.

use std::path::{Path, PathBuf};

use pcc_core::error::{Error, Result};
use pcc_core::lossy_path;
use pcc_core::terminal::excerpt;
use pcc_sandbox::{Channel, Entry, Program};

/// How many paths one command is given.
const MAX_NAMED: usize = 500;
/// Linux opens no path of this many bytes.
const MAX_PATH: usize = 4096;

pub struct Workspace {
    /// The entries, sorted by their paths, which are relative to the workspace.
    entries: Vec<Entry>,
}

/// Whether the owner may not read the entry. Git would skip such a folder, and refuse such a file.
fn is_unreadable(entry: &Entry) -> bool {
    let needed = if entry.is_dir() { 0o500 } else { 0o400 };
    (entry.is_dir() || entry.is_file()) && entry.mode & needed != needed
}

impl Workspace {
    /// Lists the workspace, after making every file and folder in it readable.
    pub async fn list(channel: &Channel, root: &Path) -> Result<Self> {
        let entries = channel.walk(root, u32::MAX).await?;
        let unreadable = entries.iter().filter(|entry| is_unreadable(entry));
        let unreadable: Vec<_> = unreadable.map(|entry| root.join(&entry.path)).collect();
        if unreadable.is_empty() {
            return Ok(Self { entries });
        }
        for chunk in unreadable.chunks(MAX_NAMED) {
            let chmod = ["chmod", "-R", "u+rX"].map(Path::new).into_iter();
            // What stays unreadable is reported when it is to be copied.
            channel
                .output(Program::of(chmod.chain(chunk.iter().map(PathBuf::as_path))), b"")
                .await?;
        }
        Ok(Self { entries: channel.walk(root, u32::MAX).await? })
    }

    /// Fails if there is a folder whose files could not be listed.
    pub fn ensure_fully_listed(&self, root: &Path) -> Result<()> {
        let is_too_deep = |entry: &Entry| root.join(&entry.path).as_os_str().len() >= MAX_PATH;
        let mut folders = self.entries.iter().filter(|entry| entry.is_dir());
        let Some(folder) = folders.find(|folder| is_unreadable(folder) || is_too_deep(folder))
        else {
            return Ok(());
        };
        let name = excerpt(&lossy_path(&folder.path), 100);
        Err(Error::environment(format!(
            "the folder {name} cannot be read, or its path is too long"
        )))
    }

    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub fn get(&self, path: &Path) -> Option<&Entry> {
        let place = self.entries.binary_search_by(|entry| entry.path.as_path().cmp(path));
        place.ok().map(|index| &self.entries[index])
    }

    pub fn is_file(&self, path: &Path) -> bool {
        self.get(path).is_some_and(Entry::is_file)
    }

    /// Returns what lies below a folder, at any depth.
    pub fn inside(&self, folder: &Path) -> &[Entry] {
        let rest =
            &self.entries[self.entries.partition_point(|entry| entry.path.as_path() <= folder)..];
        &rest[..rest.partition_point(|entry| entry.path.starts_with(folder))]
    }
}
