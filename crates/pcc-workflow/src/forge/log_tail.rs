//! Reduces a job's log of any size to the few kilobytes of plain text that show its failure, as the log streams in.

use std::sync::LazyLock;

use pcc_core::redact::{Redactor, StreamRedactor};
use pcc_core::terminal::{TerminalSanitizer, sanitize_text};
use pcc_repo::forge::address::ForgeKind;
use regex::Regex;

const MAX_BYTES: usize = 8_000;

/// The sections that GitLab's runner goes through after a script has failed.
const GITLAB_CLEAN_UP: [&str; 4] = [
    "after_script",
    "archive_cache_on_failure",
    "upload_artifacts_on_failure",
    "cleanup_file_variables",
];

/// Matches the time that a runner puts before each line. GitLab's adds the number and the kind of the stream.
static TIMESTAMP: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^\u{feff}?[0-9-]{10}T[0-9:]{8}\.[0-9]+Z(?: [0-9a-f]{2}[OE][ +]| |$)")
        .expect("the pattern is valid")
});

/// Matches the mark at the start or the end of a section in GitLab's logs.
static SECTION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"section_(start|end):[0-9]+:([A-Za-z0-9_.-]+)(?:\[[^\]]*\])?$")
        .expect("the pattern is valid")
});

/// Returns the start of a check's summary as plain text, no longer than a log's tail.
pub fn shortened_summary(summary: &str) -> String {
    let text = sanitize_text(summary);
    text[..text.floor_char_boundary(MAX_BYTES)].trim().to_owned()
}

/// Returns at most the last `max_bytes` of a text, from the start of a line if one is near.
fn last_lines(text: &str, max_bytes: usize) -> &str {
    if text.len() <= max_bytes {
        return text;
    }
    let tail = &text[text.ceil_char_boundary(text.len() - max_bytes)..];
    match tail.split_once('\n') {
        Some((cut_line, rest)) if cut_line.len() < max_bytes / 4 => rest,
        _ => tail,
    }
}

/// The end of a log at one point in it.
struct Excerpt {
    text: String,
    /// How many bytes of text the log had up to that point.
    end: usize,
}

/// Takes a log in chunks, and keeps only a bounded part of it.
pub struct LogTail {
    kind: ForgeKind,
    sanitizer: TerminalSanitizer,
    redactor: StreamRedactor,
    unfinished_line: Vec<u8>,
    /// The latest lines that were kept.
    recent: String,
    kept_bytes: usize,
    is_cleaning_up: bool,
    /// The log up to the end of the first step that failed, on GitHub.
    first_failure: Option<Excerpt>,
    /// The log up to the latest error, on GitHub. Steps that always run may print much after it.
    last_error: Option<Excerpt>,
}

impl LogTail {
    pub fn new(kind: ForgeKind, redactor: &Redactor) -> Self {
        Self {
            kind,
            sanitizer: TerminalSanitizer::default(),
            redactor: redactor.stream(),
            unfinished_line: Vec::new(),
            recent: String::new(),
            kept_bytes: 0,
            is_cleaning_up: false,
            first_failure: None,
            last_error: None,
        }
    }

    pub fn push(&mut self, chunk: &[u8]) {
        // Colour codes go first, since one in the middle of the token would hide it from the redactor.
        let plain = self.sanitizer.push(chunk);
        let redacted = self.redactor.push(plain.as_bytes());
        for piece in redacted.split_inclusive(|byte| *byte == b'\n') {
            self.unfinished_line.extend_from_slice(piece);
            if piece.ends_with(b"\n") || self.unfinished_line.len() > MAX_BYTES {
                self.end_line();
            }
        }
    }

    fn end_line(&mut self) {
        let bytes = std::mem::take(&mut self.unfinished_line);
        let line = String::from_utf8_lossy(&bytes);
        let line = line.trim_end();
        let line = &line[TIMESTAMP.find(line).map_or(0, |time| time.end())..];
        match self.kind {
            ForgeKind::GitHub => self.take_github_line(line),
            ForgeKind::GitLab => self.take_gitlab_line(line),
        }
    }

