//! A sandbox's first process. It keeps the sandbox open until a deadline, so none lives for ever.

use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::Command;
use std::thread;
use std::time::Duration;

use crate::os;

/// Options: the seconds to live. Then `dial` and a socket to serve one channel on; or `accept`, to serve one on
/// each connection to the listening socket that is stdin, and perhaps a user id to change to first.
pub fn hold(options: &[String]) -> io::Result<()> {
    let number = |text: &String| text.parse::<u32>().map_err(io::Error::other);
    let lifetime = Duration::from_secs(options.first().map_or(Ok(0), number)?.into());
    match options {
        [_, how, user @ ..] if how == "accept" => {
            if let Some(user) = user.first() {
                os::become_user(number(user)?)?;
            }
            return accept(lifetime);
        }
        // If this fails, the host comes in through the engine.
        [_, how, socket] if how == "dial" => {
            if let Ok(socket) = UnixStream::connect(socket) {
                thread::spawn(move || serve(socket.into()));
            }
        }
        _ => {}
    }
    thread::sleep(lifetime);
    Ok(())
}

fn accept(lifetime: Duration) -> io::Result<()> {
    let listener = UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);
    // Nothing is ever sent on the first connection. It closes when git-pcc dies.
    let (mut lifeline, _) = listener.accept()?;
    thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let _ = thread::Builder::new().spawn(move || serve(socket.into()));
        }
    });
    lifeline.set_read_timeout(Some(lifetime))?;
    let _ = lifeline.read_exact(&mut [0]);
    Ok(())
}

fn serve(socket: OwnedFd) -> io::Result<()> {
    let mut command = Command::new(std::env::current_exe()?);
    let mut child = command.arg("serve").stdin(socket.try_clone()?).stdout(socket).spawn()?;
    // Closes this process's copies, so that the host sees the child's end.
    drop(command);
    child.wait().map(drop)
}
