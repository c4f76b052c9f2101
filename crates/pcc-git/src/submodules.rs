//! The repositories of submodules, of which each worktree has its own.

use std::fs;
use std::path::PathBuf;

use pcc_core::Oid;
use pcc_core::error::Result;

use crate::Repo;
use crate::refs::DURABLE;

impl Repo {
    /// The git directories of the submodules of every worktree, at any depth.
    pub fn submodule_git_dirs(&self) -> Vec<PathBuf> {
        let owners = self.linked_git_dirs().chain([self.common_dir.clone()]);
        let mut pending: Vec<_> = owners.map(|dir| dir.join("modules")).collect();
        let mut found = Vec::new();
        while let Some(dir) = pending.pop() {
            if dir.join("HEAD").is_file() {
                pending.push(dir.join("modules"));
                found.push(dir);
            } else {
                let children = fs::read_dir(dir).into_iter().flatten().flatten();
                let folders = children.filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir()));
                pending.extend(folders.map(|it| it.path()));
            }
        }
        found
    }

    /// Whether a remote-tracking branch has a commit, so that others can fetch it.
    pub fn is_on_a_remote(&self, commit: &Oid) -> Result<bool> {
        let list = ["rev-list", "--max-count=1", commit.as_str(), "--not", "--remotes", "--"];
        Ok(self.git(&list).run()?.is_empty())
    }

    /// Copies a commit and its history from another repository on this machine, and keeps it under a ref.
    pub fn copy_history_from(&self, source: &Self, commit: &Oid, reference: &str) -> Result<()> {
        let fetch = [
            "-c",
            "protocol.file.allow=always",
            // Only this version lets a commit be asked for by its id.
            "-c",
            "protocol.version=2",
            "fetch",
            "--quiet",
            "--no-tags",
            "--no-write-fetch-head",
            "--recurse-submodules=no",
            "--update-shallow",
            "--",
        ];
        let git = self.git(&[&DURABLE[..], &fetch].concat());
        git.arg(&source.common_dir).arg(format!("+{commit}:{reference}")).run().map(drop)
    }
}
