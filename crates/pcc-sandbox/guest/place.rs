//! A remote sandbox's one folder, which the guest finds from its own path, and the daemons that it starts there.

use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::{os, usage, wire};

/// Every process that the host starts inherits this variable, by which `reset` knows it.
const MARK: &str = "PCC_SANDBOX_FOLDER";

fn own_path() -> PathBuf {
    std::env::args_os().next().unwrap_or_default().into()
}

pub fn join(name: &str) -> PathBuf {
    own_path().ancestors().nth(2).unwrap_or(Path::new("/")).join(name)
}

/// Whether other runs have users of their own on this same system.
pub fn is_shared() -> bool {
    std::env::var_os(wire::POOL_VARIABLE).is_some()
}

pub fn guest(verb: &str) -> Command {
    let mut command = Command::new(own_path());
    command.arg(verb);
    command
}

/// The guest again, with the sandbox's variables, in a session that outlives the command that starts it.
pub fn daemon(verb: &str) -> Command {
    let mut path =
        std::env::var_os("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
    // Last, so that the image's own agent wins.
    path.extend([":".as_ref(), join("kit/bin").as_os_str()]);
    let mut command = guest(verb);
    command.envs(wire::FIXED_ENVIRONMENT).env("LANG", "C.UTF-8").env("HOME", join("home"));
    command.env("PATH", path).env(MARK, join("")).current_dir("/");
    if is_shared() {
        command.env("TMPDIR", join("tmp")).env("CLAUDE_CODE_TMPDIR", join("tmp"));
    }
    command.stdout(Stdio::null()).stderr(Stdio::null());
    os::start_a_session(&mut command);
    command
}

/// Kills whatever any channel or job has started, and leaves the files.
pub fn reset() -> io::Result<()> {
    let mark = format!("{MARK}={}", join("").display());
    let is_marked = |pid: &i32| {
        let variables = std::fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        variables.split(|byte| *byte == 0).any(|pair| pair == mark.as_bytes())
    };
    os::kill_all(|| os::with_descendants(usage::pids().filter(is_marked).collect()));
    Ok(())
}
