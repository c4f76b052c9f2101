//! Asks about processes on any system, macOS among them. This is slower than reading one file of `/proc`.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

use super::ProcessInfo;

pub fn process_info(pid: u32) -> Option<ProcessInfo> {
    let mut system = System::new().ok()?;
    let pid = sysinfo::Pid::from_u32(pid);
    let wanted = ProcessesToUpdate::Some(&[pid]);
    system.refresh_processes_specifics(wanted, true, ProcessRefreshKind::nothing());
    let process =
        system.process(pid).filter(|found| found.status() != sysinfo::ProcessStatus::Zombie)?;
    Some(ProcessInfo {
        program: process.name().to_string_lossy().into_owned(),
        parent: process.parent()?.as_u32(),
        started: process.start_time(),
    })
}

/// Finds no files, since `sysinfo` does not list a process's files.
#[cfg_attr(test, allow(dead_code))]
pub fn files_open_for_writing(_folder: &Path) -> HashSet<PathBuf> {
    HashSet::new()
}

/// Returns two empty ids. None is needed, since here a start time is a date.
#[cfg_attr(test, allow(dead_code))]
pub fn boot_and_namespace() -> (String, String) {
    Default::default()
}
