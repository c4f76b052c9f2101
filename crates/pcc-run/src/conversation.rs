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
use pcc_repo::state::prompts::{messages_file, prompt_file};
use pcc_sandbox::{Channel, Entry};

use crate::request::RunOptions;
use crate::run::Run;

const MAX_TRANSCRIPT_BYTES: u64 = 512 << 20;
const OPTIONS_FILE: &str = "choices.json";

/// A conversation that a later run can resume, with the options that its last run had.
pub struct SavedConversation {
    pub id: String,
    pub transcript: PathBuf,
    pub options: RunOptions,
}

pub fn exists(project: &Project, name: &SessionName) -> bool {
    resumable_in(&project.state.conversation_dir(name)).next().is_some()
}

/// Lists the transcripts that Claude Code can resume. One that was killed at its start may have left one without a message.
fn resumable_in(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    transcript::all_in(dir).filter(|path| transcript::has_messages(path))
}

pub fn load(project: &Project, name: &SessionName) -> Result<SavedConversation> {
    load_from(&project.state.conversation_dir(name)).ok_or_else(|| {
        Error::usage(format!("the session {name} has no conversation to resume"))
            .hint(format!("start one with `git pcc sandbox --name {name} --prompt …`"))
    })
}

/// Loads the newest conversation in a folder.
pub fn load_from(dir: &Path) -> Option<SavedConversation> {
    let transcript = resumable_in(dir).max_by_key(|path| modified(path))?;
    let options =
        fs::read(dir.join(OPTIONS_FILE)).ok().and_then(|json| serde_json::from_slice(&json).ok());
    let id = transcript.file_stem()?.to_string_lossy().into_owned();
    Some(SavedConversation { id, transcript, options: options.unwrap_or_default() })
}

impl Run {
    fn conversation_dir(&self) -> PathBuf {
        self.project.state.conversation_dir(&self.manifest.report.name)
    }

    /// Stores the prompt without its secrets, so that the task can be done again.
    pub fn save_prompt(&self, prompt: &str) -> Result<()> {
        let dir = self.conversation_dir();
        let file = prompt_file(&dir, self.id());
        let written =
            fs::create_dir_all(&dir).and_then(|()| fs::write(file, self.redactor.redact(prompt)));
        written.on_path("write to", &dir)
    }

    /// Stores a message that the agent has got, without its secrets, since it has become a part of the task.
    pub fn save_message(&self, text: &str) -> Result<()> {
        let file = messages_file(&self.conversation_dir(), self.id());
        let append = || {
            let mut messages = fs::OpenOptions::new().create(true).append(true).open(&file)?;
            write!(messages, "{}\n\n", self.redactor.redact(text))
        };
        append().on_path("write to", &file)
    }

    /// Stores the run's options beside its conversation, so that resuming it does not drop them.
    pub fn save_options(&self, options: &RunOptions) -> Result<()> {
        let dir = self.conversation_dir();
        let write = || {
            fs::create_dir_all(&dir)
                .and_then(|()| fs::write(dir.join(OPTIONS_FILE), serde_json::to_vec(options)?))
        };
        write().on_path("write to", &dir)
    }

    /// Uploads a transcript to where Claude Code looks for it in the sandbox.
    pub async fn restore_conversation(&self, saved: &SavedConversation) -> Result<()> {
        let workspace = transcript::folder_name(&self.layout.workspace);
        let to = self
            .layout
            .home
            .join(claude::TRANSCRIPTS_DIR)
            .join(workspace)
            .join(claude::transcript_name(&saved.id));
        self.provider.upload(self.id(), &saved.transcript, &to, "the conversation").await
    }

    /// Copies the transcript to the host, unless it may hold a secret that this process cannot redact.
    pub async fn save_conversation(&self, channel: &Channel) -> Result<()> {
        let Some(conversation_id) = &self.manifest.conversation else { return Ok(()) };
        if !self.unknown_secrets.is_empty() {
            return Ok(());
        }
        let transcripts = self.layout.home.join(claude::TRANSCRIPTS_DIR);
        let Some(entry) = self.newest_transcript(channel, &transcripts, conversation_id).await?
        else {
            return Ok(());
        };
        let dir = self.conversation_dir();
        let stored = dir.join(entry.path.file_name().unwrap_or_default());
        if fs::metadata(&stored).is_ok_and(|file| file.len() == entry.size) {
            return Ok(());
        }

        let incoming = self.folder.path().join("incoming.jsonl");
        let file = tokio::fs::File::create(&incoming).await.on_path("create", &incoming)?;
        let file = tokio::io::BufWriter::with_capacity(1 << 18, file);
        if !channel.read_file(&transcripts.join(entry.path), file, MAX_TRANSCRIPT_BYTES).await? {
            return Ok(());
        }

        let secrets = self.redactor.clone();
        blocking(move || {
            if !transcript::has_messages(&incoming) {
                return Ok(());
            }
            if !secrets.is_empty() {
                redact(&incoming, &secrets).on_path("rewrite", &incoming)?;
            }
            fs::create_dir_all(&dir).on_path("write", &stored)?;
            fs::rename(&incoming, &stored).on_path("write", &stored)?;
            for older in transcript::all_in(&dir).filter(|path| *path != stored) {
                fs::remove_file(older).on_path("delete a file in", &dir)?;
            }
            Ok(())
        })
        .await
    }

    async fn newest_transcript(
        &self,
        channel: &Channel,
        transcripts: &Path,
        conversation_id: &str,
    ) -> Result<Option<Entry>> {
        let own_name = claude::transcript_name(conversation_id);
        let is_wanted = |entry: &Entry| {
            let id = entry.path.file_name().and_then(|file| file.to_str()?.strip_suffix(".jsonl"));
            // At the terminal, /clear begins another conversation.
            entry.path.ends_with(&own_name)
                || self.manifest.is_attended && id.is_some_and(is_conversation_id)
        };
        let entries = channel.walk(transcripts, 2).await?;
        Ok(entries
            .into_iter()
            .filter(|entry| entry.is_file() && is_wanted(entry))
            .max_by_key(|entry| entry.changed_ns))
    }
}

/// Redacts a transcript in place, since the agent may have printed any secret that is inside the sandbox.
fn redact(path: &Path, secrets: &Redactor) -> io::Result<()> {
    let clean = path.with_extension("clean");
    let mut out = BufWriter::new(File::create(&clean)?);
    for line in BufReader::new(File::open(path)?).split(b'\n') {
        writeln!(out, "{}", secrets.redact(&String::from_utf8_lossy(&line?)))?;
    }
    out.flush()?;
    fs::rename(clean, path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_transcript_without_a_message_is_not_resumed() {
        let dir = tempfile::tempdir().unwrap();
        let file = dir.path().join("id.jsonl");
        fs::write(&file, "{\"type\":\"queue-operation\"}\n").unwrap();
        assert!(load_from(dir.path()).is_none());
        fs::write(&file, "{\"type\":\"user\"}\n").unwrap();
        assert_eq!(load_from(dir.path()).unwrap().id, "id");
    }
}
