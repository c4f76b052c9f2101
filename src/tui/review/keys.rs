//! Applies the keys of the review page, and of its dialogs, to the state. It does no I/O.

use crossterm::event::{KeyCode, KeyEvent};
use pcc_core::units;
use pcc_workflow::action::Action;
use pcc_workflow::review::{Comments, Place};
use tui_input::Input;

use super::Wanted;
use crate::tui::command::Command;
use crate::tui::input::{self, Typed};
use crate::tui::keys::{Effect, open_answer, start_job};
use crate::tui::state::{Dialog, Pane, State};

/// Something about a review that the user is asked before it is done.
pub enum Question {
    Approve,
    DeleteComment(Option<Place>),
    /// The dialog of a comment is being closed, and its text has changed.
    DiscardEdit(Option<Place>, Input),
    /// The dashboard is to quit while there are unsent comments.
    Quit,
}

pub fn open(state: &mut State, wanted: Wanted) -> Option<Effect> {
    state.reviewing.is_loading = true;
    Some(Effect::LoadReview(wanted))
}

/// Handles a key while a review is open and no dialog is.
pub fn handle_page_key(state: &mut State, key: KeyCode) -> Option<Effect> {
    let page = state.reviewing.open.as_mut()?;
    let name = page.name.clone();
    let screenful = page.height.saturating_sub(1).max(1) as isize;
    match key {
        KeyCode::Down | KeyCode::Char('j') => page.move_cursor(1),
        KeyCode::Up | KeyCode::Char('k') => page.move_cursor(-1),
        KeyCode::PageDown | KeyCode::Char(' ') => page.scroll(screenful),
        KeyCode::PageUp | KeyCode::Char('b') => page.scroll(-screenful),
        KeyCode::End | KeyCode::Char('G') => page.move_cursor(isize::MAX),
        KeyCode::Home | KeyCode::Char('g') => page.move_cursor(isize::MIN),
        KeyCode::Tab => page.jump_to_next_heading(),
        KeyCode::BackTab => page.jump_to_previous_heading(),
        KeyCode::Char('c' | 'C' | 'd' | 's' | 'A') if page.is_deciding => {
            state.notice = Some(format!("Your decision on {name} is still on its way"));
        }
        KeyCode::Char('c') => {
            let place = page.place_at_cursor().cloned();
            edit_comment(state, place);
        }
        KeyCode::Char('C') => edit_comment(state, None),
        KeyCode::Char('d') if page.comments.at(page.place_at_cursor()).is_none() => {
            state.notice = Some("There is no comment here to delete".to_owned());
        }
        KeyCode::Char('d') => {
            let question = Question::DeleteComment(page.place_at_cursor().cloned());
            state.dialog = Some(Dialog::Question(question));
        }
        KeyCode::Char('s') if page.comments.is_empty() => {
            state.notice = Some("There is no comment to send; c writes one".to_owned());
        }
        KeyCode::Char('s') => {
            let seen = page.review.commit.clone()?;
            let comments = Comments::Placed(page.comments.to_vec());
            page.is_deciding = true;
            let action = Action::RequestChanges { name, comments, seen };
            return start_job(state, Command::Perform(action));
        }
        KeyCode::Char('A') if page.review.commit.is_some() => {
            state.dialog = Some(Dialog::Question(Question::Approve));
        }
        KeyCode::Char('a') => open_answer(state, &name),
        KeyCode::Char('v') => return open(state, Wanted::Named(name)),
        KeyCode::Char('w') => return open(state, state.reviewing.next()),
        KeyCode::Char('?') => state.dialog = Some(Dialog::ReviewHelp),
        KeyCode::Char('6') => {
            state.reviewing.close();
            state.show(Pane::Results);
        }
        KeyCode::Esc | KeyCode::Char('q') => {
            if !page.comments.is_empty() {
                let count = units::count_noun(page.comments.len(), "unsent comment");
                state.notice = Some(format!("The review of {name} keeps your {count}"));
            }
            state.reviewing.close();
        }
        _ => {}
    }
    None
}

fn edit_comment(state: &mut State, place: Option<Place>) {
    let Some(page) = &state.reviewing.open else { return };
    if page.review.commit.is_none() {
        state.notice = Some(format!("{} has landed already", page.name));
        return;
    }
    let text = page.comments.at(place.as_ref()).unwrap_or_default();
    state.dialog = Some(Dialog::Comment(place, Input::new(text.to_owned())));
}

pub fn handle_comment_key(
    state: &mut State,
    place: Option<Place>,
    mut input: Input,
    key: &KeyEvent,
) {
    let Some(page) = &mut state.reviewing.open else { return };
    match input::edit(&mut input, key) {
        Typed::Submitted => {
            if page.place_at_cursor() != place.as_ref() && !input.value().trim().is_empty() {
                state.notice = Some("Your comment on the whole stands above the diff".to_owned());
            }
            page.set_comment(place, input.value());
        }
        Typed::Closed => {
            if input.value().trim_end() != page.comments.at(place.as_ref()).unwrap_or_default() {
                state.dialog = Some(Dialog::Question(Question::DiscardEdit(place, input)));
            }
        }
        Typed::Edited => state.dialog = Some(Dialog::Comment(place, input)),
    }
}

pub fn handle_reply(state: &mut State, question: Question, is_yes: bool) -> Option<Effect> {
    match (question, is_yes) {
        (Question::Quit, true) => return Some(Effect::Quit),
        (Question::Approve, true) => {
            let page = state.reviewing.open.as_mut()?;
            let seen = page.review.commit.clone()?;
            page.is_deciding = true;
            let action = Action::Approve { name: page.name.clone(), seen };
            return start_job(state, Command::Perform(action));
        }
        (Question::DeleteComment(place), true) => {
            state.reviewing.open.as_mut()?.set_comment(place, "");
        }
        (Question::DiscardEdit(place, input), false) => {
            state.dialog = Some(Dialog::Comment(place, input));
        }
        _ => {}
    }
    None
}
