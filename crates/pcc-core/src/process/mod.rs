//! Starts and identifies host processes, and runs work on other threads. This is the only place that starts a process,
//! and it does so from argument lists. Only a command that the user wrote as a shell line goes through a shell.
//!
//! - `command` builds and runs a program, and `foreground` runs one that has the terminal.
//! - `environment` reads PATH and other variables, and raises this process's limits.
//! - `identity` names a process so that it is recognised later, and `platform` asks the system about one.
//! - `marker` writes locked files that show whether their writer still lives.
//! - `threads` and `runtime` run work in parallel, without and with async.
//! - [`bounded`] reads input up to a limit, and `http` creates the host's HTTP client.

pub mod bounded;
mod command;
mod environment;
mod foreground;
mod http;
mod identity;
mod marker;
mod platform;
mod runtime;
mod threads;

pub use command::{Output, Process};
pub use environment::{
    env_var, find_program, is_executable, raise_open_file_limit, search_path, this_program,
};
pub use foreground::is_signal_ignored;
pub use http::{http_client, is_loopback};
pub use identity::{ProcessId, working_directories};
pub use marker::{LockedMarker, MarkerInfo};
pub use platform::{NOTIFIER, files_open_for_writing};
pub use runtime::{assert_may_block, block_on, blocking, on_its_own_thread, without_blocking};
pub use threads::{in_parallel, run_both, wait_until};
