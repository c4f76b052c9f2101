//! All that the dashboard shows. It does no I/O.

use std::collections::HashMap;

use pcc_core::error::Result;
use pcc_core::{Clock, SessionName};
use pcc_repo::backlog::view::{Row as TaskRow, State as TaskState};
use pcc_repo::views::overview::{Overview, SessionOverview};
use pcc_repo::views::phase::Phase;
use pcc_workflow::action::Action;
use pcc_workflow::review::Place;
use ratatui::text::Line;
use tui_input::Input;

use super::command::{Command, InputKind, action_label};
use super::jobs::describe;
use super::log_lines::LogLine;
use super::review::Reviewing;
use super::review::keys::Question;
use super::review::load::Loaded;
use super::updates::Update;

/// The tabs of the lower half of the screen.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Pane {
    #[default]
    Log,
    Diff,
    Conflicts,
    Messages,
    Details,
    Results,
    Tasks,
}

impl Pane {
    pub const ALL: [Self; 7] = [
        Self::Log,
        Self::Diff,
        Self::Conflicts,
        Self::Messages,
        Self::Details,
        Self::Results,
        Self::Tasks,
    ];
}

/// The content of a pane that takes git to produce, and so is loaded only while that pane is open.
#[derive(Clone, PartialEq)]
pub enum Page {
    Diff(SessionName),
    Forecast,
}

pub enum Dialog {
    Help,
    ReviewHelp,
    Input(InputKind, Input),
    /// Takes a comment on a place of the open review, or on the whole of it.
    Comment(Option<Place>, Input),
    Question(Question),
    /// Asks whether to perform an action. It cannot be confirmed until it has the text of its dry run.
    Confirm {
        number: usize,
        action: Action,
        preview: Option<String>,
    },
    /// Says why a command would fail.
    Refusal {
        command: String,
        text: String,
    },
}

/// The result of an action's dry run.
pub enum Preview {
    /// The exact action to confirm, and what it would do.
    Allowed { action: Action, text: String },
    /// Why the action cannot be done.
    Refused(String),
}

/// A command that the user has started.
pub struct Job {
    pub command: Command,
    pub progress: JobProgress,
}

#[derive(Default)]
pub struct JobProgress {
    /// All that the job has reported so far.
    pub output: String,
    /// One line for the status bar: the latest event, and at the end the result.
    pub headline: Option<String>,
    /// This is `None` while the job runs.
    pub has_succeeded: Option<bool>,
}

#[derive(Clone, Copy, Default)]
pub struct Scroll {
    /// How many rows are scrolled from the top, or in the log from the end.
    pub rows: usize,
    pub columns: u16,
}

#[derive(Default)]
pub struct State {
    pub repository: String,
    /// The project's clock, by which ages are shown.
    pub clock: Clock,
    /// This is `None` until the sessions have first been read.
    pub overview: Option<Overview>,
    /// Why the sessions could not be read the last time.
    pub failure: Option<String>,
    /// The index of the selected row, which follows its session or task when the list is sorted again.
    pub selected: usize,
    pub first_shown: usize,
    pub logs: HashMap<SessionName, Vec<LogLine>>,
    /// The log as it was when the user scrolled back, so that it stays still.
    pub frozen_log: Option<Vec<LogLine>>,
    pub page: Option<(Page, Vec<Line<'static>>)>,
    pub pane: Pane,
    pub is_zoomed: bool,
    pub scroll: Scroll,
    /// The pane's height when it was last drawn.
    pub pane_height: usize,
    pub reviewing: Reviewing,
    pub dialog: Option<Dialog>,
    /// How many confirmation dialogs have been opened, which gives each one its number.
    pub previews_asked: usize,
    /// Typed text whose dialog was closed, or whose command failed.
    pub drafts: HashMap<InputKind, String>,
    pub jobs: Vec<Job>,
    /// The index of the job that is on the status line.
    pub last_job: Option<usize>,
    /// A message on the status line, which stays until the next key.
    pub notice: Option<String>,
}

impl State {
    pub fn new(repository: &str) -> Self {
        Self { repository: repository.to_owned(), ..Self::default() }
    }

    pub fn sessions(&self) -> &[SessionOverview] {
        self.overview.as_ref().map_or(&[], |overview| &overview.sessions)
    }

