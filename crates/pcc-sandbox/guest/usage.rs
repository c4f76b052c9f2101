//! What processes use, by `/proc`, and the memory limit where no engine reports on one.

use std::fs;
use std::io;
use std::thread;
use std::time::{Duration, Instant};

use crate::{os, place, wire};

const INTERVAL: Duration = Duration::from_millis(250);
/// `USER_HZ`, which is the same on every Linux.
const TICKS_A_SECOND: f64 = 100.0;

pub fn pids() -> impl Iterator<Item = i32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

fn status_field(status: &str, name: &str) -> Option<u64> {
    let line = status.lines().find_map(|line| line.strip_prefix(name))?;
    line.split_whitespace().next()?.parse().ok()
}

fn status(pid: i32) -> String {
    String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/status")).unwrap_or_default()).into()
}

/// Those that have not ended.
pub fn pids_of(user: u32) -> Vec<i32> {
    let is_theirs = |status: String| {
        status_field(&status, "Uid:") == Some(user.into()) && !status.contains("\nState:\tZ")
    };
    pids().filter(|pid| is_theirs(status(*pid))).collect()
}

/// Without mapped files, which the kernel can drop.
fn memory(pid: i32) -> u64 {
    let status = status(pid);
    ["RssAnon:", "RssShmem:"].iter().filter_map(|name| status_field(&status, name)).sum::<u64>()
        << 10
}

/// The fields after the program's name, which may hold anything. None if the process is gone.
pub fn stat(pid: i32) -> Vec<String> {
    let stat = fs::read(format!("/proc/{pid}/stat")).unwrap_or_default();
    let after_name = stat.rsplit(|byte| *byte == b')').next().unwrap_or_default();
    String::from_utf8_lossy(after_name).split_whitespace().map(str::to_owned).collect()
}

/// Its own, and that of the children that it has reaped.
fn ticks(pid: i32) -> u64 {
    stat(pid).iter().skip(11).take(4).filter_map(|field| field.parse::<u64>().ok()).sum()
}

/// Prints this user's share of a core in percent, and bytes of memory.
pub fn report() -> io::Result<()> {
    let total = || pids_of(os::user()).into_iter().map(ticks).sum::<u64>();
    let before = total();
    let began = Instant::now();
    thread::sleep(INTERVAL);
    let busy = total().saturating_sub(before) as f64 / TICKS_A_SECOND;
    let bytes: u64 = pids_of(os::user()).into_iter().map(memory).sum();
    println!("{} {bytes}", 100.0 * busy / began.elapsed().as_secs_f64());
    Ok(())
}

/// Kills the largest descendant whenever they pass the limit together.
pub fn limit_memory(limit: u64) {
    thread::spawn(move || {
        loop {
            thread::sleep(INTERVAL);
            let sizes: Vec<_> =
                os::descendants().into_iter().map(|pid| (memory(pid), pid)).collect();
            if sizes.iter().map(|(size, _)| size).sum::<u64>() > limit
                && let Some((_, largest)) = sizes.into_iter().max()
            {
                let _ = fs::write(place::join(wire::OUT_OF_MEMORY), "");
                os::signal(largest, os::SIGKILL);
            }
        }
    });
}
