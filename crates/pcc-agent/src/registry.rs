//! Claude Code's own list of its running processes. It shows agents that have no hooks of ours, and changes
//! that fire no hook, such as Esc. Its form is not documented, so an entry that does not parse is passed over.

use std::fs;
use std::path::PathBuf;

use jiff::Timestamp;
use pcc_core::Activity;
use pcc_core::process::{ProcessId, bounded};
use serde::Deserialize;

use crate::event::is_conversation_id;
use crate::{claude, transcript};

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

pub struct Running {
    pub process: ProcessId,
    pub conversation: String,
    pub cwd: PathBuf,
    pub transcript: PathBuf,
    pub activity: Option<Activity>,
    pub since: Timestamp,
}

pub fn running() -> Vec<Running> {
    let Some(dir) = claude::config_dir() else { return Vec::new() };
    let read = |path: PathBuf| {
        let json = path
            .extension()
            .filter(|ending| *ending == "json")
            .and_then(|_| bounded::file(&path, bounded::MAX_CONFIG).ok())?;
        let entry: Entry = serde_json::from_slice(&json)
            .ok()
            .filter(|it: &Entry| is_conversation_id(&it.session_id))?;
        Some(Running {
            // An entry outlives a process that is killed.
            process: ProcessId::of(entry.pid)
                .filter(|process| process.started_at(&entry.proc_start))?,
            transcript: transcript::folder(&entry.cwd)?
                .join(claude::transcript_name(&entry.session_id)),
            activity: match entry.status.as_deref() {
                Some("busy") => Some(Activity::Working),
                Some("waiting") => Some(Activity::NeedsYou),
                Some("idle") => Some(Activity::Idle),
                _ => None,
            },
            since: Timestamp::from_millisecond(entry.status_updated_at.unwrap_or(entry.started_at))
                .ok()?,
            conversation: entry.session_id,
            cwd: entry.cwd,
        })
    };
    fs::read_dir(dir.join("sessions"))
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|file| read(file.path()))
        .collect()
}
