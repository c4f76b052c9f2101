//! Reads this process's environment: its variables, the programs on its PATH, and its limits.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::error::{Context, Result};

/// Returns the absolute folders on PATH. A relative one could name a folder that an agent wrote.
pub fn search_path() -> Vec<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&path).filter(|dir| dir.is_absolute()).collect()
}

pub fn is_executable(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

/// Finds a program in the folders of [`search_path`].
pub fn find_program(name: &str) -> Option<PathBuf> {
    search_path().into_iter().map(|dir| dir.join(name)).find(|path| is_executable(path))
}

/// Returns the value of an environment variable, if it is set and not empty.
pub fn env_var(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// Returns the path of the `git-pcc` executable. In `git-pcc-hook`, that is the one beside it.
pub fn this_program() -> Result<PathBuf> {
    let running = env::current_exe().context("cannot find git-pcc's own program")?;
    Ok(if running.ends_with("git-pcc-hook") { running.with_file_name("git-pcc") } else { running })
}

/// Lets this process open as many files as it may. The usual soft limit of 256 on macOS, or 1,024 on Linux, is too low
/// for many runs at once.
pub fn raise_open_file_limit() {
    let limit = getrlimit(Resource::Nofile);
    // macOS refuses more than 10,240 whatever the hard limit says. Programs that close every possible descriptor
    // inherit the limit too, so it is not raised without bound.
    for wanted in [65_536, 10_240] {
        let wanted = limit.maximum.map_or(wanted, |maximum| maximum.min(wanted));
        let is_enough = limit.current.is_none_or(|current| current >= wanted);
        if is_enough
            || setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..limit }).is_ok()
        {
            return;
        }
    }
}
