//! Notes which files set-up has left in the workspace, so that the export can tell the agent's edits from those.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::io::{BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};

use pcc_core::StoredPath;
use pcc_core::error::{Context, Result};
use pcc_git::{path_from_bytes, records};
use pcc_sandbox::{Channel, Entry, Program};
use serde::{Deserialize, Serialize};

use crate::Run;

/// In a run's folder on the host: a [`LockedMarker`].
const NOTE: &str = "set-up-files.json";
/// In the sandbox's git directory: a file that is written when set-up ends.
const MARKER: &str = "pcc-set-up/ended";
/// How many files one command compares with the marker.
const MAX_COMPARED: usize = 1000;
const LIST_OLDER: &str =
    r#"marker=$1; shift; for file do [ ! "$file" -ot "$marker" ] || printf '%s\0' "$file"; done"#;

#[derive(Serialize, Deserialize)]
struct Note {
    /// The marker's change time. The program starts only once the file system's clock has passed it.
    ended_ns: u64,
    /// Each file's path and size.
    files: Vec<(StoredPath, u64)>,
}

/// Paths are relative to the workspace. It is empty for a run without a template.
#[derive(Default)]
pub struct SetUpFiles {
    sizes: HashMap<PathBuf, u64>,
    unchanged: HashSet<PathBuf>,
}

async fn marker_time(run: &Run, channel: &Channel) -> Result<Option<u64>> {
    let found = channel.walk(&run.layout.git_dir.join(MARKER), 0).await?;
    Ok(found.first().map(|marker| marker.changed_ns))
}

impl SetUpFiles {
    pub async fn note(run: &Run, channel: &Channel) -> Result<()> {
        channel.write_file(&run.layout.git_dir.join(MARKER), &b"\n"[..]).await?;
        let entries = channel.walk(&run.layout.workspace, u32::MAX).await?;
        let files = entries.into_iter().filter(|entry| !entry.is_dir());
        let note = Note {
            ended_ns: marker_time(run, channel).await?.unwrap_or(0),
            files: files.map(|file| (StoredPath(file.path), file.size)).collect(),
        };
        let path = run.dir.path().join(NOTE);
        let mut file = BufWriter::new(fs::File::create(&path).on_path("create", &path)?);
        serde_json::to_writer(&mut file, &note).on_path("write", &path)?;
        file.flush().on_path("write", &path)
    }

    /// Compares what set-up left with the `entries` that the workspace has now.
    pub async fn compare(run: &Run, channel: &Channel, entries: &[Entry]) -> Result<Self> {
        let path = run.dir.path().join(NOTE);
        let note: Note = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Self::default()),
            read => serde_json::from_slice(&read.on_path("read", &path)?).on_path("read", &path)?,
        };
        let sizes: HashMap<_, _> =
            note.files.into_iter().map(|(path, size)| (path.0, size)).collect();
        let alike = entries.iter().filter(|entry| sizes.get(&entry.path) == Some(&entry.size));
        let unchanged = if marker_time(run, channel).await? == Some(note.ended_ns) {
            let older = alike.filter(|entry| entry.changed_ns <= note.ended_ns);
            older.map(|entry| entry.path.clone()).collect()
        } else {
            // The provider has restored the files, which renews every change time and keeps modification times.
            modified_before_the_marker(run, channel, &Vec::from_iter(alike)).await?
        };
        Ok(Self { sizes, unchanged })
    }

    pub fn has(&self, path: &Path) -> bool {
        self.sizes.contains_key(path)
    }

    pub fn is_unchanged(&self, path: &Path) -> bool {
        self.unchanged.contains(path)
    }
}

async fn modified_before_the_marker(
    run: &Run,
    channel: &Channel,
    entries: &[&Entry],
) -> Result<HashSet<PathBuf>> {
    let marker = run.layout.git_dir.join(MARKER);
    let mut older = HashSet::new();
    for some in entries.chunks(MAX_COMPARED) {
        let shell = ["sh", "-c", LIST_OLDER, "sh"].map(Path::new).into_iter().chain([&*marker]);
        let list = Program::of(shell.chain(some.iter().map(|entry| &*entry.path)));
        let list = Program { cwd: run.layout.workspace.clone(), ..list };
        older.extend(records(&channel.output(list, b"").await?.stdout).map(path_from_bytes));
    }
    Ok(older)
}
