//! The landing queue, which merges sessions into their target branches one at a time.
//!
//! A target only ever moves to a finished commit that has had the chance to be checked, and a session's own branch and
//! files are not touched by its landing.
//!
//! [`driver`] runs the loop and the checks. [`queue`] has the steps on the host, in this order for each session:
//! [`readiness`], [`upstream`], [`candidate`] with [`combine`], [`gates`], and then the move of the target. [`order`]
//! chooses the sessions beforehand, [`fix`] sends failures back to their agents, and [`follow_up`] tidies up at the end.

mod candidate;
mod combine;
pub mod driver;
mod fix;
mod follow_up;
mod gates;
mod order;
mod queue;
mod readiness;
mod report;
mod upstream;

pub use report::{Item, Method, Outcome, Report, Request, Synced};
