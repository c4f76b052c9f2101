//! Runs the agent or the command, shows what it does, checkpoints its work, and decides when and how it ended.

use std::cell::Cell;
use std::convert::Infallible;
use std::time::{Duration, Instant};

use pcc_agent::stream::Reader;
use pcc_core::error::Error;
use pcc_core::process::without_blocking;
use pcc_core::{Outcome, RunReport, units};
use pcc_repo::state::manifest::{COST, STOP};
use pcc_repo::state::runs;
use pcc_sandbox::remote::LEASE;
use pcc_sandbox::{Running, Stream};
use tokio::io::AsyncWriteExt;
use tokio::sync::{SetOnce, mpsc, watch};
use tokio::time::{sleep, timeout};

use crate::checkpoints::Schedule;
use crate::cost_meter::SandboxCostMeter;
use crate::launch::Ready;
use crate::output::{cut_short, show_all};
use crate::prepare::Prepared;
use crate::program::program;
use crate::signals::{Interrupts, decline_to_suspend};
use crate::verdict::{Ending, reported_cost};
use crate::{EventSink, Run, terminal};

const TICK: Duration = Duration::from_millis(200);
/// For the agent to report its cost after an interrupt, for which it needs well under a second.
const STOP_GRACE: Duration = Duration::from_secs(3);
const SWEEP_TIMEOUT: Duration = Duration::from_secs(10);
/// Between payments for a sandbox that has a price.
const RENT_DUE: Duration = Duration::from_secs(1);
/// How long Claude Code may stay after its answer for commands that it left in the background.
const BACKGROUND_GRACE: Duration = Duration::from_secs(10);
/// How long the rest of an ended command's stdout may take to arrive, if it is to be passed on exactly.
const STDOUT_GRACE: Duration = Duration::from_secs(60);
/// How long saving the work waits for a busy ledger. The command still waits for it before it exits.
const LEDGER_GRACE: Duration = Duration::from_secs(2);
/// Of the timeout: 30 and 50 minutes of the default hour.
const WARN_AT: [f64; 2] = [1.0 / 2.0, 5.0 / 6.0];

pub struct Supervisor<'a> {
    pub run: &'a Run,
    pub ready: &'a Ready,
    pub prepared: &'a Prepared,
    pub feed: &'a EventSink,
}

