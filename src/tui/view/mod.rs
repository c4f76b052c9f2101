//! Draws the state. Does no I/O.

mod bars;
mod details;
mod dialog;
pub mod diff;
mod log;
pub mod matrix;
mod panes;
mod sessions;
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
    let rows = if state.is_zoomed { 0 } else { state.cards().len().max(1) + 1 };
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

/// All on the screen that changes with time alone.
pub fn ages(state: &State) -> Vec<String> {
    let letters = state.overview.iter().flat_map(|it| &it.letters);
    let sent = letters.filter(|_| state.pane == Pane::Messages).map(|it| it.item.at);
    let active =
        state.card().filter(|_| state.pane == Pane::Details).and_then(|it| it.row.last_activity);
    let made = state.cards().iter().filter_map(|it| it.row.created_at);
    made.chain(sent).chain(active).map(units::age).collect()
}

pub fn failure(error: &Error) -> Vec<Line<'static>> {
    let message = format!("error: {}", error.message);
    let hint = text::line(text::ACCENT, format!("hint: {}", error.next_step()));
    message.lines().map(|it| text::line(text::BAD, it)).chain([hint]).collect()
}

/// The last step before the terminal, so that text that missed its cleaning still cannot command it.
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
