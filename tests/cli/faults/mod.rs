//! A machine that fails: each fault gives a clear error or is got past, and nothing is lost.
//! Each test tries a fixed sample of its cases, or with `PCC_FAULTS=long` all of them.

mod clock;
mod disk;
mod engine;
mod gc;
mod locks;
mod read_only;
mod scenes;
mod trial;

pub fn is_long() -> bool {
    std::env::var("PCC_FAULTS").is_ok_and(|value| value == "long")
}

/// The same for the same words, on every machine.
fn seed(words: &str) -> usize {
    words.bytes().fold(7, |sum, byte| (sum * 31 + usize::from(byte)) % 1_000_003)
}

/// One case in every `step`, from a place that the words pick.
fn sample<T>(cases: impl IntoIterator<Item = T>, step: usize, words: &str) -> Vec<T> {
    let step = if is_long() { 1 } else { step };
    cases.into_iter().skip(seed(words) % step).step_by(step).collect()
}
