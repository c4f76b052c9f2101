//! Shows many runs at once. A terminal gets a live line for each. Elsewhere, a batch shows their events under their
//! names, and the backlog only what happens to each task.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anstyle::Style;
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use jiff::tz::TimeZone;
use pcc_core::terminal::{escape_line, excerpt, sanitize_text};
use pcc_core::{Event, LogEntry, SessionName, units};
use pcc_repo::backlog::HistoryEntry;
use pcc_workflow::batch::{Row, State};
use pcc_workflow::watcher::{Update, Watcher};
use unicode_width::UnicodeWidthStr;

use super::live::{Live, Streams};
use super::output::{self, ACCENT, BAD, BOLD, CAUTION, DIM, GOOD, eprint, paint, words};
use super::screen::{Stream, has_colour};
use super::summary;

const TICK: Duration = Duration::from_millis(200);

/// How one session's events are shown.
enum Line {
    /// A single line that is redrawn in place.
    Live(ProgressBar),
    /// A new line for each event.
    Scrolling(Live),
    /// Only warnings are shown.
    Quiet,
}

/// A display that any thread may write to.
#[derive(Clone)]
pub struct Board(Arc<Mutex<Lines>>);

struct Lines {
    /// The live lines on the terminal. It is `None` without a terminal.
    screen: Option<MultiProgress>,
    lines: HashMap<SessionName, Line>,
    name_width: usize,
    /// How many sessions a batch has. It is `None` for the backlog, which may grow.
    total: Option<usize>,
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
        (State::Waiting | State::NeedsYou | State::NotStarted, _) => (CAUTION, words(row.state)),
    }
}

impl Board {
    /// Makes a board for the sessions of a batch. A single session gets the whole screen.
    pub fn for_batch<'a>(names: impl ExactSizeIterator<Item = &'a SessionName>) -> Self {
        let total = names.len();
        Self::new(names, Some(total))
    }

    pub fn for_backlog<'a>(names: impl Iterator<Item = &'a SessionName>) -> Self {
        Self::new(names, None)
    }

    fn new<'a>(names: impl Iterator<Item = &'a SessionName>, total: Option<usize>) -> Self {
        super::progress::end();
        let screen = MultiProgress::new();
        Self(Arc::new(Mutex::new(Lines {
            screen: if screen.is_hidden() || total == Some(1) { None } else { Some(screen) },
            lines: HashMap::new(),
            name_width: names.map(|name| name.as_str().width()).max().unwrap_or(0),
            total,
            ended: 0,
        })))
    }

    fn lines(&self) -> MutexGuard<'_, Lines> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn watcher(&self) -> Watcher {
        let board = self.clone();
        Arc::new(move |name, update| match update {
            Update::Event(entry) => board.lines().show(name, entry),
            Update::Idle => board.lines().clear_live_line(name),
            Update::History(entry) => board.lines().show_history(name, entry),
        })
    }

    /// Says how a session of a batch has ended.
    pub fn end(&self, row: &Row) {
        self.lines().end(row);
    }
}

impl Lines {
    fn label(&self, name: &SessionName) -> String {
        format!("{name}{}", " ".repeat(self.name_width.saturating_sub(name.as_str().width())))
    }

    fn new_line(&self, name: &SessionName) -> Line {
        let Some(screen) = &self.screen else {
            return match self.total {
                None => Line::Quiet,
                Some(1) => Line::Scrolling(Live::new(Streams::Stderr)),
                Some(_) => Line::Scrolling(Live::labelled(paint(ACCENT, self.label(name) + " |"))),
            };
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
            Line::Quiet => {
                if let Event::Warning { text } = &entry.event {
                    output::warn(&format!("{name}: {text}"));
                }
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
                    | Event::ToolOutput { text }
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

    fn clear_live_line(&mut self, name: &SessionName) {
        if let Some(screen) = &self.screen
            && let Some(Line::Live(bar)) = self.lines.remove(name)
        {
            bar.finish_and_clear();
            screen.remove(&bar);
        }
    }

    fn show_history(&self, name: &SessionName, entry: &HistoryEntry) {
        let time = entry.at.to_zoned_datetime(TimeZone::system()).strftime("%H:%M:%S").to_string();
        let label = paint(BOLD, self.label(name));
        self.print_above_lines(&format!(
            "{} {label} {}\n",
            paint(DIM, time),
            escape_line(&entry.text)
        ));
    }

    fn end(&mut self, row: &Row) {
        self.clear_live_line(&row.name);
        self.ended += 1;
        if let Some(total @ 2..) = self.total {
            let (style, text) = state_cell(row);
            let label = self.label(&row.name);
            self.print_above_lines(&format!(
                "[{}/{total}] {label} {}\n",
                self.ended,
                paint(style, text)
            ));
        }
    }
}
