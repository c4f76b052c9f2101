//! Keeps track of where the history of a shallow clone's snapshots stops.
//!
//! Git forgets that a commit's parents are missing on purpose once no ref of the repository reaches that commit. A
//! snapshot may still reach it, so the store has a list of its own.

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use pcc_core::Oid;
use pcc_core::error::{Context, Result};

use crate::command::lines;
use crate::repo::{Repo, SNAPSHOT_STORE};

/// Returns the commits that a git directory lists as having no parents here.
fn shallow_commits(git_dir: &Path) -> BTreeSet<Oid> {
    let text = fs::read_to_string(git_dir.join("shallow")).unwrap_or_default();
    text.lines().filter_map(|line| Oid::parse(line).ok()).collect()
}

impl Repo {
    /// Adds the repository's list to the store's. Returns the file, unless both are empty.
    pub(super) fn remember_shallow_commits(&self, store: &Path) -> Result<Option<PathBuf>> {
        let file = store.join("shallow");
        let remembered = shallow_commits(store);
        let all = &remembered | &shallow_commits(&self.common_dir);
        if all != remembered {
            let draft = tempfile::NamedTempFile::new_in(store).on_path("write to", store)?;
            fs::write(&draft, lines(&all)).on_path("write to", store)?;
            draft.persist(&file).on_path("write", &file)?;
        }
        Ok(if all.is_empty() { None } else { Some(file) })
    }

    /// Adds to the repository's list those of these objects at which, by the store's list, history stops.
    pub(super) fn restore_shallow_commits(&self, objects: &[Oid]) -> Result<()> {
        let remembered = shallow_commits(&self.common_dir.join(SNAPSHOT_STORE));
        let needed: BTreeSet<Oid> =
            objects.iter().filter(|id| remembered.contains(id)).cloned().collect();
        if needed.is_subset(&shallow_commits(&self.common_dir)) {
            return Ok(());
        }

        // This is git's own way to replace that file.
        let lock = self.common_dir.join("shallow.lock");
        let mut file = fs::File::create_new(&lock).on_path("create", &lock)?;
        let list = lines(&needed | &shallow_commits(&self.common_dir));
        let replaced = file
            .write_all(list.as_bytes())
            .and_then(|()| fs::rename(&lock, self.common_dir.join("shallow")));
        if replaced.is_err() {
            fs::remove_file(&lock).on_path("remove", &lock)?;
        }
        replaced.on_path("write", &lock)
    }
}
