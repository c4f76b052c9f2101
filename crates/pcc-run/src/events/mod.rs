//! Carries what happens in a run, including its program's output, to the run's log and to whoever watches.

pub mod log;
pub(crate) mod output;
mod sink;
mod tail;

pub use sink::{EventSink, WatcherItem};
pub(crate) use tail::OutputTail;
