//! Carries a run's events to its log and to whoever watches. A watcher that blocks, such as a pager,
//! slows the program's output but never the supervisor.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Instant;

use pcc_core::error::Error;
use pcc_core::redact::Redactor;
use pcc_core::{Event, LogEntry};
use pcc_sandbox::EventSender;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::log::Writer;

/// How many events of the program's may wait for the watcher.
const BACKLOG: usize = 32;
/// How many bytes of the end of a program's stdout are kept as its closing words.
const MAX_CLOSING_BYTES: usize = 4096;

/// What a watcher is given.
pub enum WatcherItem {
    Entry(LogEntry),
    /// A piece of a command's stdout, as the command wrote it.
    Stdout(Vec<u8>),
}

/// An item for the watcher, with the place in the backlog that it takes up until it has been shown.
type Queued = (WatcherItem, Option<OwnedSemaphorePermit>);

struct State {
    watcher: Option<(mpsc::Sender<Queued>, JoinHandle<()>)>,
    log: Writer,
    cost_usd: Option<f64>,
    secrets: Redactor,
    /// An agent's last message, or else the end of the program's stdout.
    closing_words: String,
}

impl State {
    fn record_closing_words(&mut self, event: &Event) {
        match event {
            Event::Said { text } => self.closing_words.clone_from(text),
            Event::Tool { .. } => self.closing_words.clear(),
            Event::Stdout { text } => {
                let end_of = |text: &str| {
                    text.ceil_char_boundary(text.len().saturating_sub(MAX_CLOSING_BYTES))
                };
                self.closing_words.push_str(&text[end_of(text)..]);
                self.closing_words.drain(..end_of(&self.closing_words));
            }
            _ => {}
        }
    }

    fn show(&self, shown: WatcherItem, backlog_slot: Option<OwnedSemaphorePermit>) {
        if let Some((watcher, _)) = &self.watcher
            && watcher.send((shown, backlog_slot)).is_err()
        {
            tracing::debug!("the watcher of a run has ended");
        }
    }
}

/// The one destination of a run's events, those of its provider included. Clones share the log and the watcher.
#[derive(Clone)]
pub struct EventSink {
    started: Instant,
    has_exact_stdout: bool,
    backlog: Arc<Semaphore>,
    state: Arc<Mutex<State>>,
}

impl EventSink {
    /// Creates a sink whose watcher gets a command's stdout as cleaned text.
    pub fn new(mut watch: impl FnMut(&LogEntry) + Send + 'static) -> Self {
        let watch_entries = move |shown| {
            if let WatcherItem::Entry(entry) = shown {
                watch(&entry);
            }
        };
        Self { has_exact_stdout: false, ..Self::with_exact_stdout(watch_entries) }
    }

    /// Creates a sink whose watcher gets a command's stdout byte for byte. Only the log gets it as cleaned text.
    pub fn with_exact_stdout(mut watch: impl FnMut(WatcherItem) + Send + 'static) -> Self {
        let (sender, queue) = mpsc::channel::<Queued>();
        let thread = thread::spawn(move || {
            for (shown, _backlog_slot) in queue {
                watch(shown);
            }
        });
        let state = State {
            watcher: Some((sender, thread)),
            log: Writer::default(),
            cost_usd: None,
            secrets: Redactor::default(),
            closing_words: String::new(),
        };
        Self {
            started: Instant::now(),
            has_exact_stdout: true,
            backlog: Arc::new(Semaphore::new(BACKLOG)),
            state: Arc::new(Mutex::new(state)),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn send(&self, event: Event, backlog_slot: Option<OwnedSemaphorePermit>) {
        let mut state = self.state();
        state.record_closing_words(&event);
        let entry = LogEntry {
            elapsed_ms: self.started.elapsed().as_millis() as u64,
            cost_usd: state.cost_usd,
            event,
        };
        if !matches!(entry.event, Event::Sending { .. }) {
            state.log.write(&entry);
        }
        let is_only_logged = match entry.event {
            Event::Stdout { .. } => self.has_exact_stdout,
            Event::ToolOutput { .. } => true,
            _ => false,
        };
        if !is_only_logged {
            state.show(WatcherItem::Entry(entry), backlog_slot);
        }
    }

    pub fn note(&self, text: impl Into<String>) {
        self.send(Event::Note { text: text.into() }, None);
    }

    pub fn warn(&self, text: impl Into<String>) {
        // A warning may quote a host or a model that the sandbox named.
        let text = self.state().secrets.redact(&text.into());
        self.send(Event::Warning { text }, None);
    }

    /// Warns of a sandbox or a folder that could not be removed.
    pub(crate) fn warn_of_leftovers(&self, cause: Error) {
        self.warn(cause.hint("run `git pcc cleanup`").with_next_step());
    }

    /// Returns the sender through which a provider reports to this sink.
    pub fn provider_sender(&self) -> EventSender {
        let events = self.clone();
        EventSender::new(move |event| match event {
            // A note may quote the sandbox.
            Event::Note { text } => {
                let text = events.state().secrets.redact(&text);
                events.note(text);
            }
            other => events.send(other, None),
        })
    }

    /// Sets the secrets that are redacted from later warnings, and from the provider's notes.
    pub(crate) fn redact_with(&self, secrets: Redactor) {
        self.state().secrets = secrets;
    }

    /// Sends an event of the program's. There may be any number of those, so it waits while the backlog is full.
    pub(crate) async fn relay(&self, event: Event) {
        self.send(event, self.backlog.clone().acquire_owned().await.ok());
    }

    pub(crate) fn has_exact_stdout(&self) -> bool {
        self.has_exact_stdout
    }

    pub(crate) async fn relay_exact_stdout(&self, bytes: Vec<u8>) {
        let backlog_slot = self.backlog.clone().acquire_owned().await.ok();
        self.state().show(WatcherItem::Stdout(bytes), backlog_slot);
    }

    /// Makes room for what an ended program has left in the pipes.
    pub(crate) fn raise_backlog_limit(&self) {
        self.backlog.add_permits(2000);
    }

    /// Starts the log, with the events so far.
    pub(crate) fn log_to(&self, path: PathBuf) {
        self.state().log.open(path);
    }

    /// What the model has cost so far, in dollars.
    pub(crate) fn cost(&self) -> Option<f64> {
        self.state().cost_usd
    }

    /// Returns the agent's last message, or the end of the stdout of one whose messages cannot be told apart.
    pub(crate) fn closing_words(&self) -> String {
        self.state().closing_words.clone()
    }

    pub(crate) fn add_cost(&self, dollars: f64) {
        *self.state().cost_usd.get_or_insert(0.0) += dollars;
    }

    /// Waits until the watcher has seen everything. Later events go to the log alone.
    pub fn finish(&self) {
        let watcher = self.state().watcher.take();
        if let Some((sender, thread)) = watcher {
            drop(sender);
            if thread.join().is_err() {
                tracing::error!("the watcher of a run panicked");
            }
        }
    }
}
