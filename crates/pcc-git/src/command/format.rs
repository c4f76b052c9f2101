//! Reads and writes the machine formats of git's input and output.

use std::ffi::OsStr;
use std::fmt::Display;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use pcc_core::Oid;
use pcc_core::error::Result;

/// Turns bytes that git has printed into a path.
pub fn path_from_bytes(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

/// Whether a path from one of git's listings is a folder or another repository. Git ends those with a slash.
pub fn is_listed_as_folder(listed: &Path) -> bool {
    listed.as_os_str().as_bytes().ends_with(b"/")
}

/// Returns a branch's name without its prefix: `main` for `refs/heads/main`. Other refs keep their full name.
pub fn short_name(reference: &str) -> &str {
    ["refs/heads/", "refs/remotes/"]
        .iter()
        .find_map(|prefix| reference.strip_prefix(prefix))
        .unwrap_or(reference)
}

/// Splits `-z` output into its records, leaving out empty ones.
pub fn records(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|byte| *byte == 0).filter(|record| !record.is_empty())
}

/// Splits `-z` output in which a field may be empty.
pub(crate) fn fields(output: &[u8]) -> Vec<&[u8]> {
    output.split(|byte| *byte == 0).collect()
}

/// Reads output that has one object id on each line.
pub(crate) fn parse_ids(output: &str) -> Result<Vec<Oid>> {
    output.lines().map(Oid::parse).collect()
}

/// Splits bytes at the first separator. The second part is empty if there is none.
pub(crate) fn split_once(bytes: &[u8], separator: u8) -> (&[u8], &[u8]) {
    match memchr::memchr(separator, bytes) {
        Some(position) => (&bytes[..position], &bytes[position + 1..]),
        None => (bytes, &[]),
    }
}

/// Reads one of git's own files, such as `MERGE_MSG`, which need not be UTF-8. Returns `None` if it is not there.
pub(crate) fn read_text(file: &Path) -> Option<String> {
    Some(String::from_utf8_lossy(&fs::read(file).ok()?).into_owned())
}

/// Formats paths as git reads them on stdin with `-z`.
pub fn path_list(paths: &[impl AsRef<Path>]) -> Vec<u8> {
    paths.iter().flat_map(|path| [path.as_ref().as_os_str().as_bytes(), b"\0"].concat()).collect()
}

/// Puts each item on a line of its own, as git reads lists on stdin.
pub fn lines<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| format!("{item}\n")).collect()
}

/// Formats the range `tips --not known` as `git rev-list --stdin` reads it.
pub fn revision_range<'a>(tips: impl IntoIterator<Item = &'a Oid>, known: &[Oid]) -> String {
    lines(tips) + &lines(known.iter().map(|id| format!("^{id}")))
}

/// Puts a path in C-style quotes on a line of its own, which is how git reads a path that may hold any byte.
pub(crate) fn c_quoted_line(path: &Path) -> Vec<u8> {
    let mut line = vec![b'"'];
    for byte in path.as_os_str().as_bytes() {
        match byte {
            b'"' | b'\\' | b'\n' => line.extend(format!("\\{byte:03o}").bytes()),
            _ => line.push(*byte),
        }
    }
    line.extend(b"\"\n");
    line
}

/// Reads a path as git prints it for people, which is in quotes and with escapes if it has unusual characters.
pub fn unquote_path(printed: &str) -> String {
    match gix_quote::ansi_c::undo(printed.into()) {
        Ok((path, _)) => path.to_string(),
        Err(_) => printed.to_owned(),
    }
}
