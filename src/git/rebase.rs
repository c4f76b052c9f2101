//! The steps of a rebase that is made in memory.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::lineage::Link;
use super::mend::files_among;
use super::stopped::said;
use super::{Checkout, Git, Repo, Trees, lines, path_from, path_list, split_once};
use crate::error::{Context, Result};
use crate::model::Oid;

/// A checkout's tracked work, as git would commit it.
pub struct Tracked {
    pub index: Oid,
    pub files: Oid,
    /// Holds an index that matches `files`.
    dir: tempfile::TempDir,
}

impl Repo {
    /// Oldest first: those of `tip` that `onto` lacks in any form, and that none of `without` has.
    pub fn commits_to_replay(&self, tip: &Oid, onto: &Oid, without: &[Oid]) -> Result<Vec<Link>> {
        let revisions =
            format!("{onto}...{tip}\n") + &lines(without.iter().map(|id| format!("^{id}")));
        self.links(
            &["--reverse", "--topo-order", "--right-only", "--cherry-pick"],
            revisions,
            &BTreeSet::new(),
        )
    }

    /// Where a commit left a branch that has since been rewritten.
    pub fn fork_point(&self, branch: &str, tip: &Oid) -> Option<Oid> {
        self.git(&["merge-base", "--fork-point", branch, tip.as_str()]).id().ok()
    }

    /// A commit with another's author and message, signed if the user signs.
    pub fn copy_commit(&self, original: &Oid, tree: &Oid, parent: &Oid) -> Result<Oid> {
        let raw = self.git(&["cat-file", "commit", original.as_str()]).run()?;
        let (header, message) =
            raw.split_at(memchr::memmem::find(&raw, b"\n\n").map_or(raw.len(), |at| at + 2));
        let field = |name: &[u8]| {
            header.split(|byte| *byte == b'\n').find_map(|line| line.strip_prefix(name))
        };
        let (name, rest) = split_once(field(b"author ").unwrap_or_default(), b'<');
        let (email, date) = split_once(rest, b'>');
        let encoding = format!(
            "i18n.commitEncoding={}",
            String::from_utf8_lossy(field(b"encoding ").unwrap_or(b"UTF-8"))
        );
        let sign = self.signing_flag();
        let git = self.git(
            &[
                &super::refs::DURABLE[..],
                &["-c", &encoding, "commit-tree", sign, "-p", parent.as_str(), tree.as_str()],
            ]
            .concat(),
        );
        let author = [
            ("NAME", name.trim_ascii().to_vec()),
            ("EMAIL", email.to_vec()),
            ("DATE", [b"@", date.trim_ascii()].concat()),
        ];
        let git = author.iter().fold(git, |git, (part, value)| {
            git.with(|git| git.env(format!("GIT_AUTHOR_{part}"), path_from(value)))
        });
        git.with(|git| git.in_foreground()).input(message).id()
    }

    fn with_index(&self, checkout: &Checkout, dir: &Path, args: &[&str]) -> Git {
        let git = self.git_of(checkout, &[&["-c", "core.splitIndex=false"], args].concat());
        git.with(|git| git.env("GIT_INDEX_FILE", dir.join("index")))
    }

    pub fn tracked(&self, checkout: &Checkout) -> Result<Tracked> {
        self.tracked_with(checkout, &[])
    }

    /// The files at these paths count as tracked too.
    pub(super) fn tracked_with(&self, checkout: &Checkout, more: &[&Path]) -> Result<Tracked> {
        let dir = tempfile::tempdir().in_tmpdir()?;
        super::diff::copy_index(&checkout.git_dir.join("index"), &dir.path().join("index"))
            .on_path("copy the index of", &checkout.path)?;
        let git = |args| self.with_index(checkout, dir.path(), args);
        let index = git(&["write-tree"]).id()?;
        // A submodule's checkout is not moved by a rebase, and is no change of ours.
        let changed = git(&["diff-files", "--name-only", "-z", "--ignore-submodules=all"]).run()?;
        git(&["update-index", "--add", "--remove", "-z", "--stdin"]).input(changed).run()?;
        if !more.is_empty() {
            let files = path_list(&files_among(&checkout.path, more));
            git(&["update-index", "--add", "--replace", "-z", "--stdin"]).input(files).run()?;
        }
        Ok(Tracked { index, files: git(&["write-tree"]).id()?, dir })
    }

    /// An untracked or ignored file that going to these files would overwrite.
    pub fn untracked_in_the_way(
        &self,
        checkout: &Checkout,
        now: &Tracked,
        files: &Oid,
    ) -> Result<Option<PathBuf>> {
        Ok(self
            .files_in_the_way(&checkout.path, &self.changes(&now.files, files)?)?
            .into_iter()
            .next())
    }

    /// Fails if a file that [`Self::move_tracked`] would write has changed since `now` was taken.
    pub fn prepare_move(&self, checkout: &Checkout, now: &Tracked, files: &Oid) -> Result<()> {
        let git = |args: &[&str]| self.with_index(checkout, now.dir.path(), args);
        git(&["update-index", "-q", "--ignore-submodules", "--refresh"]).ask()?;
        let read = ["read-tree", "--dry-run", "-m", "-u", now.files.as_str(), files.as_str()];
        git(&read).run().map(drop)
    }

    pub fn move_tracked(&self, checkout: &Checkout, now: &Tracked, to: &Trees) -> Result<()> {
        let Trees { index, files } = to;
        let read = ["read-tree", "-m", "-u", now.files.as_str(), files.as_str()];
        self.with_index(checkout, now.dir.path(), &read).run()?;
        self.git_of(checkout, &["read-tree", "-m", "-i", now.index.as_str(), index.as_str()])
            .run()?;
        self.refresh_index(&checkout.path)
    }

    /// Runs one of the user's hooks, unless a sandbox wrote the worktree. Returns what it said, if it failed.
    pub fn run_hook(
        &self,
        checkout: &Checkout,
        name: &str,
        args: &[&str],
    ) -> Result<Option<String>> {
        let output = self
            .porcelain(checkout, &[&["hook", "run", "--ignore-missing", name, "--"], args].concat())
            .process
            .output()?;
        Ok((!output.success()).then(|| said(&output)))
    }

    /// Tells the user's `post-rewrite` hook of old and new commits. Git before 2.40 has no way to.
    pub fn tell_of_rewrite(&self, checkout: &Checkout, pairs: &[(Oid, Oid)]) {
        let Ok(list) = tempfile::NamedTempFile::new() else { return };
        if !pairs.is_empty()
            && fs::write(&list, lines(pairs.iter().map(|(old, new)| format!("{old} {new}"))))
                .is_ok()
        {
            let hook = self
                .porcelain(checkout, &["hook", "run", "--ignore-missing", "--to-stdin"])
                .arg(list.path());
            let _ = hook.with(|git| git.args(["post-rewrite", "--", "rebase"])).run();
        }
    }
}
