//! Holds what differs between operating systems, outside the sandbox providers.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(any(test, not(target_os = "linux")))]
mod portable;

#[cfg(target_os = "linux")]
pub use linux::{boot_and_namespace, files_open_for_writing, process_info};
#[cfg(not(target_os = "linux"))]
pub use portable::{boot_and_namespace, files_open_for_writing, process_info};

/// The program that shows a desktop notification, and the arguments that come before the text.
pub const NOTIFIER: (&str, &[&str]) = if cfg!(target_os = "macos") {
    let show = "display notification (item 1 of argv) with title \"git-pcc\"";
    ("osascript", &["-e", "on run argv", "-e", show, "-e", "end run"])
} else {
    ("notify-send", &["--app-name=git-pcc", "--", "git-pcc"])
};

/// What the system says of a process that has not ended. A zombie, which its parent has yet to wait for, has ended.
pub struct ProcessInfo {
    pub program: String,
    pub parent: u32,
    /// The start time, in the system's own unit.
    pub started: u64,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_portable_way_finds_the_same_process() {
        let [ours, portable] =
            [process_info, portable::process_info].map(|find| find(std::process::id()).unwrap());
        assert_eq!((ours.program, ours.parent), (portable.program, portable.parent));
    }
}
