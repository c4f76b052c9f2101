//! Joins its own stdin and stdout to a channel's keeper, and starts that keeper if the channel is new.

use std::fs;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::{UnixListener, UnixStream};

use crate::wire::{self, Kind};
use crate::{link, place};

/// `keeper` has the options for a new one, and is empty once the host has heard from it.
pub fn attach(token: &str, keeper: &[String]) -> io::Result<()> {
    let path = place::join("channels").join(token);
    let socket = match UnixStream::connect(&path) {
        Ok(socket) => socket,
        Err(_) if keeper.is_empty() => {
            return link::stdout()?.write_all(&wire::frame(Kind::Close, 0, &[]));
        }
        Err(_) => {
            let _ = fs::remove_file(&path);
            let listener = OwnedFd::from(UnixListener::bind(&path)?);
            place::daemon("keep").arg(&path).args(keeper).stdin(listener).spawn()?;
            UnixStream::connect(&path)?
        }
    };
    link::join(socket, UnixStream::shutdown)
}
