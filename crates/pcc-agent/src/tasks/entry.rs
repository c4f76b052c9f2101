//! Reads one entry of a task file, which is an outermost line with the lines that are indented below it. It decides
//! whether the entry is done, and what its agent is told.

use pcc_core::error::Result;

use super::lines::{Kind, Line};
use super::marks::{self, Marks};
use crate::markdown::{self, Checkbox, Strikethrough};

const DONE_MARK_HINT: &str =
    "begin it with [x] if it is done; if it is not, remove that mark or put it in backticks";
/// Words by which people say that something is done or given up.
pub const DONE_WORDS: [&str; 8] =
    ["done", "completed", "finished", "cancelled", "canceled", "wontfix", "won't do", "archive"];

/// How GitHub and Slack spell a tick.
const TICK_CODES: [&str; 3] =
    [":white_check_mark:", ":heavy_check_mark:", ":ballot_box_with_check:"];

/// An outermost line, and the lines that belong to it.
pub struct Entry<'a> {
    pub head: &'a Line<'a>,
    pub details: &'a [Line<'a>],
}

/// What an entry says.
pub struct Content {
    pub is_done: bool,
    pub has_checkbox: bool,
    /// What the entry's agent is told. It is empty if the entry has no words.
    pub prompt: String,
    pub marks: Marks,
}

/// The state of one line, and its text without its checkbox.
struct LineStatus<'a> {
    is_done: bool,
    has_checkbox: bool,
    text: &'a str,
}

/// Decides whether a line is done, from its checkbox and from what is struck out.
fn status<'a>(line: &Line<'a>) -> Result<LineStatus<'a>> {
    let (state, text) = match markdown::split_checkbox(line.text) {
        Some((state, text)) if line.kind == Kind::Item => (Some(state), text),
        _ => (None, line.text),
    };
    let is_done = match (state, markdown::strikethrough(Marks::default().take_from(text))) {
        (Some(Checkbox::Ticked), _) | (_, Strikethrough::Whole) => true,
        (Some(Checkbox::Unknown), _) => {
            let hint = "write [ ] if it is to be done, or [x] to leave it out";
            return Err(
                line.ambiguity_error("has a checkbox that is neither empty nor ticked", hint)
            );
        }
        (_, Strikethrough::Start) => {
            let hint = "strike out the whole line as ~~text~~, or delete the struck-out words";
            return Err(line.ambiguity_error("is only partly struck out", hint));
        }
        _ => false,
    };
    Ok(LineStatus { is_done, has_checkbox: state.is_some(), text })
}

/// Whether the text has a tick or a word such as DONE, other than as its checkbox.
fn seems_done(text: &str) -> bool {
    let words: Vec<_> = marks::outside_code(text).flat_map(str::split_whitespace).collect();
    let is_done_word = |word: &str| {
        let bare = word.trim_matches(|letter: char| !letter.is_alphanumeric());
        DONE_WORDS.contains(&bare.to_lowercase().as_str())
    };
    let is_set_off = |word: &str| {
        !word.contains(char::is_lowercase) || word.starts_with(['(', '[', '@', '#', '*'])
    };
    let begins_as_done = words.first().is_some_and(|word| {
        matches!(*word, "x" | "(x)" | "(X)")
            || (is_done_word(word) && (is_set_off(word) || word.ends_with(':')))
    });

    // A date may follow the word.
    let dates = words
        .iter()
        .rev()
        .take_while(|word| word.contains('-') && !word.contains(char::is_alphabetic));
    let ends_as_done = match words[..words.len() - dates.count()] {
        [.., before, last] => {
            is_done_word(last) && (is_set_off(last) || !before.contains(char::is_alphanumeric))
        }
        _ => false,
    };

    // In the middle of a sentence, a tick is what the task is about. A date may follow one at the end.
    let mut at_the_ends = words.iter().take(2).chain(words.iter().rev().take(2));
    let has_a_tick = at_the_ends.any(|word| {
        markdown::is_a_tick(word.trim_matches(['*', '(', ')'])) || TICK_CODES.contains(word)
    });
    begins_as_done || ends_as_done || has_a_tick || is_struck_out_after_a_label(text)
}

/// Whether all is struck out but for a label, as in "#12 ~~Fix the login~~" or "Login: ~~fix it~~".
fn is_struck_out_after_a_label(text: &str) -> bool {
    let Some(start) = text.find("~~") else { return false };
    let (label, rest) = text.split_at(start);
    let is_a_label = label.trim_end_matches(['*', ' ']).ends_with(':')
        || label
            .split_whitespace()
            .all(|word| word.contains(|letter: char| letter.is_ascii_digit()));
    is_a_label && markdown::strikethrough(rest) == Strikethrough::Whole
}

