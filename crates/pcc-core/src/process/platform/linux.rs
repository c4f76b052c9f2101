//! Reads what `/proc` says about processes.

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::ProcessInfo;

pub fn process_info(pid: u32) -> Option<ProcessInfo> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    // The program's name may hold spaces and brackets.
    let (start, rest) = stat.rsplit_once(") ")?;
    let fields: Vec<&str> = rest.split(' ').collect();
    let has_ended = ["Z", "X"].contains(&fields[0]);
    if has_ended {
        return None;
    }

    Some(ProcessInfo {
        program: start.split_once('(')?.1.to_owned(),
        parent: fields.get(1)?.parse().ok()?,
        started: fields.get(19)?.parse().ok()?,
    })
}

/// Returns the files under a folder that a visible process has open for writing, relative to that folder.
pub fn files_open_for_writing(folder: &Path) -> HashSet<PathBuf> {
    let entries =
        |dir: &Path| fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path());
    let folder = folder.canonicalize().unwrap_or_else(|_| folder.to_owned());
    let written_file = |descriptor: PathBuf| {
        let path = fs::read_link(&descriptor).ok()?.strip_prefix(&folder).ok()?.to_owned();
        // The link's own permissions show how the file was opened.
        let is_writable = fs::symlink_metadata(&descriptor).ok()?.mode() & 0o200 != 0;
        if is_writable { Some(path) } else { None }
    };
    let descriptors = entries(Path::new("/proc")).flat_map(|process| entries(&process.join("fd")));
    descriptors.filter_map(written_file).collect()
}

/// Returns the ids of the current boot and of this process's PID namespace.
pub fn boot_and_namespace() -> (String, String) {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    let namespace = fs::read_link("/proc/self/ns/pid").unwrap_or_default();
    (boot.trim().to_owned(), namespace.to_string_lossy().into_owned())
}
