//! Adds and removes git-pcc's block of lines in a script or another text file. Two marker comments enclose the
//! block, and every other byte of the file stays as it is.

use std::ops::Range;

use memchr::memmem::find;
use pcc_core::decode;
use pcc_core::error::{Error, Result};

use super::Direction;

const BEGIN_MARKER: &str = "# >>> git-pcc >>>";
const END_MARKER: &str = "# <<< git-pcc <<<";

/// Whether the text has a git-pcc block.
pub fn is_present(text: &[u8]) -> bool {
    find(text, BEGIN_MARKER.as_bytes()).is_some()
}

/// Returns the byte range of the block, including the line ending of its last line.
fn locate(text: &[u8]) -> Result<Option<Range<usize>>> {
    if decode::is_utf16(text) || text.contains(&0) {
        return Err(
            Error::usage("it is UTF-16 or binary").hint("nothing was changed; save it as UTF-8")
        );
    }
    let Some(start) = find(text, BEGIN_MARKER.as_bytes()) else { return Ok(None) };
    let Some(distance) = find(&text[start..], END_MARKER.as_bytes()) else {
        return Err(Error::usage(format!("its git-pcc lines lack their end, `{END_MARKER}`"))
            .hint("nothing was changed; restore that line, or delete them"));
    };
    let end_marker = start + distance;
    let end = match memchr::memchr(b'\n', &text[end_marker..]) {
        Some(newline) => end_marker + newline + 1,
        None => text.len(),
    };
    Ok(Some(start..end))
}

fn with_markers(body: &str) -> String {
    format!("{BEGIN_MARKER} `git pcc install` rewrites these lines\n{body}{END_MARKER}\n")
}

/// Returns the text with `body` as its block. If the text has no block yet, the new one goes at `offset`, which
/// must be the start of a line or the end of the text.
pub fn insert_or_replace(text: &[u8], body: &str, offset: usize) -> Result<Vec<u8>> {
    let Range { start, end } = locate(text)?.unwrap_or(offset..offset);
    let line_end: &[u8] = if start > 0 && text[start - 1] != b'\n' { b"\n" } else { b"" };
    Ok([&text[..start], line_end, with_markers(body).as_bytes(), &text[end..]].concat())
}

/// Returns the text without its block.
pub fn remove(text: &[u8]) -> Result<Vec<u8>> {
    Ok(match locate(text)? {
        Some(block) => [&text[..block.start], &text[block.end..]].concat(),
        None => text.to_vec(),
    })
}

/// Returns a rewrite that appends the block to a file when installing, and removes it when uninstalling.
pub fn append_or_remove(body: String, direction: Direction) -> impl Fn(&[u8]) -> Result<Vec<u8>> {
    move |text| match direction {
        Direction::Install => insert_or_replace(text, &body, text.len()),
        Direction::Uninstall => remove(text),
    }
}
