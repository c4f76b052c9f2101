//! Keeps track of an agent's repairs of one session: how many it has had, and what they have taken out or replaced, so
//! that the user hears of it. It also puts the branch back after a redo that did not land.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use pcc_core::error::{Error, Result};
use pcc_core::{Oid, Outcome, RunReport, SessionName, StoredPath, lossy_path};
use serde::{Deserialize, Serialize};

use crate::integration::dropped_changes::{Loss, Sides};
use crate::integration::rebase::resolutions::{Resolutions, Tier};
use crate::project::Project;
use crate::{oplog, undo};

/// How many times an agent repairs a session, before it is told to do its task again.
pub const MAX_REPAIRS: usize = 2;

/// The repairs of one session so far. The backlog stores it, so fields are only ever added.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RepairHistory {
    /// How many times the agent has run, to repair the session or to do its task again.
    pub count: usize,
    pub last_run: Option<Box<RunReport>>,
    /// The conflicted files that the agent has been given.
    pub files: Resolutions,
    /// The files that were changed by commits which the agent did not make for a task, and which a redo must keep.
    pub files_of_others: Option<Vec<StoredPath>>,
    /// The repairs that have reached the branch, oldest first.
    rewrites: Vec<Rewrite>,
}

/// What one repair is given to bring together.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RepairSubject {
    /// The commit with the files from which the session's own work starts.
    pub base: Oid,
    /// The target's commit.
    pub onto: Oid,
    pub conflicted_paths: Vec<String>,
}

/// What has come of one repair.
pub enum RepairResult {
    /// The branch has the repaired work.
    Accepted,
    /// The agent came to nothing, for this reason, and may try again.
    NotAccepted(String),
    /// Another run would not help, for this reason.
    Abandoned(String),
}

/// A run that has replaced a session's commits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Rewrite {
    /// The number under which the operation log has the session as it was before.
    operation: u64,
    /// The files in which some of the session's changes are gone.
    of_session: Vec<String>,
    /// The files in which it has replaced something that the target had added.
    of_target: Vec<String>,
}

impl RepairHistory {
    pub fn is_redo_next(&self) -> bool {
        self.count == MAX_REPAIRS
    }

    /// Whether the agent has had all its repairs and its redo.
    pub fn is_used_up(&self) -> bool {
        self.count > MAX_REPAIRS
    }

    /// Counts a repair that has ended. `warn` is told if its result cannot be examined.
    pub fn record(
        &mut self,
        project: &Project,
        subject: &RepairSubject,
        run: &RunReport,
        warn: impl FnOnce(String),
    ) -> RepairResult {
        let tier = if self.is_redo_next() { Tier::Redone } else { Tier::Repaired };
        self.count += 1;
        self.last_run = Some(Box::new(run.clone()));

        if let Some(side_branch) = &run.parked_on {
            return RepairResult::Abandoned(format!(
                "{}; the repair is on the branch {side_branch}, or put the worktree in order and try again",
                run.detail.as_deref().unwrap_or_default()
            ));
        }
        // A run that was recovered after a kill reaches the branch only if it had finished its repair.
        let has_finished = run.is_ok_so_far() || run.outcome == Outcome::Recovered;
        if has_finished && !run.is_failed_repair() {
            for path in &subject.conflicted_paths {
                self.files.add(Path::new(path), tier);
            }
            match Rewrite::of(project, subject, run) {
                Ok(rewrite) => self.rewrites.push(rewrite),
                Err(error) => {
                    warn(format!(
                        "cannot tell what the repair of {} has taken out: {error}",
                        run.name
                    ));
                }
            }
            RepairResult::Accepted
        } else if is_worth_another_run(run) {
            RepairResult::NotAccepted(cause_of_failure(run))
        } else {
            RepairResult::Abandoned(format!("its agent {}", run.outcome.description()))
        }
    }

    /// Gives up after a redo that has not landed either, and returns the words for the user. That redo is worth less
    /// than the work which it replaced, so the branch gets that work back.
    pub fn give_up(&mut self, project: &Project) -> String {
        let mut text =
            "Its agent could neither repair it nor do its task again, so it needs you.".to_owned();
        match (&self.last_run, self.rewrites.last()) {
            (Some(run), _) if !run.is_ok_so_far() => {
                text += &format!("\nThe last run was not accepted: {}", cause_of_failure(run));
            }
            (Some(_), Some(redo)) => match redo.take_back(project) {
                Ok(taken_back) => {
                    text += &format!(" {taken_back}");
                    self.rewrites.pop();
                }
                Err(error) => text += &format!(" Its branch keeps the new attempt: {error}"),
            },
            _ => {}
        }
        text
    }

    /// Returns the warnings that name what the repaired branch no longer has.
    pub fn warnings(&self, name: &SessionName, target: &str) -> Vec<String> {
        let mut warnings = Vec::new();
        for Rewrite { operation, of_session, of_target } in &self.rewrites {
            if !of_session.is_empty() {
                warnings.push(format!(
                    "the agent of {name} has replaced or taken out the session's earlier changes to {}; \
                     `git pcc show {operation} FILE` prints a file as it was",
                    of_session.join(", "),
                ));
            }
            if !of_target.is_empty() {
                warnings.push(format!(
                    "the agent of {name} has replaced changes that {target} had made to {}",
                    of_target.join(", ")
                ));
            }
        }
        warnings
    }
}

impl Rewrite {
    /// Examines a run whose work has reached the branch.
    fn of(project: &Project, subject: &RepairSubject, run: &RunReport) -> Result<Self> {
        let entries = oplog::entries(project, Some(&run.name))?;
        let entry = entries.iter().rfind(|entry| entry.record.new_head == run.end_commit);
        let Some((entry, result)) = entry.zip(run.end_commit.as_ref()) else {
            return Err(Error::environment("the log does not have its repair"));
        };

        let RepairSubject { base, onto, .. } = subject;
        let sides = Sides { repo: &project.repo, base, target: onto, session: &run.start_commit };
        let paths =
            |losses: BTreeMap<PathBuf, Loss>| losses.keys().map(|path| lossy_path(path)).collect();
        Ok(Self {
            operation: entry.number,
            of_session: paths(sides.losses_of_session(result)?),
            of_target: paths(sides.losses_of_target(result)?),
        })
    }

    /// Gives the session its earlier commits back, and returns the words for that.
    fn take_back(&self, project: &Project) -> Result<String> {
        let request =
            undo::Request { number: Some(self.operation), keeps_later_work: true, dry_run: false };
        let report = undo::undo(project, &request)?;
        let mut text = "Its branch has its earlier work again".to_owned();
        if let Some(operation) = report.operation {
            text += &format!("; `git pcc undo {operation}` gives it the new attempt instead");
        }
        Ok(text + ".")
    }
}

/// Returns the last thing that went wrong in a run.
pub fn cause_of_failure(run: &RunReport) -> String {
    let lines = run.detail.iter().flat_map(|detail| detail.lines());
    let cause = lines.take_while(|line| !line.starts_with(run.branch.as_str())).last();
    cause.map_or_else(|| format!("it {}", run.outcome.description()), str::to_owned)
}

/// Whether a run came to nothing because of the agent itself, and not because of a key, a budget or the user.
fn is_worth_another_run(run: &RunReport) -> bool {
    use Outcome::{Crashed, Failed, MaxTurns, OutOfMemory, Success, Timeout};
    matches!(run.outcome, Success | Failed | MaxTurns | Crashed | OutOfMemory | Timeout)
}
