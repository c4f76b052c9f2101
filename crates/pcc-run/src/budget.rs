//! Limits on spending. No model request is sent once a limit is used up, so a limit is exceeded only by the
//! responses that are under way at that moment. To keep those few, each holds its expected cost against the
//! limit, and a request waits while the holds cover all that is left.

use jiff::{SignedDuration, Timestamp, ZonedDateTime};
use pcc_agent::prices::Prices;
use pcc_core::config::{self, Key, Settings};
use pcc_core::error::{Error, Result};
use pcc_core::process::ProcessId;
use pcc_core::units::{dollars, round_cost};
use pcc_core::{RunId, lossy_path};
use pcc_repo::project::Project;
use pcc_repo::views::stats::{self, Estimate};
use pcc_store::ledger::{Hold, Payer};
use serde::Serialize;

pub use pcc_store::ledger::{Ledger, Scope, Spent};

/// For a hold whose process cannot be seen from here, or is suspended.
const LONGEST_RESPONSE: SignedDuration = SignedDuration::from_hours(1);

const SCOPES: [(Scope, Key<f64>); 4] = [
    (Scope::Run, config::BUDGET_RUN),
    (Scope::Batch, config::BUDGET_BATCH),
    (Scope::Day, config::BUDGET_DAY),
    (Scope::Month, config::BUDGET_MONTH),
];

fn title(scope: Scope) -> &'static str {
    match scope {
        Scope::Run => "this run's budget",
        Scope::Batch => "the budget",
        Scope::Day => "today's budget",
        Scope::Month => "this month's budget",
    }
}

/// One run, and the limits that it is under.
pub struct Account {
    run: RunId,
    batch: RunId,
    limits: Vec<(Scope, f64)>,
    warn_at: Vec<f64>,
}

/// What a model request will cost, in dollars, as far as that is known before it is sent.
#[derive(Clone, Copy)]
pub struct Quote {
    pub expected: f64,
    pub most: f64,
}

pub enum Admission {
    /// With the hold to settle.
    Granted(i64),
    /// Responses under way are expected to use up what is left of this limit.
    Wait(Left),
    Refused(Error),
}

/// The limit that is nearest.
pub struct Left {
    pub usd: f64,
    scope: Scope,
    limit: f64,
}

impl Left {
    pub fn words(&self) -> String {
        format!("{} is left of {}", dollars(self.usd), title(self.scope))
    }

    /// Why a request waits for this limit.
    pub fn reason_to_wait(&self) -> String {
        format!(
            "waiting, since responses under way are expected to use up {} of {}",
            title(self.scope),
            dollars(self.limit)
        )
    }

    pub fn refusal(&self) -> Option<Error> {
        let hint = match self.scope {
            Scope::Run => "allow more with --run-budget",
            Scope::Batch => "allow more with --budget",
            Scope::Day => {
                "wait for tomorrow, or raise budget.day with `git pcc config set --global`"
            }
            Scope::Month => "raise budget.month with `git pcc config set --global`",
        };
        (self.usd <= 0.0).then(|| {
            Error::environment(format!(
                "{} of {} is used up",
                title(self.scope),
                dollars(self.limit)
            ))
            .hint(hint)
        })
    }
}

impl Account {
    /// Each id comes with its flag's limit.
    pub fn new(
        settings: &Settings,
        run: (RunId, Option<f64>),
        batch: (RunId, Option<f64>),
    ) -> Result<Self> {
        let mut limits = Vec::new();
        for ((scope, key), flag) in SCOPES.into_iter().zip([run.1, batch.1, None, None]) {
            limits.extend(settings.get(flag, key)?.map(|limit| (scope, limit)));
        }
        let warn_at = settings.value(None, config::BUDGET_WARN_AT)?;
        Ok(Self { run: run.0, batch: batch.0, limits, warn_at })
    }

    pub fn is_limited(&self) -> bool {
        !self.limits.is_empty()
    }

    /// Only a limit that other processes count against makes the user's ledger a must.
    pub fn open_ledger(&self) -> Result<Ledger> {
        let is_shared =
            self.limits.iter().any(|(scope, _)| matches!(scope, Scope::Day | Scope::Month));
        Ledger::open().or_else(|error| if is_shared { Err(error) } else { Ledger::in_memory() })
    }

    fn payer(&self) -> Payer {
        Payer { run: self.run.clone(), batch: self.batch.clone(), day: ZonedDateTime::now().date() }
    }

    fn nearest(&self, ledger: &Ledger, holds: &[Hold]) -> Result<Option<Left>> {
        let payer = self.payer();
        let mut all = Vec::new();
        for &(scope, limit) in &self.limits {
            let in_scope = holds.iter().filter(|it| scope.joins(&it.payer, &payer));
            let held: f64 = in_scope.map(|it| it.expected_usd.unwrap_or(it.usd)).sum();
            all.push(Left {
                usd: round_cost(limit - ledger.spent(scope, &payer)?.total() - held).max(0.0),
                scope,
                limit,
            });
        }
        Ok(all.into_iter().min_by(|one, other| one.usd.total_cmp(&other.usd)))
    }

    /// `None` without any limit.
    pub fn left(&self, ledger: &Ledger) -> Result<Option<Left>> {
        ledger.atomically(|| living_holds(ledger).and_then(|_| self.nearest(ledger, &[])))
    }

