//! Looks for merges and coming conflicts in a process of its own, so that no hook waits for that.

use std::path::Path;
use std::process::{Child, Stdio};
use std::time::Duration;

use jiff::Timestamp;
use pcc_core::error::Result;
use pcc_core::process::{Process, this_program, wait_until};
use pcc_git::REPOSITORY_VARIABLES;
use pcc_store::{Lock, StateDir};

use super::claims::automatic;
use super::forecast;
use crate::project::Project;
use crate::state::pull_requests;

/// The hook that does the work.
pub const HOOK: &str = "look-around";
pub const LATER_HOOK: &str = "look-later";
const LATER_LOCK: &str = "later.lock";
/// Between looks while files change, and while nothing is known to.
const PAUSE: Duration = Duration::from_secs(3);
const IDLE_PAUSE: Duration = Duration::from_secs(30);
const MAX_WAIT: Duration = Duration::from_secs(3600);
/// Its time is when the last look began, or when the next may, if that took long.
const STAMP: &str = "looked";
/// Made by a subscription, which is worth looking for even where there is only one checkout.
pub(crate) const SUBSCRIBED: &str = "subscribed";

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
        Process::new(this_program().ok()?).args(["hook", name]).without_env(REPOSITORY_VARIABLES);
    worker.current_dir(dir).spawn(Stdio::null(), Stdio::null()).ok()
}

/// Past the limit, the work goes on while the caller does.
pub fn wait_for(mut worker: Child, limit: Duration) {
    wait_until(limit, || !matches!(worker.try_wait(), Ok(None)));
}

/// How long it is until the next look may begin. A clock that has been put back must not stop them for long.
fn time_to_wait(state: &StateDir, pause: Duration) -> Duration {
    let left = state.stamped(STAMP).map(|last| (last + pause).duration_since(Timestamp::now()));
    left.and_then(|left| Duration::try_from(left).ok())
        .filter(|left| *left < MAX_WAIT)
        .unwrap_or_default()
}

pub fn wake(common_dir: &Path, urgency: Urgency) -> Option<Child> {
    let state = StateDir::of(common_dir);
    let hook = match urgency {
        Urgency::InCase if !time_to_wait(&state, IDLE_PAUSE).is_zero() => return None,
        _ if !common_dir.join("worktrees").exists() && state.stamped(SUBSCRIBED).is_none() => {
            return None;
        }
        Urgency::Soon if !time_to_wait(&state, PAUSE).is_zero() => {
            state.try_lock_named(LATER_LOCK).map(|_| LATER_HOOK)?
        }
        _ => (state.stamp(STAMP, Timestamp::now()), HOOK).1,
    };
    start_hook(hook, common_dir)
}

/// For edits that came too soon after the last look.
pub fn refresh_later(common_dir: &Path) -> Result<()> {
    let state = StateDir::of(common_dir);
    let Some(waiting) = state.try_lock_named(LATER_LOCK) else { return Ok(()) };
    std::thread::sleep(time_to_wait(&state, PAUSE));
    drop(waiting);
    refresh(common_dir)
}

/// For a process that lives on, and so must collect its children.
pub fn wake_and_forget(common_dir: &Path, urgency: Urgency) {
    if let Some(mut worker) = wake(common_dir, urgency) {
        std::thread::spawn(move || worker.wait());
    }
}

/// Keeps a look from starting, so that its git commands are not taken for someone at work in a worktree.
pub(crate) fn hold_off(state: &StateDir) -> Result<Lock> {
    state.lock_named("looking.lock")
}

/// The lock that dashboards share while they look at the worktrees.
pub(crate) const DASHBOARD_LOCK: &str = "watching.lock";

/// Does the same for dashboards.
pub(crate) fn pause_dashboards(state: &StateDir) -> Result<Lock> {
    state.lock_named(DASHBOARD_LOCK)
}

/// One runs at a time and one more may wait, which then sees all that the others were woken for.
pub fn refresh(common_dir: &Path) -> Result<()> {
    let state = StateDir::of(common_dir);
    let Some(waiting) = state.try_lock_named("waiting.lock") else { return Ok(()) };
    let _turn = hold_off(&state)?;
    let () = drop(waiting);
    let began = Timestamp::now();
    let _ = rustix::process::nice(10);
    automatic::catch_up(&state, None)?;
    let looked = forecast::forecast(&Project::at(common_dir)?, &[]).map(drop);
    // In a large repository, this takes no more than a fifth of the time.
    state.stamp(STAMP, began + Timestamp::now().duration_since(began) * 5);
    looked
}

pub const REFRESH_HOOK: &str = "refresh-pull-requests";
const REFRESHED: &str = "pull-requests-seen";
const STALE_AFTER: Duration = Duration::from_secs(60);

/// Has a process of its own ask about those that are open, if none has lately.
pub fn refresh_pull_requests_soon(project: &Project, records: &[pull_requests::Record]) {
    let is_stale = |at: Timestamp| Timestamp::now().duration_since(at).unsigned_abs() > STALE_AFTER;
    if records.iter().any(|it| it.seen.state.is_open() && is_stale(it.seen.seen_at))
        && project.state.stamped(REFRESHED).is_none_or(is_stale)
    {
        project.state.stamp(REFRESHED, Timestamp::now());
        if let Some(mut worker) = start_hook(REFRESH_HOOK, project.repo.common_dir()) {
            std::thread::spawn(move || worker.wait());
        }
    }
}
