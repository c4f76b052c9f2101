//! Applies one run's limits to the ledger: it admits model requests, and records what they have cost.

use jiff::{SignedDuration, Timestamp, ZonedDateTime};
use pcc_core::RunId;
use pcc_core::config::{self, Settings};
use pcc_core::error::{Error, Result};
use pcc_core::process::ProcessId;
use pcc_core::units::{format_dollars, round_cost};
use pcc_store::ledger::{Hold, Ledger, Payer, Scope, Spent};

/// The age at which a hold expires even if its process is suspended, or cannot be seen from here.
const MAX_HOLD_AGE: SignedDuration = SignedDuration::from_hours(1);

fn title(scope: Scope) -> &'static str {
    match scope {
        Scope::Run => "this run's budget",
        Scope::Batch => "the budget",
        Scope::Day => "today's budget",
        Scope::Month => "this month's budget",
    }
}

/// A run or a batch, with the limit that a flag has given it.
pub struct Spender {
    pub id: RunId,
    pub limit_from_flag: Option<f64>,
}

impl Spender {
    pub fn without_a_flag(id: RunId) -> Self {
        Self { id, limit_from_flag: None }
    }
}

/// One run, and the limits that it is under.
pub struct Account {
    run: RunId,
    batch: RunId,
    limits: Vec<(Scope, f64)>,
    /// The fractions of a limit at which the user is warned.
    warn_at: Vec<f64>,
}

/// What a model request will cost, in dollars, as far as that is known before it is sent.
#[derive(Clone, Copy)]
pub struct CostEstimate {
    pub expected: f64,
    pub most: f64,
}

/// Whether a model request may be sent.
pub enum Admission {
    /// The request may be sent. The value is the id of its hold, which [`Account::charge`] releases.
    Granted(i64),
    /// Responses under way are expected to use up what is left of this limit.
    Wait(RemainingBudget),
    Refused(Error),
}

/// What is left of the limit that is closest to being used up.
pub struct RemainingBudget {
    pub usd: f64,
    scope: Scope,
    limit: f64,
}

impl RemainingBudget {
    pub fn describe(&self) -> String {
        format!("{} is left of {}", format_dollars(self.usd), title(self.scope))
    }

    /// Says why a request waits for this limit.
    pub fn reason_to_wait(&self) -> String {
        format!(
            "waiting, since responses in progress are expected to use up {} of {}",
            title(self.scope),
            format_dollars(self.limit)
        )
    }

    /// Returns the error for the user if the limit is used up.
    pub fn refusal(&self) -> Option<Error> {
        if self.usd > 0.0 {
            return None;
        }
        let hint = match self.scope {
            Scope::Run => "allow more with --run-budget",
            Scope::Batch => "allow more with --budget",
            Scope::Day => {
                "wait for tomorrow, or raise budget.day with `git pcc config set --global`"
            }
            Scope::Month => "raise budget.month with `git pcc config set --global`",
        };
        let message = format!("{} of {} is used up", title(self.scope), format_dollars(self.limit));
        Some(Error::environment(message).hint(hint))
    }
}

impl Account {
    pub fn new(settings: &Settings, run: Spender, batch: Spender) -> Result<Self> {
        let mut limits = Vec::new();
        for (scope, key, flag) in [
            (Scope::Run, config::BUDGET_RUN, run.limit_from_flag),
            (Scope::Batch, config::BUDGET_BATCH, batch.limit_from_flag),
            (Scope::Day, config::BUDGET_DAY, None),
            (Scope::Month, config::BUDGET_MONTH, None),
        ] {
            if let Some(limit) = settings.explicit_value(flag, key)? {
                limits.push((scope, limit));
            }
        }
        let warn_at = settings.value(None, config::BUDGET_WARN_AT)?;
        Ok(Self { run: run.id, batch: batch.id, limits, warn_at })
    }

    pub fn is_limited(&self) -> bool {
        !self.limits.is_empty()
    }

    pub fn limit(&self, wanted: Scope) -> Option<f64> {
        self.limits.iter().find(|(scope, _)| *scope == wanted).map(|(_, limit)| *limit)
    }

    /// Opens the user's ledger. One in memory will do instead, unless other processes count against the same limit.
    pub fn open_ledger(&self) -> Result<Ledger> {
        let is_shared = self.limit(Scope::Day).is_some() || self.limit(Scope::Month).is_some();
        match Ledger::open() {
            Err(_) if !is_shared => Ledger::in_memory(),
            opened => opened,
        }
    }

    pub fn payer(&self) -> Payer {
        Payer { run: self.run.clone(), batch: self.batch.clone(), day: ZonedDateTime::now().date() }
    }

