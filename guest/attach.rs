//! Joins its own stdin and stdout to a channel's keeper, and starts that keeper if the channel is new.

use std::fs::{self, File};
use std::io::{self, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::thread;

use crate::link::pour;
use crate::place;
use crate::wire::{self, Kind};

/// `keeper` has the options for a new one, and is empty once the host has heard from it.
pub fn attach(token: &str, keeper: &[String]) -> io::Result<()> {
    let path = place::join("channels").join(token);
    let mut output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let socket = match UnixStream::connect(&path) {
        Ok(socket) => socket,
        Err(_) if keeper.is_empty() => return output.write_all(&wire::frame(Kind::Close, 0, &[])),
        Err(_) => {
            let _ = fs::remove_file(&path);
            let listener = OwnedFd::from(UnixListener::bind(&path)?);
            place::daemon("keep").arg(&path).args(keeper).stdin(listener).spawn()?;
            UnixStream::connect(&path)?
        }
    };
    let sender = socket.try_clone()?;
    thread::Builder::new().spawn(move || {
        let _ = pour(io::stdin(), &sender);
        sender.shutdown(Shutdown::Write)
    })?;
    pour(socket, output)
}
