//! Turns an agent's steps into clean lines of a log.

use pcc_core::{Event, terminal};
use pcc_repo::views::overview::transcript::Step;

const MAX_LINES: usize = 2000;
const MAX_LINE_CHARACTERS: usize = 2000;

/// Who or what a line of the log comes from.
#[derive(Clone, PartialEq)]
pub enum LineKind {
    /// A note from git-pcc itself.
    Note,
    Warning,
    Agent,
    Tool(String),
    Failure,
    Program,
}

#[derive(Clone)]
pub struct LogLine {
    /// Whether a step begins with it.
    pub is_first: bool,
    pub elapsed_ms: Option<u64>,
    pub kind: LineKind,
    pub text: String,
}

/// Returns the last lines of these steps, cleaned for a terminal.
pub fn lines(steps: Vec<Step>) -> Vec<LogLine> {
    let mut joined: Vec<LogLine> = Vec::new();
    for Step { elapsed_ms, event } in steps {
        let (kind, text) = match event {
            Event::Note { text } => (LineKind::Note, text),
            Event::Warning { text } => (LineKind::Warning, text),
            Event::Said { text } => (LineKind::Agent, text),
            Event::Tool { name, detail } => {
                (LineKind::Tool(terminal::escape_line(&name)), terminal::escape_line(&detail))
            }
            Event::ToolFailed { text } => (LineKind::Failure, text),
            Event::Stdout { text } | Event::Stderr { text } => (LineKind::Program, text),
            Event::Sending { .. } | Event::ToolOutput { .. } => continue,
        };
        // Output comes in pieces, which may split a line or an escape sequence.
        let is_open = |last: &LogLine| last.kind == LineKind::Program && !last.text.ends_with('\n');
        match joined.last_mut() {
            Some(last) if kind == LineKind::Program && is_open(last) => last.text += &text,
            _ => joined.push(LogLine { is_first: true, elapsed_ms, kind, text }),
        }
    }

    // The steps are split from the end, so that no more lines are made than are kept.
    let last_lines_of = |step: &LogLine| {
        let text = terminal::sanitize_text(&step.text);
        let line = |(index, text): (usize, &str)| LogLine {
            is_first: index == 0,
            elapsed_ms: step.elapsed_ms,
            kind: step.kind.clone(),
            text: text.chars().take(MAX_LINE_CHARACTERS).collect(),
        };
        let all: Vec<_> = text.trim_end().split('\n').enumerate().collect();
        all.into_iter().rev().take(MAX_LINES).map(line).collect::<Vec<_>>()
    };
    let mut lines: Vec<LogLine> =
        joined.iter().rev().flat_map(last_lines_of).take(MAX_LINES).collect();
    lines.reverse();
    lines
}

/// Returns what the agent is doing now: the start of its last step, or a program's last line with any text.
pub fn latest(lines: &[LogLine]) -> Option<&LogLine> {
    lines.iter().rfind(|line| match line.kind {
        LineKind::Program => !line.text.trim().is_empty(),
        _ => line.is_first,
    })
}
