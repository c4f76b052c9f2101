//! Saves a checkout's uncommitted work as objects, keeps those in a private store, and puts the work back.

mod capture;
mod replace;
mod restore;
mod scratch;
mod staging;
mod store;
mod wip_commit;

pub use capture::{CapturedCheckout, Snapshot};
pub use replace::ConcurrentEdits;
pub use staging::remove_stale_staging;
pub use store::SnapshotStore;
