//! Runs the agent or the command, shows what it does, checkpoints its work, and decides when and how it ended.

use std::cell::Cell;
use std::time::{Duration, Instant};

use tokio::io::AsyncWriteExt;
use tokio::sync::{SetOnce, mpsc, oneshot};
use tokio::time::{sleep, timeout};

use super::export::Checkpoints;
use super::launch::Ready;
use super::prepare::Prepared;
use super::program::{program, show, show_events};
use super::signals::{Interrupts, decline_to_suspend};
use super::{Feed, Run, Task, terminal};
use crate::agent::claude;
use crate::agent::stream::{self, Reader};
use crate::error::Error;
use crate::model::{Event, Outcome, RunReport, units};
use crate::ops::budget::Spent;
use crate::ops::manifest::{COST, STOP};
use crate::ops::{background, runs};
use crate::sandbox::{Running, Stream};

const TICK: Duration = Duration::from_millis(200);
/// For the agent to report its cost after an interrupt, for which it needs well under a second.
const STOP_GRACE: Duration = Duration::from_secs(3);
const SWEEP_TIMEOUT: Duration = Duration::from_secs(10);
/// Between payments for a sandbox that has a price.
const RENT_DUE: Duration = Duration::from_secs(1);
/// Of the timeout: 30 and 50 minutes of the default hour.
const WARN_AT: [f64; 2] = [1.0 / 2.0, 5.0 / 6.0];

enum Ending {
    /// With the reason, if it could not be started.
    Exited(i32, Option<String>),
    Lost(Error),
    Stopped(Outcome, Option<Error>),
}

pub struct Supervisor<'a> {
    pub run: &'a Run,
    pub ready: &'a Ready,
    pub prepared: &'a Prepared,
    pub feed: &'a Feed,
}

