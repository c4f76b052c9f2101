//! Recognises the pointer that Git LFS commits in place of a file.

/// A pointer is shorter than this.
pub const MAX_POINTER_BYTES: u64 = 1024;
const POINTER_START: &str = "version https://git-lfs.github.com/spec/v1";

/// Returns the SHA-256 that a pointer names, or `None` for any other content.
pub fn hash_in_pointer(content: &[u8]) -> Option<&str> {
    if content.len() as u64 >= MAX_POINTER_BYTES {
        return None;
    }
    let mut lines = str::from_utf8(content).ok()?.lines();
    if lines.next()? != POINTER_START {
        return None;
    }
    lines.find_map(|line| line.strip_prefix("oid sha256:"))
}

pub fn is_pointer(content: &[u8]) -> bool {
    hash_in_pointer(content).is_some()
}
