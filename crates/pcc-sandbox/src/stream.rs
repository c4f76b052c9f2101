//! Multiplexes numbered byte streams over one pair of pipes. Whatever the guest sends, the host's memory use stays
//! bounded.

use std::collections::HashMap;
use std::io;
use std::pin::Pin;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};

use bytes::{Buf, BytesMut};
use pcc_core::error::{Error, OrLog, Result};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, ReadBuf};
use tokio::sync::mpsc;

use crate::wire::{self, Fields, Header, Kind};

/// The reason that is given when the guest's output simply ends.
pub const ENDED: &str = "it stopped, or the connection to it was cut";
/// The most connections from the sandbox that are open at once. It is twice what the guest allows itself, since the
/// host may be slower to drop one.
const MAX_CONNECTIONS: usize = 2 * wire::MAX_CONNECTIONS;
/// The most bytes that may wait to be written. It is more than all the streams' windows together, so only a guest
/// that grants credit without reading reaches it.
const MAX_UNSENT: usize = 64 << 20;
/// The memory that a queued frame is counted as taking, beyond its own bytes.
const FRAME_OVERHEAD: usize = 64;

/// A task that may be waiting on a stream.
#[derive(Clone, Copy)]
enum Waiter {
    Reader,
    Writer,
    Done,
}

/// The state of one stream.
#[derive(Default)]
struct State {
    inbox: BytesMut,
    /// The bytes that have been read and not yet reported to the guest.
    consumed: usize,
    /// How many more bytes may be sent before the guest grants more.
    credit: usize,
    eof: bool,
    closed: bool,
    done: Option<Done>,
    /// The waker of each kind of [`Waiter`].
    wakers: [Option<Waker>; 3],
}

impl State {
    fn wake(&mut self) {
        for waker in self.wakers.iter_mut().filter_map(Option::take) {
            waker.wake();
        }
    }

    fn pending<T>(&mut self, waiter: Waiter, context: &Context) -> Poll<T> {
        self.wakers[waiter as usize] = Some(context.waker().clone());
        Poll::Pending
    }
}

/// How a request ended. `problem` is set if it could not be carried out.
#[derive(Clone, Debug)]
pub struct Done {
    pub status: u32,
    pub problem: Option<String>,
}

#[derive(Default)]
struct Table {
    streams: HashMap<u32, State>,
    opened_pairs: u32,
    shut_reason: Option<String>,
}

/// The host's side of all the streams of one channel.
pub struct Mux {
    table: Mutex<Table>,
    /// The frames for the task that writes to the guest. An empty frame ends that task.
    outbox: mpsc::UnboundedSender<Vec<u8>>,
    unsent: Arc<AtomicUsize>,
}

impl Mux {
    pub fn new(mut output: impl AsyncWrite + Send + Unpin + 'static) -> Arc<Self> {
        let (outbox, mut frames) = mpsc::unbounded_channel::<Vec<u8>>();
        let unsent = Arc::new(AtomicUsize::new(0));
        let mux = Arc::new(Self { table: Mutex::default(), outbox, unsent: unsent.clone() });
        tokio::spawn(async move {
            while let Some(frame) = frames.recv().await.filter(|frame| !frame.is_empty()) {
                if output.write_all(&frame).await.is_err() || output.flush().await.is_err() {
                    break;
                }
                unsent.fetch_sub(frame.len() + FRAME_OVERHEAD, Ordering::Relaxed);
            }
            output.shutdown().await.or_trace("cannot close the connection to the guest");
        });
        mux
    }

    fn table(&self) -> MutexGuard<'_, Table> {
        self.table.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn send(&self, kind: Kind, stream: u32, payload: &[u8]) {
        let frame = wire::frame(kind, stream, payload);
        self.unsent.fetch_add(frame.len() + FRAME_OVERHEAD, Ordering::Relaxed);
        self.outbox.send(frame).or_trace("the connection to the guest has ended");
    }

    /// Opens two streams with neighbouring odd ids, as a program needs for its two outputs.
    pub fn open_pair(self: &Arc<Self>) -> (Stream, Stream) {
        let mut table = self.table();
        let id = table.opened_pairs.wrapping_mul(4) + 1;
        table.opened_pairs += 1;
        (self.register(&mut table, id), self.register(&mut table, id + 2))
    }

