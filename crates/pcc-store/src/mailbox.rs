//! The user's messages on their way to the agent of one run. Each is a file in a folder that only the host can write.
//!
//! The run's supervisor opens the mailbox, and closes it by renaming the folder. So a message is either refused, or is
//! there for the supervisor to find.

use std::fs;
use std::path::{Path, PathBuf};

use pcc_core::error::{Context, OrLog, Result};
use pcc_core::files::{create_private_dir, remove_file_or_log};
use serde::{Deserialize, Serialize};

use crate::{RunDir, files, json};

#[derive(Serialize, Deserialize)]
pub struct Message {
    /// A UUID.
    pub id: String,
    pub text: String,
    /// Whether the agent is to stop what it is doing first.
    pub interrupts: bool,
    pub sent_at: jiff::Timestamp,
}

pub struct Mailbox {
    open_dir: PathBuf,
    closed_dir: PathBuf,
}

impl RunDir {
    pub fn mailbox(&self) -> Mailbox {
        Mailbox {
            open_dir: self.path().join("messages"),
            closed_dir: self.path().join("messages-closed"),
        }
    }
}

fn file_of(dir: &Path, id: &str) -> PathBuf {
    dir.join(format!("{id}.json"))
}

impl Mailbox {
    pub fn open(&self) -> Result<()> {
        create_private_dir(&self.open_dir)
    }

    pub fn is_open(&self) -> bool {
        self.open_dir.exists()
    }

    pub fn is_closed(&self) -> bool {
        self.closed_dir.exists()
    }

    /// Refuses all later messages. Those that are there already stay.
    pub fn close(&self) {
        if self.is_open() {
            fs::rename(&self.open_dir, &self.closed_dir)
                .on_path("rename", &self.open_dir)
                .or_log("cannot close a run's mailbox");
        }
    }

    /// Adds a message. Returns false if the mailbox is not open.
    pub fn post(&self, message: &Message) -> Result<bool> {
        match json::save(&file_of(&self.open_dir, &message.id), message) {
            Ok(()) => Ok(true),
            Err(_) if !self.is_open() => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// Returns the messages that the agent has not taken in, oldest first.
    pub fn undelivered(&self) -> Vec<Message> {
        let dir = if self.is_open() { &self.open_dir } else { &self.closed_dir };
        let ids = files::names_without_suffix(dir, ".json");
        let mut messages: Vec<Message> =
            ids.iter().filter_map(|id| json::load_if_valid(&file_of(dir, id))).collect();
        messages.sort_by_key(|message| message.sent_at);
        messages
    }

    pub fn mark_delivered(&self, message: &Message) {
        let dir = if self.is_open() { &self.open_dir } else { &self.closed_dir };
        remove_file_or_log(&file_of(dir, &message.id));
    }
}

#[cfg(test)]
mod tests {
    use pcc_core::RunId;

    use super::*;
    use crate::StateDir;

    #[test]
    fn a_message_is_refused_or_kept_until_it_is_delivered() {
        let dir = tempfile::tempdir().unwrap();
        let run_dir = StateDir::of(dir.path()).run_dir(&RunId::random());
        let _owner = run_dir.create().unwrap();
        let mailbox = run_dir.mailbox();
        let message = |id: &str| Message {
            id: id.to_owned(),
            text: "Stop".to_owned(),
            interrupts: false,
            sent_at: jiff::Timestamp::now(),
        };

        assert!(!mailbox.post(&message("early")).unwrap());
        mailbox.open().unwrap();
        assert!(mailbox.post(&message("in-time")).unwrap());
        mailbox.close();
        assert!(!mailbox.post(&message("late")).unwrap());

        let [kept] = &mailbox.undelivered()[..] else { panic!("one message is kept") };
        assert_eq!(kept.id, "in-time");
        mailbox.mark_delivered(kept);
        assert!(mailbox.undelivered().is_empty());
    }
}