    /// Finds the limit of which least is left, counting `holds` as spent.
    fn tightest_limit(&self, ledger: &Ledger, holds: &[Hold]) -> Result<Option<RemainingBudget>> {
        let payer = self.payer();
        let mut all = Vec::new();
        for &(scope, limit) in &self.limits {
            let in_scope = holds.iter().filter(|hold| scope.is_shared_by(&hold.payer, &payer));
            let held: f64 = in_scope.map(|hold| hold.expected_usd.unwrap_or(hold.usd)).sum();
            let spent = ledger.spent(scope, &payer)?.total();
            all.push(RemainingBudget {
                usd: round_cost(limit - spent - held).max(0.0),
                scope,
                limit,
            });
        }
        Ok(all.into_iter().min_by(|one, other| one.usd.total_cmp(&other.usd)))
    }

    /// Returns what may still be spent, or `None` if there is no limit.
    pub fn remaining(&self, ledger: &Ledger) -> Result<Option<RemainingBudget>> {
        ledger.in_transaction(|| {
            expire_holds(ledger)?;
            self.tightest_limit(ledger, &[])
        })
    }

    /// Decides whether a request may be sent now, and if so puts a hold on its cost.
    pub fn admit(&self, ledger: &Ledger, estimate: CostEstimate) -> Result<Admission> {
        ledger.in_transaction(|| {
            let holds = expire_holds(ledger)?;
            if let Some(remaining) = self.tightest_limit(ledger, &[])?
                && let Some(refusal) = remaining.refusal()
            {
                return Ok(Admission::Refused(refusal));
            }
            if let Some(remaining) = self.tightest_limit(ledger, &holds)?
                && remaining.usd <= 0.0
            {
                return Ok(Admission::Wait(remaining));
            }
            let hold = Hold {
                payer: self.payer(),
                usd: estimate.most,
                expected_usd: Some(estimate.expected),
                owner: ProcessId::current(),
                at: Timestamp::now(),
            };
            ledger.add_hold(&hold).map(Admission::Granted)
        })
    }

    /// Records spending and releases its hold. Returns a warning for each limit whose threshold this crosses.
    pub fn charge(&self, ledger: &Ledger, hold: Option<i64>, amount: Spent) -> Result<Vec<String>> {
        ledger.in_transaction(|| {
            let payer = self.payer();
            if let Some(id) = hold {
                ledger.release_hold(id)?;
            }
            ledger.charge(&payer, amount)?;

            let mut warnings = Vec::new();
            for &(scope, limit) in &self.limits {
                let spent = ledger.spent(scope, &payer)?.total();
                let spent_before = spent - amount.total();
                let is_crossed =
                    |fraction: &f64| spent_before < fraction * limit && fraction * limit <= spent;
                if let Some(fraction) =
                    self.warn_at.iter().copied().filter(is_crossed).reduce(f64::max)
                {
                    warnings.push(format!(
                        "at least {:.0}% of {} is spent: {} of {}",
                        fraction * 100.0,
                        title(scope),
                        format_dollars(spent),
                        format_dollars(limit)
                    ));
                }
            }
            Ok(warnings)
        })
    }
}

/// Charges the holds of dead processes in full, since nobody saw the end of their responses. Returns the other holds.
fn expire_holds(ledger: &Ledger) -> Result<Vec<Hold>> {
    let mut living = Vec::new();
    for (id, hold) in ledger.holds()? {
        let is_dead = hold.owner.as_ref().and_then(ProcessId::is_alive) == Some(false);
        if is_dead || Timestamp::now().duration_since(hold.at) > MAX_HOLD_AGE {
            ledger.release_hold(id)?;
            ledger.charge(&hold.payer, Spent { model: hold.usd, sandbox: 0.0 })?;
        } else {
            living.push(hold);
        }
    }
    Ok(living)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_waits_while_others_may_use_up_the_budget() {
        let ledger = Ledger::in_memory().unwrap();
        let batch = RunId::random();
        let [one, other] = [(); 2].map(|()| {
            let batch = Spender { id: batch.clone(), limit_from_flag: Some(1.0) };
            Account::new(&Settings::default(), Spender::without_a_flag(RunId::random()), batch)
                .unwrap()
        });
        let estimate = |expected| CostEstimate { expected, most: 100.0 };
        let spend = |account: &Account, model| {
            let Ok(Admission::Granted(hold)) = account.admit(&ledger, estimate(1.0)) else {
                panic!("not granted")
            };
            assert!(matches!(other.admit(&ledger, estimate(0.01)), Ok(Admission::Wait(_))));
            account.charge(&ledger, Some(hold), Spent { model, sandbox: 0.0 }).unwrap()
        };
        assert_eq!(spend(&one, 0.6), ["at least 50% of the budget is spent: $0.60 of $1.00"]);
        assert!(spend(&other, 0.1).is_empty());
        assert_eq!(spend(&one, 0.3).len(), 1);
        assert!(matches!(other.admit(&ledger, estimate(0.01)), Ok(Admission::Refused(_))));
    }
}
