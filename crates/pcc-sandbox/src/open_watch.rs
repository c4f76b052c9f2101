//! Has the guest watch which files of a sandbox are opened. `guest/watch_opens.rs` is the other end.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use pcc_core::error::{Context, Error, Result};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::channel::{Channel, Running};
use crate::exec::read_excerpt;
use crate::wire::{self, Program};

/// A watch on files and folders of a sandbox, which sees what any process there opens, by any path.
pub struct OpenWatch {
    paths: Vec<PathBuf>,
    watcher: Running,
    /// The watcher lives for as long as this is open.
    _channel: Channel,
}

impl OpenWatch {
    /// Starts to watch. A folder stands for all the files below it, as far as they are opened through that folder.
    ///
    /// It needs a channel of its own, since [`Channel::kill_all_programs`] would end it. It fails if a path is missing,
    /// if the sandbox has no inotify or too few watches, and if the guest is too old to know the command.
    pub async fn start(channel: Channel, guest: &Path, paths: Vec<PathBuf>) -> Result<Self> {
        let watcher = channel.spawn(Program::of([guest, Path::new("watch-opens")]));
        let mut list = Vec::new();
        for path in &paths {
            list.extend(path.as_os_str().as_bytes());
            list.push(0);
        }
        list.push(0);

        let mut stdio = watcher.stdio.clone();
        let send_list = async { stdio.write_all(&list).await.and(stdio.flush().await) };
        let mut stdout = watcher.stdio.clone();
        // A watcher that fails does not take the whole list, so its end must be noticed meanwhile.
        match tokio::try_join!(send_list, stdout.read_u8()) {
            Ok(((), wire::WATCHING)) => Ok(Self { paths, watcher, _channel: channel }),
            _ => Err(failure_of(&watcher).await),
        }
    }

    /// Ends the watch, and returns the paths that have certainly not been opened.
    pub async fn finish(self) -> Result<Vec<PathBuf>> {
        let mut stdio = self.watcher.stdio.clone();
        stdio.shutdown().await.context("cannot end the watch on the sandbox's files")?;
        let mut answers = vec![wire::MAYBE_OPENED; self.paths.len()];
        if stdio.read_exact(&mut answers).await.is_err() {
            return Err(failure_of(&self.watcher).await);
        }
        let answered = self.paths.into_iter().zip(answers);
        Ok(answered.filter(|(_, answer)| *answer == wire::UNOPENED).map(|(path, _)| path).collect())
    }
}

async fn failure_of(watcher: &Running) -> Error {
    let stderr = read_excerpt(watcher.stderr.clone()).await;
    Error::environment(format!("the sandbox's files cannot be watched: {stderr}"))
}