impl Supervisor<'_> {
    /// When this returns, nothing that the program started is running, or else the channel is closed.
    pub async fn supervise(
        &self,
        interrupts: &mut Interrupts,
        on_started: impl FnOnce(&RunReport),
    ) -> (RunReport, Checkpoints) {
        let (request, agent) = (&self.prepared.request, &self.prepared.settled.agent);
        let prompt = match &request.task {
            Task::Agent { prompt, .. } => Some(prompt.as_str()),
            _ => None,
        };
        let running = self.ready.channel.spawn(program(self.run, self.prepared, &self.ready.env));
        on_started(&self.run.manifest.report);
        let (mut reader, stopped) =
            (Reader::new(agent.clone(), &self.run.layout.workspace), SetOnce::new());
        let (has_events, rent_paid) = (prompt.is_some() && !agent.is_configured(), Cell::new(0.0));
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
        let lifecycle = async {
            let ending = tokio::select! {
                ending = self.until_it_ends(&running, prompt.is_some(), &rent_paid, interrupts) => ending,
                never = self.prepared.gateway.serve(&self.ready.channel) => match never {},
                never = desk => match never {},
                never = decline_to_suspend(self.feed) => match never {},
            };
            if !matches!(timeout(SWEEP_TIMEOUT, self.ready.channel.sweep()).await, Ok(Ok(()))) {
                self.ready.channel.close();
            }
            self.feed.hurry();
            let _ = stopped.set(());
            ending
        };
        let streams = async {
            let (secrets, feed) = (&self.run.redactor, self.feed);
            let stdout = async {
                match has_events {
                    true => show_events(running.stdio.clone(), secrets, feed, &mut reader).await,
                    false => {
                        show(running.stdio.clone(), secrets, feed, |text| Event::Stdout { text })
                            .await
                    }
                }
            };
            let copy = async {
                if self.run.manifest.is_attended {
                    return drop(terminal::attach(&running, terminal::Suspend::Declined).await);
                }
                tokio::join!(
                    send(prompt, running.stdio.clone()),
                    stdout,
                    show(running.stderr.clone(), secrets, feed, |text| Event::Stderr { text })
                );
            };
            let give_up = async { (stopped.wait().await, sleep(STOP_GRACE).await) };
            tokio::select! { _ = copy => {}, _ = give_up => {} }
        };
        let (ending, checkpoints, ()) = tokio::join!(
            lifecycle,
            self.checkpoint_until(&stopped, asked, request.tools.is_some()),
            streams
        );
        let report = self.judge(ending, has_events.then_some(&reader)).await;
        (self.with_costs(report, &reader, &rent_paid), checkpoints)
    }

    async fn until_it_ends(
        &self,
        running: &Running,
        is_agent: bool,
        rent_paid: &Cell<f64>,
        interrupts: &mut Interrupts,
    ) -> Ending {
        let (outcome, cause) = tokio::select! {
            biased;
            exit = running.wait() => return exit.map_or_else(Ending::Lost, |(status, problem)| Ending::Exited(status, problem)),
            () = interrupts.next() => (Outcome::Interrupted, None),
            reason = self.prepared.request.crew.until_stopped() => (Outcome::Interrupted, Some(Error::environment(reason))),
            reason = self.until_a_limit(rent_paid) => reason,
            (outcome, error) = self.prepared.gateway.hopeless.wait(), if is_agent => (*outcome, Some(error.clone())),
        };
        self.feed.note(if self.prepared.request.task.is_check() {
            "stopping"
        } else {
            "stopping, and saving the work"
        });
        running.interrupt();
        let _ = timeout(STOP_GRACE, running.wait()).await;
        Ending::Stopped(outcome, cause)
    }

    async fn until_a_limit(&self, rent_paid: &Cell<f64>) -> (Outcome, Option<Error>) {
        let (dir, limit, started) = (&self.run.dir, self.prepared.settled.timeout, Instant::now());
        let (mut warnings, mut saved_cost) =
            (WARN_AT.iter().map(|part| limit.mul_f64(*part)).peekable(), None);
        let mut rent_due = started;
        loop {
            sleep(TICK).await;
            if rent_due <= Instant::now() && self.pay_rent(rent_paid) > 0.0 {
                rent_due = Instant::now() + RENT_DUE;
                if let Some(refusal) = self
                    .prepared
                    .gateway
                    .purse
                    .left()
                    .ok()
                    .flatten()
                    .and_then(|left| left.refusal())
                {
                    return (Outcome::OverBudget, Some(refusal));
                }
            }
            dir.beat();
            if self.feed.cost() != saved_cost {
                saved_cost = self.feed.cost();
                let _ = dir.save(COST, &saved_cost);
            }
            while let Some(at) = warnings.next_if(|at| started.elapsed() >= *at) {
                self.feed.warn(format!(
                    "{} have passed; the run stops in {}",
                    units::duration(at),
                    units::duration(limit - at)
                ));
            }
            let free = self.run.free_disk();
            if dir.has(STOP) {
                return (Outcome::Killed, None);
            } else if started.elapsed() >= limit {
                let cause = Error::environment(format!(
                    "it reached its limit of {}",
                    units::duration(limit)
                ));
                return (Outcome::Timeout, Some(cause.hint("allow more time with --timeout")));
            } else if free < self.prepared.settled.min_free_disk {
                let cause = Error::environment(format!(
                    "only {} is free on the repository's disk",
                    units::size(free)
                ));
                return (
                    Outcome::DiskFull,
                    Some(cause.hint("free some space, or lower pcc.sandbox.minFreeDisk")),
                );
            }
        }
    }

    /// A checkpoint under way is never abandoned, so that the last export has the files to itself.
    async fn checkpoint_until(
        &self,
        stopped: &SetOnce<()>,
        mut asked: mpsc::Receiver<oneshot::Sender<()>>,
        tells_others: bool,
    ) -> Checkpoints {
        if self.prepared.request.task.is_check() {
            return Checkpoints::new();
        }
        let (mut last, mut failures, mut pause) =
            (Checkpoints::new(), 0, self.prepared.settled.checkpoint_interval);
        loop {
            // Dropped, and so heard, once the checkpoint has been taken.
            let _asker = tokio::select! {
                biased;
                _ = stopped.wait() => return last,
                Some(asker) = asked.recv() => Some(asker),
                () = sleep(pause) => None,
            };
            let (began, before) = (Instant::now(), last.clone());
            let save = async {
                self.run
                    .checkpoint(&self.ready.channel, &mut last)
                    .await
                    .and(self.run.save_conversation(&self.ready.channel).await)
            };
            let overdue = async {
                stopped.wait().await;
                sleep(super::finish::EXPORT_TIMEOUT).await;
                self.ready.channel.close();
                std::future::pending().await
            };
            match tokio::select! { saved = save => saved, never = overdue => never } {
                Ok(()) => failures = 0,
                // Files that change while they are read make one fail now and then.
                Err(error) => {
                    failures += 1;
                    if failures == 3 && !stopped.initialized() {
                        self.feed.warn(format!("checkpoints are failing: {error}"));
                    }
                }
            }
            if tells_others && last != before {
                background::wake_and_forget(
                    self.run.project.repo.common_dir(),
                    background::Urgency::Now,
                );
            }
            // In a huge repository, checkpoints take no more than a tenth of the time.
            pause = self.prepared.settled.checkpoint_interval.max(began.elapsed() * 9);
        }
    }

    /// Returns what the sandbox has cost so far.
    fn pay_rent(&self, paid: &Cell<f64>) -> f64 {
        let (purse, report) = (&self.prepared.gateway.purse, &self.run.manifest.report);
        let hours = jiff::Timestamp::now().duration_since(report.started_at).as_secs_f64() / 3600.0;
        let due = purse.prices.hourly(&report.provider) * hours;
        if due > paid.get() {
            purse.pay(None, Spent { model: 0.0, sandbox: due - paid.replace(due) });
        }
        paid.get()
    }

    fn with_costs(&self, report: RunReport, reader: &Reader, rent_paid: &Cell<f64>) -> RunReport {
        let Prepared { gateway, resumed, .. } = self.prepared;
        let earlier = resumed.as_ref().map_or(0.0, |saved| claude::cost_so_far(&saved.transcript));
        let reported = reader
            .conclusion
            .as_ref()
            .and_then(|end| end.total_cost_usd)
            .map(|total| (total - earlier).max(0.0));
        if let Some(model) =
            reported.filter(|_| gateway.access().is_some_and(|it| it.is_subscription()))
        {
            gateway.purse.pay(None, Spent { model, sandbox: 0.0 });
        }
        // Claude Code knows of more models than we do, but not of the user's own prices.
        let metered = self.feed.cost();
        let cost = if gateway.purse.prices.is_customised {
            metered.or(reported)
        } else {
            reported.or(metered)
        };
        RunReport {
            cost_usd: cost.map(units::round_cost),
            sandbox_cost_usd: Some(units::round_cost(self.pay_rent(rent_paid))),
            ..report
        }
    }

    async fn judge(&self, ending: Ending, agent: Option<&Reader>) -> RunReport {
        self.run.dir.beat();
        let mut report = runs::report_so_far(&self.run.dir, &self.run.manifest);
        report.setup = self.ready.setup;
        report.refused_hosts = self.prepared.gateway.refused();
        (report.outcome, report.detail) = match ending {
            Ending::Stopped(outcome, cause) => {
                report.hint = cause.as_ref().and_then(|cause| cause.hint.clone());
                (outcome, cause.map(|cause| cause.message))
            }
            Ending::Lost(error) => (Outcome::Crashed, Some(error.message)),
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
                    (None, _) if let Some(reader) = agent => stream::judge(status, reader),
                    (None, 0) => (Outcome::Success, None),
                    (None, _) => {
                        (Outcome::Failed, Some(format!("the command ended with status {status}")))
                    }
                }
            }
        };
        let (gateway, has_failed) =
            (&self.prepared.gateway, matches!(report.outcome, Outcome::ApiError | Outcome::Failed));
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
        // A shell passes on the death of its child as this status too.
        let was_killed =
            report.outcome == Outcome::Crashed || report.exit_code == Some(128 + libc::SIGKILL);
        if was_killed && self.run.provider.ran_out_of_memory(&self.run.dir.id).await {
            report.outcome = Outcome::OutOfMemory;
            report.detail = Some(format!(
                "it passed its limit of {}",
                units::size(self.run.manifest.options.memory)
            ));
            report.hint = Some("allow more with --memory".to_owned());
        }
        if let Some(access) =
            self.prepared.gateway.access().filter(|_| report.outcome == Outcome::AuthFailed)
        {
            report.hint = Some(format!(
                "check that {} is current, and is meant for {}",
                access.variable(),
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
