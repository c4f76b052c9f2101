//! The guest programs that `build.rs` embeds.

macro_rules! built {
    ($name:literal) => {
        include_bytes!(concat!(env!("OUT_DIR"), "/", $name))
    };
}

/// The guest, built for this machine's system and processor.
pub const GUEST: &[u8] = built!("guest");

/// The guests for Linux that a release carries besides. In any other build they are empty.
const LINUX_GUESTS: [(&str, &[u8]); 2] =
    [("x86_64", built!("guest-x86_64")), ("aarch64", built!("guest-aarch64"))];

/// Whether a program of this machine also runs in a Linux sandbox with this processor.
pub fn runs_host_programs(processor: &str) -> bool {
    cfg!(target_os = "linux") && processor == std::env::consts::ARCH
}

/// Returns the embedded guest for Linux on this processor, if there is one.
pub fn for_linux(processor: &str) -> Option<&'static [u8]> {
    if runs_host_programs(processor) {
        return Some(GUEST);
    }
    let (_, guest) = LINUX_GUESTS.into_iter().find(|(known, _)| *known == processor)?;
    if guest.is_empty() { None } else { Some(guest) }
}