    pub fn tasks(&self) -> &[TaskRow] {
        self.overview.as_ref().map_or(&[], |overview| &overview.backlog.tasks)
    }

    /// Returns the unfinished tasks that have no session, and so no row of their own in the list.
    pub fn tasks_without_a_session(&self) -> impl Iterator<Item = &TaskRow> + Clone {
        let is_closed =
            |task: &TaskRow| matches!(task.state, TaskState::Landed | TaskState::Cancelled);
        self.tasks().iter().filter(move |task| task.session.is_none() && !is_closed(task))
    }

    /// Returns those tasks in the order in which they follow the sessions in the list.
    pub fn listed_tasks(&self) -> Vec<&TaskRow> {
        let mut tasks: Vec<_> = self.tasks_without_a_session().collect();
        tasks.sort_by_key(|task| task.state);
        tasks
    }

    /// Returns the name in each row of the list.
    pub fn listed_names(&self) -> Vec<&SessionName> {
        let sessions = self.sessions().iter().map(|session| &session.row.name);
        sessions.chain(self.listed_tasks().into_iter().map(|task| &task.name)).collect()
    }

    pub fn session_named(&self, name: &SessionName) -> Option<&SessionOverview> {
        self.sessions().iter().find(|session| session.row.name == *name)
    }

    /// Returns what the agent of a session or a task waits for the user to answer.
    pub fn question_of(&self, name: &SessionName) -> Option<&str> {
        match self.session_named(name) {
            Some(session) => session.row.question.as_deref(),
            None => self.tasks().iter().rfind(|task| task.name == *name)?.question.as_deref(),
        }
    }

    /// Whether all that a session's task waits for is the user's approval.
    pub fn awaits_review(&self, session: &SessionOverview) -> bool {
        session.row.phase == Phase::NeedsYou
            && self.unfinished_task_of(&session.row.name).is_some_and(|task| task.awaits_review)
    }

    pub fn count_awaiting_review(&self) -> usize {
        self.sessions().iter().filter(|session| self.awaits_review(session)).count()
    }

    /// Returns a session's task, while that has something to say about it.
    pub fn unfinished_task_of(&self, session: &SessionName) -> Option<&TaskRow> {
        let task = self.tasks().iter().rfind(|task| task.session.as_ref() == Some(session))?;
        (task.state < TaskState::Ready).then_some(task)
    }

    /// Returns a session's task, if that goes on by itself. Stopping the session cancels such a task.
    pub fn open_task_of(&self, session: &SessionName) -> Option<&TaskRow> {
        let task = self.unfinished_task_of(session)?;
        (!task.state.needs_the_user() || task.retry_at.is_some()).then_some(task)
    }

    pub fn selected_session(&self) -> Option<&SessionOverview> {
        self.sessions().get(self.selected)
    }

    /// Returns the selected task, if the selected row is that of a task without a session.
    pub fn selected_task(&self) -> Option<&TaskRow> {
        let index = self.selected.checked_sub(self.sessions().len())?;
        self.listed_tasks().get(index).copied()
    }

    pub fn selected_name(&self) -> Option<&SessionName> {
        self.listed_names().get(self.selected).copied()
    }

    pub fn log(&self, name: &SessionName) -> &[LogLine] {
        self.logs.get(name).map_or(&[], Vec::as_slice)
    }

    pub fn select(&mut self, index: usize) {
        self.selected = index.min(self.listed_names().len().saturating_sub(1));
        if matches!(self.pane, Pane::Log | Pane::Diff | Pane::Details) {
            self.show(self.pane);
        }
    }

    pub fn show(&mut self, pane: Pane) {
        self.pane = pane;
        self.scroll = Scroll::default();
        self.frozen_log = None;

        // The results pane shows all that the status line says of a finished job.
        if pane == Pane::Results
            && self.last_job.is_some_and(|index| self.jobs[index].progress.has_succeeded.is_some())
        {
            self.last_job = None;
        }
    }

    /// Returns the page that the open pane shows, if it shows one.
    pub fn wanted_page(&self) -> Option<Page> {
        match self.pane {
            Pane::Diff => {
                self.selected_session().map(|session| Page::Diff(session.row.name.clone()))
            }
            Pane::Conflicts => Some(Page::Forecast),
            _ => None,
        }
    }

