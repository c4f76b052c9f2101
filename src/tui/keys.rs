//! What each key does to the state, and what it asks of the world.

use crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};
use pcc_core::terminal;
use pcc_repo::views::overview::{Card, Phase};
use tui_input::Input;
use tui_input::backend::crossterm::EventHandler;

use super::action::{Action, Purpose};
use super::shell::Place;
use super::state::{Dialog, Job, Pane, State};

const SIDEWAYS: u16 = 16;

pub enum Effect {
    Quit,
    Suspend,
    Refresh,
    /// With the number of its dialog.
    Preview(usize, Action),
    /// With its place among the jobs.
    Start(usize, Action),
    Shell(Place),
}

pub fn handle(state: &mut State, event: &Event) -> Option<Effect> {
    let key = match event {
        Event::Key(key) if key.kind != KeyEventKind::Release => key,
        // Anywhere else, pasted text must not act as keys.
        Event::Paste(text) => {
            if let Some(Dialog::Write(_, input)) = &mut state.dialog {
                insert(input, &terminal::block(text));
            }
            return None;
        }
        _ => return None,
    };
    state.notice = None;
    state.last_job.take_if(|at| state.jobs[*at].has_succeeded == Some(true));
    let has_control = key.modifiers.contains(KeyModifiers::CONTROL);
    let is_plain = key.modifiers.difference(KeyModifiers::SHIFT).is_empty();
    match (key.code, &state.dialog) {
        (KeyCode::Char('z'), _) if has_control => return Some(Effect::Suspend),
        (KeyCode::Char('l'), _) if has_control => return Some(Effect::Refresh),
        (KeyCode::Char('c'), None) if has_control => return Some(Effect::Quit),
        _ => {}
    }
    match state.dialog.take() {
        Some(Dialog::Write(purpose, input)) => write(state, purpose, input, key),
        Some(Dialog::Confirm { number, action, preview })
            if is_plain && key.code == KeyCode::Char('y') =>
        {
            if preview.is_some() {
                return start(state, action);
            }
            state.dialog = Some(Dialog::Confirm { number, action, preview });
            None
        }
        Some(_) => None,
        None if is_plain => browse(state, key.code),
        None => None,
    }
}

fn insert(input: &mut Input, text: &str) {
    let letters = input.value().chars();
    let at = input.cursor();
    let value = letters.clone().take(at).chain(text.chars()).chain(letters.skip(at)).collect();
    *input = Input::new(value).with_cursor(at + text.chars().count());
}

fn write(state: &mut State, purpose: Purpose, mut input: Input, key: &KeyEvent) -> Option<Effect> {
    match (key.code, key.modifiers) {
        (KeyCode::Esc, _) | (KeyCode::Char('c'), KeyModifiers::CONTROL) => {
            if !input.value().is_empty() {
                state.drafts.insert(purpose, input.into());
            }
            return None;
        }
        (KeyCode::Enter, KeyModifiers::ALT) | (KeyCode::Char('j'), KeyModifiers::CONTROL) => {
            insert(&mut input, "\n")
        }
        (KeyCode::Enter, _) if !input.value().trim().is_empty() => {
            return start(state, Action::Write(purpose, input.into()));
        }
        _ => drop(input.handle_event(&Event::Key(*key))),
    }
    state.dialog = Some(Dialog::Write(purpose, input));
    None
}

fn start(state: &mut State, action: Action) -> Option<Effect> {
    let number = state.jobs.len();
    state.jobs.push(Job { action: action.clone(), output: String::new(), has_succeeded: None });
    state.last_job = Some(number);
    Some(Effect::Start(number, action))
}

