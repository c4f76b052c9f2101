//! What a landing is asked to do, and what came of each session.

use pcc_core::{BranchName, ChangedTest, CheckResult, Oid, RunReport, SessionName};
use pcc_repo::coordination::forecast::Break;
use pcc_repo::integration::rebase::resolutions::ResolvedFile;
use pcc_repo::integration::rebase::{Conflict, SessionReport};
use pcc_repo::repairs::{RepairHistory, RepairSubject};
use pcc_repo::state::blocked::{Blocked, Refusal};
use serde::Serialize;

/// How a session's commits are combined with its target.
#[derive(Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    #[default]
    Rebase,
    Squash,
    Merge,
}

#[derive(Default)]
pub struct Request {
    /// The sessions to land. Without any, and without `all`, the current session lands.
    pub names: Vec<String>,
    pub all: bool,
    pub method: Method,
    /// A local branch to land on, in place of each session's target.
    pub onto: Option<BranchName>,
    pub dry_run: bool,
    /// Accepts files from a sandbox that tools on the host obey.
    pub trust: bool,
    /// Runs none of the user's git hooks that could refuse a commit.
    pub skips_hooks: bool,
    /// Runs no check, and lands what would be stopped for the lack of one.
    pub skips_checks: bool,
    /// Fetches each target's upstream first, and pushes each landing to it.
    pub push: bool,
    /// The message of the one commit that is made for the session.
    pub message: Option<String>,
    /// Whether the backlog has chosen the sessions, and not the user. They then meet every gate that `all` has.
    pub is_for_backlog: bool,
}