impl Supervisor<'_> {
    /// When this returns, nothing that the program started is running, or else the channel is closed.
    pub async fn supervise(
        &self,
        interrupts: &mut Interrupts,
        on_started: impl FnOnce(&RunReport),
    ) -> RunReport {
        let request = &self.prepared.request;
        let agent = &self.prepared.settled.agent;
        let prompt = request.task.prompt();
        self.prepared.gateway.note_start();
        let running = self.ready.channel.spawn(program(self.run, self.prepared, &self.ready.env));
        let rent = SandboxCostMeter::new(self.run, &self.prepared.gateway.purse);
        rent.pay();
        on_started(&self.run.manifest.report);
        let mut reader = Reader::new(agent.clone(), &self.run.layout.workspace);
        let stopped = SetOnce::new();
        let has_events = prompt.is_some() && !agent.is_configured();
        let lingering = reader.lingering();
        let (ask, asked) = mpsc::channel(1);
        let desk = async {
            match request.tools {
                Some(tools) => {
                    self.run
                        .keep_desk(&self.ready.channel, &self.prepared.gateway, tools, &ask)
                        .await
                }
                None => std::future::pending().await,
            }
        };
        let has_exited = Cell::new(false);
        let lifecycle = async {
            let ending = tokio::select! {
                ending = self.until_it_ends(&running, prompt.is_some(), &rent, interrupts) => ending,
                never = self.prepared.gateway.serve(&self.ready.channel) => match never {},
                never = self.stop_lingering(&running, lingering) => match never {},
                never = desk => match never {},
                never = decline_to_suspend(self.feed) => match never {},
            };
            if !matches!(timeout(SWEEP_TIMEOUT, self.ready.channel.sweep()).await, Ok(Ok(()))) {
                self.ready.channel.close();
            }
            self.feed.hurry();
            has_exited.set(matches!(ending, Ending::Exited(..)));
            let _ = stopped.set(());
            ending
        };
        let streams = async {
            let copy = async {
                if self.run.manifest.is_attended {
                    if let Err(error) =
                        terminal::attach(&running, terminal::Suspend::Declined).await
                    {
                        tracing::debug!(%error, "the terminal was lost");
                    }
                    return None;
                }
                let reader = has_events.then_some(&mut reader);
                let ((), damage) = tokio::join!(
                    send(prompt, running.stdio.clone()),
                    show_all(&running, reader, &self.run.redactor, self.feed)
                );
                damage
            };
            let give_up = async {
                stopped.wait().await;
                let must_be_whole = self.feed.has_exact_stdout() && has_exited.get();
                sleep(if must_be_whole { STDOUT_GRACE } else { STOP_GRACE }).await;
                must_be_whole.then(cut_short)
            };
            tokio::select! { damage = copy => damage, damage = give_up => damage }
        };
        let checkpoints = async {
            let interval = self.prepared.settled.checkpoint_interval;
            let tells_others = request.tools.is_some();
            let schedule = Schedule { interval, asked, tells_others };
            if !request.task.is_check() {
                self.run.checkpoint_until(&self.ready.channel, &stopped, schedule, self.feed).await;
            }
        };
        let all = async { tokio::join!(lifecycle, checkpoints, streams) };
        let (ending, (), damage) = without_blocking(all).await;
        let mut report = self.judge(ending, has_events.then_some(&reader)).await;
        self.run.judge_denied_edits(&mut report, &reader, &self.ready.channel).await;
        if let Some(damage) = damage
            && report.outcome == Outcome::Success
        {
            report.outcome = Outcome::Failed;
            report.detail = Some(damage.message);
            report.hint = damage.hint;
        }
        report.cost_usd = self.model_cost(&reader).map(units::round_cost);
        report.sandbox_cost_usd = Some(units::round_cost(rent.pay()));
        if timeout(LEDGER_GRACE, self.prepared.gateway.purse.flush()).await.is_err() {
            self.feed.note("the ledger is busy, so this run's spending is recorded later");
        }
        report
    }

    /// Claude Code would wait ten minutes for a server that it left running. An interrupt between
    /// turns makes it exit with the result that it has given.
    async fn stop_lingering(
        &self,
        running: &Running,
        mut lingering: watch::Receiver<bool>,
    ) -> Infallible {
        while lingering.wait_for(|it| *it).await.is_ok() {
            if timeout(BACKGROUND_GRACE, lingering.wait_for(|it| !*it)).await.is_err() {
                self.feed
                    .note("the agent has finished; stopping the commands that it left running");
                running.interrupt();
                break;
            }
        }
        std::future::pending().await
    }

    async fn until_it_ends(
        &self,
        running: &Running,
        is_agent: bool,
        rent: &SandboxCostMeter<'_>,
        interrupts: &mut Interrupts,
    ) -> Ending {
        let ending = tokio::select! {
            biased;
            exit = running.wait() => return exit.map_or_else(Ending::Lost, |(status, problem)| Ending::Exited(status, problem)),
            () = interrupts.next() => Ending::Stopped(Outcome::Interrupted, None),
            reason = self.prepared.request.group.until_stopped() => Ending::Stopped(Outcome::Interrupted, Some(Error::environment(reason))),
            ending = self.until_a_limit() => ending,
            refusal = self.until_rent_is_refused(rent) => Ending::Stopped(Outcome::OverBudget, Some(refusal)),
            (outcome, error) = self.prepared.gateway.hopeless.wait(), if is_agent => Ending::Stopped(*outcome, Some(error.clone())),
        };
        self.feed.note(if self.prepared.request.task.is_check() {
            "stopping"
        } else {
            "stopping, and saving the work"
        });
        if let Some(remote) = self.run.provider.as_remote().filter(|_| self.run.is_paused()) {
            // If this fails, so does the export, which says why.
            let _ = remote.wake(&self.run.dir.id, LEASE).await;
        }
        running.interrupt();
        let _ = timeout(STOP_GRACE, running.wait()).await;
        ending
    }

    /// Pays for the sandbox as time passes. It may wait for the ledger, so no other limit is checked here.
    async fn until_rent_is_refused(&self, rent: &SandboxCostMeter<'_>) -> Error {
        let purse = &self.prepared.gateway.purse;
        loop {
            sleep(RENT_DUE).await;
            if rent.pay() > 0.0 {
                purse.flush().await;
                let left = purse.left().await.ok().flatten();
                if let Some(refusal) = left.and_then(|left| left.refusal()) {
                    return refusal;
                }
            }
        }
    }

    async fn until_a_limit(&self) -> Ending {
        let dir = &self.run.dir;
        let settled = &self.prepared.settled;
        let mut warned = 0;
        let mut saved_cost = None;
        let mut worked = Duration::ZERO;
        let mut ticked = Instant::now();
        loop {
            sleep(TICK).await;
            let tick = std::mem::replace(&mut ticked, Instant::now()).elapsed();
            worked += if self.run.is_paused() { Duration::ZERO } else { tick };
            dir.beat();
            if self.feed.cost() != saved_cost {
                saved_cost = self.feed.cost();
                let _ = dir.save(COST, &saved_cost);
            }
            let limit = settled.timeout + self.run.extension();
            while let Some(at) =
                WARN_AT.get(warned).map(|part| limit.mul_f64(*part)).filter(|at| worked >= *at)
            {
                warned += 1;
                self.feed.warn(format!(
                    "{} have passed; the run stops in {}",
                    units::duration(at),
                    units::duration(limit - at)
                ));
            }
            let free = self.run.free_disk();
            if dir.has(STOP) {
                return Ending::Stopped(Outcome::Killed, None);
            } else if worked >= limit {
                return Ending::out_of_time(limit);
            } else if free < settled.min_free_disk {
                let cause = Error::environment(format!(
                    "only {} is free on the repository's disk",
                    units::size(free)
                ));
                return Ending::Stopped(
                    Outcome::DiskFull,
                    Some(cause.hint("free some space, or lower pcc.sandbox.minFreeDisk")),
                );
            }
        }
    }

    /// What the model cost in all. Pays for any part of a subscription's that was not reported on the way.
    fn model_cost(&self, reader: &Reader) -> Option<f64> {
        let gateway = &self.prepared.gateway;
        let purse = &gateway.purse;
        let counted = self.feed.cost();
        let reported = reported_cost(reader, self.prepared.earlier_cost());
        // Claude Code does not know the user's own prices.
        if purse.prices.is_customised && counted.is_some() {
            return counted;
        }
        if gateway.access().is_some_and(|it| it.is_subscription()) {
            let uncounted = reported.unwrap_or(0.0) - counted.unwrap_or(0.0);
            if units::round_cost(uncounted) > 0.0 {
                purse.pay_for_response(uncounted);
            }
            return self.feed.cost().or(reported);
        }
        // A newer Claude Code may know a model that we do not.
        if purse.has_guessed() { reported.or(counted) } else { counted.or(reported) }
    }

    async fn judge(&self, ending: Ending, agent: Option<&Reader>) -> RunReport {
        self.run.dir.beat();
        let mut report = runs::report_so_far(&self.run.dir, &self.run.manifest);
        report.setup = self.ready.setup;
        report.refused_hosts = self.prepared.gateway.refused();
        self.run.judge(&mut report, ending, agent).await;
        let gateway = &self.prepared.gateway;
        let has_failed = matches!(report.outcome, Outcome::ApiError | Outcome::Failed);
        if let Some((Outcome::OverBudget, refusal)) = gateway.hopeless.get().filter(|_| has_failed)
        {
            (report.outcome, report.detail, report.hint) =
                (Outcome::OverBudget, Some(refusal.message.clone()), refusal.hint.clone());
        } else if has_failed {
            report.rate_limited = gateway.is_rate_limited()
                || agent
                    .and_then(|it| it.conclusion.as_ref())
                    .is_some_and(|it| it.is_rate_limited());
        }
        if let Some(access) =
            self.prepared.gateway.access().filter(|_| report.outcome == Outcome::AuthFailed)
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

/// A command gets an empty stdin.
async fn send(prompt: Option<&str>, mut stdin: Stream) {
    let _ = stdin.write_all(prompt.unwrap_or_default().as_bytes()).await;
    let _ = stdin.shutdown().await;
}
