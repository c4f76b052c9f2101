//! Reads a prompt from an argument or a file.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use crate::error::{Context, Error, Result};
use crate::model::{decode, units};

const MAX_BYTES: u64 = 4 << 20;

/// `-` is stdin.
pub fn read(path: &Path) -> Result<String> {
    read_as("prompt", path)
}

/// `kind` is what the file and its flag are called.
pub fn read_as(kind: &str, path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    let read = if path == Path::new("-") {
        io::stdin().take(MAX_BYTES + 1).read_to_end(&mut bytes)
    } else {
        File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
    };
    read.on_path(&format!("read the {kind} file"), path)
        .map_err(|error| error.hint(format!("give --{kind}-file a text file")))?;
    from_bytes(&bytes, &format!("the {kind} file {}", path.display()))
}

/// The first line with words in it, without a heading's marks.
pub fn title(prompt: &str) -> &str {
    let line = prompt.lines().find(|line| line.contains(char::is_alphanumeric)).unwrap_or(prompt);
    line.trim_start_matches(['#', ' '])
}

pub fn from_bytes(bytes: &[u8], what: &str) -> Result<String> {
    if bytes.len() as u64 > MAX_BYTES {
        return Err(Error::usage(format!("{what} is larger than {}", units::size(MAX_BYTES)))
            .hint("commit the long text, and name that file in a short prompt"));
    }
    let text = decode::text(bytes).ok_or_else(|| {
        Error::usage(format!("{what} is not text")).hint("save it as UTF-8 or UTF-16")
    })?;
    match text.trim() {
        "" => Err(Error::usage(format!("{what} is empty")).hint("say what the agent should do")),
        text => Ok(text.to_owned()),
    }
}
