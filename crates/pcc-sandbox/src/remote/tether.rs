//! Carries one channel over as many connections as it takes, losing and repeating no byte. The guest's keeper is
//! the other end, and is not trusted.

use std::convert::Infallible;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use bytes::BytesMut;
use pcc_core::error::{Error, Kind as ErrorKind, Result};
use tokio::io::{
    AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, DuplexStream, duplex,
};
use tokio::sync::{oneshot, watch};
use tokio::time::{Instant, sleep, timeout};

use super::pipes::cut;
use crate::backlog::{self, Backlog, HEARTBEAT};
use crate::channel::read_start;
use crate::wire::{self, Header, Kind};
use crate::{Channel, Exec};

/// Four missed heartbeats.
const SILENCE: Duration = Duration::from_secs(45);
const FIRST_WAIT: Duration = Duration::from_millis(100);
const LONGEST_WAIT: Duration = Duration::from_secs(15);
/// Of what is sent at once.
const BATCH: usize = 256 << 10;

#[async_trait]
pub trait Line: Send + Sync + 'static {
    /// Runs the guest's `attach`.
    async fn dial(&self, is_new: bool) -> Result<Exec>;

    /// Gets the sandbox ready for another try. True while the user has paused it, which uses up no patience.
    /// An error of the kind `Usage` ends the tether.
    async fn recover(&self) -> Result<bool>;

    /// Runs for as long as the tether does.
    async fn attend(&self) -> Infallible;

    fn was_cut(&self, cause: &Error);
    fn is_back(&self);
    fn is_lost(&self, cause: Error);
}

#[derive(Default)]
struct State {
    backlog: Backlog,
    received: u64,
    /// Received, and not yet passed to the channel.
    inbox: BytesMut,
    is_closing: bool,
    connections: u32,
}

pub(super) struct Tether {
    state: Mutex<State>,
    changed: watch::Sender<()>,
}

/// A connection that is down for longer than `patience` ends the channel.
pub async fn open(line: impl Line, patience: Duration) -> Result<Channel> {
    let (output, from_channel) = duplex(BATCH);
    let (input, to_channel) = duplex(BATCH);
    let (report, opened) = oneshot::channel();
    tokio::spawn(async move {
        let tether = Tether::new();
        let mut report = Some(report);
        let greeted = || match report.take() {
            Some(report) => drop(report.send(Ok(()))),
            None => line.is_back(),
        };
        let mut to_channel = to_channel;
        let ended = tokio::select! {
            ended = tether.keep_connected(&line, patience, &mut to_channel, greeted) => ended,
            never = tether.take_in(from_channel) => match never {},
            never = line.attend() => match never {},
        };
        match (report, ended) {
            (Some(report), ended) => drop(report.send(ended.and(Err(cut())))),
            (None, Err(cause)) => line.is_lost(cause),
            (None, Ok(())) => {}
        }
    });
    opened.await.unwrap_or_else(|_| Err(cut()))?;
    Channel::open(input, output).await
}

async fn read_frame(input: &mut (impl AsyncRead + Unpin)) -> Result<(Kind, Vec<u8>)> {
    let read = async {
        let mut header = [0; wire::HEADER_LEN];
        input.read_exact(&mut header).await.map_err(|_| cut())?;
        let header =
            Header::decode(header).filter(|it| it.kind != Kind::Open).ok_or_else(malformed)?;
        let mut payload = vec![0; header.len];
        input.read_exact(&mut payload).await.map_err(|_| cut())?;
        Ok((header.kind, payload))
    };
    timeout(SILENCE, read)
        .await
        .unwrap_or_else(|_| Err(Error::environment("the sandbox fell silent")))
}

fn malformed() -> Error {
    Error::environment("the sandbox sent something other than git-pcc's guest would")
}

async fn write(output: &mut (impl AsyncWrite + Unpin), bytes: &[u8]) -> Result<()> {
    output.write_all(bytes).await.and(output.flush().await).map_err(|_| cut())
}

