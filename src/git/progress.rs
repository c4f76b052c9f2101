//! Makes commits of what checkouts have not committed, in a scratch repository. Touches no index.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use super::private::c_quoted;
use super::{Checkout, Repo, Scratch, is_folder};
use crate::error::Result;
use crate::model::Oid;

/// Larger untracked files, or more of them, are build output that nobody ignores.
const MAX_UNTRACKED_BYTES: u64 = 8 << 20;
const MAX_UNTRACKED: usize = 10_000;

/// A commit, as `git fast-import` takes it.
pub struct Progress(Vec<u8>);

impl Repo {
    /// `None` if the checkout is as its HEAD.
    pub fn progress(&self, checkout: &Checkout, scratch: &Scratch) -> Result<Option<Progress>> {
        let status = self.status_of_each_file(&checkout.path)?;
        let on_disk = |path: &PathBuf| fs::symlink_metadata(checkout.path.join(path)).ok();
        let is_modest = |path: &PathBuf| {
            !is_folder(path) && on_disk(path).is_some_and(|it| it.len() <= MAX_UNTRACKED_BYTES)
        };
        let untracked = status.untracked.into_iter().filter(is_modest).take(MAX_UNTRACKED);
        let (mut script, mut files, mut links) = (Vec::new(), Vec::new(), Vec::new());
        for path in status.staged.into_iter().chain(status.unstaged).chain(untracked) {
            match (on_disk(&path), fs::read_link(checkout.path.join(&path))) {
                (_, Ok(target)) => {
                    let target = target.as_os_str().as_bytes();
                    links.extend(
                        [
                            b"M 120000 inline ",
                            &c_quoted(&path)[..],
                            format!("data {}\n", target.len()).as_bytes(),
                            target,
                            b"\n",
                        ]
                        .concat(),
                    );
                }
                (Some(file), _) if file.is_file() => files.push((
                    if file.permissions().mode() & 0o100 == 0 { 644 } else { 755 },
                    c_quoted(&path),
                )),
                _ if checkout.path.join(&path).join(".git").exists() => {}
                _ => script.extend([b"D ", &c_quoted(&path)[..]].concat()),
            }
        }
        if !files.is_empty() {
            let hash = self.git_of(
                checkout,
                &["-c", "core.safecrlf=false", "hash-object", "-w", "--stdin-paths"],
            );
            let hash = hash.with(|git| {
                git.env("GIT_OBJECT_DIRECTORY", scratch.repo.common_dir.join("objects"))
            });
            let ids = hash
                .input(Vec::from_iter(files.iter().flat_map(|(_, path)| path.clone())))
                .text()?;
            for ((mode, path), id) in files.iter().zip(ids.lines()) {
                script.extend([format!("M 100{mode} {id} ").as_bytes(), path].concat());
            }
        }
        script.extend(links);
        let head = status.head.filter(|_| !script.is_empty());
        Ok(head.map(|head| {
            Progress(
                [
                    format!(
                        "committer git-pcc <git-pcc@localhost> {} +0000\ndata 0\nfrom {head}\n",
                        jiff::Timestamp::now().as_second()
                    )
                    .as_bytes(),
                    &script,
                ]
                .concat(),
            )
        }))
    }

    pub fn commit_progress(&self, all: &[&Progress]) -> Result<Vec<Oid>> {
        if all.is_empty() {
            return Ok(Vec::new());
        }
        let commit = |it: &&Progress| {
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
            "fast-import",
            "--quiet",
        ]);
        import
            .input(Vec::from_iter(all.iter().flat_map(commit)))
            .text()?
            .lines()
            .map(Oid::parse)
            .collect()
    }
}