fn browse(state: &mut State, key: KeyCode) -> Option<Effect> {
    let pane = state.pane as usize;
    let page = state.pane_height.saturating_sub(1).max(1) as isize;
    match key {
        KeyCode::Char('q') => return Some(Effect::Quit),
        KeyCode::Char('?') => state.dialog = Some(Dialog::Help),
        KeyCode::Char(digit @ '1'..='6') => state.show(Pane::ALL[digit as usize - '1' as usize]),
        KeyCode::Tab => state.show(Pane::ALL[(pane + 1) % Pane::ALL.len()]),
        KeyCode::BackTab => state.show(Pane::ALL[(pane + Pane::ALL.len() - 1) % Pane::ALL.len()]),
        KeyCode::Enter => state.is_zoomed = !state.is_zoomed,
        KeyCode::Esc => state.is_zoomed = false,
        KeyCode::Down | KeyCode::Char('j') if state.is_zoomed => scroll(state, 1),
        KeyCode::Up | KeyCode::Char('k') if state.is_zoomed => scroll(state, -1),
        KeyCode::Down | KeyCode::Char('j') => state.select(state.selected + 1),
        KeyCode::Up | KeyCode::Char('k') => state.select(state.selected.saturating_sub(1)),
        KeyCode::PageDown | KeyCode::Char(' ') => scroll(state, page),
        KeyCode::PageUp | KeyCode::Char('b') => scroll(state, -page),
        KeyCode::End | KeyCode::Char('G') => scroll(state, i32::MAX as isize),
        KeyCode::Home | KeyCode::Char('g') => scroll(state, -(i32::MAX as isize)),
        KeyCode::Right => state.scroll.columns = state.scroll.columns.saturating_add(SIDEWAYS),
        KeyCode::Left => state.scroll.columns = state.scroll.columns.saturating_sub(SIDEWAYS),
        KeyCode::Char('n') => return open(state, Purpose::Task),
        KeyCode::Char('u') => return ask(state, Action::Undo(None)),
        KeyCode::Char(letter) => return act(state, letter),
        _ => {}
    }
    None
}

/// Drawing keeps it within the pane's text.
fn scroll(state: &mut State, down: isize) {
    let is_the_log = state.pane == Pane::Log;
    if is_the_log && state.held_log.is_none() {
        state.held_log = state.card().map(|card| state.log(&card.row.name).to_vec());
    }
    state.scroll.rows =
        state.scroll.rows.saturating_add_signed(if is_the_log { -down } else { down });
    state.held_log.take_if(|_| state.scroll.rows == 0);
}

/// On the selected session.
fn act(state: &mut State, letter: char) -> Option<Effect> {
    let card = state.card()?;
    let name = card.row.name.clone();
    match letter {
        'f' => open(state, follow_up(card)),
        'm' => open(state, Purpose::Message(name)),
        's' if card.phase == Phase::Missing => {
            state.notice = Some(format!("The folder of {name} is gone; d removes the session"));
            None
        }
        's' => {
            let folder = (!card.phase.has_a_sandbox()).then(|| card.folder.clone());
            Some(Effect::Shell(Place { name, folder }))
        }
        'r' => ask(state, Action::Rebase(name)),
        'l' => ask(state, Action::Land(name)),
        'x' => ask(state, Action::Kill(name)),
        'd' => ask(state, Action::Remove { name, force: false }),
        _ => None,
    }
}

fn follow_up(card: &Card) -> Purpose {
    let name = card.row.name.clone();
    // No sandbox may take over the main checkout.
    if card.is_busy() || card.row.is_main {
        Purpose::Message(name)
    } else if card.run.as_ref().is_some_and(|run| run.resumable) {
        Purpose::Resume(name)
    } else {
        Purpose::TaskIn(name)
    }
}

fn open(state: &mut State, purpose: Purpose) -> Option<Effect> {
    let draft = state.drafts.remove(&purpose).unwrap_or_default();
    state.dialog = Some(Dialog::Write(purpose, Input::new(draft)));
    None
}

fn ask(state: &mut State, action: Action) -> Option<Effect> {
    state.previews_asked += 1;
    let number = state.previews_asked;
    state.dialog = Some(Dialog::Confirm { number, action: action.clone(), preview: None });
    Some(Effect::Preview(number, action))
}
