//! Small records that have a file each. They are replaced whole, so a kill never leaves half of one.

use std::io::{self, Write};
use std::path::Path;
use std::time::SystemTime;

use pcc_core::error::{Context, Result};
use pcc_core::process::bounded;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(super) fn save(path: &Path, value: &impl Serialize) -> Result<()> {
    let dir = path.parent().unwrap_or(path);
    let write = || {
        let mut file = tempfile::NamedTempFile::new_in(dir)?;
        file.write_all(&serde_json::to_vec(value)?)?;
        // The kernel's own stamp can lag behind the clock that it is compared with.
        file.as_file().set_modified(SystemTime::now())?;
        io::Result::Ok(file.persist(path)?)
    };
    write().map(drop).on_path("write to", dir)
}

pub(super) fn load<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    match bounded::file(path, bounded::MAX_FILE) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        read => serde_json::from_slice(&read.on_path("read", path)?).on_path("read", path),
    }
}

pub(super) fn touch(path: &Path) -> io::Result<()> {
    crate::dirs::open_or_create(path)?.set_modified(SystemTime::now())
}
