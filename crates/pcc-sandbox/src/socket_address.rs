//! Shortens the path of a Unix socket so that it fits the 104 bytes of a socket address.

use std::io;
use std::path::{Path, PathBuf};

const MAX_PATH_LEN: usize = 100;

/// A short path to a socket. It is valid until this value is dropped.
pub struct SocketAddress {
    pub path: PathBuf,
    /// A temporary folder with a link to the socket's own folder, if the socket's path is too long.
    _link_folder: Option<tempfile::TempDir>,
}

impl SocketAddress {
    pub fn new(socket: &Path) -> io::Result<Self> {
        if socket.as_os_str().len() > MAX_PATH_LEN
            && let Some(folder) = socket.parent()
            && let Some(name) = socket.file_name()
        {
            let link_folder = tempfile::tempdir_in("/tmp")?;
            let link = link_folder.path().join("run");
            std::os::unix::fs::symlink(folder, &link)?;
            return Ok(Self { path: link.join(name), _link_folder: Some(link_folder) });
        }
        Ok(Self { path: socket.to_owned(), _link_folder: None })
    }
}
