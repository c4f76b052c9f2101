//! Draws a session's diff, in colour.

use pcc_core::units;
use pcc_git::FileChange;
use pcc_repo::views::diff::Diff;
use ratatui::text::Line;

use super::sessions::diffstat;
use super::text::{ACCENT, BAD, BOLD, CAUTION, DIM, GOOD, PLAIN, line, span};

const MAX_LINES: usize = 20_000;
const MAX_LINE_BYTES: usize = 2000;

pub fn lines(diff: &Diff) -> Vec<Line<'static>> {
    let against =
        diff.target.as_ref().map(|name| format!(" since it left {name}")).unwrap_or_default();
    if diff.files.is_empty() {
        return vec![line(DIM, format!("{} has changed nothing{against}.", diff.name))];
    }
    let mut title = diffstat(FileChange::total(&diff.files));
    title.push_span(span(
        DIM,
        format!(" in {}{against}", units::count_noun(diff.files.len(), "file")),
    ));
    let mut lines = vec![title];
    let mut is_in_a_hunk = false;
    let mut is_first_file = true;
    let mut rest = diff.text.trim_ascii_end().split(|byte| *byte == b'\n');
    for bytes in rest.by_ref().take(MAX_LINES) {
        let bytes = bytes.strip_suffix(b"\r").unwrap_or(bytes);
        let mut text =
            String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_LINE_BYTES)]).into_owned();
        if bytes.len() > MAX_LINE_BYTES {
            text.push('…');
        }

        // Within a hunk, "+++" and "---" are the file's own text.
        let style = match bytes.first() {
            _ if text.starts_with("diff --git ") => {
                if !is_first_file {
                    lines.push(Line::default());
                }
                is_first_file = false;
                is_in_a_hunk = false;
                BOLD
            }
            Some(b'@') => {
                is_in_a_hunk = true;
                ACCENT
            }
            Some(b'+') if is_in_a_hunk => GOOD,
            Some(b'-') if is_in_a_hunk => BAD,
            _ if is_in_a_hunk => PLAIN,
            _ if ["index ", "--- ", "+++ "].iter().any(|prefix| text.starts_with(prefix)) => {
                continue;
            }
            _ => DIM,
        };
        lines.push(line(style, text));
    }
    if rest.next().is_some() {
        let more = format!("Only the start is here; `git pcc diff {}` shows it all.", diff.name);
        lines.insert(1, line(CAUTION, &more));
        lines.push(line(CAUTION, more));
    }
    lines
}
