//! Reaches servers on the sandbox's own loopback: it waits until one is ready, or carries a connection from the host.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream};
use std::thread;
use std::time::Duration;

use crate::channel::relay_stdio;

const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// The first message of a Postgres client: its length, the protocol's version, and a user's name.
const POSTGRES_GREETING: &[u8] = b"\0\0\0\x17\0\x03\0\0user\0postgres\0\0";
/// The code of the error with which Postgres says that it is still starting.
const POSTGRES_IS_STARTING: &[u8] = b"57P03";

/// Connects by either address, since a server that is told to use `localhost` may take only one of them.
fn connect(port: u16) -> io::Result<TcpStream> {
    let addresses: [SocketAddr; 2] =
        [(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()];
    TcpStream::connect(addresses[0])
        .or_else(|error| TcpStream::connect(addresses[1]).or(Err(error)))
}

fn parse_port(text: &str) -> io::Result<u16> {
    text.parse().map_err(io::Error::other)
}

/// Connects stdin and stdout to a port.
pub fn forward(port: &str) -> io::Result<()> {
    let socket = connect(parse_port(port)?)?;
    socket.set_nodelay(true)?;
    relay_stdio(socket, TcpStream::shutdown)
}

/// Returns once a port accepts connections.
pub fn await_port(port: &str) -> io::Result<()> {
    let port = parse_port(port)?;
    while connect(port).is_err() {
        thread::sleep(POLL_INTERVAL);
    }
    Ok(())
}

/// Returns once Postgres accepts clients. It opens its port some time before that, and turns them away.
pub fn await_postgres(port: &str) -> io::Result<()> {
    let port = parse_port(port)?;
    let is_starting = || {
        let mut socket = connect(port)?;
        socket.set_read_timeout(Some(Duration::from_secs(5)))?;
        socket.write_all(POSTGRES_GREETING)?;
        let mut reply = [0; 512];
        let length = socket.read(&mut reply)?;
        let mut codes = reply[..length].windows(POSTGRES_IS_STARTING.len());
        io::Result::Ok(codes.any(|code| code == POSTGRES_IS_STARTING))
    };
    while is_starting().unwrap_or(true) {
        thread::sleep(POLL_INTERVAL);
    }
    Ok(())
}
