//! Holds what task files and plans have in common: errors that name a line, and the ways in which people mark a piece
//! of work as done.

use pcc_core::error::Error;
use pcc_core::terminal::excerpt;
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

const OPEN_BOXES: [char; 5] = ['☐', '□', '⬜', '◻', '🔲'];
const TICKS: [char; 7] = ['✓', '✔', '✅', '☑', '☒', '√', '🗹'];
/// The marks that may mean failed, abandoned or still to do.
const CROSSES: [char; 4] = ['✗', '✘', '❌', '🚫'];
/// The character that asks for the emoji form of the one before it.
const EMOJI_SELECTOR: char = '\u{fe0f}';
const COMBINING_STROKE: char = '\u{336}';
const STRIKE_TAGS: [&str; 3] = ["del>", "s>", "strike>"];

/// Returns the error for a line that could be meant in more than one way. `index` counts from zero.
pub fn ambiguous_line_error(index: usize, line: &str, problem: &str, hint: &str) -> Error {
    Error::usage(format!("line {}, {:?}, {problem}", index + 1, excerpt(line, 60))).hint(hint)
}

/// Finds the line of a byte offset, since the Markdown parser reports only offsets.
pub struct LineIndex {
    line_ends: Vec<usize>,
}

impl LineIndex {
    pub fn new(text: &str) -> Self {
        Self { line_ends: memchr::memchr_iter(b'\n', text.as_bytes()).collect() }
    }

    pub fn line_of(&self, offset: usize) -> usize {
        self.line_ends.partition_point(|line_end| *line_end < offset)
    }

    /// Returns the lines that a range of bytes touches, counted from zero.
    pub fn lines_of(&self, range: &std::ops::Range<usize>) -> std::ops::RangeInclusive<usize> {
        self.line_of(range.start)..=self.line_of(range.end.saturating_sub(1).max(range.start))
    }
}

/// Whether a fenced code block has its closing fence. Without one, it takes in all that follows.
pub fn is_closed_fence(block: &str) -> bool {
    let block = block.trim();
    let mark = if block.starts_with('~') { '~' } else { '`' };
    let opening_len = block.len() - block.trim_start_matches(mark).len();
    block.rsplit_once('\n').is_some_and(|(_, last)| {
        let last = last.trim_start_matches([' ', '\t', '>']);
        last.len() >= opening_len && last.chars().all(|character| character == mark)
    })
}

/// The state of a checkbox.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Checkbox {
    Open,
    Ticked,
    /// A mark such as `[-]` or `[/]`, to which each editor gives its own meaning.
    Unknown,
}

/// Whether a word is a ticked checkbox and nothing else.
pub fn is_a_tick(word: &str) -> bool {
    split_checkbox(word).is_some_and(|(state, rest)| state == Checkbox::Ticked && rest.is_empty())
}

/// Returns the checkbox with which a text begins, and the text after it.
pub fn split_checkbox(text: &str) -> Option<(Checkbox, &str)> {
    let mut letters = text.chars();
    let state = match letters.next()? {
        first if OPEN_BOXES.contains(&first) => Checkbox::Open,
        first if TICKS.contains(&first) => Checkbox::Ticked,
        first if CROSSES.contains(&first) => Checkbox::Unknown,
        _ => return split_bracketed_checkbox(text),
    };
    Some((state, letters.as_str().trim_start_matches(EMOJI_SELECTOR).trim_start()))
}

fn split_bracketed_checkbox(text: &str) -> Option<(Checkbox, &str)> {
    // Some editors escape the brackets when they export Markdown.
    let text = text.strip_prefix('\\').unwrap_or(text);
    let (inside, rest) = text.strip_prefix(['[', '［', '【'])?.split_once([']', '］', '】'])?;
    let inside = inside.trim_end_matches('\\').replace(EMOJI_SELECTOR, "").trim().to_lowercase();
    let address = rest.strip_prefix('(').and_then(|link| link.split(')').next());
    let is_a_link = address.is_some_and(|address| address.contains(['/', '.', '#']));
    let state = match inside.as_str() {
        _ if is_a_link => return None,
        "" | "_" | "todo" => Checkbox::Open,
        // The last of these is the Cyrillic letter.
        "x" | "xx" | "×" | "ｘ" | "done" | "х" => Checkbox::Ticked,
        _ if inside.chars().all(|character| TICKS.contains(&character)) => Checkbox::Ticked,
        "v" | "o" | "y" | "wip" | "skip" | "skipped" | "blocked" | "cancelled" | "canceled"
        | "wontfix" | "completed" | "finished" => Checkbox::Unknown,
        _ if !inside.contains(char::is_alphanumeric) || inside == "✖" => Checkbox::Unknown,
        // A label, such as `[A]` or `[backend]`.
        _ => return None,
    };
    Some((state, rest.trim_start()))
}

/// How much of a line is struck out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Strikethrough {
    /// The line does not begin struck out. Words that are struck out later in it are only a correction.
    None,
    Whole,
    /// The line begins struck out, and has other words too.
    Start,
}

/// Finds how much of a line is struck out, with tildes, HTML tags or combining strokes.
pub fn strikethrough(text: &str) -> Strikethrough {
    if text.chars().nth(1) == Some(COMBINING_STROKE) {
        let is_whole = text.split_whitespace().all(|word| word.contains(COMBINING_STROKE));
        return if is_whole { Strikethrough::Whole } else { Strikethrough::Start };
    }
    let start = text.trim_start_matches(['*', '_']);
    if !start.starts_with(['~', '<']) {
        return Strikethrough::None;
    }
    let is_tag = |html: &str, opening: &str| {
        html.to_lowercase().strip_prefix(opening).is_some_and(|name| STRIKE_TAGS.contains(&name))
    };
    let mut is_inside = false;
    let mut found = Strikethrough::None;
    for event in Parser::new_ext(text, Options::ENABLE_STRIKETHROUGH) {
        match event {
            Event::Start(Tag::Strikethrough) => is_inside = true,
            Event::End(TagEnd::Strikethrough) => is_inside = false,
            Event::InlineHtml(html) if is_tag(&html, "<") => is_inside = true,
            Event::InlineHtml(html) if is_tag(&html, "</") => is_inside = false,
            Event::Text(words) | Event::Code(words) if words.contains(char::is_alphanumeric) => {
                match found {
                    _ if is_inside => found = Strikethrough::Whole,
                    Strikethrough::Whole => return Strikethrough::Start,
                    _ => break,
                }
            }
            _ => {}
        }
    }
    // Markdown does not count tildes that have a space inside, or that close on a later line.
    if found == Strikethrough::None && start.starts_with("~~") {
        Strikethrough::Start
    } else {
        found
    }
}
