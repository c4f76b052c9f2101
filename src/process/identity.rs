//! Names a process by its id and its start time, since an id alone is soon given to another.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};
use serde::{Deserialize, Serialize};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProcessId {
    pub pid: u32,
    started: u64,
    /// Ids and start times mean something only within one boot and one namespace.
    boot: String,
    namespace: String,
}

struct Facts {
    program: String,
    parent: u32,
    started: u64,
}

/// `None` for a process that has ended, even if its parent has not yet noticed.
#[cfg(target_os = "linux")]
fn facts(pid: u32) -> Option<Facts> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    // The program's name may hold spaces and brackets.
    let (start, rest) = stat.rsplit_once(") ")?;
    let fields: Vec<&str> = rest.split(' ').collect();
    Some(Facts {
        program: start.split_once('(')?.1.to_owned(),
        parent: fields.get(1)?.parse().ok()?,
        started: fields.get(19)?.parse().ok()?,
    })
    .filter(|_| !["Z", "X"].contains(&fields[0]))
}

#[cfg(not(target_os = "linux"))]
use portable_facts as facts;

/// Slower than reading one file of `/proc`.
#[cfg(any(test, not(target_os = "linux")))]
fn portable_facts(pid: u32) -> Option<Facts> {
    let (mut system, pid) = (System::new().ok()?, sysinfo::Pid::from_u32(pid));
    let wanted = ProcessesToUpdate::Some(&[pid]);
    system.refresh_processes_specifics(wanted, true, ProcessRefreshKind::nothing());
    let process =
        system.process(pid).filter(|found| found.status() != sysinfo::ProcessStatus::Zombie)?;
    Some(Facts {
        program: process.name().to_string_lossy().into_owned(),
        parent: process.parent()?.as_u32(),
        started: process.start_time(),
    })
}

/// Both are empty outside Linux, where a start time is a date.
fn boot_and_namespace() -> &'static (String, String) {
    static HERE: std::sync::OnceLock<(String, String)> = std::sync::OnceLock::new();
    HERE.get_or_init(|| {
        let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        let namespace = fs::read_link("/proc/self/ns/pid").unwrap_or_default();
        (boot.trim().to_owned(), namespace.to_string_lossy().into_owned())
    })
}

impl ProcessId {
    pub fn of(pid: u32) -> Option<Self> {
        let (boot, namespace) = boot_and_namespace().clone();
        Some(Self { pid, started: facts(pid)?.started, boot, namespace })
    }

    pub fn current() -> Option<Self> {
        Self::of(std::process::id())
    }

    /// The nearest ancestor that does more than pass a command on.
    pub fn caller() -> Option<Self> {
        let relays = ["sh", "bash", "dash", "zsh", "git"];
        let parent = |pid: &u32| facts(*pid).map(|facts| facts.parent).filter(|pid| *pid > 1);
        let mut ancestors = std::iter::successors(parent(&std::process::id()), parent).peekable();
        let nearest = *ancestors.peek()?;
        let is_relay = |pid: &u32| facts(*pid).is_some_and(|it| relays.contains(&&*it.program));
        Self::of(ancestors.find(|pid| !is_relay(pid)).unwrap_or(nearest))
    }

    /// Whether this is its start time as Linux counts it.
    pub fn started_at(&self, ticks: &str) -> bool {
        ticks.parse() == Ok(self.started)
    }

    pub fn runs(&self, program: &str) -> bool {
        facts(self.pid).is_some_and(|facts| facts.program == program)
    }

    /// `None` for a process in another container, which cannot be seen from here.
    pub fn is_alive(&self) -> Option<bool> {
        let (boot, namespace) = boot_and_namespace();
        if self.boot == *boot && self.namespace != *namespace {
            return None;
        }
        Some(self.boot == *boot && facts(self.pid).is_some_and(|now| now.started == self.started))
    }

    /// Does nothing if the id now belongs to another process.
    pub fn signal(&self, signal: Signal) {
        let pid = i32::try_from(self.pid).ok().filter(|pid| *pid > 1).and_then(Pid::from_raw);
        if let Some(pid) = pid.filter(|_| self.is_alive() == Some(true)) {
            let _ = kill_process(pid, signal);
        }
    }
}

/// The current folder of every process that can be seen.
pub fn working_folders() -> Vec<std::path::PathBuf> {
    let Ok(mut system) = System::new() else { return Vec::new() };
    let wanted = ProcessRefreshKind::nothing().without_tasks().with_cwd(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, wanted);
    system.processes().values().filter_map(|process| process.cwd().map(Into::into)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_portable_way_finds_the_same_process() {
        let [ours, portable] =
            [facts, portable_facts].map(|find| find(std::process::id()).unwrap());
        assert_eq!((ours.program, ours.parent), (portable.program, portable.parent));
    }

    #[test]
    fn a_reused_id_or_another_boot_is_dead_and_another_container_is_unknown() {
        let me = ProcessId::current().unwrap();
        assert_eq!(me.is_alive(), Some(true));
        assert_eq!(ProcessId { started: me.started + 1, ..me.clone() }.is_alive(), Some(false));
        assert_eq!(ProcessId { boot: "earlier".into(), ..me.clone() }.is_alive(), Some(false));
        assert_eq!(ProcessId { namespace: "other".into(), ..me }.is_alive(), None);
    }
}
