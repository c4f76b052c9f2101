//! Names a process by its id and its start time, since an id alone is soon given to another.

use rustix::process::{Pid, Signal, kill_process};
use serde::{Deserialize, Serialize};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

use super::platform::{self, process_info};
use crate::error::OrLog;

/// A process, named so that it is never confused with a later one that has the same id. It can be stored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProcessId {
    pub pid: u32,
    /// The start time, in the system's own unit.
    started: u64,
    /// The id of the boot. Process ids and start times mean something only within one boot and one namespace.
    boot: String,
    namespace: String,
}

fn boot_and_namespace() -> &'static (String, String) {
    static HERE: std::sync::OnceLock<(String, String)> = std::sync::OnceLock::new();
    HERE.get_or_init(platform::boot_and_namespace)
}

impl ProcessId {
    /// Identifies the living process that has this id now.
    pub fn of(pid: u32) -> Option<Self> {
        let (boot, namespace) = boot_and_namespace().clone();
        Some(Self { pid, started: process_info(pid)?.started, boot, namespace })
    }

    pub fn current() -> Option<Self> {
        Self::of(std::process::id())
    }

    /// Returns the nearest ancestor that does more than pass a command on, as a shell or git does.
    pub fn caller() -> Option<Self> {
        let wrappers = ["sh", "bash", "dash", "zsh", "git"];
        let is_wrapper = |pid: u32| {
            process_info(pid).is_some_and(|info| wrappers.contains(&info.program.as_str()))
        };
        let parent_of =
            |pid: &u32| process_info(*pid).map(|info| info.parent).filter(|pid| *pid > 1);

        let parent = parent_of(&std::process::id())?;
        let mut ancestors = std::iter::successors(Some(parent), parent_of);
        Self::of(ancestors.find(|pid| !is_wrapper(*pid)).unwrap_or(parent))
    }

    /// Whether this is the process's start time as Claude Code writes it: in clock ticks on Linux, and elsewhere as
    /// `ps` prints a date in UTC.
    pub fn has_start_time(&self, text: &str) -> bool {
        let seconds_of_date = || {
            let words: Vec<_> = text.split_whitespace().collect();
            let date =
                jiff::civil::DateTime::strptime("%a %b %d %H:%M:%S %Y", words.join(" ")).ok()?;
            u64::try_from(jiff::tz::Offset::UTC.to_timestamp(date).ok()?.as_second()).ok()
        };
        text.parse().ok().or_else(seconds_of_date) == Some(self.started)
    }

    /// Whether the process's program has this name.
    pub fn runs_program(&self, program: &str) -> bool {
        process_info(self.pid).is_some_and(|info| info.program == program)
    }

    /// Returns the process's command line, which is empty if it cannot be read.
    pub fn arguments(&self) -> Vec<String> {
        let Ok(mut system) = System::new() else { return Vec::new() };
        let pid = sysinfo::Pid::from_u32(self.pid);
        let wanted = ProcessRefreshKind::nothing().without_tasks().with_cmd(UpdateKind::Always);
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), true, wanted);
        let words = system.process(pid).into_iter().flat_map(|process| process.cmd());
        words.map(|word| word.to_string_lossy().into_owned()).collect()
    }

    /// Whether the process still lives. It is `None` for a process in another container, which cannot be seen from
    /// here.
    pub fn is_alive(&self) -> Option<bool> {
        let (boot, namespace) = boot_and_namespace();
        if self.boot == *boot && self.namespace != *namespace {
            return None;
        }
        Some(
            self.boot == *boot
                && process_info(self.pid).is_some_and(|now| now.started == self.started),
        )
    }

    /// Sends a signal to the process. It does nothing if the id now belongs to another process.
    pub fn signal(&self, signal: Signal) {
        let pid = i32::try_from(self.pid).ok().filter(|pid| *pid > 1).and_then(Pid::from_raw);
        if let Some(pid) = pid
            && self.is_alive() == Some(true)
        {
            // The process may have ended meanwhile.
            kill_process(pid, signal).or_trace("cannot signal a process");
        }
    }
}

/// Returns the id and the current folder of every process that can be seen.
pub fn working_directories() -> Vec<(u32, std::path::PathBuf)> {
    let Ok(mut system) = System::new() else { return Vec::new() };
    let wanted = ProcessRefreshKind::nothing().without_tasks().with_cwd(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, wanted);
    system
        .processes()
        .iter()
        .filter_map(|(id, process)| Some((id.as_u32(), process.cwd()?.into())))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_start_time_is_read_as_ticks_and_as_a_macs_date() {
        let process = ProcessId { started: 1_785_949_644, ..ProcessId::current().unwrap() };
        assert!(process.has_start_time("1785949644"));
        assert!(process.has_start_time("Wed Aug  5 17:07:24 2026"));
        assert!(!process.has_start_time("Wed Aug  5 17:07:25 2026"));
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
