//! Runs the agent or the command, shows what it does, checkpoints its work, and decides when and how it ended.

mod agent_rpc;
mod input;
mod limits;
mod outcome;

use std::convert::Infallible;
use std::time::Duration;

use pcc_agent::credential::ModelAccess;
use pcc_agent::stream::{OutputReader, Turns};
use pcc_core::error::{Error, OrLog};
use pcc_core::process::without_blocking;
use pcc_core::{Interruption, Outcome, RunReport, units};
use pcc_sandbox::Running;
use tokio::sync::{SetOnce, mpsc, watch};
use tokio::time::{sleep, timeout};

use crate::console::signals::{Interrupts, decline_to_suspend};
use crate::console::terminal;
use crate::events::EventSink;
use crate::events::output::{show_all, truncated_stdout_error};
use crate::export::CheckpointSchedule;
use crate::prepare::Prepared;
use crate::prepare::program::program;
use crate::provision::ProvisionedSandbox;
use crate::run::{Run, SandboxCostMeter};

pub use outcome::{Ending, record_closing_words, reported_cost};

/// How long the agent gets to report its cost after an interrupt, for which it needs well under a second.
const STOP_GRACE: Duration = Duration::from_secs(3);
/// How long the guest gets to kill what the program left running.
const SWEEP_TIMEOUT: Duration = Duration::from_secs(10);
/// How long Claude Code may stay after its answer for commands that it left in the background.
const BACKGROUND_GRACE: Duration = Duration::from_secs(10);
/// How long the rest of an ended command's stdout may take to arrive, if it is to be passed on exactly.
const STDOUT_GRACE: Duration = Duration::from_secs(60);
/// How long saving the work waits for a busy ledger. The command still waits for it before it exits.
const LEDGER_GRACE: Duration = Duration::from_secs(2);

/// Watches over the program of one run or check.
pub(crate) struct Supervisor<'a> {
    pub run: &'a Run,
    pub sandbox: &'a ProvisionedSandbox,
    pub prepared: &'a Prepared,
    pub events: &'a EventSink,
}

