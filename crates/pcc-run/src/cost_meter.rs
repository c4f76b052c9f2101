//! A run's time: how long it has worked, how long it may, and what its sandbox has cost.

use std::cell::Cell;
use std::time::Duration;

use jiff::Timestamp;
use pcc_core::error::Result;
use pcc_core::{RunReport, units};
use pcc_repo::state::manifest::{EXTENSION, RENT};
use pcc_sandbox::catalogue;
use pcc_sandbox::remote::LEASE;

use crate::budget::Spent;
use crate::budget_tracker::BudgetTracker;
use crate::{EventSink, Request, Run, RunOptions, Task};

pub struct SandboxCostMeter<'a> {
    run: &'a Run,
    purse: &'a BudgetTracker,
    hourly: f64,
    paid_until: Cell<Timestamp>,
    paid: Cell<f64>,
}

pub fn since(moment: Timestamp) -> Duration {
    Timestamp::now().duration_since(moment).try_into().unwrap_or_default()
}

impl<'a> SandboxCostMeter<'a> {
    pub fn new(run: &'a Run, purse: &'a BudgetTracker) -> Self {
        Self {
            run,
            purse,
            hourly: run.hourly(),
            paid_until: run.manifest.report.started_at.into(),
            paid: 0.0.into(),
        }
    }

    /// Returns what the sandbox has cost so far.
    pub fn pay(&self) -> f64 {
        let time = since(self.paid_until.replace(Timestamp::now()));
        if self.hourly > 0.0 && !self.run.is_paused() {
            // After this machine has slept, or a slow start.
            let time =
                if self.paid.get() > 0.0 { time.min(self.run.unwatched_life()) } else { time };
            let sandbox = self.hourly * time.as_secs_f64() / 3600.0;
            self.purse.pay(Spent { model: 0.0, sandbox });
            self.paid.set(self.paid.get() + sandbox);
            if let Err(error) = self.run.dir.save(RENT, &self.paid.get()) {
                tracing::debug!(%error, "cannot save what the sandbox has cost");
            }
        }
        self.paid.get()
    }
}

impl Run {
    pub(super) fn hourly(&self) -> f64 {
        catalogue::hourly(self.provider.name(), self.provider.options())
    }

    pub(super) fn is_paused(&self) -> bool {
        self.provider.as_remote().is_some_and(|remote| remote.is_paused_by_user(&self.dir.id))
    }

    /// What `sandbox extend` has added.
    pub(super) fn extension(&self) -> Duration {
        self.dir.load(EXTENSION).ok().flatten().unwrap_or_default()
    }

    /// The longest that the sandbox runs with no supervisor.
    fn unwatched_life(&self) -> Duration {
        match self.provider.as_remote() {
            Some(remote) if remote.has_a_lease() => LEASE,
            _ => self.spec.lifetime + self.extension(),
        }
    }

    /// Pays for the time since a supervisor last did, and for what the model cost out of its sight.
    pub(super) async fn pay_arrears(
        &self,
        report: &mut RunReport,
        model: f64,
        feed: &EventSink,
    ) -> Result<()> {
        let paid: Option<f64> = self.dir.load(RENT)?;
        let paid_until = paid.and(self.dir.last_beat()).unwrap_or(report.started_at);
        let unpaid = if self.is_paused() {
            Duration::ZERO
        } else {
            since(paid_until).min(self.unwatched_life())
        };
        let sandbox = self.hourly() * unpaid.as_secs_f64() / 3600.0;
        report.sandbox_cost_usd = Some(units::round_cost(paid.unwrap_or(0.0) + sandbox));
        let request = Request::new(Task::Nothing, RunOptions::default());
        let purse = BudgetTracker::new(&self.project.settings, report.id.clone(), &request, feed)?;
        if model + sandbox > 0.0 {
            purse.pay(Spent { model, sandbox });
            purse.flush().await;
        }
        Ok(())
    }
}
