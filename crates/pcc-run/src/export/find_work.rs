//! Finds the commit that the branch of a repository in a sandbox should get, and all other work in that repository.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use pcc_core::Oid;
use pcc_core::error::Result;
use pcc_git::{GITLINK, TreeEntry, Worktree};
use pcc_sandbox::Entry;

use super::Export;
use super::side_work::{self, SideWork};
use super::snapshot::{Snapshot, SpecialPaths};
use crate::provision::seed::GIVEN_REFS;
use crate::run::{Run, SandboxGit, SandboxRepo};

const MAX_GIVEN_REFS_BYTES: u64 = 64 << 20;

/// The work in one repository of a sandbox. Paths are relative to the workspace.
pub struct FoundWork {
    /// The commit that the branch should get.
    pub tip: Oid,
    /// The last of the commits that the agent made itself, if `tip` adds its uncommitted files to that.
    pub committed_tip: Option<Oid>,
    pub side: Vec<SideWork>,
    /// The folders of the repository's checkouts, each with a commit that has its files.
    pub checkouts: Vec<(PathBuf, Oid)>,
    /// The files that those commits have in an older version.
    pub uncommitted: Vec<PathBuf>,
}

impl FoundWork {
    fn add_checkout(&mut self, folder: &Path, snapshot: &Snapshot) {
        self.checkouts.push((folder.to_owned(), snapshot.commit.clone()));
        self.uncommitted.extend(snapshot.refused.iter().map(|path| folder.join(path)));
    }
}

/// Whether the entries of a git directory show that a merge or a rebase is in progress.
pub fn is_merging_or_rebasing(git_dir_entries: &[Entry]) -> bool {
    let signs = ["MERGE_HEAD", "rebase-merge", "rebase-apply"].map(Path::new);
    git_dir_entries.iter().any(|entry| signs.contains(&&*entry.path))
}

