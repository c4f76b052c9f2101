//! Keeps a session's conversation between runs. The transcript is only stored and handed back, never obeyed.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};

use pcc_agent::event::is_conversation_id;
use pcc_agent::{claude, transcript};
use pcc_core::SessionName;
use pcc_core::error::{Context, Error, Result};
use pcc_core::files::modified;
use pcc_core::process::blocking;
use pcc_core::redact::Redactor;
use pcc_repo::project::Project;
use pcc_sandbox::{Channel, Entry};

use crate::{Run, RunOptions};

const MAX_BYTES: u64 = 512 << 20;
const CHOICES: &str = "choices.json";

pub struct Saved {
    pub id: String,
    pub transcript: PathBuf,
    pub choices: RunOptions,
}

pub fn exists(project: &Project, name: &SessionName) -> bool {
    transcript::all_in(&project.state.conversation_dir(name)).next().is_some()
}

pub fn load(project: &Project, name: &SessionName) -> Result<Saved> {
    load_from(&project.state.conversation_dir(name)).ok_or_else(|| {
        Error::usage(format!("the session {name} has no conversation to resume"))
            .hint(format!("start one with `git pcc sandbox --name {name} --prompt …`"))
    })
}

pub fn load_from(dir: &Path) -> Option<Saved> {
    let transcript = transcript::all_in(dir).max_by_key(|path| modified(path))?;
    let choices =
        fs::read(dir.join(CHOICES)).ok().and_then(|json| serde_json::from_slice(&json).ok());
    let id = transcript.file_stem()?.to_string_lossy().into_owned();
    Some(Saved { id, transcript, choices: choices.unwrap_or_default() })
}

impl Run {
    fn conversation_dir(&self) -> PathBuf {
        self.project.state.conversation_dir(&self.manifest.report.name)
    }

    pub fn remember(&self, choices: &RunOptions) -> Result<()> {
        let dir = self.conversation_dir();
        let write = || {
            fs::create_dir_all(&dir)
                .and_then(|()| fs::write(dir.join(CHOICES), serde_json::to_vec(choices)?))
        };
        write().on_path("write to", &dir)
    }

    pub async fn restore_conversation(&self, saved: &Saved) -> Result<()> {
        let workspace = transcript::folder_name(&self.layout.workspace);
        let to = self
            .layout
            .home
            .join(claude::TRANSCRIPTS)
            .join(workspace)
            .join(claude::transcript_name(&saved.id));
        self.provider.upload(&self.dir.id, &saved.transcript, &to, "the conversation").await
    }

    /// Not where it may hold a secret that this process cannot blank.
    pub async fn save_conversation(&self, channel: &Channel) -> Result<()> {
        let Some(name) = self
            .manifest
            .conversation
            .as_deref()
            .map(claude::transcript_name)
            .filter(|_| self.unknown_secrets.is_empty())
        else {
            return Ok(());
        };
        let inside = self.layout.home.join(claude::TRANSCRIPTS);
        let dir = self.conversation_dir();
        let is_wanted = |entry: &Entry| {
            let id = entry.path.file_name().and_then(|file| file.to_str()?.strip_suffix(".jsonl"));
            // At the terminal, /clear begins another conversation.
            entry.path.ends_with(&name)
                || self.manifest.is_attended && id.is_some_and(is_conversation_id)
        };
        let found = channel
            .walk(&inside, 2)
            .await?
            .into_iter()
            .filter(|entry| entry.is_file() && is_wanted(entry));
        let Some(entry) = found.max_by_key(|entry| entry.changed_ns) else { return Ok(()) };
        let stored = dir.join(entry.path.file_name().unwrap_or_default());
        if fs::metadata(&stored).is_ok_and(|file| file.len() == entry.size) {
            return Ok(());
        }
        let incoming = self.dir.path().join("incoming.jsonl");
        let file = tokio::fs::File::create(&incoming).await.on_path("create", &incoming)?;
        if !channel
            .read_file(
                &inside.join(entry.path),
                tokio::io::BufWriter::with_capacity(1 << 18, file),
                MAX_BYTES,
            )
            .await?
        {
            return Ok(());
        }
        let is_attended = self.manifest.is_attended;
        let secrets = self.redactor.clone();
        blocking(move || {
            if is_attended && !transcript::has_messages(&incoming) {
                return Ok(());
            }
            if !secrets.is_empty() {
                redact(&incoming, &secrets).on_path("rewrite", &incoming)?;
            }
            fs::create_dir_all(&dir)
                .and_then(|()| fs::rename(&incoming, &stored))
                .on_path("write", &stored)?;
            transcript::all_in(&dir)
                .filter(|older| *older != stored)
                .try_for_each(fs::remove_file)
                .on_path("tidy", &dir)
        })
        .await
    }
}

/// The agent may have printed any secret that is inside the sandbox.
fn redact(path: &Path, secrets: &Redactor) -> io::Result<()> {
    let clean = path.with_extension("clean");
    let mut out = BufWriter::new(File::create(&clean)?);
    for line in BufReader::new(File::open(path)?).split(b'\n') {
        writeln!(out, "{}", secrets.text(&String::from_utf8_lossy(&line?)))?;
    }
    out.flush()?;
    fs::rename(clean, path)
}
