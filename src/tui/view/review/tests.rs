//! What becomes of the comments on a review. The snapshots of its page are with those of the other screens.

use pcc_workflow::action::Action;
use pcc_workflow::review::{Comment, Comments};

use crate::tui::command::Command;
use crate::tui::keys::Effect;
use crate::tui::state::JobProgress;
use crate::tui::updates::Update;
use crate::tui::view::tests::{WORDS, busy_day, commit, drawn, give_a_review, press};

#[test]
fn a_comment_follows_its_line_to_a_new_commit_or_else_quotes_it() {
    let state = &mut busy_day(WORDS);
    give_a_review(state, WORDS, "1", "+moved\n+rewritten\n+}\n");
    press(state, "GcThird\rkcSecond\rkcFirst\r");
    give_a_review(state, WORDS, "2", "+}\n+}\n+other\n+moved\n");

    let effects = press(state, "s");
    let [Effect::Start(_, Command::Perform(Action::RequestChanges { comments, seen, .. }))] =
        &effects[..]
    else {
        panic!("nothing was sent")
    };
    let Comments::Placed(comments) = comments else { panic!("the comments have no places") };
    let [Comment { place: None, text: on_the_whole }, Comment { place: Some(place), text }] =
        &comments[..]
    else {
        panic!("{comments:?}")
    };
    assert_eq!(*seen, commit("2"));
    assert_eq!(text, "First");
    assert_eq!(place.line.as_ref().unwrap().number, 10);
    assert_eq!(
        on_the_whole,
        "On a.rs:8 of an earlier commit, which read:\n> rewritten\nSecond\n\n\
         On a.rs:9 of an earlier commit, which read:\n> }\nThird"
    );
}

#[test]
fn comments_that_are_on_their_way_are_sent_once_and_hold_up_quitting() {
    let state = &mut busy_day(WORDS);
    give_a_review(state, WORDS, "1", "+new\n");
    assert!(matches!(press(state, "GcWhy?\rss")[..], [Effect::Start(..)]));
    assert!(press(state, "qqn").is_empty());
    state.apply(Update::Job(0, JobProgress { has_succeeded: Some(true), ..Default::default() }));
    assert!(matches!(press(state, "q")[..], [Effect::Quit]));
}

#[test]
fn the_cursor_goes_to_a_comment_on_a_file_whose_name_is_out_of_sight() {
    let state = &mut busy_day(WORDS);
    give_a_review(state, WORDS, "1", &("+line\n".repeat(50) + "@@ -90 +90 @@\n+last\n"));
    press(state, "G");
    drawn(state, 80, 24);
    press(state, "kcSplit it\r");
    let screen = drawn(state, 80, 24).to_string();
    assert!(screen.contains("▸ you ┃ Split it"), "{screen}");
}
