//! Lists every checkout of the repository, whoever made it, and finds those that have been moved.

use std::collections::HashMap;
use std::fs;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use pcc_core::Oid;
use pcc_core::error::{Context, Result};

use crate::worktree::admin_dir;
use crate::{REBASED_BRANCH, Repo, path_from, short_name};

/// Files in a git directory, and the unfinished command that each betrays.
const OPERATIONS: [(&str, &str); 7] = [
    ("rebase-merge", "rebase"),
    ("rebase-apply", "rebase"),
    ("MERGE_HEAD", "merge"),
    ("REVERT_HEAD", "revert"),
    ("CHERRY_PICK_HEAD", "cherry-pick"),
    ("sequencer", "cherry-pick"),
    ("BISECT_START", "bisection"),
];

/// The main checkout, or a linked worktree.
#[derive(Clone, Debug)]
pub struct Checkout {
    /// Git's name for it, which never changes. Empty for the main checkout.
    pub id: String,
    pub path: PathBuf,
    pub git_dir: PathBuf,
    /// Without `refs/heads/`. During a rebase, the branch that is being rebased.
    pub branch: Option<String>,
    /// `None` on a branch without commits.
    pub head: Option<Oid>,
    pub is_detached: bool,
    /// False if the folder is gone, or belongs to the repository that this one is a copy of.
    pub is_present: bool,
}

impl Checkout {
    pub fn is_main(&self) -> bool {
        self.id.is_empty()
    }

    /// The reason, which may be empty, if `git worktree lock` protects it.
    pub fn lock_reason(&self) -> Option<String> {
        let reason = fs::read(self.git_dir.join("locked")).ok()?;
        Some(String::from_utf8_lossy(&reason).trim().to_owned())
    }

    /// Whether its files have never been written, as after `git worktree add --no-checkout`.
    pub fn is_unfilled(&self) -> bool {
        self.head.is_some() && !self.git_dir.join("index").exists()
    }

    pub fn operation(&self) -> Option<&'static str> {
        OPERATIONS.iter().find(|(file, _)| self.git_dir.join(file).exists()).map(|(_, name)| *name)
    }
}

impl Repo {
    /// The main checkout first, unless the repository is bare.
    pub fn checkouts(&self) -> Result<Vec<Checkout>> {
        let listed = self.worktrees()?;
        let mut records: HashMap<PathBuf, PathBuf> =
            self.records().map(|(git_dir, path)| (path, git_dir)).collect();
        let checkout = |worktree: crate::Worktree| {
            let (id, path, git_dir) = if worktree.is_main {
                (String::new(), self.main_checkout(), self.common_dir.clone())
            } else {
                let git_dir = records.remove(&worktree.path)?;
                (git_dir.file_name()?.to_string_lossy().into_owned(), worktree.path, git_dir)
            };
            Some(Checkout {
                is_present: if id.is_empty() { path != git_dir } else { leads_to(&path, &git_dir) },
                is_detached: worktree.branch.is_none(),
                branch: worktree.branch.or_else(|| branch_set_aside(&git_dir)),
                head: worktree.head,
                id,
                path,
                git_dir,
            })
        };
        let all = listed.into_iter().filter(|worktree| !worktree.is_bare).filter_map(checkout);
        Ok(all.filter(|checkout| checkout.is_present || !checkout.is_main()).collect())
    }

    /// The checkout that holds the user's own settings and untracked files: the main one, or in a bare
    /// repository the worktree of the branch that its HEAD names.
    pub fn home_checkout(&self) -> Option<PathBuf> {
        let of_a_bare_one = || {
            let head = self.main_head()?;
            Some(self.worktree_of(short_name(&head)).ok()??.path).filter(|path| path.exists())
        };
        Some(self.main_checkout()).filter(|main| *main != self.common_dir).or_else(of_a_bare_one)
    }

    pub fn linked_git_dirs(&self) -> impl Iterator<Item = PathBuf> + use<> {
        fs::read_dir(self.common_dir.join("worktrees"))
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
    }

