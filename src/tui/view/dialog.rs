//! Draws the dialog box: the help, a text input, a confirmation or a refusal.

use ratatui::Frame;
use ratatui::layout::{Constraint, Position, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Clear, Padding, Paragraph};
use tui_input::Input;

use super::text::{self, ACCENT, BAD, CAUTION, DIM, PLAIN, clip, line, span};
use crate::tui::command::action_label;
use crate::tui::state::Dialog;

const MAX_WIDTH: u16 = 100;
const INPUT_ROWS: usize = 3;

const HELP: [(&str, &str); 17] = [
    ("↑ ↓  k j", "choose a session; when zoomed, scroll"),
    ("1-7  Tab", "choose a pane"),
    ("Enter", "give the pane the whole screen, or go back"),
    ("PgUp PgDn", "scroll the pane; also b, Space, Home, End, ← and →"),
    ("n", "start a new task in a sandbox"),
    ("f", "follow up: write to its agent, or resume one that ended"),
    ("m", "leave it a message"),
    ("s", "open a shell in its sandbox, or else in its worktree"),
    ("r", "rebase it onto its target"),
    ("l", "land it on its target"),
    ("x", "stop its agent or its run, keeping the work"),
    ("d", "remove it, which deletes its worktree and branch"),
    ("u", "undo the last removal, rebase or landing"),
    ("Ctrl-L", "refresh now, and redraw"),
    ("Ctrl-Z", "suspend"),
    ("?", "show this"),
    ("q", "quit; agents and actions go on"),
];

pub fn draw(frame: &mut Frame, area: Rect, dialog: &Dialog) {
    let outer_width = area.width.min(MAX_WIDTH);
    let width = outer_width - 4;
    let room = usize::from(area.height - 2);
    let mut cursor = None;
    let (style, title, mut lines) = match dialog {
        Dialog::Help => {
            let entry = |(keys, what)| {
                Line::from(vec![span(ACCENT, format!("{keys:11}")), span(PLAIN, what)])
            };
            (ACCENT, "Keys".to_owned(), HELP.map(entry).into())
        }
        Dialog::Input(kind, input) => {
            let (mut lines, (column, row)) = wrap_input(input, width.into());
            let first = (row + 1).saturating_sub(room);
            lines.resize(lines.len().max(INPUT_ROWS), Line::default());
            cursor = Some((column as u16, (row - first) as u16));
            (ACCENT, kind.title(), lines.into_iter().skip(first).take(room).collect())
        }
        Dialog::Confirm { action, preview, .. } => {
            let waiting = || vec![line(DIM, "Finding out what this would do…")];
            let lines =
                preview.as_ref().map_or_else(waiting, |preview| text::output(preview, 0, width));
            (CAUTION, format!("Run {}?", action_label(action)), lines)
        }
        Dialog::Refusal { command, text } => {
            (BAD, format!("Not run: {command}"), text::output(text, 0, width))
        }
    };
    if lines.len() > room {
        let hidden = lines.drain(room - 1..).count();
        lines.push(line(CAUTION, format!("{hidden} more lines need a taller window")));
    }
    let height = lines.len() as u16 + 2;
    // At the bottom, just above the keys that answer it, where it hides the least of the list.
    let band = Rect { y: area.bottom() - height, height, ..area };
    let place = band.centered_horizontally(Constraint::Length(outer_width));
    let block = Block::bordered()
        .border_type(BorderType::Rounded)
        .border_style(style)
        .title(clip(line(style.bold(), format!(" {title} ")), width.into()))
        .padding(Padding::horizontal(1));
    let inner = block.inner(place);
    frame.render_widget(Clear, band);
    frame.render_widget(Paragraph::new(lines).block(block), place);
    if let Some((column, row)) = cursor {
        frame.set_cursor_position(Position::new(inner.x + column, inner.y + row));
    }
}

/// Wraps the typed text. Returns its rows, and the cursor's column and row.
fn wrap_input(input: &Input, width: usize) -> (Vec<Line<'static>>, (usize, usize)) {
    let mut rows = Vec::new();
    let mut row = String::new();
    let mut column = 0;
    let mut cursor = (0, 0);
    // The space at the end is the cursor's place after the last letter.
    for (index, letter) in input.value().chars().chain([' ']).enumerate() {
        let shown = if letter == '\n' { Span::default() } else { span(PLAIN, letter.to_string()) };
        if column + shown.width() > width {
            rows.push(Line::from(std::mem::take(&mut row)));
            column = 0;
        }
        if index == input.cursor() {
            cursor = (column, rows.len());
        }
        row += &shown.content;
        column += shown.width();
        if letter == '\n' {
            rows.push(Line::from(std::mem::take(&mut row)));
            column = 0;
        }
    }
    rows.push(Line::from(row));
    (rows, cursor)
}