    fn register(self: &Arc<Self>, table: &mut Table, id: u32) -> Stream {
        let closed = table.shut_reason.is_some();
        table.streams.insert(id, State { credit: wire::WINDOW, closed, ..State::default() });
        Stream(Arc::new(StreamHandle { id, mux: self.clone() }))
    }

    /// Fails every stream, now and later. The first reason given is kept.
    pub fn shut(&self, reason: &str) {
        let mut table = self.table();
        table.shut_reason.get_or_insert_with(|| reason.to_owned());
        for state in table.streams.values_mut() {
            state.closed = true;
            state.wake();
        }
        self.outbox.send(Vec::new()).or_trace("the connection to the guest has already ended");
    }

    /// Reads frames until the guest stops or breaks the protocol, and returns which of those happened.
    pub async fn receive(
        self: &Arc<Self>,
        input: impl AsyncRead + Unpin,
        connections: mpsc::UnboundedSender<(u16, Stream)>,
    ) -> &'static str {
        let mut input = BufReader::with_capacity(wire::MAX_PAYLOAD, input);
        let mut header = [0; wire::HEADER_LEN];
        let mut buffer = vec![0; wire::MAX_PAYLOAD];
        while input.read_exact(&mut header).await.is_ok() {
            let Some(header) = Header::decode(header).filter(|header| header.kind != Kind::Open)
            else {
                return "it sent a malformed frame";
            };
            let payload = &mut buffer[..header.len];
            if input.read_exact(payload).await.is_err() {
                break;
            }
            match self.handle_frame(header, payload) {
                Ok(Some(connection)) => {
                    connections.send(connection).or_trace("nobody accepts the guest's connections");
                }
                Ok(None) => {}
                Err(violation) => return violation,
            }
        }
        ENDED
    }

    /// Applies one frame. Returns the new connection if the frame opens one. An error says how the guest broke the
    /// protocol.
    fn handle_frame(
        self: &Arc<Self>,
        header: Header,
        payload: &[u8],
    ) -> Result<Option<(u16, Stream)>, &'static str> {
        if self.unsent.load(Ordering::Relaxed) > MAX_UNSENT {
            return Err("it does not read what is sent to it");
        }
        let mut fields = Fields(payload);
        let number = fields.number().unwrap_or(0);
        let mut table = self.table();
        if header.kind == Kind::Connect {
            let is_connection = |id: &u32| id.is_multiple_of(2);
            if !is_connection(&header.stream) || table.streams.contains_key(&header.stream) {
                return Err("it reused a stream");
            }
            if table.streams.keys().filter(|id| is_connection(id)).count() >= MAX_CONNECTIONS {
                self.send(Kind::Close, header.stream, &[]);
                return Ok(None);
            }
            return Ok(Some((number as u16, self.register(&mut table, header.stream))));
        }
        // Frames may still be on their way when the host drops a stream.
        let Some(state) = table.streams.get_mut(&header.stream) else { return Ok(None) };
        match header.kind {
            Kind::Data if state.inbox.len() + payload.len() > wire::WINDOW => {
                return Err("it sent too much at once");
            }
            Kind::Data => state.inbox.extend_from_slice(payload),
            Kind::Eof => state.eof = true,
            Kind::Credit => state.credit = (state.credit + number as usize).min(wire::WINDOW),
            Kind::Close => state.closed = true,
            Kind::Done => {
                let problem =
                    String::from_utf8_lossy(&fields.0[..fields.0.len().min(500)]).into_owned();
                state.done = Some(Done {
                    status: number,
                    problem: Some(problem).filter(|text| !text.is_empty()),
                });
            }
            _ => return Err("it sent a frame that only the host may send"),
        }
        state.wake();
        Ok(None)
    }
}

/// One byte stream of a channel. It is closed when its last clone is dropped, which kills a program that still runs
/// on it.
#[derive(Clone)]
pub struct Stream(Arc<StreamHandle>);

struct StreamHandle {
    id: u32,
    mux: Arc<Mux>,
}

