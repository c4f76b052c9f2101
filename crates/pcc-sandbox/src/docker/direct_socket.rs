//! Lets a run's channel bypass the engine, whose `exec` is slow to start and copies every byte. A new container's
//! first process connects to a socket in its read-only `kit` folder. The socket accepts that one connection, and is
//! removed before anything else runs in the container.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::time::Duration;

use tokio::net::{UnixListener, UnixStream};

use crate::files::remove_if_present;
use crate::socket_address::SocketAddress;
use crate::storage::Storage;

pub const SOCKET_INSIDE: &str = "/pcc/kit/direct.sock";
/// How long the connection is waited for. None ever comes if the engine's default runtime has a kernel of its own.
const ACCEPT_TIMEOUT: Duration = Duration::from_millis(500);

/// A socket that waits for a new container's guest. Dropping it removes the socket's file.
pub struct DirectListener {
    listener: UnixListener,
    socket: PathBuf,
}

impl DirectListener {
    /// Creates the socket. Returns `None` on a file system that has no sockets.
    pub fn bind(storage: &Storage) -> Option<Self> {
        let socket = storage.path("kit/direct.sock");
        let listener = UnixListener::bind(&SocketAddress::new(&socket).ok()?.path).ok()?;
        let listener = Self { listener, socket };
        // The sandbox may have another user. The run's folder keeps the host's other users out.
        fs::set_permissions(&listener.socket, Permissions::from_mode(0o666)).ok()?;
        Some(listener)
    }

    pub async fn accept(self) -> Option<UnixStream> {
        match tokio::time::timeout(ACCEPT_TIMEOUT, self.listener.accept()).await {
            Ok(Ok((stream, _address))) => Some(stream),
            _ => None,
        }
    }
}

impl Drop for DirectListener {
    fn drop(&mut self) {
        remove_if_present(&self.socket);
    }
}
