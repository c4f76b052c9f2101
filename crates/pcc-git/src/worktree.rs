//! Adds, fills and updates the host's worktrees. Callers hold the repository lock while adding or
//! removing, because git is not safe against itself there.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use pcc_core::Oid;
use pcc_core::error::{Context, Error, Result};

use crate::{Change, REBASED_BRANCH, Repo, path_from, records, split_once};

#[derive(Clone, Debug, Default)]
pub struct Worktree {
    pub path: PathBuf,
    /// Without `refs/heads/`.
    pub branch: Option<String>,
    pub is_main: bool,
    /// `None` on a branch without commits.
    pub(super) head: Option<Oid>,
    pub(super) is_bare: bool,
}

impl Worktree {
    /// Reads `worktree list --porcelain -z`.
    pub fn parse_list(output: &[u8]) -> Vec<Self> {
        let mut worktrees: Vec<Self> = Vec::new();
        for record in records(output) {
            match (split_once(record, b' '), worktrees.last_mut()) {
                ((b"worktree", path), last) => {
                    let is_main = last.is_none();
                    worktrees.push(Self { path: path_from(path), is_main, ..Self::default() });
                }
                ((b"branch", name), Some(last)) => {
                    last.branch =
                        Some(crate::short_name(&String::from_utf8_lossy(name)).to_owned());
                }
                ((b"HEAD", id), Some(last)) if id.iter().any(|digit| *digit != b'0') => {
                    last.head = Oid::from_output(id).ok();
                }
                ((b"bare", _), Some(last)) => last.is_bare = true,
                _ => {}
            }
        }
        worktrees
    }
}

impl Repo {
    /// For a bare repository, its own folder.
    pub fn main_checkout(&self) -> PathBuf {
        let configured =
            || self.common_dir.join(self.config.get("core.worktree")?).canonicalize().ok();
        let around = || {
            self.common_dir
                .parent()
                .filter(|_| self.common_dir.ends_with(".git"))
                .map(Path::to_owned)
        };
        let current = self.checkout.clone().filter(|_| self.git_dir == self.common_dir);
        current.or_else(configured).or_else(around).unwrap_or_else(|| self.common_dir.clone())
    }

    /// The worktree that has a branch checked out.
    pub fn worktree_of(&self, branch: &str) -> Result<Option<Worktree>> {
        Ok(self
            .worktrees()?
            .into_iter()
            .find(|worktree| worktree.branch.as_deref() == Some(branch)))
    }

    pub(super) fn worktrees(&self) -> Result<Vec<Worktree>> {
        let list = || self.git(&["worktree", "list", "--porcelain", "-z"]).run();
        // It fails if it reads a record that another git has half written.
        let again = |_| {
            std::thread::sleep(std::time::Duration::from_millis(20));
            list()
        };
        Ok(Worktree::parse_list(&(0..5).fold(list(), |listed, _| listed.or_else(again))?))
    }

    /// Whether a folder is a linked worktree of this very repository, and not of one that it was copied from.
    fn owns(&self, worktree: &Path) -> bool {
        let admin = admin_dir(worktree).and_then(|dir| dir.canonicalize().ok());
        admin.is_some_and(|dir| dir.parent() == Some(&self.common_dir.join("worktrees")))
    }

    /// A missing folder may only have been moved, so its record, which holds its index, is never dropped.
    pub fn check_worktree(&self, worktree: &Path) -> Result<()> {
        let shown = worktree.display();
        if self.owns(worktree) {
            Ok(())
        } else if worktree.join(".git").exists() {
            Err(Error::environment(format!("its worktree {shown} belongs to another repository"))
                .hint("if this repository is a copy, use another session name in it"))
        } else {
            Err(Error::environment(format!("its worktree {shown} is missing")).hint(
                "if you moved it, run `git worktree repair NEW_PATH`; if you deleted it, run `git worktree remove` on the old path",
            ))
        }
    }

    /// Adds a worktree without its files, which [`Self::populate`] then writes outside the lock. A commit
    /// id in place of a branch detaches its HEAD. Returns the worktree's own git directory.
    pub fn add_worktree(&self, path: &Path, branch: &str) -> Result<PathBuf> {
        let add = self.git(&["worktree", "add", "--quiet", "--no-checkout", "--"]);
        add.arg(path).arg(branch).run()?;
        self.git_dir_of(path)
    }

    pub fn git_dir_of(&self, worktree: &Path) -> Result<PathBuf> {
        admin_dir(worktree)
            .unwrap_or_default()
            .canonicalize()
            .on_path("find git's record of", worktree)
    }

