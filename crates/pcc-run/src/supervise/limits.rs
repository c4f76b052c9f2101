//! Watches for each reason to stop a program early: a signal, a stop request, its timeout, a stall, a full disk or
//! a budget.

use std::time::{Duration, Instant};

use pcc_agent::Agent;
use pcc_agent::stream::Liveness;
use pcc_core::error::{Error, OrLog};
use pcc_core::{Outcome, units};
use pcc_sandbox::Running;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::{Ending, STOP_GRACE, Supervisor};
use crate::console::signals::Interrupts;
use crate::run::SandboxCostMeter;

const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// How often a sandbox that has a price is charged for.
const CHARGE_INTERVAL: Duration = Duration::from_secs(1);
/// The fractions of the timeout at which the user is warned: after 30 and 50 minutes of the default hour.
const WARN_AT: [f64; 2] = [1.0 / 2.0, 5.0 / 6.0];

impl Supervisor<'_> {
    /// Waits for the program to exit, or interrupts it when there is a reason to.
    pub(super) async fn wait_for_ending(
        &self,
        running: &Running,
        cost_meter: &SandboxCostMeter<'_>,
        liveness: &watch::Receiver<Liveness>,
        interrupts: &mut Interrupts,
    ) -> Ending {
        let request = &self.prepared.request;
        let is_unattended_agent = request.task.prompt().is_some();
        let ending = tokio::select! {
            biased;
            exit = running.wait() => return match exit {
                Ok((status, spawn_error)) => Ending::Exited { status, spawn_error },
                Err(error) => Ending::Lost(error),
            },
            () = interrupts.next() => Ending::Stopped(Outcome::Interrupted, None),
            reason = request.until_stopped() => {
                Ending::Stopped(Outcome::Interrupted, Some(Error::environment(reason)))
            }
            ending = self.wait_for_a_limit() => ending,
            ending = self.wait_for_a_stall(liveness) => ending,
            refusal = self.charge_until_refused(cost_meter) => Ending::Stopped(Outcome::OverBudget, Some(refusal)),
            (outcome, error) = self.prepared.gateway.fatal_error.wait(), if is_unattended_agent => {
                Ending::Stopped(*outcome, Some(error.clone()))
            }
        };

        if request.keeps_its_work() {
            self.events.note("stopping, and saving the work");
        } else if !request.cancellation.is_cancelled() {
            self.events.note("stopping");
        }
        if self.run.folder.is_paused() {
            // If this fails, so does the export, which says why.
            self.run.provider.unpause(self.run.id()).await.or_trace("cannot unpause the sandbox");
        }
        running.interrupt();
        timeout(STOP_GRACE, running.wait()).await.or_trace("the program ignored the interrupt");
        ending
    }

    /// Waits until Claude Code has been silent for too long while no tool runs. Other agents do not say when one does.
    async fn wait_for_a_stall(&self, liveness: &watch::Receiver<Liveness>) -> Ending {
        let is_claude = self.prepared.resolved.agent == Agent::Claude
            && self.prepared.request.task.prompt().is_some();
        let (true, Some(limit)) = (is_claude, self.prepared.request.stall_timeout) else {
            return std::future::pending().await;
        };
        let mut last_seen = *liveness.borrow();
        // The polls are counted, not the time, so that a suspended machine does not look like a stalled agent.
        let mut silence = Duration::ZERO;
        while silence < limit {
            sleep(POLL_INTERVAL).await;
            let seen = *liveness.borrow();
            let is_silent =
                seen == last_seen && !seen.is_running_a_tool && !self.run.folder.is_paused();
            silence = if is_silent { silence + POLL_INTERVAL } else { Duration::ZERO };
            last_seen = seen;
        }
        Ending::Stalled(limit)
    }

    /// Charges for the sandbox until a budget is used up. It may wait for the ledger, so it checks no other limit.
    async fn charge_until_refused(&self, cost_meter: &SandboxCostMeter<'_>) -> Error {
        let budget = &self.prepared.gateway.budget;
        loop {
            sleep(CHARGE_INTERVAL).await;
            if cost_meter.charge() > 0.0 {
                budget.flush().await;
                if let Ok(Some(remaining)) = budget.remaining().await
                    && let Some(refusal) = remaining.refusal()
                {
                    return refusal;
                }
            }
        }
    }

    /// Waits for a stop request, the timeout or a full disk. Meanwhile it keeps the heartbeat and the saved cost fresh.
    async fn wait_for_a_limit(&self) -> Ending {
        let folder = &self.run.folder;
        let resolved = &self.prepared.resolved;
        let mut warnings_given = 0;
        let mut saved_cost = None;
        let mut unpaused_time = Duration::ZERO;
        let mut last_poll = Instant::now();
        loop {
            sleep(POLL_INTERVAL).await;
            let now = Instant::now();
            if !folder.is_paused() {
                unpaused_time += now - last_poll;
            }
            last_poll = now;

            folder.dir().record_heartbeat();
            if let Some(cost) = self.events.cost()
                && saved_cost != Some(cost)
            {
                saved_cost = Some(cost);
                folder.model_cost().save(&cost).or_trace("cannot save the run's cost so far");
            }

            let limit = resolved.timeout + self.run.extension();
            while let Some(fraction) = WARN_AT.get(warnings_given)
                && unpaused_time >= limit.mul_f64(*fraction)
            {
                warnings_given += 1;
                let passed = limit.mul_f64(*fraction);
                self.events.warn(format!(
                    "{} have passed; the run stops in {}",
                    units::format_duration(passed),
                    units::format_duration(limit - passed)
                ));
            }

            if folder.stop_request().exists() {
                return Ending::Stopped(Outcome::Killed, None);
            }
            if unpaused_time >= limit {
                return Ending::timed_out(limit);
            }
            let free = self.run.free_disk_bytes();
            if free < resolved.min_free_disk {
                let cause = Error::environment(format!(
                    "only {} is free on the repository's disk",
                    units::format_size(free)
                ))
                .hint("free some space, or lower pcc.sandbox.minFreeDisk");
                return Ending::Stopped(Outcome::DiskFull, Some(cause));
            }
        }
    }
}
