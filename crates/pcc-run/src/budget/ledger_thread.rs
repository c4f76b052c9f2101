//! Runs a thread that owns the ledger, so that a wait for the ledger's lock never stops the runtime's thread.

use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use pcc_core::error::Result;

use super::{Account, Ledger};

/// A job gets the ledger, which is `None` until one of them has opened it.
type Job = Box<dyn FnOnce(&mut Option<Ledger>) + Send>;

/// A thread that does its jobs in the order in which they were given. Dropping it waits for those that remain.
pub struct LedgerThread {
    /// A job of `None` ends the thread.
    jobs: mpsc::Sender<Option<Job>>,
    thread: Option<JoinHandle<()>>,
}

impl LedgerThread {
    pub fn start() -> Self {
        let (jobs, queue) = mpsc::channel::<Option<Job>>();
        let thread = thread::spawn(move || {
            let mut ledger = None;
            while let Ok(Some(job)) = queue.recv() {
                job(&mut ledger);
            }
        });
        Self { jobs, thread: Some(thread) }
    }

    /// Queues the work, and returns at once. `work` gets the ledger, or the reason why it cannot be opened.
    pub fn submit(
        &self,
        account: &Arc<Account>,
        work: impl FnOnce(&Account, Result<&Ledger>) + Send + 'static,
    ) {
        let account = account.clone();
        self.send(Some(Box::new(move |slot| {
            let opened = match slot.take() {
                Some(ledger) => Ok(ledger),
                None => account.open_ledger(),
            };
            work(&account, opened.map(|ledger| &*slot.insert(ledger)));
        })));
    }

    /// Waits until all earlier jobs are done.
    pub async fn flush(&self) {
        let (done, receiver) = tokio::sync::oneshot::channel::<()>();
        self.send(Some(Box::new(move |_| drop(done))));
        // The channel carries no value; it closes when the job has run.
        receiver.await.unwrap_or_default();
    }

    fn send(&self, job: Option<Job>) {
        if self.jobs.send(job).is_err() {
            tracing::error!("the ledger's thread has ended");
        }
    }
}

impl Drop for LedgerThread {
    fn drop(&mut self) {
        self.send(None);
        if self.thread.take().is_some_and(|thread| thread.join().is_err()) {
            tracing::error!("the ledger's thread panicked");
        }
    }
}
