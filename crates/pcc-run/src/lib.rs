//! Supervises runs: seeds a sandbox, starts the program, brokers its network, and brings its work back.
//! Never names a provider, and never prints.

mod agent_rpc;
mod away;
pub mod budget;
mod budget_tracker;
pub mod check;
mod checkpoints;
pub mod cleanup;
pub mod collect;
pub mod control;
mod conversation;
mod cost_meter;
pub mod deliver;
pub mod doctor;
pub mod download;
mod egress;
mod event_sink;
mod export;
mod fingerprint;
mod finish;
mod gateway;
pub mod history_cache;
mod home;
pub mod kept_files;
mod launch;
mod ledger_thread;
pub mod log;
pub mod manage;
mod options;
mod orphans;
mod output;
pub mod preflight;
pub mod prepare;
mod private;
mod program;
mod provider_fallback;
pub mod request;
mod run_group;
mod seed;
mod setup;
pub mod shell;
mod signals;
mod snapshot;
mod supervise;
pub mod templates;
mod terminal;
mod tree;
mod verdict;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use pcc_core::error::Result;
use pcc_core::redact::Redactor;
use pcc_core::{config, process};
use pcc_repo::integration::secrets;
use pcc_repo::project::Project;
use pcc_repo::state::manifest::{Manifest, Source};
use pcc_sandbox::{Layout, Provider, RepoScope, Spec};
use pcc_store::RunDir;

use tree::{Lending, Tree};

pub use options::RunOptions;

pub use agent_rpc::{McpConnection, ToolServer};
pub use event_sink::{EventSink, Shown};
pub use gateway::invariants;
pub use launch::launch;
pub use private::Grants;
pub use request::{INTERACTIVE, Request, Task};

/// Runs a command's async work.
pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    process::raise_open_file_limit();
    process::block_on(work)
}

fn site(project: &Project, worktree_root: Option<PathBuf>, feed: Option<&EventSink>) -> RepoScope {
    let repo = &project.repo;
    let known = [
        Some(repo.common_dir().to_owned()),
        Some(repo.main_checkout()),
        repo.checkout().map(Into::into),
        worktree_root,
    ];
    RepoScope {
        runs_dir: project.state.runs_dir(),
        private: known.into_iter().flatten().collect(),
        records: project.state.remote_dir(),
        notes: feed.map(EventSink::notes).unwrap_or_default(),
    }
}

fn max_import(project: &Project) -> Result<u64> {
    project.settings.value(None, config::MAX_IMPORT)
}

/// One run and its sandbox, as its supervisor or any other process sees it.
struct Run {
    project: Arc<Project>,
    dir: RunDir,
    manifest: Manifest,
    provider: Box<dyn Provider>,
    spec: Spec,
    layout: Layout,
    /// The repository first, then its submodules, outer ones first.
    trees: Vec<Tree>,
    /// For the secrets that it was given, as far as this process knows them.
    redactor: Redactor,
    unknown_secrets: Vec<String>,
}

impl Run {
    fn free_disk(&self) -> u64 {
        rustix::fs::statvfs(self.dir.path())
            .map_or(u64::MAX, |disk| disk.f_bavail.saturating_mul(disk.f_frsize))
    }

    fn new(project: Arc<Project>, manifest: Manifest, provider: Box<dyn Provider>) -> Result<Self> {
        let dir = project.state.run_dir(&manifest.report.id);
        let sources = manifest.repositories(&project.repo)?;
        let lending = |(number, source): (usize, &Source)| {
            if provider.as_remote().is_some() {
                Lending::Nothing
            } else if manifest.share_objects {
                Lending::AllObjects(source.repo.object_dirs())
            } else {
                Lending::History(dir.path().join(format!("history/{number}")))
            }
        };
        let lendings: Vec<_> = sources.iter().enumerate().map(lending).collect();
        let spec = Spec {
            id: manifest.report.id.clone(),
            title: manifest.report.name.to_string(),
            borrowed: lendings.iter().flat_map(Lending::folders).cloned().collect(),
            lifetime: Duration::from_secs(manifest.lifetime_seconds),
            ports: manifest.ports.clone(),
            egress: Default::default(),
        };
        let layout = provider.layout(&spec);
        let mut borrowed = layout.borrowed.iter().cloned();
        let mut trees = Vec::new();
        for (number, (source, lending)) in sources.into_iter().zip(lendings).enumerate() {
            let git_dir = match number {
                0 => layout.git_dir.clone(),
                _ => layout.git_dir.join(format!("modules/{number}")),
            };
            trees.push(Tree {
                number,
                work: layout.workspace.join(&source.path),
                git_dir,
                borrowed: borrowed.by_ref().take(lending.folders().len()).collect(),
                lending,
                host: source.repo,
                path: source.path,
                known: source.known,
            });
        }
        let (secrets, unknown_secrets) = secrets::read_again(&manifest.report.secrets);
        Ok(Self {
            redactor: secrets::redactor_of(&secrets),
            unknown_secrets,
            dir,
            project,
            manifest,
            provider,
            spec,
            layout,
            trees,
        })
    }
}
