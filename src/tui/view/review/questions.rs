//! Words what the user is asked before a review is approved or a comment is deleted.

use pcc_core::{Oid, units};

use crate::tui::review::Reviewing;
use crate::tui::review::comments::describe_place;
use crate::tui::review::keys::Question;
use crate::tui::review::page::ReviewPage;

#[derive(Default)]
pub struct Wording {
    pub title: String,
    pub text: String,
}

pub fn word(question: &Question, reviewing: &Reviewing) -> Wording {
    match (question, &reviewing.open) {
        (Question::Quit, _) => {
            let describe = |(name, count)| {
                format!(
                    "The review of {name} has {}.\n",
                    units::count_noun(count, "unsent comment")
                )
            };
            Wording {
                title: "Quit, and lose your comments?".to_owned(),
                text: reviewing.unsent().into_iter().map(describe).collect(),
            }
        }
        (Question::DiscardEdit(_, input), _) => {
            Wording { title: "Discard what you typed?".to_owned(), text: input.value().to_owned() }
        }
        (Question::DeleteComment(place), Some(page)) => Wording {
            title: format!("Delete your comment on {}?", describe_place(place.as_ref())),
            text: page.comments.at(place.as_ref()).unwrap_or_default().to_owned(),
        },
        (Question::Approve, Some(page)) => word_approval(page),
        (_, None) => Wording::default(),
    }
}

fn word_approval(page: &ReviewPage) -> Wording {
    let commit = page.review.commit.as_ref().map(Oid::short).unwrap_or_default();
    let mut text =
        "The approval holds for the change on this page, and not for later edits.".to_owned();
    if page.review.check.as_ref().is_some_and(|check| !check.passed) {
        text += "\nwarning: its check has failed";
    }
    if !page.comments.is_empty() {
        let comments = units::count_noun(page.comments.len(), "unsent comment");
        text += &format!("\nwarning: this deletes your {comments}");
    }
    Wording { title: format!("Approve {} at {commit}?", page.name), text }
}
