//! Reads files and stdin up to a limit. An error's text can follow the name of what was read.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use crate::units;

/// Of a file of options that a person writes, such as `.pcc.toml`.
pub const MAX_CONFIG: u64 = 1 << 20;
/// Of any other file that is read whole. Claude Code's own file of state can grow large.
pub const MAX_FILE: u64 = 256 << 20;
pub const MAX_LINE: usize = 32 << 20;

fn too_large(most: u64) -> io::Error {
    io::Error::new(ErrorKind::FileTooLarge, format!("it is larger than {}", units::size(most)))
}

fn append(source: impl Read, most: u64, mut bytes: Vec<u8>) -> io::Result<Vec<u8>> {
    source.take(most + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > most { Err(too_large(most)) } else { Ok(bytes) }
}

pub fn all(source: impl Read, most: u64) -> io::Result<Vec<u8>> {
    append(source, most, Vec::new())
}

/// What the user has named, which may be a pipe, or `-` for stdin.
pub fn named(path: &Path, most: u64) -> io::Result<Vec<u8>> {
    if path == Path::new("-") { all(io::stdin(), most) } else { all(File::open(path)?, most) }
}

/// Nothing but a plain file, or a link to one.
pub fn open(path: &Path) -> io::Result<File> {
    // Without the flag, opening a pipe would wait for a writer.
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    match file.metadata()? {
        found if found.is_file() => Ok(file),
        found if found.is_dir() => Err(ErrorKind::IsADirectory.into()),
        _ => Err(io::Error::new(ErrorKind::InvalidInput, "it is not a plain file")),
    }
}

/// One that is too large is refused unread.
pub fn file(path: &Path, most: u64) -> io::Result<Vec<u8>> {
    let file = open(path)?;
    let mut bytes = Vec::new();
    let len = Some(file.metadata()?.len()).filter(|len| *len <= most);
    bytes.try_reserve_exact(len.ok_or_else(|| too_large(most))? as usize)?;
    append(file, most, bytes)
}

/// Compares two plain files piece by piece, or two links by where they lead. A link is never followed.
pub fn have_same_content(one: &Path, other: &Path) -> io::Result<bool> {
    const PIECE: u64 = 1 << 20;
    if one.is_symlink() || other.is_symlink() {
        return Ok(one.read_link().ok() == other.read_link().ok());
    }
    let next_piece = |file: &File| {
        let mut piece = Vec::new();
        file.take(PIECE).read_to_end(&mut piece).map(|_| piece)
    };
    let one = open(one)?;
    let other = open(other)?;
    loop {
        let piece = next_piece(&one)?;
        if piece != next_piece(&other)? {
            return Ok(false);
        } else if piece.is_empty() {
            return Ok(true);
        }
    }
}

/// Each with its end, if it has one. A line over [`MAX_LINE`] comes in pieces.
pub fn lines(source: impl Read) -> impl Iterator<Item = Vec<u8>> {
    let mut source = BufReader::with_capacity(1 << 16, source);
    std::iter::from_fn(move || {
        let mut line = Vec::new();
        let len = source.by_ref().take(MAX_LINE as u64).read_until(b'\n', &mut line).ok()?;
        (len > 0).then_some(line)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limit_itself_is_allowed() {
        let saved = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&saved, "1234").unwrap();
        for read in [named, file] {
            assert_eq!(read(saved.path(), 4).unwrap(), b"1234");
            assert_eq!(read(saved.path(), 3).unwrap_err().to_string(), "it is larger than 3 B");
        }
    }
}
