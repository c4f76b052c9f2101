//! Draws the pane under the list, and keeps its scrolling within its text.

use pcc_core::{units, variant_name};
use pcc_repo::views::overview::Message;
use ratatui::Frame;
use ratatui::layout::{Margin, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Paragraph, Scrollbar, ScrollbarOrientation, ScrollbarState};

use super::text::{self, BOLD, CAUTION, DIM, PLAIN, hanging, line, span};
use super::{bars, details, log, tasks};
use crate::tui::command::Command;
use crate::tui::state::{Pane, Scroll, State};

pub fn draw(frame: &mut Frame, area: Rect, state: &mut State) {
    let inner = area.inner(Margin::new(1, 0));
    let width = inner.width;
    let height = usize::from(inner.height);
    // Folding stops a little beyond what is shown, however long the text is.
    let needed = state.scroll.rows + height + 1;
    let page = state.page.as_ref().filter(|(page, _)| Some(page) == state.wanted_page().as_ref());
    let local_lines = match (state.pane, state.selected_session()) {
        (Pane::Log, Some(session)) => {
            let shown = state.frozen_log.as_deref().unwrap_or(state.log(&session.row.name));
            log::last_rows(state, session, shown, width, needed)
        }
        (Pane::Details, Some(session)) => details::lines(state, session, width),
        (Pane::Log | Pane::Diff | Pane::Details, None) => {
            state.selected_task().map(|task| details::of_task(task, width)).unwrap_or_default()
        }
        (Pane::Diff | Pane::Conflicts, _) => vec![line(DIM, "Loading…")],
        (Pane::Messages, _) => {
            or_placeholder(messages(state, width).take(needed), "No messages. m writes one.")
        }
        (Pane::Tasks, _) => state
            .overview
            .iter()
            .flat_map(|overview| tasks::lines(&overview.backlog, width))
            .collect(),
        (Pane::Results, _) => {
            or_placeholder(results(state, width).take(needed), "Nothing has been done yet.")
        }
    };

    let lines = page.map_or(&local_lines, |(_, lines)| lines);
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

    // A mark at the right edge shows that a line goes on.
    for (line, y) in shown.iter().zip(area.y..) {
        if line.width() > usize::from(width) + usize::from(columns) {
            frame.buffer_mut().set_span(area.right() - 1, y, &span(CAUTION, "›"), 1);
        }
    }
    if state.pane == Pane::Log && rows > 0 {
        let note = Line::from(span(CAUTION.reversed(), " paused; End follows ")).right_aligned();
        frame.render_widget(note, Rect { y: area.bottom() - 1, height: 1, ..area });
    }

    state.scroll = Scroll { rows, columns };
    state.pane_height = height;
    if rows == 0 {
        state.frozen_log = None;
    }
}

fn or_placeholder(
    lines: impl Iterator<Item = Line<'static>>,
    placeholder: &str,
) -> Vec<Line<'static>> {
    let lines: Vec<_> = lines.collect();
    if lines.is_empty() { vec![line(DIM, placeholder)] } else { lines }
}

fn messages(state: &State, width: u16) -> impl Iterator<Item = Line<'static>> {
    let message_lines = move |Message { to, item }: &Message| {
        let from = match &item.from {
            _ if item.from_user => span(BOLD, "user"),
            Some(sender) => span(BOLD, sender),
            None => span(DIM, variant_name(item.kind)),
        };
        let heading = Line::from(vec![
            span(DIM, format!("{:>3} ", units::format_age(item.at, state.clock.now()))),
            from,
            span(DIM, " → "),
            span(BOLD, to.as_str()),
            if item.read { span(DIM, "  delivered") } else { span(CAUTION, "  waiting") },
        ]);
        [heading].into_iter().chain(hanging(vec![Span::raw("    ")], PLAIN, &item.text, width))
    };
    state.overview.iter().flat_map(|overview| &overview.messages).flat_map(message_lines)
}

/// Lists the jobs, newest first, and then the repository's errors and warnings.
fn results(state: &State, width: u16) -> impl Iterator<Item = Line<'static>> {
    let jobs = state.jobs.iter().rev().flat_map(move |job| {
        let heading = Line::from(vec![bars::job_mark(job), span(BOLD, job.command.label())]);
        let typed = match &job.command {
            Command::Submit(_, text) => hanging(vec![span(DIM, "  > ")], DIM, text, width),
            Command::Perform(_) => Vec::new(),
        };
        [heading].into_iter().chain(text::output(&job.progress.output, 2, width)).chain(typed)
    });
    let warnings = state
        .overview
        .iter()
        .flat_map(|overview| &overview.warnings)
        .map(|warning| format!("warning: {warning}"));
    let failure = state.failure.iter().map(|failure| format!("error: {failure}"));
    jobs.chain(failure.chain(warnings).flat_map(move |text| text::output(&text, 0, width)))
}
