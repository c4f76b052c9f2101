//! Reads and moves refs, reads reflogs, and talks to remotes. Git does all of this, and so either ref format works.

mod branches;
mod fingerprint;
mod reachability;
mod read;
mod reflog;
mod remote;
mod update;

pub use branches::Branches;
pub use read::{REF_FORMAT, parse_refs};
pub(crate) use reflog::parse_reflog;
pub use reflog::{ReflogEntry, ReflogSummary};
pub use remote::PushOutcome;
