//! Records which files set-up has left in the workspace, so that the export can tell the agent's edits from those.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::io::{BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};

use pcc_core::StoredPath;
use pcc_core::error::{Context, Result};
use pcc_git::{path_from_bytes, records};
use pcc_sandbox::{Channel, Entry, Program};
use serde::{Deserialize, Serialize};

use crate::run::Run;

/// The file in a run's folder on the host that holds a [`FileList`].
const FILE_LIST: &str = "set-up-files.json";
/// The file in the sandbox's git directory that is written when set-up ends.
const MARKER: &str = "pcc-set-up/ended";
/// How many files one command compares with the marker.
const MAX_COMPARED: usize = 1000;
const LIST_OLDER: &str =
    r#"marker=$1; shift; for file do [ ! "$file" -ot "$marker" ] || printf '%s\0' "$file"; done"#;

#[derive(Serialize, Deserialize)]
struct FileList {
    /// The marker's change time. The program starts only once the file system's clock has passed it.
    ended_ns: u64,
    /// Each file's path and size.
    files: Vec<(StoredPath, u64)>,
}

/// The files that set-up has left, relative to the workspace. There are none for a run without a template.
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
    /// Records the files that the workspace has now that set-up has ended.
    pub async fn record(run: &Run, channel: &Channel) -> Result<()> {
        channel.write_file(&run.layout.git_dir.join(MARKER), &b"\n"[..]).await?;
        let entries = channel.walk(&run.layout.workspace, u32::MAX).await?;
        let files = entries.into_iter().filter(|entry| !entry.is_dir());
        let list = FileList {
            ended_ns: marker_time(run, channel).await?.unwrap_or(0),
            files: files.map(|file| (StoredPath(file.path), file.size)).collect(),
        };
        let path = run.folder.path().join(FILE_LIST);
        let mut file = BufWriter::new(fs::File::create(&path).on_path("create", &path)?);
        serde_json::to_writer(&mut file, &list).on_path("write", &path)?;
        file.flush().on_path("write", &path)
    }

    /// Compares what set-up left with the `entries` that the workspace has now.
    pub async fn compare(run: &Run, channel: &Channel, entries: &[Entry]) -> Result<Self> {
        let path = run.folder.path().join(FILE_LIST);
        let list: FileList = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Self::default()),
            read => serde_json::from_slice(&read.on_path("read", &path)?).on_path("read", &path)?,
        };
        let sizes: HashMap<_, _> =
            list.files.into_iter().map(|(path, size)| (path.0, size)).collect();
        let same_size = entries.iter().filter(|entry| sizes.get(&entry.path) == Some(&entry.size));
        let unchanged = if marker_time(run, channel).await? == Some(list.ended_ns) {
            let older = same_size.filter(|entry| entry.changed_ns <= list.ended_ns);
            older.map(|entry| entry.path.clone()).collect()
        } else {
            // The provider has restored the files, which renews every change time and keeps modification times.
            modified_before_the_marker(run, channel, &same_size.collect::<Vec<_>>()).await?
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
    for chunk in entries.chunks(MAX_COMPARED) {
        let shell = ["sh", "-c", LIST_OLDER, "sh"].map(Path::new).into_iter().chain([&*marker]);
        let list = Program::of(shell.chain(chunk.iter().map(|entry| &*entry.path)));
        let list = Program { cwd: run.layout.workspace.clone(), ..list };
        older.extend(records(&channel.output(list, b"").await?.stdout).map(path_from_bytes));
    }
    Ok(older)
}