    fn take_github_line(&mut self, line: &str) {
        let marked = line.strip_prefix("##[").and_then(|rest| rest.split_once(']'));
        match marked.unwrap_or(("", line)) {
            ("error", message) => {
                self.keep(&format!("Error: {message}"));
                self.last_error = Some(self.excerpt());
                if self.first_failure.is_none() && message.starts_with("Process completed with") {
                    self.first_failure = Some(self.excerpt());
                }
            }
            (_, text) => {
                // The steps that clean up can fail too, so their lines are kept in case an error follows.
                let starts_clean_up =
                    ["Post job cleanup.", "Cleaning up orphan processes"].contains(&text);
                if starts_clean_up && self.last_error.is_none() {
                    self.last_error = Some(self.excerpt());
                }
                self.keep(text);
            }
        }
    }

    fn take_gitlab_line(&mut self, line: &str) {
        let mark = if line.contains("section_") { SECTION.captures(line) } else { None };
        let text = &line[..line.len() - mark.as_ref().map_or(0, |mark| mark[0].len())];
        if !self.is_cleaning_up || text.starts_with("ERROR: Job failed") {
            self.keep(text);
        }
        if let Some(mark) = mark
            && GITLAB_CLEAN_UP.contains(&&mark[2])
        {
            self.is_cleaning_up = &mark[1] == "start";
        }
    }

    fn keep(&mut self, line: &str) {
        if line.is_empty() {
            return;
        }
        self.recent.push_str(line);
        self.recent.push('\n');
        self.kept_bytes += line.len() + 1;
        if self.recent.len() > 4 * MAX_BYTES {
            self.recent = last_lines(&self.recent, MAX_BYTES).to_owned();
        }
    }

    fn excerpt(&self) -> Excerpt {
        Excerpt { text: last_lines(&self.recent, MAX_BYTES).to_owned(), end: self.kept_bytes }
    }

    /// Returns the text that shows the failure. If a step failed long before the last error, each gets half of it.
    pub fn finish(mut self) -> String {
        let held_back = self.redactor.finish();
        self.unfinished_line.extend(held_back);
        self.end_line();
        let last = self.last_error.take().unwrap_or_else(|| self.excerpt());
        let half = MAX_BYTES / 2;
        let text = match self.first_failure {
            Some(first) if last.end - first.end > half => {
                format!("{}[…]\n{}", last_lines(&first.text, half), last_lines(&last.text, half))
            }
            _ => last.text,
        };
        text.trim_end().to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Passes a log in chunks that split its characters, colour codes and secrets.
    fn tail_of(kind: ForgeKind, log: &str) -> String {
        let mut tail = LogTail::new(kind, &Redactor::new([("", "made-up-token-0123")]));
        for chunk in log.as_bytes().chunks(7) {
            tail.push(chunk);
            assert!(tail.recent.len() + tail.unfinished_line.len() < 6 * MAX_BYTES);
        }
        tail.finish()
    }

    #[test]
    fn a_later_error_does_not_push_out_the_step_that_failed() {
        let noise = "uploading\n".repeat(5_000);
        let log = format!(
            "{noise}2 != 3\n##[error]Process completed with exit code 1.\n{noise}##[error]No report\n{noise}"
        );
        let tail = tail_of(ForgeKind::GitHub, &log);
        assert!(tail.contains("2 != 3\nError: Process") && tail.ends_with("Error: No report"));
        assert!(tail.len() < MAX_BYTES + 10);
    }

    #[test]
    fn an_endless_line_keeps_its_end_and_no_token() {
        let log = format!("{} made-up-\x1b[1mtoken-0123 is wrong", "é".repeat(100_000));
        let tail = tail_of(ForgeKind::GitLab, &log);
        assert!(
            tail.ends_with("is wrong") && !tail.contains("token-0123") && tail.len() <= MAX_BYTES
        );
    }

    #[test]
    fn gitlabs_timestamps_and_sections_are_removed() {
        let time = "2026-01-01T10:00:00.123456Z";
        let log = format!(
            "{time} 01E boom\n{time} 00O section_end:1:step_script\r\x1b[0K\n\
             {time} 00O+section_start:2:after_script[collapsed=true]\r\x1b[0KRunning\n\
             {time} 01O tidy\n{time} 00O ERROR: Job failed: timeout\n"
        );
        assert_eq!(tail_of(ForgeKind::GitLab, &log), "boom\nERROR: Job failed: timeout");
    }
}
