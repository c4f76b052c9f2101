//! Decides which outermost lines of a task file are tasks, and which are headings or an introduction.
//! A line that could be either is an error.

use pcc_core::error::Result;

use super::entry::{Content, Entry, count_details};
use super::headings::{self, DoneHeading};
use super::lines::{Kind, Line};
use super::marks;
use crate::markdown::{self, Checkbox, Strikethrough};

/// The level of a line that only looks like a heading.
const LOWEST_LEVEL: usize = 7;
const OUTSIDE_THE_LIST_HINT: &str = "make it a list item if it is a task, indent it if it is part of the task \
                             above, or begin it with \"# \" to leave it out";

/// An entry that is a task.
pub struct OutlineTask<'a> {
    pub line: &'a Line<'a>,
    pub content: Content,
}

/// The tasks of a file, and the text that is neither a task nor a heading.
#[derive(Default)]
pub struct Outline<'a> {
    /// All tasks. Those that are done are here too, since others may refer to them.
    pub tasks: Vec<OutlineTask<'a>>,
    /// Text that introduces a list, and is not sent to any agent.
    pub introductions: Vec<&'a Line<'a>>,
}

pub fn read<'a>(lines: &'a [Line<'a>]) -> Result<Outline<'a>> {
    let entries = entries(lines)?;
    let contents = entries.iter().map(Entry::content).collect::<Result<Vec<_>>>()?;
    let items = || entries.iter().zip(&contents).filter(|(entry, _)| entry.head.kind == Kind::Item);
    // In a file of plain lines, a line that is ticked off does not make a list.
    let is_a_list = items().any(|(entry, content)| !content.is_done || has_a_bullet(entry.head));
    let is_a_checklist = items().all(|(_, content)| content.has_checkbox || content.is_done);

    let mut outline = Outline::default();
    for (entry, content) in entries.iter().zip(contents) {
        let line = entry.head;
        if content.prompt.is_empty() {
            continue;
        }
        if line.kind != Kind::Item && !is_a_list {
            require_no_indented_plain_line(entry)?;
        }
        if line.kind != Kind::Item && !content.is_done {
            if !is_a_list {
                require_a_plain_task(entry, entries.len())?;
                require_not_a_description(line, lines)?;
            } else if introduces_a_list(line, lines, is_a_checklist) && has_no_details(entry) {
                outline.introductions.push(line);
                continue;
            } else {
                return Err(line.ambiguity_error(
                    "is outside the list, and may be a task",
                    OUTSIDE_THE_LIST_HINT,
                ));
            }
        }
        outline.tasks.push(OutlineTask { line, content });
    }

    require_none_under_done(&outline.tasks, lines)?;
    require_no_task_as_a_heading(&outline.tasks, lines)?;
    require_no_change_of_bullet(&outline.tasks)?;
    Ok(outline)
}

fn has_a_bullet(line: &Line) -> bool {
    line.text != line.typed.trim()
}

fn has_no_details(entry: &Entry) -> bool {
    entry.details.iter().all(|line| matches!(line.kind, Kind::Blank | Kind::Comment))
}

/// Returns the outermost lines that may be tasks, each with its indented lines.
fn entries<'a>(lines: &'a [Line<'a>]) -> Result<Vec<Entry<'a>>> {
    let mut entries = Vec::new();
    let mut rest = lines;
    while let Some((head, below)) = rest.split_first() {
        rest = below;
        if heading_level(head, lines).is_some() {
            if markdown::split_checkbox(title(head))
                .is_some_and(|(state, _)| state == Checkbox::Open)
            {
                return Err(
                    head.ambiguity_error("is a heading with a checkbox", "make it a list item")
                );
            }
        } else if may_be_a_task(head)? {
            let (details, others) = below.split_at(count_details(head, below));
            entries.push(Entry { head, details });
            rest = others;
        }
    }
    Ok(entries)
}

/// Whether an outermost line that is no heading can be a task. It fails for a line that may or may not be meant to run.
fn may_be_a_task(line: &Line) -> Result<bool> {
    let text = line.text;
    let is_a_row = text.starts_with('|') && text.ends_with('|');
    let is_html = text.starts_with('<') && text.ends_with('>');
    let is_commented = text.starts_with("//")
        || text
            .strip_prefix('#')
            .is_some_and(|rest| !rest.starts_with(|letter: char| letter.is_ascii_digit()));
    match line.kind {
        Kind::Item => Ok(true),
        Kind::Fence => Err(line.ambiguity_error(
            "begins a code block that belongs to no task",
            "indent it below its task, or remove the fences if it holds tasks",
        )),
        _ if line.kind == Kind::Table || (line.kind == Kind::Text && is_a_row) => Err(line.ambiguity_error(
            "begins a table, which does not say what to run",
            "write each task as a list item, such as \"- [ ] Add a login form\"; a table may be indented below its task",
        )),
        // A line without words is a rule, or an ornament.
        _ if !text.contains(char::is_alphanumeric) => Ok(false),
        Kind::AboveDashes => Err(line.ambiguity_error(
            "could be a heading, or a task above a rule",
            "begin it with \"# \" if it is a heading, or else put a blank line below it",
        )),
        Kind::Text if is_commented => Err(line.ambiguity_error(
            "could be a comment or a task",
            "begin it with \"# \" to leave it out, or with a word to run it",
        )),
        Kind::Text if is_html && markdown::strikethrough(text) == Strikethrough::None => Err(line.ambiguity_error(
            "is HTML, which does not say whether what it holds is to be run",
            "remove it, or put what is not to be run between <!-- and -->",
        )),
        Kind::Text | Kind::Quote => Ok(true),
        _ => Ok(false),
    }
}

/// Returns a heading's words, without what makes it a heading.
fn title<'a>(line: &Line<'a>) -> &'a str {
    line.text.trim_start_matches('#').trim()
}

