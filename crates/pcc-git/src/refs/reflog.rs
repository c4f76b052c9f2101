//! Reads reflogs, and tells from them what has happened to a branch.

use std::path::Path;

use pcc_core::error::Result;
use pcc_core::{BranchName, Oid, RefName};

use crate::command::{parse_ids, read_text};
use crate::repo::Repo;

const SANDBOX_RUN: &str = "git-pcc: sandbox run";

/// Whether work was ever committed on a branch, as against catching up with others' work.
pub enum ReflogSummary {
    /// The branch has no reflog.
    Unknown,
    NothingCommitted {
        /// The commit that the branch was created at.
        made_at: Option<Oid>,
    },
    Committed {
        /// The last commit that was made on the branch.
        last: Oid,
        /// Where the branch was, if it has been moved away from that work since.
        before_a_reset: Option<Oid>,
    },
}

/// One entry of a ref's reflog.
pub struct ReflogEntry {
    /// The ref's earlier value, which is absent for the oldest entry.
    pub from: Option<Oid>,
    pub to: Oid,
    /// When the entry was made, in seconds.
    pub time: i64,
    /// The reflog message, such as `commit: Fix the parser`.
    pub reason: String,
}

impl ReflogEntry {
    /// Whether it added work to the branch, as against catching up with others' work.
    pub fn adds_work(&self) -> bool {
        self.reason_starts_with_any(&["commit", "cherry-pick", "revert", "am:"])
            || self.is_sandbox_run()
            || self.reason.contains(": Merge made by")
    }

    /// Whether it brought in the commits of a sandbox run, of which there may be many.
    pub fn is_sandbox_run(&self) -> bool {
        self.reason.starts_with("git-pcc: sandbox")
    }

    /// Returns the reason for a sandbox run's entry. `new_base` is the target's commit, if the run took that in.
    pub fn reason_for_sandbox_run(new_base: Option<&Oid>) -> String {
        match new_base {
            Some(commit) => format!("{SANDBOX_RUN} onto {commit}"),
            None => SANDBOX_RUN.to_owned(),
        }
    }

    /// Returns the target's commit that a sandbox run took in, and that is therefore not its work.
    pub fn new_base_of_sandbox_run(&self) -> Option<Oid> {
        Oid::parse(self.reason.strip_prefix(SANDBOX_RUN)?.strip_prefix(" onto ")?).ok()
    }

    /// Whether the user or an agent rewrote the branch's commits with git itself.
    pub fn is_rewrite(&self) -> bool {
        self.is_amend() || self.is_git_rebase() || self.reason.starts_with("reset:")
    }

    /// Whether it ends a rebase that git itself has made.
    pub fn is_git_rebase(&self) -> bool {
        self.reason.contains("(finish): ")
    }

    pub fn is_amend(&self) -> bool {
        self.reason.starts_with("commit (amend)")
    }

    /// Whether it ends a rebase that had commits to move. Every rebase by git-pcc counts, since its entry does
    /// not tell.
    pub fn ends_a_rebase(&self) -> bool {
        // Git's message ends with the new base, which is also the new tip if there were no commits to move.
        let has_git_moved_commits =
            self.is_git_rebase() && !self.reason.ends_with(self.to.as_str());
        has_git_moved_commits || self.reason == "git-pcc: rebase"
    }

    fn reason_starts_with_any(&self, prefixes: &[&str]) -> bool {
        prefixes.iter().any(|prefix| self.reason.starts_with(prefix))
    }
}

impl Repo {
    /// Returns the reflog of a branch, oldest first.
    pub fn reflog_of(&self, branch: &RefName) -> Vec<ReflogEntry> {
        self.read_reflog(&self.common_dir, branch).unwrap_or_default()
    }

    /// Returns the values that a ref has had, newest first.
    pub fn reflog_values(&self, reference: &str) -> Result<Vec<Oid>> {
        parse_ids(&self.git(&["rev-list", "--walk-reflogs", reference, "--"]).text()?)
    }

    /// Whether a local branch has ever been at this commit.
    pub fn reflog_contains(&self, branch: &BranchName, commit: &Oid) -> bool {
        self.reflog_of(&branch.to_ref()).iter().any(|entry| entry.to == *commit)
    }

    /// Returns the commit that a branch was at when a worktree first switched to it. Returns `None` if that switch
    /// created the branch.
    pub fn first_checked_out_at(&self, git_dir: &Path, branch: &BranchName) -> Option<Oid> {
        let ending = format!(" to {branch}");
        let is_switch_to_branch = |entry: &ReflogEntry| {
            entry.reason.starts_with("checkout: ") && entry.reason.ends_with(&ending)
        };
        let switch = self.read_reflog(git_dir, "HEAD")?.into_iter().find(is_switch_to_branch)?;
        if switch.from.as_ref() == Some(&switch.to) { None } else { Some(switch.to) }
    }

