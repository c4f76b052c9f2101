//! Reads the files of a snapshot, a checkpoint or any other commit. It writes nothing.

use std::path::{Path, PathBuf};

use pcc_core::error::{Error, Result};
use pcc_core::{Oid, SessionName, lossy_path, spelling};
use pcc_git::{GITLINK, Repo};
use serde::Serialize;

use crate::oplog::{self, checkpoints, snapshots};
use crate::project::Project;

/// A commit, with a view of the repository in which it can be read.
pub struct Source {
    pub repo: Repo,
    pub commit: Oid,
}

/// A path at which a snapshot differs from the commit that it was taken on.
#[derive(Serialize)]
pub struct Difference {
    pub path: String,
    /// One of `added`, `modified` and `deleted`.
    pub change: &'static str,
}

impl Source {
    /// Finds an operation's snapshot by its number, or a commit by a ref of the snapshot store or the repository.
    pub fn find(project: &Project, name: &str, session: Option<&SessionName>) -> Result<Self> {
        if let Some((repo, commit)) = checkpoints::find_unfinished(project, name)? {
            return Ok(Self { repo, commit });
        }
        let store = snapshots::open_existing(project)?;
        let mut commit = match (name.parse::<u64>(), &store) {
            (Ok(number), _) => Some(snapshot_of(project, number, session)?),
            (Err(_), Some(store)) => store.resolve(name)?,
            (Err(_), None) => None,
        };
        if commit.is_none() {
            commit = project.repo.resolve(name)?;
        }
        let commit = commit.ok_or_else(|| {
            Error::usage(format!("there is no snapshot or checkpoint named {name:?}"))
                .hint("give a number from `git pcc log`, or a ref from a run's summary")
        })?;
        let repo = store.map_or_else(|| project.repo.clone(), |store| store.objects().clone());
        Ok(Self { repo, commit })
    }

    /// Lists the paths at which the commit differs from its parent.
    pub fn differences(&self) -> Result<Vec<Difference>> {
        let parent = self.repo.resolve(&format!("{}^", self.commit))?;
        let parent = match parent {
            Some(commit) => commit,
            None => self.repo.empty_tree()?,
        };
        let difference = |change: pcc_git::Change| Difference {
            path: lossy_path(&change.path),
            change: match (change.old_mode, change.new_mode) {
                (0, _) => "added",
                (_, 0) => "deleted",
                _ => "modified",
            },
        };
        Ok(self.repo.changes(&parent, &self.commit)?.into_iter().map(difference).collect())
    }

    /// Returns the bytes of a file, whose path starts at the root of the worktree.
    pub fn file(&self, path: &Path) -> Result<Vec<u8>> {
        let path: PathBuf = path.components().filter(|part| part.as_os_str() != ".").collect();
        let files = self.repo.tree_entries(&self.commit, |entry| entry.mode != GITLINK)?;
        if let Some(file) = files.iter().find(|file| file.path == path) {
            return self.repo.read_blob(&file.id);
        }
        let wanted = lossy_path(&path);
        let hint =
            spelling::suggestion(&wanted, files.iter().filter_map(|file| file.path.to_str()));
        Err(Error::usage(format!("that snapshot has no file {wanted}"))
            .hint(hint.as_deref().unwrap_or(
            "paths start at the root of the worktree; leave the path out to list the changed files",
        )))
    }
}

/// Returns the snapshot that an operation took. `session` chooses among several.
fn snapshot_of(project: &Project, number: u64, session: Option<&SessionName>) -> Result<Oid> {
    let mut entries = oplog::entries(project, session)?;
    entries.retain(|entry| entry.number == number);
    // An operation that both rebased and landed a session has two entries for it. The earlier is from before both.
    entries.sort_by_key(|entry| (entry.record.session.to_string(), entry.record.at));
    entries.dedup_by(|one, other| one.record.session == other.record.session);
    match &entries[..] {
        [entry] => Ok(entry.commit.clone()),
        [] => {
            let of_session = session.map(|name| format!(" of {name}")).unwrap_or_default();
            Err(Error::usage(format!("the log has no operation {number}{of_session}"))
                .hint("see `git pcc log`"))
        }
        several => {
            let names: Vec<_> = several.iter().map(|entry| entry.record.session.as_str()).collect();
            Err(Error::usage(format!("operation {number} has snapshots of {}", names.join(", ")))
                .hint("choose one with --session NAME"))
        }
    }
}
