//! Brings a sandbox's work to the host: a checkpoint while it runs, and everything once it has stopped.
//! The sandbox supplies a pack and object ids; the host picks every ref.

mod checkpoints;
mod files;
mod find_work;
pub mod kept_files;
mod nested;
mod side_work;
mod snapshot;
mod workspace;

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use pcc_core::error::{Context, OrLog, Result};
use pcc_core::process::blocking;
use pcc_core::{BranchName, KeptRef, Oid, RunReport, lossy_path};
use pcc_git::{IncomingPack, Repo};
use pcc_repo::integration::commit_messages;
use pcc_repo::oplog;
use pcc_repo::state::manifest::ImportedWork;
use pcc_repo::state::runs::END_REF;
use pcc_sandbox::Channel;
use tokio::io::BufWriter;

use crate::run::{Run, SandboxGit, SandboxRepo, git_failure, max_import_bytes};
use find_work::{FoundWork, is_merging_or_rebasing};
use snapshot::{Snapshot, Snapshotter, SpecialPaths};
use workspace::Workspace;

pub use checkpoints::{CheckpointRequest, CheckpointSchedule};

pub const EXPORT_TIMEOUT: Duration = Duration::from_secs(15 * 60);

/// The last checkpoint of each repository, by its path in the workspace.
type Checkpoints = HashMap<PathBuf, Oid>;

/// The export of a sandbox in which nothing runs any more.
struct Export<'a> {
    run: &'a Run,
    channel: &'a Channel,
    snapshotter: Snapshotter<'a>,
    workspace: Workspace,
}

