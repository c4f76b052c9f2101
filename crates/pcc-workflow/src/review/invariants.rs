//! Asserts what must hold of review comments, whatever the diff and the comment are. A fuzz target calls this.

use pcc_core::invariants::split_fields;
use pcc_core::terminal::is_unsafe;

use super::draft::{parse, quote};

/// Checks that nothing in a diff passes for a comment of the user's, and that a comment gets the place of the line above
/// it. The input is a diff and a comment.
pub fn check_review_draft(input: &[u8]) {
    let [diff, comment] = split_fields(input);
    let quoted = quote("session", &diff);
    let mut lines: Vec<&str> = quoted.iter().map(|line| line.text.as_str()).collect();
    assert!(lines.iter().all(|line| !line.replace('\t', "").contains(is_unsafe)));
    assert_eq!(parse(&lines.join("\n"), &quoted), []);

    let comment = format!("Why {}?", comment.replace(['\n', '\r'], " "));
    let above = input.len() % quoted.len();
    lines.insert(above + 1, &comment);
    let [found] = &parse(&lines.join("\n"), &quoted)[..] else { panic!("there is one comment") };
    assert_eq!(found.place, quoted[above].place);
    assert_eq!(found.text.trim_end(), comment);
}
