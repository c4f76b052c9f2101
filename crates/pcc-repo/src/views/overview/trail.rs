//! The last things that an agent said and did. Reads only the end of a file, however long that is.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use pcc_agent::Agent;
use pcc_agent::stream::Reader;
use pcc_core::{Entry, Event};

/// Holds the longest entry of a run's log.
const TAIL_BYTES: u64 = 512 << 10;

#[derive(Clone, PartialEq)]
pub enum Source {
    Run(PathBuf),
    /// Of a local Claude Code that works in that folder.
    Transcript {
        file: PathBuf,
        folder: PathBuf,
    },
}

/// Its text is not cleaned for a terminal.
pub struct Step {
    /// Known for a run.
    pub elapsed_ms: Option<u64>,
    pub event: Event,
}

impl Source {
    fn file(&self) -> &Path {
        let (Self::Run(file) | Self::Transcript { file, .. }) = self;
        file
    }

    /// Differs once there is more to read. `None` for all but a plain file, since opening a pipe would wait for ever.
    pub fn stamp(&self) -> Option<(u64, SystemTime)> {
        let about = self.file().metadata().ok().filter(|it| it.is_file())?;
        Some((about.len(), about.modified().ok()?))
    }

    /// Oldest first.
    pub fn last_steps(&self, most: usize) -> Vec<Step> {
        let tail = self.tail().unwrap_or_default();
        let mut reader = match self {
            Self::Run(_) => None,
            Self::Transcript { folder, .. } => Some(Reader::new(Agent::Claude, folder)),
        };
        let steps_in = |line: &str| match &mut reader {
            Some(reader) => reader
                .read(line)
                .into_iter()
                .rev()
                .map(|event| Step { elapsed_ms: None, event })
                .collect::<Vec<_>>(),
            None => serde_json::from_str(line)
                .ok()
                .map(|entry: Entry| Step { elapsed_ms: Some(entry.elapsed_ms), event: entry.event })
                .into_iter()
                .collect::<Vec<_>>(),
        };
        let mut steps: Vec<Step> = tail.lines().rev().flat_map(steps_in).take(most).collect();
        steps.reverse();
        steps
    }

    /// Whole lines only.
    fn tail(&self) -> Option<String> {
        let start = self.stamp()?.0.saturating_sub(TAIL_BYTES);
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
        let source = Source::Transcript { file: file.path().into(), folder: "/".into() };
        let events =
            |most| source.last_steps(most).into_iter().map(|it| it.event).collect::<Vec<_>>();
        let [one, two] = ["one", "two"].map(|text| Event::Said { text: text.into() });
        assert_eq!(events(9), [one, two.clone()]);
        assert_eq!(events(1), [two]);
    }
}
