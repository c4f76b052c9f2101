//! Finds a remote sandbox's folder from the guest's own path, and starts and kills the processes that belong to it.

use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::{os, usage, wire};

/// Every process that the host starts inherits this variable, by which [`kill_started_processes`] recognises it.
const FOLDER_VARIABLE: &str = "PCC_SANDBOX_FOLDER";

fn own_path() -> PathBuf {
    std::env::args_os().next().unwrap_or_default().into()
}

/// Returns a path below the sandbox's folder, in which the guest is `kit/guest`.
pub fn path(name: &str) -> PathBuf {
    own_path().ancestors().nth(2).unwrap_or(Path::new("/")).join(name)
}

/// Returns whether other runs have users of their own on this same system.
pub fn is_in_pool() -> bool {
    std::env::var_os(wire::POOL_VARIABLE).is_some()
}

pub fn guest_command(subcommand: &str) -> Command {
    let mut command = Command::new(own_path());
    command.arg(subcommand);
    command
}

/// Returns a command that runs the guest with the sandbox's variables, in a session that outlives this process.
pub fn background_command(subcommand: &str) -> Command {
    let mut search_path =
        std::env::var_os("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
    // The user's agent comes last, so that the image's own agent is preferred.
    search_path.extend([":".as_ref(), path("kit/bin").as_os_str()]);
    let mut command = guest_command(subcommand);
    command.envs(wire::FIXED_ENVIRONMENT).env("LANG", "C.UTF-8").env("HOME", path("home"));
    command.env("PATH", search_path).env(FOLDER_VARIABLE, path("")).current_dir("/");
    if is_in_pool() {
        command.env("TMPDIR", path("tmp")).env("CLAUDE_CODE_TMPDIR", path("tmp"));
    }
    command.stdout(Stdio::null()).stderr(Stdio::null());
    os::start_a_session(&mut command);
    command
}

/// Kills whatever any channel or job has started, and leaves the files.
pub fn kill_started_processes() -> io::Result<()> {
    let mark = format!("{FOLDER_VARIABLE}={}", path("").display());
    let is_marked = |pid: &i32| {
        let variables = std::fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        variables.split(|byte| *byte == 0).any(|pair| pair == mark.as_bytes())
    };
    os::kill_all(|| os::with_descendants(usage::pids().filter(is_marked).collect()));
    Ok(())
}
