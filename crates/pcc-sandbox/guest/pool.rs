//! Gives several runs a slot each in one container, which is a user and a folder of their own. Only the container's
//! root runs these commands, and the slots are recorded where no run can write.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use crate::best_effort::BestEffort;
use crate::wire::POOL_FOLDER;
use crate::{os, usage};

const STATE_FOLDER: &str = "/pcc/pool";
/// The folder, below [`STATE_FOLDER`], that has a file for each slot.
const SLOTS_FOLDER: &str = "seats";
/// The user ids for runs. None is given out twice, so no run can own what an earlier one left behind.
const USER_IDS: std::ops::Range<u32> = 61_000..65_000;

struct Slot {
    id: String,
    user: u32,
    /// When the run's processes are killed, in seconds since the Unix epoch.
    deadline: u64,
}

fn state_path(name: &str) -> PathBuf {
    Path::new(STATE_FOLDER).join(name)
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs())
}

fn lock_state() -> io::Result<File> {
    DirBuilder::new().recursive(true).mode(0o700).create(state_path(SLOTS_FOLDER))?;
    let lock = File::create(state_path("lock"))?;
    lock.lock().map(|()| lock)
}

fn slots() -> Vec<Slot> {
    let read_slot = |entry: fs::DirEntry| {
        let text = fs::read_to_string(entry.path()).ok()?;
        let (user, deadline) = text.split_once(' ')?;
        let id = entry.file_name().into_string().ok()?;
        Some(Slot { id, user: user.parse().ok()?, deadline: deadline.parse().ok()? })
    };
    fs::read_dir(state_path(SLOTS_FOLDER))
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(read_slot)
        .collect()
}

/// Runs as the container's main process. It kills the processes of expired slots, and ends once there has been no
/// slot for `idle_timeout`.
pub fn hold(idle_timeout: Duration) -> io::Result<()> {
    fs::set_permissions(POOL_FOLDER, Permissions::from_mode(0o711))?;
    fs::remove_file(state_path("closed")).ignore_failure("a new container has no such file");
    let mut last_used = Instant::now();
    loop {
        thread::sleep(Duration::from_millis(500));
        let _lock = lock_state()?;
        for slot in slots() {
            last_used = Instant::now();
            if slot.deadline <= now() {
                os::kill_all(|| usage::pids_of(slot.user));
            }
        }
        if last_used.elapsed() >= idle_timeout {
            return fs::write(state_path("closed"), "");
        }
    }
}

/// Gives a run a slot and prints its user id, or prints nothing if there is no room. A run that already has a slot
/// gets a new deadline.
pub fn admit(id: &str, seconds: u64, capacity: usize) -> io::Result<()> {
    let _lock = lock_state()?;
    let slots = slots();
    let user = match slots.iter().find(|slot| slot.id == id) {
        Some(slot) => slot.user,
        None => {
            let next =
                fs::read_to_string(state_path("next")).ok().and_then(|text| text.parse().ok());
            let user = next.unwrap_or(USER_IDS.start);
            if slots.len() >= capacity || !USER_IDS.contains(&user) || state_path("closed").exists()
            {
                return Ok(());
            }
            fs::write(state_path("next"), (user + 1).to_string())?;
            user
        }
    };

    fs::write(state_path(SLOTS_FOLDER).join(id), format!("{user} {}", now() + seconds))?;
    let folder = Path::new(POOL_FOLDER).join(id);
    DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
    chown(folder, Some(user), Some(user))?;
    println!("{user}");
    Ok(())
}

/// Kills a run's processes, and deletes its folder and its slot.
pub fn evict(id: &str) -> io::Result<()> {
    let Some(slot) = slots().into_iter().find(|slot| slot.id == id) else { return Ok(()) };
    os::kill_all(|| usage::pids_of(slot.user));
    match fs::remove_dir_all(Path::new(POOL_FOLDER).join(id)) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
        _ => fs::remove_file(state_path(SLOTS_FOLDER).join(id)),
    }
}

/// Prints a line for each slot, with its run, its user id, and whether it has expired.
pub fn list() -> io::Result<()> {
    let _lock = lock_state()?;
    for slot in slots() {
        println!("{} {} {}", slot.id, slot.user, slot.deadline <= now());
    }
    Ok(())
}