impl Tether {
    pub(super) fn new() -> Self {
        Self { state: Mutex::default(), changed: watch::Sender::new(()) }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut self.state());
        self.changed.send_replace(());
        result
    }

    async fn until(&self, is_so: impl Fn(&State) -> bool) {
        let _ = self.changed.subscribe().wait_for(|()| is_so(&self.state())).await;
    }

    async fn take_in(&self, mut channel: DuplexStream) -> Infallible {
        let mut buffer = vec![0; BATCH];
        while let Ok(len @ 1..) = channel.read(&mut buffer).await {
            self.change(|state| state.backlog.push(&buffer[..len]));
            self.until(|state| state.backlog.has_room()).await;
        }
        self.change(|state| state.is_closing = true);
        std::future::pending().await
    }

    async fn keep_connected(
        &self,
        line: &impl Line,
        patience: Duration,
        channel: &mut DuplexStream,
        mut greeted: impl FnMut() + Send,
    ) -> Result<()> {
        let mut down_since = Instant::now();
        let mut wait = FIRST_WAIT;
        loop {
            let before = self.state().connections;
            let mut cause = match self.connect(line, channel, &mut greeted).await {
                Err(cause) if !self.state().is_closing => cause,
                _ => return Ok(()),
            };
            if self.state().connections > before {
                (down_since, wait) = (Instant::now(), FIRST_WAIT);
                line.was_cut(&cause);
            }
            loop {
                sleep(wait).await;
                match line.recover().await {
                    _ if self.state().is_closing => return Ok(()),
                    Ok(true) => (down_since, wait) = (Instant::now(), FIRST_WAIT * 3),
                    Ok(false) => break,
                    Err(error) if error.kind == ErrorKind::Usage => return Err(error),
                    Err(error) => break cause = error,
                }
            }
            if down_since.elapsed() >= patience {
                return Err(cause);
            }
            wait = LONGEST_WAIT.min(wait * 2);
        }
    }

    /// One connection. Succeeds if either end closes the channel.
    async fn connect(
        &self,
        line: &impl Line,
        channel: &mut DuplexStream,
        greeted: &mut (impl FnMut() + Send),
    ) -> Result<()> {
        let is_new = self.state().connections == 0;
        let received = self.state().received;
        let dialled = timeout(2 * SILENCE, line.dial(is_new)).await;
        let Exec { mut stdin, stdout, stderr, status } =
            dialled.unwrap_or_else(|_| Err(Error::environment("the provider does not answer")))?;
        let mut stdout = BufReader::with_capacity(BATCH, stdout);
        let errors = tokio::spawn(read_start(stderr));
        let talk = async {
            // A guest whose keeper is gone says so without waiting for this.
            let _ = write(&mut stdin, &backlog::count_frame(Kind::Hello, received)).await;
            match read_frame(&mut stdout).await? {
                (Kind::Close, _) => return Ok(()),
                (Kind::Hello, count) => self.change(|state| {
                    state.connections += 1;
                    state.backlog.rewind(backlog::count(&count)?)
                }),
                _ => None,
            }
            .ok_or_else(malformed)?;
            greeted();
            tokio::select! {
                ended = self.receive(&mut stdout, channel) => ended,
                cause = self.send(&mut stdin, received) => Err(cause),
            }
        };
        let Err(cause) = talk.await else { return Ok(()) };
        match timeout(Duration::from_secs(1), async { tokio::join!(status, errors) }).await {
            Ok((Err(better), _)) => Err(Error::environment(better.message)),
            Ok((_, Ok(said))) if !said.is_empty() => Err(Error::environment(said).during(cause)),
            _ => Err(cause),
        }
    }

    pub(super) async fn receive(
        &self,
        input: &mut (impl AsyncRead + Unpin),
        channel: &mut DuplexStream,
    ) -> Result<()> {
        loop {
            // In steps that a cut cannot leave half done.
            while let pending @ [_, ..] = &{ self.state().inbox.to_vec() }[..] {
                let len = channel.write(pending).await.unwrap_or(pending.len());
                drop(self.state().inbox.split_to(len));
            }
            match read_frame(input).await? {
                (Kind::Data, bytes) => self.change(|state| {
                    state.received += bytes.len() as u64;
                    state.inbox.extend_from_slice(&bytes);
                }),
                (Kind::Credit, count) => self
                    .change(|state| state.backlog.confirm(backlog::count(&count)?))
                    .ok_or_else(malformed)?,
                (Kind::Close, _) => return Ok(()),
                _ => return Err(malformed()),
            }
        }
    }

    async fn send(&self, output: &mut (impl AsyncWrite + Unpin), mut told: u64) -> Error {
        loop {
            let has_news = |state: &State| {
                state.backlog.has_unsent()
                    || state.is_closing
                    || state.received - told >= backlog::LIMIT as u64 / 4
            };
            let _ = timeout(HEARTBEAT, self.until(has_news)).await;
            let mut bytes = Vec::new();
            let mut is_last = false;
            self.change(|state| {
                told = state.received;
                bytes = backlog::count_frame(Kind::Credit, told);
                while bytes.len() < BATCH
                    && let Some(frame) = state.backlog.next_frame()
                {
                    bytes.extend(frame);
                }
                is_last = state.is_closing && !state.backlog.has_unsent();
            });
            if is_last {
                bytes.extend(wire::frame(Kind::Close, 0, &[]));
            }
            if let Err(cause) = write(output, &bytes).await {
                return cause;
            }
            if is_last {
                // The keeper's end comes first.
                sleep(HEARTBEAT).await;
                return cut();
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
                    let bytes: Vec<_> = (sent.len()..sent.len() + len).map(|it| (it % 251) as u8).collect();
                    backlog.push(&bytes);
                    sent.extend(bytes);
                    for frame in std::iter::from_fn(|| backlog.next_frame()).take(arriving) {
                        arrived.extend(&frame[wire::HEADER_LEN..]);
                    }
                    if confirms {
                        backlog.confirm(arrived.len() as u64).unwrap();
                    } else {
                        (0..lost).for_each(|_| drop(backlog.next_frame()));
                        backlog.rewind(arrived.len() as u64).unwrap();
                    }
                }
                std::iter::from_fn(|| backlog.next_frame()).for_each(|frame| arrived.extend(&frame[wire::HEADER_LEN..]));
                prop_assert!(arrived == sent);
                prop_assert!(backlog.confirm(sent.len() as u64 + 1).is_none());
            }
        }
}
