//! The guest's end of the channel: numbered byte streams with flow control.

use std::collections::{HashMap, VecDeque};
use std::fs::File;
use std::io::ErrorKind::{NotADirectory, NotFound};
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::sync::{Arc, Condvar, Mutex, Weak};
use std::thread;

use crate::best_effort::BestEffort;
use crate::wire::{self, Header, Kind};

/// The output to the host, and the streams that are open on it.
pub struct Channel {
    output: Mutex<File>,
    streams: Mutex<HashMap<u32, Weak<Stream>>>,
}

impl Channel {
    pub fn on_stdout() -> io::Result<Arc<Self>> {
        let output = Mutex::new(stdout()?);
        Ok(Arc::new(Self { output, streams: Mutex::default() }))
    }

    pub fn send(&self, kind: Kind, stream: u32, payload: &[u8]) -> io::Result<()> {
        self.output.lock().unwrap().write_all(&wire::frame(kind, stream, payload))
    }

    /// Creates the stream with this id. It is closed when it is dropped.
    pub fn register(self: &Arc<Self>, id: u32) -> Arc<Stream> {
        let state = Mutex::new(State { credit: wire::WINDOW, ..State::default() });
        let stream = Arc::new(Stream { id, channel: self.clone(), state, changed: Condvar::new() });
        self.streams.lock().unwrap().insert(id, Arc::downgrade(&stream));
        stream
    }

    /// Changes the state of a stream, if that is still open, and wakes the threads that wait on it.
    pub fn update(&self, id: u32, change: impl FnOnce(&mut State)) {
        let stream = self.streams.lock().unwrap().get(&id).and_then(Weak::upgrade);
        if let Some(stream) = stream {
            change(&mut stream.state.lock().unwrap());
            stream.changed.notify_all();
        }
    }

    pub fn close(&self, id: u32) {
        self.update(id, |state| state.closed = true);
    }
}

/// The state of one stream.
#[derive(Default)]
pub struct State {
    pub inbox: VecDeque<u8>,
    pub eof: bool,
    /// How many more bytes may be sent before the host grants more.
    pub credit: usize,
    closed: bool,
}

pub struct Stream {
    pub id: u32,
    channel: Arc<Channel>,
    state: Mutex<State>,
    changed: Condvar,
}

impl Stream {
    /// Sends all of `source`. Failing to read it counts as its end, as a terminal's hang-up does.
    pub fn send_all(&self, source: impl Read) {
        copy_unbuffered(source, self).ignore_failure("an unreadable source has ended");
        self.channel.send(Kind::Eof, self.id, &[]).ignore_failure("the host has gone");
    }

    /// Tells the host how this stream's request ended. A `message` means that it could not be carried out.
    pub fn report(&self, status: u32, message: &str) {
        let payload = [&status.to_be_bytes(), message.as_bytes()].concat();
        self.channel.send(Kind::Done, self.id, &payload).ignore_failure("the host has gone");
    }

    /// Ends a request that has no more data to send.
    pub fn finish(&self, result: io::Result<u32>) {
        self.channel.send(Kind::Eof, self.id, &[]).ignore_failure("the host has gone");
        match result {
            Ok(status) => self.report(status, ""),
            Err(error) if matches!(error.kind(), NotFound | NotADirectory) => {
                self.report(wire::NOT_FOUND, &error.to_string());
            }
            Err(error) => self.report(1, &error.to_string()),
        }
    }

    pub fn wait_until_closed(&self) {
        drop(self.changed.wait_while(self.state.lock().unwrap(), |state| !state.closed));
    }
}

pub fn read_frame(input: &mut impl Read) -> io::Result<(Header, Vec<u8>)> {
    let mut bytes = [0; wire::HEADER_LEN];
    input.read_exact(&mut bytes)?;
    let header = Header::decode(bytes).ok_or_else(|| io::Error::other("malformed frame"))?;
    let mut payload = vec![0; header.len];
    input.read_exact(&mut payload).map(|()| (header, payload))
}

/// Copies like `io::copy`, in pieces as large as a frame. It holds nothing back, since the other end may be waiting
/// for it.
pub fn copy_unbuffered(mut source: impl Read, mut sink: impl Write) -> io::Result<()> {
    let mut buffer = vec![0; wire::MAX_PAYLOAD];
    loop {
        match source.read(&mut buffer) {
            Ok(0) => return Ok(()),
            Ok(len) => sink.write_all(&buffer[..len]).and_then(|()| sink.flush())?,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
}

/// The `shutdown` method of a kind of socket.
pub type ShutdownFn<S> = fn(&S, Shutdown) -> io::Result<()>;

/// Returns stdout as a `File`, because `Stdout` would buffer by line.
pub fn stdout() -> io::Result<File> {
    io::stdout().as_fd().try_clone_to_owned().map(File::from)
}

/// Copies stdin to a socket and the socket to stdout, until the socket's other end stops sending.
pub fn relay_stdio<S: Send + Sync + 'static>(socket: S, shutdown: ShutdownFn<S>) -> io::Result<()>
where
    for<'a> &'a S: Read + Write,
{
    let socket = Arc::new(socket);
    let sender = socket.clone();
    thread::Builder::new().spawn(move || {
        copy_unbuffered(io::stdin(), &*sender).ignore_failure("one of the two ends has closed");
        shutdown(&sender, Shutdown::Write)
    })?;
    copy_unbuffered(&*socket, stdout()?)
}

impl Read for &Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let waiting = |state: &mut State| state.inbox.is_empty() && !state.eof && !state.closed;
        let mut state = self.changed.wait_while(self.state.lock().unwrap(), waiting).unwrap();
        let len = state.inbox.read(buffer)?;
        let eof = state.eof;
        drop(state);
        if len > 0 {
            self.channel.send(Kind::Credit, self.id, &(len as u32).to_be_bytes())?;
        } else if !eof {
            return Err(io::ErrorKind::ConnectionReset.into());
        }
        Ok(len)
    }
}

impl Write for &Stream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let waiting = |state: &mut State| state.credit == 0 && !state.closed;
        let mut state = self.changed.wait_while(self.state.lock().unwrap(), waiting).unwrap();
        if state.closed {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        let len = bytes.len().min(state.credit).min(wire::MAX_PAYLOAD);
        state.credit -= len;
        drop(state);
        self.channel.send(Kind::Data, self.id, &bytes[..len])?;
        Ok(len)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.channel.streams.lock().unwrap().remove(&self.id);
        self.channel.send(Kind::Close, self.id, &[]).ignore_failure("the host has gone");
    }
}
