//! What a run's folder records, so that any process can reach the run or finish it, even without the database.

use std::path::PathBuf;

use pcc_core::error::{Error, Result};
use pcc_core::{Identity, Kept, KeptFiles, Oid, RunReport, StoredPath, sandbox_options};
use pcc_git::Repo;
use serde::{Deserialize, Serialize};

pub const MANIFEST: &str = "manifest.json";
/// Made once the sandbox is fully seeded. Before that its files are not work, and would read as deletions.
pub const STARTED: &str = "started";
/// Made by another process to ask the supervisor to stop.
pub const STOP: &str = "stop";
/// Made for a run that goes on in its sandbox with or without a supervisor.
pub const AWAY: &str = "away.json";
/// Made once the program of such a run has started in its sandbox.
pub const JOB_STARTED: &str = "job-started";
/// Made once its provider has said that such a run has ended.
pub const SEEN_TO_END: &str = "seen-to-end";
/// Made each time that a command fails to collect such a run in passing.
pub const COLLECTION_FAILED: &str = "collection-failed";
/// The time that another process has added to the run's limit.
pub const EXTENSION: &str = "extension.json";
/// What has been paid for the sandbox, in dollars.
pub const RENT: &str = "rent.json";
/// The cost so far.
pub const COST: &str = "cost.json";
/// The report as it stood when the program ended.
pub const ENDING: &str = "ending.json";
/// When the work was first exported.
pub const EXPORT_TIME: &str = "export-time.json";
/// A [`ImportedWork`]: from here on the sandbox is no longer needed.
pub const HARVEST: &str = "harvest.json";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    /// The report as it stood at the start.
    pub report: RunReport,
    pub worktree: StoredPath,
    /// The target's full name, and its commit at the start.
    pub target: Option<(String, Oid)>,
    /// The same for the target's remote-tracking branch.
    #[serde(default)]
    pub upstream: Option<(String, Oid)>,
    /// Whether the user has accepted that content filters do not run inside.
    #[serde(default)]
    pub skips_filters: bool,
    pub submodules: Vec<Submodule>,
    pub identity: Identity,
    pub options: sandbox_options::Options,
    pub share_objects: bool,
    pub lifetime_seconds: u64,
    /// The gateway's port, then the host's ports that are forwarded.
    pub ports: Vec<u16>,
    /// For a shell. Holds no credential.
    pub env: Vec<(String, String)>,
    pub conversation: Option<String>,
    /// Whether the user is at its terminal.
    #[serde(default)]
    pub is_attended: bool,
}

impl Manifest {
    /// The commits that were handed to the sandbox.
    pub fn known(&self) -> Vec<Oid> {
        let branches = self.target.iter().chain(&self.upstream).map(|(_, tip)| tip);
        [&self.report.start_commit].into_iter().chain(branches).cloned().collect()
    }

    /// The repository, and then the submodules that the sandbox has, outer ones first.
    pub fn repositories(&self, repo: &Repo) -> Result<Vec<Source>> {
        let mut all =
            vec![Source { repo: repo.clone(), path: PathBuf::new(), known: self.known() }];
        for submodule in &self.submodules {
            all.push(Source {
                repo: Repo::open(&repo.common_dir().join(&*submodule.git_dir))?,
                path: submodule.path.to_path_buf(),
                known: vec![submodule.start.clone()],
            });
        }
        Ok(all)
    }
}

/// One of the host's repositories from which a sandbox is seeded.
pub struct Source {
    pub repo: Repo,
    /// Its place in the workspace, which is empty but for a submodule.
    pub path: PathBuf,
    /// The commits that the sandbox gets, the checked-out one first.
    pub known: Vec<Oid>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Submodule {
    pub path: StoredPath,
    /// Relative to the common directory where it lies in that, so that the repository can be moved.
    pub git_dir: StoredPath,
    pub start: Oid,
}

/// A sandbox's work, safely in the host's repository.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ImportedWork {
    pub tip: Oid,
    pub kept: Vec<Kept>,
    #[serde(default)]
    pub kept_files: Option<KeptFiles>,
    /// Why some of the work that is not for the branch is still only in the sandbox. Such a harvest is never stored.
    #[serde(skip)]
    pub unsaved: Option<Error>,
}

impl ImportedWork {
    /// One that has nothing but the commit for the branch.
    pub fn of(tip: Oid) -> Self {
        Self { tip, kept: Vec::new(), kept_files: None, unsaved: None }
    }
}
