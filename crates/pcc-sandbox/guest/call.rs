//! Connects the guest's stdin and stdout to a service on the host: to git-pcc itself, for an agent's hooks and MCP
//! client, or to the proxy, for `ssh`. It also probes whether the sandbox's network is closed.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpStream, ToSocketAddrs};
use std::thread;
use std::time::Duration;

use crate::channel::relay_stdio;

fn connect_and_send(port: &str, greeting: &str) -> io::Result<TcpStream> {
    let mut socket =
        TcpStream::connect((Ipv4Addr::LOCALHOST, port.parse().map_err(io::Error::other)?))?;
    socket.set_nodelay(true)?;
    socket.write_all(greeting.as_bytes()).map(|()| socket)
}

pub fn call_service(port: &str, service: &str) -> io::Result<()> {
    relay_stdio(connect_and_send(port, &format!("{service}\n"))?, TcpStream::shutdown)
}

pub fn connect_through_proxy(proxy_port: &str, host: &str, port: &str) -> io::Result<()> {
    let to = if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
    let mut socket =
        connect_and_send(proxy_port, &format!("CONNECT {to} HTTP/1.1\r\nHost: {to}\r\n\r\n"))?;

    // The response's head is read a byte at a time, since what follows it comes from the server.
    let mut head = Vec::new();
    let mut byte = [0];
    while !head.ends_with(b"\r\n\r\n") {
        socket.read_exact(&mut byte)?;
        head.extend(byte);
    }
    if !head.starts_with(b"HTTP/1.1 200") {
        let mut reason = [0; 1024];
        let len = socket.read(&mut reason)?;
        return Err(io::Error::other(String::from_utf8_lossy(&reason[..len]).trim()));
    }
    relay_stdio(socket, TcpStream::shutdown)
}

/// Prints whether an address can be reached. Without an address, it tries the API of the Kubernetes cluster that it
/// runs in.
pub fn probe(address: Option<&String>) -> io::Result<()> {
    let variable = |name| std::env::var(name).map_err(io::Error::other);
    let mut addresses = match address {
        Some(address) => address.to_socket_addrs()?,
        None => {
            let port: u16 =
                variable("KUBERNETES_SERVICE_PORT")?.parse().map_err(io::Error::other)?;
            (variable("KUBERNETES_SERVICE_HOST")?, port).to_socket_addrs()?
        }
    };
    let address = addresses.next().ok_or(io::ErrorKind::NotFound)?;

    // Some network plugins apply a policy a moment after the pod has started.
    let is_open = (0..3).all(|attempt| {
        thread::sleep(Duration::from_secs(attempt));
        TcpStream::connect_timeout(&address, Duration::from_secs(1)).is_ok()
    });
    writeln!(io::stdout(), "{}", if is_open { "open" } else { "closed" })
}