    pub fn admit(&self, ledger: &Ledger, quote: Quote) -> Result<Admission> {
        ledger.atomically(|| {
            let holds = living_holds(ledger)?;
            if let Some(refusal) = self.nearest(ledger, &[])?.and_then(|left| left.refusal()) {
                return Ok(Admission::Refused(refusal));
            } else if let Some(left) = self.nearest(ledger, &holds)?.filter(|it| it.usd <= 0.0) {
                return Ok(Admission::Wait(left));
            }
            ledger
                .hold(&Hold {
                    payer: self.payer(),
                    usd: quote.most,
                    expected_usd: Some(quote.expected),
                    owner: ProcessId::current(),
                    at: Timestamp::now(),
                })
                .map(Admission::Granted)
        })
    }

    /// Returns a warning for each limit whose threshold this passes.
    pub fn settle(&self, ledger: &Ledger, hold: Option<i64>, amount: Spent) -> Result<Vec<String>> {
        ledger.atomically(|| {
            let payer = self.payer();
            let mut warnings = Vec::new();
            hold.map(|id| ledger.release(id)).transpose()?;
            ledger.charge(&payer, amount)?;
            for &(scope, limit) in &self.limits {
                let now = ledger.spent(scope, &payer)?.total();
                let passed = self
                    .warn_at
                    .iter()
                    .copied()
                    .filter(|part| now - amount.total() < part * limit && part * limit <= now);
                warnings.extend(passed.reduce(f64::max).map(|part| {
                    format!(
                        "at least {:.0}% of {} is spent: {} of {}",
                        part * 100.0,
                        title(scope),
                        dollars(now),
                        dollars(limit)
                    )
                }));
            }
            Ok(warnings)
        })
    }
}

/// What a dead process held counts as spent, since nobody saw the end of its response.
fn living_holds(ledger: &Ledger) -> Result<Vec<Hold>> {
    let mut living = Vec::new();
    for (id, hold) in ledger.holds()? {
        let is_dead = hold.owner.as_ref().and_then(ProcessId::is_alive) == Some(false);
        if is_dead || Timestamp::now().duration_since(hold.at) > LONGEST_RESPONSE {
            ledger.release(id)?;
            ledger.charge(&hold.payer, Spent { model: hold.usd, sandbox: 0.0 })?;
        } else {
            living.push(hold);
        }
    }
    Ok(living)
}

#[derive(Serialize)]
pub struct Row {
    pub scope: Scope,
    pub limit_usd: Option<f64>,
    /// These are absent for a run and a batch, each of which starts from nothing.
    pub spent_usd: Option<f64>,
    pub model_usd: Option<f64>,
    pub sandbox_usd: Option<f64>,
    pub left_usd: Option<f64>,
}

#[derive(Serialize)]
pub struct Report {
    pub budgets: Vec<Row>,
    /// Of one more run.
    pub estimate: Option<Estimate>,
    pub prices: &'static Prices,
    pub prices_file: String,
}

pub fn report(project: Option<&Project>) -> Result<Report> {
    let settings = project.map_or_else(Project::user_settings, |it| it.settings.clone());
    let account = Account::new(&settings, (RunId::random(), None), (RunId::random(), None))?;
    let ledger = Ledger::open()?;
    account.left(&ledger)?;
    let row = |(scope, _): (Scope, Key<f64>)| {
        let limit_usd = account.limits.iter().find(|(it, _)| *it == scope).map(|(_, limit)| *limit);
        let spent = Some(ledger.spent(scope, &account.payer())?)
            .filter(|_| matches!(scope, Scope::Day | Scope::Month));
        Ok(Row {
            scope,
            limit_usd,
            spent_usd: spent.map(|it| round_cost(it.total())),
            model_usd: spent.map(|it| round_cost(it.model)),
            sandbox_usd: spent.map(|it| round_cost(it.sandbox)),
            left_usd: limit_usd
                .zip(spent)
                .map(|(limit, spent)| round_cost(limit - spent.total()).max(0.0)),
        })
    };
    Ok(Report {
        budgets: SCOPES.into_iter().map(row).collect::<Result<_>>()?,
        estimate: stats::estimate(project, None),
        prices: Prices::current()?,
        prices_file: lossy_path(&Prices::file()?),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_waits_while_others_may_use_up_the_budget() {
        let ledger = Ledger::in_memory().unwrap();
        let batch = RunId::random();
        let [one, other] = [(); 2].map(|()| {
            Account::new(&Settings::default(), (RunId::random(), None), (batch.clone(), Some(1.0)))
                .unwrap()
        });
        let quote = |expected| Quote { expected, most: 100.0 };
        let spend = |account: &Account, model| {
            let Ok(Admission::Granted(hold)) = account.admit(&ledger, quote(1.0)) else {
                panic!("not granted")
            };
            assert!(matches!(other.admit(&ledger, quote(0.01)), Ok(Admission::Wait(_))));
            account.settle(&ledger, Some(hold), Spent { model, sandbox: 0.0 }).unwrap()
        };
        assert_eq!(spend(&one, 0.6), ["at least 50% of the budget is spent: $0.60 of $1.00"]);
        assert!(spend(&other, 0.1).is_empty());
        assert_eq!(spend(&one, 0.3).len(), 1);
        assert!(matches!(other.admit(&ledger, quote(0.01)), Ok(Admission::Refused(_))));
    }
}
