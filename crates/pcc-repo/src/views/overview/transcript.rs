//! Reads the last things that an agent said and did. It reads only the end of a file, however long that is.

use std::fs::{File, Metadata};
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use pcc_agent::Agent;
use pcc_agent::stream::OutputReader;
use pcc_core::{Event, LogEntry};

/// How much of a file's end is read. This is enough for the longest entry of a run's log.
const TAIL_BYTES: u64 = 512 << 10;

/// A file that records what an agent said and did.
#[derive(Clone, PartialEq)]
pub enum Source {
    RunLog(PathBuf),
    /// The transcript of a local Claude Code that works in `folder`.
    LocalAgent {
        file: PathBuf,
        folder: PathBuf,
    },
}

/// One thing that an agent said or did. Its text is not cleaned for a terminal.
pub struct Step {
    /// The time since the run began. A local agent's steps have none.
    pub elapsed_ms: Option<u64>,
    pub event: Event,
}

impl Source {
    fn file(&self) -> &Path {
        let (Self::RunLog(file) | Self::LocalAgent { file, .. }) = self;
        file
    }

    /// Returns the file's size and time, which change once there is more to read. Returns `None` for anything but a
    /// plain file, since opening a pipe would wait forever.
    pub fn size_and_time(&self) -> Option<(u64, SystemTime)> {
        let metadata = self.file().metadata().ok().filter(Metadata::is_file)?;
        Some((metadata.len(), metadata.modified().ok()?))
    }

    /// Returns up to `limit` of the last steps, oldest first.
    pub fn last_steps(&self, limit: usize) -> Vec<Step> {
        let tail = self.tail().unwrap_or_default();
        let mut reader = match self {
            Self::RunLog(_) => None,
            Self::LocalAgent { folder, .. } => Some(OutputReader::new(Agent::Claude, folder)),
        };

        // The lines are read from the end, so that no more are parsed than are needed.
        let mut steps = Vec::new();
        for line in tail.lines().rev() {
            if steps.len() >= limit {
                break;
            }
            if let Some(reader) = &mut reader {
                let events = reader.read_line(line).into_iter().rev();
                steps.extend(events.map(|event| Step { elapsed_ms: None, event }));
            } else if let Ok(entry) = serde_json::from_str::<LogEntry>(line) {
                steps.push(Step { elapsed_ms: Some(entry.elapsed_ms), event: entry.event });
            }
            steps.retain(|step| !matches!(step.event, Event::ToolOutput { .. }));
        }
        steps.truncate(limit);
        steps.reverse();
        steps
    }

    /// Returns the whole lines at the file's end.
    fn tail(&self) -> Option<String> {
        let start = self.size_and_time()?.0.saturating_sub(TAIL_BYTES);
        let mut file = File::open(self.file()).ok()?;
        let mut bytes = Vec::new();
        file.seek(SeekFrom::Start(start)).ok()?;
        file.take(TAIL_BYTES).read_to_end(&mut bytes).ok()?;
        let first = if start == 0 { 0 } else { memchr::memchr(b'\n', &bytes)? + 1 };
        let lines = bytes.get(first..memchr::memrchr(b'\n', &bytes)?)?;
        Some(String::from_utf8_lossy(lines).into_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_transcript_gives_its_last_whole_lines() {
        let said = |text: &str| {
            let content = serde_json::json!([{ "type": "text", "text": text }]);
            format!(
                "{}\n",
                serde_json::json!({ "type": "assistant", "message": { "content": content } })
            )
        };
        let file = tempfile::NamedTempFile::new().unwrap();
        let text = said(&"x".repeat(1 << 20)) + &said("one") + &said("two") + r#"{"type":"assi"#;
        std::fs::write(&file, text).unwrap();
        let source = Source::LocalAgent { file: file.path().into(), folder: "/".into() };
        let events =
            |limit| source.last_steps(limit).into_iter().map(|step| step.event).collect::<Vec<_>>();
        let [one, two] = ["one", "two"].map(|text| Event::Said { text: text.into() });
        assert_eq!(events(9), [one, two.clone()]);
        assert_eq!(events(1), [two]);
    }
}
