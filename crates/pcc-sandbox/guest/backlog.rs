//! What one end of a tether has sent and the other has not confirmed, so that it can be sent again over a new
//! connection. Host and guest both compile this file.
//!
//! A tether's frames are those of `wire`. Each end opens with `Hello` and how many bytes it has received, then sends
//! `Data`, `Credit` with that count again (also as a heartbeat), and at last `Close`.

use std::collections::VecDeque;
use std::time::Duration;

use super::wire::{self, Kind};

pub const LIMIT: usize = 2 << 20;
pub const HEARTBEAT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Backlog {
    bytes: VecDeque<u8>,
    confirmed: u64,
    /// How many of `bytes` the current connection has had.
    sent: usize,
}

impl Backlog {
    pub fn push(&mut self, bytes: &[u8]) {
        self.bytes.extend(bytes);
    }

    pub fn has_room(&self) -> bool {
        self.bytes.len() < LIMIT
    }

    /// `None` for a count that the other end cannot have reached.
    pub fn confirm(&mut self, received: u64) -> Option<()> {
        let fresh = usize::try_from(received.checked_sub(self.confirmed)?).ok()?;
        (fresh <= self.bytes.len()).then(|| drop(self.bytes.drain(..fresh)))?;
        (self.confirmed, self.sent) = (received, self.sent.saturating_sub(fresh));
        Some(())
    }

    /// For a new connection.
    pub fn rewind(&mut self, received: u64) -> Option<()> {
        self.confirm(received).map(|()| self.sent = 0)
    }

    pub fn has_unsent(&self) -> bool {
        self.sent < self.bytes.len()
    }

    pub fn next_frame(&mut self) -> Option<Vec<u8>> {
        let start = self.sent;
        let end = self.bytes.len().min(self.sent + wire::MAX_PAYLOAD);
        self.sent = end;
        let (front, back) = self.bytes.as_slices();
        let first = start.min(front.len());
        let last = end.min(front.len());
        let parts = [&front[first..last], &back[start - first..end - last]];
        (start < end).then(|| wire::frame(Kind::Data, 0, &parts.concat()))
    }
}

pub fn count_frame(kind: Kind, received: u64) -> Vec<u8> {
    wire::frame(kind, 0, &received.to_be_bytes())
}

pub fn count(payload: &[u8]) -> Option<u64> {
    payload.try_into().ok().map(u64::from_be_bytes)
}
