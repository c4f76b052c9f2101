//! Turns an agent's steps into clean lines of a log.

use pcc_core::{Event, terminal};
use pcc_repo::views::overview::trail::Step;

const MAX_LINES: usize = 2000;
/// In characters.
const MAX_LINE: usize = 2000;

#[derive(Clone, PartialEq)]
pub enum Voice {
    Ours,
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
    pub voice: Voice,
    pub text: String,
}

pub fn lines(steps: Vec<Step>) -> Vec<LogLine> {
    let mut whole: Vec<LogLine> = Vec::new();
    for Step { elapsed_ms, event } in steps {
        let (voice, text) = match event {
            Event::Note { text } => (Voice::Ours, text),
            Event::Warning { text } => (Voice::Warning, text),
            Event::Said { text } => (Voice::Agent, text),
            Event::Tool { name, detail } => {
                (Voice::Tool(terminal::line(&name)), terminal::line(&detail))
            }
            Event::ToolFailed { text } => (Voice::Failure, text),
            Event::Stdout { text } | Event::Stderr { text } => (Voice::Program, text),
            Event::Sending { .. } => continue,
        };
        // Output comes in pieces, which may split a line or an escape sequence.
        let is_open = |last: &LogLine| last.voice == Voice::Program && !last.text.ends_with('\n');
        match whole.last_mut() {
            Some(last) if voice == Voice::Program && is_open(last) => last.text += &text,
            _ => whole.push(LogLine { is_first: true, elapsed_ms, voice, text }),
        }
    }
    let split = |step: &LogLine| {
        let text = terminal::block(&step.text);
        let line = |(at, text): (usize, &str)| LogLine {
            is_first: at == 0,
            elapsed_ms: step.elapsed_ms,
            voice: step.voice.clone(),
            text: text.chars().take(MAX_LINE).collect(),
        };
        let all: Vec<_> = text.trim_end().split('\n').enumerate().collect();
        all.into_iter().rev().take(MAX_LINES).map(line).collect::<Vec<_>>()
    };
    let mut lines: Vec<LogLine> = whole.iter().rev().flat_map(split).take(MAX_LINES).collect();
    lines.reverse();
    lines
}

/// What the agent is doing now: the start of its last step, or a program's last line with any text.
pub fn latest(lines: &[LogLine]) -> Option<&LogLine> {
    lines.iter().rfind(|line| match line.voice {
        Voice::Program => !line.text.trim().is_empty(),
        _ => line.is_first,
    })
}
