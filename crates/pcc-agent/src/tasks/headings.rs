//! What the words of a heading in a task file say about the lines below it.

use super::entry::DONE_WORDS;
use crate::markdown::{self, Checkbox, Strike};

/// With one of these, a heading that has a word such as "done" is about open work.
const NOT_YET: [&str; 12] = [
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
pub enum Done {
    Surely,
    /// Such as "Completed orders", which may also name a feature. An open checkbox below it decides.
    Perhaps,
    No,
}

fn words(title: &str) -> Vec<String> {
    let words =
        title.split(|it: char| !it.is_alphabetic() && it != '\'').filter(|it| !it.is_empty());
    words.map(str::to_lowercase).collect()
}

pub fn done(title: &str) -> Done {
    let words = words(title);
    let whole = words.join(" ");
    let has_any = |list: &[&str]| words.iter().any(|word| list.contains(&word.as_str()));
    let is_ticked = markdown::checkbox(title).is_some_and(|(state, _)| state == Checkbox::Ticked)
        || title.split_whitespace().last().is_some_and(markdown::is_a_tick);
    if DONE_WORDS.contains(&whole.as_str()) || markdown::strike(title) != Strike::None {
        Done::Surely
    } else if has_any(&DONE_WORDS) && !has_any(&NOT_YET)
        || is_ticked && !LIST_TITLES.contains(&whole.as_str())
    {
        Done::Perhaps
    } else {
        Done::No
    }
}

/// Whether a heading reads as an instruction, such as "Fix the login".
pub fn is_an_order(title: &str) -> bool {
    matches!(&words(title)[..], [verb, _, _, ..] if VERBS.contains(&verb.as_str()))
}
