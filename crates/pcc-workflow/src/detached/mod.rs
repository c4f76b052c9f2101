//! Runs work in a process of its own, so that it outlives the front end that asked for it. `--detach`, the MCP
//! server and the dashboard all use this.
//!
//! A [`Spawner`] starts git-pcc's own program in a new process session, and that program calls [`serve`]. The two
//! exchange lines of JSON over a socket: one request, any number of events, and one reply. A prompt or a command may
//! hold a secret, so a request never goes into the process's arguments or into a file.

mod protocol;
mod server;
mod spawner;

pub use protocol::{ActionSummary, PROGRAM_ARGUMENT, ReportText, VERBOSE_ARGUMENT};
pub use server::{FrontEnd, serve};
pub use spawner::{Spawner, WaitUntil};
