//! What a repository and its clones remember, so that git is not asked the same question twice.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::SystemTime;

use pcc_core::Oid;

use crate::config::Config;
use crate::odb::ObjectDatabase;

/// What follows from the configuration. It is dropped when the configuration is read again.
#[derive(Debug, Default)]
pub(crate) struct ConfigCache {
    /// The answers of `git var`, by the role and by whether they are for git-pcc's own commits.
    pub identities: Mutex<HashMap<(&'static str, bool), Identity>>,
    /// The configuration of other worktrees, by their git directories.
    pub worktree_configs: Mutex<HashMap<PathBuf, Arc<Config>>>,
}

/// What is known of objects and of the files that hold them.
#[derive(Debug, Default)]
pub(crate) struct ObjectsCache {
    /// The objects of the snapshot store.
    pub snapshot_store: OnceLock<Arc<ObjectDatabase>>,
    /// The commits whose text git has had to format.
    pub commit_texts: Mutex<HashMap<Oid, CommitText>>,
    /// The paths that a commit has changed, by its first parent and its tree. A landing searches the same commits of
    /// its target for each session.
    pub small_diffs: Mutex<HashMap<(Oid, Oid), Vec<PathBuf>>>,
    /// The object subfolders all of whose files have a link in the snapshot store.
    pub linked_subfolders: Mutex<HashMap<PathBuf, FolderTimes>>,
}

/// An author or a committer, as git writes them into a commit.
#[derive(Clone, Debug)]
pub(crate) struct Identity {
    /// This has the form `Name <address>`.
    pub name_and_address: String,
    /// The time in seconds, if the environment sets one. Otherwise each commit gets the current time.
    pub fixed_time: Option<String>,
    /// This has the form `+0100`.
    pub time_zone: String,
}

/// A commit's author and message in UTF-8, with the trailers that git finds in the message.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct CommitText {
    pub author: String,
    pub author_time: String,
    pub message: String,
    pub trailer_block: String,
    pub trailers: Vec<String>,
}

/// The modification times of an object subfolder and of the folder with its links. Adding or removing a file
/// changes one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct FolderTimes {
    pub objects: SystemTime,
    pub links: Option<SystemTime>,
}
