//! Applies each key to the state, and returns what the main loop must do for it. It does no I/O.

use crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};
use pcc_core::terminal;
use pcc_repo::views::overview::SessionOverview;
use pcc_repo::views::phase::Phase;
use pcc_workflow::action::Action;
use tui_input::Input;
use tui_input::backend::crossterm::EventHandler;

use super::command::{Command, InputKind};
use super::shell::ShellTarget;
use super::state::{Dialog, Job, JobProgress, Pane, State};

/// How many columns one key scrolls sideways.
const SIDEWAYS_STEP: u16 = 16;

/// What a key asks for beyond a change of the state.
pub enum Effect {
    Quit,
    Suspend,
    Refresh,
    /// Starts a dry run for the dialog with this number.
    Preview(usize, Action),
    /// Starts a command as the job at this index.
    Start(usize, Command),
    Shell(ShellTarget),
}

pub fn handle(state: &mut State, event: &Event) -> Option<Effect> {
    let key = match event {
        Event::Key(key) if key.kind != KeyEventKind::Release => key,
        // Anywhere else, pasted text must not act as keys.
        Event::Paste(text) => {
            if let Some(Dialog::Input(_, input)) = &mut state.dialog {
                insert_at_cursor(input, &terminal::sanitize_text(text));
            }
            return None;
        }
        _ => return None,
    };
    state.notice = None;
    if state.last_job.is_some_and(|index| state.jobs[index].progress.has_succeeded == Some(true)) {
        state.last_job = None;
    }

    let has_control = key.modifiers.contains(KeyModifiers::CONTROL);
    let is_plain = key.modifiers.difference(KeyModifiers::SHIFT).is_empty();
    match (key.code, &state.dialog) {
        (KeyCode::Char('z'), _) if has_control => return Some(Effect::Suspend),
        (KeyCode::Char('l'), _) if has_control => return Some(Effect::Refresh),
        (KeyCode::Char('c'), None) if has_control => return Some(Effect::Quit),
        _ => {}
    }
    match state.dialog.take() {
        Some(Dialog::Input(kind, input)) => handle_input_key(state, kind, input, key),
        Some(Dialog::Confirm { number, action, preview })
            if is_plain && key.code == KeyCode::Char('y') =>
        {
            if preview.is_some() {
                return start_job(state, Command::Perform(action));
            }
            state.dialog = Some(Dialog::Confirm { number, action, preview });
            None
        }
        Some(_) => None,
        None if is_plain => handle_main_key(state, key.code),
        None => None,
    }
}

fn insert_at_cursor(input: &mut Input, text: &str) {
    let letters = input.value().chars();
    let cursor = input.cursor();
    let value =
        letters.clone().take(cursor).chain(text.chars()).chain(letters.skip(cursor)).collect();
    *input = Input::new(value).with_cursor(cursor + text.chars().count());
}

fn handle_input_key(
    state: &mut State,
    kind: InputKind,
    mut input: Input,
    key: &KeyEvent,
) -> Option<Effect> {
    match (key.code, key.modifiers) {
        (KeyCode::Esc, _) | (KeyCode::Char('c'), KeyModifiers::CONTROL) => {
            if !input.value().is_empty() {
                state.drafts.insert(kind, input.into());
            }
            return None;
        }
        (KeyCode::Enter, KeyModifiers::ALT) | (KeyCode::Char('j'), KeyModifiers::CONTROL) => {
            insert_at_cursor(&mut input, "\n")
        }
        (KeyCode::Enter, _) if !input.value().trim().is_empty() => {
            return start_job(state, Command::Submit(kind, input.into()));
        }
        _ => {
            input.handle_event(&Event::Key(*key));
        }
    }
    state.dialog = Some(Dialog::Input(kind, input));
    None
}

fn start_job(state: &mut State, command: Command) -> Option<Effect> {
    let number = state.jobs.len();
    state.jobs.push(Job { command: command.clone(), progress: JobProgress::default() });
    state.last_job = Some(number);
    Some(Effect::Start(number, command))
}

/// Handles a key while no dialog is open.
fn handle_main_key(state: &mut State, key: KeyCode) -> Option<Effect> {
    let pane = state.pane as usize;
    let page = state.pane_height.saturating_sub(1).max(1) as isize;
    match key {
        KeyCode::Char('q') => return Some(Effect::Quit),
        KeyCode::Char('?') => state.dialog = Some(Dialog::Help),
        KeyCode::Char(digit @ '1'..='7') => state.show(Pane::ALL[digit as usize - '1' as usize]),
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
        KeyCode::Right => state.scroll.columns = state.scroll.columns.saturating_add(SIDEWAYS_STEP),
        KeyCode::Left => state.scroll.columns = state.scroll.columns.saturating_sub(SIDEWAYS_STEP),
        KeyCode::Char('n') => return open_input(state, InputKind::Task),
        KeyCode::Char('u') => return ask_to_confirm(state, Action::Undo(None)),
        KeyCode::Char(letter) => return handle_session_key(state, letter),
        _ => {}
    }
    None
}

/// Scrolls the pane. Drawing keeps the position within the pane's text.
fn scroll(state: &mut State, down: isize) {
    let is_the_log = state.pane == Pane::Log;
    if is_the_log && state.frozen_log.is_none() {
        state.frozen_log =
            state.selected_session().map(|session| state.log(&session.row.name).to_vec());
    }
    state.scroll.rows =
        state.scroll.rows.saturating_add_signed(if is_the_log { -down } else { down });
    if state.scroll.rows == 0 {
        state.frozen_log = None;
    }
}

/// Handles a key that acts on the selected session.
fn handle_session_key(state: &mut State, letter: char) -> Option<Effect> {
    let session = state.selected_session()?;
    let name = session.row.name.clone();
    match letter {
        'f' => open_input(state, follow_up_kind(session)),
        'm' => open_input(state, InputKind::Message(name)),
        's' if session.row.phase == Phase::Missing => {
            state.notice = Some(format!("The folder of {name} is gone; d removes the session"));
            None
        }
        's' => {
            let folder =
                if session.row.phase.has_a_sandbox() { None } else { Some(session.folder.clone()) };
            Some(Effect::Shell(ShellTarget { name, folder }))
        }
        'r' => ask_to_confirm(state, Action::Rebase(name)),
        'l' => ask_to_confirm(state, Action::Land(name)),
        'x' => ask_to_confirm(state, Action::Stop(name)),
        'd' => ask_to_confirm(state, Action::Remove { name, force: false }),
        _ => None,
    }
}

/// Chooses how a follow-up reaches a session: as a message, or as the prompt of another run.
fn follow_up_kind(session: &SessionOverview) -> InputKind {
    let name = session.row.name.clone();
    // No sandbox may take over the main checkout.
    if session.is_busy() || session.row.is_main {
        InputKind::Message(name)
    } else if session.run.as_ref().is_some_and(|run| run.resumable) {
        InputKind::Resume(name)
    } else {
        InputKind::TaskIn(name)
    }
}

fn open_input(state: &mut State, kind: InputKind) -> Option<Effect> {
    let draft = state.drafts.remove(&kind).unwrap_or_default();
    state.dialog = Some(Dialog::Input(kind, Input::new(draft)));
    None
}

fn ask_to_confirm(state: &mut State, action: Action) -> Option<Effect> {
    state.previews_asked += 1;
    let number = state.previews_asked;
    state.dialog = Some(Dialog::Confirm { number, action: action.clone(), preview: None });
    Some(Effect::Preview(number, action))
}
