//! Connects the guest's stdin and stdout to a channel's daemon, and starts that daemon if the channel is new.

use std::fs;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::{UnixListener, UnixStream};

use crate::best_effort::BestEffort;
use crate::wire::{self, Kind};
use crate::{channel, folder};

/// Attaches to a channel. `daemon_args` is empty once the host has heard from the daemon, and then a missing daemon
/// means that the channel has closed.
pub fn attach(channel_id: &str, daemon_args: &[String]) -> io::Result<()> {
    let path = folder::path("channels").join(channel_id);
    let socket = match UnixStream::connect(&path) {
        Ok(socket) => socket,
        Err(_) if daemon_args.is_empty() => {
            return channel::stdout()?.write_all(&wire::frame(Kind::Close, 0, &[]));
        }
        Err(_) => {
            fs::remove_file(&path).ignore_failure("usually there is no stale socket");
            let listener = OwnedFd::from(UnixListener::bind(&path)?);
            folder::background_command("keep")
                .arg(&path)
                .args(daemon_args)
                .stdin(listener)
                .spawn()?;
            UnixStream::connect(&path)?
        }
    };
    channel::relay_stdio(socket, UnixStream::shutdown)
}
