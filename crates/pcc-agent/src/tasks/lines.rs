//! Says what each line of a task file is: a list item, a heading, code, and so on.
//!
//! People indent and mark their lists more freely than Markdown allows. So the Markdown parser is
//! given each line without its indentation and with a standard bullet, and decides only what the line
//! is. How lines nest is decided by the indentation as it was typed.

use pcc_core::error::{Error, Result};
use pulldown_cmark::{Event, HeadingLevel, Options, Parser, Tag};

use crate::markdown::{self, LineIndex, ambiguous_line_error};

const TAB_WIDTH: usize = 4;
/// Bullets that word processors and chat programs make. The last is Word's, from its Symbol font.
const BULLETS: [char; 14] =
    ['•', '◦', '▪', '▫', '‣', '⁃', '∙', '·', '●', '○', '■', '・', '➤', '\u{f0b7}'];
/// The keys of front matter whose values are often several words. With any other key, such a line may be a task.
const WORDY_KEYS: [&str; 8] =
    ["title", "description", "summary", "name", "author", "tags", "date", "project"];

/// What a line of a task file is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Blank,
    /// An HTML comment, or front matter.
    Comment,
    Text,
    Item,
    /// A heading, with its level from 1 to 6.
    Heading(usize),
    /// One line of text above a line of `-`, which may be meant as a heading or as a rule.
    AboveDashes,
    Rule,
    Quote,
    Table,
    /// The opening fence of a code block.
    Fence,
    /// The rest of a code block.
    Code,
}

/// One line of a task file.
pub struct Line<'a> {
    /// The line's place in the file, from zero.
    pub index: usize,
    /// The line exactly as it was typed.
    pub typed: &'a str,
    /// The width of the indentation, in columns.
    pub indent: usize,
    pub kind: Kind,
    /// The number in front of an item of a numbered list.
    pub numeral: Option<usize>,
    /// The line without its indentation, and without the bullet of an item.
    pub text: &'a str,
}

impl Line<'_> {
    /// Returns the error that says that this line could be meant in more than one way.
    pub fn ambiguity_error(&self, problem: &str, hint: &str) -> Error {
        ambiguous_line_error(self.index, self.typed, problem, hint)
    }
}

/// Splits a task file into lines, and classifies each.
pub fn read(file: &str) -> Result<Vec<Line<'_>>> {
    let mut lines: Vec<_> =
        file.lines().enumerate().map(|(index, typed)| read_line(index, typed)).collect();
    mark_front_matter(file, &mut lines)?;

    let standard: String = lines.iter().map(|line| standard_form(line) + "\n").collect();
    let index = LineIndex::new(&standard);
    let mut depth = 0;
    for (event, range) in Parser::new_ext(&standard, Options::ENABLE_TABLES).into_offset_iter() {
        match event {
            Event::Start(tag) => {
                if depth == 0 {
                    mark_block(&tag, &standard[range.clone()], &mut lines[index.lines_of(&range)])?;
                }
                depth += 1;
            }
            Event::End(_) => depth -= 1,
            Event::Rule if depth == 0 => lines[index.line_of(range.start)].kind = Kind::Rule,
            _ => {}
        }
    }
    Ok(lines)
}

/// Classifies a line as far as that is possible without its neighbours.
fn read_line(index: usize, typed: &str) -> Line<'_> {
    // Files that were joined or pasted have byte order marks and zero-width spaces at the starts of lines.
    let is_invisible = |letter| matches!(letter, '\u{feff}' | '\u{200b}');
    let text = typed.trim_matches(|letter: char| letter.is_whitespace() || is_invisible(letter));
    let mut indent = 0;
    for letter in typed.chars() {
        match letter {
            '\t' => indent = (indent / TAB_WIDTH + 1) * TAB_WIDTH,
            // An ideographic space is two columns wide.
            '\u{3000}' => indent += 2,
            _ if is_invisible(letter) => {}
            _ if letter.is_whitespace() => indent += 1,
            _ => break,
        }
    }

    let kind = if text.is_empty() { Kind::Blank } else { Kind::Text };
    let line = Line { index, typed, indent, kind, numeral: None, text };
    match split_item(text) {
        Some((numeral, text)) => Line { kind: Kind::Item, numeral, text, ..line },
        None if markdown::split_checkbox(text).is_some() => Line { kind: Kind::Item, ..line },
        None => line,
    }
}

