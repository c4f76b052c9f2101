//! Every use of git on the host. Unless told that no sandbox wrote a worktree, it runs no hook or filter,
//! since those could execute a sandbox's files. It never runs in a folder that a sandbox can write.

mod branches;
mod carry;
mod commits;
mod config;
mod contents;
mod diff;
mod dirty;
mod display;
mod failure;
mod filters;
mod gc;
mod glance;
mod graph;
mod history;
mod history_pack;
mod hooks;
mod ignore;
mod import;
mod inventory;
mod landing;
mod lineage;
mod locks;
mod mend;
mod merge_base;
mod merge_file;
mod merge_tree;
mod objects;
mod open;
mod pack;
mod pause;
mod pin;
mod place;
pub mod private;
mod progress;
mod push;
mod raw;
mod rebase;
mod reflog;
mod refs;
mod remote_branches;
mod replace;
mod restore;
mod search;
mod snapshot;
mod snapshot_store;
mod staging;
mod stamp;
pub mod status;
mod stopped;
mod submodules;
mod unmerged;
mod watch;
mod worktree;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pcc_core::Oid;
use pcc_core::error::Result;
use pcc_core::process::Process;

use failure::{complaint, failure, unexpected};

pub use branches::Branches;
pub use commits::{Among, AuthoredCommit};
pub use config::Config;
pub use contents::{GITLINK, SYMLINK, TreeEntry};
pub use diff::FileChange;
pub use display::Display;
pub use graph::Graph;
pub use history::{Change, range};
pub use hooks::{FORWARDERS, HOOK_NAMES};
pub use import::{Incoming, too_large};
pub use inventory::Checkout;
pub use lineage::CommitInfo;
pub use mend::{Trees, set_aside};
pub use merge_file::{LineMerge, conflict_style, merge_file};
pub use merge_tree::{PREVIEW, Scratch, TreeMerge};
pub use objects::link_or_copy;
pub use pause::SequencerState;
pub use place::{WorktreePaths, committed};
pub use push::Push;
pub use rebase::Tracked;
pub use reflog::{ReflogEntry, ReflogSummary};
pub use refs::{REF_FORMAT, parse_refs, short_name};
pub use replace::ConcurrentEdits;
pub use snapshot::{Contents, OWN_ADDRESS, Snapshot};
pub use snapshot_store::{FOLDER as SNAPSHOT_STORE, SnapshotStore};
pub use staging::remove_stale_staging;
pub use stopped::{InProgressOp, Operation};
pub use unmerged::{MergeRules, Unmerged};
pub use worktree::Worktree;

pub const MIN_VERSION: (u32, u32) = (2, 39);

/// Variables by which a calling hook or alias would point our git at another repository or index.
pub const LOCAL_VARIABLES: &[&str] = &[
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_CONFIG",
    "GIT_DIR",
    "GIT_GRAFT_FILE",
    "GIT_INDEX_FILE",
    "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_SHALLOW_FILE",
    "GIT_WORK_TREE",
];

/// In a git directory, these name the branch that is being rebased.
const REBASED_BRANCH: [&str; 2] = ["rebase-merge/head-name", "rebase-apply/head-name"];

const INERT: [&str; 6] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "safe.bareRepository=explicit",
    "submodule.recurse=false",
    "gc.auto=0",
    "maintenance.auto=false",
];

#[derive(Clone, Debug)]
pub struct Repo {
    /// Shared by all worktrees.
    common_dir: PathBuf,
    git_dir: PathBuf,
    /// The worktree that the command was given, unless that is a bare repository.
    checkout: Option<PathBuf>,
    config: Arc<Config>,
    is_trusting: bool,
    /// None of the user's settings apply.
    is_sealed: bool,
    /// Set for a view, whose new objects go into another folder than the repository's own.
    objects: Option<Arc<objects::ObjectDir>>,
}

impl Repo {
    /// With the configuration as it is now.
    pub fn reloaded(&self) -> Result<Self> {
        Ok(Self { config: Config::read(self.git_dir())?.into(), ..self.clone() })
    }

    /// Unless a sandbox wrote to the worktree, the user's filters run, and submodules are looked into.
    pub fn for_worktree(&self, is_sandboxed: bool) -> Self {
        Self { is_trusting: !is_sandboxed, ..self.clone() }
    }

    /// The worktree that a long command began in may be removed while it runs.
    fn git_dir(&self) -> &Path {
        if self.git_dir.exists() { &self.git_dir } else { &self.common_dir }
    }

    pub fn common_dir(&self) -> &Path {
        &self.common_dir
    }

