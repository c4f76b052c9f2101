//! Tells which operation has stopped in a checkout, and which commits and branches it joins.

use pcc_core::Oid;
use serde::{Deserialize, Serialize};

use crate::command::short_name;
use crate::repo::{Checkout, Repo};
use crate::worktree::Unmerged;

/// Only this many stashes are looked at, since one that was applied is nearly always among the newest.
const MAX_STASHES: &str = "--max-count=20";
/// Only this many commits are searched for the one that finished an operation.
const MAX_COMMITS_SINCE: &str = "--max-count=10000";

/// The kinds of operation that can leave conflicts.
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
    /// Uncommitted work was put back at the end of our own rebase.
    #[serde(rename = "carry")]
    Autostash,
    /// A command such as `git apply --3way`, which leaves no trace but the conflicts.
    #[serde(other)]
    Other,
}

impl Operation {
    /// Returns the git command that takes `--continue` for it, if any does.
    pub fn command(self) -> Option<&'static str> {
        match self {
            Self::Rebase => Some("rebase"),
            Self::Merge => Some("merge"),
            Self::CherryPick => Some("cherry-pick"),
            Self::Revert => Some("revert"),
            Self::Am => Some("am"),
            Self::Squash | Self::Stash | Self::Autostash | Self::Other => None,
        }
    }
}

/// An operation that has stopped in a checkout.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InProgressOp {
    pub operation: Operation,
    pub head: Option<Oid>,
    /// The commit that is being merged, replayed or reverted.
    pub incoming: Option<Oid>,
}

impl Repo {
    /// Returns the operation that has stopped in a checkout, or `None` if there is none and nothing is unmerged.
    pub fn in_progress_op(
        &self,
        checkout: &Checkout,
        unmerged: &[Unmerged],
    ) -> Option<InProgressOp> {
        let resolve = |name| self.resolve_in_checkout(checkout, name);
        let stopped =
            |operation, incoming| Some(InProgressOp { operation, head: resolve("HEAD"), incoming });
        let is_merging = checkout.has_git_file("MERGE_HEAD");
        let merge_head = || if is_merging { resolve("MERGE_HEAD") } else { None };

        if checkout.has_git_file("rebase-apply/applying") {
            stopped(Operation::Am, None)
        } else if checkout.has_git_file("rebase-merge") || checkout.has_git_file("rebase-apply") {
            stopped(Operation::Rebase, merge_head().or_else(|| resolve("REBASE_HEAD")))
        } else if is_merging {
            stopped(Operation::Merge, merge_head())
        } else if let Some(picked) = self.resolve_pseudoref(checkout, "CHERRY_PICK_HEAD") {
            stopped(Operation::CherryPick, Some(picked))
        } else if let Some(reverted) = self.resolve_pseudoref(checkout, "REVERT_HEAD") {
            stopped(Operation::Revert, Some(reverted))
        } else if unmerged.is_empty() {
            None
        } else if let Some(autostash) = self.conflicted_autostash(checkout)
            && self.has_their_version(&autostash, unmerged)
        {
            stopped(Operation::Autostash, Some(autostash))
        } else if checkout.has_git_file("SQUASH_MSG") {
            stopped(Operation::Squash, squashed_commit(checkout))
        } else if let Some(stash) = self.stash_with_their_version(checkout, unmerged) {
            stopped(Operation::Stash, Some(stash))
        } else {
            stopped(Operation::Other, None)
        }
    }

    /// Resolves a ref such as `REVERT_HEAD`. It is a file in the git directory, unless the repository uses reftable.
    fn resolve_pseudoref(&self, checkout: &Checkout, name: &str) -> Option<Oid> {
        if self.config.get("extensions.refstorage").is_none() && !checkout.has_git_file(name) {
            return None;
        }
        self.resolve_in_checkout(checkout, name)
    }

    /// Returns the commit whose work the next commit in a checkout takes over, if any.
    pub fn incoming_commit(&self, checkout: &Checkout) -> Option<Oid> {
        let stopped = self.in_progress_op(checkout, &[]);
        stopped.and_then(|stopped| stopped.incoming).or_else(|| squashed_commit(checkout))
    }

    /// Returns the stash whose files are "theirs" in these conflicts.
    fn stash_with_their_version(&self, checkout: &Checkout, unmerged: &[Unmerged]) -> Option<Oid> {
        let args = ["rev-list", "--walk-reflogs", MAX_STASHES, "refs/stash", "--"];
        let listing = self.git_in_checkout(checkout, &args).text().ok()?;
        let mut stashes = listing.lines().filter_map(|id| Oid::parse(id).ok());
        stashes.find(|stash| self.has_their_version(stash, unmerged))
    }

