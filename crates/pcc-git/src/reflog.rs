//! What reflogs tell of a checkout's past, and the commits that would go with it.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use pcc_core::Oid;
use pcc_core::error::Result;

use crate::{Checkout, Repo, lines};

/// Files in which an unfinished command keeps commit ids.
const PENDING: [&str; 11] = [
    "MERGE_HEAD",
    "MERGE_AUTOSTASH",
    "CHERRY_PICK_HEAD",
    "REVERT_HEAD",
    "REBASE_HEAD",
    "rebase-merge/onto",
    "rebase-merge/orig-head",
    "rebase-merge/autostash",
    "rebase-apply/onto",
    "rebase-apply/orig-head",
    "rebase-apply/autostash",
];

/// Whether work was ever committed on a branch, as against catching up with others' work.
pub enum ReflogSummary {
    /// It has no reflog.
    Unknown,
    NothingCommitted {
        /// The commit that it was made from.
        made_at: Option<Oid>,
    },
    Committed {
        last: Oid,
        /// Where it was, if it has been moved away from that work since.
        before_a_reset: Option<Oid>,
    },
}

/// One entry of a ref's reflog.
pub struct ReflogEntry {
    /// Absent for the oldest entry.
    pub from: Option<Oid>,
    pub to: Oid,
    /// When it was made, in seconds.
    pub time: i64,
    pub reason: String,
}

impl ReflogEntry {
    /// Whether it added work to the branch, as against catching up with others' work.
    pub fn adds_work(&self) -> bool {
        const VERBS: [&str; 4] = ["commit", "cherry-pick", "revert", "am:"];
        VERBS.iter().any(|verb| self.reason.starts_with(verb))
            || self.is_a_run()
            || self.reason.contains(": Merge made by")
    }

    /// Whether it brought in the commits of a sandbox, of which there may be many.
    pub fn is_a_run(&self) -> bool {
        self.reason.starts_with("git-pcc: sandbox")
    }

    /// Whether the user or an agent rewrote the branch's commits by plain git.
    pub fn is_a_rewrite(&self) -> bool {
        self.is_an_amendment() || self.is_a_plain_rebase() || self.reason.starts_with("reset:")
    }

    /// Whether it ends a rebase that git itself has made.
    pub fn is_a_plain_rebase(&self) -> bool {
        self.reason.contains("(finish): ")
    }

    pub fn is_an_amendment(&self) -> bool {
        self.reason.starts_with("commit (amend)")
    }

    /// Whether it ended a rebase that had commits to move. For git-pcc's rebases that cannot be told.
    pub fn ends_a_rebase(&self) -> bool {
        let is_gits =
            self.reason.contains("(finish): ") && !self.reason.ends_with(self.to.as_str());
        is_gits || self.reason == "git-pcc: rebase"
    }
}

impl Repo {
    /// The reflog of a branch, given by its full name, oldest first.
    pub fn reflog_of(&self, branch: &str) -> Vec<ReflogEntry> {
        parse_moves(&self.reflog(&self.common_dir, branch).unwrap_or_default())
    }

    /// The commit that a branch was at when a worktree first switched to it, unless it was made there and then.
    pub fn checked_out_at(&self, git_dir: &Path, branch: &str) -> Option<Oid> {
        let ending = format!(" to {branch}");
        let mut moves = parse_moves(&self.reflog(git_dir, "HEAD")?).into_iter();
        let switch =
            moves.find(|it| it.reason.starts_with("checkout: ") && it.reason.ends_with(&ending))?;
        (switch.from.as_ref() != Some(&switch.to)).then_some(switch.to)
    }

    /// The present full name of a local branch that `git branch -m` has renamed.
    pub fn renamed_to(&self, old: &str) -> Option<String> {
        let pattern = format!("--grep-reflog=Branch: renamed {old} to ");
        let log = ["log", "--walk-reflogs", "--no-show-signature", "--fixed-strings", &pattern];
        let log = self.git(&log).with(|git| git.args(["--format=%gD", "--branches", "--"]));
        let listing = log.text().ok()?;
        let (name, _) = listing.lines().next()?.rsplit_once("@{")?;
        Some(format!("refs/heads/{}", name.strip_prefix("refs/heads/").unwrap_or(name)))
    }

