//! What a run came to. This is the `--json` form and the stored form, so fields are only ever added.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::{Clash, Oid, RunId, SessionName};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Running,
    Success,
    Failed,
    MaxTurns,
    AuthFailed,
    ApiError,
    Crashed,
    OutOfMemory,
    DiskFull,
    Timeout,
    OverBudget,
    Interrupted,
    Killed,
    /// The supervisor died, and the work was collected afterwards.
    Recovered,
    /// The work could not be brought back, and is still in the run's folder or its remote sandbox.
    ImportFailed,
}

impl Outcome {
    pub fn words(self) -> &'static str {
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunReport {
    pub id: RunId,
    pub name: SessionName,
    pub branch: String,
    /// Absent after a dry run, which leaves no new session.
    pub worktree: Option<String>,
    pub target: Option<String>,
    pub provider: String,
    /// The start of the prompt or the command.
    pub task: String,
    pub dry_run: bool,
    pub outcome: Outcome,
    pub exit_code: Option<i32>,
    pub cost_usd: Option<f64>,
    pub started_at: jiff::Timestamp,
    pub duration_ms: u64,
    /// Why it did not succeed, and what to do about that.
    pub detail: Option<String>,
    pub hint: Option<String>,
    /// Whether `sandbox resume` has a conversation to continue.
    pub resumable: bool,
    pub start_commit: Oid,
    pub end_commit: Option<Oid>,
    /// The branch that has the work, when the session's own could not safely be moved.
    pub parked_on: Option<String>,
    pub commit_count: usize,
    /// The newest commits, oldest first.
    pub commits: Vec<Commit>,
    pub diffstat: DiffStat,
    pub flagged: Vec<Flagged>,
    /// The target's tests that the session's work deletes or changes.
    #[serde(default)]
    pub changed_tests: Vec<ChangedTest>,
    pub kept: Vec<Kept>,
    #[serde(default)]
    pub kept_files: Option<KeptFiles>,
    pub refused_hosts: Vec<Refused>,
    /// Other sessions' claims on what it changed.
    #[serde(default)]
    pub violations: Vec<Clash>,
    /// Absent for a command.
    pub agent: Option<String>,
    /// The same for all runs of one command.
    pub batch: Option<RunId>,
    /// What the provider charges. `cost_usd` is the model's.
    pub sandbox_cost_usd: Option<f64>,
    /// Whether it failed because the model API told it to wait.
    #[serde(default)]
    pub rate_limited: bool,
    pub template: Option<String>,
    pub setup: Option<Setup>,
    /// Where each secret that entered the sandbox was read from.
    #[serde(default)]
    pub secrets: Vec<String>,
    #[serde(default)]
    pub leaks: Vec<Leak>,
    /// The last check of its work.
    pub check: Option<Check>,
    /// Why it has this provider, unless the user named it.
    #[serde(default)]
    pub provider_reason: Option<String>,
    /// Whether it needs no supervisor.
    #[serde(default)]
    pub walk_away: bool,
    /// When its sandbox is deleted, with any work that has not been collected.
    #[serde(default)]
    pub collect_by: Option<jiff::Timestamp>,
}

impl RunReport {
    pub fn branch_with_the_work(&self) -> &str {
        self.parked_on.as_ref().unwrap_or(&self.branch)
    }

    pub fn is_good(&self) -> bool {
        matches!(self.outcome, Outcome::Success | Outcome::Running) && self.parked_on.is_none()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Commit {
    pub id: Oid,
    pub subject: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DiffStat {
    pub files: usize,
    pub insertions: u64,
    pub deletions: u64,
}

/// A changed file that tools on the host may act on, and which the user should read first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Flagged {
    pub path: String,
    pub reason: String,
}

/// A file with existing tests that a piece of work has done more to than add to them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChangedTest {
    pub path: String,
    pub change: TestChange,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TestChange {
    Changed,
    Deleted,
}

/// Work that is not on the session's branch, and the ref that holds it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Kept {
    pub what: String,
    pub reference: String,
    /// The submodule or nested repository that it is from, by its path in the workspace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub folder: Option<String>,
}

impl Kept {
    pub fn new(what: impl Into<String>, reference: String) -> Self {
        Self { what: what.into(), reference, folder: None }
    }
}

/// The files that a run wrote and that are in none of its commits, such as ignored ones. `sandbox download` has them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct KeptFiles {
    pub count: usize,
    pub bytes: u64,
    /// The first hundred, beginning with those that lie least deep.
    pub paths: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Refused {
    pub host: String,
    pub port: u16,
    pub reason: String,
    /// The flag that would allow it.
    pub allow_with: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Setup {
    pub duration_ms: u64,
    pub cached: bool,
}

/// A secret in a run's work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Leak {
    pub secret: String,
    /// A file, or a commit.
    pub place: String,
    /// Absent where the work could not be searched.
    pub object: Option<Oid>,
}

/// What a command made of a commit, in a sandbox.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Check {
    pub command: String,
    pub commit: Oid,
    pub passed: bool,
    /// Why it did not pass.
    pub detail: Option<String>,
    pub duration_ms: u64,
    /// The end of what it printed, if it did not pass.
    pub output: String,
    /// Whether the command was not run again, because it had passed the same tree in the same environment.
    #[serde(default)]
    pub reused: bool,
}

/// JSON has no way to hold a path that is not UTF-8, so such bytes become U+FFFD.
pub fn lossy_path(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}
