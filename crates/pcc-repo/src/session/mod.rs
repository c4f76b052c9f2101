//! Covers the life of a session: creating it, starting and stopping its agent, and removing it.

pub mod create;
pub mod for_run;
pub mod lease;
pub mod plan;
pub mod ports;
pub mod pushed;
pub mod regenerable;
pub mod remove;
pub mod salvage;
pub mod start;
pub mod stop;
pub mod sweep;
mod virtualenv;
pub mod worktree_template;