fn is_bold(text: &str) -> bool {
    let inside =
        text.trim_end_matches(':').strip_prefix("**").and_then(|words| words.strip_suffix("**"));
    inside.is_some_and(|words| !words.contains("**"))
}

/// Returns the next line that is not blank, a comment or a rule.
fn next_line_with_words<'a>(line: &Line, lines: &'a [Line<'a>]) -> Option<&'a Line<'a>> {
    let mut below = lines[line.index + 1..].iter();
    below.find(|next| !matches!(next.kind, Kind::Blank | Kind::Comment | Kind::Rule))
}

/// Returns a line's level, if it is a heading. People also write headings as "Backend:", "--- Backend ---" and
/// "**Backend**".
fn heading_level(line: &Line, lines: &[Line]) -> Option<usize> {
    let heads_a_list = || {
        next_line_with_words(line, lines)
            .is_some_and(|next| next.kind == Kind::Item && next.indent <= line.indent)
    };
    let text = line.text;
    match line.kind {
        Kind::Heading(level) => Some(level),
        Kind::AboveDashes if heads_a_list() => Some(2),
        Kind::Text if text.starts_with("##") => Some(2),
        Kind::Text => {
            let label = text.trim_matches('*').strip_suffix(':');
            let is_a_label = label
                .is_some_and(|label| !label.contains(' ') || label.eq_ignore_ascii_case("to do"));
            let is_a_banner = ["--", "==", "──", "━━", "══"]
                .iter()
                .any(|rule| text.starts_with(rule) && text.ends_with(rule));
            let is_a_heading = is_a_label || is_a_banner || (is_bold(text) && heads_a_list());
            if is_a_heading && text.contains(char::is_alphanumeric) {
                Some(LOWEST_LEVEL)
            } else {
                None
            }
        }
        _ => None,
    }
}

/// Fails for a quote, or for what may be a title, in a file without a list. Nearly every other line of such a file is a
/// task.
fn require_a_plain_task(entry: &Entry, entry_count: usize) -> Result<()> {
    let line = entry.head;
    if line.kind == Kind::Quote {
        return Err(line.ambiguity_error(
            "is a quote, and may be a task",
            "remove the > if it is a task, indent it below its task, or begin it with \"# \" to leave it out",
        ));
    }
    let mut items = entry.details.iter().filter(|detail| detail.kind == Kind::Item);
    let is_a_title = if has_no_details(entry) {
        line.text.ends_with(':') || is_bold(line.text)
    } else {
        let heads_all = entry_count == 1 && line.text.ends_with(':') && items.clone().count() > 1;
        heads_all
            || items.any(|detail| {
                matches!(markdown::split_checkbox(detail.text), Some((Checkbox::Open, _)))
            })
    };
    if is_a_title {
        return Err(line.ambiguity_error(
            "could be a task, or a heading above tasks",
            "begin it with \"# \" if it is a heading, or else make each task a list item",
        ));
    }
    Ok(())
}

/// Fails for plain text that is indented below a task. Where each line is a task, an indented one may be a task as
/// well.
fn require_no_indented_plain_line(entry: &Entry) -> Result<()> {
    match entry.details.iter().find(|detail| !matches!(detail.kind, Kind::Blank | Kind::Comment)) {
        Some(line) if line.kind == Kind::Text && line.text.starts_with(char::is_alphanumeric) => {
            Err(line.ambiguity_error(
                "could be a task, or part of the one above",
                "remove its indentation if it is a task, or else begin it with \"- \"",
            ))
        }
        _ => Ok(()),
    }
}

/// Fails for a line that may describe the heading above it. In "## Add a login form" above "It needs two fields.", the
/// heading is the task.
fn require_not_a_description(line: &Line, lines: &[Line]) -> Result<()> {
    let above = lines[..line.index].iter().rfind(|other| other.kind != Kind::Blank);
    match above {
        Some(heading)
            if matches!(heading.kind, Kind::Heading(2..))
                && title(heading).contains(' ')
                && line.text.ends_with('.') =>
        {
            Err(heading.ambiguity_error(
                "could be a heading above tasks, or a task above its description",
                "make each task a list item, and indent its description below it",
            ))
        }
        _ => Ok(()),
    }
}

