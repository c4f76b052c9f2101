//! Records what git-pcc has done in all of a user's repositories, in one file a month with one line for each event.
//! Only `stats` and cost estimates read it, so a failure to write it stops nothing.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use pcc_core::error::{Context, OrLog, Result};
use pcc_core::{Outcome, RunId, lossy_path};
use serde::{Deserialize, Serialize};

use crate::files::names_without_suffix;
use crate::{StateDir, UserDir};

const FOLDER: &str = "usage";
/// The file in the state folder that marks a repository whose events do not count, such as the demo's.
pub const UNCOUNTED_MARKER: &str = "uncounted";

/// Something that `stats` counts. It is stored, so kinds and fields are only ever added.
#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Event {
    Run(RunUsage),
    WorktreeMade,
    WorktreeCleaned,
    ConflictsResolved { count: usize },
    Landed,
}

/// How long one run took, and what it cost.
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

/// One line of a month's file.
#[derive(Serialize, Deserialize)]
pub struct Record {
    pub at: Timestamp,
    /// The repository's git common directory.
    pub repository: String,
    #[serde(flatten)]
    pub event: Event,
}

/// Records an event, for a caller that has no [`StateDir`].
pub fn record(common_dir: &Path, event: Event) {
    StateDir::of(common_dir).record_usage(event);
}

impl StateDir {
    /// Records an event of this repository, at the time of this folder's clock.
    pub fn record_usage(&self, event: Event) {
        let is_empty = matches!(event, Event::ConflictsResolved { count: 0 });
        if is_empty || self.join(UNCOUNTED_MARKER).exists() {
            return;
        }
        let record =
            Record { at: self.clock().now(), repository: lossy_path(self.common_dir()), event };
        append(&record).or_log("cannot record usage");
    }
}

/// Appends a record to the file of its month in the local time zone.
fn append(record: &Record) -> Result<()> {
    let month = record.at.to_zoned_datetime(TimeZone::system()).strftime("%Y-%m");
    let path = UserDir::find()?.create_folder(FOLDER)?.join(format!("{month}.jsonl"));
    let line = serde_json::to_string(record).on_path("write", &path)? + "\n";

    let mut file = File::options().create(true).append(true).open(&path).on_path("write", &path)?;
    // The line is written in one call, so that lines of other processes cannot get into it.
    file.write_all(line.as_bytes()).on_path("write", &path)
}

impl UserDir {
    /// Lists the months that have events, such as `2026-03`, oldest first.
    pub fn usage_months(&self) -> Vec<String> {
        let mut months = names_without_suffix(&self.path(FOLDER), ".jsonl");
        months.sort();
        months
    }

    /// Reads a month's records. It skips a line that was cut short, or whose kind a later version added.
    pub fn usage(&self, month: &str) -> Vec<Record> {
        let bytes = fs::read(self.path(FOLDER).join(format!("{month}.jsonl"))).unwrap_or_default();
        bytes
            .split(|byte| *byte == b'\n')
            .filter_map(|line| serde_json::from_slice(line).ok())
            .collect()
    }
}
