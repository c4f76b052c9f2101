//! Every use of git on the host.
//!
//! Objects, ancestry and tree diffs are read and written in this process, with gitoxide. The `git` program is started
//! for refs and reflogs, tree merges, index writes, worktrees, hooks, signing, rename detection and the network.
//!
//! Unless a caller says that no sandbox wrote a worktree, git runs no hook or filter there, since those could execute
//! a sandbox's files. Git never runs in a folder that a sandbox can write.
//!
//! Nearly everything is a method of [`Repo`]. Each module adds the methods for one subject, and uses only the modules
//! that are listed before it:
//!
//! - `command` builds git commands, and reads their output and their errors.
//! - `config` holds the user's git configuration.
//! - `odb` reads and writes the files of an object database.
//! - `repo` defines [`Repo`], opens it, and decides with which settings git runs in it.
//! - `objects` handles blobs, trees, tree diffs and packs.
//! - `history` walks commits and creates them.
//! - `worktree` lists and updates checkouts and their indexes.
//! - `refs` reads and moves branches, reads reflogs, and talks to remotes.
//! - `hooks` finds and runs the user's hooks.
//! - `merge` merges trees and files without touching a checkout.
//! - `snapshot` saves and restores uncommitted work.
//! - `sequencer` handles a merge, a rebase or a cherry-pick that has stopped.
//! - `recovery` cleans up after a git command that was killed.

mod command;
mod config;
mod history;
mod hooks;
pub mod invariants;
mod merge;
mod objects;
mod odb;
mod recovery;
mod refs;
mod repo;
mod sequencer;
mod snapshot;
mod worktree;

pub use command::{
    MIN_VERSION, REPOSITORY_VARIABLES, is_listed_as_folder, lines, path_from_bytes, path_list,
    records, revision_range, short_name, subcommand_of, unquote_path, version,
};
pub use config::Config;
pub use history::{AuthoredCommit, CommitInfo, GIT_PCC_ADDRESS, RangeFilter, ReachabilityGraph};
pub use hooks::{HOOK_NAMES, HomeHook};
pub use merge::{LineMerger, MERGE_PREVIEW_VARIABLE, MergeRules, TreeMerge, conflict_style};
pub use objects::{
    Change, FileChange, GITLINK, IncomingPack, LfsId, SYMLINK, TreeEntry, import_limit_error,
};
pub use odb::link_or_copy;
pub use refs::{Branches, PushOutcome, REF_FORMAT, ReflogEntry, ReflogSummary, parse_refs};
pub use repo::{
    Checkout, DisplaySettings, FORWARDING_HOOKS_DIR, Repo, SNAPSHOT_STORE, Scratch, WorktreePaths,
    private, read_committed_file,
};
pub use sequencer::{InProgressOp, Operation, SequencerState};
pub use snapshot::{
    CapturedCheckout, ConcurrentEdits, Snapshot, SnapshotStore, remove_stale_staging,
};
pub use worktree::{CheckoutTrees, TrackedTrees, Unmerged, Worktree, set_aside, status};
