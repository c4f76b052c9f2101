//! Draws the backlog: each task with its state and the reason for it, and how far it has come as a whole.

use pcc_core::units;
use pcc_repo::backlog::view::{Report, Row, State, WORK};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::text::{ACCENT, BAD, BOLD, CAUTION, DIM, GOOD, PLAIN, clip, hanging, line, span};

/// The width of the longest state's name.
const STATE_WIDTH: usize = 9;

pub fn style(state: State) -> Style {
    match state {
        State::NeedsYou => CAUTION.bold(),
        State::Failed => BAD.bold(),
        State::Running | State::Checking => ACCENT,
        State::Waiting => CAUTION,
        State::Ready | State::Landed => GOOD,
        State::Queued | State::Cancelled => DIM,
    }
}

/// Returns the lines of the pane, with the most urgent task first.
pub fn lines(backlog: &Report, width: u16) -> Vec<Line<'static>> {
    if backlog.tasks.is_empty() {
        return vec![line(DIM, "No tasks. `git pcc work --task-file FILE` works through a list.")];
    }
    let cost = backlog
        .cost_usd
        .map(|cost| format!("; {}", units::format_dollars(cost)))
        .unwrap_or_default();
    let mut lines = hanging(Vec::new(), BOLD, &(backlog.summary() + &cost), width);

    let mut tasks: Vec<_> = backlog.tasks.iter().collect();
    tasks.sort_by_key(|task| task.state);
    let widest = tasks.iter().map(|task| task.name.as_str().width()).max().unwrap_or(0);
    let name_width = widest.min(usize::from(width) / 4);
    for task in tasks {
        lines.extend(task_lines(task, name_width, width));
    }
    lines
}

fn task_lines(task: &Row, name_width: usize, width: u16) -> Vec<Line<'static>> {
    let mut lead = clip(line(PLAIN, task.name.as_str()), name_width);
    lead.push_span(" ".repeat(name_width.saturating_sub(lead.width()) + 1));
    lead.push_span(span(style(task.state), format!("{:STATE_WIDTH$} ", task.state.label())));
    let indent = || vec![Span::raw(" ".repeat(name_width + STATE_WIDTH + 2))];

    let question = task.question.as_ref().map(|question| format!("asks: {question}"));
    let mut lines = match question.as_ref().or(task.reason.as_ref()) {
        Some(reason) if task.state.needs_the_user() || task.state == State::Waiting => {
            hanging(lead.spans, PLAIN, reason, width)
        }
        _ => {
            lead.push_span(span(
                if task.state < State::Queued { PLAIN } else { DIM },
                task.short_detail(),
            ));
            vec![clip(lead, width.into())]
        }
    };
    for warning in &task.warnings {
        lines.extend(hanging(indent(), CAUTION, warning, width));
    }
    if task.state.needs_the_user()
        && let Some(command) = &task.next_command
    {
        lines.extend(hanging(indent(), ACCENT, command, width));
    }
    lines
}

/// Returns what keeps the whole backlog from moving, if anything does.
pub fn standstill(backlog: &Report) -> Option<String> {
    if let Some(reason) = &backlog.paused {
        return Some(format!("The backlog is paused: {reason}"));
    }
    if backlog.tasks.iter().any(|task| task.next_command.as_deref() == Some(WORK)) {
        return Some(format!("Nothing works on the backlog; run `{WORK}`"));
    }
    let is_moving =
        backlog.tasks.iter().any(|task| matches!(task.state, State::Running | State::Checking));
    let delayed = backlog
        .tasks
        .iter()
        .find(|task| task.state == State::Waiting && task.retry_at.is_some() && !is_moving)?;
    delayed.reason.as_ref().map(|reason| format!("The backlog waits: {reason}"))
}