    pub fn unfinished_commands(&self) -> Vec<String> {
        let running = self.jobs.iter().filter(|job| job.progress.has_succeeded.is_none());
        running.map(|job| job.command.label()).collect()
    }

    pub fn apply(&mut self, update: Update) {
        match update {
            Update::Overview(Ok(overview)) => self.set_overview(overview),
            Update::Overview(Err(error)) => self.failure = Some(error.with_next_step()),
            Update::Log(name, lines) => {
                self.logs.insert(name, lines);
            }
            Update::Page(page, lines) => self.page = Some((page, lines)),
            Update::Preview(number, preview) => self.set_preview(number, preview),
            Update::Job(index, progress) => self.set_progress(index, progress),
            Update::Review(loaded) => self.set_review(loaded),
            Update::Notice(text) => self.notice = Some(text),
            Update::Resized | Update::Continued => {}
        }
    }

    fn set_overview(&mut self, overview: Overview) {
        let sessions = &overview.sessions;
        let index_of =
            |name: &SessionName| sessions.iter().position(|session| session.row.name == *name);
        let selected_name = self.selected_name().cloned();
        self.logs.retain(|name, _| {
            index_of(name).is_some_and(|index| sessions[index].transcript.is_some())
        });

        let is_first = self.overview.replace(overview).is_none();
        self.failure = None;
        match self.listed_names().iter().position(|name| Some(*name) == selected_name.as_ref()) {
            Some(index) => self.selected = index,
            None => self.select(self.selected),
        }

        // The sessions that need the user come first, so the main checkout is first only if no row shows such a task.
        if is_first
            && self.selected_session().is_none_or(|session| session.row.is_main)
            && self.tasks().iter().any(|task| task.state.needs_the_user())
        {
            self.show(Pane::Tasks);
        }
    }

    fn set_review(&mut self, loaded: Result<Option<Box<Loaded>>>) {
        self.reviewing.is_loading = false;
        match loaded {
            Ok(Some(loaded)) => {
                let Loaded { name, review } = *loaded;
                if let Some(index) = self.listed_names().iter().position(|listed| **listed == name)
                {
                    self.select(index);
                }
                self.reviewing.show(name, review);
            }
            Ok(None) => {
                let what = if self.reviewing.open.is_some() { "Nothing else" } else { "Nothing" };
                self.notice = Some(format!("{what} waits for a review"));
            }
            Err(error) => {
                let command = "git pcc review".to_owned();
                self.dialog = Some(Dialog::Refusal { command, text: describe(&error) });
            }
        }
    }

    fn set_preview(&mut self, dialog_number: usize, preview: Preview) {
        let command = match &self.dialog {
            Some(Dialog::Confirm { number, action, .. }) if *number == dialog_number => {
                action_label(action)
            }
            // The user has closed that dialog without waiting.
            _ => return,
        };
        self.dialog = Some(match preview {
            Preview::Allowed { action, mut text } => {
                if let Action::Stop(session) = &action
                    && let Some(TaskRow { name, .. }) = self.open_task_of(session)
                {
                    text += &format!(
                        "\nThis cancels the task {name}.\n`git pcc work` then leaves it out, until `git pcc task retry {name}`."
                    );
                }
                Dialog::Confirm { number: dialog_number, action, preview: Some(text) }
            }
            Preview::Refused(text) => Dialog::Refusal { command, text },
        });
    }

    fn set_progress(&mut self, index: usize, progress: JobProgress) {
        let has_succeeded = progress.has_succeeded;
        let Some(job) = self.jobs.get_mut(index) else { return };
        job.progress = progress;

        if has_succeeded == Some(false)
            && let Command::Submit(kind, text) = &job.command
        {
            self.drafts.entry(kind.clone()).or_insert_with(|| text.clone());
        }

        if let (Some(has_succeeded), Command::Perform(action)) = (has_succeeded, &job.command) {
            self.reviewing.finish(action, has_succeeded);
        }

        // A success never pushes a failure off the status line.
        let shows_a_failure =
            self.last_job.is_some_and(|last| self.jobs[last].progress.has_succeeded == Some(false));
        match has_succeeded {
            Some(false) => self.last_job = Some(index),
            Some(true) if !shows_a_failure => self.last_job = Some(index),
            _ => {}
        }
    }
}
