//! Small file operations that several kinds of stored files need.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use jiff::Timestamp;

/// Opens a file for writing, without emptying it.
pub fn open_or_create(path: &Path) -> io::Result<File> {
    File::options().create(true).truncate(false).write(true).open(path)
}

/// Sets a file's modification time, and creates the file if it is missing.
pub fn touch(path: &Path, time: Timestamp) -> io::Result<()> {
    open_or_create(path)?.set_modified(system_time(time))
}

/// Converts a time for the file system. A time before 1970 becomes the start of 1970.
pub fn system_time(time: Timestamp) -> SystemTime {
    let seconds = u64::try_from(time.as_second()).unwrap_or(0);
    let nanoseconds = u32::try_from(time.subsec_nanosecond()).unwrap_or(0);
    UNIX_EPOCH + Duration::new(seconds, nanoseconds)
}

/// Lists the names of a folder's files that end in `suffix`, without that suffix.
pub fn names_without_suffix(dir: &Path, suffix: &str) -> Vec<String> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    entries
        .filter_map(|entry| Some(entry.file_name().to_str()?.strip_suffix(suffix)?.to_owned()))
        .collect()
}
