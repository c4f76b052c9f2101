//! The guest program that `build.rs` compiles from `guest/`.

/// The guest, built for this machine's system and processor.
pub const GUEST: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/guest"));
