//! Shows a run's events as they come.

use std::io::{self, Write};

use super::output::{ACCENT, BAD, CAUTION, DIM, eprint, hanging, paint, print};
use crate::model::terminal::{self, line};
use crate::model::{Entry, Event, units};
use crate::run::Feed;

/// The width of the time and the cost before each event.
const MARGIN: usize = 15;

#[derive(Clone, Copy, PartialEq)]
pub enum Streams {
    /// A command's stdout is the result; the rest goes to stderr.
    Split,
    /// Stdout is kept for JSON.
    Stderr,
    /// The events are the result, as in `sandbox logs`.
    Stdout,
}

pub struct Live {
    streams: Streams,
    /// Put before each line, where several runs share the screen.
    label: String,
    is_mid_line: bool,
}

impl Live {
    pub fn new(streams: Streams) -> Self {
        Self { streams, label: String::new(), is_mid_line: false }
    }

    pub fn labelled(label: String) -> Self {
        Self { label, ..Self::new(Streams::Stderr) }
    }

    pub fn into_feed(mut self) -> Feed {
        Feed::new(move |entry| _ = self.show(entry))
    }

    /// False once nobody is reading.
    pub fn show(&mut self, entry: &Entry) -> bool {
        let text = match &entry.event {
            Event::Stdout { text } => {
                return self.pass_through(text, self.streams != Streams::Stderr);
            }
            Event::Stderr { text } => {
                return self.pass_through(text, self.streams == Streams::Stdout);
            }
            Event::Note { text } => paint(DIM, hanging(text, MARGIN)),
            Event::Warning { text } => {
                format!("{} {}", paint(CAUTION, "warning:"), hanging(text, MARGIN))
            }
            Event::Said { text } => hanging(text, MARGIN),
            Event::Tool { name, detail } => {
                format!("{} {}", paint(ACCENT, line(name)), line(detail))
            }
            Event::ToolFailed { text } => format!("{} {}", paint(BAD, "failed:"), line(text)),
        };
        let seconds = entry.elapsed_ms / 1000;
        let cost = entry.cost_usd.map(units::dollars).unwrap_or_default();
        let margin = paint(DIM, format!("{:>3}:{:02} {cost:>7}", seconds / 60, seconds % 60));
        let margin = if self.label.is_empty() { margin } else { self.label.clone() };
        self.end_line();
        self.write(&format!("{margin} {text}\n"))
    }

    fn write(&self, text: &str) -> bool {
        if self.streams == Streams::Stdout { print(text) } else { eprint(text) }
    }

    fn pass_through(&mut self, text: &str, to_stdout: bool) -> bool {
        let text = terminal::block(text);
        if !self.label.is_empty() {
            return text.lines().all(|text| eprint(&format!("{} {text}\n", self.label)));
        }
        self.is_mid_line = text.chars().last().map_or(self.is_mid_line, |last| last != '\n');
        // Not through the styling layer, which would scan gigabytes for nothing.
        let sink: &mut dyn Write = if to_stdout { &mut io::stdout() } else { &mut io::stderr() };
        sink.write_all(text.as_bytes()).and_then(|()| sink.flush()).is_ok()
    }

    fn end_line(&mut self) {
        if std::mem::take(&mut self.is_mid_line) {
            self.write("\n");
        }
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        self.end_line();
    }
}
