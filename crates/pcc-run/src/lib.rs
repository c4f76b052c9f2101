//! Runs one agent, command or check in a sandbox, and brings its work back. It never prints, and never treats a
//! provider specially by its name.
//!
//! A run passes through these modules in order, and `lifecycle` drives it through them:
//!
//! 1. [`request`] says what the user asked for.
//! 2. [`prepare`] resolves the options, chooses a provider, and refuses what cannot work. Nothing is written yet.
//! 3. `provision` creates the sandbox, seeds a repository in it, and runs the template's set-up.
//! 4. `supervise` runs the program and enforces its limits, while `gateway` serves its network.
//! 5. `export` brings commits and files to the host, as checkpoints and at the end.
//! 6. `finish` delivers the work to the session's branch, and destroys the sandbox.
//!
//! For a repair, `repair` catches up with the target after step 3, and finishes that after step 4.
//! [`check`] uses the same lifecycle to judge a commit, and [`manage`] reaches or recovers a run from another process.
//! [`tool_run`] uses it to have a tool, such as a package manager, write a few files, and [`run_reviewer`] to have an agent read a commit.
//! The steps share `run` (the handle on a run and its sandbox), `events`, [`budget`], [`templates`], [`environment`], `conversation`
//! and `console`.

pub mod budget;
pub mod check;
mod console;
mod conversation;
pub mod environment;
mod events;
mod export;
mod finish;
mod gateway;
mod lifecycle;
pub mod manage;
pub mod prepare;
mod provision;
mod repair;
pub mod request;
mod run;
mod runtime;
mod supervise;
pub mod templates;
pub mod tool_run;

pub use conversation::exists as has_conversation;
pub use events::{EventSink, WatcherItem, log};
pub use export::kept_files;
pub use gateway::{Grants, invariants};
pub use lifecycle::{launch, run_reviewer};
pub use manage::{collect, control, download, forward, shell};
pub use provision::probe;
pub use request::{
    McpConnection, Repair, RepairStart, Request, RunOptions, RunReason, Task, ToolServer,
};
pub use run::repo_scope;
pub use runtime::block_on;
