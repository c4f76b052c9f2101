//! A sandbox's first process. It keeps the sandbox open until a deadline, so none lives for ever.

use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::Command;
use std::thread;
use std::time::Duration;

use crate::best_effort::BestEffort;
use crate::os;

/// Keeps the sandbox open. The first option is the number of seconds to live, which may be followed by:
///
/// - `dial SOCKET`, to connect to that socket and serve one channel on it;
/// - `accept [USER_ID]`, to change to that user, and serve a channel on each connection to the listening socket
///   that is stdin.
pub fn hold(options: &[String]) -> io::Result<()> {
    let number = |text: &String| text.parse::<u32>().map_err(io::Error::other);
    let lifetime = Duration::from_secs(options.first().map_or(Ok(0), number)?.into());
    match options {
        [_, mode, user @ ..] if mode == "accept" => {
            if let Some(user) = user.first() {
                os::become_user(number(user)?)?;
            }
            return accept(lifetime);
        }
        // If this connection fails, the host connects through the engine instead.
        [_, mode, socket] if mode == "dial" => {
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
            let spawned = thread::Builder::new().spawn(move || serve(socket.into()));
            spawned.ignore_failure("the host sees its connection close");
        }
    });
    lifeline.set_read_timeout(Some(lifetime))?;
    lifeline.read_exact(&mut [0]).ignore_failure("this only waits for the close or the deadline");
    Ok(())
}

/// Starts another guest that serves a channel on this socket, and waits for it.
fn serve(socket: OwnedFd) -> io::Result<()> {
    let mut command = Command::new(std::env::current_exe()?);
    let mut child = command.arg("serve").stdin(socket.try_clone()?).stdout(socket).spawn()?;
    // Closes this process's copies, so that the host sees the child's end.
    drop(command);
    child.wait().map(drop)
}