impl Drop for StreamHandle {
    fn drop(&mut self) {
        self.mux.table().streams.remove(&self.id);
        self.mux.send(Kind::Close, self.id, &[]);
    }
}

impl Stream {
    pub(super) fn send(&self, kind: Kind, payload: &[u8]) {
        self.0.mux.send(kind, self.0.id, payload);
    }

    fn with_state<T>(&self, action: impl FnOnce(&mut State) -> T) -> T {
        action(self.0.mux.table().streams.entry(self.0.id).or_default())
    }

    /// Waits for the guest to report how this stream's request ended.
    pub(super) async fn done(&self) -> Result<Done> {
        let done = std::future::poll_fn(|context| {
            self.with_state(|state| match (&state.done, state.closed) {
                (None, false) => state.pending(Waiter::Done, context),
                (done, _) => Poll::Ready(done.clone()),
            })
        });
        done.await.ok_or_else(|| Error::environment(self.describe_loss()))
    }

    fn describe_loss(&self) -> String {
        let reason = self.0.mux.table().shut_reason.clone();
        format!("lost the sandbox: {}", reason.as_deref().unwrap_or("it closed a stream"))
    }

    /// Turns `None`, which stands for a closed stream, into an error.
    fn or_connection_reset<T>(&self, result: Poll<Option<T>>) -> Poll<io::Result<T>> {
        result.map(|value| {
            value
                .ok_or_else(|| io::Error::new(io::ErrorKind::ConnectionReset, self.describe_loss()))
        })
    }
}

impl AsyncRead for Stream {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context,
        out: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        self.or_connection_reset(self.with_state(|state| {
            if state.inbox.is_empty() {
                return match (state.eof, state.closed) {
                    (false, false) => state.pending(Waiter::Reader, context),
                    (true, _) => Poll::Ready(Some(())),
                    (false, true) => Poll::Ready(None),
                };
            }
            let len = state.inbox.len().min(out.remaining());
            out.put_slice(&state.inbox[..len]);
            state.inbox.advance(len);
            state.consumed += len;
            if state.consumed >= wire::WINDOW / 4 {
                self.send(Kind::Credit, &(state.consumed as u32).to_be_bytes());
                state.consumed = 0;
            }
            Poll::Ready(Some(()))
        }))
    }
}

impl AsyncWrite for Stream {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.or_connection_reset(self.with_state(|state| {
            if state.closed {
                return Poll::Ready(None);
            }
            if state.credit == 0 {
                return state.pending(Waiter::Writer, context);
            }
            let len = bytes.len().min(state.credit).min(wire::MAX_PAYLOAD);
            state.credit -= len;
            self.send(Kind::Data, &bytes[..len]);
            Poll::Ready(Some(len))
        }))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        self.send(Kind::Eof, &[]);
        Poll::Ready(Ok(()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Why the host gives up on these bytes, and how many connections it took from them.
    fn receive(bytes: Vec<u8>) -> (&'static str, usize) {
        tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
            let mux = Mux::new(tokio::io::sink());
            let (sender, connections) = mpsc::unbounded_channel();
            let _request = mux.open_pair();
            (mux.receive(&bytes[..], sender).await, connections.len())
        })
    }

    #[test]
    fn a_guest_cannot_make_the_host_hold_more_than_its_limits() {
        let data = wire::frame(Kind::Data, 1, &[0; wire::MAX_PAYLOAD]);
        assert_eq!(receive(data.repeat(4)).0, ENDED);
        assert_eq!(receive(data.repeat(5)).0, "it sent too much at once");
        assert_eq!(
            receive(wire::frame(Kind::Data, 1, &[0; wire::MAX_PAYLOAD + 1])).0,
            "it sent a malformed frame"
        );
        assert_eq!(receive(wire::frame(Kind::Open, 2, &[])).0, "it sent a malformed frame");
        assert_eq!(receive(wire::frame(Kind::Connect, 1, &[])).0, "it reused a stream");
        let flood =
            (1..1000).flat_map(|number| wire::frame(Kind::Connect, 2 * number, &[])).collect();
        assert_eq!(receive(flood).1, MAX_CONNECTIONS);
    }
}
