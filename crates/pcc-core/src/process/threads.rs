//! Runs blocking work on several threads, and polls for what other processes do.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{self, ScopedJoinHandle};
use std::time::{Duration, Instant};

const MAX_THREADS: usize = 16;
const MAX_POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Calls `work` for each item on every core, and returns the results in the items' order. This is for work that waits
/// on processes or the disk.
pub fn in_parallel<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let next_index = AtomicUsize::new(0);
    let run_worker = || {
        let mut results = Vec::new();
        loop {
            let index = next_index.fetch_add(1, Ordering::Relaxed);
            let Some(item) = items.get(index) else { return results };
            results.push((index, work(item)));
        }
    };

    // There is one more thread than there are cores, to cover the time in which a process starts or ends.
    let thread_count = thread::available_parallelism().map_or(2, |cores| cores.get() + 1);
    let thread_count = thread_count.min(MAX_THREADS).min(items.len());
    let mut results: Vec<(usize, R)> = thread::scope(|scope| {
        let workers: Vec<_> = (0..thread_count).map(|_| scope.spawn(run_worker)).collect();
        workers.into_iter().flat_map(join_or_panic).collect()
    });

    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

/// Does two things at once, each of which waits on processes or the disk.
pub fn run_both<A, B: Send>(
    first: impl FnOnce() -> A,
    second: impl FnOnce() -> B + Send,
) -> (A, B) {
    thread::scope(|scope| {
        let second_thread = scope.spawn(second);
        let first_result = first();
        (first_result, join_or_panic(second_thread))
    })
}

/// Waits for a thread's result. If the thread panicked, this one goes on with the same panic.
fn join_or_panic<T>(thread: ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Polls a condition that another process brings about. Returns false if it still does not hold after `timeout`.
pub fn wait_until(timeout: Duration, mut condition: impl FnMut() -> bool) -> bool {
    let started = Instant::now();
    let mut interval = Duration::from_millis(1);
    while !condition() {
        if started.elapsed() > timeout {
            return false;
        }
        thread::sleep(interval);
        interval = (started.elapsed() / 10).clamp(interval, MAX_POLL_INTERVAL);
    }
    true
}
