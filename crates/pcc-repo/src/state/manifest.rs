//! Defines the records in a run's folder: the manifest, a walk-away run's job, and the imported work.
//! [`RunFolder`](super::run_folder::RunFolder) reads and writes them.

use std::path::PathBuf;
use std::time::Duration;

use pcc_core::error::{Error, Result};
use pcc_core::{
    Identity, KeptFiles, KeptRef, Oid, RefName, RunReport, SetupReport, StoredPath, sandbox_options,
};
use pcc_git::Repo;
use serde::{Deserialize, Serialize};

/// The name of the manifest's file in a run's folder.
pub const MANIFEST: &str = "manifest.json";

/// Everything that another process needs to reach a run or to finish it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    /// The report as it stood at the start.
    pub report: RunReport,
    pub worktree: StoredPath,
    /// The target's full name, and its commit at the start.
    pub target: Option<(RefName, Oid)>,
    /// The full name of the target's remote-tracking branch, and its commit at the start.
    #[serde(default)]
    pub upstream: Option<(RefName, Oid)>,
    /// Whether the user has accepted that content filters do not run inside.
    #[serde(default)]
    pub skips_filters: bool,
    /// Whether the repository or a submodule has files in Git LFS, which the sandbox is to get.
    #[serde(default)]
    pub uses_lfs: bool,
    pub submodules: Vec<Submodule>,
    pub identity: Identity,
    pub options: sandbox_options::Options,
    pub share_objects: bool,
    pub lifetime_seconds: u64,
    /// The gateway's port, then the host's ports that are forwarded.
    pub ports: Vec<u16>,
    /// The variables for `sandbox shell`. They hold no credential.
    pub env: Vec<(String, String)>,
    /// The id of the agent's conversation, if the agent is Claude Code.
    pub conversation: Option<String>,
    /// Whether the user is at the run's terminal.
    #[serde(default)]
    pub is_attended: bool,
    /// What the result must keep, if the run is a repair.
    #[serde(default)]
    pub repair_terms: Option<RepairTerms>,
}

/// What a repair may not drop. It must keep all of the target's changes, and some or all of the session's.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RepairTerms {
    /// The commit with the files from which the session's own work starts.
    pub base: Oid,
    /// The files in which the session's changes must stay.
    pub files_to_keep: Vec<StoredPath>,
}

impl Manifest {
    /// The commit that a repair's work must end on top of. Any other run has none.
    pub fn repair_base(&self) -> Option<&Oid> {
        if self.report.repair { self.target.as_ref().map(|(_, tip)| tip) } else { None }
    }

    /// Whether the program is an unattended Claude Code whose stdin a supervisor holds, so that the user can write to it.
    pub fn takes_messages(&self) -> bool {
        self.conversation.is_some() && !self.is_attended && !self.report.walk_away
    }

    /// The commits that were given to the sandbox, with the start commit first.
    pub fn given_commits(&self) -> Vec<Oid> {
        let branches = self.target.iter().chain(&self.upstream).map(|(_, tip)| tip);
        [&self.report.start_commit].into_iter().chain(branches).cloned().collect()
    }

    /// The repository, and then the submodules that the sandbox has, outer ones first.
    pub fn repositories(&self, repo: &Repo) -> Result<Vec<Source>> {
        let mut all = vec![Source {
            repo: repo.clone(),
            path: PathBuf::new(),
            given_commits: self.given_commits(),
        }];
        for submodule in &self.submodules {
            all.push(Source {
                repo: Repo::open(&repo.common_dir().join(&*submodule.git_dir))?,
                path: submodule.path.to_path_buf(),
                given_commits: vec![submodule.start.clone()],
            });
        }
        Ok(all)
    }
}

/// One of the host's repositories from which a sandbox is seeded.
pub struct Source {
    pub repo: Repo,
    /// The repository's path in the workspace. It is empty unless this is a submodule.
    pub path: PathBuf,
    /// The commits that the sandbox gets, the checked-out one first.
    pub given_commits: Vec<Oid>,
}

/// An initialised submodule that is checked out in the sandbox too.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Submodule {
    pub path: StoredPath,
    /// The git directory. If it lies in the common directory it is relative to that, so the repository can be moved.
    pub git_dir: StoredPath,
    pub start: Oid,
}

/// A sandbox's work, safely in the host's repository.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ImportedWork {
    pub tip: Oid,
    pub kept: Vec<KeptRef>,
    #[serde(default)]
    pub kept_files: Option<KeptFiles>,
    /// Why some of the work that is not for the branch is still only in the sandbox. A value with this set is
    /// never stored.
    #[serde(skip)]
    pub unsaved: Option<Error>,
}

impl ImportedWork {
    /// Work that consists of nothing but the commit for the branch.
    pub fn at_tip(tip: Oid) -> Self {
        Self { tip, kept: Vec::new(), kept_files: None, unsaved: None }
    }
}

/// What a process needs, beside the manifest, to follow a run that was started with `--walk-away`.
#[derive(Serialize, Deserialize)]
pub struct WalkAwayJob {
    pub timeout: Duration,
    pub checkpoint_interval: Duration,
    /// The agent's name, if it is one whose events we can read.
    pub agent: Option<String>,
    /// What the resumed conversation had cost before this run, in dollars.
    pub earlier_cost: f64,
    pub setup: Option<SetupReport>,
}
