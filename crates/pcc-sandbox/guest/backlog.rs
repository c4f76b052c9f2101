//! The bytes that one end of a resumable stream has sent and the other has not confirmed, which are kept so that
//! they can be sent again over a new connection. Host and guest both compile this file.
//!
//! A resumable stream uses the frames of `wire`. Each end opens with `Hello` and the count of bytes that it has
//! received. It then sends `Data`, and `Credit` with that count again (also as a heartbeat), and at last `Close`.

use std::collections::VecDeque;
use std::time::Duration;

use super::wire::{self, Kind};

/// How many unconfirmed bytes an end holds before it stops taking more.
const CAPACITY: usize = 2 << 20;
/// An end confirms what it has received as soon as this many bytes are unconfirmed.
pub const CONFIRMATION_THRESHOLD: u64 = CAPACITY as u64 / 4;
pub const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Backlog {
    unconfirmed: VecDeque<u8>,
    /// How many bytes the other end has confirmed since the stream began.
    confirmed: u64,
    /// How many of the unconfirmed bytes have been sent over the current connection.
    sent: usize,
}

impl Backlog {
    pub fn push(&mut self, bytes: &[u8]) {
        self.unconfirmed.extend(bytes);
    }

    pub fn has_room(&self) -> bool {
        self.unconfirmed.len() < CAPACITY
    }

    /// Drops the bytes that the other end has `received`. Returns `None` for a count that it cannot have reached.
    pub fn confirm(&mut self, received: u64) -> Option<()> {
        let newly_confirmed = usize::try_from(received.checked_sub(self.confirmed)?).ok()?;
        if newly_confirmed > self.unconfirmed.len() {
            return None;
        }
        self.unconfirmed.drain(..newly_confirmed);
        self.confirmed = received;
        self.sent = self.sent.saturating_sub(newly_confirmed);
        Some(())
    }

    /// Like [`Self::confirm`], for a new connection, over which all the remaining bytes must be sent again.
    pub fn rewind(&mut self, received: u64) -> Option<()> {
        self.confirm(received)?;
        self.sent = 0;
        Some(())
    }

    pub fn has_unsent(&self) -> bool {
        self.sent < self.unconfirmed.len()
    }

    /// Returns the next `Data` frame, and counts its bytes as sent.
    pub fn next_frame(&mut self) -> Option<Vec<u8>> {
        if !self.has_unsent() {
            return None;
        }
        let start = self.sent;
        let end = self.unconfirmed.len().min(start + wire::MAX_PAYLOAD);
        self.sent = end;

        // The queue is a ring, so the range may lie partly in each of its two slices.
        let (front, back) = self.unconfirmed.as_slices();
        let front_start = start.min(front.len());
        let front_end = end.min(front.len());
        let parts = [&front[front_start..front_end], &back[start - front_start..end - front_end]];
        Some(wire::frame(Kind::Data, 0, &parts.concat()))
    }
}

/// Returns a `Hello` or `Credit` frame that says how many bytes this end has received.
pub fn count_frame(kind: Kind, received: u64) -> Vec<u8> {
    wire::frame(kind, 0, &received.to_be_bytes())
}

/// Parses the payload of a [`count_frame`].
pub fn parse_count(payload: &[u8]) -> Option<u64> {
    payload.try_into().ok().map(u64::from_be_bytes)
}
