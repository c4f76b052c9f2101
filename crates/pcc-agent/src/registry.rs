//! Reads Claude Code's own list of its running processes. The list shows agents that have no hooks of ours, and changes
//! that fire no hook, such as pressing Esc. Its form is not documented, so an entry that does not parse is skipped.

use std::fs;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use pcc_core::Activity;
use pcc_core::process::{ProcessId, bounded};
use serde::Deserialize;

use crate::event::is_conversation_id;
use crate::{claude, transcript};

/// One file of the list, as Claude Code writes it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    pid: u32,
    proc_start: String,
    session_id: String,
    cwd: PathBuf,
    status: Option<String>,
    status_updated_at: Option<i64>,
    started_at: i64,
}

/// A Claude Code process that is alive.
pub struct RunningAgent {
    pub process: ProcessId,
    pub conversation: String,
    pub cwd: PathBuf,
    pub transcript: PathBuf,
    pub activity: Option<Activity>,
    /// When the agent's status last changed, or else when it started.
    pub since: Timestamp,
}

/// Lists the user's Claude Code processes that are alive.
pub fn running_agents() -> Vec<RunningAgent> {
    let Some(config_dir) = claude::config_dir() else { return Vec::new() };
    let files = fs::read_dir(config_dir.join("sessions")).into_iter().flatten().flatten();
    files.filter_map(|file| read_entry(&file.path())).collect()
}

fn read_entry(path: &Path) -> Option<RunningAgent> {
    if path.extension()? != "json" {
        return None;
    }
    let json = bounded::read_file(path, bounded::MAX_CONFIG_BYTES).ok()?;
    let entry: Entry = serde_json::from_slice(&json).ok()?;
    if !is_conversation_id(&entry.session_id) {
        return None;
    }

    // An entry outlives a process that is killed, and its process id may have been given to another.
    let process =
        ProcessId::of(entry.pid).filter(|process| process.has_start_time(&entry.proc_start))?;
    let transcript =
        transcript::folder(&entry.cwd)?.join(claude::transcript_name(&entry.session_id));
    let activity = match entry.status.as_deref() {
        Some("busy") => Some(Activity::Working),
        Some("waiting") => Some(Activity::NeedsYou),
        Some("idle") => Some(Activity::Idle),
        _ => None,
    };
    let since =
        Timestamp::from_millisecond(entry.status_updated_at.unwrap_or(entry.started_at)).ok()?;
    Some(RunningAgent {
        process,
        conversation: entry.session_id,
        cwd: entry.cwd,
        transcript,
        activity,
        since,
    })
}
