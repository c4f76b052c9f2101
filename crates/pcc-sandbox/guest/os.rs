//! The system calls that `std` does not offer. All of the guest's unsafe code is here.

#[cfg(target_os = "linux")]
pub mod inotify;

use std::ffi::{CStr, OsStr, c_char, c_int, c_ulong, c_void};
use std::fs::{File, OpenOptions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};

use crate::wire::TerminalSize;

pub const SIGINT: i32 = 2;
pub const SIGKILL: i32 = 9;

unsafe extern "C" {
    safe fn kill(pid: c_int, signal: c_int) -> c_int;
    safe fn setsid() -> c_int;
    safe fn getuid() -> u32;
    safe fn setuid(user: u32) -> c_int;
    safe fn setgid(group: u32) -> c_int;
    safe fn grantpt(fd: c_int) -> c_int;
    safe fn unlockpt(fd: c_int) -> c_int;
    #[cfg(target_os = "linux")]
    safe fn syncfs(fd: c_int) -> c_int;
    fn setrlimit(resource: c_int, limits: *const [u64; 2]) -> c_int;
    fn setgroups(count: usize, groups: *const u32) -> c_int;
    fn ptsname_r(fd: c_int, name: *mut c_char, len: usize) -> c_int;
    fn ioctl(fd: c_int, request: c_ulong, ...) -> c_int;
    fn waitpid(pid: c_int, status: *mut c_int, options: c_int) -> c_int;
    fn waitid(kind: c_int, id: u32, info: *mut c_void, options: c_int) -> c_int;
}

fn check(result: c_int) -> io::Result<()> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Writes to disk whatever is still only in memory, of the whole file system that `file` is on.
#[cfg(target_os = "linux")]
pub fn flush_file_system(file: &File) -> io::Result<()> {
    check(syncfs(file.as_raw_fd()))
}

/// This is unsupported here. Only jobs need it, and they run only on Linux.
#[cfg(not(target_os = "linux"))]
pub fn flush_file_system(_file: &File) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn signal(pid: i32, signal: i32) {
    kill(pid, signal);
}

/// Kills the processes that `find` returns, until it returns none. The rounds are limited, since a process that is
/// stuck in the kernel cannot be killed.
pub fn kill_all(mut find: impl FnMut() -> Vec<i32>) {
    for _ in 0..1000 {
        let found = find();
        if found.is_empty() {
            return;
        }
        for pid in found {
            signal(pid, SIGKILL);
        }
        std::thread::sleep(std::time::Duration::from_millis(2));
    }
}

/// Kills this process's descendants and reaps them. This is for a process that has no thread that reaps.
pub fn kill_and_reap_descendants() {
    kill_all(|| {
        while reap_one().is_some() {}
        descendants()
    });
}

pub fn user_id() -> u32 {
    getuid()
}

pub fn start_a_session(command: &mut Command) {
    // SAFETY: `setsid` is safe between fork and exec.
    unsafe { command.pre_exec(|| check(setsid())) };
}

/// Turns core dumps off, since a core file in the workspace would be committed as work.
pub fn forbid_core_dumps() {
    const CORE: c_int = 4;
    // SAFETY: `struct rlimit` is no larger than two 64-bit numbers.
    unsafe { setrlimit(CORE, &[0, 0]) };
}

/// Changes to this user and group. Changing from root also drops every capability.
pub fn become_user(id: u32) -> io::Result<()> {
    // SAFETY: an empty list is not read.
    check(unsafe { setgroups(0, std::ptr::null()) })?;
    check(setgid(id))?;
    check(setuid(id))
}

/// Waits until a child can be reaped, without reaping it. Returns false if there is no child.
pub fn wait_for_an_exit() -> bool {
    const EXITED: c_int = 4;
    let mut info = [0u64; 32];
    // SAFETY: `info` is aligned for, and larger than, `siginfo_t`.
    let result = unsafe { waitid(0, 0, info.as_mut_ptr().cast(), EXITED | platform::WNOWAIT) };
    result == 0 || io::Error::last_os_error().kind() == io::ErrorKind::Interrupted
}

/// Reaps a child that has ended, if there is one. Returns its id, and its status as a shell would give it.
pub fn reap_one() -> Option<(i32, u32)> {
    const NO_HANG: c_int = 1;
    let mut raw = 0;
    // SAFETY: `raw` outlives the call.
    let pid = unsafe { waitpid(-1, &mut raw, NO_HANG) };
    let status = ExitStatus::from_raw(raw);
    let status = status.code().or(status.signal().map(|signal| 128 + signal))?;
    if pid > 0 { Some((pid, status as u32)) } else { None }
}

