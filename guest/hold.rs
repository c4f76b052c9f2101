//! A sandbox's first process. It keeps the sandbox open until a deadline, so none lives for ever.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixListener;
use std::os::unix::process::parent_id;
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use crate::os;

/// Options: the seconds to live; `accept` to serve a channel on each connection to the listening
/// socket that is stdin; then a user id to change to first.
pub fn hold(options: &[String]) -> io::Result<()> {
    let number = |text: &String| text.parse::<u32>().map_err(io::Error::other);
    let seconds = options.first().map_or(Ok(0), number)?;
    if let Some(user) = options.get(2) {
        os::become_user(number(user)?)?;
    }
    if options.get(1).is_some_and(|option| option == "accept") {
        let listener = UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let _ = thread::Builder::new().spawn(move || serve(socket.into()));
            }
        });
    }
    let (start, parent) = (Instant::now(), parent_id());
    // Where there is no process namespace, a new parent means that git-pcc has died.
    while start.elapsed().as_secs() < seconds.into() && parent_id() == parent {
        thread::sleep(Duration::from_secs(1));
    }
    Ok(())
}

fn serve(socket: OwnedFd) -> io::Result<()> {
    let mut command = Command::new(std::env::current_exe()?);
    let mut child = command.arg("serve").stdin(socket.try_clone()?).stdout(socket).spawn()?;
    // Closes this process's copies, so that the host sees the child's end.
    drop(command);
    child.wait().map(drop)
}
