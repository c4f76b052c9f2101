//! git-pcc runs many coding agents on one repository, each in a worktree or a sandbox, and loses none of their work.
//!
//! The supported interface is the command line. `docs/architecture.md` describes the modules.

mod cli;
#[cfg(any(test, feature = "fuzzing"))]
mod fuzzing;
mod hook;
mod logging;
mod mcp;
mod plain_events;
mod tui;

pub use cli::main;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub use fuzzing::fuzz_target;
pub use hook::claude_hook;
