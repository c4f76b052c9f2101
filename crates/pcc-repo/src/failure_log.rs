//! The log of failures that nobody was there to see: those of hooks, background refreshes, detached runs, the MCP
//! server and the dashboard. `git pcc doctor` shows it.
//!
//! Hooks write to it, so appending takes no lock and never waits. The log is two small files in the repository's
//! `pcc/` folder. When the current file is full, it replaces the previous one.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::sync::{LazyLock, Mutex, PoisonError};

use jiff::Timestamp;
use pcc_core::error::OrLog;
use pcc_core::process::bounded;
use pcc_core::redact::Redactor;
use pcc_core::terminal;
use pcc_store::StateDir;
use regex::Regex;
use serde::{Deserialize, Serialize};

pub const CURRENT_FILE: &str = "failures.jsonl";
const PREVIOUS_FILE: &str = "failures.old.jsonl";
/// The size at which the current file counts as full.
const FULL_FILE_BYTES: u64 = 32 << 10;
/// How much of a file is read. Processes that append at the same moment can take it somewhat past full.
const MAX_READ_BYTES: u64 = 1 << 20;
const MAX_MESSAGE_CHARACTERS: usize = 1000;
/// How many failures [`recent`] returns at most.
const MAX_RECENT: usize = 20;

/// An environment variable is treated as a secret if its name contains one of these words.
const SECRET_NAME_WORDS: [&str; 6] =
    ["KEY", "TOKEN", "SECRET", "PASSWORD", "CREDENTIAL", "HEADERS"];

/// Matches the user name and password in a URL, which git quotes in its errors.
static URL_LOGIN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"://[^/ \t\n]+@").expect("the pattern is valid"));

/// The secrets that this process holds and that its environment does not name as such.
static OTHER_SECRETS: Mutex<Vec<Redactor>> = Mutex::new(Vec::new());

/// One error or warning of a process that had no terminal to report it on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub at: Timestamp,
    /// What was running, such as `hook post-commit` or `dashboard`.
    pub source: String,
    /// One line of text, without secrets or terminal escapes.
    pub message: String,
}

/// Adds a failure to the log. If that fails too, there is nowhere left to report it but `--verbose`.
///
/// This redacts the secrets in the environment, those given to [`also_redact`], and the logins in URLs.
pub fn append(state: &StateDir, source: &str, message: &str) {
    let failure =
        Failure { at: state.clock().now(), source: clean(source), message: clean(message) };

    // A warning here would be appended to this log in turn.
    write(state, &failure).or_trace("cannot write to the failure log");
}

/// Keeps these secrets out of all that this process appends from now on.
pub fn also_redact(secrets: Redactor) {
    OTHER_SECRETS.lock().unwrap_or_else(PoisonError::into_inner).push(secrets);
}

/// Returns the latest failures, oldest first. A failure that has happened repeatedly is listed once, at its last time.
pub fn recent(state: &StateDir) -> Vec<Failure> {
    let mut failures: Vec<Failure> = Vec::new();
    for name in [PREVIOUS_FILE, CURRENT_FILE] {
        let Ok(bytes) = bounded::read_file(&state.join(name), MAX_READ_BYTES) else { continue };
        for line in bytes.split(|byte| *byte == b'\n') {
            // A full disk can leave part of a line.
            let Ok(failure) = serde_json::from_slice::<Failure>(line) else { continue };
            failures.retain(|earlier| {
                earlier.source != failure.source || earlier.message != failure.message
            });
            failures.push(failure);
        }
    }
    failures.split_off(failures.len().saturating_sub(MAX_RECENT))
}

fn write(state: &StateDir, failure: &Failure) -> io::Result<()> {
    let path = state.join(CURRENT_FILE);

    // A background process can outlive its repository, and must not create that folder again.
    let repository_exists = path.ancestors().nth(2).is_some_and(|git_dir| git_dir.is_dir());
    if !repository_exists {
        return Err(io::ErrorKind::NotFound.into());
    }
    state.create().map_err(|error| io::Error::other(error.message))?;

    let is_unusable = |file: fs::Metadata| !file.is_file() || file.len() >= FULL_FILE_BYTES;
    if path.symlink_metadata().is_ok_and(is_unusable) {
        fs::rename(&path, state.join(PREVIOUS_FILE))?;
    }

    // One write keeps the line whole among those of other processes. The newline in front ends any partial line.
    let line = format!("\n{}", serde_json::to_string(failure)?);
    File::options().append(true).create(true).mode(0o600).open(path)?.write_all(line.as_bytes())
}

/// Makes text safe to store and to show: one bounded line, without secrets or terminal escapes.
fn clean(text: &str) -> String {
    // Escapes go first, since one could split a secret. Shortening goes last, since it could cut one in half.
    let plain = terminal::sanitize_text(text);
    let mut redacted = environment_redactor().redact(&plain);
    for secrets in OTHER_SECRETS.lock().unwrap_or_else(PoisonError::into_inner).iter() {
        redacted = secrets.redact(&redacted);
    }
    let without_logins = URL_LOGIN.replace_all(&redacted, "://");
    let one_line = without_logins.split_whitespace().collect::<Vec<_>>().join(" ");
    terminal::excerpt(&one_line, MAX_MESSAGE_CHARACTERS)
}

fn environment_redactor() -> Redactor {
    let mut secrets = Vec::new();
    for (name, value) in std::env::vars_os() {
        let name = name.to_string_lossy().to_uppercase();
        if SECRET_NAME_WORDS.iter().any(|word| name.contains(word)) {
            secrets.push((name, value.to_string_lossy().into_owned()));
        }
    }
    Redactor::new(secrets.iter().map(|(name, value)| (name.as_str(), value.as_str())))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn messages(state: &StateDir) -> Vec<String> {
        recent(state).into_iter().map(|failure| failure.message).collect()
    }

    #[test]
    fn the_log_stays_small_and_keeps_the_latest_failures() {
        let git_dir = tempfile::tempdir().unwrap();
        let state = StateDir::of(git_dir.path());
        for number in 0..2000 {
            append(&state, "hook", &format!("failure {number}"));
        }

        let expected: Vec<_> = (1980..2000).map(|number| format!("failure {number}")).collect();
        assert_eq!(messages(&state), expected);
        for name in [CURRENT_FILE, PREVIOUS_FILE] {
            assert!(state.join(name).metadata().unwrap().len() < FULL_FILE_BYTES + 200);
        }
    }

    #[test]
    fn a_repeated_failure_is_listed_once() {
        let git_dir = tempfile::tempdir().unwrap();
        let state = StateDir::of(git_dir.path());
        for message in ["one", "two", "one"] {
            append(&state, "hook", message);
        }
        assert_eq!(messages(&state), ["two", "one"]);
    }

    #[test]
    fn escapes_and_logins_are_not_stored() {
        let git_dir = tempfile::tempdir().unwrap();
        let state = StateDir::of(git_dir.path());
        append(&state, "hook", "\x1b[31mcannot fetch\nhttps://me:hunter2@example.com/shop");
        assert_eq!(messages(&state), ["cannot fetch https://example.com/shop"]);
    }

    #[test]
    fn a_deleted_repository_is_not_created_again() {
        let parent = tempfile::tempdir().unwrap();
        let git_dir = parent.path().join("gone");
        append(&StateDir::of(&git_dir), "hook", "too late");
        assert!(!git_dir.exists());
    }
}
