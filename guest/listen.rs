//! Accepts connections on the sandbox's loopback, or on a socket there, and carries each to the host.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::Duration;

use crate::link::{Link, pour};
use crate::wire::{self, Kind};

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
    let accept =
        move || listener.accept().and_then(|(socket, _)| socket.set_nodelay(true).map(|()| socket));
    serve(accept, TcpStream::shutdown, port, link).map(|()| port)
}

pub fn listen_at(path: &Path, port: u16, link: &Arc<Link>) -> io::Result<()> {
    let listener = UnixListener::bind(path)?;
    serve(move || listener.accept().map(|(socket, _)| socket), UnixStream::shutdown, port, link)
}

type Shut<S> = fn(&S, Shutdown) -> io::Result<()>;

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
            let (slot, link) = (Slot::wait(), link.clone());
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