    pub fn checkout(&self) -> Option<&Path> {
        self.checkout.as_deref()
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    fn git(&self, args: &[&str]) -> Git {
        self.git_with(self.git_dir(), None, args)
    }

    /// Names the worktree's `.git` outright, so that a missing one cannot lead git to a parent folder.
    fn git_in(&self, worktree: &Path, args: &[&str]) -> Git {
        self.git_with(&worktree.join(".git"), Some(worktree), args)
    }

    /// For a checkout's own HEAD, index and reflog, whether or not its folder is there.
    fn git_of(&self, checkout: &Checkout, args: &[&str]) -> Git {
        self.git_with(&checkout.git_dir, checkout.is_present.then_some(&*checkout.path), args)
    }

    /// With their hooks and settings.
    fn as_the_user(&self, dir: &Path, args: &[&str]) -> Git {
        let process = Process::new("git").without_env(LOCAL_VARIABLES).current_dir(dir);
        self.noted(Git::new(process, args), args)
    }

    fn git_with(&self, git_dir: &Path, worktree: Option<&Path>, args: &[&str]) -> Git {
        let mut process = Process::new("git")
            .without_env(LOCAL_VARIABLES)
            .current_dir(worktree.unwrap_or(&self.common_dir))
            .env("GIT_DIR", git_dir)
            .env("GIT_NO_REPLACE_OBJECTS", "1")
            .env("GIT_LITERAL_PATHSPECS", "1")
            .env("GIT_OPTIONAL_LOCKS", "0")
            .env("PCC_GIT_OFF", "")
            .args(INERT.iter().flat_map(|setting| ["-c", setting]));
        for filter in self.config.filters().into_iter().filter(|_| !self.is_trusting) {
            // Unlike `-c`, this flag allows a name that holds "=".
            let off = |step| format!("--config-env=filter.{filter}.{step}=PCC_GIT_OFF");
            process = process.args(["clean", "smudge", "process", "required"].map(off));
        }
        if self.is_sealed {
            process = process.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
        }
        if self.objects.is_some() {
            process = process.env("GIT_OBJECT_DIRECTORY", self.objects_dir());
        }
        if let Some(objects::ObjectDir::Store(_, Some(shallow))) = self.objects.as_deref() {
            process = process.env("GIT_SHALLOW_FILE", shallow);
        }
        if let Some(worktree) = worktree {
            process = process.env("GIT_WORK_TREE", worktree);
        }
        self.noted(Git::new(process, args), args)
    }
}

/// One git command being put together.
struct Git {
    process: Process,
    verb: String,
}

impl Git {
    fn new(process: Process, args: &[&str]) -> Self {
        Self { process: process.args(args), verb: verb(args).to_owned() }
    }

    fn with(self, change: impl FnOnce(Process) -> Process) -> Self {
        Self { process: change(self.process), ..self }
    }

    fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.with(|process| process.arg(arg))
    }

    fn input(self, bytes: impl Into<Vec<u8>>) -> Self {
        self.with(|process| process.input(bytes))
    }

    fn run(self) -> Result<Vec<u8>> {
        let output = self.process.output()?;
        if output.success() { Ok(output.stdout) } else { Err(failure(&self.verb, &output)) }
    }

    fn id(self) -> Result<Oid> {
        Oid::from_output(&self.run()?)
    }

    fn text(self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.run()?).trim_end().to_owned())
    }

    /// For commands that answer "no" with status 1.
    fn ask(self) -> Result<Option<Vec<u8>>> {
        let output = self.process.output()?;
        match output.code {
            Some(0) => Ok(Some(output.stdout)),
            Some(1) => Ok(None),
            _ => Err(failure(&self.verb, &output)),
        }
    }
}

/// The subcommand among git's arguments, for messages.
pub fn verb<'a>(args: &[&'a str]) -> &'a str {
    args.iter().find(|arg| !arg.starts_with('-') && !arg.contains('=')).unwrap_or(&"")
}

/// The installed git's version as it prints it, and whether that is new enough.
pub fn version() -> Result<(String, bool)> {
    let output = Process::new("git").arg("version").output()?;
    let text = String::from_utf8_lossy(&output.stdout)
        .trim()
        .trim_start_matches("git version ")
        .to_owned();
    let mut numbers = text.split('.').map(|part| part.parse::<u32>().unwrap_or(0));
    let is_supported = numbers.next().zip(numbers.next()).is_some_and(|found| found >= MIN_VERSION);
    Ok((text, is_supported))
}

pub fn path_from(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

/// Git's listings mark a folder, or another repository, with a closing slash.
pub fn is_folder(listed: &Path) -> bool {
    listed.as_os_str().as_bytes().ends_with(b"/")
}

/// The records of `-z` output.
pub fn records(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|byte| *byte == 0).filter(|record| !record.is_empty())
}

/// Paths as git reads them on stdin with `-z`.
pub fn path_list(paths: &[impl AsRef<Path>]) -> Vec<u8> {
    paths.iter().flat_map(|path| [path.as_ref().as_os_str().as_bytes(), b"\0"].concat()).collect()
}

/// The second part is empty if there is no separator.
fn split_once(bytes: &[u8], separator: u8) -> (&[u8], &[u8]) {
    match memchr::memchr(separator, bytes) {
        Some(at) => (&bytes[..at], &bytes[at + 1..]),
        None => (bytes, &[]),
    }
}

/// One item a line, as git reads lists on stdin.
pub fn lines<T: std::fmt::Display>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| format!("{item}\n")).collect()
}