/// Gives the command a new terminal of its own, and returns the controlling side.
pub fn attach_terminal(command: &mut Command, size: TerminalSize) -> io::Result<File> {
    let mut options = OpenOptions::new();
    options.read(true).write(true).custom_flags(platform::O_NOCTTY);
    let controller = options.open("/dev/ptmx")?;
    let fd = controller.as_raw_fd();
    check(grantpt(fd))?;
    check(unlockpt(fd))?;
    let mut name = [0u8; 128];
    // SAFETY: the length given is the buffer's.
    let result = unsafe { ptsname_r(fd, name.as_mut_ptr().cast(), name.len()) };
    if result != 0 {
        return Err(io::Error::last_os_error());
    }
    let name = CStr::from_bytes_until_nul(&name).map_err(io::Error::other)?;
    let terminal = options.open(OsStr::from_bytes(name.to_bytes()))?;
    resize(&terminal, size);
    command.stdin(terminal.try_clone()?).stdout(terminal.try_clone()?).stderr(terminal);
    // SAFETY: both calls are safe between fork and exec, and this request takes a plain number.
    unsafe {
        command.pre_exec(|| {
            check(setsid())?;
            check(ioctl(0, platform::TIOCSCTTY, 0))
        });
    }
    Ok(controller)
}

pub fn resize(terminal: &File, size: TerminalSize) {
    let winsize = [size.rows, size.columns, 0, 0];
    // SAFETY: `struct winsize` is four 16-bit numbers.
    unsafe { ioctl(terminal.as_raw_fd(), platform::TIOCSWINSZ, winsize.as_ptr()) };
}

pub fn descendants() -> Vec<i32> {
    with_descendants(vec![std::process::id() as i32]).split_off(1)
}

/// Adds the descendants of these processes to the list.
pub fn with_descendants(mut found: Vec<i32>) -> Vec<i32> {
    let children_of = platform::children_lookup();
    let roots = found.clone();
    let mut next = 0;
    while let Some(&pid) = found.get(next) {
        found.extend(children_of(pid).into_iter().filter(|child| !roots.contains(child)));
        next += 1;
    }
    found
}

pub use platform::{adopt_orphans, prefer_for_oom_kill};

#[cfg(target_os = "linux")]
mod platform {
    use std::ffi::{c_int, c_ulong};
    use std::fs;

    use crate::best_effort::BestEffort;
    use crate::usage;

    pub const O_NOCTTY: c_int = 0o400;
    pub const TIOCSCTTY: c_ulong = 0x540e;
    pub const TIOCSWINSZ: c_ulong = 0x5414;
    pub const WNOWAIT: c_int = 0x0100_0000;

    unsafe extern "C" {
        fn prctl(option: c_int, ...) -> c_int;
    }

    /// Keeps a daemon among our descendants after its parent exits.
    pub fn adopt_orphans() {
        const SET_CHILD_SUBREAPER: c_int = 36;
        // SAFETY: this option takes a plain number.
        unsafe { prctl(SET_CHILD_SUBREAPER, 1 as c_ulong) };
    }

    /// Makes the kernel kill this program first when memory runs out, and not the guest that saves its work.
    pub fn prefer_for_oom_kill(pid: u32) {
        fs::write(format!("/proc/{pid}/oom_score_adj"), "500")
            .ignore_failure("this is only a preference");
    }

    /// Returns a function that lists a process's children.
    pub fn children_lookup() -> impl Fn(i32) -> Vec<i32> {
        let with_parent = |pid| Some((pid, usage::stat_fields(pid).get(1)?.parse::<i32>().ok()?));
        let parents: Vec<_> = usage::pids().filter_map(with_parent).collect();
        move |wanted| {
            parents.iter().filter(|(_, parent)| *parent == wanted).map(|(pid, _)| *pid).collect()
        }
    }
}

#[cfg(target_os = "macos")]
mod platform {
    use std::ffi::{c_int, c_ulong, c_void};

    pub const O_NOCTTY: c_int = 0x2_0000;
    pub const TIOCSCTTY: c_ulong = 0x2000_7461;
    pub const TIOCSWINSZ: c_ulong = 0x8008_7467;
    pub const WNOWAIT: c_int = 0x20;

    unsafe extern "C" {
        fn proc_listchildpids(parent: c_int, buffer: *mut c_void, bytes: c_int) -> c_int;
    }

    /// macOS has no such call: an orphan passes to launchd, still inside its Seatbelt profile.
    pub fn adopt_orphans() {}

    /// macOS has no such killer.
    pub fn prefer_for_oom_kill(_pid: u32) {}

    pub fn children_lookup() -> impl Fn(i32) -> Vec<i32> {
        |parent| {
            let mut pids = vec![0i32; 4096];
            let bytes = size_of_val(pids.as_slice()) as c_int;
            // SAFETY: the size given is the buffer's.
            unsafe { proc_listchildpids(parent, pids.as_mut_ptr().cast(), bytes) };
            pids.retain(|pid| *pid > 1);
            pids
        }
    }
}
