//! Seats several runs in one container, each with a user and a folder of its own. Only the container's root runs
//! this, and the seats are recorded where no run can write.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use crate::wire::POOL_FOLDER;
use crate::{os, usage};

const STATE: &str = "/pcc/pool";
/// No user id is given out twice, so nothing that one run left can be the next one's.
const USERS: std::ops::Range<u32> = 61_000..65_000;

struct Seat {
    id: String,
    user: u32,
    deadline: u64,
}

fn state(name: &str) -> PathBuf {
    Path::new(STATE).join(name)
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs())
}

fn take_turn() -> io::Result<File> {
    DirBuilder::new().recursive(true).mode(0o700).create(state("seats"))?;
    let lock = File::create(state("lock"))?;
    lock.lock().map(|()| lock)
}

fn seats() -> Vec<Seat> {
    let seat = |entry: fs::DirEntry| {
        let text = fs::read_to_string(entry.path()).ok()?;
        let (user, deadline) = text.split_once(' ')?;
        let id = entry.file_name().into_string().ok()?;
        Some(Seat { id, user: user.parse().ok()?, deadline: deadline.parse().ok()? })
    };
    fs::read_dir(state("seats")).into_iter().flatten().flatten().filter_map(seat).collect()
}

/// The container's main process. It ends once no seat has been taken for so long.
pub fn hold(idle: Duration) -> io::Result<()> {
    fs::set_permissions(POOL_FOLDER, Permissions::from_mode(0o711))?;
    let _ = fs::remove_file(state("closed"));
    let mut last_used = Instant::now();
    loop {
        thread::sleep(Duration::from_millis(500));
        let _turn = take_turn()?;
        for seat in seats() {
            last_used = Instant::now();
            if seat.deadline <= now() {
                os::kill_all(|| usage::pids_of(seat.user));
            }
        }
        if last_used.elapsed() >= idle {
            return fs::write(state("closed"), "");
        }
    }
}

/// Prints the run's user, or nothing if there is no room. A run that has a seat gets a new deadline.
pub fn admit(id: &str, seconds: u64, capacity: usize) -> io::Result<()> {
    let _turn = take_turn()?;
    let seats = seats();
    let user = match seats.iter().find(|seat| seat.id == id) {
        Some(seat) => seat.user,
        None => {
            let next = fs::read_to_string(state("next")).ok().and_then(|text| text.parse().ok());
            let user = next.unwrap_or(USERS.start);
            if seats.len() >= capacity || !USERS.contains(&user) || state("closed").exists() {
                return Ok(());
            }
            fs::write(state("next"), (user + 1).to_string()).map(|()| user)?
        }
    };
    fs::write(state("seats").join(id), format!("{user} {}", now() + seconds))?;
    let folder = Path::new(POOL_FOLDER).join(id);
    DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
    chown(folder, Some(user), Some(user))?;
    println!("{user}");
    Ok(())
}

pub fn evict(id: &str) -> io::Result<()> {
    let Some(seat) = seats().into_iter().find(|seat| seat.id == id) else { return Ok(()) };
    os::kill_all(|| usage::pids_of(seat.user));
    match fs::remove_dir_all(Path::new(POOL_FOLDER).join(id)) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
        _ => fs::remove_file(state("seats").join(id)),
    }
}

/// A line for each seat: its run, its user, and whether its time is up.
pub fn list() -> io::Result<()> {
    let _turn = take_turn()?;
    seats()
        .iter()
        .for_each(|seat| println!("{} {} {}", seat.id, seat.user, seat.deadline <= now()));
    Ok(())
}
