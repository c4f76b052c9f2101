//! What differs between systems, outside the sandbox providers.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(any(test, not(target_os = "linux")))]
mod portable;

#[cfg(target_os = "linux")]
pub use linux::{boot_and_namespace, facts, files_open_for_writing};
#[cfg(not(target_os = "linux"))]
pub use portable::{boot_and_namespace, facts, files_open_for_writing};

/// The program that shows a desktop notification, and the arguments that come before the text.
pub const NOTIFIER: (&str, &[&str]) = if cfg!(target_os = "macos") {
    let show = "display notification (item 1 of argv) with title \"git-pcc\"";
    ("osascript", &["-e", "on run argv", "-e", show, "-e", "end run"])
} else {
    ("notify-send", &["--app-name=git-pcc", "--", "git-pcc"])
};

/// Of a process that has not ended. One that its parent has yet to wait for has none.
pub struct Facts {
    pub program: String,
    pub parent: u32,
    pub started: u64,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_portable_way_finds_the_same_process() {
        let [ours, portable] =
            [facts, portable::facts].map(|find| find(std::process::id()).unwrap());
        assert_eq!((ours.program, ours.parent), (portable.program, portable.parent));
    }
}
