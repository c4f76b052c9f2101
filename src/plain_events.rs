//! Renders a run's events as plain text, for the front ends that do not print them as they come.

use pcc_core::Event;

/// Appends an event to the text. The result is not cleaned for a terminal, since an escape sequence may span events.
pub fn append(output: &mut String, event: &Event) {
    let line = match event {
        Event::Stdout { text } | Event::Stderr { text } => return output.push_str(text),
        Event::Sending { .. } | Event::ToolOutput { .. } => return,
        Event::Note { text } | Event::Said { text } => text.clone(),
        Event::Warning { text } => format!("warning: {text}"),
        Event::Tool { name, detail } => format!("{name} {detail}"),
        Event::ToolFailed { text } => format!("failed: {text}"),
    };
    end_line(output);
    output.push_str(&line);
    output.push('\n');
}

/// Ends the last line, if a program's output has left it open.
pub fn end_line(output: &mut String) {
    if !output.is_empty() && !output.ends_with('\n') {
        output.push('\n');
    }
}
