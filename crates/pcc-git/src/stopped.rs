//! A merge, rebase, cherry-pick or the like that has stopped in a checkout: what it joins, and how it goes on.

use std::fs;
use std::ops::ControlFlow;
use std::path::PathBuf;

use pcc_core::Oid;
use pcc_core::error::{Context, Result};
use pcc_core::process::Process;
use serde::{Deserialize, Serialize};

use crate::{Checkout, Git, Repo, Unmerged, path_from, records, short_name};

/// A stash that was applied is nearly always one of the newest.
const MAX_STASHES: &str = "--max-count=20";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    Rebase,
    Merge,
    CherryPick,
    Revert,
    Am,
    Squash,
    Stash,
    /// The return of uncommitted work, at the end of our own rebase.
    Carry,
    /// Such as `git apply --3way`, which leaves no trace but the conflicts.
    #[serde(other)]
    Other,
}

impl Operation {
    /// The git command that goes on with it, if any does.
    pub fn command(self) -> Option<&'static str> {
        match self {
            Self::Rebase => Some("rebase"),
            Self::Merge => Some("merge"),
            Self::CherryPick => Some("cherry-pick"),
            Self::Revert => Some("revert"),
            Self::Am => Some("am"),
            Self::Squash | Self::Stash | Self::Carry | Self::Other => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InProgressOp {
    pub operation: Operation,
    pub head: Option<Oid>,
    /// The commit that is being merged, replayed or reverted.
    pub incoming: Option<Oid>,
}

impl Repo {
    pub(super) fn named_in(&self, checkout: &Checkout, name: &str) -> Option<Oid> {
        self.git_of(checkout, &["rev-parse", "--verify", "--quiet", "--end-of-options", name])
            .id()
            .ok()
    }

    /// `None` if nothing is under way, and nothing is unmerged.
    pub fn in_progress_op(
        &self,
        checkout: &Checkout,
        unmerged: &[Unmerged],
    ) -> Option<InProgressOp> {
        let has = |file: &str| checkout.git_dir.join(file).exists();
        let named = |name| self.named_in(checkout, name);
        let merged = || named("MERGE_HEAD").filter(|_| has("MERGE_HEAD"));
        let (operation, incoming) = if has("rebase-apply/applying") {
            (Operation::Am, None)
        } else if has("rebase-merge") || has("rebase-apply") {
            (Operation::Rebase, merged().or_else(|| named("REBASE_HEAD")))
        } else if has("MERGE_HEAD") {
            (Operation::Merge, merged())
        } else if let Some(picked) = named("CHERRY_PICK_HEAD") {
            (Operation::CherryPick, Some(picked))
        } else if let Some(reverted) = named("REVERT_HEAD") {
            (Operation::Revert, Some(reverted))
        } else if unmerged.is_empty() {
            return None;
        } else if let Some(work) = self.carried(checkout).filter(|it| self.has_theirs(it, unmerged))
        {
            (Operation::Carry, Some(work))
        } else if has("SQUASH_MSG") {
            (Operation::Squash, squashed(checkout))
        } else {
            self.stash_with(checkout, unmerged)
                .map_or((Operation::Other, None), |stash| (Operation::Stash, Some(stash)))
        };
        Some(InProgressOp { operation, head: named("HEAD"), incoming })
    }

    /// The commit whose work the next commit there takes over, if any.
    pub fn incoming(&self, checkout: &Checkout) -> Option<Oid> {
        self.in_progress_op(checkout, &[])
            .and_then(|stop| stop.incoming)
            .or_else(|| squashed(checkout))
    }

    /// The stash whose files are "theirs".
    fn stash_with(&self, checkout: &Checkout, unmerged: &[Unmerged]) -> Option<Oid> {
        let listed = self
            .git_of(checkout, &["rev-list", "--walk-reflogs", MAX_STASHES, "refs/stash", "--"])
            .text()
            .ok()?;
        listed.lines().filter_map(|id| Oid::parse(id).ok()).find(|it| self.has_theirs(it, unmerged))
    }

    fn has_theirs(&self, commit: &Oid, unmerged: &[Unmerged]) -> bool {
        unmerged.iter().find_map(|file| file.stages[2].as_ref()).is_none_or(|theirs| {
            self.tree_entries(commit, |entry| entry.id == theirs.id)
                .is_ok_and(|found| !found.is_empty())
        })
    }

    /// The commit whose files are the base, and the one whose files are theirs.
    pub fn base_and_theirs(&self, checkout: &Checkout, stop: &InProgressOp) -> Option<(Oid, Oid)> {
        let incoming = stop.incoming.clone()?;
        if stop.operation == Operation::Squash || checkout.git_dir.join("MERGE_HEAD").exists() {
            return Some((self.merge_base(stop.head.as_ref()?, &incoming).ok()??, incoming));
        }
        let parent = self.resolve(&format!("{incoming}^")).ok()??;
        Some(if stop.operation == Operation::Revert {
            (incoming, parent)
        } else {
            (parent, incoming)
        })
    }

    /// The branches that "ours" and "theirs" come from. In a rebase, the user's own is theirs.
    pub fn branches_of(
        &self,
        checkout: &Checkout,
        stop: &InProgressOp,
        target: Option<&str>,
    ) -> [Option<String>; 2] {
        let read = |file: &str| {
            fs::read(checkout.git_dir.join(file))
                .ok()
                .map(|text| String::from_utf8_lossy(&text).into_owned())
        };
        let message = read("MERGE_MSG").unwrap_or_default();
        let other_branch = |commit: &Oid| {
            ["--points-at", "--contains"].into_iter().find_map(|relation| {
                let args = [
                    "for-each-ref",
                    "--format=%(refname)",
                    relation,
                    commit.as_str(),
                    "refs/heads",
                    "refs/remotes",
                ];
                let listed = self.git(&args).text().ok()?;
                let names = listed.lines().filter(|name| {
                    Some(short_name(name)) != checkout.branch.as_deref() && !name.ends_with("/HEAD")
                });
                let is_named = |name: &str| message.contains(&format!("'{}'", short_name(name)));
                names
                    .min_by_key(|name| (!is_named(name), Some(*name) != target))
                    .map(|name| short_name(name).to_owned())
            })
        };
        match stop.operation {
            Operation::Rebase => {
                let onto = read("rebase-merge/onto").or_else(|| read("rebase-apply/onto"));
                [
                    onto.and_then(|id| other_branch(&Oid::parse(id.trim()).ok()?)),
                    checkout.branch.clone(),
                ]
            }
            Operation::Stash => [checkout.branch.clone(), Some("stash".to_owned())],
            Operation::Carry => {
                [target.map(|it| short_name(it).to_owned()), Some("uncommitted work".to_owned())]
            }
            Operation::Revert => [checkout.branch.clone(), None],
            _ => [checkout.branch.clone(), stop.incoming.as_ref().and_then(other_branch)],
        }
    }

    /// Old and new paths.
    pub fn renames(&self, from: &Oid, to: &Oid) -> Result<Vec<(PathBuf, PathBuf)>> {
        let output = self.diff_tree(&["--name-status", "-M", "--diff-filter=R"], from, to)?;
        let fields: Vec<&[u8]> = records(&output).collect();
        Ok(fields
            .as_chunks()
            .0
            .iter()
            .map(|[_, old, new]| (path_from(old), path_from(new)))
            .collect())
    }

    /// Whether a commit was made from a stop that is over.
    pub fn was_committed(&self, checkout: &Checkout, stop: &InProgressOp) -> Option<bool> {
        let (head, incoming) = stop
            .head
            .as_ref()
            .zip(stop.incoming.as_ref())
            .filter(|_| stop.operation.command().is_some())?;
        let show = |args: &[&str]| {
            self.git_of(
                checkout,
                &[&["rev-list", "--no-commit-header", "--format=%at %P"], args, &["--"]].concat(),
            )
            .text()
            .ok()
        };
        let picked = show(&["--max-count=1", incoming.as_str()])?;
        let is_its = |line: &str| match line.split(' ').collect::<Vec<_>>()[..] {
            [_, first, second, ..] => first == head.as_str() && second == incoming.as_str(),
            [time, parent] => {
                let is_the_pick =
                    stop.operation != Operation::Merge && picked.split(' ').next() == Some(time);
                parent == head.as_str() && (is_the_pick || stop.operation == Operation::Revert)
            }
            _ => false,
        };
        Some(show(&["--max-count=10000", "HEAD"])?.lines().any(is_its))
    }

    /// As the user would run it, with their hooks, unless a sandbox wrote the worktree.
    pub(super) fn porcelain(&self, checkout: &Checkout, args: &[&str]) -> Git {
        match self.is_trusting {
            true => self.as_the_user(&checkout.path, args),
            false => self.git_of(checkout, args),
        }
        // Signing may ask for a passphrase.
        .with(Process::in_foreground)
    }

    /// Runs `--continue`, and returns what git said if that stopped or failed. Messages stay as they are, unless
    /// the user is there to reword one as they had planned.
    pub fn go_on(
        &self,
        checkout: &Checkout,
        command: &str,
        is_attended: bool,
    ) -> Result<Option<String>> {
        if let ControlFlow::Break(said) = self.commit_the_pick(checkout, command)? {
            return Ok(said);
        }
        let git = self.porcelain(checkout, &[command, "--continue"]).process;
        let plan =
            fs::read(checkout.git_dir.join("rebase-merge/git-rebase-todo")).unwrap_or_default();
        let rewords =
            |line: &str| matches!(line.split(' ').next(), Some("reword" | "r" | "squash" | "s"));
        if is_attended && String::from_utf8_lossy(&plan).lines().any(rewords) {
            let status =
                self.carrying(checkout, || git.stdin(std::process::Stdio::inherit()).aside())??;
            return Ok((!status.success()).then(|| format!("git {command} stopped")));
        }
        let output = self.carrying(checkout, || git.env("GIT_EDITOR", ":").output())??;
        Ok((!output.success()).then(|| said(&output)))
    }

    /// Commits a resolved pick where `--continue` would strip the lines that begin with `#` from its message, or
    /// would run past an `edit`. Breaks if git is not to go on.
    fn commit_the_pick(
        &self,
        checkout: &Checkout,
        command: &str,
    ) -> Result<ControlFlow<Option<String>>> {
        let file = |name: &str| checkout.git_dir.join(name);
        let read =
            |name| String::from_utf8_lossy(&fs::read(file(name)).unwrap_or_default()).into_owned();
        let done = read("rebase-merge/done");
        let (step, picked) = match command {
            "rebase" => (done.lines().last().and_then(|it| it.split(' ').next()), "REBASE_HEAD"),
            "cherry-pick" => (Some("pick"), "CHERRY_PICK_HEAD"),
            _ => (None, ""),
        };
        let is_an_edit = matches!(step, Some("edit" | "e"));
        let message = read("MERGE_MSG");
        let message = message.rsplit_once("\n# Conflicts:\n").map_or("", |(own, _)| own);
        let has_comments =
            matches!(step, Some("pick" | "p")) && message.lines().any(|it| it.starts_with('#'));
        let is_staged =
            || self.git_of(checkout, &["diff-index", "--quiet", "--cached", "HEAD", "--"]).ask();
        if !(is_an_edit || has_comments)
            || file("rebase-merge/amend").exists()
            || is_staged()?.is_some()
        {
            return Ok(ControlFlow::Continue(()));
        }
        let commit = match command {
            "rebase" => self.porcelain(
                checkout,
                &["commit", "--no-verify", "--cleanup=verbatim", "-C", picked],
            ),
            _ => self
                .porcelain(checkout, &["commit", "--cleanup=whitespace", "-F", "-"])
                .input(message),
        };
        let output = commit.process.output()?;
        if let Some(head) =
            self.named_in(checkout, "HEAD").filter(|_| is_an_edit && output.success())
        {
            fs::write(file("rebase-merge/amend"), format!("{head}\n"))
                .on_path("write to", &checkout.git_dir)?;
        }
        let is_over = command != "rebase" && !file("sequencer").exists();
        Ok(match output.success() {
            true if !is_an_edit && !is_over => ControlFlow::Continue(()),
            is_committed => ControlFlow::Break((!is_committed).then(|| said(&output))),
        })
    }
}

fn squashed(checkout: &Checkout) -> Option<Oid> {
    let message = fs::read(checkout.git_dir.join("SQUASH_MSG")).ok()?;
    String::from_utf8_lossy(&message)
        .lines()
        .find_map(|line| Oid::parse(line.strip_prefix("commit ")?).ok())
}

/// Without git's own hints, which name other commands than ours.
pub(super) fn said(output: &pcc_core::process::Output) -> String {
    let all = format!("{}\n{}", String::from_utf8_lossy(&output.stdout), output.stderr);
    let lines = all.split(['\n', '\r']).filter(|line| {
        !line.trim().is_empty() && !line.starts_with("hint:") && !line.starts_with("Rebasing (")
    });
    Vec::from_iter(lines).join("\n")
}