    /// Each linked worktree's git directory, and where that says its folder is.
    pub(super) fn records(&self) -> impl Iterator<Item = (PathBuf, PathBuf)> + use<> {
        self.linked_git_dirs().filter_map(|dir| Self::recorded_folder(&dir).map(|it| (dir, it)))
    }

    pub fn recorded_folder(git_dir: &Path) -> Option<PathBuf> {
        let pointer = fs::read(git_dir.join("gitdir")).ok().filter(|it| !it.is_empty())?;
        let dot_git = without_dots(&git_dir.join(path_from(pointer.trim_ascii_end())));
        dot_git.parent().map(Path::to_owned)
    }

    /// Points a worktree's git directory at its folder, and that back.
    pub fn link(git_dir: &Path, folder: &Path) -> Result<()> {
        let write = |file: PathBuf, before: &str, path: &Path| {
            let line = [before.as_bytes(), path.as_os_str().as_bytes(), b"\n"].concat();
            // By rename, since git forgets a worktree whose record is empty.
            let draft = git_dir.join(format!("link-{}", uuid::Uuid::new_v4().simple()));
            let replaced = fs::write(&draft, &line).and_then(|()| fs::rename(&draft, &file));
            replaced.or_else(|error| {
                let _ = fs::remove_file(&draft);
                if error.kind() == ErrorKind::CrossesDevices {
                    fs::write(file, line)
                } else {
                    Err(error)
                }
            })
        };
        write(git_dir.join("gitdir"), "", &folder.join(".git"))
            .and_then(|()| write(folder.join(".git"), "gitdir: ", git_dir))
            .on_path("reconnect the worktree", folder)
    }

    /// Mends the links of worktrees after they or the repository were moved, and returns their folders.
    /// `git worktree repair` would also take over those of a repository that this one is a copy of.
    pub fn reconnect(&self, worktree_root: Option<&Path>) -> Result<Vec<PathBuf>> {
        let main = self.main_checkout();
        let bases: Vec<&Path> =
            [worktree_root, Some(&main), main.parent()].into_iter().flatten().collect();
        let mut mended = Vec::new();
        for (git_dir, recorded) in self.records().filter(|(git_dir, path)| !leads_to(path, git_dir))
        {
            let parts: Vec<Component> = recorded.components().skip(1).collect();
            let endings =
                (1..=parts.len().min(3)).map(|len| PathBuf::from_iter(&parts[parts.len() - len..]));
            let nearby =
                endings.flat_map(|ending| bases.iter().map(move |base| base.join(&ending)));
            let is_ours = |folder: &PathBuf| {
                let was_cut_off =
                    |old: PathBuf| !old.exists() && old.file_name() == git_dir.file_name();
                leads_to(folder, &git_dir) || admin_dir(folder).is_some_and(was_cut_off)
            };
            let mut places =
                [recorded.clone()].into_iter().chain(self.checkout.clone()).chain(nearby);
            let Some(folder) = places.find(is_ours).and_then(|it| it.canonicalize().ok()) else {
                continue;
            };
            Self::link(&git_dir, &folder)?;
            mended.push(folder);
        }
        Ok(mended)
    }
}

fn leads_to(worktree: &Path, git_dir: &Path) -> bool {
    admin_dir(worktree)
        .is_some_and(|dir| dir == git_dir || dir.canonicalize().is_ok_and(|dir| dir == git_dir))
}

fn branch_set_aside(git_dir: &Path) -> Option<String> {
    let name =
        REBASED_BRANCH.iter().find_map(|file| fs::read_to_string(git_dir.join(file)).ok())?;
    name.starts_with("refs/heads/").then(|| short_name(name.trim_end()).to_owned())
}

/// For a relative record, whose folder may not be there to ask.
pub(super) fn without_dots(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut clean, part| {
        if part == Component::ParentDir {
            _ = clean.pop()
        } else {
            clean.push(part)
        }
        clean
    })
}