    /// Oldest first, a line for each move: its second word is the new value, and the reason follows a tab.
    fn reflog(&self, git_dir: &Path, reference: &str) -> Option<String> {
        let log = if self.config.get("extensions.refstorage") == Some("reftable") {
            let show = [
                "log",
                "--walk-reflogs",
                "--no-show-signature",
                "--format=- %H %x09%gs",
                reference,
                "--",
            ];
            let newest_first = self.git_with(git_dir, None, &show).run().ok()?;
            newest_first.split_inclusive(|byte| *byte == b'\n').rev().collect::<Vec<_>>().concat()
        } else {
            fs::read(git_dir.join("logs").join(reference)).ok()?
        };
        Some(String::from_utf8_lossy(&log).into_owned())
    }

    /// Of a branch, or else of the detached HEAD in that git directory.
    pub fn reflog_summary(&self, git_dir: &Path, branch: Option<&str>) -> ReflogSummary {
        let log = branch.map_or_else(
            || self.reflog(git_dir, "HEAD"),
            |branch| self.reflog(&self.common_dir, &format!("refs/heads/{branch}")),
        );
        let Some(log) = log else { return ReflogSummary::Unknown };
        let mut past = ReflogSummary::NothingCommitted { made_at: None };
        // The last commit that was made, and what rebases have made of it since.
        let mut forms = Vec::new();
        for step in parse_moves(&log) {
            let begins_with =
                |verbs: &[&str]| verbs.iter().any(|verb| step.reason.starts_with(verb));
            let new = step.to.clone();
            let old = step.from.clone().filter(|old| *old != new);
            match &mut past {
                _ if step.adds_work() => {
                    forms = vec![new.clone()];
                    past = ReflogSummary::Committed { last: new, before_a_reset: None };
                }
                ReflogSummary::Committed { before_a_reset: None, .. } if step.ends_a_rebase() => {
                    forms.push(new)
                }
                ReflogSummary::Committed { before_a_reset, .. }
                    if begins_with(&["git-pcc: undo"]) =>
                {
                    *before_a_reset = if forms.contains(&new) { None } else { old };
                }
                ReflogSummary::Committed { before_a_reset: none @ None, .. }
                    if begins_with(&["reset:", "branch: Reset", "checkout:"]) =>
                {
                    *none = old
                }
                // A session that has been brought back has lost its earlier reflog.
                ReflogSummary::NothingCommitted { .. }
                    if old.is_none() && begins_with(&["git-pcc: undo"]) =>
                {
                    past = ReflogSummary::Committed { last: new, before_a_reset: None }
                }
                ReflogSummary::NothingCommitted { made_at }
                    if begins_with(&["branch: Created"]) =>
                {
                    *made_at = Some(new)
                }
                _ => {}
            }
        }
        past
    }

    /// Whether a sandbox's work was ever put on a branch, given by its full name.
    pub fn holds_a_run(&self, branch: &str) -> bool {
        let says_so = |line: &str| {
            line.split_once("\tgit-pcc: ").is_some_and(|(_, reason)| reason.contains("sandbox"))
        };
        branch.starts_with("refs/heads/pcc/")
            && self.reflog(&self.common_dir, branch).is_some_and(|log| log.lines().any(says_so))
    }

    /// Whether a commit is held by sandboxes' branches and refs, and by no others.
    pub fn is_from_a_run(&self, commit: &Oid) -> Result<bool> {
        let places = ["refs/heads", "refs/remotes", "refs/tags", "refs/pcc/runs"];
        let list =
            self.git(&["for-each-ref", "--format=%(refname)", "--contains", commit.as_str()]);
        let holders = list.with(|git| git.args(places)).text()?;
        Ok(!holders.is_empty()
            && holders.lines().all(|name| name.starts_with("refs/pcc/") || self.holds_a_run(name)))
    }

