//! The one way in which this crate reports progress, such as a pull, a retry, a dropped connection or an upload.

use std::fmt;
use std::sync::Arc;

use pcc_core::Event;

/// Passes progress events to a listener. The default one discards them.
#[derive(Clone, Default)]
pub struct EventSender(Option<Arc<dyn Fn(Event) + Send + Sync>>);

impl fmt::Debug for EventSender {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("EventSender")
    }
}

impl EventSender {
    /// A note may quote a sandbox, so the listener must redact secrets from it.
    pub fn new(listener: impl Fn(Event) + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(listener)))
    }

    /// Reports one line of text.
    pub(crate) fn note(&self, text: impl Into<String>) {
        self.send(Event::Note { text: text.into() });
    }

    /// Reports how many bytes of the upload that is labelled `what` have been sent.
    pub(crate) fn upload_progress(&self, what: &str, sent: u64, total: u64) {
        self.send(Event::Sending { what: what.to_owned(), sent, total });
    }

    fn send(&self, event: Event) {
        if let Some(listener) = &self.0 {
            listener(event);
        }
    }
}
