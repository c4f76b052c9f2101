//! Linux's inotify, for watches of which it matters only whether they have fired.

use std::collections::HashSet;
use std::ffi::{CString, c_char, c_int, c_short, c_ulong};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::check;

pub const O_NONBLOCK: c_int = 0o4000;

const IN_MODIFY: u32 = 0x2;
/// This is also reported when a file gains or loses a hard link.
const IN_ATTRIB: u32 = 0x4;
const IN_OPEN: u32 = 0x20;
const IN_MOVE_SELF: u32 = 0x800;
const IN_Q_OVERFLOW: u32 = 0x4000;
const IN_ISDIR: u32 = 0x4000_0000;
const IN_ONESHOT: u32 = 0x8000_0000;
const POLLIN: c_short = 1;

#[repr(C)]
struct PollFd {
    fd: c_int,
    events: c_short,
    revents: c_short,
}

unsafe extern "C" {
    safe fn inotify_init1(flags: c_int) -> c_int;
    fn inotify_add_watch(fd: c_int, path: *const c_char, mask: u32) -> c_int;
    fn poll(fds: *mut PollFd, count: c_ulong, timeout_ms: c_int) -> c_int;
}

/// The kernel's number for a watch. Two paths to one file get the same number.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct WatchId(c_int);

pub struct Inotify {
    queue: File,
    fired: HashSet<WatchId>,
}

impl Inotify {
    pub fn new() -> io::Result<Self> {
        let fd = inotify_init1(O_NONBLOCK);
        check(fd)?;
        // SAFETY: the descriptor is new, so nothing else owns it.
        Ok(Self { queue: unsafe { File::from_raw_fd(fd) }, fired: HashSet::new() })
    }

    /// Watches a file until it is first opened, changed, linked or renamed. The watch is on the inode, so it does not
    /// matter by which path that happens. On a folder, it fires for the files that lie directly in it, and not when
    /// the folder is only listed, as it is whenever the sandbox's use of the disk is measured.
    pub fn watch(&self, path: &Path) -> io::Result<WatchId> {
        let once = if path.is_dir() { 0 } else { IN_ONESHOT };
        let path = CString::new(path.as_os_str().as_bytes())?;
        let mask = IN_OPEN | IN_MODIFY | IN_ATTRIB | IN_MOVE_SELF | once;
        // SAFETY: `path` ends with a NUL, and outlives the call.
        let id = unsafe { inotify_add_watch(self.queue.as_raw_fd(), path.as_ptr(), mask) };
        check(id).map(|()| WatchId(id))
    }

    /// Whether an event of this watch has been collected.
    pub fn has_fired(&self, watch: WatchId) -> bool {
        self.fired.contains(&watch)
    }

    /// Collects the events that are queued, without waiting for more. Fails if the kernel has dropped any.
    pub fn collect_events(&mut self) -> io::Result<()> {
        let mut buffer = [0; 4096];
        loop {
            let len = match self.queue.read(&mut buffer) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(()),
                read => read?,
            };
            let mut events = &buffer[..len];
            // An event is four 32-bit numbers, followed by a name.
            while let [id, mask, _cookie, name_len, ..] = *events.as_chunks::<4>().0 {
                if u32::from_ne_bytes(mask) & IN_Q_OVERFLOW != 0 {
                    return Err(io::Error::other("the kernel's queue of file events overflowed"));
                }
                if u32::from_ne_bytes(mask) != IN_OPEN | IN_ISDIR {
                    self.fired.insert(WatchId(c_int::from_ne_bytes(id)));
                }
                events = &events[16 + u32::from_ne_bytes(name_len) as usize..];
            }
        }
    }

    /// Collects events as they come, until `input` has data or is closed.
    pub fn collect_events_until_readable(&mut self, input: &impl AsRawFd) -> io::Result<()> {
        const NO_TIMEOUT: c_int = -1;
        loop {
            let mut fds = [input.as_raw_fd(), self.queue.as_raw_fd()].map(|fd| PollFd {
                fd,
                events: POLLIN,
                revents: 0,
            });
            // SAFETY: the count given is the array's.
            match check(unsafe { poll(fds.as_mut_ptr(), fds.len() as c_ulong, NO_TIMEOUT) }) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                polled => polled?,
            }
            self.collect_events()?;
            if fds[0].revents != 0 {
                return Ok(());
            }
        }
    }
}
