//! Refreshes the automatic claims, the known merges and the forecast in a detached process, so that no hook waits for
//! that. The process is `git-pcc hook NAME`. The states of pull requests are refreshed in the same way.

use std::path::Path;
use std::process::{Child, Stdio};
use std::time::Duration;

use jiff::Timestamp;
use pcc_core::error::{OrLog, Result};
use pcc_core::process::{Process, this_program, wait_until};
use pcc_git::REPOSITORY_VARIABLES;
use pcc_store::{Lock, StateDir};

use super::claims::automatic;
use super::forecast;
use crate::project::Project;
use crate::state::pull_requests;

/// The hook that runs [`refresh`].
pub const REFRESH_NOW_HOOK: &str = "look-around";
/// The hook that runs [`refresh_later`].
pub const REFRESH_LATER_HOOK: &str = "look-later";
/// The hook that asks the forge about open pull requests.
pub const REFRESH_PULL_REQUESTS_HOOK: &str = "refresh-pull-requests";

/// The lock of the one refresh that is running.
const RUNNING_LOCK: &str = "looking.lock";
/// The lock of the one refresh that waits for the running one to end.
const QUEUED_LOCK: &str = "waiting.lock";
/// The lock of the one refresh that sleeps until its interval has passed.
const DELAYED_LOCK: &str = "later.lock";
/// The lock that dashboards share while they read the worktrees.
pub(crate) const DASHBOARD_LOCK: &str = "watching.lock";

/// The file whose time is when the last refresh began, or when the next one may, if that took long.
const LAST_REFRESH_FILE: &str = "looked";
/// The file whose time is when pull requests were last refreshed.
const LAST_PULL_REQUEST_REFRESH_FILE: &str = "pull-requests-seen";
/// The file that a subscription makes. With one, a refresh is worthwhile even where there is only one checkout.
pub(crate) const SUBSCRIBED_FILE: &str = "subscribed";

/// The least time between refreshes while files change.
const ACTIVE_INTERVAL: Duration = Duration::from_secs(3);
/// The least time between refreshes while nothing is known to change.
const IDLE_INTERVAL: Duration = Duration::from_secs(30);
/// A longer wait than this means that the clock has been put back, which must not stop refreshes for long.
const MAX_WAIT: Duration = Duration::from_secs(3600);
/// In a large repository, refreshes take no more than one part in this many of the time.
const BACKOFF_FACTOR: i32 = 5;
/// How much a refresh lowers its priority.
const NICENESS: i32 = 10;
/// How long the known state of a pull request is used before the forge is asked again.
const PULL_REQUEST_MAX_AGE: Duration = Duration::from_secs(60);

/// How soon a refresh is needed.
#[derive(Clone, Copy)]
pub enum Urgency {
    Now,
    /// Files have changed.
    Soon,
    /// Something may have happened that fired no hook.
    Periodic,
}

/// Starts one of git-pcc's hooks in a process group of its own, so that it outlives its caller and the terminal's
/// signals.
pub fn start_hook(name: &str, dir: &Path) -> Option<Child> {
    let program = this_program().or_trace("cannot find git-pcc's own program")?;
    let worker = Process::new(program).args(["hook", name]).without_env(REPOSITORY_VARIABLES);
    let child = worker.current_dir(dir).spawn(Stdio::null(), Stdio::null());
    child.or_trace(format_args!("cannot start the hook {name}"))
}

/// Waits for a worker for at most `limit`. After that, it goes on in the background.
pub fn wait_for(mut worker: Child, limit: Duration) {
    wait_until(limit, || !matches!(worker.try_wait(), Ok(None)));
}

/// Waits for a worker on another thread, so that it does not become a zombie.
fn reap_in_background(mut worker: Child) {
    std::thread::spawn(move || worker.wait());
}

/// Returns how long it is until `interval` has passed since the last refresh.
fn time_until_next_refresh(state: &StateDir, interval: Duration) -> Duration {
    let Some(last_refresh) = state.saved_timestamp(LAST_REFRESH_FILE) else {
        return Duration::ZERO;
    };
    let remaining = (last_refresh + interval).duration_since(Timestamp::now());
    match Duration::try_from(remaining) {
        Ok(remaining) if remaining < MAX_WAIT => remaining,
        _ => Duration::ZERO,
    }
}

