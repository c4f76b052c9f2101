//! Brings a sandbox's work to the host: a checkpoint while it runs, and everything once it has stopped.
//! The sandbox supplies a pack and object ids; the host picks every ref.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use tokio::io::BufWriter;

use super::snapshot::{Camera, Snapshot, Special};
use super::tree::{self, SandboxGit, Tree};
use super::{Run, max_import};
use crate::error::{Context, Error, Result};
use crate::git::{self, GITLINK, TreeEntry, Worktree};
use crate::model::terminal::excerpt;
use crate::model::{Kept, Oid};
use crate::ops::deliver::side_branch;
use crate::ops::manifest::Harvest;
use crate::ops::messages;
use crate::ops::runs::{CHECKPOINT, END};
use crate::process::blocking;
use crate::sandbox::Channel;

const MAX_SIDE_WORK: usize = 200;

/// Each tree's last checkpoint, by its path.
pub type Checkpoints = HashMap<PathBuf, Oid>;

/// Commits that do not belong on the session's branch, each with what it is.
type SideWork = Vec<(String, Oid)>;

impl Run {
    fn camera(&self, for_checkpoint: bool) -> Camera<'_> {
        let report = &self.manifest.report;
        let message = if for_checkpoint { messages::of_checkpoint } else { messages::of_leftovers };
        Camera {
            identity: &self.manifest.identity,
            message: message(report),
            index: self.layout.git_dir.join("pcc-index"),
            time: for_checkpoint.then_some(report.started_at),
        }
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
        Ok(tree.path.as_os_str().is_empty()
            || !channel.walk(&tree.work.join(".git"), 0).await?.is_empty())
    }

    pub async fn checkpoint(&self, channel: &Channel, last: &mut Checkpoints) -> Result<()> {
        let (camera, mut dirty) = (self.camera(true), Vec::new());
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
                self.transfer(channel, tree, vec![commit.clone()], last.get(&tree.path)).await?;
                let (repo, reference, id) =
                    (tree.host.clone(), self.dir.id.reference(CHECKPOINT), commit.clone());
                blocking(move || repo.keep(&reference, &id)).await?;
                last.insert(tree.path.clone(), commit);
            }
        }
        Ok(())
    }

    /// Nothing else may be running in the sandbox.
    pub async fn harvest(&self, channel: &Channel, last: &Checkpoints) -> Result<Harvest> {
        let mut harvest =
            Harvest { tip: self.manifest.report.start_commit.clone(), kept: Vec::new() };
        let mut dirty = Vec::new();
        for tree in self.trees.iter().rev() {
            let (tip, mut side) = if Self::is_checked_out(channel, tree).await? {
                self.survey(channel, tree, &mut dirty).await?
            } else {
                // The agent removed this submodule, perhaps after committing in it.
                let git = SandboxGit::new(channel, &self.layout.workspace, &tree.git_dir);
                (git.id(&["rev-parse", "HEAD"]).await?, Vec::new())
            };
            side.retain(|(_, id)| *id != tip && !tree.known.contains(id));
            if side.len() > MAX_SIDE_WORK {
                return Err(Error::environment(format!(
                    "the sandbox has more than {MAX_SIDE_WORK} branches and stashes"
                )));
            }
            // A dry run has nothing to send, and shows that sending works.
            if tip == tree.known[0] && side.is_empty() && !self.manifest.report.dry_run {
                continue;
            }
            let tips =
                [tip.clone()].into_iter().chain(side.iter().map(|(_, id)| id.clone())).collect();
            self.transfer(channel, tree, tips, last.get(&tree.path)).await?;
            harvest.kept.extend(self.keep(tree, tip.clone(), side).await?);
            if tree.path.as_os_str().is_empty() {
                harvest.tip = tip;
            }
        }
        Ok(harvest)
    }

    /// For a sandbox that is gone with its files. `None` if it never had a checkpoint.
    pub async fn last_checkpoint(&self) -> Result<Option<Harvest>> {
        let (mut tip, mut kept) = (None, Vec::new());
        for tree in self.trees.iter().rev() {
            tip = tree.host.resolve(&self.dir.id.reference(CHECKPOINT))?;
            if let Some(tip) = &tip {
                kept.extend(self.keep(tree, tip.clone(), Vec::new()).await?);
            }
        }
        Ok(tip.map(|tip| Harvest { tip, kept }))
    }

    /// Finds the commit that a tree's branch should get, and all other work in it.
    async fn survey(
        &self,
        channel: &Channel,
        tree: &Tree,
        dirty: &mut Vec<(PathBuf, Oid)>,
    ) -> Result<(Oid, SideWork)> {
        let (git, camera, start) = (tree.git(channel), self.camera(false), &tree.known[0]);
        let (state, refs, (unknown, declared)) = tokio::try_join!(
            channel.walk(&tree.git_dir, 1),
            git.run(&["for-each-ref", git::REF_FORMAT, "refs/heads", "refs/stash"]),
            self.filled_submodules(&git, tree),
        )?;
        let has = |names: &[&str]| {
            state.iter().any(|entry| names.iter().any(|name| entry.path == Path::new(name)))
        };
        let mut side = SideWork::new();
        let mut special = Special {
            submodules: self.inner_snapshots(tree, dirty),
            flatten: unknown,
            leave_out: Vec::new(),
        };
        if has(&["worktrees"]) {
            for worktree in
                Worktree::parse_list(&git.run(&["worktree", "list", "--porcelain", "-z"]).await?)
                    .iter()
                    .skip(1)
            {
                if !channel.walk(&worktree.path.join(".git"), 0).await?.is_empty() {
                    let linked =
                        SandboxGit::new(channel, &worktree.path, &worktree.path.join(".git"));
                    let snapshot = camera.take(&linked, &Special::default(), start).await?;
                    side.push((
                        format!("the worktree {}", worktree.path.display()),
                        snapshot.commit,
                    ));
                    special
                        .leave_out
                        .extend(worktree.path.strip_prefix(&tree.work).map(Path::to_owned));
                }
            }
        }
        let snapshot = camera.take(&git, &special, start).await?;
        if !declared.is_empty() {
            special.flatten.extend(declared);
            let what = "files in submodules that are not initialised on the host".to_owned();
            side.push((what, camera.take(&git, &special, start).await?.commit));
        }

        let (own_name, mut own) = (format!("refs/heads/{}", self.manifest.report.branch), None);
        for (name, id) in git::parse_refs(&refs)? {
            if name == "refs/stash" {
                let entries = git.run(&["rev-list", "--walk-reflogs", "refs/stash"]).await?;
                for (number, line) in String::from_utf8_lossy(&entries).lines().enumerate() {
                    side.push((format!("stash@{{{number}}}"), Oid::parse(line)?));
                }
            } else if name == own_name {
                own = Some(id);
            } else {
                side.push((format!("the branch {}", git::short_name(&name)), id));
            }
        }

        // Conflict markers must not pass for finished work, nor an old commit for the branch's end.
        let branch_tip = own.unwrap_or_else(|| snapshot.head.clone());
        let (head, tip) = (snapshot.head.as_str(), branch_tip.as_str());
        let what = if snapshot.has_conflicts || has(&["MERGE_HEAD", "rebase-merge", "rebase-apply"])
        {
            "an unfinished merge or rebase"
        } else if head != tip && !git.succeeds(&["merge-base", "--is-ancestor", tip, head]).await? {
            "work away from the session's branch"
        } else {
            dirty.extend(
                (snapshot.commit != snapshot.head)
                    .then(|| (tree.path.clone(), snapshot.commit.clone())),
            );
            return Ok((snapshot.commit, side));
        };
        side.push((what.to_owned(), snapshot.commit));
        Ok((branch_tip, side))
    }

    /// Folders with files that the index has as submodules, though we did not seed them: those that
    /// `.gitmodules` does not know, which are nested repositories added by accident, and those that it does.
    async fn filled_submodules(
        &self,
        git: &SandboxGit<'_>,
        tree: &Tree,
    ) -> Result<(Vec<PathBuf>, Vec<PathBuf>)> {
        let index = git.run(&["ls-files", "--stage", "-z"]).await?;
        let is_seeded =
            |path: &Path| self.trees.iter().any(|other| other.path == tree.path.join(path));
        let mut filled = Vec::new();
        for link in TreeEntry::parse_list(&index)
            .filter(|entry| entry.mode == GITLINK && !is_seeded(&entry.path))
        {
            if git.channel.walk(&tree.work.join(&link.path), 1).await?.len() > 1 {
                filled.push(link.path);
            }
        }
        if filled.is_empty() {
            return Ok(Default::default());
        }
        let paths = git
            .run(&["config", "--file", ".gitmodules", "-z", "--get-regexp", r"\.path$"])
            .await
            .unwrap_or_default();
        let values = git::records(&paths)
            .filter_map(|record| record.splitn(2, |byte| *byte == b'\n').nth(1));
        let declared: Vec<PathBuf> = values.map(git::path_from).collect();
        Ok(filled.into_iter().partition(|path| !declared.contains(path)))
    }

    async fn transfer(
        &self,
        channel: &Channel,
        tree: &Tree,
        tips: Vec<Oid>,
        checkpoint: Option<&Oid>,
    ) -> Result<()> {
        let (path, limit) = (self.dir.path().join("incoming.pack"), max_import(&self.project)?);
        let known: Vec<Oid> = tree.known.iter().chain(checkpoint).cloned().collect();
        let file = tokio::fs::File::create(&path).await.on_path("create", &path)?;
        let args = ["pack-objects", "--revs", "--stdout", "--quiet", "--delta-base-offset"];
        let packing = channel
            .spawn(SandboxGit::new(channel, &self.layout.workspace, &tree.git_dir).command(&args));
        let wanted = git::range(&tips, &known);
        match packing
            .pipe(wanted.as_bytes(), BufWriter::with_capacity(1 << 18, file), limit)
            .await?
        {
            None => return Err(git::too_large(limit)),
            Some((status, stderr)) if status != 0 => {
                return Err(tree::failure(&args, status, &stderr));
            }
            Some(_) => {}
        }
        let repo = tree.host.clone();
        blocking(move || repo.import_pack(&path, &tips, &known, limit)).await
    }

    /// Gives a ref to each imported commit that the branch will not hold.
    async fn keep(&self, tree: &Tree, tip: Oid, side: SideWork) -> Result<Vec<Kept>> {
        let (repo, report, known) =
            (tree.host.clone(), self.manifest.report.clone(), tree.known.clone());
        let place = (!tree.path.as_os_str().is_empty())
            .then(|| format!(" in the submodule {}", tree.path.display()));
        blocking(move || {
            let (mut kept, mut held) =
                (Vec::new(), [&known[..], std::slice::from_ref(&tip)].concat());
            if let Some(place) = place.as_ref().filter(|_| tip != known[0]) {
                kept.push(Kept {
                    what: format!("commits{place}"),
                    reference: side_branch(&repo, &report, &tip)?,
                });
            } else if tip != known[0] {
                repo.pin_refs(&[(report.id.reference(END), tip)])?;
            }
            for (number, (what, id)) in side.into_iter().enumerate() {
                if repo.count_commits(&id, &held)? > 0 {
                    let reference = report.id.reference(&format!("kept/{}", number + 1));
                    repo.keep(&reference, &id)?;
                    kept.push(Kept {
                        what: excerpt(&what, 200) + place.as_deref().unwrap_or(""),
                        reference,
                    });
                    held.push(id);
                }
            }
            Ok(kept)
        })
        .await
    }
}
