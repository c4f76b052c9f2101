//! Edits the text of a dialog.

use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};
use tui_input::Input;
use tui_input::backend::crossterm::EventHandler;

/// What a key has done in a dialog.
pub enum Typed {
    Submitted,
    Closed,
    Edited,
}

pub fn edit(input: &mut Input, key: &KeyEvent) -> Typed {
    match (key.code, key.modifiers) {
        (KeyCode::Esc, _) | (KeyCode::Char('c'), KeyModifiers::CONTROL) => return Typed::Closed,
        (KeyCode::Enter, KeyModifiers::ALT) | (KeyCode::Char('j'), KeyModifiers::CONTROL) => {
            insert_at_cursor(input, "\n")
        }
        (KeyCode::Enter, _) => return Typed::Submitted,
        _ => {
            input.handle_event(&Event::Key(*key));
        }
    }
    Typed::Edited
}

pub fn insert_at_cursor(input: &mut Input, text: &str) {
    let letters = input.value().chars();
    let cursor = input.cursor();
    let value =
        letters.clone().take(cursor).chain(text.chars()).chain(letters.skip(cursor)).collect();
    *input = Input::new(value).with_cursor(cursor + text.chars().count());
}
