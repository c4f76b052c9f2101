//! Finds the commit that the branch of a repository in a sandbox should get, and all other work in that repository.

use std::path::{Path, PathBuf};

use pcc_core::Oid;
use pcc_core::error::Result;
use pcc_git::{GITLINK, TreeEntry, Worktree};

use super::side_work::{self, SideWork};
use super::{Export, Run};
use crate::seed::GIVEN_REFS;
use crate::snapshot::{Snapshot, Special};
use crate::tree::{SandboxGit, Tree};

const MAX_GIVEN_REFS_BYTES: u64 = 64 << 20;

/// Paths are relative to the workspace.
pub struct Survey {
    pub tip: Oid,
    /// The last of the commits that the agent made itself, if `tip` adds its uncommitted files to that.
    pub committed_tip: Option<Oid>,
    pub side: Vec<SideWork>,
    /// The folders of the repository's checkouts, each with a commit that has its files.
    pub checkouts: Vec<(PathBuf, Oid)>,
    /// The files that those commits have in an older version.
    pub uncommitted: Vec<PathBuf>,
}

impl Survey {
    fn add_checkout(&mut self, folder: &Path, snapshot: &Snapshot) {
        self.checkouts.push((folder.to_owned(), snapshot.commit.clone()));
        self.uncommitted.extend(snapshot.refused.iter().map(|path| folder.join(path)));
    }
}

