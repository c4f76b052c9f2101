//! Accepts connections on the sandbox's loopback, or on a socket there, and carries each to the host.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::Duration;

use crate::best_effort::BestEffort;
use crate::channel::{Channel, ShutdownFn, copy_unbuffered};
use crate::wire::{self, Kind};
use crate::{folder, os};

static NEXT_STREAM: AtomicU32 = AtomicU32::new(2);
static OPEN_CONNECTIONS: Mutex<usize> = Mutex::new(0);
static CONNECTION_ENDED: Condvar = Condvar::new();

/// Counts as one of the connections that the host allows at once, until it is dropped.
struct ConnectionPermit;

impl ConnectionPermit {
    fn acquire() -> Self {
        let full = |open: &mut usize| *open >= wire::MAX_CONNECTIONS;
        *CONNECTION_ENDED.wait_while(OPEN_CONNECTIONS.lock().unwrap(), full).unwrap() += 1;
        Self
    }
}

impl Drop for ConnectionPermit {
    fn drop(&mut self) {
        *OPEN_CONNECTIONS.lock().unwrap() -= 1;
        CONNECTION_ENDED.notify_one();
    }
}

/// Listens on a loopback port, or on any free one for port 0. Returns the port.
pub fn listen(port: u16, channel: &Arc<Channel>) -> io::Result<u16> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
    let port = listener.local_addr()?.port();
    let accept = move || loop {
        let (socket, peer) = listener.accept()?;
        if !folder::is_in_pool() || is_from_this_user(peer, port) {
            return socket.set_nodelay(true).map(|()| socket);
        }
    };
    serve(accept, TcpStream::shutdown, port, channel).map(|()| port)
}

/// Returns whether this user made a connection. In a pool, other runs are on the same loopback.
fn is_from_this_user(peer: SocketAddr, port: u16) -> bool {
    let SocketAddr::V4(peer) = peer else { return false };
    let hex =
        |ip: &Ipv4Addr, port: u16| format!("{:08X}:{port:04X}", u32::from_ne_bytes(ip.octets()));
    let from = hex(peer.ip(), peer.port());
    let to = hex(&Ipv4Addr::LOCALHOST, port);
    let ipv4_mapped_prefix = format!("{:024X}", u32::from_ne_bytes([0, 0, 255, 255]));
    let has_connection = |(table, prefix): (&str, &str)| {
        let wanted =
            [format!("{prefix}{from}"), format!("{prefix}{to}"), os::user_id().to_string()];
        std::fs::read_to_string(table).unwrap_or_default().lines().any(|line| {
            let fields: Vec<_> = line.split_whitespace().collect();
            // These columns are the local address, the remote address and the user id.
            fields.len() > 7 && wanted == [fields[1], fields[2], fields[7]]
        })
    };
    // The kernel can skip a line of a table that changes while it is read.
    (0..3).any(|_| {
        [("/proc/net/tcp", ""), ("/proc/net/tcp6", &*ipv4_mapped_prefix)]
            .into_iter()
            .any(has_connection)
    })
}

/// Listens on a Unix socket, whose connections are reported to the host as being made to `port`.
pub fn listen_at(path: &Path, port: u16, channel: &Arc<Channel>) -> io::Result<()> {
    let listener = UnixListener::bind(path)?;
    serve(move || listener.accept().map(|(socket, _)| socket), UnixStream::shutdown, port, channel)
}

fn serve<S: Send + Sync + 'static>(
    accept: impl Fn() -> io::Result<S> + Send + 'static,
    shutdown: ShutdownFn<S>,
    port: u16,
    channel: &Arc<Channel>,
) -> io::Result<()>
where
    for<'a> &'a S: Read + Write,
{
    let channel = channel.clone();
    thread::Builder::new().spawn(move || {
        for socket in std::iter::repeat_with(accept) {
            let Ok(socket) = socket else {
                // Most likely there are no free file descriptors, so some get time to close.
                thread::sleep(Duration::from_millis(50));
                continue;
            };
            let permit = ConnectionPermit::acquire();
            let channel = channel.clone();
            let relay = move || {
                relay_connection(&socket, shutdown, port, &channel)
                    .ignore_failure("one of the two ends has closed");
                drop(permit);
            };
            thread::Builder::new()
                .spawn(relay)
                .ignore_failure("the client sees its connection close");
        }
    })?;
    Ok(())
}

fn relay_connection<S: Sync>(
    socket: &S,
    shutdown: ShutdownFn<S>,
    port: u16,
    channel: &Arc<Channel>,
) -> io::Result<()>
where
    for<'a> &'a S: Read + Write,
{
    let stream = channel.register(NEXT_STREAM.fetch_add(2, Ordering::Relaxed));
    channel.send(Kind::Connect, stream.id, &u32::from(port).to_be_bytes())?;
    thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, || stream.send_all(socket))?;
        if copy_unbuffered(&*stream, socket).is_ok() {
            shutdown(socket, Shutdown::Write).ignore_failure("the client has gone");
            stream.wait_until_closed();
        }
        channel.close(stream.id);
        shutdown(socket, Shutdown::Both)
    })
}
