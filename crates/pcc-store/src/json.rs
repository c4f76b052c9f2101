//! Small JSON records that have a file each. A file is replaced whole, so a kill never leaves half of one.

use std::io::{self, Write};
use std::path::Path;

use jiff::Timestamp;
use pcc_core::error::{Context, Result};
use pcc_core::process::bounded;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::files::system_time;

/// Writes a record, with the system's time as the file's modification time.
pub fn save(path: &Path, value: &impl Serialize) -> Result<()> {
    save_dated(path, value, Timestamp::now())
}

/// Writes a record and sets the file's modification time. The time that the kernel would give the file can lag behind
/// the clock that it is compared with.
pub fn save_dated(path: &Path, value: &impl Serialize, modified: Timestamp) -> Result<()> {
    let dir = path.parent().unwrap_or(path);
    let write = || -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(dir)?;
        file.write_all(&serde_json::to_vec(value)?)?;
        file.as_file().set_modified(system_time(modified))?;
        file.persist(path)?;
        Ok(())
    };
    write().on_path("write to", dir)
}

/// Reads a record, or returns `None` if its file is missing.
pub fn load<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let bytes = match bounded::read_file(path, bounded::MAX_FILE_BYTES) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        result => result.on_path("read", path)?,
    };
    serde_json::from_slice(&bytes).on_path("read", path)
}

/// Reads a record, or returns `None` if its file is missing, unreadable or damaged.
pub fn load_if_valid<T: DeserializeOwned>(path: &Path) -> Option<T> {
    load(path).ok()?
}
