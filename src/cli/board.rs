//! Shows many runs at once: on a terminal a live line for each, and elsewhere their events under their names.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anstyle::Style;
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use pcc_core::terminal::{escape_line, excerpt, sanitize_text};
use pcc_core::{Event, LogEntry, SessionName, units};
use pcc_workflow::batch::{Row, State, Update, Watcher};
use unicode_width::UnicodeWidthStr;

use super::live::{Live, Streams};
use super::output::{self, ACCENT, BAD, CAUTION, GOOD, eprint, paint, words};
use super::screen::{Stream, has_colour};
use super::summary;

const TICK: Duration = Duration::from_millis(200);

/// How one session's events are shown.
enum Line {
    /// A single line that is redrawn in place.
    Live(ProgressBar),
    /// A new line for each event.
    Scrolling(Live),
}

struct Board {
    /// The live lines on the terminal. It is `None` without a terminal.
    screen: Option<MultiProgress>,
    lines: HashMap<SessionName, Line>,
    name_width: usize,
    total: usize,
    ended: usize,
}

/// Returns the state of a session of a batch, as a table shows it.
pub fn state_cell(row: &Row) -> (Style, String) {
    match (row.state, &row.last_run) {
        (State::Done, _) if row.is_chosen && row.attempt_of.is_some() => (GOOD, "best".to_owned()),
        (State::Done, _) => (GOOD, "done".to_owned()),
        (State::Failed, Some(run)) if run.parked_on.is_some() => (CAUTION, "parked".to_owned()),
        (State::Failed, Some(run)) if !run.is_ok_so_far() => {
            (summary::style(run.outcome), words(run.outcome))
        }
        (State::Failed | State::CheckFailed, _) => (BAD, words(row.state)),
        (State::Waiting | State::NotStarted, _) => (CAUTION, words(row.state)),
    }
}

/// Returns a watcher that shows the events of these sessions. A single session gets the whole screen.
pub fn watcher<'a>(names: impl IntoIterator<Item = &'a SessionName>) -> Watcher {
    super::progress::end();
    let names: Vec<_> = names.into_iter().collect();
    let screen = MultiProgress::new();
    let screen = if screen.is_hidden() || names.len() == 1 { None } else { Some(screen) };
    let name_width = names.iter().map(|name| name.as_str().width()).max().unwrap_or(0);
    let board = Mutex::new(Board {
        screen,
        lines: HashMap::new(),
        name_width,
        total: names.len(),
        ended: 0,
    });
    Arc::new(move |name, update| {
        let mut board = board.lock().unwrap_or_else(PoisonError::into_inner);
        match update {
            Update::Event(entry) => board.show(name, entry),
            Update::Ended(row) => board.end(name, row),
        }
    })
}

impl Board {
    fn label(&self, name: &SessionName) -> String {
        format!("{name}{}", " ".repeat(self.name_width.saturating_sub(name.as_str().width())))
    }

    fn new_line(&self, name: &SessionName) -> Line {
        let Some(screen) = &self.screen else {
            return Line::Scrolling(if self.total == 1 {
                Live::new(Streams::Stderr)
            } else {
                Live::labelled(paint(ACCENT, self.label(name) + " |"))
            });
        };
        let style = ProgressStyle::with_template(if has_colour(Stream::Stderr) {
            "{spinner:.cyan} {prefix:.bold} {elapsed:>3.dim} {wide_msg}"
        } else {
            "{spinner} {prefix} {elapsed:>3} {wide_msg}"
        })
        .expect("the template is valid");
        let bar =
            screen.add(ProgressBar::new_spinner()).with_style(style).with_prefix(self.label(name));
        bar.enable_steady_tick(TICK);
        Line::Live(bar)
    }

    fn print_above_lines(&self, text: &str) {
        match &self.screen {
            Some(screen) => screen.suspend(|| eprint(text)),
            None => eprint(text),
        };
    }

    fn show(&mut self, name: &SessionName, entry: &LogEntry) {
        let mut session_line = self.lines.remove(name).unwrap_or_else(|| self.new_line(name));
        match &mut session_line {
            Line::Scrolling(live) => {
                live.show(entry);
            }
            Line::Live(bar) => {
                let activity = match &entry.event {
                    Event::Tool { name, detail } => format!("{name} {detail}"),
                    Event::Stdout { text } | Event::Stderr { text } => {
                        text.trim_end().lines().last().unwrap_or_default().to_owned()
                    }
                    Event::Sending { what, sent, total } => {
                        format!(
                            "sending {what}: {} of {}",
                            units::format_size(*sent),
                            units::format_size(*total)
                        )
                    }
                    Event::Note { text }
                    | Event::Warning { text }
                    | Event::Said { text }
                    | Event::ToolFailed { text } => text.clone(),
                };
                let cost = entry.cost_usd.map(units::format_dollars).unwrap_or_default();
                bar.set_message(format!(
                    "{cost:>7}  {}",
                    escape_line(&excerpt(&sanitize_text(&activity), 200))
                ));
                if let (Event::Warning { text }, Some(screen)) = (&entry.event, &self.screen) {
                    screen.suspend(|| output::warn(&format!("{name}: {text}")));
                }
            }
        }
        self.lines.insert(name.clone(), session_line);
    }

    fn end(&mut self, name: &SessionName, row: &Row) {
        if let Some((Line::Live(bar), screen)) = self.lines.remove(name).zip(self.screen.as_ref()) {
            bar.finish_and_clear();
            screen.remove(&bar);
        }
        self.ended += 1;
        if self.total > 1 {
            let (style, text) = state_cell(row);
            self.print_above_lines(&format!(
                "[{}/{}] {} {}\n",
                self.ended,
                self.total,
                self.label(name),
                paint(style, text)
            ));
        }
    }
}
