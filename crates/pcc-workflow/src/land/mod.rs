//! The merge queue, which lands sessions on their target branches with as few checks and agent runs as it can.
//!
//! Where there is a check, a target only ever moves to a commit that has passed it. A session's own branch and files
//! are not touched by its landing, unless `--fix` gives it to its agent.
//!
//! [`driver`] has the main loop, and decides where each session goes next. A session meets the other modules in this
//! order:
//!
//! 1. `order` chooses the sessions, after `attempts` has compared those that are for one task.
//! 2. `admission` adds it to the `chain` of candidates. For that, `queue` works on the repository: `readiness`,
//!    `upstream`, `candidate` with `combine`, and `gates`.
//! 3. `search` checks batches of the chain, through `checks` and by `batch_size`, and lands those that pass. `blame`
//!    finds the cause of a failure.
//! 4. After a conflict, `ladder` regenerates lock files and tests likely resolutions.
//! 5. With `--fix`, `repair` gives what is left to the session's agent.
//! 6. `follow_up` tidies up at the end.

mod admission;
mod attempts;
mod batch_size;
mod blame;
mod candidate;
mod chain;
mod checks;
mod combine;
pub mod driver;
mod follow_up;
mod gates;
mod ladder;
mod order;
mod queue;
mod readiness;
mod repair;
mod report;
mod search;
mod session_state;
mod upstream;

pub use ladder::lock_files::invariants;
pub use pcc_repo::integration::rebase::resolutions::{ResolvedFile, Tier};
pub use report::{
    Item, Method, Outcome, PlannedRepair, Progress, RedTarget, Report, Request, Synced,
};
pub(crate) use upstream::require_upstream;
