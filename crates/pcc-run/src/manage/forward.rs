//! Lets the user reach a server in a running sandbox. Connections go over the guest's channel, so the sandbox gains no
//! network, and only this machine's loopback listens for them.

use std::convert::Infallible;
use std::net::Ipv4Addr;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use pcc_core::error::{Context, Error, OrLog, Result};
use pcc_repo::project::Project;
use pcc_repo::state::runs;
use pcc_sandbox::{Channel, Program};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};

use crate::console::signals::Interrupts;
use crate::events::EventSink;
use crate::run::Run;

/// Forwards connections until the run ends or the user interrupts. Without a `local_port`, it takes the same number if
/// that is free, and else any. `on_listening` is told which it is.
pub async fn forward(
    project: Project,
    name: &str,
    port: u16,
    local_port: Option<u16>,
    events: &EventSink,
    on_listening: impl FnOnce(u16),
) -> Result<()> {
    let found = runs::find(&project, name)?;
    let run = super::attach(project, found, None).await?;
    if run.layout.uses_host_paths {
        return Err(Error::usage("this sandbox's servers are on this machine's loopback already")
            .hint(format!("connect to localhost:{port}")));
    }
    let channel = run.provider.connect(run.id()).await?;
    let listener = listen(port, local_port).await?;
    let mut interrupts = Interrupts::catch()?;
    on_listening(listener.local_addr().context("cannot listen")?.port());

    tokio::select! {
        served = serve(&listener, &run, &channel, port, events) => match served? {},
        // The sandbox makes no connection over this channel, so this returns only once it has gone.
        _ = channel.accept() => events.note("the run has ended"),
        () = interrupts.next() => {}
    }
    Ok(())
}

async fn listen(port: u16, local_port: Option<u16>) -> Result<TcpListener> {
    let bind = |port: u16| TcpListener::bind((Ipv4Addr::LOCALHOST, port));
    match (bind(local_port.unwrap_or(port)).await, local_port) {
        (Err(_), None) => bind(0).await.context("cannot listen"),
        (bound, _) => bound.or_hint(
            format_args!("cannot listen on port {}", local_port.unwrap_or(port)),
            "choose another with --local-port",
        ),
    }
}

async fn serve(
    listener: &TcpListener,
    run: &Run,
    channel: &Channel,
    port: u16,
    events: &EventSink,
) -> Result<Infallible> {
    let mut connections = FuturesUnordered::new();
    loop {
        tokio::select! {
            accepted = listener.accept() => {
                let (socket, _) = accepted.context("cannot accept a connection")?;
                connections.push(carry(socket, run, channel, port));
            }
            Some(has_connected) = connections.next() => if !has_connected {
                events.warn(format!("nothing answers on port {port} in the sandbox"));
            }
        }
    }
}

/// Carries one connection. Returns false if no server took it.
async fn carry(mut socket: TcpStream, run: &Run, channel: &Channel, port: u16) -> bool {
    let port = port.to_string();
    let running = channel.spawn(Program::of([
        run.layout.guest.as_os_str(),
        "forward".as_ref(),
        port.as_ref(),
    ]));
    socket.set_nodelay(true).or_trace("the connection has closed");
    let (mut from_client, mut to_client) = socket.split();
    let (mut to_server, mut from_server) = (running.stdio.clone(), running.stdio.clone());
    let send = async {
        tokio::io::copy(&mut from_client, &mut to_server).await.or_trace("the client has gone");
        to_server.shutdown().await.or_trace("the server has gone");
        std::future::pending().await
    };
    let received = tokio::select! {
        received = tokio::io::copy(&mut from_server, &mut to_client) => received,
        never = send => never,
    };
    !matches!(received, Ok(0)) || matches!(running.wait().await, Ok((0, _)))
}
