//! Lists every checkout of the repository, whoever made it.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use pcc_core::error::Result;
use pcc_core::{BranchName, Oid, RefName};

use crate::command::{GitCommand, path_from_bytes, records, short_name, split_once};
use crate::repo::{Checkout, REBASED_BRANCH_FILES, Repo, linked_git_dir, normalize_path};

/// `git worktree list` fails if it reads a record that another git has half written, and is then tried again.
const LIST_RETRIES: usize = 5;
const LIST_RETRY_DELAY: Duration = Duration::from_millis(20);

/// A worktree as `git worktree list` shows it.
#[derive(Clone, Debug, Default)]
pub struct Worktree {
    pub path: PathBuf,
    /// The branch that is checked out.
    pub branch: Option<BranchName>,
    pub is_main: bool,
    /// The commit that HEAD names, or `None` on a branch without commits.
    head: Option<Oid>,
    is_bare: bool,
}

impl Worktree {
    /// Reads the output of `git worktree list --porcelain -z`.
    pub fn parse_list(output: &[u8]) -> Vec<Self> {
        let mut worktrees: Vec<Self> = Vec::new();
        for record in records(output) {
            let (key, value) = split_once(record, b' ');
            if key == b"worktree" {
                let is_main = worktrees.is_empty();
                worktrees.push(Self { path: path_from_bytes(value), is_main, ..Self::default() });
            }
            let Some(worktree) = worktrees.last_mut() else { continue };
            match key {
                b"branch" => {
                    worktree.branch =
                        Some(BranchName::from_short(short_name(&String::from_utf8_lossy(value))));
                }
                b"HEAD" => worktree.head = Oid::from_output(value).ok().filter(|id| !id.is_null()),
                b"bare" => worktree.is_bare = true,
                _ => {}
            }
        }
        worktrees
    }
}

impl Repo {
    fn worktrees(&self) -> Result<Vec<Worktree>> {
        let mut retries = 0;
        loop {
            match self.git(&["worktree", "list", "--porcelain", "-z"]).bytes() {
                Ok(output) => return Ok(Worktree::parse_list(&output)),
                Err(error) if retries == LIST_RETRIES => return Err(error),
                Err(_) => retries += 1,
            }
            std::thread::sleep(LIST_RETRY_DELAY);
        }
    }

    /// Returns the worktree that has a branch checked out.
    pub fn worktree_of(&self, branch: &BranchName) -> Result<Option<Worktree>> {
        let mut worktrees = self.worktrees()?.into_iter();
        Ok(worktrees.find(|worktree| worktree.branch.as_ref() == Some(branch)))
    }

    /// Returns every checkout. The main one comes first, unless the repository is bare.
    pub fn checkouts(&self) -> Result<Vec<Checkout>> {
        let worktrees = self.worktrees()?;
        let mut git_dirs: HashMap<PathBuf, PathBuf> =
            self.worktree_records().map(|record| (record.folder, record.git_dir)).collect();

        let mut checkouts = Vec::new();
        for worktree in worktrees {
            if worktree.is_main {
                let root = self.main_checkout();
                if !worktree.is_bare && root != self.common_dir {
                    checkouts.push(Checkout {
                        path: root,
                        is_present: true,
                        ..checkout_of(worktree, String::new(), self.common_dir.clone())
                    });
                }
            } else if let Some(git_dir) = git_dirs.remove(&worktree.path) {
                let id = git_dir.file_name().unwrap_or_default().to_string_lossy().into_owned();
                checkouts.push(checkout_of(worktree, id, git_dir));
            }
        }
        Ok(checkouts)
    }

    /// Returns the checkout that holds the user's own settings and untracked files. This is the main one or, in a bare
    /// repository, the worktree of the branch that its HEAD names.
    pub fn home_checkout(&self) -> Option<PathBuf> {
        let main = self.main_checkout();
        if main != self.common_dir {
            return Some(main);
        }
        let worktree = self.worktree_of(&self.main_head()?.local_branch()?).ok()??;
        if worktree.path.exists() { Some(worktree.path) } else { None }
    }

    /// Returns the home checkout or, if there is none, the repository's own folder.
    pub(crate) fn home_folder(&self) -> PathBuf {
        self.home_checkout().unwrap_or_else(|| self.common_dir.clone())
    }

    /// Returns a command as the user would run it in the home checkout, with their hooks. No sandbox writes there.
    pub(crate) fn user_git_in_home_checkout(&self, args: &[&str]) -> GitCommand {
        self.user_git(&self.home_folder(), args)
    }

    /// Returns the full name of the branch that the main checkout is on, or that a bare repository's HEAD names.
    pub(crate) fn main_head(&self) -> Option<RefName> {
        let head = self.git_with_dirs(&self.common_dir, None, &["symbolic-ref", "--quiet", "HEAD"]);
        head.text().ok().map(RefName::from_full)
    }

    /// Returns git's record of each linked worktree.
    pub(crate) fn worktree_records(&self) -> impl Iterator<Item = WorktreeRecord> + use<> {
        self.linked_git_dirs().filter_map(|git_dir| {
            let folder = Self::recorded_folder(&git_dir)?;
            Some(WorktreeRecord { git_dir, folder })
        })
    }

    /// Returns the folder that a linked worktree's git directory names. That folder need not be there.
    pub fn recorded_folder(git_dir: &Path) -> Option<PathBuf> {
        let pointer =
            fs::read(git_dir.join("gitdir")).ok().filter(|pointer| !pointer.is_empty())?;
        let dot_git = normalize_path(&git_dir.join(path_from_bytes(pointer.trim_ascii_end())));
        dot_git.parent().map(Path::to_owned)
    }

    /// Whether a rebase or a bisection in any worktree will return to this branch, or its own worktree is mid-merge.
    pub fn is_branch_busy(&self, branch: &BranchName, worktree: Option<&Path>) -> bool {
        for git_dir in self.linked_git_dirs().chain([self.common_dir.clone()]) {
            for file in REBASED_BRANCH_FILES.into_iter().chain(["BISECT_START"]) {
                let name = fs::read_to_string(git_dir.join(file));
                if name.is_ok_and(|name| short_name(name.trim()) == branch.as_str()) {
                    return true;
                }
            }
        }
        worktree.and_then(linked_git_dir).is_some_and(|git_dir| git_dir.join("MERGE_HEAD").exists())
    }
}

/// A linked worktree's git directory, and the folder that this names.
pub(crate) struct WorktreeRecord {
    pub git_dir: PathBuf,
    pub folder: PathBuf,
}

fn checkout_of(worktree: Worktree, id: String, git_dir: PathBuf) -> Checkout {
    Checkout {
        id,
        is_present: points_to(&worktree.path, &git_dir),
        is_detached: worktree.branch.is_none(),
        branch: worktree.branch.or_else(|| branch_being_rebased(&git_dir)),
        head: worktree.head,
        path: worktree.path,
        git_dir,
    }
}

/// Whether a worktree's `.git` file names this git directory.
pub(super) fn points_to(worktree: &Path, git_dir: &Path) -> bool {
    let Some(named) = linked_git_dir(worktree) else { return false };
    named == git_dir || named.canonicalize().is_ok_and(|named| named == git_dir)
}

fn branch_being_rebased(git_dir: &Path) -> Option<BranchName> {
    let name =
        REBASED_BRANCH_FILES.iter().find_map(|file| fs::read_to_string(git_dir.join(file)).ok())?;
    RefName::from_full(name.trim_end()).local_branch()
}