    /// Whether a commit has "their" version of the first conflict that has one. It is true if none has.
    fn has_their_version(&self, commit: &Oid, unmerged: &[Unmerged]) -> bool {
        let Some(theirs) = unmerged.iter().find_map(|file| file.stages[2].as_ref()) else {
            return true;
        };
        self.tree_entries(commit, |entry| entry.id == theirs.id)
            .is_ok_and(|found| !found.is_empty())
    }

    /// Returns the commit whose files are the base of an operation's merge, and the one whose files are "theirs".
    pub fn base_and_theirs(
        &self,
        checkout: &Checkout,
        stopped: &InProgressOp,
    ) -> Option<(Oid, Oid)> {
        let incoming = stopped.incoming.clone()?;
        if stopped.operation == Operation::Squash || checkout.has_git_file("MERGE_HEAD") {
            let base = self.merge_base(stopped.head.as_ref()?, &incoming).ok()??;
            return Some((base, incoming));
        }
        let parent = self.commit_info(&incoming).ok()?.parents.into_iter().next()?;
        if stopped.operation == Operation::Revert {
            Some((incoming, parent))
        } else {
            Some((parent, incoming))
        }
    }

    /// Returns the names of the branches that "ours" and "theirs" come from. In a rebase, the user's own is theirs.
    pub fn conflict_branch_names(
        &self,
        checkout: &Checkout,
        stopped: &InProgressOp,
        target: Option<&str>,
    ) -> [Option<String>; 2] {
        let own = checkout.branch.as_deref().map(str::to_owned);
        let other_branch_with = |commit: &Oid| self.other_branch_with(checkout, commit, target);
        match stopped.operation {
            Operation::Rebase => {
                let onto = checkout
                    .read_git_file("rebase-merge/onto")
                    .or_else(|| checkout.read_git_file("rebase-apply/onto"))
                    .and_then(|id| Oid::parse(id.trim()).ok());
                [onto.as_ref().and_then(other_branch_with), own]
            }
            Operation::Stash => [own, Some("stash".to_owned())],
            Operation::Autostash => {
                let target = target.map(|target| short_name(target).to_owned());
                [target, Some("uncommitted work".to_owned())]
            }
            Operation::Revert => [own, None],
            _ => [own, stopped.incoming.as_ref().and_then(other_branch_with)],
        }
    }

    /// Returns the short name of another branch than the checkout's that is at a commit, or else of one that reaches
    /// it. A branch that the merge message names comes first, and then the target.
    fn other_branch_with(
        &self,
        checkout: &Checkout,
        commit: &Oid,
        target: Option<&str>,
    ) -> Option<String> {
        let message = checkout.read_git_file("MERGE_MSG").unwrap_or_default();
        let is_in_message = |name: &str| message.contains(&format!("'{}'", short_name(name)));
        let is_other_branch = |name: &&str| {
            Some(short_name(name)) != checkout.branch.as_deref() && !name.ends_with("/HEAD")
        };

        for relation in ["--points-at", "--contains"] {
            let list =
                self.git(&["for-each-ref", "--format=%(refname)", relation, commit.as_str()]);
            let Ok(names) = list.args(["refs/heads", "refs/remotes"]).text() else { continue };
            let candidates = names.lines().filter(is_other_branch);
            if let Some(name) =
                candidates.min_by_key(|name| (!is_in_message(name), Some(*name) != target))
            {
                return Some(short_name(name).to_owned());
            }
        }
        None
    }

    /// Whether an operation that is over ended with a commit. Returns `None` where that cannot be told.
    pub fn was_committed(&self, checkout: &Checkout, stopped: &InProgressOp) -> Option<bool> {
        stopped.operation.command()?;
        let head = stopped.head.as_ref()?.as_str();
        let incoming = stopped.incoming.as_ref()?.as_str();
        let author_times_and_parents = |max_count: &str, tip: &str| {
            let args = ["rev-list", "--no-commit-header", "--format=%at %P", max_count, tip, "--"];
            self.git_in_checkout(checkout, &args).text().ok()
        };
        let incoming_line = author_times_and_parents("--max-count=1", incoming)?;
        let incoming_author_time = incoming_line.split(' ').next();

        let is_the_result = |line: &str| match line.split(' ').collect::<Vec<_>>()[..] {
            [_, first_parent, second_parent, ..] => {
                first_parent == head && second_parent == incoming
            }
            [author_time, parent] if parent == head => match stopped.operation {
                Operation::Merge => false,
                Operation::Revert => true,
                // A picked commit keeps its author time.
                _ => incoming_author_time == Some(author_time),
            },
            _ => false,
        };
        Some(author_times_and_parents(MAX_COMMITS_SINCE, "HEAD")?.lines().any(is_the_result))
    }
}

/// Returns the newest commit that `git merge --squash` has taken in.
fn squashed_commit(checkout: &Checkout) -> Option<Oid> {
    let message = checkout.read_git_file("SQUASH_MSG")?;
    message.lines().find_map(|line| Oid::parse(line.strip_prefix("commit ")?).ok())
}
