//! Brings a sandbox's work to the host: a checkpoint while it runs, and everything once it has stopped.
//! The sandbox supplies a pack and object ids; the host picks every ref.

mod files;
mod nested;
mod side_work;
mod survey;
mod workspace;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use pcc_core::error::{Context, Result};
use pcc_core::process::blocking;
use pcc_core::{Kept, Oid, lossy_path};
use pcc_git::IncomingPack;
use pcc_repo::integration::commit_messages;
use pcc_repo::oplog::checkpoints;
use pcc_repo::state::manifest::{EXPORT_TIME, ImportedWork};
use pcc_repo::state::runs::END;
use pcc_sandbox::Channel;
use tokio::io::BufWriter;

use crate::deliver::side_branch;
use crate::snapshot::{Snapshot, Snapshotter, Special};
use crate::tree::{self, SandboxGit, Tree};
use crate::{Run, max_import};
use survey::Survey;
use workspace::Workspace;

/// Each tree's last checkpoint, by its path.
pub type Checkpoints = HashMap<PathBuf, Oid>;

/// The export of a sandbox in which nothing runs any more.
struct Export<'a> {
    run: &'a Run,
    channel: &'a Channel,
    camera: Snapshotter<'a>,
    workspace: Workspace,
}

impl Run {
    fn camera(&self, message: String, time: Timestamp) -> Snapshotter<'_> {
        let index = self.layout.git_dir.join("pcc-index");
        Snapshotter { identity: &self.manifest.identity, message, index, time }
    }

    /// The snapshots so far of the submodules directly inside a tree.
    fn inner_snapshots(&self, tree: &Tree, dirty: &[(PathBuf, Oid)]) -> Vec<(PathBuf, Oid)> {
        let parent = |path: &Path| {
            self.trees.iter().rfind(|outer| path != outer.path && path.starts_with(&outer.path))
        };
        let direct = dirty
            .iter()
            .filter(|(path, _)| parent(path).is_some_and(|parent| parent.path == tree.path));
        direct
            .filter_map(|(path, id)| {
                Some((path.strip_prefix(&tree.path).ok()?.to_owned(), id.clone()))
            })
            .collect()
    }

    async fn is_checked_out(channel: &Channel, tree: &Tree) -> Result<bool> {
        Ok(!tree.is_submodule() || !channel.walk(&tree.work.join(".git"), 0).await?.is_empty())
    }

    pub async fn checkpoint(&self, channel: &Channel, last: &mut Checkpoints) -> Result<()> {
        let report = &self.manifest.report;
        let camera = self.camera(commit_messages::of_checkpoint(report), report.started_at);
        let mut dirty = Vec::new();
        for tree in self.trees.iter().rev() {
            if !Self::is_checked_out(channel, tree).await? {
                continue;
            }
            let special =
                Special { submodules: self.inner_snapshots(tree, &dirty), ..Special::default() };
            let Snapshot { head, commit, .. } =
                camera.take(&tree.git(channel), &special, &tree.known[0]).await?;
            if commit != head {
                dirty.push((tree.path.clone(), commit.clone()));
            }
            if commit != *last.get(&tree.path).unwrap_or(&tree.known[0]) {
                // If this fails, the next one is sent whole: the agent's `git gc` may have pruned the last.
                let previous = last.remove(&tree.path);
                self.import_checkpoint(channel, tree, &commit, previous).await?;
                last.insert(tree.path.clone(), commit);
            }
        }
        Ok(())
    }

    async fn import_checkpoint(
        &self,
        channel: &Channel,
        tree: &Tree,
        commit: &Oid,
        previous: Option<Oid>,
    ) -> Result<()> {
        let mut incoming = self.incoming(tree, vec![commit.clone()])?;
        incoming.known.extend(previous);
        let pack = self.receive_pack(&self.packer(channel, tree), &incoming).await?;
        let dir = self.dir.clone();
        let repo = tree.host.clone();
        let given = tree.known.clone();
        let number = tree.number;
        blocking(move || checkpoints::add(&dir, number, &repo, &given, &pack, &incoming)).await
    }

    /// Nothing else may be running in the sandbox. Fails only if the commits for the branch cannot be brought in.
    pub async fn harvest(&self, channel: &Channel) -> Result<ImportedWork> {
        let message = commit_messages::of_leftovers(&self.manifest.report);
        let export = Export {
            run: self,
            channel,
            camera: self.camera(message, self.export_time()),
            workspace: Workspace::list(channel, &self.layout.workspace).await?,
        };
        let mut harvest = ImportedWork::of(self.manifest.report.start_commit.clone());
        let mut dirty = Vec::new();
        let mut surveys = Vec::new();
        for tree in self.trees.iter().rev() {
            let mut survey = export.survey(tree, &mut dirty).await?;
            if let Err(error) = export.import_tip(tree, &survey.tip).await {
                // An uncommitted file, such as a core dump, must not hold back what the agent has committed.
                let committed = survey.committed_tip.take().filter(|tip| *tip != tree.known[0]);
                match committed {
                    Some(tip) if !tree.is_submodule() => survey.tip = tip,
                    _ => return Err(error),
                }
                export.import_tip(tree, &survey.tip).await?;
                harvest.unsaved = Some(error);
            }
            harvest.kept.extend(self.hold_tip(tree, &survey.tip)?);
            harvest.tip = survey.tip.clone();
            surveys.push((tree, survey));
        }
        if !self.manifest.report.dry_run {
            let failure = export.keep_the_rest(&surveys, &mut harvest).await.err();
            harvest.unsaved = harvest.unsaved.or(failure);
        }
        Ok(harvest)
    }

    /// When the work was first exported, so that a second attempt makes the same commits.
    fn export_time(&self) -> Timestamp {
        if let Ok(Some(time)) = self.dir.load(EXPORT_TIME) {
            return time;
        }
        let now = Timestamp::now();
        if let Err(error) = self.dir.save(EXPORT_TIME, &now) {
            tracing::debug!(%error, "the time of the export is not recorded");
        }
        now
    }

    /// For a sandbox that is gone with its files. `None` if it never had a checkpoint.
    pub fn last_checkpoint(&self) -> Result<Option<ImportedWork>> {
        checkpoints::archive(&self.project, &self.dir)?;
        let mut tip = None;
        let mut kept = Vec::new();
        for tree in self.trees.iter().rev() {
            tip = checkpoints::archived(&tree.host, &self.dir.id)?;
            if let Some(tip) = &tip {
                let hold = || self.hold_tip(tree, tip);
                kept.extend(tree.host.with_commits_from_store(std::slice::from_ref(tip), hold)?);
            }
        }
        Ok(tip.map(|tip| ImportedWork { kept, ..ImportedWork::of(tip) }))
    }

    /// Gives a ref to the commit that a tree has ended at. For a submodule, that is a branch which the user must know of.
    fn hold_tip(&self, tree: &Tree, tip: &Oid) -> Result<Option<Kept>> {
        let report = &self.manifest.report;
        if *tip == tree.known[0] {
            Ok(None)
        } else if tree.is_submodule() {
            Ok(Some(Kept {
                what: format!("commits in the submodule {}", tree.path.display()),
                reference: side_branch(&tree.host, report, tip)?,
                folder: Some(lossy_path(&tree.path)),
            }))
        } else {
            tree.host.set_refs(&[(report.id.reference(END), tip.clone())]).map(|()| None)
        }
    }

    /// Git for packing a tree's objects, which works even if the agent has removed that submodule's folder.
    fn packer<'a>(&self, channel: &'a Channel, tree: &Tree) -> SandboxGit<'a> {
        SandboxGit::new(channel, &self.layout.workspace, &tree.git_dir)
    }

    fn incoming(&self, tree: &Tree, commits: Vec<Oid>) -> Result<IncomingPack> {
        let max_bytes = max_import(&self.project)?;
        Ok(IncomingPack { commits, tags: Vec::new(), known: tree.known.clone(), max_bytes })
    }

    /// Brings commits from a repository in the sandbox into a tree's counterpart on the host.
    async fn import(
        &self,
        git: &SandboxGit<'_>,
        tree: &Tree,
        incoming: IncomingPack,
    ) -> Result<()> {
        let pack = self.receive_pack(git, &incoming).await?;
        let repo = tree.host.clone();
        blocking(move || repo.import_pack(&pack, &incoming)).await
    }

    /// Returns the file, which has not been checked yet.
    async fn receive_pack(&self, git: &SandboxGit<'_>, incoming: &IncomingPack) -> Result<PathBuf> {
        let path = self.dir.path().join("incoming.pack");
        let file = tokio::fs::File::create(&path).await.on_path("create", &path)?;
        let file = BufWriter::with_capacity(1 << 18, file);
        let args = ["pack-objects", "--revs", "--stdout", "--quiet", "--delta-base-offset"];
        let packing = git.channel.spawn(git.command(&args));
        match packing.pipe(incoming.revisions().as_bytes(), file, incoming.max_bytes).await? {
            None => Err(pcc_git::import_limit_error(incoming.max_bytes)),
            Some((0, _)) => Ok(path),
            Some((status, stderr)) => Err(tree::failure(&args, status, &stderr)),
        }
    }
}

impl Export<'_> {
    async fn import_tip(&self, tree: &Tree, tip: &Oid) -> Result<()> {
        let Self { run, channel, .. } = *self;
        // A dry run has nothing to send, and shows that sending works.
        if *tip == tree.known[0] && !run.manifest.report.dry_run {
            return Ok(());
        }
        run.import(&run.packer(channel, tree), tree, run.incoming(tree, vec![tip.clone()])?).await
    }

    /// Keeps all that is not for the branch: other commits under refs, and other files in a folder.
    async fn keep_the_rest(
        &self,
        surveys: &[(&Tree, Survey)],
        harvest: &mut ImportedWork,
    ) -> Result<()> {
        for (tree, survey) in surveys {
            self.keep_side_work(tree, survey, &mut harvest.kept).await?;
        }
        let mut sorting = self.sort_files(surveys).await?;
        let bundles = self.keep_nested_repositories(surveys, &sorting, harvest).await?;
        sorting.to_keep.extend(bundles);
        harvest.kept_files = self.keep_files(sorting.to_keep).await?;
        self.workspace.check_whole(&self.run.layout.workspace)
    }
}
