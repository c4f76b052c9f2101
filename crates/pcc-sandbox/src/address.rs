//! A path to a socket that fits the 104 bytes of a socket address.

use std::io;
use std::path::{Path, PathBuf};

pub struct Address {
    pub path: PathBuf,
    _shortcut: Option<tempfile::TempDir>,
}

impl Address {
    pub fn of(socket: &Path) -> io::Result<Self> {
        let parts = socket.parent().zip(socket.file_name());
        let Some((dir, name)) = parts.filter(|_| socket.as_os_str().len() > 100) else {
            return Ok(Self { path: socket.to_owned(), _shortcut: None });
        };
        let shortcut = tempfile::tempdir_in("/tmp")?;
        std::os::unix::fs::symlink(dir, shortcut.path().join("run"))?;
        Ok(Self { path: shortcut.path().join("run").join(name), _shortcut: Some(shortcut) })
    }
}
