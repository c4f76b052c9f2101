//! Applies each key to the state, and returns what the main loop must do for it. It does no I/O.

use crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};
use pcc_core::{SessionName, terminal};
use pcc_repo::views::overview::SessionOverview;
use pcc_repo::views::phase::Phase;
use pcc_workflow::action::Action;
use tui_input::Input;

use super::command::{Command, InputKind};
use super::input::{self, Typed};
use super::review::Wanted;
use super::review::keys::{self as review_keys, Question};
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
    LoadReview(Wanted),
    Shell(ShellTarget),
}

pub fn handle(state: &mut State, event: &Event) -> Option<Effect> {
    let key = match event {
        Event::Key(key) if key.kind != KeyEventKind::Release => key,
        // Anywhere else, pasted text must not act as keys.
        Event::Paste(text) => {
            if let Some(Dialog::Input(_, input) | Dialog::Comment(_, input)) = &mut state.dialog {
                input::insert_at_cursor(input, &terminal::sanitize_text(text));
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
        (KeyCode::Char('c'), None) if has_control => return quit(state),
        // The key was not meant for the page that is about to appear.
        (_, None) if state.reviewing.is_loading => return None,
        _ => {}
    }
    match state.dialog.take() {
        Some(Dialog::Input(kind, input)) => handle_input_key(state, kind, input, key),
        Some(Dialog::Comment(place, input)) => {
            review_keys::handle_comment_key(state, place, input, key);
            None
        }
        Some(Dialog::Question(question)) => {
            review_keys::handle_reply(state, question, is_plain && key.code == KeyCode::Char('y'))
        }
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
        None if is_plain && state.reviewing.open.is_some() => {
            review_keys::handle_page_key(state, key.code)
        }
        None if is_plain => handle_main_key(state, key.code),
        None => None,
    }
}

fn quit(state: &mut State) -> Option<Effect> {
    if state.reviewing.unsent().is_empty() {
        return Some(Effect::Quit);
    }
    state.dialog = Some(Dialog::Question(Question::Quit));
    None
}

fn handle_input_key(
    state: &mut State,
    kind: InputKind,
    mut input: Input,
    key: &KeyEvent,
) -> Option<Effect> {
    match input::edit(&mut input, key) {
        Typed::Closed => {
            if !input.value().is_empty() {
                state.drafts.insert(kind, input.into());
            }
            return None;
        }
        Typed::Submitted if !input.value().trim().is_empty() => {
            return start_job(state, Command::Submit(kind, input.into()));
        }
        Typed::Submitted | Typed::Edited => {}
    }
    state.dialog = Some(Dialog::Input(kind, input));
    None
}

pub fn start_job(state: &mut State, command: Command) -> Option<Effect> {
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
        KeyCode::Char('q') => return quit(state),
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
        KeyCode::Char('w') => return review_keys::open(state, state.reviewing.next()),
        KeyCode::Char(letter) => return handle_selection_key(state, letter),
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

/// Handles a key that acts on the selected session, or on a task that has none.
fn handle_selection_key(state: &mut State, letter: char) -> Option<Effect> {
    let name = state.selected_name()?.clone();
    let is_a_task = state.selected_session().is_none();
    match letter {
        'v' => return review_keys::open(state, Wanted::Named(name)),
        'a' => open_answer(state, &name),
        'm' => return open_input(state, InputKind::Message(name)),
        'i' => return open_input(state, InputKind::Interruption(name)),
        'f' if is_a_task => return open_input(state, InputKind::Message(name)),
        's' | 'r' | 'l' | 'x' | 'd' if is_a_task => {
            state.notice = Some(format!("The task {name} has no session; m writes to its agent"));
        }
        _ => return handle_session_key(state, letter),
    }
    None
}

/// Opens the dialog for an answer, or says why none can be given here.
pub fn open_answer(state: &mut State, name: &SessionName) {
    if state.session_named(name).is_some_and(|session| session.asks_at_its_terminal) {
        state.notice =
            Some(format!("Answer {name} at its agent's own terminal; it cannot be done from here"));
    } else if state.question_of(name).is_some() {
        open_input(state, InputKind::Answer(name.clone()));
    } else {
        state.notice = Some(format!("{name} has no open question"));
    }
}

/// Handles a key that acts on the selected session.
fn handle_session_key(state: &mut State, letter: char) -> Option<Effect> {
    let session = state.selected_session()?;
    let name = session.row.name.clone();
    match letter {
        'f' => open_input(state, follow_up_kind(session)),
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

/// Chooses how a follow-up reaches a session: as a message, as an answer, or as the prompt of another run.
fn follow_up_kind(session: &SessionOverview) -> InputKind {
    let name = session.row.name.clone();
    // No sandbox may take over the main checkout.
    if session.is_busy() || session.row.is_main {
        InputKind::Message(name)
    } else if session.row.question.is_some() {
        InputKind::Answer(name)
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
