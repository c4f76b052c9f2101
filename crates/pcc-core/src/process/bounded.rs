//! Reads files and stdin up to a limit. The text of an error is worded to follow the name of what was read.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use crate::units;

/// The size limit for a file of options that a person writes, such as `.pcc.toml`.
pub const MAX_CONFIG_BYTES: u64 = 1 << 20;
/// The size limit for any other file that is read whole. Claude Code's own state file can grow large.
pub const MAX_FILE_BYTES: u64 = 256 << 20;
/// The length of the longest line that is read in one piece.
pub const MAX_LINE_BYTES: usize = 32 << 20;

fn too_large(max_bytes: u64) -> io::Error {
    io::Error::new(
        ErrorKind::FileTooLarge,
        format!("it is larger than {}", units::format_size(max_bytes)),
    )
}

fn read_into(source: impl Read, max_bytes: u64, mut bytes: Vec<u8>) -> io::Result<Vec<u8>> {
    source.take(max_bytes + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > max_bytes { Err(too_large(max_bytes)) } else { Ok(bytes) }
}

/// Reads a source to its end, and fails if it has more than `max_bytes`.
pub fn read_all(source: impl Read, max_bytes: u64) -> io::Result<Vec<u8>> {
    read_into(source, max_bytes, Vec::new())
}

/// Reads a path that the user has named, which may be a pipe, or `-` for stdin.
pub fn read_file_or_stdin(path: &Path, max_bytes: u64) -> io::Result<Vec<u8>> {
    if path == Path::new("-") {
        read_all(io::stdin(), max_bytes)
    } else {
        read_all(File::open(path)?, max_bytes)
    }
}

/// Opens a regular file, or a link to one, and refuses anything else.
pub fn open_regular_file(path: &Path) -> io::Result<File> {
    // Without the flag, opening a pipe would wait for a writer.
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    match file.metadata()? {
        metadata if metadata.is_file() => Ok(file),
        metadata if metadata.is_dir() => Err(ErrorKind::IsADirectory.into()),
        _ => Err(io::Error::new(ErrorKind::InvalidInput, "it is not a plain file")),
    }
}

/// Reads a regular file. One that is too large is refused without being read.
pub fn read_file(path: &Path, max_bytes: u64) -> io::Result<Vec<u8>> {
    let file = open_regular_file(path)?;
    let len = file.metadata()?.len();
    if len > max_bytes {
        return Err(too_large(max_bytes));
    }

    let mut bytes = Vec::new();
    bytes.try_reserve_exact(len as usize)?;
    read_into(file, max_bytes, bytes)
}

/// Compares two plain files piece by piece, or two links by where they lead. A link is never followed.
pub fn have_same_content(one: &Path, other: &Path) -> io::Result<bool> {
    const CHUNK_BYTES: u64 = 1 << 20;
    if one.is_symlink() || other.is_symlink() {
        return Ok(one.read_link().ok() == other.read_link().ok());
    }
    let next_chunk = |file: &File| {
        let mut chunk = Vec::new();
        file.take(CHUNK_BYTES).read_to_end(&mut chunk).map(|_| chunk)
    };
    let one = open_regular_file(one)?;
    let other = open_regular_file(other)?;
    loop {
        let chunk = next_chunk(&one)?;
        if chunk != next_chunk(&other)? {
            return Ok(false);
        } else if chunk.is_empty() {
            return Ok(true);
        }
    }
}

/// Yields each line with its line end, if it has one. A line longer than [`MAX_LINE_BYTES`] comes in pieces.
pub fn lines(source: impl Read) -> impl Iterator<Item = Vec<u8>> {
    let mut source = BufReader::with_capacity(1 << 16, source);
    std::iter::from_fn(move || {
        let mut line = Vec::new();
        let len = source.by_ref().take(MAX_LINE_BYTES as u64).read_until(b'\n', &mut line).ok()?;
        if len == 0 { None } else { Some(line) }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limit_itself_is_allowed() {
        let saved = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&saved, "1234").unwrap();
        for read in [read_file_or_stdin, read_file] {
            assert_eq!(read(saved.path(), 4).unwrap(), b"1234");
            assert_eq!(read(saved.path(), 3).unwrap_err().to_string(), "it is larger than 3 B");
        }
    }
}
