//! Measures how long a sandbox has run, and charges what that costs to the run's budgets.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use pcc_core::error::{OrLog, Result};
use pcc_core::{RunId, RunReport, units};
use pcc_sandbox::catalogue;

use super::Run;
use crate::budget::{Account, BudgetTracker, LedgerThread, Spender, Spent};
use crate::events::EventSink;

/// Charges for a supervised sandbox as time passes.
pub struct SandboxCostMeter<'a> {
    run: &'a Run,
    budget: &'a BudgetTracker,
    charged_until: Cell<Timestamp>,
    charged_usd: Cell<f64>,
}

/// The time from `moment` to `now`, or zero if the clock has been put back.
pub fn time_since(moment: Timestamp, now: Timestamp) -> Duration {
    now.duration_since(moment).try_into().unwrap_or_default()
}

impl<'a> SandboxCostMeter<'a> {
    pub fn new(run: &'a Run, budget: &'a BudgetTracker) -> Self {
        let charged_until = Cell::new(run.manifest.report.started_at);
        Self { run, budget, charged_until, charged_usd: Cell::new(0.0) }
    }

    /// Charges for the time since the last call, and returns what the sandbox has cost so far.
    pub fn charge(&self) -> f64 {
        let now = self.run.project.now();
        let mut elapsed = time_since(self.charged_until.replace(now), now);
        if self.run.hourly_price() > 0.0 && !self.run.folder.is_paused() {
            // While this machine slept, the sandbox ran for a limited time. A slow start is charged in full.
            if self.charged_usd.get() > 0.0 {
                elapsed = elapsed.min(self.run.unsupervised_lifetime());
            }
            let sandbox = self.run.cost_of(elapsed);
            self.budget.charge(Spent { model: 0.0, sandbox });
            self.charged_usd.set(self.charged_usd.get() + sandbox);
            self.run
                .folder
                .sandbox_cost()
                .save(&self.charged_usd.get())
                .or_trace("cannot save the sandbox's cost");
        }
        self.charged_usd.get()
    }
}

impl Run {
    /// What an hour of this sandbox costs, in dollars.
    pub fn hourly_price(&self) -> f64 {
        catalogue::hourly_cost(self.provider.kind(), self.provider.options())
    }

    /// What running this sandbox for so long costs, in dollars.
    pub fn cost_of(&self, time: Duration) -> f64 {
        self.hourly_price() * time.as_secs_f64() / 3600.0
    }

    /// The time that `sandbox extend` has added to the run's limit.
    pub fn extension(&self) -> Duration {
        self.folder.extension().load().ok().flatten().unwrap_or_default()
    }

    /// The longest that the sandbox runs with no supervisor.
    fn unsupervised_lifetime(&self) -> Duration {
        self.provider.lease().unwrap_or_else(|| self.spec.lifetime + self.extension())
    }

    /// Charges for the sandbox's time since a supervisor last did, and for model requests that no relay saw.
    pub async fn charge_unbilled(
        &self,
        report: &mut RunReport,
        model_usd: f64,
        events: &EventSink,
    ) -> Result<()> {
        let charged_usd = self.folder.sandbox_cost().load()?;
        let charged_until = match (charged_usd, self.folder.dir().last_heartbeat()) {
            (Some(_), Some(last_heartbeat)) => last_heartbeat,
            _ => report.started_at,
        };
        // The heartbeat is a file's time, so it is compared with the system's clock.
        let unbilled = if self.folder.is_paused() {
            Duration::ZERO
        } else {
            time_since(charged_until, Timestamp::now()).min(self.unsupervised_lifetime())
        };
        let sandbox_usd = self.cost_of(unbilled);
        report.sandbox_cost_usd = Some(units::round_cost(charged_usd.unwrap_or(0.0) + sandbox_usd));

        let run = Spender::without_a_flag(report.id.clone());
        let account =
            Account::new(&self.project.settings, run, Spender::without_a_flag(RunId::random()))?;
        let budget = BudgetTracker::new(account, Arc::new(LedgerThread::start()), events)?;
        if model_usd + sandbox_usd > 0.0 {
            budget.charge(Spent { model: model_usd, sandbox: sandbox_usd });
            budget.flush().await;
        }
        Ok(())
    }
}
