//! The single lines around the list and the pane.

use pcc_core::{SessionName, units};
use pcc_repo::backlog::view::{Row as TaskRow, State as TaskState};
use pcc_repo::views::phase::Phase;
use ratatui::text::{Line, Span};

use super::tasks;
use super::text::{ACCENT, BAD, BOLD, CAUTION, DIM, GOOD, PLAIN, clip, key_help, span};
use crate::tui::state::{Dialog, Job, Pane, State};

const MIN_WIDTH_FOR_TAB_NAMES: u16 = 75;
/// How many columns are enough to show most sessions' names.
const ROOM_FOR_SESSION: u16 = 14;

/// Puts `left` and `right` at the two ends of a line, with `filler` between. The right part is left out unless both fit.
pub fn spread(
    left: Vec<Span<'static>>,
    filler: &str,
    right: Span<'static>,
    width: u16,
) -> Line<'static> {
    let mut line = Line::from(left);
    let room = usize::from(width).saturating_sub(line.width());
    let right = if right.width() < room { right } else { Span::default() };
    line.extend([span(DIM, filler.repeat(room - right.width())), right]);
    clip(line, width.into())
}

pub fn title(state: &State, rows_shown: usize, width: u16) -> Line<'static> {
    let sessions = state.sessions();
    let count = |matches: fn(Phase) -> bool| {
        sessions.iter().filter(|session| matches(session.row.phase)).count()
    };
    let count_tasks = |matches: fn(TaskState) -> bool| {
        state.tasks_without_a_session().filter(|task| matches(task.state)).count()
    };
    let to_review = state.count_awaiting_review();
    let needing = count(Phase::needs_the_user) - to_review + count_tasks(TaskState::needs_the_user);
    let counts = [
        (CAUTION.bold(), needing, if needing == 1 { "needs you" } else { "need you" }),
        (CAUTION.bold(), to_review, "to review"),
        (
            GOOD,
            state.tasks().iter().filter(|task| task.state == TaskState::Landed).count(),
            "landed",
        ),
        (GOOD, count(Phase::has_succeeded), "done"),
        (ACCENT, count(Phase::is_at_work), "at work"),
        (
            PLAIN,
            count(|phase| phase == Phase::Waiting) + count_tasks(|state| !state.needs_the_user()),
            "waiting",
        ),
    ];
    let repository = clip(span(BOLD, format!(" {}", state.repository)).into(), 24);
    let mut left = repository.spans;
    for (style, count, what) in counts {
        if count > 0 {
            left.push(span(style, format!("  {count} {what}")));
        }
    }
    // The session of a task that has landed is gone, and its cost is not.
    let has_no_row = |task: &&TaskRow| {
        sessions.iter().all(|session| Some(&session.row.name) != task.session.as_ref())
    };
    let costs_of_tasks = state.tasks().iter().filter(has_no_row).map(|task| task.cost_usd);
    let cost = units::total_cost(
        sessions.iter().map(|session| session.row.cost_usd).chain(costs_of_tasks),
    );
    if let Some(cost) = cost {
        left.push(span(PLAIN, format!("  {}", units::format_dollars(cost))));
    }

    let total = match sessions.len() {
        0 => String::new(),
        all if all > rows_shown && state.selected < all => {
            format!("{} of {all}", state.selected + 1)
        }
        all => units::count_noun(all, "session"),
    };
    spread(left, " ", span(DIM, total + "  q quits "), width)
}

pub fn tabs(state: &State, width: u16) -> Line<'static> {
    let names = ["Log", "Diff", "Conflicts", "Messages", "Details", "Results", "Tasks"];
    // Without the list, only this line says which session the pane is about.
    let has_room_for_names =
        width >= MIN_WIDTH_FOR_TAB_NAMES + if state.is_zoomed { ROOM_FOR_SESSION } else { 0 };
    let mut left = vec![span(DIM, "─")];
    for ((pane, name), number) in Pane::ALL.into_iter().zip(names).zip(1..) {
        left.push(if pane == state.pane {
            span(ACCENT.bold().reversed(), format!(" {number} {name} "))
        } else if !has_room_for_names {
            span(DIM, format!(" {number} "))
        } else {
            span(DIM, format!(" {number} {name} "))
        });
    }
    let shows_one_session = matches!(state.pane, Pane::Log | Pane::Diff | Pane::Details);
    let room = usize::from(width).saturating_sub(left.iter().map(Span::width).sum::<usize>() + 3);
    let name = match state.selected_name() {
        Some(name) if shows_one_session && (room >= name.as_str().len() || room > 8) => {
            format!(" {} ", clip(span(PLAIN, name.as_str()).into(), room))
        }
        _ => String::new(),
    };
    spread(left, "─", span(BOLD, name), width)
}

/// Returns the mark that says whether a job runs, has succeeded or has failed.
pub fn job_mark(job: &Job) -> Span<'static> {
    match job.progress.has_succeeded {
        None => span(ACCENT, "… "),
        Some(true) => span(GOOD, "✓ "),
        Some(false) => span(BAD.bold(), "✗ "),
    }
}

