//! Draws the dialog box: the help, a text input, a question or a refusal.

use ratatui::Frame;
use ratatui::layout::{Constraint, Position, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Clear, Padding, Paragraph};
use tui_input::Input;

use super::review::questions::{self, Wording};
use super::text::{self, ACCENT, BAD, CAUTION, DIM, PLAIN, clip, hanging, line, span};
use crate::tui::command::{InputKind, action_label};
use crate::tui::review::comments::describe_place;
use crate::tui::state::{Dialog, State};

const MAX_WIDTH: u16 = 100;
const INPUT_ROWS: usize = 3;

const HELP: [(&str, &str); 20] = [
    ("↑ ↓  k j", "choose a session or a task; when zoomed, scroll"),
    ("1-7  Tab", "choose a pane"),
    ("Enter", "give the pane the whole screen, or go back"),
    ("PgUp PgDn", "scroll the pane; also b, Space, Home, End, ← and →"),
    ("n", "start a new task in a sandbox"),
    ("f", "follow up: write to its agent, or resume one that ended"),
    ("m  i", "send its agent a message; i interrupts the agent for it"),
    ("a", "answer its agent's question"),
    ("v", "review its work, to approve it or comment on it"),
    ("w", "review the riskiest work that waits"),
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

const REVIEW_HELP: [(&str, &str); 12] = [
    ("↑ ↓  k j", "move the cursor"),
    ("PgUp PgDn", "scroll; also b, Space, Home and End"),
    ("Tab", "go to the next section or file; Shift-Tab goes back"),
    ("c", "write or edit a comment on the cursor's line or file"),
    ("C", "write or edit a comment on the work as a whole"),
    ("d", "delete the comment at the cursor"),
    ("s", "send all comments to the agent, as a request for changes"),
    ("A", "approve the change that is shown"),
    ("a", "answer the agent's question"),
    ("v", "show the work as it is now, keeping your comments"),
    ("w", "review the next work that waits, riskiest first"),
    ("Esc  q", "go back to the list, keeping your comments"),
];

pub fn draw(frame: &mut Frame, area: Rect, dialog: &Dialog, state: &State) {
    let outer_width = area.width.min(MAX_WIDTH);
    let width = outer_width - 4;
    let room = usize::from(area.height - 2);
    let mut cursor = None;
    // What the text replies to stands above it, as far as there is room.
    let mut input_lines = |input: &Input, mut context: Vec<Line<'static>>| {
        let context_room = room.saturating_sub(INPUT_ROWS);
        if context.len() > context_room {
            context.truncate(context_room - 1);
            context.push(line(DIM, "…"));
        }
        let input_room = room - context.len();
        let (mut lines, (column, row)) = wrap_input(input, width.into());
        let first = (row + 1).saturating_sub(input_room);
        lines.resize(lines.len().max(INPUT_ROWS), Line::default());
        cursor = Some((column as u16, (context.len() + row - first) as u16));
        context.extend(lines.into_iter().skip(first).take(input_room));
        context
    };
    let entry = |(keys, what): (&str, &str)| {
        Line::from(vec![span(ACCENT, format!("{keys:11}")), span(PLAIN, what)])
    };
    let (style, title, mut lines) = match dialog {
        Dialog::Help => (ACCENT, "Keys".to_owned(), HELP.map(entry).into()),
        Dialog::ReviewHelp => {
            (ACCENT, "Keys of a review".to_owned(), REVIEW_HELP.map(entry).into())
        }
        Dialog::Input(kind, input) => {
            let question = match kind {
                InputKind::Answer(name) => state.question_of(name),
                _ => None,
            };
            let context = question.map(|text| hanging(Vec::new(), CAUTION, text, width));
            (ACCENT, kind.title(), input_lines(input, context.unwrap_or_default()))
        }
        Dialog::Comment(place, input) => {
            let commented = place.as_ref().and_then(|place| place.line.as_ref());
            let quote = commented.map(|commented| {
                clip(line(DIM, format!("> {}", commented.code.trim())), width.into())
            });
            let title = format!("Comment on {}", describe_place(place.as_ref()));
            (ACCENT, title, input_lines(input, quote.into_iter().collect()))
        }
        Dialog::Question(question) => {
            let Wording { title, text } = questions::word(question, &state.reviewing);
            (CAUTION, title, text::output(&text, 0, width))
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
