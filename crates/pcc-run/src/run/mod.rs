//! Defines [`Run`], the handle on one run and its sandbox. The modules `provision`, `repair`, `export` and
//! `finish` each add their own methods to it.

mod cost_meter;
mod fingerprint;
mod lfs;
mod sandbox_repo;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use pcc_core::error::Result;
use pcc_core::process::blocking;
use pcc_core::redact::Redactor;
use pcc_core::{RunId, config};
use pcc_repo::integration::secrets;
use pcc_repo::project::Project;
use pcc_repo::state::manifest::Manifest;
use pcc_repo::state::run_folder::RunFolder;
use pcc_sandbox::{Layout, Provider, RepoScope, Spec};

use crate::events::EventSink;

pub use cost_meter::{SandboxCostMeter, time_since};
pub use fingerprint::{Fingerprint, trust_index_times};
pub use sandbox_repo::{SandboxGit, SandboxRepo, SharedObjects, git_failure};

/// One run and its sandbox, as its supervisor or any other process sees it.
pub(crate) struct Run {
    pub project: Arc<Project>,
    pub folder: RunFolder,
    pub manifest: Manifest,
    pub provider: Box<dyn Provider>,
    pub spec: Spec,
    pub layout: Layout,
    /// The repository first, then its submodules, outer ones first.
    pub repos: Vec<SandboxRepo>,
    /// Redacts the secrets that the run was given, as far as this process knows them.
    pub redactor: Redactor,
    /// The names of the run's secrets that this process cannot read.
    pub unknown_secrets: Vec<String>,
}

impl Run {
    /// Describes the run of a manifest. This creates nothing.
    pub fn new(
        project: Arc<Project>,
        manifest: Manifest,
        provider: Box<dyn Provider>,
    ) -> Result<Self> {
        let folder = RunFolder::of(&project.state, &manifest.report.id);
        let sources = manifest.repositories(&project.repo)?;
        let mut all_shared = Vec::new();
        for (number, source) in sources.iter().enumerate() {
            all_shared.push(if !provider.capabilities().shares_host_files {
                SharedObjects::Nothing
            } else if manifest.share_objects {
                SharedObjects::AllObjects(source.repo.object_dirs())
            } else {
                SharedObjects::History(folder.path().join(format!("history/{number}")))
            });
        }

        let spec = Spec {
            id: manifest.report.id.clone(),
            title: manifest.report.name.to_string(),
            host_object_dirs: all_shared.iter().flat_map(SharedObjects::folders).cloned().collect(),
            lifetime: Duration::from_secs(manifest.lifetime_seconds),
            ports: manifest.ports.clone(),
            // Network rules for the provider are needed only to create a sandbox, and are added then.
            egress: Default::default(),
        };
        let layout = provider.layout(&spec);

        // These are the host's object folders as the sandbox sees them, in the order of the repositories.
        let mut borrowed = layout.host_object_dirs.iter().cloned();
        let mut repos = Vec::new();
        for (number, (source, shared_objects)) in sources.into_iter().zip(all_shared).enumerate() {
            let git_dir = match number {
                0 => layout.git_dir.clone(),
                _ => layout.git_dir.join(format!("modules/{number}")),
            };
            repos.push(SandboxRepo {
                number,
                work: layout.workspace.join(&source.path),
                git_dir,
                borrowed: borrowed.by_ref().take(shared_objects.folders().len()).collect(),
                shared_objects,
                host: source.repo,
                path: source.path,
                given_commits: source.given_commits,
            });
        }

        let (secrets, unknown_secrets) = secrets::read_stored_sources(&manifest.report.secrets);
        let redactor = secrets::redactor_of(&secrets);
        Ok(Self {
            project,
            folder,
            manifest,
            provider,
            spec,
            layout,
            repos,
            redactor,
            unknown_secrets,
        })
    }

    pub fn id(&self) -> &RunId {
        self.folder.id()
    }

    /// The free space on the disk that has the run's folder. If that cannot be measured, it counts as unlimited.
    pub fn free_disk_bytes(&self) -> u64 {
        rustix::fs::statvfs(self.folder.path())
            .map_or(u64::MAX, |disk| disk.f_bavail.saturating_mul(disk.f_frsize))
    }
}

/// Tells a provider where this repository keeps its runs, and which folders no sandbox may see.
pub fn repo_scope(
    project: &Project,
    worktree_root: Option<PathBuf>,
    events: Option<&EventSink>,
) -> RepoScope {
    let repo = &project.repo;
    let mut private = vec![repo.common_dir().to_owned(), repo.main_checkout()];
    private.extend(repo.checkout().map(PathBuf::from));
    private.extend(worktree_root);
    RepoScope {
        runs_dir: project.state.runs_dir(),
        hidden_folders: private,
        // Beside the checkout it is on the same disk, so a workspace can be moved there.
        outside_dir: repo.main_checkout().with_file_name(".git-pcc-sandboxes"),
        records_dir: project.state.remote_dir(),
        events: events.map(EventSink::provider_sender).unwrap_or_default(),
    }
}

/// The most that one import from a sandbox may bring into the repository.
pub fn max_import_bytes(project: &Project) -> Result<u64> {
    project.settings.value(None, config::SANDBOX_MAX_IMPORT)
}

/// Checks out the files of a run's session on the host, if that has not been done.
pub async fn populate_worktree(project: &Project, manifest: &Manifest) -> Result<()> {
    let repo = project.repo.clone();
    let worktree = manifest.worktree.to_path_buf();
    blocking(move || repo.populate(&worktree)).await
}
