//! Remembers whether a sandbox's connections got through, which tells a program that had no network from one that
//! failed for a reason of its own.

use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// What became of the connections that a sandbox was allowed to make.
#[derive(Default)]
pub struct Reach {
    has_connected: AtomicBool,
    first_unreachable: OnceLock<String>,
}

impl Reach {
    pub(super) fn record_connection(&self) {
        self.has_connected.store(true, Relaxed);
    }

    pub(super) fn record_unreachable(&self, host: String) {
        self.first_unreachable.get_or_init(|| host);
    }

    /// Whether any host has accepted a connection.
    pub fn has_connected(&self) -> bool {
        self.has_connected.load(Relaxed)
    }

    /// The first allowed host to which no connection could be made.
    pub fn first_unreachable(&self) -> Option<&str> {
        self.first_unreachable.get().map(String::as_str)
    }
}
