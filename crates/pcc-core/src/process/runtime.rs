//! The async runtime, and the threads on which work may wait for a lock, git or a database.
//!
//! The runtime has a thread of its own, which drives timers, sockets and spawned tasks and never waits for anything
//! else. A command is driven by the thread that called [`block_on`], and each task of a batch by a thread of its own,
//! so that one's wait holds up no other. While a program runs in a sandbox, its thread must not wait either, since it
//! keeps the time limit: that code is wrapped in [`without_blocking`], and uses [`blocking`].

use std::cell::Cell;
use std::pin::pin;
use std::thread;

use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;

use crate::error::{Context, Result};

thread_local! {
    static MAY_BLOCK: Cell<bool> = const { Cell::new(true) };
}

/// Starts a runtime, and drives the work on this thread.
pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = Builder::new_current_thread().enable_all().build().context("cannot start")?;
    let handle = runtime.handle().clone();
    let (finish, finished) = oneshot::channel::<()>();
    let drive = move || {
        MAY_BLOCK.set(false);
        // Nothing is ever sent: the wait ends when the sender is dropped.
        let _sender_was_dropped = runtime.block_on(finished);
        // A read of the terminal or a name lookup may never return.
        runtime.shutdown_background();
    };
    let driver = thread::Builder::new().spawn(drive).context("cannot start a thread")?;
    let result = handle.block_on(work);
    drop(finish);
    driver.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    result
}

/// Drives async work on a new thread, where it may wait without holding up other work. It runs to its end even if
/// the caller stops waiting for it.
pub async fn on_its_own_thread<T: Send + 'static>(
    work: impl AsyncFnOnce() -> T + Send + 'static,
) -> Result<T> {
    /// The stack is as large as a main thread's, since the futures of a run are large.
    const STACK_SIZE: usize = 8 << 20;
    let handle = Handle::current();
    let (sender, result) = oneshot::channel();
    let drive = move || drop(sender.send(handle.block_on(work())));
    thread::Builder::new().stack_size(STACK_SIZE).spawn(drive).context("cannot start a thread")?;
    result.await.context("an internal task failed")
}

/// Runs work that waits for processes, locks or the disk on a thread that does nothing else.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.context("an internal task failed")?
}

/// Marks work that must never wait on its own thread, so that [`assert_may_block`] catches it if it does.
pub async fn without_blocking<T>(work: impl Future<Output = T>) -> T {
    let mut work = pin!(work);
    std::future::poll_fn(|context| {
        let before = MAY_BLOCK.replace(false);
        let progress = work.as_mut().poll(context);
        MAY_BLOCK.set(before);
        progress
    })
    .await
}

/// Precedes each wait for a lock, a process or a database. It panics in a debug build, and so in every test, if this
/// thread must not wait.
#[track_caller]
pub fn assert_may_block() {
    debug_assert!(MAY_BLOCK.get(), "this waits on a thread that must not; use `process::blocking`");
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_timer_fires_while_other_work_waits_on_its_own_thread() {
        let (release, released) = mpsc::channel();
        let outcome = block_on(async {
            let waiting = on_its_own_thread(async move || released.recv().is_ok());
            let timer = async {
                tokio::time::sleep(Duration::from_millis(10)).await;
                release.send(()).unwrap();
            };
            tokio::join!(waiting, timer).0
        });
        assert!(outcome.unwrap());
    }

    #[test]
    #[cfg(debug_assertions)]
    #[should_panic(expected = "waits on a thread that must not")]
    fn a_wait_where_none_is_allowed_is_caught() {
        block_on(without_blocking(async {
            assert_may_block();
            Ok(())
        }))
        .unwrap();
    }
}