impl Export<'_> {
    /// `dirty` collects the submodules that have uncommitted work, with their snapshots.
    pub(super) async fn survey(
        &self,
        tree: &Tree,
        dirty: &mut Vec<(PathBuf, Oid)>,
    ) -> Result<Survey> {
        let Self { run, channel, camera, .. } = self;
        let start = &tree.known[0];
        let repository = run.packer(channel, tree);
        let mut given = Vec::new();
        let given_file = tree.git_dir.join(GIVEN_REFS);
        let (state, mut side, _) = tokio::try_join!(
            channel.walk(&tree.git_dir, 1),
            side_work::list(&repository),
            channel.read_file(&given_file, &mut given, MAX_GIVEN_REFS_BYTES),
        )?;
        let own_name = format!("refs/heads/{}", run.manifest.report.branch);
        let own = side.iter().find(|work| work.reference == own_name).map(|work| work.id.clone());
        let given =
            std::collections::HashMap::<String, Oid>::from_iter(pcc_git::parse_refs(&given)?);
        side.retain(|work| {
            work.reference != own_name && given.get(&work.reference) != Some(&work.id)
        });
        let mut survey = Survey {
            tip: start.clone(),
            committed_tip: None,
            side,
            checkouts: Vec::new(),
            uncommitted: Vec::new(),
        };
        if !Run::is_checked_out(channel, tree).await? {
            // The agent removed this submodule, perhaps after committing in it.
            return Ok(Survey { tip: repository.id(&["rev-parse", "HEAD"]).await?, ..survey });
        }

        let git = tree.git(channel);
        let has = |names: &[&str]| {
            state.iter().any(|entry| names.iter().any(|name| entry.path == Path::new(name)))
        };
        let ((accidental, declared), overlooked) = tokio::try_join!(
            self.filled_submodules(&git, tree),
            self.overlooked_files(&git, tree)
        )?;
        let mut special = Special {
            submodules: run.inner_snapshots(tree, dirty),
            flatten: accidental,
            leave_out: Vec::new(),
        };
        if has(&["worktrees"]) {
            special.leave_out = self.survey_worktrees(tree, &mut survey).await?;
        }
        let snapshot = camera.take(&git, &special, start).await?;
        survey.add_checkout(&tree.path, &snapshot);
        if !declared.is_empty() {
            special.flatten.extend(declared);
            let with_submodules = camera.take(&git, &special, start).await?;
            survey.add_checkout(&tree.path, &with_submodules);
            let what = "files in submodules that are not initialised on the host";
            survey.side.push(SideWork::new(what, with_submodules.commit));
        }

        // Conflict markers must not pass for finished work, nor an old commit for the branch's end.
        survey.tip = own.unwrap_or_else(|| snapshot.head.clone());
        let is_ahead = ["merge-base", "--is-ancestor", survey.tip.as_str(), snapshot.head.as_str()];
        if snapshot.has_conflicts || has(&["MERGE_HEAD", "rebase-merge", "rebase-apply"]) {
            survey
                .side
                .push(SideWork::new("an unfinished merge or rebase", snapshot.commit.clone()));
        } else if snapshot.head != survey.tip && !git.succeeds(&is_ahead).await? {
            survey.side.push(SideWork::new(
                "work away from the session's branch",
                snapshot.commit.clone(),
            ));
        } else {
            survey.tip = snapshot.commit.clone();
            if snapshot.commit != snapshot.head {
                survey.committed_tip = Some(snapshot.head.clone());
                dirty.push((tree.path.clone(), snapshot.commit.clone()));
            }
        }

        if !overlooked.is_empty() {
            // The agent has asked git not to commit these, so they stay off the branch.
            let commit = camera.with_files(&git, &snapshot.commit, &overlooked).await?;
            let diff =
                ["diff-tree", "-r", "--name-only", "-z", snapshot.commit.as_str(), commit.as_str()];
            let edited = git.paths(&diff).await?;
            if !edited.is_empty() {
                let what = "edits to files that are marked assume-unchanged or skip-worktree";
                survey.side.push(SideWork::new(what, commit));
                survey.uncommitted.extend(edited.iter().map(|path| tree.path.join(path)));
            }
        }
        Ok(survey)
    }

    /// Takes a snapshot of each linked worktree. Returns those that lie inside the tree, relative to it.
    async fn survey_worktrees(&self, tree: &Tree, survey: &mut Survey) -> Result<Vec<PathBuf>> {
        let listing =
            tree.git(self.channel).run(&["worktree", "list", "--porcelain", "-z"]).await?;
        let mut inside = Vec::new();
        for Worktree { path, .. } in Worktree::parse_list(&listing).iter().skip(1) {
            if self.channel.walk(&path.join(".git"), 0).await?.is_empty() {
                continue;
            }
            let git = SandboxGit::new(self.channel, path, &path.join(".git"));
            let snapshot = self.camera.take(&git, &Special::default(), &tree.known[0]).await?;
            survey.side.extend(side_work::left_detached(&git).await?);
            let what = format!("the worktree {}", path.display());
            survey.side.push(SideWork::new(what, snapshot.commit.clone()));
            if let Ok(folder) = path.strip_prefix(&self.run.layout.workspace) {
                survey.add_checkout(folder, &snapshot);
            }
            inside.extend(path.strip_prefix(&tree.work).map(Path::to_owned));
        }
        Ok(inside)
    }

    /// The files that exist and that the index has been told not to compare, relative to the tree.
    async fn overlooked_files(&self, git: &SandboxGit<'_>, tree: &Tree) -> Result<Vec<PathBuf>> {
        let listing = git.run(&["ls-files", "-v", "-z"]).await?;
        let overlooked = |record: &[u8]| match record {
            [tag, b' ', path @ ..] if *tag == b'S' || tag.is_ascii_lowercase() => {
                Some(pcc_git::path_from_bytes(path))
            }
            _ => None,
        };
        let exists = |path: &PathBuf| {
            self.workspace.get(&tree.path.join(path)).is_some_and(|it| it.is_file() || it.is_link())
        };
        Ok(pcc_git::records(&listing).filter_map(overlooked).filter(exists).collect())
    }

    /// Folders with files that the index has as submodules, though we did not seed them: those that
    /// `.gitmodules` does not know, which are nested repositories added by accident, and those that it does.
    async fn filled_submodules(
        &self,
        git: &SandboxGit<'_>,
        tree: &Tree,
    ) -> Result<(Vec<PathBuf>, Vec<PathBuf>)> {
        let index = git.run(&["ls-files", "--stage", "-z"]).await?;
        let is_filled = |path: &PathBuf| {
            let folder = tree.path.join(path);
            self.run.trees.iter().all(|seeded| seeded.path != folder)
                && !self.workspace.inside(&folder).is_empty()
        };
        let links = TreeEntry::parse_list(&index).filter(|entry| entry.mode == GITLINK);
        let filled: Vec<_> = links.map(|entry| entry.path).filter(is_filled).collect();
        if filled.is_empty() {
            return Ok(Default::default());
        }
        let paths = git
            .run(&["config", "--file", ".gitmodules", "-z", "--get-regexp", r"\.path$"])
            .await
            .unwrap_or_default();
        let values = pcc_git::records(&paths)
            .filter_map(|record| record.splitn(2, |byte| *byte == b'\n').nth(1));
        let declared: Vec<PathBuf> = values.map(pcc_git::path_from_bytes).collect();
        Ok(filled.into_iter().partition(|path| !declared.contains(path)))
    }
}
