//! Shows a run's events as they come.

use std::io::{self, IsTerminal, Write};

use anstyle::Style;
use indicatif::{ProgressBar, ProgressStyle};
use pcc_core::error::OrLog;
use pcc_core::terminal::{self, escape_line};
use pcc_core::{Event, LogEntry, units};
use pcc_run::{EventSink, WatcherItem};
use rustix::process::{Signal, getpid, kill_process};

use super::output::{ACCENT, BAD, CAUTION, DIM, eprint, hanging, paint, print, print_bytes, width};

/// The width of the time and the cost before each event.
const MARGIN: usize = 15;
/// A smaller upload is not mentioned once it has finished.
const MIN_REPORTED_UPLOAD_BYTES: u64 = 1 << 20;

/// Which of stdout and stderr the events go to.
#[derive(Clone, Copy, PartialEq)]
pub enum Streams {
    /// A command's stdout is the result; the rest goes to stderr.
    Split,
    /// Stdout is kept for JSON.
    Stderr,
    /// The events are the result, as in `sandbox logs`.
    Stdout,
}

/// Prints the events of one run.
pub struct Live {
    streams: Streams,
    /// The text before each line, where several runs share the screen.
    label: String,
    is_mid_line: bool,
    upload: Option<ProgressBar>,
}

impl Live {
    pub fn new(streams: Streams) -> Self {
        Self { streams, label: String::new(), is_mid_line: false, upload: None }
    }

    pub fn labelled(label: String) -> Self {
        Self { streams: Streams::Stderr, label, is_mid_line: false, upload: None }
    }

    /// Returns a sink that prints its events. A command's stdout is cleaned only if it goes to a terminal.
    pub fn into_event_sink(mut self) -> EventSink {
        if self.streams != Streams::Split || io::stdout().is_terminal() {
            return EventSink::new(move |entry| {
                self.show(entry);
            });
        }
        let mut is_open = true;
        EventSink::with_exact_stdout(move |shown| match shown {
            WatcherItem::Entry(entry) => {
                self.show(&entry);
            }
            // Nothing is written after a failure, so that the output has no hole in it.
            WatcherItem::Stdout(bytes) if is_open => {
                is_open = print_bytes(&bytes);
                if !is_open {
                    interrupt_the_run();
                }
                if let Some(last) = bytes.last() {
                    self.is_mid_line = *last != b'\n';
                }
            }
            WatcherItem::Stdout(_) => {}
        })
    }

    /// Prints one event. Returns false once nobody is reading.
    pub fn show(&mut self, entry: &LogEntry) -> bool {
        if let Event::Sending { what, sent, total } = &entry.event {
            self.show_upload(what, *sent, *total);
        } else if let Some(bar) = self.upload.take() {
            bar.finish_and_clear();
        }
        let text = match &entry.event {
            Event::Sending { what, sent, total }
                if sent == total && *total >= MIN_REPORTED_UPLOAD_BYTES =>
            {
                paint(DIM, format!("sent {what}, {}", units::format_size(*total)))
            }
            Event::Sending { .. } => return true,
            Event::Stdout { text } => {
                return self.pass_through(text, self.streams != Streams::Stderr);
            }
            Event::Stderr { text } => {
                return self.pass_through(text, self.streams == Streams::Stdout);
            }
            Event::Note { text } => paint(DIM, self.wrap("", text)),
            Event::Warning { text } => self.labelled_text(CAUTION, "warning:", text),
            Event::ToolOutput { text } => paint(DIM, hanging(text, MARGIN)),
            Event::Said { text } => self.wrap("", text),
            Event::Tool { name, detail } => {
                self.labelled_text(ACCENT, &escape_line(name), &escape_line(detail))
            }
            Event::ToolFailed { text } => self.labelled_text(BAD, "failed:", &escape_line(text)),
        };
        let seconds = entry.elapsed_ms / 1000;
        let cost = entry.cost_usd.map(units::format_dollars).unwrap_or_default();
        let margin = paint(DIM, format!("{:>3}:{:02} {cost:>7}", seconds / 60, seconds % 60));
        let margin = if self.label.is_empty() { margin } else { self.label.clone() };
        self.end_line();
        self.write(&format!("{margin} {text}\n"))
    }

    /// Updates an upload's progress bar, which only a terminal shows.
    fn show_upload(&mut self, what: &str, sent: u64, total: u64) {
        let bar = self.upload.take().unwrap_or_else(|| {
            let template =
                format!("{:MARGIN$}sending {{msg}} {{wide_bar}} {{bytes}}/{{total_bytes}}", "");
            ProgressBar::new(total)
                .with_style(ProgressStyle::with_template(&template).expect("the template is valid"))
        });
        if sent == total {
            return bar.finish_and_clear();
        }
        self.upload.insert(bar.with_message(what.to_owned())).set_position(sent);
    }

    fn labelled_text(&self, style: Style, label: &str, text: &str) -> String {
        format!(
            "{} {}",
            paint(style, label),
            self.wrap(&" ".repeat(label.len() + 1), text).trim_start()
        )
    }

    /// Cleans text, and on a terminal folds it between words to stay right of the margin.
    fn wrap(&self, first_indent: &str, text: &str) -> String {
        let columns =
            if self.streams == Streams::Stdout { width(io::stdout()) } else { width(io::stderr()) };
        let Some(room) = columns.map(|columns| columns.saturating_sub(MARGIN).max(20)) else {
            return hanging(text, MARGIN);
        };
        hanging(
            &textwrap::fill(
                &terminal::sanitize_text(text),
                textwrap::Options::new(room).initial_indent(first_indent),
            ),
            MARGIN,
        )
    }

    fn write(&self, text: &str) -> bool {
        if self.streams == Streams::Stdout { print(text) } else { eprint(text) }
    }

    /// Prints a program's own output, cleaned for the terminal.
    fn pass_through(&mut self, text: &str, to_stdout: bool) -> bool {
        let text = terminal::sanitize_text(text);
        if !self.label.is_empty() {
            return text.lines().all(|text| eprint(&format!("{} {text}\n", self.label)));
        }
        self.is_mid_line = text.chars().last().map_or(self.is_mid_line, |last| last != '\n');
        // This bypasses the styling layer, which would scan gigabytes for nothing.
        let sink: &mut dyn Write = if to_stdout { &mut io::stdout() } else { &mut io::stderr() };
        sink.write_all(text.as_bytes()).and_then(|()| sink.flush()).is_ok()
    }

    fn end_line(&mut self) {
        if std::mem::take(&mut self.is_mid_line) {
            self.write("\n");
        }
    }
}

/// Ends the command as `command | head` would, but keeps its work.
fn interrupt_the_run() {
    kill_process(getpid(), Signal::TERM).or_log("cannot interrupt the run");
}

impl Drop for Live {
    fn drop(&mut self) {
        self.end_line();
    }
}
