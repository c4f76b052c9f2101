//! The hash from which cache keys and stored file names are made.

use sha2::{Digest, Sha256};

/// Returns the SHA-256 hash of a list of parts, in hexadecimal. Each part's length is hashed too, so dividing the same
/// bytes differently gives another hash. Hashes are stored, so this must give the same result in every release.
pub fn digest(parts: impl IntoIterator<Item: AsRef<[u8]>>) -> String {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.as_ref().len() as u64).to_le_bytes());
        hasher.update(part);
    }
    hex(&hasher.finalize())
}

/// Writes bytes as lower-case hexadecimal digits.
pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
