//! Measures and limits a native sandbox from outside, since an ordinary user has no cgroups to rely on.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;
use std::process::Child;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::sleep;
use std::time::{Duration, Instant};

use pcc_core::error::{Context, Error, OrLog, Result};
use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System};

use crate::provider::Metrics;

const CHECK_INTERVAL: Duration = Duration::from_millis(250);

pub struct Limits {
    pub memory: u64,
    pub pids: u32,
    /// The file that is created when a process is killed for using too much memory.
    pub out_of_memory_marker: PathBuf,
}

/// The children of each of the machine's processes, at one moment.
struct Listing {
    made_at: Instant,
    children: HashMap<Option<Pid>, Vec<Pid>>,
}

impl Listing {
    fn new() -> Result<Self> {
        let made_at = Instant::now();
        let mut system = System::new().context("cannot list processes")?;
        let no_details = ProcessRefreshKind::nothing().without_tasks();
        system.refresh_processes_specifics(ProcessesToUpdate::All, true, no_details);
        let mut children: HashMap<Option<Pid>, Vec<Pid>> = HashMap::new();
        for (pid, process) in system.processes() {
            children.entry(process.parent()).or_default().push(*pid);
        }
        Ok(Self { made_at, children })
    }

    /// Returns a listing that is at most [`CHECK_INTERVAL`] old. Making one reads every process of the machine, so
    /// all sandboxes of this process share it.
    fn recent() -> Result<Arc<Self>> {
        static LAST: Mutex<Option<Arc<Listing>>> = Mutex::new(None);
        let mut last = LAST.lock().unwrap_or_else(PoisonError::into_inner);
        match &*last {
            Some(listing) if listing.made_at.elapsed() < CHECK_INTERVAL => Ok(listing.clone()),
            _ => Ok(last.insert(Arc::new(Self::new()?)).clone()),
        }
    }
}

/// A process and its descendants.
struct ProcessTree {
    system: System,
    root: Pid,
}

impl ProcessTree {
    fn new(root: u32) -> Result<Self> {
        Ok(Self {
            system: System::new().context("cannot list processes")?,
            root: Pid::from_u32(root),
        })
    }

    /// Returns those of the tree's listed processes that are still there, with these details as they are now.
    fn members(&mut self, listing: &Listing, detail: ProcessRefreshKind) -> Vec<&Process> {
        let mut pids = vec![self.root];
        let mut next = 0;
        while let Some(pid) = pids.get(next).copied() {
            let children = listing.children.get(&Some(pid)).into_iter().flatten();
            // The root may seem to be its own descendant if ids were reused while the listing was made.
            pids.extend(children.filter(|child| **child != self.root));
            next += 1;
        }
        self.system.refresh_processes_specifics(
            ProcessesToUpdate::Some(&pids),
            true,
            detail.without_tasks(),
        );
        pids.iter().filter_map(|pid| self.system.process(*pid)).collect()
    }
}

/// Returns the bytes of memory that a process uses. A page that several processes share counts once, and a mapped
/// file does not count.
fn private_memory(process: &Process) -> u64 {
    let rollup =
        fs::read_to_string(format!("/proc/{}/smaps_rollup", process.pid())).unwrap_or_default();
    let kibibytes = |line: &str| line.split_whitespace().nth(1)?.parse::<u64>().ok();
    let lines = rollup.lines().filter(|line| {
        ["Pss_Anon:", "Pss_Shmem:", "SwapPss:"].iter().any(|key| line.starts_with(key))
    });
    lines
        .filter_map(kibibytes)
        .reduce(|sum, more| sum + more)
        .map_or(process.memory(), |sum| sum * 1024)
}

/// Enforces the limits until the sandbox exits. Over the memory limit the largest process is killed, as the kernel
/// would do. Over the process limit, all are killed.
pub fn enforce_limits(mut child: Child, limits: &Limits) {
    if let Err(error) = watch(&mut child, limits) {
        tracing::warn!(
            "a sandbox is killed, since its limits cannot be enforced: {}",
            error.message
        );
        child.kill().or_log("cannot kill the sandbox");
        child.wait().or_log("cannot wait for the sandbox");
    }
}

fn watch(child: &mut Child, limits: &Limits) -> Result<()> {
    loop {
        sleep(CHECK_INTERVAL);
        if !matches!(child.try_wait(), Ok(None)) {
            return Ok(());
        }
        let mut tree = ProcessTree::new(child.id())?;
        let members =
            tree.members(&*Listing::recent()?, ProcessRefreshKind::nothing().with_memory());
        let total =
            |size: fn(&Process) -> u64| members.iter().map(|process| size(process)).sum::<u64>();
        if members.len() > limits.pids as usize {
            kill_tree(child.id()).or_log("cannot kill a sandbox that has too many processes");
        } else if total(Process::memory) > limits.memory && total(private_memory) > limits.memory {
            fs::write(&limits.out_of_memory_marker, "")
                .or_log("cannot record that the sandbox ran out of memory");
            if let Some(largest) = members.iter().max_by_key(|process| process.memory()) {
                kill(largest);
            }
        }
    }
}

pub fn measure(root: u32, interval: Duration) -> Result<Metrics> {
    let mut tree = ProcessTree::new(root)?;
    let detail = ProcessRefreshKind::nothing().with_memory().with_cpu();
    let time_by_pid = |process: &Process| (process.pid(), process.accumulated_cpu_time());
    let before: HashMap<Pid, u64> =
        tree.members(&Listing::new()?, detail).into_iter().map(time_by_pid).collect();
    let start = Instant::now();
    sleep(interval);

    let members = tree.members(&Listing::new()?, detail);
    let used = |process: &&Process| {
        process.accumulated_cpu_time().saturating_sub(*before.get(&process.pid()).unwrap_or(&0))
    };
    let used_seconds = members.iter().map(used).sum::<u64>() as f64 / 1000.0;
    Ok(Metrics {
        cpu_percent: 100.0 * used_seconds / start.elapsed().as_secs_f64(),
        memory_bytes: members.into_iter().map(private_memory).sum(),
    })
}

/// Kills a process and its descendants. It returns once all are dead, so that the sandbox's files can be removed.
pub fn kill_tree(root: u32) -> Result<()> {
    let mut tree = ProcessTree::new(root)?;
    let no_details = ProcessRefreshKind::nothing().without_tasks();
    let mut pids = Vec::new();
    for process in tree.members(&Listing::new()?, no_details) {
        kill(process);
        pids.push(process.pid());
    }

    let deadline = Instant::now() + Duration::from_secs(30);
    while Instant::now() < deadline {
        tree.system.refresh_processes_specifics(ProcessesToUpdate::Some(&pids), true, no_details);
        let is_dead = |pid: &Pid| {
            tree.system
                .process(*pid)
                .is_none_or(|process| process.status() == ProcessStatus::Zombie)
        };
        if pids.iter().all(is_dead) {
            return Ok(());
        }
        sleep(Duration::from_millis(1));
    }
    Err(Error::environment(format!("the sandbox's processes, under process {root}, do not end")))
}

fn kill(process: &Process) {
    // A process that has just ended cannot be killed, which is as good.
    _ = process.kill();
}
