//! The guest's end of a resumable stream. This daemon keeps one channel open while the host's connections come and
//! go, so that no byte is lost or repeated. The channel itself is served by a child process, here called the server.

use std::io::{self, BufReader, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::Stdio;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, mpsc};
use std::thread;
use std::time::Duration;

use crate::backlog::{self, Backlog, HEARTBEAT_INTERVAL};
use crate::best_effort::BestEffort;
use crate::channel::read_frame;
use crate::wire::{self, Kind};
use crate::{folder, os, usage};

#[derive(Default)]
struct State {
    backlog: Backlog,
    /// How many bytes have been received from the host over all connections.
    received: u64,
    /// The newest connection, which replaces all earlier ones.
    connection: Option<UnixStream>,
    /// This number goes up whenever a connection starts or ends. The threads of an older connection then stop.
    generation: u64,
    /// How long this process has been running since it last heard from the host. A pause does not count.
    silent_seconds: u64,
    server_has_ended: bool,
    host_has_closed: bool,
}

struct GuestDaemon {
    state: Mutex<State>,
    changed: Condvar,
    /// The bytes on their way to the server. The queue has no limit of its own, so that confirmations are read
    /// even while the server is busy. The streams' windows limit it.
    to_server: mpsc::Sender<Vec<u8>>,
}

/// Runs the daemon, whose stdin is the listening socket at `socket_path`.
///
/// It gives up after `timeout_seconds` without the host. With 0, it waits for as long as the sandbox lives.
pub fn run(socket_path: &str, timeout_seconds: u64, memory_limit: u64) -> io::Result<()> {
    let listener = UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);
    os::adopt_orphans();
    let mut server =
        folder::guest_command("serve").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let mut server_input = server.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
    let server_output = server.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
    usage::limit_memory(memory_limit);

    let (to_server, queue) = mpsc::channel::<Vec<u8>>();
    let daemon =
        Arc::new(GuestDaemon { state: Mutex::default(), changed: Condvar::new(), to_server });
    thread::spawn(move || queue.iter().try_for_each(|bytes| server_input.write_all(&bytes)));
    thread::spawn({
        let daemon = daemon.clone();
        move || daemon.fill_backlog(server_output)
    });
    thread::spawn({
        let daemon = daemon.clone();
        move || daemon.accept_connections(&listener)
    });

    daemon.wait_for_close(timeout_seconds);
    os::kill_and_reap_descendants();
    std::fs::remove_file(socket_path)
}

impl GuestDaemon {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Waits until the host closes the channel, or has been silent for too long.
    fn wait_for_close(&self, timeout_seconds: u64) {
        let mut state = self.lock();
        while !state.host_has_closed
            && (timeout_seconds == 0 || state.silent_seconds < timeout_seconds)
        {
            let is_open = |state: &mut State| !state.host_has_closed;
            state =
                self.changed.wait_timeout_while(state, Duration::from_secs(1), is_open).unwrap().0;
            state.silent_seconds += 1;
        }
    }

    /// Moves the server's output into the backlog, as fast as the host confirms it.
    fn fill_backlog(&self, mut server_output: impl Read) {
        let mut buffer = vec![0; wire::MAX_PAYLOAD];
        while let Ok(len @ 1..) = server_output.read(&mut buffer) {
            let is_full = |state: &mut State| !state.backlog.has_room();
            self.changed.wait_while(self.lock(), is_full).unwrap().backlog.push(&buffer[..len]);
            self.changed.notify_all();
        }
        self.lock().server_has_ended = true;
        self.changed.notify_all();
    }

    fn accept_connections(self: Arc<Self>, listener: &UnixListener) {
        for socket in listener.incoming().flatten() {
            let daemon = self.clone();
            let serve = move || {
                daemon.serve_connection(&socket);
                socket.shutdown(Shutdown::Both)
            };
            thread::Builder::new().spawn(serve).ignore_failure("the host connects again");
        }
    }

    /// Carries the channel over one connection, until that breaks or is replaced.
    fn serve_connection(&self, socket: &UnixStream) {
        let mut input = BufReader::with_capacity(wire::MAX_PAYLOAD, socket);
        let Some(Resumed { generation, received }) = self.resume(socket, &mut input) else {
            return;
        };

        thread::scope(|scope| {
            let send = || self.send(socket, generation, received);
            if thread::Builder::new().spawn_scoped(scope, send).is_err() {
                return;
            }
            while self.receive_frame(&mut input, generation).is_some() {}

            // This stops the sending thread, unless a newer connection already has.
            let mut state = self.lock();
            if state.generation == generation {
                state.generation += 1;
            }
            self.changed.notify_all();
            socket.shutdown(Shutdown::Both).ignore_failure("the connection has already ended");
        });
    }

    /// Reads the host's greeting, and makes this connection the current one. Returns `None` for a bad greeting.
    fn resume(&self, socket: &UnixStream, input: &mut impl Read) -> Option<Resumed> {
        let (header, count) = read_frame(input).ok()?;
        if header.kind != Kind::Hello {
            return None;
        }

        let mut state = self.lock();
        state.backlog.rewind(backlog::parse_count(&count)?)?;
        if let Some(older) = state.connection.replace(socket.try_clone().ok()?) {
            older.shutdown(Shutdown::Both).ignore_failure("the connection has already ended");
        }
        state.generation += 1;
        self.changed.notify_all();
        Some(Resumed { generation: state.generation, received: state.received })
    }

    /// Reads and applies one frame from the host. Returns `None` when the connection is over.
    fn receive_frame(&self, input: &mut impl Read, generation: u64) -> Option<()> {
        let (header, payload) = read_frame(input).ok()?;
        let mut state = self.lock();
        if state.generation != generation {
            return None;
        }

        state.silent_seconds = 0;
        match header.kind {
            Kind::Data => {
                state.received += payload.len() as u64;
                self.to_server
                    .send(payload)
                    .ignore_failure("the host is told that the server has ended");
            }
            Kind::Credit => state.backlog.confirm(backlog::parse_count(&payload)?)?,
            Kind::Close => state.host_has_closed = true,
            _ => return None,
        }
        self.changed.notify_all();
        Some(())
    }

    /// Sends the backlog, confirmations and heartbeats. `confirmed` is how many received bytes the host is told of.
    fn send(&self, mut socket: &UnixStream, generation: u64, mut confirmed: u64) -> io::Result<()> {
        socket.write_all(&backlog::count_frame(Kind::Hello, confirmed))?;
        loop {
            let is_idle = |state: &mut State| {
                let owes_confirmation =
                    state.received - confirmed >= backlog::CONFIRMATION_THRESHOLD;
                let has_something_to_send =
                    owes_confirmation || state.backlog.has_unsent() || state.server_has_ended;
                state.generation == generation && !has_something_to_send
            };
            let mut state = self
                .changed
                .wait_timeout_while(self.lock(), HEARTBEAT_INTERVAL, is_idle)
                .unwrap()
                .0;
            if state.generation != generation {
                return Ok(());
            }
            let data = state.backlog.next_frame();
            let is_last = data.is_none() && state.server_has_ended;
            confirmed = state.received;
            drop(state);

            let confirmation = backlog::count_frame(Kind::Credit, confirmed);
            socket.write_all(&[data.unwrap_or_default(), confirmation].concat())?;
            if is_last {
                return socket.write_all(&wire::frame(Kind::Close, 0, &[]));
            }
        }
    }
}

/// The daemon's counters at the moment that a connection became the current one.
struct Resumed {
    generation: u64,
    received: u64,
}
