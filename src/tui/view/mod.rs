//! Draws the state. It does no I/O.

mod bars;
mod details;
mod dialog;
pub mod diff;
mod log;
pub mod matrix;
mod panes;
mod sessions;
mod tasks;
#[cfg(test)]
mod tests;
mod text;

use pcc_core::error::Error;
use pcc_core::{terminal, units};
use ratatui::Frame;
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout};
use ratatui::style::Color;
use ratatui::text::Line;
use ratatui::widgets::{Paragraph, Wrap};

use super::state::{Pane, State};

const MIN_WIDTH: u16 = 40;
const MIN_HEIGHT: u16 = 10;

pub fn draw(frame: &mut Frame, state: &mut State) {
    let area = frame.area();
    if area.width < MIN_WIDTH || area.height < MIN_HEIGHT {
        let text =
            format!("The dashboard needs {MIN_WIDTH} columns and {MIN_HEIGHT} rows. q quits.");
        return frame.render_widget(Paragraph::new(text).wrap(Wrap { trim: true }), area);
    }
    let listed = state.sessions().len() + state.tasks_without_a_session().count();
    let rows = if state.is_zoomed { 0 } else { listed.max(1) + 1 };
    let list_height = rows.min(usize::from(area.height - 3) / 2) as u16;
    let [title, list, tabs, pane, status, help] = Layout::vertical([
        Constraint::Length(1),
        Constraint::Length(list_height),
        Constraint::Length(1),
        Constraint::Fill(1),
        Constraint::Length(1),
        Constraint::Length(1),
    ])
    .areas(area);
    sessions::draw(frame, list, state);
    panes::draw(frame, pane, state);
    frame
        .render_widget(bars::title(state, list_height.saturating_sub(1).into(), area.width), title);
    frame.render_widget(bars::tabs(state, area.width), tabs);
    frame.render_widget(bars::status(state, area.width), status);
    frame.render_widget(bars::help(state, area.width), help);
    if let Some(open) = &state.dialog {
        dialog::draw(frame, title.union(status), open);
    }
}

/// Returns all text on the screen that changes with time alone, so that the caller can tell when to draw again.
pub fn ages(state: &State) -> Vec<String> {
    let mut times: Vec<_> =
        state.sessions().iter().filter_map(|session| session.row.created_at).collect();
    if state.pane == Pane::Messages
        && let Some(overview) = &state.overview
    {
        times.extend(overview.messages.iter().map(|message| message.item.at));
    }
    if state.pane == Pane::Details
        && let Some(session) = state.selected_session()
    {
        times.extend(session.row.last_activity);
    }
    times.into_iter().map(|time| units::format_age(time, state.clock.now())).collect()
}

/// Renders an error in place of a page.
pub fn failure(error: &Error) -> Vec<Line<'static>> {
    let message = format!("error: {}", error.message);
    let hint = text::line(text::ACCENT, format!("hint: {}", error.next_step()));
    message.lines().map(|line| text::line(text::BAD, line)).chain([hint]).collect()
}

/// Replaces control characters in a finished frame, so that even text that was not cleaned cannot command the terminal.
pub fn make_safe(buffer: &mut Buffer, has_colour: bool) {
    for cell in &mut buffer.content {
        if cell.symbol().contains(terminal::is_unsafe) {
            cell.set_char(char::REPLACEMENT_CHARACTER);
        }
        if !has_colour {
            cell.set_fg(Color::Reset).set_bg(Color::Reset);
        }
    }
}
