//! Turns the way that a program ended into a run's outcome.

use std::time::Duration;

use pcc_agent::question;
use pcc_agent::stream::{self, OutputReader};
use pcc_core::error::Error;
use pcc_core::{Interruption, Outcome, RunReport, units};
use pcc_sandbox::{Channel, Program};

use crate::events::EventSink;
use crate::provision::probe::{COMMAND_NOT_FOUND, MISSING_COMMAND_HINT};
use crate::run::Run;

const STATUS_TIMEOUT: Duration = Duration::from_secs(30);
const DENIED_HINT: &str = "nobody can answer an `ask` rule in an unattended run; change `permissions` or `hooks` in \
    the repository's .claude/settings.json, or attend the agent with `git pcc start --sandbox`";

/// How a program came to its end.
pub enum Ending {
    Exited {
        status: i32,
        /// The reason, if the program could not be started at all.
        spawn_error: Option<String>,
    },
    /// The sandbox, or the channel to it, failed.
    Lost(Error),
    /// git-pcc stopped the program, with this outcome and perhaps a cause to show.
    Stopped(Outcome, Option<Error>),
    /// git-pcc stopped an agent that had given no sign of life for this long.
    Stalled(Duration),
}

impl Ending {
    pub fn timed_out(limit: Duration) -> Self {
        let cause = Error::environment(format!(
            "it reached its limit of {}",
            units::format_duration(limit)
        ));
        Self::Stopped(Outcome::Timeout, Some(cause.hint("allow more time with --timeout")))
    }
}

/// What the agent says that it spent, without what its conversation had cost before.
pub fn reported_cost(reader: &OutputReader, earlier_cost: f64) -> Option<f64> {
    let total = reader.last_result.as_ref()?.total_cost_usd?;
    Some((total - earlier_cost).max(0.0))
}

/// Adds the last words of an unattended agent to a report that has its outcome, and any question that it has left open.
pub fn record_closing_words(
    report: &mut RunReport,
    agent_events: Option<&OutputReader>,
    events: &EventSink,
) {
    if report.agent.is_none() || report.is_interactive() {
        return;
    }
    let words = events.closing_words();
    if report.outcome == Outcome::Success {
        let asked_earlier = agent_events.and_then(|reader| reader.question.clone());
        report.question = asked_earlier.or_else(|| question::find(&words));
    }

    let mut all_words =
        agent_events.map(|reader| reader.earlier_closing_words.clone()).unwrap_or_default();
    if !words.trim().is_empty() {
        all_words.push(words.trim().to_owned());
    }
    all_words.dedup();
    if !all_words.is_empty() {
        report.closing_words = Some(all_words.join("\n\n"));
    }
}

impl Run {
    /// Sets the report's outcome, detail and hint from the way that the program ended.
    pub(crate) async fn record_outcome(
        &self,
        report: &mut RunReport,
        ending: Ending,
        agent_events: Option<&OutputReader>,
    ) {
        let mut is_unreachable = false;
        match ending {
            Ending::Stopped(outcome, cause) => {
                report.outcome = outcome;
                report.hint = cause.as_ref().and_then(|cause| cause.hint.clone());
                report.detail = cause.map(|cause| cause.message);
            }
            Ending::Stalled(silence) => {
                let silence = units::format_duration(silence);
                report.outcome = Outcome::Timeout;
                report.interruption = Some(Interruption::Stall);
                report.detail =
                    Some(format!("it gave no sign of life for {silence}, and ran no tool"));
                report.hint = Some("allow more time with pcc.agent.stallTimeout".to_owned());
            }
            Ending::Lost(error) => {
                let connection_error = self.provider.connection_error();
                is_unreachable = connection_error.is_some();
                let cause = connection_error.unwrap_or(error);
                report.outcome = Outcome::Crashed;
                report.detail = Some(cause.message);
                report.hint = cause.hint;
            }
            Ending::Exited { status, spawn_error } => {
                record_exit(report, status, spawn_error, agent_events)
            }
        }

        // A shell passes on the death of its child as this status too.
        let was_killed =
            report.outcome == Outcome::Crashed || report.exit_code == Some(128 + libc::SIGKILL);
        if was_killed && !is_unreachable && self.provider.ran_out_of_memory(self.id()).await {
            report.outcome = Outcome::OutOfMemory;
            report.detail = Some(format!(
                "it exceeded its limit of {}",
                units::format_size(self.manifest.options.memory)
            ));
            report.hint = Some("allow more with --memory".to_owned());
        }
    }

    /// Fails a run whose agent was denied its edits, and did not change anything by other means either.
    pub(crate) async fn fail_if_edits_were_denied(
        &self,
        report: &mut RunReport,
        agent_events: &OutputReader,
        channel: &Channel,
    ) {
        if report.outcome == Outcome::Success
            && let Some(denial) = agent_events.denied_edit()
            && self.is_workspace_unchanged(channel).await
        {
            report.outcome = Outcome::Failed;
            report.detail = Some(denial);
            report.hint = Some(DENIED_HINT.to_owned());
        }
    }

    /// Whether the workspace is clean and still at its first commit. It is false if git cannot say.
    async fn is_workspace_unchanged(&self, channel: &Channel) -> bool {
        let script = Program::of(["sh", "-c", "git status --porcelain && git rev-parse HEAD"]);
        let program = Program { cwd: self.layout.workspace.clone(), ..script };
        let start = format!("{}\n", self.manifest.report.start_commit);
        let answer = tokio::time::timeout(STATUS_TIMEOUT, channel.output(program, b"")).await;
        matches!(answer, Ok(Ok(finished)) if finished.stdout == start.as_bytes())
    }
}

fn record_exit(
    report: &mut RunReport,
    status: i32,
    spawn_error: Option<String>,
    agent_events: Option<&OutputReader>,
) {
    report.exit_code = Some(status);
    if let Some(problem) = spawn_error {
        report.outcome = Outcome::Failed;
        report.detail = Some(format!("cannot start `{}`: {problem}", report.task));
        report.hint = Some(
            "the program must be in the sandbox, where `git pcc init` puts the project's tools; for a shell line, use -- sh -c 'LINE'".to_owned(),
        );
    } else if let Some(reader) = agent_events {
        (report.outcome, report.detail) = stream::outcome_of(status, reader);
        if report.outcome == Outcome::Failed && reader.blocking_denial().is_some() {
            report.hint = Some(DENIED_HINT.to_owned());
        }
    } else if status == 0 {
        report.outcome = Outcome::Success;
        report.detail = None;
    } else {
        report.outcome = Outcome::Failed;
        report.detail = Some(format!("the command ended with status {status}"));
        if status == COMMAND_NOT_FOUND {
            report.hint = Some(MISSING_COMMAND_HINT.to_owned());
        }
    }
}
