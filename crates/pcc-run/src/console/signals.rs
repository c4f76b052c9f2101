//! Catches Ctrl-C, termination and a closed terminal, which all mean that a run must stop and keep its work.

use std::convert::Infallible;

use futures_util::future::select_all;
use pcc_core::error::{Context, Result};
use pcc_core::process::is_signal_ignored;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::events::EventSink;

/// The signals that stop a run. Once this has been created, they no longer end the process.
pub struct Interrupts(Vec<Signal>);

impl Interrupts {
    pub fn catch() -> Result<Self> {
        let mut kinds = vec![SignalKind::interrupt(), SignalKind::terminate()];
        // `nohup` asks for a run that outlives its terminal.
        if !is_signal_ignored(libc::SIGHUP) {
            kinds.push(SignalKind::hangup());
        }
        kinds
            .into_iter()
            .map(signal)
            .collect::<Result<_, _>>()
            .map(Self)
            .context("cannot catch signals")
    }

    pub async fn next(&mut self) {
        select_all(self.0.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
    }
}

/// Declines Ctrl-Z, since a suspended supervisor would leave its sandbox running with no timeout.
pub async fn decline_to_suspend(events: &EventSink) -> Infallible {
    if let Ok(mut requests) = signal(SignalKind::from_raw(libc::SIGTSTP)) {
        while requests.recv().await.is_some() {
            events.note(
                "a run cannot be suspended, so it goes on; `git pcc sandbox kill NAME` stops it",
            );
        }
    }
    std::future::pending().await
}
