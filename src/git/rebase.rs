//! The steps of a rebase that is made in memory, and git's own rebase for one that must stop.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::lineage::Link;
use super::stopped::said;
use super::{Checkout, Git, Repo, lines, path_from, path_list, split_once};
use crate::error::{Context, Error, Result};
use crate::model::Oid;

/// Where git keeps the work that it puts back when a rebase ends or is aborted.
const AUTOSTASH: &str = "rebase-merge/autostash";
/// Says that we put it there, and so put it back ourselves: git would fall back on the shared stash.
const OURS: &str = "rebase-merge/pcc-carries";

/// The work that was last put back with conflicts, and the commit onto which.
const CARRIED: &str = "pcc-carried";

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
        let dir = tempfile::tempdir().in_tmpdir()?;
        super::diff::copy_index(&checkout.git_dir.join("index"), &dir.path().join("index"))
            .on_path("copy the index of", &checkout.path)?;
        let git = |args| self.with_index(checkout, dir.path(), args);
        let index = git(&["write-tree"]).id()?;
        // A submodule's checkout is not moved by a rebase, and is no change of ours.
        let changed = git(&["diff-files", "--name-only", "-z", "--ignore-submodules=all"]).run()?;
        git(&["update-index", "--add", "--remove", "-z", "--stdin"]).input(changed).run()?;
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

    /// Changes no file if one that it would write has changed since `now` was taken.
    pub fn move_tracked(
        &self,
        checkout: &Checkout,
        now: &Tracked,
        index: &Oid,
        files: &Oid,
    ) -> Result<()> {
        let git = |args: &[&str]| self.with_index(checkout, now.dir.path(), args);
        git(&["update-index", "-q", "--ignore-submodules", "--refresh"]).ask()?;
        git(&["read-tree", "-m", "-u", now.files.as_str(), files.as_str()]).run()?;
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

    /// Starts git's own rebase, with uncommitted work set aside. The caller has saved that work. Returns what git
    /// said, if it stopped.
    pub fn start_rebase(
        &self,
        checkout: &Checkout,
        onto: &Oid,
        upstream: &Oid,
    ) -> Result<Option<String>> {
        // A stash cannot hold an intent to add.
        let intended = ["diff-files", "--name-only", "-z", "--diff-filter=A"];
        let intended = self.git_of(checkout, &intended).run()?;
        self.git_of(checkout, &["update-index", "--add", "-z", "--stdin"]).input(intended).run()?;
        let work = Oid::from_output(&self.git_of(checkout, &["stash", "create"]).run()?).ok();
        if work.is_some() {
            self.git_of(checkout, &["reset", "--hard", "--quiet"]).run()?;
        }
        let plain = [
            "rebase",
            "--merge",
            "--no-verify",
            "--no-autostash",
            "--no-autosquash",
            "--no-update-refs",
            "--no-rebase-merges",
            "--no-fork-point",
        ];
        let git = self.porcelain(
            checkout,
            &[&plain[..], &["--onto", onto.as_str(), upstream.as_str()]].concat(),
        );
        let output = git.process.env("GIT_EDITOR", ":").output();
        work.iter().try_for_each(|work| self.carry(checkout, work))?;
        output.map(|output| (!output.success()).then(|| said(&output)))
    }

    /// Runs a step that may end a rebase, so that uncommitted work which we set aside never gets into the stash.
    pub(super) fn carrying<T>(&self, checkout: &Checkout, step: impl FnOnce() -> T) -> Result<T> {
        let file = checkout.git_dir.join(AUTOSTASH);
        let work = fs::read(&file)
            .ok()
            .filter(|_| checkout.git_dir.join(OURS).exists())
            .and_then(|id| Oid::from_output(&id).ok());
        work.iter().try_for_each(|_| fs::remove_file(&file).on_path("remove", &file))?;
        let result = step();
        work.iter().try_for_each(|work| self.carry(checkout, work)).map(|()| result)
    }

    fn carry(&self, checkout: &Checkout, work: &Oid) -> Result<()> {
        if checkout.git_dir.join("rebase-merge").exists() {
            let write = |name| fs::write(checkout.git_dir.join(name), format!("{work}\n"));
            return write(AUTOSTASH)
                .and_then(|()| write(OURS))
                .on_path("write to", &checkout.git_dir);
        }
        let apply = |options: &[&str]| {
            self.git_of(checkout, &[&["stash", "apply"], options, &[work.as_str()]].concat()).run()
        };
        let has_conflicts = || self.unmerged(checkout).is_ok_and(|files| !files.is_empty());
        let applied = apply(&["--index"])
            .or_else(|error| if has_conflicts() { Err(error) } else { apply(&[]) });
        match applied {
            Err(error) if !has_conflicts() => {
                return Err(error
                    .during("your uncommitted work is not back")
                    .hint(format!("correct that, and run `git stash apply {work}`")));
            }
            Err(_) => {
                let head = self.named_in(checkout, "HEAD");
                fs::write(checkout.git_dir.join(CARRIED), lines(head.iter().chain([work])))
                    .on_path("write to", &checkout.git_dir)?;
            }
            Ok(_) => {}
        }
        self.stage_again(checkout, work)
    }

    /// `git stash apply` forgets what was staged once any file conflicts. This mends the files that the rebase
    /// has not changed.
    fn stage_again(&self, checkout: &Checkout, work: &Oid) -> Result<()> {
        let named = |name: &str| {
            self.named_in(checkout, name).ok_or_else(|| {
                Error::environment(format!("{name} is gone"))
                    .hint("`git pcc log` lists the saved work, which `git pcc undo ID` brings back")
            })
        };
        let (base, index) = (named(&format!("{work}^1"))?, named(&format!("{work}^2"))?);
        let paths = |from: &Oid, to: &Oid| {
            Result::<BTreeSet<_>>::Ok(
                self.changes(from, to)?.into_iter().map(|it| it.path).collect(),
            )
        };
        let mut moved = paths(&base, &named("HEAD")?)?;
        moved.extend(self.unmerged(checkout)?.into_iter().map(|it| it.path));
        let staged = Vec::from_iter(paths(&base, &index)?.difference(&moved).cloned());
        if !staged.is_empty() {
            let reset = [
                "reset",
                "--quiet",
                "--pathspec-from-file=-",
                "--pathspec-file-nul",
                index.as_str(),
            ];
            self.git_of(checkout, &reset).input(path_list(&staged)).run()?;
        }
        Ok(())
    }

    /// The uncommitted work that came back with conflicts, unless HEAD has moved since.
    pub(super) fn carried(&self, checkout: &Checkout) -> Option<Oid> {
        let text = fs::read_to_string(checkout.git_dir.join(CARRIED)).ok()?;
        let (head, work) = text.split_once('\n')?;
        Oid::parse(work.trim())
            .ok()
            .filter(|_| self.named_in(checkout, "HEAD").is_some_and(|it| it.as_str() == head))
    }
}
