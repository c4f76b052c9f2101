//! Turns the way that a program ended into a run's outcome.

use std::time::Duration;

use pcc_agent::stream::{self, Reader};
use pcc_core::error::Error;
use pcc_core::{Outcome, RunReport, units};
use pcc_sandbox::{Channel, Program};

use crate::Run;

const STATUS_TIMEOUT: Duration = Duration::from_secs(30);
const DENIED_HINT: &str = "nobody can answer an `ask` rule in an unattended run; change `permissions` or `hooks` in \
    the repository's .claude/settings.json, or attend the agent with `git pcc start --sandbox`";

pub enum Ending {
    /// With the reason, if it could not be started.
    Exited(i32, Option<String>),
    Lost(Error),
    Stopped(Outcome, Option<Error>),
}

impl Ending {
    pub fn out_of_time(limit: Duration) -> Self {
        let cause =
            Error::environment(format!("it reached its limit of {}", units::duration(limit)));
        Self::Stopped(Outcome::Timeout, Some(cause.hint("allow more time with --timeout")))
    }
}

/// What the agent says that it spent, without what its conversation had cost before.
pub fn reported_cost(reader: &Reader, earlier: f64) -> Option<f64> {
    reader.conclusion.as_ref()?.total_cost_usd.map(|total| (total - earlier).max(0.0))
}

impl Run {
    /// Fails a run whose agent was denied its edits, and did not change anything by other means either.
    pub(super) async fn judge_denied_edits(
        &self,
        report: &mut RunReport,
        agent: &Reader,
        channel: &Channel,
    ) {
        if report.outcome == Outcome::Success
            && let Some(denial) = agent.denied_edit()
            && self.is_unchanged(channel).await
        {
            report.outcome = Outcome::Failed;
            report.detail = Some(denial);
            report.hint = Some(DENIED_HINT.to_owned());
        }
    }

    /// Whether the workspace is clean and still at its first commit. False if git cannot say.
    async fn is_unchanged(&self, channel: &Channel) -> bool {
        let script = Program::of(["sh", "-c", "git status --porcelain && git rev-parse HEAD"]);
        let program = Program { cwd: self.layout.workspace.clone(), ..script };
        let start = format!("{}\n", self.manifest.report.start_commit);
        let answer = tokio::time::timeout(STATUS_TIMEOUT, channel.output(program, b"")).await;
        matches!(answer, Ok(Ok(finished)) if finished.stdout == start.as_bytes())
    }

    pub(super) async fn judge(
        &self,
        report: &mut RunReport,
        ending: Ending,
        agent: Option<&Reader>,
    ) {
        let is_cut_off = matches!(ending, Ending::Lost(_))
            && self.provider.as_remote().is_some_and(|it| it.trouble().is_some());
        (report.outcome, report.detail) = match ending {
            Ending::Stopped(outcome, cause) => {
                report.hint = cause.as_ref().and_then(|cause| cause.hint.clone());
                (outcome, cause.map(|cause| cause.message))
            }
            Ending::Lost(error) => {
                let cause =
                    self.provider.as_remote().and_then(|remote| remote.trouble()).unwrap_or(error);
                report.hint = cause.hint;
                (Outcome::Crashed, Some(cause.message))
            }
            Ending::Exited(status, problem) => {
                report.exit_code = Some(status);
                match (problem, status) {
                    (Some(problem), _) => {
                        report.hint = Some("the program must be in the sandbox; for a shell line, use -- sh -c 'LINE'".to_owned());
                        (
                            Outcome::Failed,
                            Some(format!("cannot start `{}`: {problem}", report.task)),
                        )
                    }
                    (None, _) if let Some(reader) = agent => {
                        let (outcome, detail) = stream::judge(status, reader);
                        if outcome == Outcome::Failed && reader.obstacle().is_some() {
                            report.hint = Some(DENIED_HINT.to_owned());
                        }
                        (outcome, detail)
                    }
                    (None, 0) => (Outcome::Success, None),
                    (None, _) => {
                        (Outcome::Failed, Some(format!("the command ended with status {status}")))
                    }
                }
            }
        };
        // A shell passes on the death of its child as this status too.
        let was_killed =
            report.outcome == Outcome::Crashed || report.exit_code == Some(128 + libc::SIGKILL);
        if was_killed && !is_cut_off && self.provider.ran_out_of_memory(&self.dir.id).await {
            report.outcome = Outcome::OutOfMemory;
            report.detail = Some(format!(
                "it passed its limit of {}",
                units::size(self.manifest.options.memory)
            ));
            report.hint = Some("allow more with --memory".to_owned());
        }
    }
}
