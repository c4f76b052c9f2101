//! All that the dashboard shows. Does no I/O.

use std::collections::HashMap;

use pcc_core::SessionName;
use pcc_repo::views::overview::{Card, Overview};
use ratatui::text::Line;
use tui_input::Input;

use super::action::{Action, Purpose};
use super::mailbox::Update;
use super::steps::LogLine;
use super::watch::Subject;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Pane {
    #[default]
    Log,
    Diff,
    Conflicts,
    Messages,
    Details,
    Results,
}

impl Pane {
    pub const ALL: [Self; 6] =
        [Self::Log, Self::Diff, Self::Conflicts, Self::Messages, Self::Details, Self::Results];
}

pub enum Dialog {
    Help,
    Write(Purpose, Input),
    /// Cannot be confirmed until it has the text of its dry run.
    Confirm {
        number: usize,
        action: Action,
        preview: Option<String>,
    },
    /// A command that failed or would, and what it printed.
    Refusal {
        command: String,
        text: String,
    },
}

pub struct Job {
    pub action: Action,
    pub output: String,
    /// `None` while it runs.
    pub has_succeeded: Option<bool>,
}

#[derive(Clone, Copy, Default)]
pub struct Scroll {
    /// Rows from the top; in the log, from the end.
    pub rows: usize,
    pub columns: u16,
}

#[derive(Default)]
pub struct State {
    pub repository: String,
    /// `None` until the first look.
    pub overview: Option<Overview>,
    /// Why the last look failed.
    pub failure: Option<String>,
    /// A place among the cards, which follows its session when they are sorted anew.
    pub selected: usize,
    pub first_shown: usize,
    pub logs: HashMap<SessionName, Vec<LogLine>>,
    /// The log as it was when the user scrolled back, so that it stays still.
    pub held_log: Option<Vec<LogLine>>,
    pub page: Option<(Subject, Vec<Line<'static>>)>,
    pub pane: Pane,
    pub is_zoomed: bool,
    pub scroll: Scroll,
    /// As last drawn.
    pub pane_height: usize,
    pub dialog: Option<Dialog>,
    pub previews_asked: usize,
    /// Text that was put aside, or whose command failed.
    pub drafts: HashMap<Purpose, String>,
    pub jobs: Vec<Job>,
    /// The job whose news is on the status line.
    pub last_job: Option<usize>,
    /// Stays until the next key.
    pub notice: Option<String>,
}

impl State {
    pub fn new(repository: &str) -> Self {
        Self { repository: repository.to_owned(), ..Self::default() }
    }

    pub fn cards(&self) -> &[Card] {
        self.overview.as_ref().map_or(&[], |it| &it.cards)
    }

    pub fn card(&self) -> Option<&Card> {
        self.cards().get(self.selected)
    }

    pub fn log(&self, name: &SessionName) -> &[LogLine] {
        self.logs.get(name).map_or(&[], Vec::as_slice)
    }

    pub fn select(&mut self, at: usize) {
        self.selected = at.min(self.cards().len().saturating_sub(1));
        if matches!(self.pane, Pane::Log | Pane::Diff | Pane::Details) {
            self.show(self.pane);
        }
    }

    pub fn show(&mut self, pane: Pane) {
        (self.pane, self.scroll, self.held_log) = (pane, Scroll::default(), None);
        self.last_job.take_if(|at| pane == Pane::Results && self.jobs[*at].has_succeeded.is_some());
    }

    /// What the open pane needs git for.
    pub fn subject(&self) -> Option<Subject> {
        match self.pane {
            Pane::Diff => self.card().map(|it| Subject::Diff(it.row.name.clone())),
            Pane::Conflicts => Some(Subject::Forecast),
            _ => None,
        }
    }

    pub fn unfinished_commands(&self) -> Vec<String> {
        let running = self.jobs.iter().filter(|job| job.has_succeeded.is_none());
        running.map(|job| job.action.command_line()).collect()
    }

    pub fn apply(&mut self, update: Update) {
        match update {
            Update::Overview(Ok(overview)) => self.replace(overview),
            Update::Overview(Err(error)) => self.failure = Some(error.sentence()),
            Update::Log(name, lines) => drop(self.logs.insert(name, lines)),
            Update::Page(subject, lines) => self.page = Some((subject, lines)),
            Update::Preview(number, found) => self.take_preview(number, found),
            Update::Job { number, output, has_succeeded } => {
                self.take_progress(number, output, has_succeeded)
            }
            Update::Notice(text) => self.notice = Some(text),
            Update::Resized | Update::Continued => {}
        }
    }

    fn replace(&mut self, overview: Overview) {
        let place = |name: &SessionName| overview.cards.iter().position(|it| it.row.name == *name);
        let moved_to = self.card().and_then(|card| place(&card.row.name));
        self.logs
            .retain(|name, _| place(name).is_some_and(|at| overview.cards[at].trail.is_some()));
        (self.overview, self.failure) = (Some(overview), None);
        match moved_to {
            Some(at) => self.selected = at,
            None => self.select(self.selected),
        }
    }

    fn take_preview(&mut self, asked: usize, found: Result<(Action, String), String>) {
        let command = match &self.dialog {
            Some(Dialog::Confirm { number, action, .. }) if *number == asked => {
                action.command_line()
            }
            // The user did not wait for it.
            _ => return,
        };
        self.dialog = Some(match found {
            Ok((action, text)) => Dialog::Confirm { number: asked, action, preview: Some(text) },
            Err(text) => Dialog::Refusal { command, text },
        });
    }

    fn take_progress(&mut self, number: usize, output: String, has_succeeded: Option<bool>) {
        let Some(job) = self.jobs.get_mut(number) else { return };
        (job.output, job.has_succeeded) = (output, has_succeeded);
        // No success pushes a failure off the status line.
        let has_failed = |at: usize| self.jobs[at].has_succeeded == Some(false);
        if has_failed(number) || has_succeeded.is_some() && !self.last_job.is_some_and(has_failed) {
            self.last_job = Some(number);
        }
        if let (Action::Write(purpose, text), true) =
            (&self.jobs[number].action, has_failed(number))
        {
            self.drafts.entry(purpose.clone()).or_insert_with(|| text.clone());
        }
    }
}