pub fn status(state: &State, width: u16) -> Line<'static> {
    let warning = state.overview.as_ref().and_then(|overview| overview.warnings.first());
    let mut spans = Vec::new();
    let mut more = "";
    if state.reviewing.is_loading {
        spans.push(span(ACCENT, "… opening the review"));
    } else if let Some(notice) = &state.notice {
        spans.push(span(CAUTION, notice));
    } else if let Some(failure) = &state.failure {
        spans.push(span(BAD, format!("not current: {failure}")));
    } else if let Some(job) = state.last_job.and_then(|index| state.jobs.get(index)) {
        let has_failed = job.progress.has_succeeded == Some(false);
        let text = job.progress.headline.clone().unwrap_or_else(|| job.command.label());
        spans.extend([job_mark(job), span(if has_failed { BAD } else { PLAIN }, text)]);
        more = if has_failed { " 6 shows all " } else { "" };
    } else if let Some(text) = review_news(state) {
        spans.push(span(CAUTION, text));
    } else if let Some(text) =
        state.overview.as_ref().and_then(|overview| tasks::standstill(&overview.backlog))
    {
        spans.push(span(CAUTION, text));
    } else if let Some(warning) = warning {
        spans.push(span(CAUTION, format!("warning: {warning}")));
        more = " 6 shows all ";
    } else if state.reviewing.open.is_none() && state.count_awaiting_review() > 0 {
        spans.push(span(CAUTION, "Work waits for your review; w opens the riskiest"));
    }
    let mut left = vec![span(DIM, "─")];
    if !spans.is_empty() {
        left.push(Span::raw(" "));
        left.extend(clip(spans.into(), usize::from(width) - more.len() - 4).spans);
        left.push(Span::raw(" "));
    }
    spread(left, "─", span(DIM, more), width)
}

/// Says that the open review is no longer current, or else that a closed one has unsent comments.
fn review_news(state: &State) -> Option<String> {
    let Some(page) = &state.reviewing.open else {
        let (name, count) = *state.reviewing.unsent().first()?;
        let comments = units::count_noun(count, "unsent comment");
        return Some(format!("The review of {name} has {comments}"));
    };
    let shown = page.review.commit.as_ref()?;
    match state.session_named(&page.name) {
        Some(session) if session.row.head.as_ref() != Some(shown) => {
            Some("Its branch has moved since you opened this; v shows it as it is now".to_owned())
        }
        Some(_) => None,
        None => Some("Its session has landed or was removed; w opens the next review".to_owned()),
    }
}

pub fn help(state: &State, width: u16) -> Line<'static> {
    let keys: &[_] = match &state.dialog {
        Some(Dialog::Input(..)) => {
            &[("Enter", "send"), ("Ctrl-J", "new line"), ("Esc", "save draft")]
        }
        Some(Dialog::Comment(..)) => {
            &[("Enter", "keep"), ("Ctrl-J", "new line"), ("Esc", "cancel")]
        }
        Some(Dialog::Confirm { preview: Some(_), .. } | Dialog::Question(_)) => {
            &[("y", "confirm"), ("n", "cancel")]
        }
        Some(Dialog::Confirm { .. }) => &[("n", "cancel")],
        Some(Dialog::Help | Dialog::ReviewHelp | Dialog::Refusal { .. }) => &[("Esc", "close")],
        None if state.reviewing.open.is_some() => &review_keys(state),
        None if state.is_zoomed => &[
            ("↑↓←→", "scroll"),
            ("Space", "page"),
            ("Tab", "pane"),
            ("Esc", "back"),
            ("?", "help"),
        ],
        None => &list_keys(state),
    };
    key_help(keys, width)
}

fn can_be_answered(state: &State, name: &SessionName) -> bool {
    state.question_of(name).is_some()
        && !state.session_named(name).is_some_and(|session| session.asks_at_its_terminal)
}

fn list_keys(state: &State) -> Vec<(&'static str, &'static str)> {
    let mut keys = Vec::new();
    if state.selected_name().is_some_and(|name| can_be_answered(state, name)) {
        keys.push(("a", "answer"));
    }
    keys.push(("n", "new"));
    if state.selected_task().is_none() {
        keys.extend([
            ("v", "review"),
            ("f", "follow-up"),
            ("s", "shell"),
            ("l", "land"),
            ("x", "stop"),
            ("d", "remove"),
            ("r", "rebase"),
        ]);
    }
    keys.extend([("u", "undo"), ("m", "message"), ("Enter", "zoom"), ("?", "help")]);
    keys
}

fn review_keys(state: &State) -> Vec<(&'static str, &'static str)> {
    let mut keys = Vec::new();
    let Some(page) = &state.reviewing.open else { return keys };
    if can_be_answered(state, &page.name) {
        keys.push(("a", "answer"));
    }
    if page.comments.at(page.place_at_cursor()).is_some() {
        keys.extend([("c", "edit"), ("d", "delete")]);
    } else {
        keys.push(("c", "comment"));
    }
    if !page.comments.is_empty() {
        keys.push(("s", "send all"));
    }
    keys.extend([
        ("A", "approve"),
        ("w", "next review"),
        ("Esc", "back"),
        ("Tab", "next part"),
        ("?", "help"),
    ]);
    keys
}
