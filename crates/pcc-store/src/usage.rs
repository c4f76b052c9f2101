//! What git-pcc has done in all of a user's repositories: a file a month, with a line for each event.
//! Only `stats` and estimates read it, so failing to write it stops nothing.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use jiff::{Timestamp, ZonedDateTime};
use pcc_core::{Outcome, RunId, lossy_path};
use serde::{Deserialize, Serialize};

use crate::dirs::stems;
use crate::{StateDir, UserDir};

const FOLDER: &str = "usage";
/// In the state folder of a repository whose events do not count, such as the demo's.
pub const UNCOUNTED: &str = "uncounted";

/// Stored, so kinds and fields are only ever added.
#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Event {
    Run(RunUsage),
    WorktreeMade,
    WorktreeCleaned,
    ConflictsResolved { count: usize },
    Landed,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct RunUsage {
    pub id: RunId,
    pub provider: String,
    pub agent: Option<String>,
    pub outcome: Outcome,
    pub duration_ms: u64,
    pub model_usd: Option<f64>,
    pub sandbox_usd: Option<f64>,
}

#[derive(Serialize, Deserialize)]
pub struct Record {
    pub at: Timestamp,
    /// Its git common directory.
    pub repository: String,
    #[serde(flatten)]
    pub event: Event,
}

pub fn note(common_dir: &Path, event: Event) {
    if matches!(event, Event::ConflictsResolved { count: 0 })
        || StateDir::of(common_dir).join(UNCOUNTED).exists()
    {
        return;
    }
    let now = ZonedDateTime::now();
    let record = Record { at: now.timestamp(), repository: lossy_path(common_dir), event };
    if let (Ok(dir), Ok(line)) =
        (UserDir::find().and_then(|user| user.created(FOLDER)), serde_json::to_string(&record))
    {
        let file = File::options()
            .create(true)
            .append(true)
            .open(dir.join(format!("{}.jsonl", now.strftime("%Y-%m"))));
        // In one write, so that lines of other processes cannot get into it.
        let _ = file.and_then(|mut file| file.write_all(format!("{line}\n").as_bytes()));
    }
}

impl UserDir {
    /// Those that have events, such as `2026-03`; the oldest first.
    pub fn months(&self) -> Vec<String> {
        let mut months = stems(&self.path(FOLDER), ".jsonl");
        months.sort();
        months
    }

    /// A line that was cut short, or is of a later release's kind, is passed over.
    pub fn usage(&self, month: &str) -> Vec<Record> {
        let bytes = fs::read(self.path(FOLDER).join(format!("{month}.jsonl"))).unwrap_or_default();
        bytes
            .split(|byte| *byte == b'\n')
            .filter_map(|line| serde_json::from_slice(line).ok())
            .collect()
    }
}