impl Run {
    fn snapshotter(&self, message: String, time: Timestamp) -> Snapshotter<'_> {
        let index = self.layout.git_dir.join("pcc-index");
        Snapshotter { identity: &self.manifest.identity, message, index, time }
    }

    /// Picks from `dirty` the snapshots of the submodules directly inside a repository, with paths relative to it.
    fn inner_snapshots(
        &self,
        sandbox_repo: &SandboxRepo,
        dirty: &[(PathBuf, Oid)],
    ) -> Vec<(PathBuf, Oid)> {
        let mut inner = Vec::new();
        for (path, snapshot) in dirty {
            // Outer repositories come first, so the last one around a path is its direct parent.
            let parent = self
                .repos
                .iter()
                .rfind(|outer| *path != outer.path && path.starts_with(&outer.path));
            if parent.is_some_and(|parent| parent.path == sandbox_repo.path)
                && let Ok(relative) = path.strip_prefix(&sandbox_repo.path)
            {
                inner.push((relative.to_owned(), snapshot.clone()));
            }
        }
        inner
    }

    /// Whether a repository still has its checkout. The agent may have removed a submodule's.
    async fn is_checked_out(channel: &Channel, sandbox_repo: &SandboxRepo) -> Result<bool> {
        Ok(!sandbox_repo.is_submodule()
            || !channel.walk(&sandbox_repo.work.join(".git"), 0).await?.is_empty())
    }

    /// Imports a snapshot of each repository that has changed since its `last` checkpoint.
    async fn checkpoint(&self, channel: &Channel, last: &mut Checkpoints) -> Result<()> {
        let report = &self.manifest.report;
        let snapshotter =
            self.snapshotter(commit_messages::for_checkpoint(report), report.started_at);
        let mut dirty = Vec::new();
        for sandbox_repo in self.repos.iter().rev() {
            if !Self::is_checked_out(channel, sandbox_repo).await? {
                continue;
            }
            let special = SpecialPaths {
                submodules: self.inner_snapshots(sandbox_repo, &dirty),
                ..SpecialPaths::default()
            };
            let Snapshot { head, commit, has_conflicts, .. } = snapshotter
                .take(&sandbox_repo.git(channel), &special, sandbox_repo.start_commit())
                .await?;
            if commit != head {
                dirty.push((sandbox_repo.path.clone(), commit.clone()));
            }
            if commit != *last.get(&sandbox_repo.path).unwrap_or(sandbox_repo.start_commit()) {
                // If this fails, the next one is sent whole: the agent's `git gc` may have pruned the last.
                let previous = last.remove(&sandbox_repo.path);
                let git_dir_entries = channel.walk(&sandbox_repo.git_dir, 1).await?;
                let is_unfinished = has_conflicts || is_merging_or_rebasing(&git_dir_entries);
                let mark = self.folder.is_checkpoint_unfinished();
                // The mark is set before a checkpoint arrives and cleared after, so a kill errs on the safe side.
                if is_unfinished && !sandbox_repo.is_submodule() {
                    mark.save(&true)?;
                }
                self.import_checkpoint(channel, sandbox_repo, &commit, previous).await?;
                if !is_unfinished && !sandbox_repo.is_submodule() && mark.exists() {
                    mark.save(&false)?;
                }
                last.insert(sandbox_repo.path.clone(), commit);
            }
        }
        Ok(())
    }

    async fn import_checkpoint(
        &self,
        channel: &Channel,
        sandbox_repo: &SandboxRepo,
        commit: &Oid,
        previous: Option<Oid>,
    ) -> Result<()> {
        let mut incoming = self.incoming_pack(sandbox_repo, vec![commit.clone()])?;
        incoming.known.extend(previous);
        let git = self.git_for_packing(channel, sandbox_repo);
        let pack = self.receive_pack(&git, sandbox_repo, &incoming).await?;
        let dir = self.folder.dir().clone();
        let repo = sandbox_repo.host.clone();
        let given = sandbox_repo.given_commits.clone();
        let number = sandbox_repo.number;
        blocking(move || oplog::checkpoints::add(&dir, number, &repo, &given, &pack, &incoming))
            .await
    }

    /// Imports all the work of a sandbox in which nothing runs any more.
    /// It fails only if the commits for the branch cannot be brought in.
    pub async fn export_work(&self, channel: &Channel) -> Result<ImportedWork> {
        let message = commit_messages::for_uncommitted_files(&self.manifest.report);
        let export = Export {
            run: self,
            channel,
            snapshotter: self.snapshotter(message, self.export_time()),
            workspace: Workspace::list(channel, &self.layout.workspace).await?,
        };

        // Submodules come before the repositories around them, whose snapshots must name theirs.
        let mut imported = ImportedWork::at_tip(self.manifest.report.start_commit.clone());
        let mut dirty = Vec::new();
        let mut all_found = Vec::new();
        for sandbox_repo in self.repos.iter().rev() {
            let mut found_work = export.find_work(sandbox_repo, &mut dirty).await?;
            if let Err(error) = export.import_tip(sandbox_repo, &found_work.tip).await {
                // An uncommitted file, such as a core dump, must not hold back what the agent has committed.
                let committed = found_work
                    .committed_tip
                    .take()
                    .filter(|tip| tip != sandbox_repo.start_commit());
                match committed {
                    Some(tip) if !sandbox_repo.is_submodule() => found_work.tip = tip,
                    _ => return Err(error),
                }
                export.import_tip(sandbox_repo, &found_work.tip).await?;
                imported.unsaved = Some(error);
            }
            imported.kept.extend(self.create_tip_ref(sandbox_repo, &found_work.tip)?);
            imported.tip = found_work.tip.clone();
            all_found.push((sandbox_repo, found_work));
        }

        if !self.manifest.report.dry_run {
            let failure = export.keep_remaining_work(&all_found, &mut imported).await.err();
            imported.unsaved = imported.unsaved.or(failure);
        }
        Ok(imported)
    }

    /// When the work was first exported, so that a second attempt makes the same commits.
    fn export_time(&self) -> Timestamp {
        if let Ok(Some(time)) = self.folder.export_time().load() {
            return time;
        }
        let now = self.project.now();
        self.folder.export_time().save(&now).or_trace("cannot record the time of the export");
        now
    }

    /// Returns the last checkpoint as the work of a sandbox that is gone with its files, or `None` if it never had one.
    pub fn last_checkpoint(&self) -> Result<Option<ImportedWork>> {
        oplog::checkpoints::archive(&self.project, self.folder.dir())?;
        let mut tip = None;
        let mut kept = Vec::new();
        for sandbox_repo in self.repos.iter().rev() {
            tip = oplog::checkpoints::last_archived(&sandbox_repo.host, self.id())?;
            if let Some(tip) = &tip {
                let create_ref = || self.create_tip_ref(sandbox_repo, tip);
                kept.extend(
                    sandbox_repo
                        .host
                        .with_commits_from_store(std::slice::from_ref(tip), create_ref)?,
                );
            }
        }
        Ok(tip.map(|tip| ImportedWork { kept, ..ImportedWork::at_tip(tip) }))
    }

    /// Gives a ref to the commit that a repository has ended at. For a submodule, that is a branch which the user must
    /// know of.
    fn create_tip_ref(&self, sandbox_repo: &SandboxRepo, tip: &Oid) -> Result<Option<KeptRef>> {
        let report = &self.manifest.report;
        if tip == sandbox_repo.start_commit() {
            Ok(None)
        } else if sandbox_repo.is_submodule() {
            Ok(Some(KeptRef {
                what: format!("commits in the submodule {}", sandbox_repo.path.display()),
                reference: side_branch(&sandbox_repo.host, report, tip)?.to_string(),
                folder: Some(lossy_path(&sandbox_repo.path)),
            }))
        } else {
            sandbox_repo
                .host
                .set_refs(&[(report.id.reference(END_REF), tip.clone())])
                .map(|()| None)
        }
    }

    /// Returns git for packing a repository's objects, which works even if the agent has removed a submodule's folder.
    fn git_for_packing<'a>(
        &self,
        channel: &'a Channel,
        sandbox_repo: &SandboxRepo,
    ) -> SandboxGit<'a> {
        SandboxGit::new(channel, &self.layout.workspace, &sandbox_repo.git_dir)
    }

    fn incoming_pack(&self, sandbox_repo: &SandboxRepo, commits: Vec<Oid>) -> Result<IncomingPack> {
        let max_bytes = max_import_bytes(&self.project)?;
        Ok(IncomingPack {
            commits,
            tags: Vec::new(),
            known: sandbox_repo.given_commits.clone(),
            max_bytes,
        })
    }

    /// Brings commits from a repository in the sandbox into its counterpart on the host.
    async fn import(
        &self,
        git: &SandboxGit<'_>,
        sandbox_repo: &SandboxRepo,
        incoming: IncomingPack,
    ) -> Result<()> {
        let pack = self.receive_pack(git, sandbox_repo, &incoming).await?;
        let repo = sandbox_repo.host.clone();
        blocking(move || repo.import_pack(&pack, &incoming)).await
    }

    /// Has the sandbox pack the commits into a file on the host, and returns that. The pack has not been checked yet.
    async fn receive_pack(
        &self,
        git: &SandboxGit<'_>,
        sandbox_repo: &SandboxRepo,
        incoming: &IncomingPack,
    ) -> Result<PathBuf> {
        if self.manifest.uses_lfs {
            self.import_lfs_objects(git.channel, sandbox_repo).await?;
        }
        let path = self.folder.path().join("incoming.pack");
        let file = tokio::fs::File::create(&path).await.on_path("create", &path)?;
        let file = BufWriter::with_capacity(1 << 18, file);
        let args = ["pack-objects", "--revs", "--stdout", "--quiet", "--delta-base-offset"];
        let packing = git.channel.spawn(git.command(&args));
        match packing.pipe(incoming.revisions().as_bytes(), file, incoming.max_bytes).await? {
            None => Err(pcc_git::import_limit_error(incoming.max_bytes)),
            Some((0, _)) => Ok(path),
            Some((status, stderr)) => Err(git_failure(&args, status, &stderr)),
        }
    }
}