    /// Checks out the files of a worktree that has none yet. Does nothing otherwise.
    pub fn populate(&self, worktree: &Path) -> Result<()> {
        if !self.owns(worktree) || admin_dir(worktree).is_some_and(|dir| dir.join("index").exists())
        {
            return Ok(());
        }
        // An earlier try was cut off, and someone may have worked on what it left.
        if fs::read_dir(worktree).is_ok_and(|entries| entries.count() > 1) {
            self.set_edits_aside(worktree)?;
        }
        self.check_out(worktree, "HEAD")
    }

    /// Makes the index and the tracked files those of a tree, overwriting whatever is in the way.
    pub(super) fn check_out(&self, worktree: &Path, tree: &str) -> Result<()> {
        let workers =
            format!("checkout.workers={}", self.config.get("checkout.workers").unwrap_or("0"));
        let read = self.git_in(worktree, &["-c", &workers, "read-tree", "--reset", "-u", tree]);
        // A filter may ask for a password.
        read.with(|git| if self.is_trusting { git.in_foreground() } else { git }).run().map(drop)
    }

    /// Deletes a worktree with whatever is in it.
    pub fn remove_worktree(&self, path: &Path) -> Result<()> {
        self.git(&["worktree", "remove", "--force", "--"]).arg(path).run().map(drop)
    }

    /// Fails if [`Self::update_worktree`] would overwrite anything that is not committed.
    pub fn prepare_update(
        &self,
        worktree: &Path,
        from: &Oid,
        to: &Oid,
        changes: &[Change],
    ) -> Result<()> {
        if let Some(path) = self.files_in_the_way(worktree, changes)?.first() {
            return Err(Error::environment(format!(
                "{} is there and is not tracked",
                path.display()
            ))
            .hint("move it away, or commit it"));
        }
        self.refresh_index(worktree)?;
        let read = ["read-tree", "--dry-run", "-m", "-u", from.as_str(), to.as_str()];
        self.git_in(worktree, &read).run().map(drop)
    }

    /// Brings a worktree's files from one commit to another.
    pub fn update_worktree(&self, worktree: &Path, from: &Oid, to: &Oid) -> Result<()> {
        self.git_in(worktree, &["read-tree", "-m", "-u", from.as_str(), to.as_str()])
            .run()
            .map(drop)
    }

    /// Git protects untracked files, but overwrites ignored ones, such as `.env`, without a word.
    pub(super) fn files_in_the_way(
        &self,
        worktree: &Path,
        changes: &[Change],
    ) -> Result<Vec<PathBuf>> {
        let added: HashSet<&Path> = changes
            .iter()
            .filter(|change| change.old_mode == 0)
            .map(|change| &*change.path)
            .collect();
        let parents: HashSet<&Path> =
            added.iter().flat_map(|path| path.ancestors().skip(1)).collect();
        let on_disk = |path: &Path| fs::symlink_metadata(worktree.join(path)).ok();
        let mut suspects = added.iter().filter(|path| on_disk(path).is_some()).chain(
            parents.iter().filter(|path| on_disk(path).is_some_and(|found| !found.is_dir())),
        );
        if suspects.next().is_none() {
            return Ok(Vec::new());
        }
        let others = self.git_in(worktree, &["ls-files", "--others", "-z"]).run()?;
        let collides = |path: &PathBuf| {
            parents.contains(&**path) || path.ancestors().any(|part| added.contains(part))
        };
        Ok(records(&others).map(path_from).filter(collides).collect())
    }

    /// Whether a rebase or a bisection somewhere has this branch set aside, or its worktree is mid-merge.
    pub fn is_busy(&self, branch: &str, worktree: Option<&Path>) -> bool {
        let mut dirs = self.linked_git_dirs().chain([self.common_dir.clone()]);
        let names_branch = |file: PathBuf| {
            fs::read_to_string(file).is_ok_and(|text| crate::short_name(text.trim()) == branch)
        };
        let holders = [&REBASED_BRANCH[..], &["BISECT_START"]].concat();
        dirs.any(|dir| holders.iter().any(|file| names_branch(dir.join(file))))
            || worktree.and_then(admin_dir).is_some_and(|dir| dir.join("MERGE_HEAD").exists())
    }
}

/// A linked worktree's own git directory.
pub(super) fn admin_dir(worktree: &Path) -> Option<PathBuf> {
    let pointer = fs::read(worktree.join(".git")).ok()?;
    Some(worktree.join(path_from(pointer.strip_prefix(b"gitdir: ")?.trim_ascii_end())))
}

/// The git directory that all worktrees share, as any one's own names it.
pub(super) fn common_dir_of(git_dir: &Path) -> PathBuf {
    let relative = fs::read(git_dir.join("commondir"));
    relative.map_or_else(
        |_| git_dir.to_owned(),
        |relative| git_dir.join(path_from(relative.trim_ascii_end())),
    )
}
