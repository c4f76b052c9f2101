//! Counts what one run spends against its budgets, as it spends it. Never waits for the ledger on the
//! runtime's thread.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use pcc_agent::meter::{Meter, ModelRequest};
use pcc_agent::prices::{Price, Prices};
use pcc_core::Outcome;
use pcc_core::error::{Context, Error, Result};
use pcc_core::terminal::excerpt;
use tokio::sync::oneshot;

use super::account::{Account, Admission, CostEstimate, RemainingBudget};
use super::{Ledger, LedgerThread, Spent};
use crate::events::EventSink;

/// How often a request that waits for the budget asks again.
const RETRY_INTERVAL: Duration = Duration::from_millis(100);

/// The id of a request's hold in the ledger. The ledger's thread sets it, and later reads it.
type HoldId = Arc<OnceLock<i64>>;

/// The cost of a run's last model response. That model's next response is expected to cost the same.
struct LastResponse {
    model: Option<String>,
    cost_usd: f64,
}

/// The budgets of one run, as its gateway and its supervisor charge them.
pub struct BudgetTracker {
    pub prices: &'static Prices,
    account: Arc<Account>,
    ledger: Arc<LedgerThread>,
    events: EventSink,
    has_guessed_a_price: AtomicBool,
    last_response: Mutex<Option<LastResponse>>,
}

/// The budget that is held for one model request. It is charged when dropped, so that a response that is cut short
/// counts too.
pub struct Reservation {
    pub meter: Meter,
    /// Whether the request costs nothing, because the API has refused it or never received it.
    pub is_waived: bool,
    order: ModelRequest,
    hold: HoldId,
    budget: Arc<BudgetTracker>,
}

impl BudgetTracker {
    pub fn new(
        account: Account,
        ledger: Arc<LedgerThread>,
        events: &EventSink,
    ) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            prices: Prices::current()?,
            account: Arc::new(account),
            ledger,
            events: events.clone(),
            has_guessed_a_price: AtomicBool::new(false),
            last_response: Mutex::default(),
        }))
    }

    pub fn is_limited(&self) -> bool {
        self.account.is_limited()
    }

    /// Whether any response came from a model that has no price.
    pub fn has_guessed_a_price(&self) -> bool {
        self.has_guessed_a_price.load(Relaxed)
    }

    /// Gives the work to the ledger's thread at once, whether or not its result is awaited.
    fn ask_ledger<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Account, &Ledger) -> Result<T> + Send + 'static,
    ) -> oneshot::Receiver<Result<T>> {
        let (sender, receiver) = oneshot::channel();
        self.ledger.submit(&self.account, move |account, ledger| {
            if let Err(Err(error)) = sender.send(ledger.and_then(|ledger| work(account, ledger))) {
                tracing::debug!(%error, "the ledger failed, and nobody waits for its answer");
            }
        });
        receiver
    }

    /// Returns what may still be spent, or `None` if there is no limit.
    pub async fn remaining(&self) -> Result<Option<RemainingBudget>> {
        if !self.is_limited() {
            return Ok(None);
        }
        self.ask_ledger(Account::remaining).await.context("cannot read the ledger")?
    }

    fn last_response(&self) -> MutexGuard<'_, Option<LastResponse>> {
        self.last_response.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns a model's price, and warns once if that has to be guessed.
    fn price(&self, model: Option<&str>) -> Price {
        if let Some(price) = model.and_then(|model| self.prices.for_model(model)) {
            return price;
        }
        let price = self.prices.for_unknown_model();
        if !self.has_guessed_a_price.swap(true, Relaxed) {
            let model = excerpt(model.unwrap_or("without a name"), 80);
            let file = Prices::user_file().unwrap_or_default();
            self.events.warn(format!(
                "the model {model} has no price, so it counts as ${} in and ${} out for a million tokens; give it one in {}",
                price.input, price.output, file.display()
            ));
        }
        price
    }

    fn estimate(&self, order: &ModelRequest) -> CostEstimate {
        let price = self.price(order.model.as_deref());
        let expected = match &*self.last_response() {
            Some(last) if last.model == order.model => last.cost_usd,
            _ => order.expected_cost(price),
        };
        CostEstimate { expected, most: order.max_cost(price) }
    }

    /// Reserves the cost of a request. It waits while other responses are expected to use up what is left.
    pub async fn admit(
        self: &Arc<Self>,
        order: ModelRequest,
    ) -> Result<Reservation, (Outcome, Error)> {
        let estimate = self.estimate(&order);
        // The reservation is made first, so that its hold is released even if this future is dropped.
        let mut reservation = Reservation {
            meter: Meter::new(),
            is_waived: true,
            order,
            hold: HoldId::default(),
            budget: self.clone(),
        };
        let mut has_explained = false;
        loop {
            let hold = reservation.hold.clone();
            let admission = self.ask_ledger(move |account, ledger| {
                let admission = account.admit(ledger, estimate)?;
                if let Admission::Granted(id) = admission {
                    hold.get_or_init(|| id);
                }
                Ok(admission)
            });
            // Without a limit, the request does not wait for the ledger.
            if !self.is_limited() {
                break;
            }
            match admission.await.context("cannot read the ledger").flatten() {
                Ok(Admission::Granted(_)) => break,
                Ok(Admission::Wait(remaining)) => {
                    if !has_explained {
                        self.events.note(remaining.reason_to_wait());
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
        reservation.is_waived = false;
        Ok(reservation)
    }

    /// Records spending without waiting for the ledger. Later questions to it take this into account.
    pub fn charge(&self, amount: Spent) {
        self.release_and_charge(HoldId::default(), amount);
    }

    /// Records a response that did not pass the relay, and shows it in the run's cost.
    pub fn charge_for_response(&self, dollars: f64) {
        self.events.add_cost(dollars);
        self.charge(Spent { model: dollars, sandbox: 0.0 });
    }

    /// Waits until all that was charged is in the ledger.
    pub async fn flush(&self) {
        self.ledger.flush().await;
    }

    fn release_and_charge(&self, hold: HoldId, amount: Spent) {
        let events = self.events.clone();
        self.ledger.submit(&self.account, move |account, ledger| {
            match ledger.and_then(|ledger| account.charge(ledger, hold.get().copied(), amount)) {
                Ok(warnings) => {
                    for warning in warnings {
                        events.warn(warning);
                    }
                }
                Err(error) => events.warn(format!("spending was not recorded: {error}")),
            }
        });
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let budget = &self.budget;
        let mut model = 0.0;
        if !self.is_waived {
            self.meter.finish();
            // A gateway may answer under a name of its own.
            let answered =
                self.meter.model.as_deref().and_then(|name| budget.prices.for_model(name));
            let price = answered.unwrap_or_else(|| budget.price(self.order.model.as_deref()));
            model = self.meter.cost(&self.order, price, budget.prices);
            budget.events.add_cost(model);
            *budget.last_response() =
                Some(LastResponse { model: self.order.model.take(), cost_usd: model });
        }
        budget.release_and_charge(self.hold.clone(), Spent { model, sandbox: 0.0 });
    }
}