impl Export<'_> {
    async fn import_tip(&self, sandbox_repo: &SandboxRepo, tip: &Oid) -> Result<()> {
        let Self { run, channel, .. } = *self;
        // A dry run has nothing to send, and shows that sending works.
        if tip == sandbox_repo.start_commit() && !run.manifest.report.dry_run {
            return Ok(());
        }
        run.import(
            &run.git_for_packing(channel, sandbox_repo),
            sandbox_repo,
            run.incoming_pack(sandbox_repo, vec![tip.clone()])?,
        )
        .await
    }

    /// Keeps all that is not for the branch: other commits under refs, and other files in a folder.
    async fn keep_remaining_work(
        &self,
        all_found: &[(&SandboxRepo, FoundWork)],
        imported: &mut ImportedWork,
    ) -> Result<()> {
        for (sandbox_repo, found_work) in all_found {
            self.keep_side_work(sandbox_repo, found_work, &mut imported.kept).await?;
        }
        let mut classified = self.classify_files(all_found).await?;
        let bundles = self.keep_nested_repositories(all_found, &classified, imported).await?;
        classified.to_keep.extend(bundles);
        imported.kept_files = self.keep_files(classified.to_keep).await?;
        self.workspace.ensure_fully_listed(&self.run.layout.workspace)
    }
}

/// Creates a branch for this run's work beside the session's, in the repository or in a submodule.
#[expect(
    clippy::disallowed_methods,
    reason = "the branch belongs to no session, and only this run can have its name"
)]
pub fn side_branch(repo: &Repo, report: &RunReport, tip: &Oid) -> Result<BranchName> {
    let branch = BranchName::from_short(format!("{}-{}", report.branch, &report.id.as_str()[..6]));
    let current = repo.branch_tip(&branch)?;
    if current.as_ref() != Some(tip) {
        repo.move_branch(&branch, current.as_ref(), tip, "git-pcc: sandbox run")?;
    }
    Ok(branch)
}