/// Whether a line opens a comment that it does not close. Markdown takes `<!--` in the middle of a line for text, so
/// the tasks below it would be run.
fn opens_a_comment(text: &str) -> bool {
    marks::outside_code(text)
        .any(|part| part.rsplit_once("<!--").is_some_and(|(_, after)| !after.contains("-->")))
}

impl Entry<'_> {
    /// Reads the entry, or fails if it is ambiguous.
    pub fn content(&self) -> Result<Content> {
        let head = status(self.head)?;
        let mut marks = Marks::default();
        let is_a_comment = head.text.starts_with("<!--") && head.text.ends_with("-->");
        let first_line = if is_a_comment { "" } else { marks.take_from(head.text) };
        if opens_a_comment(first_line) {
            let hint = "begin a comment on a line of its own, or put <!-- in backticks";
            return Err(self
                .head
                .ambiguity_error("begins a comment in the middle of a line", hint));
        }

        let mut prompt = first_line.to_owned();
        if head.is_done {
            require_nothing_open(self.head, self.details)?;
        } else if seems_done(first_line) {
            return Err(self.head.ambiguity_error("seems to be marked as done", DONE_MARK_HINT));
        } else if marks::has_unreadable_mark(first_line) {
            return Err(self.head.ambiguity_error("has a mark that cannot be read", marks::HINT));
        } else {
            prompt += &self.open_details(&head, &mut marks)?;
        }
        Ok(Content {
            is_done: head.is_done,
            has_checkbox: head.has_checkbox,
            prompt: prompt.trim().to_owned(),
            marks,
        })
    }

    /// Returns the indented lines as they were typed, without comments, rules and what is done.
    fn open_details(&self, head: &LineStatus, marks: &mut Marks) -> Result<String> {
        let mut text = String::new();
        let mut has_done_items = false;
        let mut has_open_items = false;
        // A long task may be wrapped, and then its marks are on a later line.
        let mut is_wrapped = true;
        let mut rest = self.details;
        while let Some((line, below)) = rest.split_first() {
            rest = below;
            is_wrapped &= line.kind == Kind::Text;
            let mut kept = line.typed.trim_end();
            match line.kind {
                Kind::Comment | Kind::Rule => continue,
                Kind::Item | Kind::Text if status(line)?.is_done => {
                    let (own_details, others) = below.split_at(count_details(line, below));
                    require_nothing_open(line, own_details)?;
                    has_done_items = true;
                    rest = others;
                    continue;
                }
                Kind::Item => {
                    has_open_items = true;
                    let mut misplaced = Marks::default();
                    misplaced.take_from(kept);
                    if !misplaced.after.is_empty() {
                        let hint =
                            "move the mark to its task's own line, or make this an outermost item";
                        return Err(line.ambiguity_error(
                            "is part of a task, so it cannot wait for another",
                            hint,
                        ));
                    }
                }
                _ if is_wrapped => {
                    kept = marks.take_from(kept);
                    if marks::has_unreadable_mark(kept) {
                        return Err(
                            line.ambiguity_error("has a mark that cannot be read", marks::HINT)
                        );
                    }
                }
                _ => {}
            }
            text.push('\n');
            text.push_str(kept);
        }

        if has_done_items && !has_open_items && !head.has_checkbox {
            let hint = "begin it with [ ] if there is more to do, or with [x] if there is not";
            return Err(self
                .head
                .ambiguity_error("has no checkbox, and all its sub-items are done", hint));
        }
        Ok(text)
    }
}

/// Fails if an entry that is done has a sub-item with an empty checkbox.
fn require_nothing_open(parent: &Line, details: &[Line]) -> Result<()> {
    for line in details.iter().filter(|line| line.kind == Kind::Item) {
        let status = status(line)?;
        if status.has_checkbox && !status.is_done && !status.text.is_empty() {
            let problem =
                format!("is open, but is part of line {}, which is done", parent.index + 1);
            return Err(line.ambiguity_error(&problem, "tick it, or make it an outermost item"));
        }
    }
    Ok(())
}

/// Counts how many of the lines below `head` belong to it.
pub fn count_details(head: &Line, below: &[Line]) -> usize {
    let belongs = |line: &&Line| match line.kind {
        Kind::Blank | Kind::Comment | Kind::Code => true,
        // Between two lines of one kind, a single space is a typo, or aligns "9." with "10.".
        kind if kind == head.kind => line.indent > head.indent + 1,
        _ => line.indent > head.indent,
    };
    below.iter().take_while(belongs).count()
}
