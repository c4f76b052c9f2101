//! Measures and limits a native sandbox from outside, since an ordinary user has no cgroups to rely on.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;
use std::process::Child;
use std::thread::sleep;
use std::time::{Duration, Instant};

use pcc_core::error::{Context, Error, Result};
use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System};

use crate::Metrics;

const INTERVAL: Duration = Duration::from_millis(250);

pub struct Limits {
    pub memory: u64,
    pub pids: u32,
    /// Made when a process is killed for memory.
    pub mark: PathBuf,
}

/// A process and its descendants.
struct Tree {
    system: System,
    root: Pid,
}

impl Tree {
    fn new(root: u32) -> Result<Self> {
        Ok(Self {
            system: System::new().context("cannot list processes")?,
            root: Pid::from_u32(root),
        })
    }

    fn members(&mut self, detail: ProcessRefreshKind) -> Vec<&Process> {
        let bare = ProcessRefreshKind::nothing().without_tasks();
        self.system.refresh_processes_specifics(ProcessesToUpdate::All, true, bare);
        let mut children: HashMap<Option<Pid>, Vec<Pid>> = HashMap::new();
        for (pid, process) in self.system.processes() {
            children.entry(process.parent()).or_default().push(*pid);
        }
        let mut pids = vec![self.root];
        let mut next = 0;
        while let Some(pid) = pids.get(next).copied() {
            pids.extend(children.remove(&Some(pid)).unwrap_or_default());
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

/// Counts a page that several processes share once, and a mapped file not at all.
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

/// Over the memory limit the largest process is killed, as the kernel would do; over the process limit, all are.
pub fn until_exit(mut child: Child, limits: &Limits) {
    let Ok(mut tree) = Tree::new(child.id()) else {
        // It must not run without its limits.
        let _ = child.kill().and(child.wait());
        return;
    };
    loop {
        sleep(INTERVAL);
        if !matches!(child.try_wait(), Ok(None)) {
            return;
        }
        let members = tree.members(ProcessRefreshKind::nothing().with_memory());
        let total =
            |size: fn(&Process) -> u64| members.iter().map(|process| size(process)).sum::<u64>();
        if members.len() > limits.pids as usize {
            let _ = kill_tree(child.id());
        } else if total(Process::memory) > limits.memory && total(private_memory) > limits.memory {
            let _ = fs::write(&limits.mark, "");
            members.iter().max_by_key(|process| process.memory()).map(|process| process.kill());
        }
    }
}

pub fn measure(root: u32, over: Duration) -> Result<Metrics> {
    let mut tree = Tree::new(root)?;
    let detail = ProcessRefreshKind::nothing().with_memory().with_cpu();
    let time_by_pid = |process: &Process| (process.pid(), process.accumulated_cpu_time());
    let (before, start): (HashMap<Pid, u64>, _) =
        (tree.members(detail).into_iter().map(time_by_pid).collect(), Instant::now());
    sleep(over);
    let members = tree.members(detail);
    let used = |process: &&Process| {
        process.accumulated_cpu_time().saturating_sub(*before.get(&process.pid()).unwrap_or(&0))
    };
    Ok(Metrics {
        cpu_percent: members.iter().map(used).sum::<u64>() as f64
            / start.elapsed().as_secs_f64()
            / 10.0,
        memory_bytes: members.into_iter().map(private_memory).sum(),
    })
}

/// Returns once all are dead, so that the sandbox's files can be removed.
pub fn kill_tree(root: u32) -> Result<()> {
    let mut tree = Tree::new(root)?;
    let bare = ProcessRefreshKind::nothing().without_tasks();
    let pids: Vec<Pid> = tree
        .members(bare)
        .into_iter()
        .inspect(|process| _ = process.kill())
        .map(Process::pid)
        .collect();
    let deadline = Instant::now() + Duration::from_secs(30);
    while Instant::now() < deadline {
        tree.system.refresh_processes_specifics(ProcessesToUpdate::Some(&pids), true, bare);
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
