//! The log of the selected session.

use pcc_core::{Outcome, units};
use pcc_repo::views::overview::Card;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::sessions::{style, trouble};
use super::text::{ACCENT, BAD, CAUTION, DIM, PLAIN, clip, hanging, line, span};
use crate::tui::steps::{LogLine, Voice};

/// The word before a line, and the style of the rest.
pub fn voice(voice: &Voice) -> (Span<'static>, Style) {
    match voice {
        Voice::Ours => (Span::default(), DIM),
        Voice::Warning => (span(CAUTION, "warning: "), PLAIN),
        Voice::Tool(name) => (span(ACCENT, format!("{name} ")), PLAIN),
        Voice::Failure => (span(BAD, "failed: "), PLAIN),
        Voice::Agent | Voice::Program => (Span::default(), PLAIN),
    }
}

/// Folds no more than it takes to give the last `most` rows.
pub fn last_rows(
    card: &Card,
    log: &[LogLine],
    width: u16,
    most: usize,
    is_zoomed: bool,
) -> Vec<Line<'static>> {
    let margin = if card.run.is_some() { 7 } else { 0 };
    let folded = |step: &LogLine| {
        let time = step
            .elapsed_ms
            .filter(|_| step.is_first)
            .map(|ms| format!("{}:{:02} ", ms / 60_000, ms / 1000 % 60));
        let (label, style) = voice(&step.voice);
        let lead = vec![span(DIM, format!("{:>margin$}", time.unwrap_or_default())), label];
        let rows = match step.voice {
            // A long command would crowd out all the rest.
            Voice::Tool(_) if !is_zoomed => {
                vec![clip(
                    lead.into_iter().chain([span(style, &step.text)]).collect(),
                    width.into(),
                )]
            }
            _ => hanging(lead, style, &step.text, width),
        };
        rows.into_iter().rev()
    };
    let ending = ending(card, margin, width).into_iter().rev();
    let mut rows: Vec<_> = ending.chain(log.iter().rev().flat_map(folded)).take(most).collect();
    rows.reverse();
    if rows.is_empty() {
        rows.push(line(
            DIM,
            match card.trail {
                Some(_) => "Nothing has been said yet.",
                None => "No agent has left a log here.",
            },
        ));
    }
    rows
}

fn ending(card: &Card, margin: usize, width: u16) -> Vec<Line<'static>> {
    let run = card.run.as_ref().filter(|run| run.outcome != Outcome::Running);
    let outcome = run.map(|run| {
        let time = units::milliseconds(run.duration_ms);
        (style(card.phase), format!("The run {} after {time}.", run.outcome.words()))
    });
    let hint = run.and_then(|run| run.hint.as_ref()).map(|hint| (ACCENT, format!("hint: {hint}")));
    outcome
        .into_iter()
        .chain(trouble(card).map(|text| (PLAIN, text)))
        .chain(hint)
        .flat_map(|(style, text)| hanging(vec![Span::raw(" ".repeat(margin))], style, &text, width))
        .collect()
}
