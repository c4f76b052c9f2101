//! Counts what one run spends against its budgets, as it spends it. Never waits for the ledger on the
//! runtime's thread.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use pcc_agent::meter::{Meter, Order};
use pcc_agent::prices::{Price, Prices};
use pcc_core::config::Settings;
use pcc_core::error::{Context, Error, Result};
use pcc_core::terminal::excerpt;
use pcc_core::{Outcome, RunId};
use tokio::sync::oneshot;

use crate::budget::{Account, Admission, Ledger, Left, Quote, Spent};
use crate::run_group::RunGroup;
use crate::{EventSink, Request};

/// How often a request that waits for the budget asks again.
const RETRY_INTERVAL: Duration = Duration::from_millis(100);

/// The id of a request's hold in the ledger. The ledger's thread sets it, and later reads it.
type HoldId = Arc<OnceLock<i64>>;

pub struct BudgetTracker {
    pub crew: Arc<RunGroup>,
    pub prices: &'static Prices,
    account: Arc<Account>,
    feed: EventSink,
    has_guessed: AtomicBool,
    /// The model and the cost of the last response. That model's next one is expected to cost the same.
    last_response: Mutex<Option<(Option<String>, f64)>>,
}

/// One model request. It is paid when dropped, so that a response that is cut short counts too.
pub struct Reservation {
    pub meter: Meter,
    /// Set when the API has refused it or never had it.
    pub is_waived: bool,
    order: Order,
    hold: HoldId,
    purse: Arc<BudgetTracker>,
}

impl BudgetTracker {
    pub fn new(
        settings: &Settings,
        run: RunId,
        request: &Request,
        feed: &EventSink,
    ) -> Result<Arc<Self>> {
        let crew = request.group.clone();
        let choices = &request.options;
        let account =
            Account::new(settings, (run, choices.run_budget), (crew.id.clone(), choices.budget))?;
        Ok(Arc::new(Self {
            crew,
            prices: Prices::current()?,
            account: Arc::new(account),
            feed: feed.clone(),
            has_guessed: AtomicBool::new(false),
            last_response: Mutex::default(),
        }))
    }

    pub fn is_limited(&self) -> bool {
        self.account.is_limited()
    }

    /// Whether any response came from a model that has no price.
    pub fn has_guessed(&self) -> bool {
        self.has_guessed.load(Relaxed)
    }

    /// Gives the work to the ledger's thread at once, whether or not its result is awaited.
    fn ask_ledger<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Account, &Ledger) -> Result<T> + Send + 'static,
    ) -> oneshot::Receiver<Result<T>> {
        let (sender, receiver) = oneshot::channel();
        self.crew.ledger().submit(&self.account, move |account, ledger| {
            if let Err(Err(error)) = sender.send(ledger.and_then(|ledger| work(account, ledger))) {
                tracing::debug!(%error, "the ledger failed, and nobody waits for its answer");
            }
        });
        receiver
    }

    /// `None` without any budget.
    pub async fn left(&self) -> Result<Option<Left>> {
        if !self.is_limited() {
            return Ok(None);
        }
        self.ask_ledger(Account::left).await.context("cannot read the ledger")?
    }

    fn last_response(&self) -> MutexGuard<'_, Option<(Option<String>, f64)>> {
        self.last_response.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn price(&self, model: Option<&str>) -> Price {
        if let Some(price) = model.and_then(|model| self.prices.of(model)) {
            return price;
        }
        let price = self.prices.unknown();
        if !self.has_guessed.swap(true, Relaxed) {
            let model = excerpt(model.unwrap_or("without a name"), 80);
            let file = Prices::file().unwrap_or_default();
            self.feed.warn(format!(
                "the model {model} has no price, so it counts as ${} in and ${} out for a million tokens; give it one in {}",
                price.input, price.output, file.display()
            ));
        }
        price
    }

    fn quote(&self, order: &Order) -> Quote {
        let price = self.price(order.model.as_deref());
        let expected = match &*self.last_response() {
            Some((model, cost)) if *model == order.model => *cost,
            _ => order.expected_cost(price),
        };
        Quote { expected, most: order.most(price) }
    }

    /// Waits while other responses are expected to use up what is left.
    pub async fn admit(self: &Arc<Self>, order: Order) -> Result<Reservation, (Outcome, Error)> {
        let quote = self.quote(&order);
        // The bill is made first, so that its hold is released even if this future is dropped.
        let mut bill = Reservation {
            meter: Meter::new(),
            is_waived: true,
            order,
            hold: HoldId::default(),
            purse: self.clone(),
        };
        let mut has_explained = false;
        loop {
            let hold = bill.hold.clone();
            let admission = self.ask_ledger(move |account, ledger| {
                let admission = account.admit(ledger, quote)?;
                if let Admission::Granted(id) = admission {
                    hold.get_or_init(|| id);
                }
                Ok(admission)
            });
            if !self.is_limited() {
                break;
            }
            match admission.await.context("cannot read the ledger").flatten() {
                Ok(Admission::Granted(_)) => break,
                Ok(Admission::Wait(left)) => {
                    if !has_explained {
                        self.feed.note(left.reason_to_wait());
                        has_explained = true;
                    }
                    tokio::time::sleep(RETRY_INTERVAL).await;
                }
                Ok(Admission::Refused(error)) => return Err((Outcome::OverBudget, error)),
                Err(error) => {
                    return Err((Outcome::OverBudget, error.during("spending cannot be counted")));
                }
            }
        }
        bill.is_waived = false;
        Ok(bill)
    }

    /// Records spending without waiting for the ledger. Later questions to it take this into account.
    pub fn pay(&self, amount: Spent) {
        self.settle(HoldId::default(), amount);
    }

    /// Records a response that did not pass the relay, and shows it in the run's cost.
    pub fn pay_for_response(&self, dollars: f64) {
        self.feed.add_cost(dollars);
        self.pay(Spent { model: dollars, sandbox: 0.0 });
    }

    /// Waits until all that was paid is in the ledger.
    pub async fn flush(&self) {
        self.crew.ledger().flush().await;
    }

    fn settle(&self, hold: HoldId, amount: Spent) {
        let feed = self.feed.clone();
        self.crew.ledger().submit(&self.account, move |account, ledger| {
            match ledger.and_then(|ledger| account.settle(ledger, hold.get().copied(), amount)) {
                Ok(warnings) => warnings.into_iter().for_each(|warning| feed.warn(warning)),
                Err(error) => feed.warn(format!("spending was not recorded: {error}")),
            }
        });
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let purse = &self.purse;
        let mut model = 0.0;
        if !self.is_waived {
            self.meter.finish();
            // A gateway may answer under a name of its own.
            let answered = self.meter.model.as_deref().and_then(|name| purse.prices.of(name));
            let price = answered.unwrap_or_else(|| purse.price(self.order.model.as_deref()));
            model = self.meter.cost(&self.order, price, purse.prices);
            purse.feed.add_cost(model);
            *purse.last_response() = Some((self.order.model.take(), model));
        }
        purse.settle(self.hold.clone(), Spent { model, sandbox: 0.0 });
    }
}