/// Returns the numeral and the text of a list item, or `None` if the line is no item.
fn split_item(line: &str) -> Option<(Option<usize>, &str)> {
    if line.chars().all(|letter| "-*–—− \t".contains(letter)) {
        return None;
    }
    if let Some(rest) = line.strip_prefix(BULLETS) {
        return Some((None, rest.trim_start()));
    }
    let (digits, after_digits) = line.split_at(line.find(|letter: char| !letter.is_ascii_digit())?);
    let rest = if digits.is_empty() {
        // Some editors escape the bullet with a backslash when they save Markdown.
        line.strip_prefix('\\').unwrap_or(line).strip_prefix(['-', '*', '+', '–', '—', '−'])?
    } else {
        after_digits.strip_prefix(['.', ')'])?
    };
    // Without the space, it could be "-v is broken" or "3.5 is too slow". `~~` begins a task that is struck out.
    let is_an_item = rest.is_empty()
        || rest.starts_with(char::is_whitespace)
        || rest.starts_with("~~")
        || markdown::split_checkbox(rest).is_some()
        || (!digits.is_empty() && rest.starts_with(char::is_uppercase));
    if is_an_item { Some((digits.parse().ok(), rest.trim_start())) } else { None }
}

/// Returns a line as the Markdown parser is to see it: without indentation, and with a standard bullet.
fn standard_form(line: &Line) -> String {
    match line.kind {
        Kind::Comment => String::new(),
        Kind::Item => format!("- {}", line.text),
        // A block of HTML would take in the tasks below it, so a tag is left as text.
        _ if line.text.starts_with('<') && !line.text.starts_with("<!--") => {
            format!("\\{}", line.text)
        }
        // A no-break space after `#` would keep a heading from being one.
        _ => line.text.replacen('\u{a0}', " ", 1),
    }
}

/// Marks front matter as a comment. It counts only at the top, and only with keys: otherwise it is a task between two
/// rules.
fn mark_front_matter(file: &str, lines: &mut [Line]) -> Result<()> {
    let options = Options::ENABLE_YAML_STYLE_METADATA_BLOCKS
        | Options::ENABLE_PLUSES_DELIMITED_METADATA_BLOCKS;
    let first = Parser::new_ext(file, options).into_offset_iter().next();
    let Some((Event::Start(Tag::MetadataBlock(_)), range)) = first else { return Ok(()) };
    let block = &mut lines[LineIndex::new(file).lines_of(&range)];
    let Some(first) = block.get(1).filter(|line| line.kind == Kind::Text) else { return Ok(()) };
    let Some((key, value)) = first.text.split_once([':', '=']) else { return Ok(()) };
    if key.trim().contains(' ') {
        return Ok(());
    }
    if value.trim().contains(' ') && !WORDY_KEYS.contains(&key.trim().to_lowercase().as_str()) {
        return Err(first.ambiguity_error(
            "could be a task or front matter",
            "remove the rule above it if it is a task, or else begin the front matter with a title",
        ));
    }
    for line in block {
        line.kind = Kind::Comment;
    }
    Ok(())
}

/// Sets the kind of the lines of one outermost block. `source` is the block as the parser saw it.
fn mark_block(tag: &Tag, source: &str, lines: &mut [Line]) -> Result<()> {
    match tag {
        Tag::Heading { level, .. } => mark_heading(*level, lines),
        Tag::CodeBlock(_) => {
            if !markdown::is_closed_fence(source) {
                let problem = "begins a code block that is never closed";
                return Err(lines[0].ambiguity_error(problem, "add the closing fence"));
            }
            for line in lines.iter_mut() {
                line.kind = Kind::Code;
            }
            lines[0].kind = Kind::Fence;
        }
        Tag::HtmlBlock => mark_comment(source, lines)?,
        // Markdown lets a quote or a table go on in plain lines, which here may be tasks.
        Tag::BlockQuote(_) => {
            for line in lines.iter_mut().filter(|line| line.text.starts_with('>')) {
                line.kind = Kind::Quote;
            }
        }
        Tag::Table(_) => {
            for line in lines.iter_mut().filter(|line| line.text.contains('|')) {
                line.kind = Kind::Table;
            }
        }
        _ => {}
    }
    Ok(())
}

fn mark_heading(level: HeadingLevel, lines: &mut [Line]) {
    match lines {
        [only] => only.kind = Kind::Heading(level as usize),
        [title, underline] => {
            let underline_fits_title =
                title.text.chars().count().abs_diff(underline.text.len()) <= 1;
            title.kind = if level == HeadingLevel::H1 || underline_fits_title {
                Kind::Heading(level as usize)
            } else {
                Kind::AboveDashes
            };
            underline.kind = Kind::Rule;
        }
        // Several lines above a rule are tasks, though Markdown makes one heading of them.
        [.., underline] => underline.kind = Kind::Rule,
        [] => {}
    }
}

fn mark_comment(source: &str, lines: &mut [Line]) -> Result<()> {
    let Some((_, after)) = source.split_once("-->") else {
        return Err(
            lines[0].ambiguity_error("begins a comment that is never closed", "end it with -->")
        );
    };
    let after = after.trim();
    let is_another_comment = after.starts_with("<!--") && after.ends_with("-->");
    if !after.is_empty() && !is_another_comment {
        return Err(lines[lines.len() - 1]
            .ambiguity_error("has text after a comment", "put the comment on a line of its own"));
    }
    for line in lines {
        line.kind = Kind::Comment;
    }
    Ok(())
}
