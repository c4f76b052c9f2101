//! Our marked lines in a script or another text file, whose other bytes stay as they are.

use std::ops::Range;

use memchr::memmem::find;
use pcc_core::decode;
use pcc_core::error::{Error, Result};

const OPEN: &str = "# >>> git-pcc >>>";
const CLOSE: &str = "# <<< git-pcc <<<";

pub fn is_in(text: &[u8]) -> bool {
    find(text, OPEN.as_bytes()).is_some()
}

fn locate(text: &[u8]) -> Result<Option<Range<usize>>> {
    if decode::is_utf16(text) || text.contains(&0) {
        return Err(
            Error::usage("it is UTF-16 or binary").hint("nothing was changed; save it as UTF-8")
        );
    }
    let Some(start) = find(text, OPEN.as_bytes()) else { return Ok(None) };
    let close = find(&text[start..], CLOSE.as_bytes()).ok_or_else(|| {
        Error::usage(format!("its git-pcc lines lack their end, `{CLOSE}`"))
            .hint("nothing was changed; restore that line, or delete them")
    })?;
    let end = memchr::memchr(b'\n', &text[start + close..])
        .map_or(text.len(), |at| start + close + at + 1);
    Ok(Some(start..end))
}

fn marked(body: &str) -> String {
    format!("{OPEN} `git pcc install` rewrites these lines\n{body}{CLOSE}\n")
}

/// Replaces the block, or else puts it at an offset where a line starts.
pub fn put(text: &[u8], body: &str, offset: usize) -> Result<Vec<u8>> {
    let Range { start, end } = locate(text)?.unwrap_or(offset..offset);
    let line_end: &[u8] = if start > 0 && text[start - 1] != b'\n' { b"\n" } else { b"" };
    Ok([&text[..start], line_end, marked(body).as_bytes(), &text[end..]].concat())
}

pub fn take_out(text: &[u8]) -> Result<Vec<u8>> {
    Ok(locate(text)?
        .map_or(text.to_vec(), |block| [&text[..block.start], &text[block.end..]].concat()))
}

/// For a block at the end of a file.
pub fn rewrite(body: String, direction: super::Direction) -> impl Fn(&[u8]) -> Result<Vec<u8>> {
    move |text| match direction {
        super::Direction::Install => put(text, &body, text.len()),
        super::Direction::Uninstall => take_out(text),
    }
}