/// Starts a refresh and returns its process, unless none is needed yet or a delayed one is already waiting.
pub fn start_refresh(common_dir: &Path, urgency: Urgency) -> Option<Child> {
    let state = StateDir::of(common_dir);
    let is_too_soon = |interval| !time_until_next_refresh(&state, interval).is_zero();
    if matches!(urgency, Urgency::Periodic) && is_too_soon(IDLE_INTERVAL) {
        return None;
    }
    let has_linked_worktrees = common_dir.join("worktrees").exists();
    if !has_linked_worktrees && state.saved_timestamp(SUBSCRIBED_FILE).is_none() {
        return None;
    }

    if matches!(urgency, Urgency::Soon) && is_too_soon(ACTIVE_INTERVAL) {
        // The lock is only tested here, and released at once. The new process takes it.
        let is_one_waiting = state.try_lock_named(DELAYED_LOCK).is_none();
        return if is_one_waiting { None } else { start_hook(REFRESH_LATER_HOOK, common_dir) };
    }
    state.save_timestamp(LAST_REFRESH_FILE, Timestamp::now());
    start_hook(REFRESH_NOW_HOOK, common_dir)
}

/// Starts a refresh from a process that lives on, and so must collect its children.
pub fn start_refresh_and_reap(common_dir: &Path, urgency: Urgency) {
    if let Some(worker) = start_refresh(common_dir, urgency) {
        reap_in_background(worker);
    }
}

/// Refreshes once the interval has passed. This is for edits that came too soon after the last refresh.
pub fn refresh_later(common_dir: &Path) -> Result<()> {
    let state = StateDir::of(common_dir);
    let Some(delayed) = state.try_lock_named(DELAYED_LOCK) else { return Ok(()) };
    std::thread::sleep(time_until_next_refresh(&state, ACTIVE_INTERVAL));
    drop(delayed);
    refresh(common_dir)
}

/// Turns recorded edits into claims, and updates the merges and the forecast.
///
/// One refresh runs at a time and one more may wait, which then sees all that any others were started for.
pub fn refresh(common_dir: &Path) -> Result<()> {
    let state = StateDir::of(common_dir);
    let Some(queued) = state.try_lock_named(QUEUED_LOCK) else { return Ok(()) };
    let _running = state.lock_named(RUNNING_LOCK)?;
    // This refresh is now the running one, so another may queue behind it.
    drop(queued);

    let began = Timestamp::now();
    rustix::process::nice(NICENESS).or_trace("cannot lower the priority of a refresh");
    automatic::claim_recorded_edits(&state, None)?;
    let result = forecast::forecast(&Project::open_git_dir(common_dir)?, &[]).map(drop);

    let elapsed = Timestamp::now().duration_since(began);
    state.save_timestamp(LAST_REFRESH_FILE, began + elapsed * BACKOFF_FACTOR);
    result
}

/// Keeps a refresh from running, so that its git commands are not taken for someone at work in a worktree.
pub(crate) fn pause_refresh(state: &StateDir) -> Result<Lock> {
    state.lock_named(RUNNING_LOCK)
}

/// Keeps dashboards from reading the worktrees, for the same reason as [`pause_refresh`].
pub(crate) fn pause_dashboards(state: &StateDir) -> Result<Lock> {
    state.lock_named(DASHBOARD_LOCK)
}

/// Starts a process that asks the forge about the open pull requests, unless that has been done lately.
pub fn refresh_pull_requests_soon(project: &Project, records: &[pull_requests::PullRequestRecord]) {
    let now = project.now();
    let is_stale = |at: Timestamp| now.duration_since(at).unsigned_abs() > PULL_REQUEST_MAX_AGE;
    let has_stale_record =
        records.iter().any(|record| record.seen.state.is_open() && is_stale(record.seen.seen_at));
    if has_stale_record
        && project.state.saved_timestamp(LAST_PULL_REQUEST_REFRESH_FILE).is_none_or(is_stale)
    {
        project.state.save_timestamp(LAST_PULL_REQUEST_REFRESH_FILE, now);
        if let Some(worker) = start_hook(REFRESH_PULL_REQUESTS_HOOK, project.repo.common_dir()) {
            reap_in_background(worker);
        }
    }
}