    /// Returns the present full name of a local branch that `git branch -m` has renamed.
    pub fn renamed_to(&self, old: &RefName) -> Option<RefName> {
        let log = self
            .git(&["log", "--walk-reflogs", "--no-show-signature", "--fixed-strings"])
            .arg(format!("--grep-reflog=Branch: renamed {old} to "))
            .args(["--format=%gD", "--branches", "--"]);
        let listing = log.text().ok()?;
        let (name, _) = listing.lines().next()?.rsplit_once("@{")?;
        // Git may print the name in either form.
        let branch = RefName::from_full(name).local_branch();
        Some(branch.unwrap_or_else(|| BranchName::from_short(name)).to_ref())
    }

    /// Returns the commit at which `tip` left a branch that has since been rewritten, as that branch's reflog shows.
    pub fn fork_point(&self, branch: &RefName, tip: &Oid) -> Option<Oid> {
        self.git(&["merge-base", "--fork-point", branch, tip.as_str()]).object_id().ok()
    }

    /// Summarises the reflog of a branch or, without one, that of the detached HEAD in a git directory.
    pub fn reflog_summary(&self, git_dir: &Path, branch: Option<&BranchName>) -> ReflogSummary {
        let entries = match branch {
            Some(branch) => self.read_reflog(&self.common_dir, &branch.to_ref()),
            None => self.read_reflog(git_dir, "HEAD"),
        };
        entries.map_or(ReflogSummary::Unknown, summarize)
    }

    /// Whether a sandbox's work was ever put on a branch.
    pub fn has_received_sandbox_work(&self, branch: &RefName) -> bool {
        let names_a_sandbox = |entry: &ReflogEntry| {
            entry.reason.starts_with("git-pcc: ") && entry.reason.contains("sandbox")
        };
        branch.local_branch().is_some_and(|name| name.is_session_branch())
            && self.reflog_of(branch).iter().any(names_a_sandbox)
    }

    /// Whether refs and reflogs are in a reftable, and not in files of their own.
    pub fn uses_reftable(&self) -> bool {
        self.config.get("extensions.refstorage") == Some("reftable")
    }

    /// Returns a ref's reflog, oldest first, or `None` if it has none. Only a reftable repository needs a git process.
    fn read_reflog(&self, git_dir: &Path, reference: &str) -> Option<Vec<ReflogEntry>> {
        if !self.uses_reftable() {
            return Some(parse_reflog(read_text(&git_dir.join("logs").join(reference))?.lines()));
        }
        let args = ["log", "--walk-reflogs", "--no-show-signature", "--format=- %H %x09%gs"];
        let log = self.git_with_dirs(git_dir, None, &args).args([reference, "--"]);
        let newest_first = log.bytes().ok()?;
        Some(parse_reflog(String::from_utf8_lossy(&newest_first).lines().rev()))
    }
}

/// Reads the lines of a reflog, oldest first. A line's second word is the new value, and its reason follows a tab.
pub(crate) fn parse_reflog<'a>(lines: impl Iterator<Item = &'a str>) -> Vec<ReflogEntry> {
    let mut entries: Vec<ReflogEntry> = Vec::new();
    for line in lines {
        let Some(Ok(to)) = line.split(' ').nth(1).map(Oid::parse) else { continue };
        let (header, reason) = line.split_once('\t').unwrap_or((line, ""));
        let time = header.rsplit(' ').nth(1).and_then(|seconds| seconds.parse().ok());
        entries.push(ReflogEntry {
            from: entries.last().map(|previous| previous.to.clone()),
            to,
            time: time.unwrap_or_default(),
            reason: reason.to_owned(),
        });
    }
    entries
}

fn summarize(entries: Vec<ReflogEntry>) -> ReflogSummary {
    let mut summary = ReflogSummary::NothingCommitted { made_at: None };
    // These are the last commit that was made, and what rebases have made of it since.
    let mut versions_of_last_commit = Vec::new();
    for entry in entries {
        let new = entry.to.clone();
        let moved_from = entry.from.clone().filter(|old| *old != new);
        if entry.adds_work() {
            versions_of_last_commit = vec![new.clone()];
            summary = ReflogSummary::Committed { last: new, before_a_reset: None };
            continue;
        }

        let is_undo = entry.reason.starts_with("git-pcc: undo");
        let is_reset = entry.reason_starts_with_any(&["reset:", "branch: Reset", "checkout:"]);
        match &mut summary {
            ReflogSummary::Committed { before_a_reset, .. } => {
                if before_a_reset.is_none() && entry.ends_a_rebase() {
                    versions_of_last_commit.push(new);
                } else if is_undo && versions_of_last_commit.contains(&new) {
                    *before_a_reset = None;
                } else if is_undo || is_reset && before_a_reset.is_none() {
                    *before_a_reset = moved_from;
                }
            }
            // A session that has been brought back has lost its earlier reflog.
            ReflogSummary::NothingCommitted { .. } if is_undo && moved_from.is_none() => {
                summary = ReflogSummary::Committed { last: new, before_a_reset: None };
            }
            ReflogSummary::NothingCommitted { made_at }
                if entry.reason.starts_with("branch: Created") =>
            {
                *made_at = Some(new);
            }
            _ => {}
        }
    }
    summary
}
