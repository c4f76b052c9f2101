//! A run's channel that does not pass through the engine, whose `exec` is slow to start and copies every byte. A new
//! container's first process calls a socket in its read-only kit. The socket takes that one call, and is gone before
//! anything else runs there.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::time::Duration;

use tokio::net::{UnixListener, UnixStream};

use crate::address::Address;
use crate::storage::Storage;

pub const SOCKET_INSIDE: &str = "/pcc/kit/direct.sock";
/// An engine's default runtime may have a kernel of its own, from which no call comes.
const PATIENCE: Duration = Duration::from_millis(500);

pub struct Invitation {
    listener: UnixListener,
    socket: PathBuf,
}

impl Invitation {
    /// `None` on a file system that has no sockets.
    pub fn new(storage: &Storage) -> Option<Self> {
        let socket = storage.path("kit/direct.sock");
        let listener = UnixListener::bind(&Address::of(&socket).ok()?.path).ok()?;
        let invitation = Self { listener, socket };
        // The sandbox may have another user. The run's folder keeps the host's other users out.
        fs::set_permissions(&invitation.socket, Permissions::from_mode(0o666)).ok()?;
        Some(invitation)
    }

    pub async fn accepted(self) -> Option<UnixStream> {
        let (stream, _) =
            tokio::time::timeout(PATIENCE, self.listener.accept()).await.ok()?.ok()?;
        Some(stream)
    }
}

impl Drop for Invitation {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.socket);
    }
}
