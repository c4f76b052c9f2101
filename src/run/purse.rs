//! Counts what one run spends against its budgets, as it spends it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use super::crew::Crew;
use super::{Feed, Request};
use crate::agent::meter::{Meter, Order};
use crate::agent::prices::{Price, Prices};
use crate::config::Settings;
use crate::error::{Error, Result};
use crate::model::terminal::excerpt;
use crate::model::{Outcome, RunId};
use crate::ops::budget::{Account, Admission, Left, Spent};

const PATIENCE: Duration = Duration::from_millis(100);

pub struct Purse {
    pub crew: Arc<Crew>,
    pub prices: &'static Prices,
    account: Account,
    feed: Feed,
    has_guessed: AtomicBool,
}

/// One model request. It is paid when dropped, so that a response that is cut short counts too.
pub struct Bill {
    pub meter: Meter,
    /// Set when the API has refused it or never had it.
    pub is_waived: bool,
    order: Order,
    hold: Option<i64>,
    purse: Arc<Purse>,
}

impl Purse {
    pub fn new(
        settings: &Settings,
        run: RunId,
        request: &Request,
        feed: &Feed,
    ) -> Result<Arc<Self>> {
        let (crew, choices) = (request.crew.clone(), &request.choices);
        let account =
            Account::new(settings, (run, choices.run_budget), (crew.id.clone(), choices.budget))?;
        Ok(Arc::new(Self {
            crew,
            prices: Prices::current()?,
            account,
            feed: feed.clone(),
            has_guessed: AtomicBool::new(false),
        }))
    }

    /// `None` without any budget.
    pub fn left(&self) -> Result<Option<Left>> {
        if self.account.is_limited() {
            self.crew.with_ledger(&self.account, |it| self.account.left(it))
        } else {
            Ok(None)
        }
    }

    fn price(&self, model: Option<&str>) -> Price {
        model.and_then(|model| self.prices.of(model)).unwrap_or_else(|| {
            let (price, model) = (self.prices.unknown(), excerpt(model.unwrap_or("without a name"), 80));
            if !self.has_guessed.swap(true, Relaxed) {
                let file = Prices::file().unwrap_or_default();
                self.feed.warn(format!(
                    "the model {model} has no price, so it counts as ${} in and ${} out for a million tokens; give it one in {}",
                    price.input, price.output, file.display()
                ));
            }
            price
        })
    }

    /// Waits while other responses may use up what is left.
    pub async fn admit(self: &Arc<Self>, order: Order) -> Result<Bill, (Outcome, Error)> {
        let most = order.most(self.price(order.model.as_deref()));
        let hold = loop {
            match self.crew.with_ledger(&self.account, |it| self.account.admit(it, most)) {
                Ok(Admission::Granted(hold)) => break Some(hold),
                Ok(Admission::Wait) => tokio::time::sleep(PATIENCE).await,
                Ok(Admission::Refused(error)) => return Err((Outcome::OverBudget, error)),
                Err(error) if self.account.is_limited() => {
                    return Err((Outcome::OverBudget, error.during("spending cannot be counted")));
                }
                Err(_) => break None,
            }
        };
        Ok(Bill { meter: Meter::new(), is_waived: false, order, hold, purse: self.clone() })
    }

    pub fn pay(&self, hold: Option<i64>, amount: Spent) {
        let warnings =
            self.crew.with_ledger(&self.account, |it| self.account.settle(it, hold, amount));
        warnings
            .unwrap_or_else(|error| vec![format!("spending was not recorded: {error}")])
            .into_iter()
            .for_each(|it| self.feed.warn(it));
    }
}

impl Drop for Bill {
    fn drop(&mut self) {
        let (purse, mut model) = (&self.purse, 0.0);
        if !self.is_waived {
            self.meter.finish();
            // A gateway may answer under a name of its own.
            let answered = self.meter.model.as_deref().and_then(|name| purse.prices.of(name));
            model = self.meter.cost(
                &self.order,
                answered.unwrap_or_else(|| purse.price(self.order.model.as_deref())),
            );
            purse.feed.set_cost(Some(model + purse.feed.cost().unwrap_or(0.0)));
        }
        purse.pay(self.hold, Spent { model, sandbox: 0.0 });
    }
}
