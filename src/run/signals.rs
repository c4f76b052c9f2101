//! Ctrl-C, termination and a closed terminal, which all mean: stop, and keep the work.

use futures_util::future::select_all;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::error::{Context, Result};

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

fn is_ignored(signal: libc::c_int) -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and with no new action the call only reads.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut current) == 0
            && current.sa_sigaction == libc::SIG_IGN
    }
}
