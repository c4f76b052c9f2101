//! Carries a run's events to its log and to whoever watches. A watcher that blocks, such as a pager,
//! slows the program's output but never the supervisor.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Instant;

use pcc_core::error::Error;
use pcc_core::redact::Redactor;
use pcc_core::{Entry, Event};
use pcc_sandbox::Notes;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::log::Writer;

/// How many events of the program's may wait for the watcher.
const BACKLOG: usize = 32;

/// What a watcher is given.
pub enum Shown {
    Entry(Entry),
    /// A piece of a command's stdout, as the command wrote it.
    Stdout(Vec<u8>),
}

type Queued = (Shown, Option<OwnedSemaphorePermit>);

struct State {
    watcher: Option<(mpsc::Sender<Queued>, JoinHandle<()>)>,
    log: Writer,
    cost_usd: Option<f64>,
    secrets: Redactor,
}

impl State {
    fn show(&self, shown: Shown, room: Option<OwnedSemaphorePermit>) {
        if let Some((watcher, _)) = &self.watcher
            && watcher.send((shown, room)).is_err()
        {
            tracing::debug!("the watcher of a run has ended");
        }
    }
}

#[derive(Clone)]
pub struct EventSink {
    started: Instant,
    has_exact_stdout: bool,
    room: Arc<Semaphore>,
    state: Arc<Mutex<State>>,
}

impl EventSink {
    /// The watcher gets a command's stdout as cleaned text.
    pub fn new(mut watch: impl FnMut(&Entry) + Send + 'static) -> Self {
        let watch_entries = move |shown| {
            if let Shown::Entry(entry) = shown {
                watch(&entry);
            }
        };
        Self { has_exact_stdout: false, ..Self::with_exact_stdout(watch_entries) }
    }

    /// The watcher gets a command's stdout byte for byte, and only the log gets it as cleaned text.
    pub fn with_exact_stdout(mut watch: impl FnMut(Shown) + Send + 'static) -> Self {
        let (sender, queue) = mpsc::channel::<Queued>();
        let thread = thread::spawn(move || {
            for (shown, _room) in queue {
                watch(shown);
            }
        });
        let state = State {
            watcher: Some((sender, thread)),
            log: Writer::default(),
            cost_usd: None,
            secrets: Redactor::default(),
        };
        Self {
            started: Instant::now(),
            has_exact_stdout: true,
            room: Arc::new(Semaphore::new(BACKLOG)),
            state: Arc::new(Mutex::new(state)),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn send(&self, event: Event, room: Option<OwnedSemaphorePermit>) {
        let mut state = self.state();
        let entry = Entry {
            elapsed_ms: self.started.elapsed().as_millis() as u64,
            cost_usd: state.cost_usd,
            event,
        };
        if !matches!(entry.event, Event::Sending { .. }) {
            state.log.write(&entry);
        }
        if !(self.has_exact_stdout && matches!(entry.event, Event::Stdout { .. })) {
            state.show(Shown::Entry(entry), room);
        }
    }

    pub fn note(&self, text: impl Into<String>) {
        self.send(Event::Note { text: text.into() }, None);
    }

    pub fn warn(&self, text: impl Into<String>) {
        // A warning may quote a host or a model that the sandbox named.
        let text = self.state().secrets.text(&text.into());
        self.send(Event::Warning { text }, None);
    }

    /// For a sandbox or a folder that could not be removed.
    pub(super) fn warn_of_leftovers(&self, cause: Error) {
        self.warn(cause.hint("run `git pcc cleanup`").sentence());
    }

    pub(super) fn notes(&self) -> Notes {
        let feed = self.clone();
        Notes::to(move |event| match event {
            // It may quote the sandbox.
            Event::Note { text } => {
                let text = feed.state().secrets.text(&text);
                feed.note(text);
            }
            other => feed.send(other, None),
        })
    }

    pub(super) fn hide(&self, secrets: Redactor) {
        self.state().secrets = secrets;
    }

    /// For what the program produces, of which there may be any amount.
    pub(super) async fn relay(&self, event: Event) {
        self.send(event, self.room.clone().acquire_owned().await.ok());
    }

    pub(super) fn has_exact_stdout(&self) -> bool {
        self.has_exact_stdout
    }

    pub(super) async fn relay_exact_stdout(&self, bytes: Vec<u8>) {
        let room = self.room.clone().acquire_owned().await.ok();
        self.state().show(Shown::Stdout(bytes), room);
    }

    /// Makes room for what an ended program has left in the pipes.
    pub(super) fn hurry(&self) {
        self.room.add_permits(2000);
    }

    /// Starts the log, with the events so far.
    pub(super) fn log_to(&self, path: PathBuf) {
        self.state().log.open(path);
    }

    pub(super) fn cost(&self) -> Option<f64> {
        self.state().cost_usd
    }

    pub(super) fn add_cost(&self, dollars: f64) {
        *self.state().cost_usd.get_or_insert(0.0) += dollars;
    }

    /// Waits until the watcher has seen everything. Later events go to the log alone.
    pub fn finish(&self) {
        let watcher = self.state().watcher.take();
        if let Some((sender, thread)) = watcher {
            drop(sender);
            let _ = thread.join();
        }
    }
}
