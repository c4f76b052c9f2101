//! Accepts connections on the sandbox's loopback, or on a socket there, and carries each to the host.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::Duration;

use crate::link::{Link, Shut, pour};
use crate::wire::{self, Kind};
use crate::{os, place};

static NEXT_STREAM: AtomicU32 = AtomicU32::new(2);
static OPEN: Mutex<usize> = Mutex::new(0);
static ONE_ENDED: Condvar = Condvar::new();

/// One of the connections that the host allows at once.
struct Slot;

impl Slot {
    fn wait() -> Self {
        let full = |open: &mut usize| *open >= wire::MAX_CONNECTIONS;
        *ONE_ENDED.wait_while(OPEN.lock().unwrap(), full).unwrap() += 1;
        Self
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        *OPEN.lock().unwrap() -= 1;
        ONE_ENDED.notify_one();
    }
}

pub fn listen(port: u16, link: &Arc<Link>) -> io::Result<u16> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
    let port = listener.local_addr()?.port();
    let accept = move || loop {
        let (socket, peer) = listener.accept()?;
        if !place::is_shared() || is_own(peer, port) {
            return socket.set_nodelay(true).map(|()| socket);
        }
    };
    serve(accept, TcpStream::shutdown, port, link).map(|()| port)
}

/// Whether this user made the connection. In a pool, other runs are on the same loopback.
fn is_own(peer: SocketAddr, port: u16) -> bool {
    let SocketAddr::V4(peer) = peer else { return false };
    let hex =
        |ip: &Ipv4Addr, port: u16| format!("{:08X}:{port:04X}", u32::from_ne_bytes(ip.octets()));
    let from = hex(peer.ip(), peer.port());
    let to = hex(&Ipv4Addr::LOCALHOST, port);
    let mapped = format!("{:024X}", u32::from_ne_bytes([0, 0, 255, 255]));
    let has_it = |(table, prefix): (&str, &str)| {
        let wanted = [format!("{prefix}{from}"), format!("{prefix}{to}"), os::user().to_string()];
        std::fs::read_to_string(table).unwrap_or_default().lines().any(|line| {
            let fields: Vec<_> = line.split_whitespace().collect();
            fields.len() > 7 && wanted == [fields[1], fields[2], fields[7]]
        })
    };
    // The kernel can skip a line of a table that changes while it is read.
    (0..3).any(|_| [("/proc/net/tcp", ""), ("/proc/net/tcp6", &*mapped)].into_iter().any(has_it))
}

pub fn listen_at(path: &Path, port: u16, link: &Arc<Link>) -> io::Result<()> {
    let listener = UnixListener::bind(path)?;
    serve(move || listener.accept().map(|(socket, _)| socket), UnixStream::shutdown, port, link)
}

fn serve<S: Send + Sync + 'static>(
    accept: impl Fn() -> io::Result<S> + Send + 'static,
    shut: Shut<S>,
    port: u16,
    link: &Arc<Link>,
) -> io::Result<()>
where
    for<'a> &'a S: Read + Write,
{
    let link = link.clone();
    thread::Builder::new().spawn(move || {
        for socket in std::iter::repeat_with(accept) {
            let Ok(socket) = socket else {
                // Out of descriptors, most likely. Let some close.
                thread::sleep(Duration::from_millis(50));
                continue;
            };
            let slot = Slot::wait();
            let link = link.clone();
            let _ = thread::Builder::new().spawn(move || {
                let _ = carry(&socket, shut, port, &link);
                drop(slot);
            });
        }
    })?;
    Ok(())
}

fn carry<S: Sync>(socket: &S, shut: Shut<S>, port: u16, link: &Arc<Link>) -> io::Result<()>
where
    for<'a> &'a S: Read + Write,
{
    let stream = link.register(NEXT_STREAM.fetch_add(2, Ordering::Relaxed));
    link.send(Kind::Connect, stream.id, &u32::from(port).to_be_bytes())?;
    thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, || stream.send_all(socket))?;
        if pour(&*stream, socket).is_ok() {
            let _ = shut(socket, Shutdown::Write);
            stream.wait_until_closed();
        }
        link.close(stream.id);
        shut(socket, Shutdown::Both)
    })
}
