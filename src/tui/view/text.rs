//! The dashboard's styles, and helpers that clean untrusted text and make it fit.
//! The colours are the terminal's own, so that they suit its theme.

use pcc_core::terminal;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthChar;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dim();
pub const GOOD: Style = Style::new().green();
pub const CAUTION: Style = Style::new().yellow();
pub const BAD: Style = Style::new().red();
pub const ACCENT: Style = Style::new().cyan();

const TAB: &str = "    ";

/// Makes a span on one line, in which whatever a terminal would obey is spelled out.
pub fn span(style: Style, text: impl AsRef<str>) -> Span<'static> {
    Span::styled(terminal::escape_line(&text.as_ref().replace('\t', TAB)), style)
}

pub fn line(style: Style, text: impl AsRef<str>) -> Line<'static> {
    span(style, text).into()
}

/// Wraps text between words, with the first line after `lead` and the others under it.
pub fn hanging(
    lead: Vec<Span<'static>>,
    style: Style,
    text: &str,
    width: u16,
) -> Vec<Line<'static>> {
    let indent: usize = lead.iter().map(Span::width).sum();
    let room = usize::from(width).saturating_sub(indent).max(10);
    let mut lead = Some(lead);
    let mut lines = Vec::new();
    for paragraph in terminal::sanitize_text(text).replace('\t', TAB).split('\n') {
        let inset =
            &paragraph[..(paragraph.len() - paragraph.trim_start_matches(' ').len()).min(8)];
        let options = textwrap::Options::new(room).subsequent_indent(inset);
        for part in
            textwrap::wrap(paragraph, options.word_splitter(textwrap::WordSplitter::NoHyphenation))
        {
            let mut spans = lead.take().unwrap_or_else(|| vec![Span::raw(" ".repeat(indent))]);
            spans.push(span(style, part));
            lines.push(Line::from(spans));
        }
    }
    lines
}

/// Wraps a job's output, with its errors and warnings in colour.
pub fn output(text: &str, indent: usize, width: u16) -> Vec<Line<'static>> {
    let folded = |text: &str| {
        let style = match text.split(':').next() {
            Some("error") => BAD,
            Some("warning") => CAUTION,
            Some("hint") => ACCENT,
            _ => PLAIN,
        };
        hanging(vec![Span::raw(" ".repeat(indent))], style, text, width)
    };
    text.lines().flat_map(folded).collect()
}

/// Shortens a line that is wider than `width`, and ends it with an ellipsis.
pub fn clip(line: Line<'static>, width: usize) -> Line<'static> {
    if line.width() <= width {
        return line;
    }
    let mut room = width.saturating_sub(1);
    let mut spans = Vec::new();
    for Span { content, style } in line.spans {
        let mut kept = String::new();
        for letter in content.chars() {
            let Some(left) = room.checked_sub(letter.width().unwrap_or(0)) else { break };
            room = left;
            kept.push(letter);
        }
        let is_cut = kept.len() < content.len();
        spans.push(Span::styled(if is_cut { kept + "…" } else { kept }, style));
        if is_cut {
            break;
        }
    }
    Line::from(spans)
}

/// Lists each key with what it does. The last one is always shown, after as many others as fit.
pub fn key_help(keys: &[(&str, &str)], width: u16) -> Line<'static> {
    let entry = |(key, what): &(&str, &str)| {
        [span(ACCENT.bold(), format!(" {key}")), span(DIM, format!(" {what} "))]
    };
    let mut entries: Vec<_> = keys.iter().map(entry).collect();
    while entries.len() > 1
        && entries.iter().flatten().map(Span::width).sum::<usize>() > usize::from(width) + 1
    {
        entries.remove(entries.len() - 2);
    }
    entries.into_iter().flatten().collect()
}
