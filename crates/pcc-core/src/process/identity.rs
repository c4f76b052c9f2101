//! Names a process by its id and its start time, since an id alone is soon given to another.

use rustix::process::{Pid, Signal, kill_process};
use serde::{Deserialize, Serialize};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

use super::platform::{self, facts};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProcessId {
    pub pid: u32,
    started: u64,
    /// Ids and start times mean something only within one boot and one namespace.
    boot: String,
    namespace: String,
}

fn boot_and_namespace() -> &'static (String, String) {
    static HERE: std::sync::OnceLock<(String, String)> = std::sync::OnceLock::new();
    HERE.get_or_init(platform::boot_and_namespace)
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

    /// Empty if they cannot be read.
    pub fn arguments(&self) -> Vec<String> {
        let Ok(mut system) = System::new() else { return Vec::new() };
        let pid = sysinfo::Pid::from_u32(self.pid);
        let wanted = ProcessRefreshKind::nothing().without_tasks().with_cmd(UpdateKind::Always);
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), true, wanted);
        let words = system.process(pid).into_iter().flat_map(|process| process.cmd());
        words.map(|word| word.to_string_lossy().into_owned()).collect()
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

/// The id and the current folder of every process that can be seen.
pub fn running() -> Vec<(u32, std::path::PathBuf)> {
    let Ok(mut system) = System::new() else { return Vec::new() };
    let wanted = ProcessRefreshKind::nothing().without_tasks().with_cwd(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, wanted);
    system.processes().iter().filter_map(|(id, it)| Some((id.as_u32(), it.cwd()?.into()))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reused_id_or_another_boot_is_dead_and_another_container_is_unknown() {
        let me = ProcessId::current().unwrap();
        assert_eq!(me.is_alive(), Some(true));
        assert_eq!(ProcessId { started: me.started + 1, ..me.clone() }.is_alive(), Some(false));
        assert_eq!(ProcessId { boot: "earlier".into(), ..me.clone() }.is_alive(), Some(false));
        assert_eq!(ProcessId { namespace: "other".into(), ..me }.is_alive(), None);
    }
}
