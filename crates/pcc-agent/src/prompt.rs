//! Reads a prompt from an argument or a file.

use std::io::ErrorKind;
use std::path::Path;

use pcc_core::error::{Context, Error, Result};
use pcc_core::process::bounded;
use pcc_core::{decode, terminal, units};

const MAX_BYTES: u64 = 4 << 20;

/// Reads the file of `--prompt-file`. The path `-` is stdin.
pub fn read(path: &Path) -> Result<String> {
    read_as("prompt", path)
}

/// Reads a file as a prompt. `kind` is what the file and its flag are called, as "task" is for `--task-file`.
pub fn read_as(kind: &str, path: &Path) -> Result<String> {
    let description = format!("the {kind} file {}", path.display());
    match bounded::read_file_or_stdin(path, MAX_BYTES) {
        Ok(bytes) => from_bytes(&bytes, &description),
        Err(error) if error.kind() == ErrorKind::FileTooLarge => Err(too_large(&description)),
        Err(error) => Err(error).or_hint(
            format!("cannot read {description}"),
            &format!("give --{kind}-file a text file"),
        ),
    }
}

fn too_large(description: &str) -> Error {
    Error::usage(format!("{description} is larger than {}", units::format_size(MAX_BYTES)))
        .hint("commit the long text, and name that file in a short prompt")
}

/// Returns the first line that has words, without a heading's marks.
pub fn title(prompt: &str) -> &str {
    let line = prompt.lines().find(|line| line.contains(char::is_alphanumeric)).unwrap_or(prompt);
    let is_an_issue = line
        .strip_prefix('#')
        .is_some_and(|rest| rest.starts_with(|letter: char| letter.is_ascii_digit()));
    if is_an_issue { line } else { line.trim_start_matches(['#', ' ']) }
}

/// Puts "> " before each line of a text that is not the user's, so that no line of it can pass for the prompt's own.
pub fn quote(text: &str) -> String {
    let text = text.replace("\r\n", "\n").replace(['\r', '\u{85}', '\u{2028}', '\u{2029}'], "\n");
    terminal::sanitize_text(&text).trim().lines().map(|line| format!("> {line}\n")).collect()
}

/// Decodes a prompt, which errors call `description`. The text keeps its blank lines, so that an error can name a line
/// of it.
pub fn from_bytes(bytes: &[u8], description: &str) -> Result<String> {
    if bytes.len() as u64 > MAX_BYTES {
        return Err(too_large(description));
    }
    let text = decode::text(bytes).ok_or_else(|| {
        Error::usage(format!("{description} {}", decode::NOT_TEXT)).hint("save it as UTF-8")
    })?;
    if text.trim().is_empty() {
        return Err(
            Error::usage(format!("{description} is empty")).hint("say what the agent should do")
        );
    }
    Ok(text)
}
