//! Keeps the end of a program's output, for a message about its failure.

use std::sync::{Arc, Mutex, PoisonError};

use pcc_core::Event;

use super::EventSink;

/// The last bytes that a program has written to its stdout and its stderr.
#[derive(Clone, Default)]
pub struct OutputTail(Arc<Mutex<String>>);

impl OutputTail {
    /// Returns a sink that keeps at most `max_bytes` of output here, and gives every other event to `pass_on`.
    pub fn sink(&self, max_bytes: usize, pass_on: impl Fn(&Event) + Send + 'static) -> EventSink {
        let output = self.0.clone();
        EventSink::new(move |entry| match &entry.event {
            Event::Stdout { text } | Event::Stderr { text } => {
                let mut kept = output.lock().unwrap_or_else(PoisonError::into_inner);
                *kept += text;
                let surplus = kept.ceil_char_boundary(kept.len().saturating_sub(max_bytes));
                kept.drain(..surplus);
            }
            event => pass_on(event),
        })
    }

    pub fn text(&self) -> String {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}
