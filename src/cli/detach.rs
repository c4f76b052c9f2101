//! `--detach`: the same command runs again in a session of its own. Until its run has started it shares
//! this process's outputs, so every early error is seen and sets the exit status.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{ExitCode, Stdio};

use pcc_core::error::{Context, Result};
use pcc_core::process::{Process, this_program, variable};

use super::Exit;

const MARK: &str = "PCC_IS_DETACHED";

pub fn is_detached() -> bool {
    variable(MARK).is_some()
}

/// The prompt goes along on stdin, since its file may be a pipe that only this process can read.
pub fn start(prompt: &str) -> Result<ExitCode> {
    let (mut ours, theirs) = UnixStream::pair().context("cannot detach")?;
    let process = Process::new(this_program()?)
        .args(std::env::args_os().skip(1))
        .env(MARK, "1")
        .stdin(OwnedFd::from(theirs));
    let mut child = process.detached().spawn(Stdio::inherit(), Stdio::inherit())?;
    let _ = ours.write_all(prompt.as_bytes()).and_then(|()| ours.shutdown(Shutdown::Write));
    if ours.read_exact(&mut [0]).is_ok() {
        return Ok(Exit::when(true));
    }
    let code = child.wait().context("cannot wait for the run")?.code();
    Ok(ExitCode::from(code.map_or(Exit::Error as u8, |code| code as u8)))
}

/// Lets go of the terminal, and tells the waiting process that the run has started.
pub fn release() {
    if let Ok(null) = File::options().write(true).open("/dev/null") {
        let _ = rustix::stdio::dup2_stdout(&null).and(rustix::stdio::dup2_stderr(&null));
    }
    let _ = rustix::io::write(io::stdin(), b"!");
}
