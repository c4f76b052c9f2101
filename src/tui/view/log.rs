//! Draws the log of the selected session.

use pcc_core::{Outcome, units};
use pcc_repo::views::overview::SessionOverview;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::sessions::{next_step, problem, style};
use super::text::{ACCENT, BAD, CAUTION, DIM, PLAIN, clip, hanging, line, span};
use crate::tui::log_lines::{LineKind, LogLine};
use crate::tui::state::State;

/// Returns the word before a line, and the style of the rest.
pub fn label_and_style(kind: &LineKind) -> (Span<'static>, Style) {
    match kind {
        LineKind::Note => (Span::default(), DIM),
        LineKind::Warning => (span(CAUTION, "warning: "), PLAIN),
        LineKind::Tool(name) => (span(ACCENT, format!("{name} ")), PLAIN),
        LineKind::Failure => (span(BAD, "failed: "), PLAIN),
        LineKind::Agent | LineKind::Program => (Span::default(), PLAIN),
    }
}

/// Returns the last `limit` rows of the log, and wraps no more lines than that takes.
pub fn last_rows(
    state: &State,
    session: &SessionOverview,
    log: &[LogLine],
    width: u16,
    limit: usize,
) -> Vec<Line<'static>> {
    let margin = if session.run.is_some() { 7 } else { 0 };
    let folded = |step: &LogLine| {
        let time = match step.elapsed_ms {
            Some(ms) if step.is_first => format!("{}:{:02} ", ms / 60_000, ms / 1000 % 60),
            _ => String::new(),
        };
        let (label, style) = label_and_style(&step.kind);
        let lead = vec![span(DIM, format!("{time:>margin$}")), label];
        let rows = match step.kind {
            // A long command would crowd out all the rest.
            LineKind::Tool(_) if !state.is_zoomed => {
                vec![clip(
                    lead.into_iter().chain([span(style, &step.text)]).collect(),
                    width.into(),
                )]
            }
            _ => hanging(lead, style, &step.text, width),
        };
        rows.into_iter().rev()
    };
    let ending = ending(state, session, margin, width).into_iter().rev();
    let mut rows: Vec<_> = ending.chain(log.iter().rev().flat_map(folded)).take(limit).collect();
    rows.reverse();
    if rows.is_empty() {
        rows.push(line(
            DIM,
            match session.transcript {
                Some(_) => "Nothing has been said yet.",
                None => "No agent has left a log here.",
            },
        ));
    }
    rows
}

/// Returns the rows after the log, which say how the run ended and what is wrong.
fn ending(
    state: &State,
    session: &SessionOverview,
    margin: usize,
    width: u16,
) -> Vec<Line<'static>> {
    let mut rows = Vec::new();
    let mut add = |style, text: String| {
        rows.extend(hanging(vec![Span::raw(" ".repeat(margin))], style, &text, width));
    };

    let ended_run = session.run.as_ref().filter(|run| run.outcome != Outcome::Running);
    if let Some(run) = ended_run {
        let time = units::format_milliseconds(run.duration_ms);
        add(
            style(session.row.phase),
            format!("The run {} after {time}.", run.outcome.description()),
        );
    }
    if let Some(problem) = problem(state, session) {
        add(PLAIN, problem);
    }
    if let Some(step) = next_step(state, session) {
        add(ACCENT, format!("next: {step}"));
    }
    if let Some(hint) = ended_run.and_then(|run| run.hint.as_ref()) {
        add(ACCENT, format!("hint: {hint}"));
    }
    rows
}
