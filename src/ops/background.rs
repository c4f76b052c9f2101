//! Looks for merges and coming conflicts in a process of its own, so that no hook waits for that.

use std::path::Path;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};

use super::claims::automatic;
use super::{Project, forecast};
use crate::error::Result;
use crate::git::LOCAL_VARIABLES;
use crate::process::{Process, this_program};
use crate::store::{Lock, StateDir};

/// The hook that does the work.
pub const HOOK: &str = "look-around";
/// Its time is when the last look began, or when the next may, if that took long.
const STAMP: &str = "looked";
/// Made by a subscription, which is worth looking for even where there is only one checkout.
pub(super) const SUBSCRIBED: &str = "subscribed";

#[derive(Clone, Copy)]
pub enum Urgency {
    Now,
    /// Files have changed.
    Soon,
    /// Something may have happened that fired no hook.
    InCase,
}

/// In a process group of its own, so that it outlives the hook and its terminal's keys.
pub fn start_hook(name: &str, dir: &Path) -> Option<Child> {
    let worker =
        Process::new(this_program().ok()?).args(["hook", name]).without_env(LOCAL_VARIABLES);
    worker.current_dir(dir).spawn(Stdio::null(), Stdio::null()).ok()
}

/// Past the limit, the work goes on while the caller does.
pub fn wait_for(mut worker: Child, limit: Duration) {
    let began = Instant::now();
    while matches!(worker.try_wait(), Ok(None)) && began.elapsed() < limit {
        std::thread::sleep(Duration::from_millis(2));
    }
}

pub fn wake(common_dir: &Path, urgency: Urgency) -> Option<Child> {
    let state = StateDir::of(common_dir);
    let pause = match urgency {
        Urgency::Now => None,
        Urgency::Soon => Some(SignedDuration::from_secs(3)),
        Urgency::InCase => Some(SignedDuration::from_secs(30)),
    };
    let is_too_soon = pause.zip(state.stamped(STAMP)).is_some_and(|(pause, last)| {
        Timestamp::now().duration_since(last) < pause
            && last.duration_since(Timestamp::now()) < SignedDuration::from_hours(1)
    });
    if is_too_soon || !common_dir.join("worktrees").exists() && state.stamped(SUBSCRIBED).is_none()
    {
        return None;
    }
    state.stamp(STAMP, Timestamp::now());
    start_hook(HOOK, common_dir)
}

/// For a process that lives on, and so must collect its children.
pub fn wake_and_forget(common_dir: &Path, urgency: Urgency) {
    if let Some(mut worker) = wake(common_dir, urgency) {
        std::thread::spawn(move || worker.wait());
    }
}

/// Keeps a look from starting, so that its git commands are not taken for someone at work in a worktree.
pub(super) fn hold_off(state: &StateDir) -> Result<Lock> {
    state.lock_named("looking.lock")
}

/// One runs at a time and one more may wait, which then sees all that the others were woken for.
pub fn look_around(common_dir: &Path) -> Result<()> {
    let state = StateDir::of(common_dir);
    let Some(waiting) = state.try_lock_named("waiting.lock") else { return Ok(()) };
    let (_turn, (), began) = (hold_off(&state)?, drop(waiting), Timestamp::now());
    let _ = rustix::process::nice(10);
    automatic::catch_up(&state, None)?;
    let looked = forecast::forecast(&Project::at(common_dir)?, &[]).map(drop);
    // In a large repository, this takes no more than a fifth of the time.
    state.stamp(STAMP, began + Timestamp::now().duration_since(began) * 5);
    looked
}
