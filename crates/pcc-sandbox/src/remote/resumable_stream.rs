//! Carries one channel over as many connections as it takes, without losing or repeating a byte.
//!
//! The other end is the guest's daemon, which is not trusted. `guest/backlog.rs` describes the protocol.

use std::convert::Infallible;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use bytes::{Buf, BytesMut};
use pcc_core::error::{Error, OrLog, Result};
use pcc_core::retry::{Failure, RetryPolicy};
use tokio::io::{
    AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, DuplexStream, duplex,
};
use tokio::sync::{oneshot, watch};
use tokio::time::{Instant, sleep, timeout};

use crate::backend::BackendResult;
use crate::backlog::{self, Backlog, HEARTBEAT_INTERVAL};
use crate::channel::Channel;
use crate::exec::{Exec, read_excerpt, stream_cut, write_and_flush};
use crate::wire::{self, Header, Kind};

/// A connection counts as dropped after this long without a frame, which is four missed heartbeats.
const READ_TIMEOUT: Duration = Duration::from_secs(45);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(90);
/// How long a failed connection's status and stderr are waited for, in case they explain the failure.
const EXPLANATION_TIMEOUT: Duration = Duration::from_secs(1);
/// Reconnecting is limited by time, and not by a number of attempts.
const RECONNECTS: RetryPolicy = RetryPolicy {
    max_attempts: u32::MAX,
    first_delay: Duration::from_millis(100),
    max_delay: Duration::from_secs(15),
};
const PAUSE_POLL_INTERVAL: Duration = Duration::from_millis(300);
/// About how many bytes are sent in one write.
const BATCH_SIZE: usize = 256 << 10;

/// Whether it is worth connecting to a sandbox now.
pub enum Readiness {
    Ready,
    /// The stream waits for as long as the pause lasts, and that time does not count towards its timeout.
    PausedByUser,
}

/// Makes the connections of one resumable stream, and is told what becomes of them.
#[async_trait]
pub trait Connector: Send + Sync + 'static {
    /// Runs the guest's `attach` command. `is_first` is true until the guest has answered once.
    async fn connect(&self, is_first: bool) -> BackendResult<Exec>;

    /// Gets the sandbox ready for another connection. A permanent failure ends the stream.
    async fn prepare_reconnect(&self) -> BackendResult<Readiness>;

    /// Keeps the sandbox from expiring. This runs for as long as the stream does.
    async fn keep_alive(&self) -> Infallible;

    fn on_disconnect(&self, cause: &Error);
    fn on_reconnect(&self);
    fn on_give_up(&self, cause: Error);
}

#[derive(Default)]
struct State {
    backlog: Backlog,
    /// How many bytes have been received over all connections.
    received: u64,
    /// The bytes that have been received and not yet passed to the channel.
    inbox: BytesMut,
    /// The channel has been closed, so the stream ends once the backlog is sent.
    is_closing: bool,
    /// How many connections the guest has answered.
    connections: u32,
}

pub(super) struct ResumableStream {
    state: Mutex<State>,
    changed: watch::Sender<()>,
}

/// Opens a channel over a resumable stream. Being disconnected for longer than `reconnect_timeout` ends it.
pub async fn open(connector: impl Connector, reconnect_timeout: Duration) -> Result<Channel> {
    let (channel_output, from_channel) = duplex(BATCH_SIZE);
    let (channel_input, mut to_channel) = duplex(BATCH_SIZE);
    let (opened_sender, opened) = oneshot::channel();

    tokio::spawn(async move {
        let stream = ResumableStream::new();
        // The sender is used up by the first connection, or by the failure to make one.
        let mut opened_sender = Some(opened_sender);
        let on_connected = || match opened_sender.take() {
            Some(sender) => report_opened(sender, Ok(())),
            None => connector.on_reconnect(),
        };
        let result = tokio::select! {
            result = stream.stay_connected(&connector, reconnect_timeout, &mut to_channel, on_connected) => result,
            never = stream.fill_backlog(from_channel) => match never {},
            never = connector.keep_alive() => match never {},
        };

        if let Some(sender) = opened_sender {
            report_opened(sender, Err(result.err().unwrap_or_else(stream_cut)));
        } else if let Err(cause) = result {
            connector.on_give_up(cause);
        }
        // The channel ends only now, so that its user finds the cause already recorded.
        drop(to_channel);
    });

    opened.await.unwrap_or_else(|_| Err(stream_cut()))?;
    Channel::open(channel_input, channel_output).await
}

fn report_opened(sender: oneshot::Sender<Result<()>>, result: Result<()>) {
    if sender.send(result).is_err() {
        tracing::debug!("nobody waits for the channel any more");
    }
}

