//! git-pcc runs many coding agents on one repository, each in a worktree or a sandbox, and loses none of their work.
//!
//! The supported interface is the command line. `docs/architecture.md` describes the modules.

mod agent;
mod cli;
mod config;
mod error;
mod forge;
#[cfg(any(test, feature = "fuzzing"))]
mod fuzzing;
mod git;
mod hook;
mod mcp;
mod merge;
mod model;
mod ops;
mod process;
mod run;
mod sandbox;
mod store;
mod syntax;
mod tui;

pub use cli::main;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub use {fuzzing::fuzz_target, merge::invariants::check_any_merge};
