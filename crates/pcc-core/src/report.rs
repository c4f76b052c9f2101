//! Defines the report of a sandboxed run. It is both the `--json` output and the form in which the database stores a
//! run, so fields are only ever added, and a field that was added later has a default.

use serde::{Deserialize, Serialize};

use crate::branch::BranchName;
use crate::{ClaimConflict, Oid, RunId, SessionName};

/// How a run ended, or that it has not ended yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Running,
    Success,
    /// The command exited with an error, or the agent could not do its task.
    Failed,
    /// The agent used up the turns that it was allowed.
    MaxTurns,
    /// The model API refused the credential.
    AuthFailed,
    /// The model API returned another error.
    ApiError,
    /// The program ended abnormally, such as an agent that exits without a result.
    Crashed,
    OutOfMemory,
    DiskFull,
    /// The run reached its time limit.
    Timeout,
    /// The run was stopped because a budget was used up.
    OverBudget,
    Interrupted,
    Killed,
    /// The supervisor died, and the work was collected afterwards.
    Recovered,
    /// The work could not be brought back, and is still in the run's folder or its remote sandbox.
    ImportFailed,
}

impl Outcome {
    /// Returns the words that follow a run's name in a sentence, such as "timed out".
    pub fn description(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Success => "succeeded",
            Self::Failed => "failed",
            Self::MaxTurns => "reached its turn limit",
            Self::AuthFailed => "failed to authenticate",
            Self::ApiError => "failed at the model API",
            Self::Crashed => "crashed",
            Self::OutOfMemory => "ran out of memory",
            Self::DiskFull => "ran out of disk space",
            Self::Timeout => "timed out",
            Self::OverBudget => "ran out of budget",
            Self::Interrupted => "was interrupted",
            Self::Killed => "was killed",
            Self::Recovered => "was recovered",
            Self::ImportFailed => "could not be imported",
        }
    }
}

/// Something outside an agent's task that has cut its run short. The same conversation can go on afterwards.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Interruption {
    /// A subscription's allowance for some hours or days is used up.
    UsageLimit,
    /// The model API has asked for fewer requests, or is overloaded.
    RateLimit,
    /// The model API cannot be reached, or fails by its own fault.
    Outage,
    /// The account has no credit left.
    NoCredit,
    /// The agent has neither heard from its model nor run a tool for a long time.
    Stall,
}

impl Interruption {
    pub fn description(self) -> &'static str {
        match self {
            Self::UsageLimit => "the usage limit is reached",
            Self::RateLimit => "the model API limits the rate",
            Self::Outage => "the model API is not available",
            Self::NoCredit => "the account has no credit left",
            Self::Stall => "its agent stalled",
        }
    }

    /// Returns what an HTTP status of the model API means, unless the request itself is at fault.
    pub fn of_status(status: u16) -> Option<Self> {
        match status {
            402 => Some(Self::NoCredit),
            429 | 529 => Some(Self::RateLimit),
            408 | 500.. => Some(Self::Outage),
            _ => None,
        }
    }
}

/// Everything that is known of one run: what it was asked to do, how it ended, and where its work is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunReport {
    pub id: RunId,
    /// The session that the run belongs to.
    pub name: SessionName,
    /// The session's branch.
    pub branch: BranchName,
    /// The path of the session's worktree. It is absent after a dry run, which leaves no new session.
    pub worktree: Option<String>,
    /// The branch that the work is meant for.
    pub target: Option<String>,
    /// The name of the sandbox provider.
    pub provider: String,
    /// The start of the prompt or the command.
    pub task: String,
    pub dry_run: bool,
    pub outcome: Outcome,
    /// The exit code of the agent or the command, if it is known.
    pub exit_code: Option<i32>,
    /// What the model's responses cost, in US dollars, if that is known.
    pub cost_usd: Option<f64>,
    pub started_at: jiff::Timestamp,
    pub duration_ms: u64,
    /// Why the run did not succeed.
    pub detail: Option<String>,
    /// What the user can do about that.
    pub hint: Option<String>,
    /// Whether `sandbox resume` has a conversation to continue.
    pub resumable: bool,
    /// The commit that the sandbox started from.
    pub start_commit: Oid,
    /// The commit that the work ends at, once it has been imported.
    pub end_commit: Option<Oid>,
    /// The branch that has the work, when the session's own could not safely be moved.
    pub parked_on: Option<BranchName>,
    /// How many commits the run made. `commits` may list fewer.
    pub commit_count: usize,
    /// The newest commits, oldest first.
    pub commits: Vec<CommitSummary>,
    pub diffstat: DiffStat,
    /// The changed files that the user should read before using the work on the host.
    pub flagged: Vec<FlaggedFile>,
    /// The target's tests that the session's work deletes or changes.
    #[serde(default)]
    pub changed_tests: Vec<ChangedTest>,
    /// The work that is not on the session's branch, and has a ref of its own.
    pub kept: Vec<KeptRef>,
    /// The files that the run wrote and did not commit.
    #[serde(default)]
    pub kept_files: Option<KeptFiles>,
    /// The connections that the network policy refused.
    pub refused_hosts: Vec<RefusedConnection>,
    /// Other sessions' claims on what the run changed.
    #[serde(default)]
    pub violations: Vec<ClaimConflict>,
    /// The name of the agent. It is absent for a run of a plain command.
    pub agent: Option<String>,
    /// The id that all runs of one git-pcc command share.
    pub batch: Option<RunId>,
    /// What the provider charges for the sandbox, in US dollars.
    pub sandbox_cost_usd: Option<f64>,
    /// Whether the run failed because the model API told it to wait.
    #[serde(default)]
    pub rate_limited: bool,
    /// What cut the run short, if that had nothing to do with its task.
    #[serde(default)]
    pub interruption: Option<Interruption>,
    /// When the model API has said that it will take requests again.
    #[serde(default)]
    pub retry_at: Option<jiff::Timestamp>,
    /// The question on which an unattended agent ended.
    #[serde(default)]
    pub question: Option<String>,
    /// The last that an unattended agent said.
    #[serde(default)]
    pub closing_words: Option<String>,
    /// The user's messages that had not reached the agent when the run ended.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub undelivered_messages: Vec<String>,
    /// The name of the sandbox's template.
    pub template: Option<String>,
    /// How the template's set-up went.
    pub setup: Option<SetupReport>,
    /// Where each secret that entered the sandbox was read from.
    #[serde(default)]
    pub secrets: Vec<String>,
    /// The secrets that were found in the run's work.
    #[serde(default)]
    pub leaks: Vec<Leak>,
    /// The last check of the run's work.
    pub check: Option<CheckResult>,
    /// Why this provider was chosen. It is absent if the user named the provider.
    #[serde(default)]
    pub provider_reason: Option<String>,
    /// Whether the run goes on without a supervising process on the host.
    #[serde(default)]
    pub walk_away: bool,
    /// When the run's sandbox will be deleted, with any work that has not been collected.
    #[serde(default)]
    pub collect_by: Option<jiff::Timestamp>,
    /// Whether the run is a repair, which starts on its target's newest commit and changes nothing if it fails.
    #[serde(default)]
    pub repair: bool,
}