impl Supervisor<'_> {
    /// Runs the program to its end. Afterwards nothing that it started is running, or else the channel is closed.
    pub async fn supervise(
        &self,
        interrupts: &mut Interrupts,
        on_started: impl FnOnce(&RunReport),
    ) -> RunReport {
        let Self { run, sandbox, prepared, events } = *self;
        let Prepared { request, resolved, gateway, .. } = prepared;
        let channel = &sandbox.channel;

        gateway.end_setup();
        let running = channel.spawn(program(run, prepared, &sandbox.env));
        let cost_meter = SandboxCostMeter::new(run, &gateway.budget);
        cost_meter.charge();
        if run.manifest.takes_messages() {
            run.folder.dir().mailbox().open().or_log("cannot open a run's mailbox");
        }
        on_started(&run.manifest.report);

        let mut reader = OutputReader::new(resolved.agent.clone(), &run.layout.workspace);
        let has_agent_events = request.task.prompt().is_some() && !resolved.agent.is_configured();
        let turns = reader.watch_turns();
        let liveness = reader.watch_liveness();
        let (checkpoint_requester, checkpoint_requests) = mpsc::channel(1);
        let stopped = SetOnce::new();
        let exited_by_itself = std::cell::Cell::new(false);

        let agent_rpc = async {
            match request.tools {
                Some(tools) => {
                    run.serve_agent_rpc(channel, gateway, tools, &checkpoint_requester).await
                }
                None => std::future::pending().await,
            }
        };
        let input = async {
            if !run.manifest.is_attended {
                self.write_input(running.stdio.clone(), &turns).await;
            }
            std::future::pending::<Infallible>().await
        };
        let until_the_end = async {
            let ending = tokio::select! {
                ending = self.wait_for_ending(&running, &cost_meter, &liveness, interrupts) => ending,
                never = gateway.serve(channel) => match never {},
                never = self.stop_lingering_agent(&running, turns.clone()) => match never {},
                never = input => match never {},
                never = agent_rpc => match never {},
                never = decline_to_suspend(events) => match never {},
            };
            if !matches!(timeout(SWEEP_TIMEOUT, channel.kill_all_programs()).await, Ok(Ok(()))) {
                channel.close();
            }
            let has_succeeded = matches!(ending, Ending::Exited { status: 0, .. });
            sandbox.background.stop(run, has_succeeded, events).await;
            events.raise_backlog_limit();
            exited_by_itself.set(matches!(ending, Ending::Exited { .. }));
            stopped.set(()).or_trace("the program has already stopped");
            ending
        };
        let streams = async {
            let agent_events = if has_agent_events { Some(&mut reader) } else { None };
            let deadline = async {
                stopped.wait().await;
                let must_be_whole = events.has_exact_stdout() && exited_by_itself.get();
                sleep(if must_be_whole { STDOUT_GRACE } else { STOP_GRACE }).await;
                if must_be_whole { Some(truncated_stdout_error()) } else { None }
            };
            tokio::select! {
                stdout_damage = self.copy_streams(&running, agent_events) => stdout_damage,
                stdout_damage = deadline => stdout_damage,
            }
        };
        let checkpoints = async {
            let schedule = CheckpointSchedule {
                interval: resolved.checkpoint_interval,
                requests: checkpoint_requests,
                notifies_others: request.tools.is_some(),
            };
            if request.keeps_its_work() {
                run.checkpoint_until(channel, &stopped, schedule, events).await;
            }
        };
        let (ending, (), stdout_damage) =
            without_blocking(async { tokio::join!(until_the_end, checkpoints, streams) }).await;
        self.confirm_messages(&turns.borrow());

        let mut report =
            self.report_of(ending, if has_agent_events { Some(&reader) } else { None }).await;
        run.fail_if_edits_were_denied(&mut report, &reader, channel).await;
        if let Some(damage) = stdout_damage
            && report.outcome == Outcome::Success
        {
            report.outcome = Outcome::Failed;
            report.detail = Some(damage.message);
            report.hint = damage.hint;
        }

        report.cost_usd = self.final_model_cost(&reader).map(units::round_cost);
        report.sandbox_cost_usd = Some(units::round_cost(cost_meter.charge()));
        if timeout(LEDGER_GRACE, gateway.budget.flush()).await.is_err() {
            events.note("the ledger is busy, so this run's spending is recorded later");
        }
        report
    }

    /// Copies the program's output, or its terminal, until that closes. Returns the reason if its stdout arrived damaged.
    async fn copy_streams(
        &self,
        running: &Running,
        agent_events: Option<&mut OutputReader>,
    ) -> Option<Error> {
        if self.run.manifest.is_attended {
            terminal::attach(running, terminal::Suspend::Declined)
                .await
                .or_trace("the terminal was lost");
            return None;
        }
        show_all(running, agent_events, &self.run.redactor, self.events).await
    }

    /// Interrupts Claude Code when it has answered and only waits for background commands, which it would do for ten
    /// minutes. An interrupt between turns makes it exit with the result that it has given.
    async fn stop_lingering_agent(
        &self,
        running: &Running,
        mut turns: watch::Receiver<Turns>,
    ) -> Infallible {
        while turns.wait_for(Turns::is_lingering).await.is_ok() {
            if timeout(BACKGROUND_GRACE, turns.wait_for(|turns| !turns.is_lingering()))
                .await
                .is_err()
            {
                self.events
                    .note("the agent has finished; stopping the commands that it left running");
                running.interrupt();
                break;
            }
        }
        std::future::pending().await
    }

    /// Returns what the model cost in all, and charges any part of a subscription's cost that was not counted yet.
    fn final_model_cost(&self, reader: &OutputReader) -> Option<f64> {
        let gateway = &self.prepared.gateway;
        let budget = &gateway.budget;
        let counted = self.events.cost();
        let reported = reported_cost(reader, self.prepared.earlier_cost());
        // Claude Code does not know the user's own prices.
        if budget.prices.is_customised && counted.is_some() {
            return counted;
        }
        if gateway.access().is_some_and(ModelAccess::is_subscription) {
            let uncounted = reported.unwrap_or(0.0) - counted.unwrap_or(0.0);
            if units::round_cost(uncounted) > 0.0 {
                budget.charge_for_response(uncounted);
            }
            return self.events.cost().or(reported);
        }
        // A newer Claude Code may know a model that we do not.
        if budget.has_guessed_a_price() { reported.or(counted) } else { counted.or(reported) }
    }

    /// Makes the report of an ended program, with what the gateway knows about why it failed.
    async fn report_of(&self, ending: Ending, agent_events: Option<&OutputReader>) -> RunReport {
        let gateway = &self.prepared.gateway;
        self.run.folder.dir().record_heartbeat();
        let mut report = self.run.folder.report_so_far(&self.run.manifest);
        report.setup = self.sandbox.setup;
        report.refused_hosts = gateway.refused();
        self.run.record_outcome(&mut report, ending, agent_events).await;

        if matches!(report.outcome, Outcome::ApiError | Outcome::Failed) {
            if let Some((Outcome::OverBudget, refusal)) = gateway.fatal_error.get() {
                report.outcome = Outcome::OverBudget;
                report.detail = Some(refusal.message.clone());
                report.hint = refusal.hint.clone();
            } else {
                record_interruption(&mut report, agent_events, gateway.interruption());
            }
        }
        record_closing_words(&mut report, agent_events, self.events);
        if report.outcome == Outcome::AuthFailed
            && let Some(access) = gateway.access()
        {
            report.hint = Some(format!(
                "check that {} is current, and is meant for {}",
                access.source(),
                access.origin()
            ));
        }
        report
    }
}

/// Notes the trouble at the model API that has made a run fail. The agent knows what it gave up on, and the relay
/// knows the headers. For an agent that does not say, the last response that the relay saw counts.
fn record_interruption(
    report: &mut RunReport,
    agent_events: Option<&OutputReader>,
    at_relay: Option<(Interruption, Option<jiff::Timestamp>)>,
) {
    let found = match (agent_events.and_then(OutputReader::interruption), at_relay) {
        (Some((Interruption::RateLimit | Interruption::Outage, _)) | None, Some(at_relay)) => {
            at_relay
        }
        (Some(by_agent), _) => by_agent,
        (None, None) => return,
    };
    report.interruption = Some(found.0);
    report.retry_at = found.1;
    report.rate_limited = matches!(found.0, Interruption::RateLimit | Interruption::UsageLimit);
}
