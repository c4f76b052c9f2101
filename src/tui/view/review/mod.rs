//! Draws the review page, which takes the whole screen. `rows` lays out its text, and `questions` words its dialogs.

pub mod questions;
pub mod rows;
#[cfg(test)]
mod tests;

use pcc_core::{Oid, units};
use ratatui::Frame;
use ratatui::layout::{Margin, Rect};
use ratatui::text::{Line, Span};

use super::bars::spread;
use super::sessions::diffstat;
use super::text::{ACCENT, BOLD, CAUTION, DIM, GOOD, PLAIN, clip, span};
use crate::tui::review::page::{Decision, ReviewPage};

/// How many rows stay in sight above and below the cursor.
const CURSOR_MARGIN: usize = 2;

pub fn draw(frame: &mut Frame, area: Rect, page: &mut ReviewPage) {
    let inner = area.inner(Margin::new(1, 0));
    page.set_width(inner.width);
    page.height = usize::from(area.height);

    let below = CURSOR_MARGIN.min(page.height.saturating_sub(1));
    let earliest = (page.cursor + below + 1).saturating_sub(page.height);
    let last_start = page.rows.len().saturating_sub(page.height);
    page.first_shown = page.first_shown.max(earliest).min(page.cursor).min(last_start);

    let shown = page.rows.iter().enumerate().skip(page.first_shown);
    for ((index, row), place) in shown.zip(inner.rows()) {
        frame.render_widget(&row.line, place);
        if index == page.cursor {
            let buffer = frame.buffer_mut();
            buffer.set_span(area.x, place.y, &span(ACCENT, "▸"), 1);
            if row.diff_line.is_some() {
                buffer.set_style(place, PLAIN.reversed());
            }
        }
    }
}

/// Returns the top line, which says what is under review and what has been decided.
pub fn title(page: &ReviewPage, width: u16) -> Line<'static> {
    let review = &page.review;
    let name = span(BOLD, format!(" {}", page.name));
    let mut left = clip(name.into(), usize::from(width) / 3).spans;
    left.push(match (&review.landed_as, page.decision) {
        (Some(commit), _) => span(GOOD, format!("  landed as {}", commit.short())),
        (_, Some(Decision::Approved)) => span(GOOD.bold(), "  approved"),
        (_, Some(Decision::ChangesRequested)) => span(ACCENT.bold(), "  changes requested"),
        (_, None) => span(CAUTION, "  not approved"),
    });
    left.push(Span::raw("  "));
    if review.diffstat.insertions + review.diffstat.deletions > 0 {
        left.push(span(PLAIN, units::count_noun(review.diffstat.files, "file") + " "));
    }
    left.extend(diffstat(review.diffstat).spans);
    if let Some(cost) = review.cost_usd {
        left.push(span(PLAIN, format!("  {}", units::format_dollars(cost))));
    }
    let commit = review.commit.as_ref().map(Oid::short).unwrap_or_default();
    let target = review.target.as_deref().unwrap_or("its target");
    spread(left, " ", span(DIM, format!("{commit} for {target} ")), width)
}

/// Returns the line under the title, which says in which file the cursor is and how much has been read.
pub fn position(page: &ReviewPage, width: u16) -> Line<'static> {
    let seen = page.rows.len().min(page.first_shown + page.height);
    let mut right = format!(" {}% ", seen * 100 / page.rows.len().max(1));
    if !page.comments.is_empty() {
        right = format!(" {} ─{right}", units::count_noun(page.comments.len(), "unsent comment"));
    }
    let mut left = vec![span(DIM, "─")];
    if let Some(place) = page.place_at_cursor() {
        let room = usize::from(width).saturating_sub(right.len() + 2);
        left.extend(clip(span(PLAIN, format!(" {} ", place.path)).into(), room).spans);
    }
    spread(left, "─", span(if page.comments.is_empty() { DIM } else { CAUTION }, right), width)
}
