//! Reads from `/proc` what processes use, and enforces the memory limit where no engine reports on one.

use std::fs;
use std::io;
use std::thread;
use std::time::{Duration, Instant};

use crate::best_effort::BestEffort;
use crate::{folder, os, wire};

const INTERVAL: Duration = Duration::from_millis(250);
/// The kernel's `USER_HZ`, which is the same on every Linux.
const TICKS_PER_SECOND: f64 = 100.0;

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

/// Lists a user's processes that have not ended.
pub fn pids_of(user: u32) -> Vec<i32> {
    let is_theirs = |status: String| {
        status_field(&status, "Uid:") == Some(user.into()) && !status.contains("\nState:\tZ")
    };
    pids().filter(|pid| is_theirs(status(*pid))).collect()
}

/// Returns the memory that a process uses, without mapped files, which the kernel can drop.
fn memory_bytes(pid: i32) -> u64 {
    let status = status(pid);
    let kibibytes: u64 =
        ["RssAnon:", "RssShmem:"].iter().filter_map(|name| status_field(&status, name)).sum();
    kibibytes * 1024
}

/// Returns the fields of `/proc/PID/stat` that follow the program's name, which may hold any character. The list is
/// empty if the process is gone.
pub fn stat_fields(pid: i32) -> Vec<String> {
    let stat = fs::read(format!("/proc/{pid}/stat")).unwrap_or_default();
    let after_name = stat.rsplit(|byte| *byte == b')').next().unwrap_or_default();
    String::from_utf8_lossy(after_name).split_whitespace().map(str::to_owned).collect()
}

/// Returns the processor time of a process, including that of the children that it has reaped.
fn cpu_ticks(pid: i32) -> u64 {
    stat_fields(pid).iter().skip(11).take(4).filter_map(|field| field.parse::<u64>().ok()).sum()
}

/// Prints what this user's processes use: the percentage of one core, and the bytes of memory.
pub fn print_usage() -> io::Result<()> {
    let total = || pids_of(os::user_id()).into_iter().map(cpu_ticks).sum::<u64>();
    let before = total();
    let started = Instant::now();
    thread::sleep(INTERVAL);
    let busy_seconds = total().saturating_sub(before) as f64 / TICKS_PER_SECOND;
    let bytes: u64 = pids_of(os::user_id()).into_iter().map(memory_bytes).sum();
    println!("{} {bytes}", 100.0 * busy_seconds / started.elapsed().as_secs_f64());
    Ok(())
}

/// Starts a thread that kills the largest descendant whenever the descendants together exceed the limit.
pub fn limit_memory(limit: u64) {
    thread::spawn(move || {
        loop {
            thread::sleep(INTERVAL);
            let sizes: Vec<_> =
                os::descendants().into_iter().map(|pid| (memory_bytes(pid), pid)).collect();
            if sizes.iter().map(|(size, _)| size).sum::<u64>() > limit
                && let Some((_, largest)) = sizes.into_iter().max()
            {
                fs::write(folder::path(wire::OUT_OF_MEMORY), "")
                    .ignore_failure("the marker only explains the kill");
                os::signal(largest, os::SIGKILL);
            }
        }
    });
}