impl Export<'_> {
    /// Finds the work in one repository. `dirty` collects the submodules that have uncommitted work, with their
    /// snapshots, so inner repositories must come first.
    pub(super) async fn find_work(
        &self,
        sandbox_repo: &SandboxRepo,
        dirty: &mut Vec<(PathBuf, Oid)>,
    ) -> Result<FoundWork> {
        let Self { run, channel, snapshotter, .. } = self;
        let start = sandbox_repo.start_commit();
        let repository = run.git_for_packing(channel, sandbox_repo);
        let mut given = Vec::new();
        let given_file = sandbox_repo.git_dir.join(GIVEN_REFS);
        let (git_dir_entries, mut side, _) = tokio::try_join!(
            channel.walk(&sandbox_repo.git_dir, 1),
            side_work::list(&repository),
            channel.read_file(&given_file, &mut given, MAX_GIVEN_REFS_BYTES),
        )?;
        let own_name = run.manifest.report.branch.to_ref();
        let own_tip = side
            .iter()
            .find(|work| work.reference == own_name.as_str())
            .map(|work| work.id.clone());
        let given: HashMap<String, Oid> = pcc_git::parse_refs(&given)?.into_iter().collect();
        side.retain(|work| {
            work.reference != own_name.as_str() && given.get(&work.reference) != Some(&work.id)
        });
        let mut found_work = FoundWork {
            tip: start.clone(),
            committed_tip: None,
            side,
            checkouts: Vec::new(),
            uncommitted: Vec::new(),
        };
        if !Run::is_checked_out(channel, sandbox_repo).await? {
            // The agent removed this submodule, perhaps after committing in it.
            return Ok(FoundWork {
                tip: repository.id(&["rev-parse", "HEAD"]).await?,
                ..found_work
            });
        }

        let git = sandbox_repo.git(channel);
        let ((accidental, declared), assumed_unchanged) = tokio::try_join!(
            self.filled_submodules(&git, sandbox_repo),
            self.assumed_unchanged_files(&git, sandbox_repo)
        )?;
        let mut special = SpecialPaths {
            submodules: run.inner_snapshots(sandbox_repo, dirty),
            flatten: accidental,
            leave_out: Vec::new(),
        };
        if git_dir_entries.iter().any(|entry| entry.path == Path::new("worktrees")) {
            special.leave_out = self.snapshot_worktrees(sandbox_repo, &mut found_work).await?;
        }
        let snapshot = snapshotter.take(&git, &special, start).await?;
        found_work.add_checkout(&sandbox_repo.path, &snapshot);
        if !declared.is_empty() {
            special.flatten.extend(declared);
            let with_submodules = snapshotter.take(&git, &special, start).await?;
            found_work.add_checkout(&sandbox_repo.path, &with_submodules);
            let what = "files in submodules that are not initialised on the host";
            found_work.side.push(SideWork::new(what, with_submodules.commit));
        }

        // Conflict markers must not pass for finished work, nor an old commit for the branch's end.
        found_work.tip = own_tip.unwrap_or_else(|| snapshot.head.clone());
        let is_ahead =
            ["merge-base", "--is-ancestor", found_work.tip.as_str(), snapshot.head.as_str()];
        if snapshot.has_conflicts || is_merging_or_rebasing(&git_dir_entries) {
            found_work
                .side
                .push(SideWork::new("an unfinished merge or rebase", snapshot.commit.clone()));
        } else if snapshot.head != found_work.tip && !git.succeeds(&is_ahead).await? {
            found_work.side.push(SideWork::new(
                "work away from the session's branch",
                snapshot.commit.clone(),
            ));
        } else {
            found_work.tip = snapshot.commit.clone();
            if snapshot.commit != snapshot.head {
                found_work.committed_tip = Some(snapshot.head.clone());
                dirty.push((sandbox_repo.path.clone(), snapshot.commit.clone()));
            }
        }

        if !assumed_unchanged.is_empty() {
            // The agent has asked git not to commit these, so they stay off the branch.
            let commit = snapshotter.with_files(&git, &snapshot.commit, &assumed_unchanged).await?;
            let diff =
                ["diff-tree", "-r", "--name-only", "-z", snapshot.commit.as_str(), commit.as_str()];
            let edited = git.paths(&diff).await?;
            if !edited.is_empty() {
                let what = "edits to files that are marked assume-unchanged or skip-worktree";
                found_work.side.push(SideWork::new(what, commit));
                found_work
                    .uncommitted
                    .extend(edited.iter().map(|path| sandbox_repo.path.join(path)));
            }
        }
        Ok(found_work)
    }

    /// Takes a snapshot of each linked worktree. Returns those that lie inside the repository, relative to it.
    async fn snapshot_worktrees(
        &self,
        sandbox_repo: &SandboxRepo,
        found_work: &mut FoundWork,
    ) -> Result<Vec<PathBuf>> {
        let listing =
            sandbox_repo.git(self.channel).run(&["worktree", "list", "--porcelain", "-z"]).await?;
        let mut inside = Vec::new();
        for Worktree { path, .. } in Worktree::parse_list(&listing).iter().skip(1) {
            if self.channel.walk(&path.join(".git"), 0).await?.is_empty() {
                continue;
            }
            let git = SandboxGit::new(self.channel, path, &path.join(".git"));
            let snapshot = self
                .snapshotter
                .take(&git, &SpecialPaths::default(), sandbox_repo.start_commit())
                .await?;
            found_work.side.extend(side_work::commits_left_detached(&git).await?);
            let what = format!("the worktree {}", path.display());
            found_work.side.push(SideWork::new(what, snapshot.commit.clone()));
            if let Ok(folder) = path.strip_prefix(&self.run.layout.workspace) {
                found_work.add_checkout(folder, &snapshot);
            }
            inside.extend(path.strip_prefix(&sandbox_repo.work).map(Path::to_owned));
        }
        Ok(inside)
    }

    /// Lists the existing files that are marked assume-unchanged or skip-worktree, relative to the repository.
    async fn assumed_unchanged_files(
        &self,
        git: &SandboxGit<'_>,
        sandbox_repo: &SandboxRepo,
    ) -> Result<Vec<PathBuf>> {
        let listing = git.run(&["ls-files", "-v", "-z"]).await?;
        let assumed_unchanged = |record: &[u8]| match record {
            [tag, b' ', path @ ..] if *tag == b'S' || tag.is_ascii_lowercase() => {
                Some(pcc_git::path_from_bytes(path))
            }
            _ => None,
        };
        let exists = |path: &PathBuf| {
            self.workspace
                .get(&sandbox_repo.path.join(path))
                .is_some_and(|entry| entry.is_file() || entry.is_link())
        };
        Ok(pcc_git::records(&listing).filter_map(assumed_unchanged).filter(exists).collect())
    }

    /// Finds the folders with files that the index has as submodules, though we did not seed them. The first list has
    /// those that `.gitmodules` does not know, which were added by accident, and the second has those that it does.
    async fn filled_submodules(
        &self,
        git: &SandboxGit<'_>,
        sandbox_repo: &SandboxRepo,
    ) -> Result<(Vec<PathBuf>, Vec<PathBuf>)> {
        let index = git.run(&["ls-files", "--stage", "-z"]).await?;
        let is_filled = |path: &PathBuf| {
            let folder = sandbox_repo.path.join(path);
            self.run.repos.iter().all(|seeded| seeded.path != folder)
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
