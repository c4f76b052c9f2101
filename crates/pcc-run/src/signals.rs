//! Ctrl-C, termination and a closed terminal, which all mean: stop, and keep the work.

use std::convert::Infallible;

use futures_util::future::select_all;
use pcc_core::error::{Context, Result};
use pcc_core::process::is_ignored;
use tokio::signal::unix::{Signal, SignalKind, signal};

/// From its making on, these signals no longer end the process.
pub struct Interrupts(Vec<Signal>);

impl Interrupts {
    pub fn catch() -> Result<Self> {
        // `nohup` asks for a run that outlives its terminal.
        let hangup = (!is_ignored(libc::SIGHUP)).then(SignalKind::hangup);
        let kinds = [SignalKind::interrupt(), SignalKind::terminate()].into_iter().chain(hangup);
        kinds.map(signal).collect::<Result<_, _>>().map(Self).context("cannot catch signals")
    }

    pub async fn next(&mut self) {
        select_all(self.0.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
    }
}

/// A suspended supervisor would leave its sandbox running with no timeout, so Ctrl-Z is declined.
pub async fn decline_to_suspend(feed: &crate::EventSink) -> Infallible {
    if let Ok(mut requests) = signal(SignalKind::from_raw(libc::SIGTSTP)) {
        while requests.recv().await.is_some() {
            feed.note(
                "a run cannot be suspended, so it goes on; `git pcc sandbox kill NAME` stops it",
            );
        }
    }
    std::future::pending().await
}