/// Whether the line is in a paragraph that opens a section, and that no reader would take for a task.
fn introduces_a_list(line: &Line, lines: &[Line], is_a_checklist: bool) -> bool {
    const MAX_LINES: usize = 20;
    let is_same = |other: &&Line| other.kind == line.kind;
    let before = lines[..line.index].iter().rev().take(MAX_LINES).take_while(is_same).count();
    let start = line.index - before;
    let end = line.index + lines[line.index..].iter().take(MAX_LINES).take_while(is_same).count();
    let paragraph = &lines[start..end];

    let is_filler = |other: &&Line| matches!(other.kind, Kind::Blank | Kind::Comment | Kind::Rule);
    let above = lines[..start].iter().rfind(|other| !is_filler(other));
    let is_under_a_heading = above.is_some_and(|other| heading_level(other, lines).is_some());
    let is_like_a_task = |other: &Line| {
        let text = other.text.trim_start_matches(['>', ' ']);
        marks::has_unreadable_mark(text)
            || text.starts_with(['-', '*', '+', '['])
            || text.starts_with(|letter: char| letter.is_ascii_digit())
    };
    if (above.is_some() && !is_under_a_heading) || paragraph.iter().any(is_like_a_task) {
        return false;
    }
    if line.kind == Kind::Quote {
        return is_under_a_heading;
    }

    // Beside checkboxes, a sentence is no task. But several sentences, one a line, may be tasks.
    let Some((last, wrapped)) = paragraph.split_last() else { return false };
    let is_set_apart = lines.get(end).is_some_and(|next| next.kind == Kind::Blank);
    is_a_checklist
        && !wrapped.iter().any(|other| other.text.ends_with('.') || other.text.len() < 50)
        && (last.text.ends_with(':')
            || (last.text.ends_with('.') && is_under_a_heading && is_set_apart))
}

/// Fails for an open task under a heading such as "Done", which is more likely a record than a request.
fn require_none_under_done(tasks: &[OutlineTask], lines: &[Line]) -> Result<()> {
    let mut open = tasks.iter().filter(|task| !task.content.is_done).peekable();
    // The headings that the current line is under, the outermost first.
    let mut sections: Vec<(&Line, usize)> = Vec::new();
    for line in lines {
        if let Some(task) = open.next_if(|task| task.line.index == line.index) {
            let contradicts =
                |(heading, _): &&(&Line, usize)| match headings::says_done(title(heading)) {
                    DoneHeading::Surely => true,
                    DoneHeading::Perhaps => !task.content.has_checkbox,
                    DoneHeading::No => false,
                };
            if let Some((heading, _)) = sections.iter().find(contradicts) {
                let problem = format!("is not ticked, but is under {:?}", title(heading));
                return Err(line.ambiguity_error(
                    &problem,
                    "tick it with [x], or put it under another heading",
                ));
            }
        } else if line.indent == 0
            && let Some(level) = heading_level(line, lines)
        {
            sections.retain(|(_, outer)| *outer < level);
            sections.push((line, level));
        }
    }
    Ok(())
}

/// Fails for a heading that may be a task, since headings reach no agent. In "## Add a logout button" above "- use
/// POST", the heading is the task.
fn require_no_task_as_a_heading(tasks: &[OutlineTask], lines: &[Line]) -> Result<()> {
    // A line that begins with one hash is a comment.
    let is_a_heading = |line: &&Line| line.indent == 0 && heading_level(line, lines) > Some(1);
    for heading in
        lines.iter().filter(is_a_heading).filter(|line| headings::is_an_instruction(title(line)))
    {
        let next = tasks.partition_point(|task| task.line.index < heading.index);
        if !tasks.get(next).is_some_and(|task| task.content.has_checkbox) {
            return Err(heading.ambiguity_error(
                "could be a heading above tasks, or a task itself",
                "make it a list item and indent its details below it, or begin it with \"# \" to leave it out",
            ));
        }
    }
    Ok(())
}

/// Fails for a bullet directly below a numbered item. Such bullets are often its sub-items, typed without indentation.
fn require_no_change_of_bullet(tasks: &[OutlineTask]) -> Result<()> {
    for (above, task) in tasks.iter().zip(tasks.iter().skip(1)) {
        let line = task.line;
        if above.line.numeral.is_some()
            && line.numeral.is_none()
            && line.index == above.line.index + 1
            && !task.content.is_done
        {
            return Err(line.ambiguity_error(
                "could be a task, or part of the numbered one above",
                "number it if it is a task, or else indent it by two spaces",
            ));
        }
    }
    Ok(())
}