    /// The newest of the commits that its reflogs or an unfinished command name, and that are on no branch.
    pub fn stray_commits(&self, checkout: &Checkout) -> Result<Vec<Oid>> {
        let mut text = String::new();
        let branch = checkout.branch.iter().map(|branch| format!("refs/heads/{branch}"));
        for reference in branch.chain(["HEAD".to_owned()]) {
            // This fails where there is no commit yet.
            let log =
                self.git_of(checkout, &["rev-list", "--walk-reflogs", &reference, "--"]).text();
            text += &(log.unwrap_or_default() + "\n");
        }
        text.extend(
            PENDING.iter().filter_map(|file| {
                Some(fs::read_to_string(checkout.git_dir.join(file)).ok()? + "\n")
            }),
        );
        let private = ["for-each-ref", "--format=%(objectname)", "refs/worktree", "refs/rewritten"];
        text += &self.git_of(checkout, &private).text()?;
        let named: BTreeSet<Oid> = text.lines().filter_map(|id| Oid::parse(id).ok()).collect();
        if named.is_empty() {
            return Ok(Vec::new());
        }
        let list = [
            "rev-list",
            "--ignore-missing",
            "--parents",
            "--stdin",
            "--not",
            "--branches",
            "--remotes",
        ];
        let listing = self.git(&list).input(lines(&named)).text()?;
        let parents: HashSet<&str> =
            listing.lines().flat_map(|line| line.split(' ').skip(1)).collect();
        let commits = listing.lines().filter_map(|line| line.split(' ').next());
        commits.filter(|id| !parents.contains(id)).map(Oid::parse).collect()
    }

    /// Whether a commit is on a tag, or on any branch but this one.
    pub fn is_held_elsewhere(&self, commit: &Oid, branch: Option<&str>) -> Result<bool> {
        let list = self.git(&["rev-list", "--max-count=1", commit.as_str(), "--not"]);
        let list = list.with(|git| git.args(branch.map(|branch| format!("--exclude={branch}"))));
        Ok(list.with(|git| git.args(["--branches", "--remotes", "--tags", "--"])).run()?.is_empty())
    }

    /// A linked worktree has submodule repositories of its own. These hold commits that no remote has.
    pub fn unpushed_submodules(&self, checkout: &Checkout) -> Vec<PathBuf> {
        let mut pending = vec![checkout.git_dir.join("modules")];
        let mut found = Vec::new();
        while let Some(dir) = pending.pop() {
            if !dir.join("HEAD").is_file() {
                pending.extend(
                    fs::read_dir(&dir).into_iter().flatten().flatten().map(|entry| entry.path()),
                );
                continue;
            }
            pending.push(dir.join("modules"));
            let list = [
                "rev-list",
                "--max-count=1",
                "--ignore-missing",
                "HEAD",
                "refs/stash",
                "--branches",
                "--not",
                "--remotes",
                "--tags",
                "--",
            ];
            if !self.git_with(&dir, Some(&dir), &list).run().is_ok_and(|commits| commits.is_empty())
            {
                found.extend(dir.strip_prefix(checkout.git_dir.join("modules")).map(PathBuf::from));
            }
        }
        found
    }
}

fn parse_moves(log: &str) -> Vec<ReflogEntry> {
    let mut moves: Vec<ReflogEntry> = Vec::new();
    for line in log.lines() {
        let Some(to) = line.split(' ').nth(1).and_then(|id| Oid::parse(id).ok()) else { continue };
        let (header, reason) = line.split_once('\t').unwrap_or((line, ""));
        let time = header.rsplit(' ').nth(1).and_then(|it| it.parse().ok()).unwrap_or_default();
        let from = moves.last().map(|it| it.to.clone());
        moves.push(ReflogEntry { from, to, time, reason: reason.to_owned() });
    }
    moves
}
