//! What a commit holds, and the ways to hand that to a sandbox or a folder.

use std::fs;
use std::path::{Path, PathBuf};

use pcc_core::Oid;
use pcc_core::error::{Context, Error, Result};

use crate::{Repo, lines, path_from, path_list, records, split_once};

pub const SYMLINK: u32 = 0o120000;
pub const GITLINK: u32 = 0o160000;

#[derive(Clone, Debug)]
pub struct TreeEntry {
    pub mode: u32,
    pub id: Oid,
    pub path: PathBuf,
}

impl TreeEntry {
    pub fn is_file(&self) -> bool {
        ![SYMLINK, GITLINK].contains(&self.mode)
    }

    /// Reads the output of `ls-tree -z` or `ls-files --stage -z`.
    pub fn parse_list(output: &[u8]) -> impl Iterator<Item = Self> {
        records(output).filter_map(|record| {
            let (header, path) = split_once(record, b'\t');
            let mut words = str::from_utf8(header).ok()?.split(' ');
            let mode = u32::from_str_radix(words.next()?, 8).ok()?;
            let id = words.find(|word| word.len() >= 40).and_then(|word| Oid::parse(word).ok())?;
            Some(Self { mode, id, path: path_from(path) })
        })
    }
}

impl Repo {
    pub fn tree_entries(
        &self,
        commit: &Oid,
        wanted: impl Fn(&TreeEntry) -> bool,
    ) -> Result<Vec<TreeEntry>> {
        let output = self.git(&["ls-tree", "-r", "-z", "--full-tree", commit.as_str()]).run()?;
        Ok(TreeEntry::parse_list(&output).filter(wanted).collect())
    }

    /// The contents of blobs, in order.
    pub fn blobs<'a>(&self, ids: impl IntoIterator<Item = &'a Oid>) -> Result<Vec<Vec<u8>>> {
        let ids = lines(ids);
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let batch = self.git(&["cat-file", "--batch=%(objectsize)"]).input(ids);
        let output = batch.with(|git| git.max_output(32 << 20)).run()?;
        let mut rest = &output[..];
        let mut blobs = Vec::new();
        while !rest.is_empty() {
            let (header, body) = split_once(rest, b'\n');
            let header = String::from_utf8_lossy(header);
            let (blob, after) = header
                .parse()
                .ok()
                .and_then(|len| body.split_at_checked(len))
                .ok_or_else(|| crate::unexpected(format!("git cat-file printed {header:?}")))?;
            blobs.push(blob.to_vec());
            rest = after.get(1..).unwrap_or_default();
        }
        Ok(blobs)
    }

    pub fn file_at(&self, commit: &Oid, path: &Path) -> Option<Vec<u8>> {
        let mut name = std::ffi::OsString::from(format!("{commit}:"));
        name.push(path);
        self.git(&["cat-file", "blob"]).arg(name).with(|git| git.max_output(32 << 20)).run().ok()
    }

    /// The repository of a submodule that is initialised in a checkout. The checkout's index must list
    /// it, or a commit from a sandbox could name any private clone that happens to lie there.
    pub fn submodule(&self, checkout: &Path, path: &Path) -> Result<Option<Self>> {
        let dot_git = checkout.join(path).join(".git");
        if !dot_git.exists() {
            return Ok(None);
        }
        let listed = self.git_in(checkout, &["ls-files", "--stage", "-z", "--"]).arg(path).run()?;
        let is_listed =
            TreeEntry::parse_list(&listed).any(|entry| entry.mode == GITLINK && entry.path == path);
        is_listed.then(|| Self::open(&dot_git)).transpose()
    }

    /// In a partial clone, fetches the files of these commits, since a sandbox cannot.
    pub fn fetch_missing_files(&self, commits: &[Oid]) -> Result<()> {
        let Some(remote) = self.config.promisor() else { return Ok(()) };
        // Without trees, each round shows one more level of what is missing.
        for _ in 0..64 {
            let list = [
                "rev-list",
                "--objects",
                "--no-object-names",
                "--missing=print",
                "--no-walk",
                "--stdin",
            ];
            let output = self.git(&list).input(lines(commits)).run()?;
            let missing = lines(
                String::from_utf8_lossy(&output).lines().filter_map(|line| line.strip_prefix('?')),
            );
            if missing.is_empty() {
                return Ok(());
            }
            let fetch = [
                "-c",
                "fetch.negotiationAlgorithm=noop",
                "fetch",
                "--quiet",
                "--no-tags",
                "--stdin",
            ];
            let rest = [
                "--no-write-fetch-head",
                "--recurse-submodules=no",
                "--filter=blob:none",
                "--",
                remote,
            ];
            let fetch = self
                .git(&[&fetch[..], &rest].concat())
                .input(missing)
                .with(|git| git.in_foreground());
            fetch.run().map_err(|error| {
                error
                    .during("this is a partial clone, and its missing files could not be fetched")
                    .hint(format!("make the remote {remote} reachable, and try again"))
            })?;
        }
        Err(Error::environment(
            "this is a partial clone, and its remote does not send the missing files",
        )
        .hint("make a full clone"))
    }

    /// This repository's object folder, then those that it borrows from in turn.
    pub fn object_dirs(&self) -> Vec<PathBuf> {
        let mut dirs: Vec<PathBuf> =
            self.common_dir.join("objects").canonicalize().into_iter().collect();
        let mut next = 0;
        while let Some(dir) = dirs.get(next).cloned() {
            let list = fs::read(dir.join("info/alternates")).unwrap_or_default();
            let named = list
                .split(|byte| *byte == b'\n')
                .filter(|line| !line.is_empty() && line[0] != b'#');
            for other in named.filter_map(|line| dir.join(path_from(line)).canonicalize().ok()) {
                if !dirs.contains(&other) {
                    dirs.push(other);
                }
            }
            next += 1;
        }
        dirs
    }

    /// Writes some of a commit's files into a folder, touching no index of the user's.
    pub fn export_files(&self, commit: &Oid, paths: &[&Path], to: &Path) -> Result<()> {
        let scratch = tempfile::tempdir().in_tmpdir()?;
        let git = |args| {
            let git = self.git_with(self.git_dir(), Some(to), args);
            git.with(|git| git.env("GIT_INDEX_FILE", scratch.path().join("index")))
        };
        let read = ["-c", "core.sparseCheckout=false", "read-tree", commit.as_str()];
        git(&read).run()?;
        git(&["checkout-index", "-z", "--stdin"]).input(path_list(paths)).run().map(drop)
    }
}
