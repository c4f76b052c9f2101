//! Reads a prompt from an argument or a file.

use std::io::ErrorKind;
use std::path::Path;

use pcc_core::error::{Context, Error, Result};
use pcc_core::process::bounded;
use pcc_core::{decode, units};

const MAX_BYTES: u64 = 4 << 20;

/// `-` is stdin.
pub fn read(path: &Path) -> Result<String> {
    read_as("prompt", path)
}

/// `kind` is what the file and its flag are called.
pub fn read_as(kind: &str, path: &Path) -> Result<String> {
    let what = format!("the {kind} file {}", path.display());
    match bounded::named(path, MAX_BYTES) {
        Ok(bytes) => from_bytes(&bytes, &what),
        Err(error) if error.kind() == ErrorKind::FileTooLarge => Err(too_large(&what)),
        Err(error) => Err(error)
            .or_hint(format!("cannot read {what}"), &format!("give --{kind}-file a text file")),
    }
}

fn too_large(what: &str) -> Error {
    Error::usage(format!("{what} is larger than {}", units::size(MAX_BYTES)))
        .hint("commit the long text, and name that file in a short prompt")
}

/// The first line with words in it, without a heading's marks.
pub fn title(prompt: &str) -> &str {
    let line = prompt.lines().find(|line| line.contains(char::is_alphanumeric)).unwrap_or(prompt);
    let is_an_issue =
        line.strip_prefix('#').is_some_and(|it| it.starts_with(|it: char| it.is_ascii_digit()));
    if is_an_issue { line } else { line.trim_start_matches(['#', ' ']) }
}

/// The text keeps its blank lines, so that an error can name a line of it.
pub fn from_bytes(bytes: &[u8], what: &str) -> Result<String> {
    if bytes.len() as u64 > MAX_BYTES {
        return Err(too_large(what));
    }
    let text = decode::text(bytes).ok_or_else(|| {
        Error::usage(format!("{what} {}", decode::NOT_TEXT)).hint("save it as UTF-8")
    })?;
    if text.trim().is_empty() {
        return Err(Error::usage(format!("{what} is empty")).hint("say what the agent should do"));
    }
    Ok(text)
}
