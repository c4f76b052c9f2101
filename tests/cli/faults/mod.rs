//! Tests of a machine that fails. Under each fault, a command must succeed or give a clear error,
//! and no work may be lost.
//!
//! `scenarios` lists the commands, `trial` runs and checks them, and each other module injects one
//! kind of fault. A test tries a fixed sample of its cases, or all of them with `PCC_FAULTS=long`.

mod clock;
mod disk;
mod engine;
mod gc;
mod locks;
mod read_only;
mod scenarios;
mod trial;

/// Returns whether `PCC_FAULTS=long` asks for every case.
pub fn is_long() -> bool {
    std::env::var("PCC_FAULTS").is_ok_and(|value| value == "long")
}

/// Hashes a text to a number that is the same on every machine.
fn seed(key: &str) -> usize {
    key.bytes().fold(7, |sum, byte| (sum * 31 + usize::from(byte)) % 1_000_003)
}

/// Returns one case in every `step`, starting at an offset that depends on `key`. A long run gets
/// all cases.
fn sample<T>(cases: impl IntoIterator<Item = T>, step: usize, key: &str) -> Vec<T> {
    let step = if is_long() { 1 } else { step };
    cases.into_iter().skip(seed(key) % step).step_by(step).collect()
}
