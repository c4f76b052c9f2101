//! Joins its own stdin and stdout to the host's desk, for an agent's hooks and MCP client.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpStream};
use std::thread;

pub fn call(port: &str, service: &str) -> io::Result<()> {
    let mut socket =
        TcpStream::connect((Ipv4Addr::LOCALHOST, port.parse().map_err(io::Error::other)?))?;
    socket.set_nodelay(true)?;
    socket.write_all(format!("{service}\n").as_bytes())?;
    let sender = socket.try_clone()?;
    thread::Builder::new().spawn(move || {
        let _ = pass(io::stdin(), &sender);
        sender.shutdown(Shutdown::Write)
    })?;
    pass(socket, io::stdout())
}

/// Holds nothing back, since the other end may be waiting for it.
fn pass(mut from: impl Read, mut to: impl Write) -> io::Result<()> {
    let mut buffer = vec![0; 64 * 1024];
    while let len @ 1.. = from.read(&mut buffer)? {
        to.write_all(&buffer[..len]).and_then(|()| to.flush())?;
    }
    Ok(())
}