impl Request {
    /// Whether the sessions are landed without the user having looked at each.
    pub(super) fn is_unattended(&self) -> bool {
        self.all || self.is_for_backlog
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Landed,
    WouldLand,
    /// Its target has all of its commits.
    NothingToLand,
    /// Another attempt at its task has landed.
    Superseded,
    Conflict,
    CheckFailed,
    /// It was not tried, or not to the end. [`Item::blocked`] says why.
    Skipped,
}

/// What came of one session.
#[derive(Serialize)]
pub struct Item {
    pub name: SessionName,
    pub target: Option<BranchName>,
    pub outcome: Outcome,
    /// Why it did not land, in words.
    pub reason: Option<String>,
    /// Why it was skipped, for a program.
    pub blocked: Option<Blocked>,
    /// How its commits were combined with the target. A rebase that would change the result gives way to a merge.
    pub method: Option<Method>,
    /// How many commits the target gains.
    pub commits: usize,
    /// The target's commit after this landing.
    pub commit: Option<Oid>,
    /// The files whose conflicts were resolved, and by what.
    pub resolved: Vec<ResolvedFile>,
    pub conflicts: Vec<Conflict>,
    /// What the forecast says would not work, if that stopped it for the lack of a check.
    pub breaks: Vec<Break>,
    /// The target's tests that it deletes or changes.
    pub changed_tests: Vec<ChangedTest>,
    /// The commands that the target must pass with its work.
    pub check_commands: Vec<String>,
    /// The result that decided: that of the command which failed, or else that of the last one.
    pub check: Option<CheckResult>,
    /// The result of each of its commands. In a batch, a command runs on the last session that it applies to.
    pub checks: Vec<CheckResult>,
    /// Whether `--fix` gave it to an agent, and that agent's last run if it was in a sandbox.
    pub sent_back: bool,
    pub fix: Option<RunReport>,
    /// How many times its agent ran, to repair it or to do its task again.
    pub repairs: usize,
    #[serde(skip)]
    pub repair_history: RepairHistory,
    /// The run that would repair it, which a landing for the backlog leaves to its caller.
    #[serde(skip)]
    pub planned_repair: Option<Box<PlannedRepair>>,
}

/// A run that would repair a session, or do its task again.
#[derive(Clone)]
pub struct PlannedRepair {
    pub request: pcc_run::Request,
    pub subject: RepairSubject,
    /// The session's commit for which it was planned.
    pub tip: Oid,
    pub target: BranchName,
}

/// What a landing tells its caller while it works.
pub enum Progress<'a> {
    FastForwarded(&'a Synced),
    /// A session's outcome is final. This comes once for each session.
    Ended(&'a Item),
    /// Checks are running. This comes every second, until `CheckEnded`.
    Checking {
        ended: usize,
        total: usize,
        running: usize,
    },
    CheckEnded,
}

#[derive(Default, Serialize)]
pub struct Report {
    pub dry_run: bool,
    pub method: Method,
    /// The sessions, in the order in which they were first tried.
    pub sessions: Vec<Item>,
    /// How many times a check ran on a commit. A verdict that was reused does not count.
    pub checks_run: usize,
    /// The commands that both failed and passed on the same files.
    pub flaky_checks: Vec<String>,
    /// The targets that fail a check without any session, and so have kept sessions from landing.
    pub red_targets: Vec<RedTarget>,
    /// Worktrees that `--all` passed over, because git-pcc did not make them and no agent was seen in them.
    pub left_out: Vec<SessionName>,
    /// Targets that were brought up to their upstream before anything landed on them.
    pub fast_forwarded: Vec<Synced>,
    /// Targets that were pushed to their upstream.
    pub pushed: Vec<Synced>,
    /// Why `--push` could not push a target that had no session to land.
    pub push_error: Option<String>,
    /// Other attempts, which `undo` brings back.
    pub archived: Vec<SessionName>,
    pub rebased: Vec<SessionReport>,
    /// The number that `git pcc undo` takes.
    pub operation: Option<u64>,
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct RedTarget {
    pub branch: BranchName,
    pub check: CheckResult,
}

/// A target and its upstream, which were brought to the same commit.
#[derive(Serialize)]
pub struct Synced {
    pub branch: BranchName,
    pub upstream: String,
    pub commit: Oid,
}

impl Item {
    pub(super) fn waiting(name: SessionName) -> Self {
        Self {
            name,
            target: None,
            outcome: Outcome::Skipped,
            reason: Some("the landing was interrupted before its turn".to_owned()),
            blocked: Some(Blocked::Interrupted),
            method: None,
            commits: 0,
            commit: None,
            resolved: Vec::new(),
            conflicts: Vec::new(),
            breaks: Vec::new(),
            changed_tests: Vec::new(),
            check_commands: Vec::new(),
            check: None,
            checks: Vec::new(),
            sent_back: false,
            fix: None,
            repairs: 0,
            repair_history: RepairHistory::default(),
            planned_repair: None,
        }
    }

    /// Forgets the last try, and keeps only what `--fix` has done.
    pub(super) fn reset(&mut self) {
        *self = Self {
            sent_back: self.sent_back,
            fix: self.fix.take(),
            repairs: self.repairs,
            repair_history: std::mem::take(&mut self.repair_history),
            ..Self::waiting(self.name.clone())
        };
    }

    /// Copies what its agent has done from its history to the fields that are reported.
    pub(super) fn show_repair_history(&mut self) {
        self.repairs = self.repair_history.count;
        self.fix = self.repair_history.last_run.as_deref().cloned();
        self.sent_back |= self.repairs > 0;
    }

    /// Whether it has yet to be tried.
    pub(super) fn is_waiting(&self) -> bool {
        self.blocked == Some(Blocked::Interrupted)
    }

    /// Whether it was to land and did not.
    pub fn has_failed(&self) -> bool {
        self.is_fixable() || self.outcome == Outcome::Skipped
    }

    /// Whether its agent could make it land, by resolving a conflict or by making the check pass.
    pub fn is_fixable(&self) -> bool {
        matches!(self.outcome, Outcome::Conflict | Outcome::CheckFailed)
    }

    pub(super) fn end(&mut self, outcome: Outcome, reason: Option<String>) {
        self.outcome = outcome;
        self.reason = reason;
        self.blocked = None;
    }

    pub(super) fn skip(&mut self, blocked: Blocked, reason: String) {
        self.end(Outcome::Skipped, Some(reason));
        self.blocked = Some(blocked);
    }

    pub(super) fn refuse(&mut self, refusal: &Refusal) {
        self.skip(refusal.blocked, refusal.error.with_next_step());
    }

    /// Notes that another attempt at its task has landed, and keeps the reason why this one did not.
    pub(super) fn supersede(&mut self, winner: &SessionName) {
        let mut text = format!("{winner} takes its place");
        if self.has_failed()
            && !self.is_waiting()
            && let Some(reason) = &self.reason
        {
            text += &format!(", after this one did not land: {reason}");
        }
        self.end(Outcome::Superseded, Some(text));
    }
}

impl Report {
    pub fn is_good(&self) -> bool {
        self.push_error.is_none() && !self.sessions.iter().any(Item::has_failed)
    }

    pub(super) fn note_red_target(&mut self, branch: &BranchName, failure: &CheckResult) {
        self.red_targets.retain(|red| red.branch != *branch);
        self.red_targets.push(RedTarget { branch: branch.clone(), check: failure.clone() });
    }

    pub(super) fn warn_once(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }
}
