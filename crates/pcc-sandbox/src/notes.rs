//! How a provider tells of what happens in the background: a retry, a cut connection, an upload.

use std::sync::Arc;

use pcc_core::Event;

#[derive(Clone, Default)]
pub struct Notes(Option<Arc<dyn Fn(Event) + Send + Sync>>);

impl std::fmt::Debug for Notes {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("Notes")
    }
}

impl Notes {
    pub fn to(listener: impl Fn(Event) + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(listener)))
    }

    pub(super) fn say(&self, text: String) {
        self.0.iter().for_each(|listener| listener(Event::Note { text: text.clone() }));
    }

    pub(super) fn sending(&self, what: &str, sent: u64, total: u64) {
        self.0
            .iter()
            .for_each(|listener| listener(Event::Sending { what: what.to_owned(), sent, total }));
    }
}
