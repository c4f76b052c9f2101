//! Lays out a review as rows. An agent wrote much of it, so its words are indented and cannot pass for a heading.

use std::ops::Range;

use pcc_core::{CheckResult, terminal, units};
use pcc_repo::views::review::Review;
use pcc_repo::views::review::patch::LineKind;
use pcc_workflow::review::Place;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use textwrap::core::Word;

use crate::tui::review::page::{DiffLine, ReviewPage, Row, RowKind};
use crate::tui::view::text::{ACCENT, BAD, BOLD, CAUTION, DIM, GOOD, PLAIN, hanging, line, span};

/// How many columns are before the code: those of the line's number, a space and its sign.
const GUTTER: usize = 7;

pub fn of(page: &ReviewPage, width: u16) -> Vec<Row> {
    let mut layout = Layout { page, width, rows: Vec::new() };
    layout.add_report(&page.review);
    if page.comments.at(None).is_some() {
        layout.add_heading(BOLD, "Your comment on the whole");
        layout.add_comment(None, None);
    }

    if page.whole_change_start > 0 {
        layout.add_heading(ACCENT.bold(), "Changed since your last look");
        layout.add_diff(0..page.whole_change_start);
        layout.add_heading(ACCENT.bold(), "The whole change");
    } else if page.diff_lines.is_empty() && page.review.landed_as.is_none() {
        layout.add_heading(DIM, "Its branch has no committed change.");
    }
    layout.add_diff(page.whole_change_start..page.diff_lines.len());
    layout.rows
}

struct Layout<'a> {
    page: &'a ReviewPage,
    width: u16,
    rows: Vec<Row>,
}

impl Layout<'_> {
    fn add(&mut self, kind: RowKind, diff_line: Option<usize>, lines: Vec<Line<'static>>) {
        self.rows.extend(lines.into_iter().map(|line| Row { line, diff_line, kind }));
    }

    fn add_gap(&mut self) {
        if self.rows.last().is_some_and(|row| row.kind != RowKind::Heading) {
            self.add(RowKind::Text, None, vec![Line::default()]);
        }
    }

    fn add_heading(&mut self, style: Style, title: &str) {
        if !self.rows.is_empty() {
            self.add(RowKind::Text, None, vec![Line::default()]);
        }
        self.add(RowKind::Heading, None, hanging(Vec::new(), style, title, self.width));
    }

    fn add_text(&mut self, lead: &'static str, style: Style, text: &str) {
        let lines = hanging(vec![Span::raw(lead)], style, text.trim_end(), self.width);
        self.add(RowKind::Text, None, lines);
    }

    fn add_section(&mut self, style: Style, title: &str, text: &str) {
        self.add_heading(style, title);
        self.add_text("  ", PLAIN, text);
    }

    /// What needs the reader comes first, so that a long task cannot push it off the first screen.
    fn add_report(&mut self, review: &Review) {
        if let Some(question) = &review.question {
            self.add_section(CAUTION.bold(), "The agent asks", question);
        }
        if !review.flags.is_empty() {
            self.add_heading(CAUTION.bold(), "Worth a look");
        }
        for flag in &review.flags {
            let path = flag.path.as_ref().map(|path| format!("{}: ", terminal::escape_line(path)));
            self.add_text("  - ", PLAIN, &(path.unwrap_or_default() + &flag.text));
        }
        if let Some(task) = &review.task {
            self.add_section(BOLD, "Task", task);
        }
        for (index, words) in review.closing_words.iter().enumerate() {
            let title = match index {
                0 => "The agent's closing words",
                _ => "Its closing words after a further run",
            };
            self.add_section(BOLD, title, words);
        }
        if let Some(check) = &review.check {
            self.add_check(check);
        }
        self.add_findings(review);
    }

    fn add_check(&mut self, check: &CheckResult) {
        let (style, verdict) = if check.passed { (GOOD, "passed") } else { (BAD, "failed") };
        let time = units::format_milliseconds(check.duration_ms);
        let title = format!("Check {verdict} on {} in {time}", check.commit.short());
        self.add_section(style.bold(), &title, &check.command);
        if let Some(detail) = &check.detail {
            self.add_text("  ", PLAIN, detail);
        }
        if !check.output.trim().is_empty() {
            self.add_text("    ", DIM, &check.output);
        }
    }

    fn add_findings(&mut self, review: &Review) {
        let Some(findings) = &review.reviewer else { return };
        let commit = findings.commit.short();
        let Some(text) = &findings.text else {
            return self
                .add_heading(GOOD.bold(), &format!("The reviewer found nothing in {commit}"));
        };
        let given = if findings.went_to_the_author { ", which the agent was given" } else { "" };
        let title = format!("The reviewer's findings in {commit}{given}");
        self.add_section(CAUTION.bold(), &title, text);
    }

    fn add_diff(&mut self, indexes: Range<usize>) {
        let page = self.page;
        for index in indexes {
            let diff_line = &page.diff_lines[index];
            let mut kind = RowKind::Text;
            if diff_line.kind == LineKind::File {
                self.add_gap();
                kind = RowKind::Heading;
            }
            self.add(kind, Some(index), diff_rows(diff_line, self.width));
            if diff_line.holds_comments() {
                self.add_comment(Some(&diff_line.place), Some(index));
            }
        }
    }

    fn add_comment(&mut self, place: Option<&Place>, diff_line: Option<usize>) {
        let Some(text) = self.page.comments.at(place) else { return };
        let mut lines = hanging(vec![Span::raw(" ".repeat(GUTTER))], CAUTION, text, self.width);
        for (index, line) in lines.iter_mut().enumerate() {
            line.spans[0] = span(CAUTION.bold(), if index == 0 { " you ┃ " } else { "     ┃ " });
        }
        self.add(RowKind::Comment, diff_line, lines);
    }
}

/// A long line goes on in the next rows, so that no code is out of sight.
fn diff_rows(diff_line: &DiffLine, width: u16) -> Vec<Line<'static>> {
    let (number, sign, style) = match diff_line.kind {
        LineKind::File => {
            let parts = cut(&diff_line.place.path, width.into());
            return parts.into_iter().map(|part| line(BOLD.underlined(), part)).collect();
        }
        LineKind::Remark => (String::new(), ' ', DIM),
        LineKind::Hunk => ("…".to_owned(), ' ', ACCENT),
        LineKind::Context(number) => (number.to_string(), ' ', PLAIN),
        LineKind::Added(number) => (number.to_string(), '+', GOOD),
        LineKind::Removed(number) => (number.to_string(), '-', BAD),
    };
    let number = format!("{number:>5} ");
    let indent = number.chars().count();
    let mut rows = Vec::new();
    for part in cut(&diff_line.text, usize::from(width).saturating_sub(indent + 1)) {
        let lead = if rows.is_empty() { number.clone() } else { format!("{:>indent$}", "↪ ") };
        rows.push(Line::from(vec![span(DIM, lead), span(style, format!("{sign}{part}"))]));
    }
    rows
}

/// Cleans a line, and cuts it into parts that fit. There is always at least one.
fn cut(text: &str, width: usize) -> Vec<String> {
    let cleaned = span(PLAIN, text);
    if cleaned.content.trim().is_empty() {
        return vec![String::new()];
    }
    let whole = Word::from(&cleaned.content);
    whole.break_apart(width).map(|part| part.word.to_owned()).collect()
}
