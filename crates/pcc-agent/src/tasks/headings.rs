//! Decides what the words of a heading in a task file say about the lines below it.

use super::entry::DONE_WORDS;
use crate::markdown::{self, Checkbox, Strikethrough};

/// The words that show a heading to be about open work, although it has a word such as "done".
const NOT_YET_WORDS: [&str; 12] = [
    "almost",
    "be",
    "before",
    "definition",
    "get",
    "half",
    "nearly",
    "not",
    "once",
    "partly",
    "until",
    "when",
];
/// The headings of a whole list, beside which a tick is an ornament.
const LIST_TITLES: [&str; 5] = ["backlog", "checklist", "tasks", "to do", "todo"];
/// The verbs with which tasks usually begin.
const VERBS: [&str; 16] = [
    "add",
    "change",
    "create",
    "delete",
    "fix",
    "implement",
    "improve",
    "make",
    "migrate",
    "move",
    "refactor",
    "remove",
    "rename",
    "replace",
    "update",
    "write",
];

/// Whether a heading says that what is below it has been done.
pub enum DoneHeading {
    Surely,
    /// A heading such as "Completed orders", which may also name a feature. An open checkbox below it decides.
    Perhaps,
    No,
}

fn lowercase_words(title: &str) -> Vec<String> {
    let words = title.split(|letter: char| !letter.is_alphabetic() && letter != '\'');
    words.filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
}

pub fn says_done(title: &str) -> DoneHeading {
    let words = lowercase_words(title);
    let whole = words.join(" ");
    let has_any = |list: &[&str]| words.iter().any(|word| list.contains(&word.as_str()));
    let is_ticked = markdown::split_checkbox(title)
        .is_some_and(|(state, _)| state == Checkbox::Ticked)
        || title.split_whitespace().last().is_some_and(markdown::is_a_tick);
    if DONE_WORDS.contains(&whole.as_str()) || markdown::strikethrough(title) != Strikethrough::None
    {
        DoneHeading::Surely
    } else if (has_any(&DONE_WORDS) && !has_any(&NOT_YET_WORDS))
        || (is_ticked && !LIST_TITLES.contains(&whole.as_str()))
    {
        DoneHeading::Perhaps
    } else {
        DoneHeading::No
    }
}

/// Whether a heading reads as an instruction, such as "Fix the login".
pub fn is_an_instruction(title: &str) -> bool {
    matches!(&lowercase_words(title)[..], [verb, _, _, ..] if VERBS.contains(&verb.as_str()))
}
