//! Draws the state. It does no I/O.

mod bars;
mod details;
mod dialog;
pub mod diff;
mod log;
pub mod matrix;
mod panes;
#[cfg(test)]
mod picture;
pub mod review;
mod sessions;
mod tasks;
#[cfg(test)]
mod tests;
mod text;

use pcc_core::error::Error;
use pcc_core::{terminal, units};
use ratatui::Frame;
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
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
    let [main, status, help] =
        Layout::vertical([Constraint::Fill(1), Constraint::Length(1), Constraint::Length(1)])
            .areas(area);
    if let Some(page) = &mut state.reviewing.open {
        let [title, position, text] =
            Layout::vertical([Constraint::Length(1), Constraint::Length(1), Constraint::Fill(1)])
                .areas(main);
        review::draw(frame, text, page);
        frame.render_widget(review::title(page, area.width), title);
        frame.render_widget(review::position(page, area.width), position);
    } else {
        draw_list_and_pane(frame, main, state);
    }
    frame.render_widget(bars::status(state, area.width), status);
    frame.render_widget(bars::help(state, area.width), help);
    if let Some(open) = &state.dialog {
        dialog::draw(frame, main.union(status), open, state);
    }
}

fn draw_list_and_pane(frame: &mut Frame, area: Rect, state: &mut State) {
    let rows = if state.is_zoomed { 0 } else { state.listed_names().len().max(1) + 1 };
    let list_height = rows.min(usize::from(area.height - 1) / 2) as u16;
    let [title, list, tabs, pane] = Layout::vertical([
        Constraint::Length(1),
        Constraint::Length(list_height),
        Constraint::Length(1),
        Constraint::Fill(1),
    ])
    .areas(area);
    sessions::draw(frame, list, state);
    panes::draw(frame, pane, state);
    frame
        .render_widget(bars::title(state, list_height.saturating_sub(1).into(), area.width), title);
    frame.render_widget(bars::tabs(state, area.width), tabs);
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
