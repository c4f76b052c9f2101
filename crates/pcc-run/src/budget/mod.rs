//! Limits spending. No model request is sent once a limit is used up, so a limit is exceeded only by the responses
//! that are under way at that moment. To keep those few, each holds its expected cost against the limit, and a
//! request waits while the holds cover all that is left.

mod account;
mod ledger_thread;
mod report;
mod tracker;

pub(crate) use account::{Account, RemainingBudget, Spender};
pub(crate) use ledger_thread::LedgerThread;
pub use pcc_store::ledger::{Ledger, Scope, Spent};
pub use report::{Report, Row, report};
pub(crate) use tracker::{BudgetTracker, Reservation};
