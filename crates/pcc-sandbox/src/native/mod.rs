//! The `native` provider: the system's own sandbox around the user's own tools, with no engine or image.
//!
//! The sandbox's first process accepts connections on a socket that it inherits and cannot see, which is
//! how any git-pcc process reaches it. The first connection is its lifeline: when that closes, it exits.

#[cfg(target_os = "linux")]
mod bubblewrap;
mod monitor;
mod outside_workspace;
mod provider;
#[cfg(any(target_os = "macos", test))]
mod seatbelt;
#[cfg(target_os = "linux")]
mod seccomp;

pub use provider::Native;
