//! The pane under the list, and its scrolling.

use pcc_core::{name_of, units};
use pcc_repo::views::overview::Letter;
use ratatui::Frame;
use ratatui::layout::{Margin, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Paragraph, Scrollbar, ScrollbarOrientation, ScrollbarState};

use super::text::{self, BOLD, CAUTION, DIM, PLAIN, hanging, line, span};
use super::{bars, details, log};
use crate::tui::action::Action;
use crate::tui::state::{Pane, Scroll, State};

pub fn draw(frame: &mut Frame, area: Rect, state: &mut State) {
    let inner = area.inner(Margin::new(1, 0));
    let width = inner.width;
    let height = usize::from(inner.height);
    // Folding stops a little beyond what is shown, however long the text is.
    let needed = state.scroll.rows + height + 1;
    let page = state.page.as_ref().filter(|(of, _)| Some(of) == state.subject().as_ref());
    let made = match (state.pane, state.card()) {
        (Pane::Log, Some(card)) => {
            let shown = state.held_log.as_deref().unwrap_or(state.log(&card.row.name));
            log::last_rows(card, shown, width, needed, state.is_zoomed)
        }
        (Pane::Details, Some(card)) => details::lines(card, width),
        (Pane::Log | Pane::Diff | Pane::Details, None) => Vec::new(),
        (Pane::Diff | Pane::Conflicts, _) => vec![line(DIM, "Looking…")],
        (Pane::Messages, _) => {
            or_say(messages(state, width).take(needed), "No messages. m writes one.")
        }
        (Pane::Results, _) => {
            or_say(results(state, width).take(needed), "Nothing has been done yet.")
        }
    };
    let lines = page.map_or(&made, |(_, lines)| lines);
    let last_start = lines.len().saturating_sub(height);
    let rows = state.scroll.rows.min(last_start);
    let start = if state.pane == Pane::Log { last_start - rows } else { rows };
    let shown = &lines[start..lines.len().min(start + height)];
    let overhang = shown.iter().map(Line::width).max().unwrap_or(0).saturating_sub(width.into());
    let columns = state.scroll.columns.min(overhang.try_into().unwrap_or(u16::MAX));
    frame.render_widget(Paragraph::new(shown.to_vec()).scroll((0, columns)), inner);
    if page.is_some() && last_start > 0 {
        let bar =
            Scrollbar::new(ScrollbarOrientation::VerticalRight).begin_symbol(None).end_symbol(None);
        let mut place = ScrollbarState::new(last_start + 1).position(start);
        frame.render_stateful_widget(
            bar.track_symbol(None).thumb_symbol("┃").style(DIM),
            area,
            &mut place,
        );
    }
    for (line, y) in shown.iter().zip(area.y..) {
        if line.width() > usize::from(width) + usize::from(columns) {
            frame.buffer_mut().set_span(area.right() - 1, y, &span(CAUTION, "›"), 1);
        }
    }
    if state.pane == Pane::Log && rows > 0 {
        let note = Line::from(span(CAUTION.reversed(), " paused; End follows ")).right_aligned();
        frame.render_widget(note, Rect { y: area.bottom() - 1, height: 1, ..area });
    }
    (state.scroll, state.pane_height) = (Scroll { rows, columns }, height);
    state.held_log.take_if(|_| rows == 0);
}

fn or_say(lines: impl Iterator<Item = Line<'static>>, otherwise: &str) -> Vec<Line<'static>> {
    Some(Vec::from_iter(lines))
        .filter(|it| !it.is_empty())
        .unwrap_or_else(|| vec![line(DIM, otherwise)])
}

fn messages(state: &State, width: u16) -> impl Iterator<Item = Line<'static>> {
    let letter = move |Letter { to, item }: &Letter| {
        let from =
            item.from.as_ref().map_or_else(|| span(DIM, name_of(item.kind)), |it| span(BOLD, it));
        let heading = Line::from(vec![
            span(DIM, format!("{:>3} ", units::age(item.at))),
            from,
            span(DIM, " → "),
            span(BOLD, to.as_str()),
            if item.read { span(DIM, "  delivered") } else { span(CAUTION, "  waiting") },
        ]);
        [heading].into_iter().chain(hanging(vec![Span::raw("    ")], PLAIN, &item.text, width))
    };
    state.overview.iter().flat_map(|it| &it.letters).flat_map(letter)
}

/// Newest first, then what is amiss with the repository.
fn results(state: &State, width: u16) -> impl Iterator<Item = Line<'static>> {
    let jobs = state.jobs.iter().rev().flat_map(move |job| {
        let heading = Line::from(vec![bars::verdict(job), span(BOLD, job.action.command_line())]);
        let typed = match &job.action {
            Action::Write(_, text) => hanging(vec![span(DIM, "  > ")], DIM, text, width),
            _ => Vec::new(),
        };
        [heading].into_iter().chain(text::output(&job.output, 2, width)).chain(typed)
    });
    let warnings =
        state.overview.iter().flat_map(|it| &it.warnings).map(|it| format!("warning: {it}"));
    let failure = state.failure.iter().map(|it| format!("error: {it}"));
    jobs.chain(failure.chain(warnings).flat_map(move |it| text::output(&it, 0, width)))
}