async fn read_frame(input: &mut (impl AsyncRead + Unpin)) -> Result<(Kind, Vec<u8>)> {
    let read = async {
        let mut header = [0; wire::HEADER_LEN];
        input.read_exact(&mut header).await.map_err(|_| stream_cut())?;
        let header = Header::decode(header).ok_or_else(malformed)?;
        if header.kind == Kind::Open {
            return Err(malformed());
        }
        let mut payload = vec![0; header.len];
        input.read_exact(&mut payload).await.map_err(|_| stream_cut())?;
        Ok((header.kind, payload))
    };
    timeout(READ_TIMEOUT, read)
        .await
        .unwrap_or_else(|_| Err(Error::environment("the sandbox fell silent")))
}

fn malformed() -> Error {
    Error::environment("the sandbox sent something other than git-pcc's guest would")
}

impl ResumableStream {
    pub(super) fn new() -> Self {
        Self { state: Mutex::default(), changed: watch::Sender::new(()) }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Changes the state, and wakes whoever is in [`Self::wait_until`].
    fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut self.state());
        self.changed.send_replace(());
        result
    }

    async fn wait_until(&self, condition: impl Fn(&State) -> bool) {
        let mut changes = self.changed.subscribe();
        changes.wait_for(|()| condition(&self.state())).await.or_trace("the stream has ended");
    }

    /// Moves what the channel writes into the backlog, as fast as the guest confirms it.
    async fn fill_backlog(&self, mut from_channel: DuplexStream) -> Infallible {
        let mut buffer = vec![0; BATCH_SIZE];
        while let Ok(len @ 1..) = from_channel.read(&mut buffer).await {
            self.update(|state| state.backlog.push(&buffer[..len]));
            self.wait_until(|state| state.backlog.has_room()).await;
        }
        self.update(|state| state.is_closing = true);
        std::future::pending().await
    }

    /// Connects again and again, until either end closes the channel or reconnecting is given up.
    async fn stay_connected(
        &self,
        connector: &impl Connector,
        reconnect_timeout: Duration,
        to_channel: &mut DuplexStream,
        mut on_connected: impl FnMut() + Send,
    ) -> Result<()> {
        let mut down_since = Instant::now();
        let mut failures = 0;
        loop {
            let earlier_connections = self.state().connections;
            let mut cause =
                match self.run_connection(connector, to_channel, &mut on_connected).await {
                    Err(cause) if !self.state().is_closing => cause,
                    _ => return Ok(()),
                };
            let was_connected = self.state().connections > earlier_connections;
            if was_connected {
                down_since = Instant::now();
                failures = 0;
                connector.on_disconnect(&cause);
            }

            failures += 1;
            sleep(RECONNECTS.backoff(failures)).await;
            let mut readiness = connector.prepare_reconnect().await;
            while matches!(readiness, Ok(Readiness::PausedByUser)) && !self.state().is_closing {
                down_since = Instant::now();
                failures = 0;
                sleep(PAUSE_POLL_INTERVAL).await;
                readiness = connector.prepare_reconnect().await;
            }

            if self.state().is_closing {
                return Ok(());
            }
            match readiness {
                Err(failure) if failure.is_permanent() => return Err(failure.error),
                Err(failure) => cause = failure.error,
                Ok(_) => {}
            }
            if down_since.elapsed() >= reconnect_timeout {
                return Err(cause);
            }
        }
    }

    /// Carries the channel over one connection. Succeeds if either end closes the channel.
    async fn run_connection(
        &self,
        connector: &impl Connector,
        to_channel: &mut DuplexStream,
        on_connected: &mut (impl FnMut() + Send),
    ) -> Result<()> {
        let is_first = self.state().connections == 0;
        let received = self.state().received;
        let Ok(connected) = timeout(CONNECT_TIMEOUT, connector.connect(is_first)).await else {
            return Err(Error::environment("the provider does not answer"));
        };
        let Exec { mut stdin, stdout, stderr, status } = connected.map_err(Failure::into_error)?;
        let mut stdout = BufReader::with_capacity(BATCH_SIZE, stdout);
        let stderr = tokio::spawn(read_excerpt(stderr));

        let exchange = async {
            // A guest whose daemon is gone says so without reading this, so the write may fail.
            let hello = backlog::count_frame(Kind::Hello, received);
            write_and_flush(&mut stdin, &hello).await.or_trace("cannot greet the guest");
            match read_frame(&mut stdout).await? {
                (Kind::Close, _) => return Ok(()),
                (Kind::Hello, count) => self.resume_from(&count).ok_or_else(malformed)?,
                _ => return Err(malformed()),
            }
            on_connected();
            tokio::select! {
                result = self.receive(&mut stdout, to_channel) => result,
                cause = self.send(&mut stdin, received) => Err(cause),
            }
        };
        let Err(cause) = exchange.await else { return Ok(()) };

        match timeout(EXPLANATION_TIMEOUT, async { tokio::join!(status, stderr) }).await {
            Ok((Err(provider_error), _)) => Err(Error::environment(provider_error.message)),
            Ok((_, Ok(stderr))) if !stderr.is_empty() => {
                Err(Error::environment(stderr).during(cause))
            }
            _ => Err(cause),
        }
    }

    /// Starts a new connection at the byte count in the guest's greeting. Returns `None` if that is impossible.
    fn resume_from(&self, count: &[u8]) -> Option<()> {
        self.update(|state| {
            state.connections += 1;
            state.backlog.rewind(backlog::parse_count(count)?)
        })
    }

    /// Passes the guest's data to the channel until the guest closes the stream.
    pub(super) async fn receive(
        &self,
        input: &mut (impl AsyncRead + Unpin),
        to_channel: &mut DuplexStream,
    ) -> Result<()> {
        loop {
            self.deliver_inbox(to_channel).await;
            match read_frame(input).await? {
                (Kind::Data, bytes) => self.update(|state| {
                    state.received += bytes.len() as u64;
                    state.inbox.extend_from_slice(&bytes);
                }),
                (Kind::Credit, count) => {
                    let count = backlog::parse_count(&count).ok_or_else(malformed)?;
                    self.update(|state| state.backlog.confirm(count)).ok_or_else(malformed)?;
                }
                (Kind::Close, _) => return Ok(()),
                _ => return Err(malformed()),
            }
        }
    }

    /// Empties the inbox in single writes, so that being cancelled by a dropped connection loses nothing.
    async fn deliver_inbox(&self, to_channel: &mut DuplexStream) {
        loop {
            let pending = self.state().inbox.to_vec();
            if pending.is_empty() {
                return;
            }
            // If the channel is gone, its bytes are discarded.
            let written = to_channel.write(&pending).await.unwrap_or(pending.len());
            self.state().inbox.advance(written);
        }
    }

    /// Sends the backlog, confirmations and heartbeats, and returns why it could not go on.
    ///
    /// `confirmed` is how many received bytes the guest has been told of.
    async fn send(&self, output: &mut (impl AsyncWrite + Unpin), mut confirmed: u64) -> Error {
        loop {
            let has_something_to_send = |state: &State| {
                state.backlog.has_unsent()
                    || state.is_closing
                    || state.received - confirmed >= backlog::CONFIRMATION_THRESHOLD
            };
            tokio::select! {
                () = self.wait_until(has_something_to_send) => {}
                () = sleep(HEARTBEAT_INTERVAL) => {}
            }

            let mut batch = Vec::new();
            let is_last = self.update(|state| {
                confirmed = state.received;
                batch = backlog::count_frame(Kind::Credit, confirmed);
                while batch.len() < BATCH_SIZE
                    && let Some(frame) = state.backlog.next_frame()
                {
                    batch.extend(frame);
                }
                state.is_closing && !state.backlog.has_unsent()
            });
            if is_last {
                batch.extend(wire::frame(Kind::Close, 0, &[]));
            }

            if write_and_flush(output, &batch).await.is_err() {
                return stream_cut();
            }
            if is_last {
                // The daemon gets time to end the connection first.
                sleep(HEARTBEAT_INTERVAL).await;
                return stream_cut();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        /// Each step adds bytes, sends frames of which only some arrive, and then confirms or reconnects.
        #[test]
        fn whatever_is_cut_each_byte_arrives_once_and_in_order(
            steps in prop::collection::vec((0..150_000usize, 0..4usize, 0..4usize, any::<bool>()), 1..20),
        ) {
            let mut backlog = Backlog::default();
            let mut sent = Vec::new();
            let mut arrived = Vec::<u8>::new();
            for (len, arriving, lost, confirms) in steps {
                let offsets = sent.len()..sent.len() + len;
                let bytes: Vec<_> = offsets.map(|offset| (offset % 251) as u8).collect();
                backlog.push(&bytes);
                sent.extend(bytes);
                for frame in std::iter::from_fn(|| backlog.next_frame()).take(arriving) {
                    arrived.extend(&frame[wire::HEADER_LEN..]);
                }
                if confirms {
                    backlog.confirm(arrived.len() as u64).unwrap();
                } else {
                    for _ in 0..lost {
                        backlog.next_frame();
                    }
                    backlog.rewind(arrived.len() as u64).unwrap();
                }
            }
            while let Some(frame) = backlog.next_frame() {
                arrived.extend(&frame[wire::HEADER_LEN..]);
            }
            prop_assert!(arrived == sent);
            prop_assert!(backlog.confirm(sent.len() as u64 + 1).is_none());
        }
    }
}