impl RunReport {
    /// What `task` says for a run that the user attends, which has no prompt.
    pub const INTERACTIVE_TASK: &str = "(interactive)";

    pub fn is_interactive(&self) -> bool {
        self.task == Self::INTERACTIVE_TASK
    }

    /// Whether this is a repair that has left its session as it was.
    pub fn is_failed_repair(&self) -> bool {
        self.repair && self.end_commit.as_ref().is_none_or(|end| *end == self.start_commit)
    }

    /// Whether an agent ran for a prompt of the user's, and not to repair or redo earlier work.
    pub fn is_for_a_task(&self) -> bool {
        self.agent.is_some() && !self.repair
    }

    /// Returns the session's branch, or the one that the work was put on in its place.
    pub fn branch_with_the_work(&self) -> &BranchName {
        self.parked_on.as_ref().unwrap_or(&self.branch)
    }

    /// Whether nothing has gone wrong: the run is still going or has succeeded, and its work was not put on another
    /// branch.
    pub fn is_ok_so_far(&self) -> bool {
        matches!(self.outcome, Outcome::Success | Outcome::Running) && self.parked_on.is_none()
    }
}

/// A commit as a report lists it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CommitSummary {
    pub id: Oid,
    pub subject: String,
}

/// The totals of a diff, as `git diff --shortstat` gives them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DiffStat {
    pub files: usize,
    pub insertions: u64,
    pub deletions: u64,
}

/// A changed file that tools on the host may act on, and which the user should read first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FlaggedFile {
    pub path: String,
    pub reason: String,
}

/// A file of existing tests that a piece of work has deleted, or has changed other than by adding to it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChangedTest {
    pub path: String,
    pub change: TestChange,
}

/// What a piece of work has done to a file of existing tests.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TestChange {
    Changed,
    Deleted,
}

/// Work that is not on the session's branch, and the ref that holds it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KeptRef {
    /// What the work is, in words for the user.
    pub what: String,
    /// The full name of the ref.
    pub reference: String,
    /// The submodule or nested repository that the work is from, by its path in the workspace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub folder: Option<String>,
}

impl KeptRef {
    pub fn new(what: impl Into<String>, reference: String) -> Self {
        Self { what: what.into(), reference, folder: None }
    }
}

/// The files that a run wrote and that are in none of its commits, such as ignored ones. `sandbox download` has them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct KeptFiles {
    pub count: usize,
    pub bytes: u64,
    /// The first hundred paths, beginning with those that lie least deep.
    pub paths: Vec<String>,
}

/// A connection that the network policy refused.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RefusedConnection {
    pub host: String,
    pub port: u16,
    pub reason: String,
    /// The flags that would allow the connection.
    pub allow_with: String,
}

/// How a template's set-up went.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SetupReport {
    pub duration_ms: u64,
    /// Whether the result of an earlier set-up was reused.
    pub cached: bool,
}

/// A secret that was found in a run's work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Leak {
    /// The secret's name. Its value is never stored.
    pub secret: String,
    /// The file or the commit in which it was found.
    pub place: String,
    /// The git object that holds the secret. It is absent where the work could not be searched.
    pub object: Option<Oid>,
}

/// The result of running one check command on a commit, in a sandbox.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckResult {
    pub command: String,
    pub commit: Oid,
    pub passed: bool,
    /// The command's exit code, if it failed by exiting with one.
    #[serde(default)]
    pub exit_code: Option<i32>,
    /// Why the check did not pass.
    pub detail: Option<String>,
    pub duration_ms: u64,
    /// The end of what the command printed, if it did not pass.
    pub output: String,
    /// Whether the command was not run again, because it had judged the same files in the same environment.
    #[serde(default)]
    pub reused: bool,
    /// How many runs of the command have failed on these files, this one included.
    #[serde(default)]
    pub failures: u32,
    /// Whether the command never started, since its sandbox could not be set up.
    #[serde(default)]
    pub failed_in_setup: bool,
}

impl CheckResult {
    /// Whether the shell could not find or execute a program of the command.
    pub fn could_not_run(&self) -> bool {
        matches!(self.exit_code, Some(126 | 127))
    }

    /// Whether the command has both failed and passed on the same files.
    pub fn is_flaky(&self) -> bool {
        self.passed && self.failures > 0
    }
}
