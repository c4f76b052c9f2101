//! Keeps one channel open while the host's connections to it come and go, so that no byte is lost or repeated.

use std::io::{self, BufReader, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::Stdio;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, mpsc};
use std::thread;
use std::time::Duration;

use crate::backlog::{self, Backlog, HEARTBEAT};
use crate::link::read_frame;
use crate::wire::{self, Kind};
use crate::{os, place, usage};

#[derive(Default)]
struct State {
    backlog: Backlog,
    received: u64,
    /// The newest connection, which alone counts, and its number.
    connection: Option<UnixStream>,
    number: u64,
    /// Seconds that this process has been awake since it last heard the host. A paused sandbox adds none.
    silence: u64,
    server_has_ended: bool,
    host_has_closed: bool,
}

struct Keeper {
    state: Mutex<State>,
    changed: Condvar,
    /// Unbounded, so that confirmations are read even while the server is busy. The streams' windows bound it.
    to_server: mpsc::Sender<Vec<u8>>,
}

/// Stdin is the listening socket. With a `patience` of 0 it waits for the host as long as the sandbox lives.
pub fn keep(socket: &str, patience: u64, memory: u64) -> io::Result<()> {
    let listener = UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);
    os::adopt_orphans();
    let mut server = place::guest("serve").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let (mut input, output) =
        server.stdin.take().zip(server.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
    let (to_server, queue) = mpsc::channel::<Vec<u8>>();
    let keeper = Arc::new(Keeper { state: Mutex::default(), changed: Condvar::new(), to_server });
    let collector = keeper.clone();
    let greeter = keeper.clone();
    usage::limit_memory(memory);
    thread::spawn(move || queue.iter().try_for_each(|bytes| input.write_all(&bytes)));
    thread::spawn(move || collector.collect(output));
    thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let keeper = greeter.clone();
            let _ = thread::Builder::new().spawn(move || {
                let _ = keeper.converse(&socket);
                socket.shutdown(Shutdown::Both)
            });
        }
    });
    keeper.wait_for_the_end(patience);
    os::kill_and_reap_descendants();
    std::fs::remove_file(socket)
}

impl Keeper {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    fn wait_for_the_end(&self, patience: u64) {
        let mut state = self.lock();
        while !state.host_has_closed && (patience == 0 || state.silence < patience) {
            let goes_on = |state: &mut State| !state.host_has_closed;
            state =
                self.changed.wait_timeout_while(state, Duration::from_secs(1), goes_on).unwrap().0;
            state.silence += 1;
        }
    }

    fn collect(&self, mut server: impl Read) {
        let mut buffer = vec![0; wire::MAX_PAYLOAD];
        while let Ok(len @ 1..) = server.read(&mut buffer) {
            let is_full = |state: &mut State| !state.backlog.has_room();
            self.changed.wait_while(self.lock(), is_full).unwrap().backlog.push(&buffer[..len]);
            self.changed.notify_all();
        }
        self.lock().server_has_ended = true;
        self.changed.notify_all();
    }

    fn converse(&self, socket: &UnixStream) -> Option<()> {
        let mut input = BufReader::with_capacity(wire::MAX_PAYLOAD, socket);
        let (_, hello) = read_frame(&mut input).ok().filter(|(it, _)| it.kind == Kind::Hello)?;
        let mut state = self.lock();
        state.backlog.rewind(backlog::count(&hello)?)?;
        if let Some(older) = state.connection.replace(socket.try_clone().ok()?) {
            let _ = older.shutdown(Shutdown::Both);
        }
        state.number += 1;
        let number = state.number;
        let received = state.received;
        drop(state);
        self.changed.notify_all();
        thread::scope(|scope| {
            let sender = thread::Builder::new();
            sender.spawn_scoped(scope, || self.send(socket, number, received)).ok()?;
            while self.receive(&mut input, number).is_some() {}
            let mut state = self.lock();
            state.number += u64::from(state.number == number);
            self.changed.notify_all();
            socket.shutdown(Shutdown::Both).ok()
        })
    }

    fn receive(&self, input: &mut impl Read, number: u64) -> Option<()> {
        let (header, payload) = read_frame(input).ok()?;
        let mut state = Some(self.lock()).filter(|state| state.number == number)?;
        state.silence = 0;
        match header.kind {
            Kind::Data => {
                state.received += payload.len() as u64;
                let _ = self.to_server.send(payload);
            }
            Kind::Credit => state.backlog.confirm(backlog::count(&payload)?)?,
            Kind::Close => state.host_has_closed = true,
            _ => return None,
        }
        self.changed.notify_all();
        Some(())
    }

    fn send(&self, mut socket: &UnixStream, number: u64, mut told: u64) -> io::Result<()> {
        socket.write_all(&backlog::count_frame(Kind::Hello, told))?;
        loop {
            let is_idle = |state: &mut State| {
                let owes_a_count = state.received - told >= backlog::LIMIT as u64 / 4;
                state.number == number
                    && !(owes_a_count || state.backlog.has_unsent() || state.server_has_ended)
            };
            let mut state =
                self.changed.wait_timeout_while(self.lock(), HEARTBEAT, is_idle).unwrap().0;
            if state.number != number {
                return Ok(());
            }
            let data = state.backlog.next_frame();
            let is_over = data.is_none() && state.server_has_ended;
            told = state.received;
            drop(state);
            let count = backlog::count_frame(Kind::Credit, told);
            socket.write_all(&[data.unwrap_or_default(), count].concat())?;
            if is_over {
                return socket.write_all(&wire::frame(Kind::Close, 0, &[]));
            }
        }
    }
}
