//! Makes commits of what checkouts have not committed, in a scratch repository. Touches no index.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use pcc_core::Oid;
use pcc_core::error::Result;

use crate::private::c_quoted;
use crate::{Checkout, Repo, Scratch, is_folder};

/// Larger untracked files, or more of them, are build output that nobody ignores.
const MAX_UNTRACKED_BYTES: u64 = 8 << 20;
const MAX_UNTRACKED: usize = 10_000;
/// Of one checkout's files, those that are held in memory.
const MAX_INLINE_BYTES: u64 = 1 << 20;

/// A commit, as `git fast-import` takes it.
pub struct WipCommit(Vec<u8>);

fn inline(mode: &str, path: &Path, content: &[u8]) -> Vec<u8> {
    [
        format!("M {mode} inline ").as_bytes(),
        &c_quoted(path),
        format!("data {}\n", content.len()).as_bytes(),
        content,
        b"\n",
    ]
    .concat()
}

impl Repo {
    /// `None` if the checkout is as its HEAD.
    pub fn wip_commit(&self, checkout: &Checkout, scratch: &Scratch) -> Result<Option<WipCommit>> {
        let on_disk = |path: &Path| fs::symlink_metadata(checkout.path.join(path)).ok();
        let mut dirt = self.dirty_paths(checkout)?;
        // Git does not list a folder that stands where a tracked file did.
        let is_a_folder_now = |path: &PathBuf| on_disk(path).is_some_and(|it| it.is_dir());
        if dirt.untracked.iter().chain(&dirt.changed).any(is_a_folder_now) {
            dirt.untracked = self.status_of_each_file(&checkout.path)?.untracked;
        }
        let is_modest = |path: &PathBuf| {
            !is_folder(path) && on_disk(path).is_some_and(|it| it.len() <= MAX_UNTRACKED_BYTES)
        };
        let mut deletions = Vec::new();
        let mut additions = Vec::new();
        let mut converted = Vec::new();
        for path in dirt
            .changed
            .into_iter()
            .chain(dirt.untracked.into_iter().filter(is_modest).take(MAX_UNTRACKED))
        {
            match (on_disk(&path), fs::read_link(checkout.path.join(&path))) {
                (_, Ok(target)) => {
                    additions.extend(inline("120000", &path, target.as_os_str().as_bytes()))
                }
                (Some(file), _) if file.is_file() => {
                    let mode =
                        if file.permissions().mode() & 0o100 == 0 { "100644" } else { "100755" };
                    let fits = additions.len() as u64 + file.len() <= MAX_INLINE_BYTES;
                    match fits
                        .then(|| self.as_git_would_store(&checkout.path.join(&path)))
                        .flatten()
                    {
                        Some(content) => additions.extend(inline(mode, &path, &content)),
                        None => converted.push((mode, c_quoted(&path))),
                    }
                }
                _ if checkout.path.join(&path).join(".git").exists() => {}
                _ => deletions.extend([b"D ", &c_quoted(&path)[..]].concat()),
            }
        }
        if !converted.is_empty() {
            let hash = self.git_of(
                checkout,
                &["-c", "core.safecrlf=false", "hash-object", "-w", "--stdin-paths"],
            );
            let hash = hash.with(|git| git.env("GIT_OBJECT_DIRECTORY", scratch.repo.objects_dir()));
            let ids = hash
                .input(converted.iter().flat_map(|(_, path)| path.clone()).collect::<Vec<_>>())
                .text()?;
            for ((mode, path), id) in converted.iter().zip(ids.lines()) {
                additions.extend([format!("M {mode} {id} ").as_bytes(), path].concat());
            }
        }
        let now = jiff::Timestamp::now().as_second();
        let commit = |head| {
            [
                format!("committer git-pcc <git-pcc@localhost> {now} +0000\ndata 0\nfrom {head}\n")
                    .as_bytes(),
                &deletions,
                &additions,
            ]
            .concat()
        };
        Ok(checkout
            .head
            .as_ref()
            .filter(|_| deletions.len() + additions.len() > 0)
            .map(commit)
            .map(WipCommit))
    }

    /// A file's bytes, if no filter, line end, keyword or encoding could make git store others.
    fn as_git_would_store(&self, file: &Path) -> Option<Vec<u8>> {
        let text = fs::read_to_string(file)
            .ok()
            .filter(|_| !self.is_trusting || self.config.filters().is_empty())?;
        (!text.contains(['\r', '\0']) && !text.contains("$Id")).then(|| text.into())
    }

    pub fn write_wip_commits(&self, all: &[&WipCommit]) -> Result<Vec<Oid>> {
        if all.is_empty() {
            return Ok(Vec::new());
        }
        let commit = |it: &&WipCommit| {
            [
                b"commit refs/pcc/scratch\nmark :1\n",
                &it.0[..],
                b"\nget-mark :1\nreset refs/pcc/scratch\n\n",
            ]
            .concat()
        };
        let import = self.git(&[
            "-c",
            "fastimport.unpackLimit=0",
            "-c",
            "core.fsync=none",
            "-c",
            "pack.compression=0",
            "fast-import",
            "--quiet",
        ]);
        import
            .input(all.iter().flat_map(commit).collect::<Vec<_>>())
            .text()?
            .lines()
            .map(Oid::parse)
            .collect()
    }
}
