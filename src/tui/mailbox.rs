//! How other threads reach the one that draws, which sleeps until there is a key or an update.

use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use filedescriptor::{POLLIN, poll, pollfd};
use pcc_core::SessionName;
use pcc_core::error::{Context, Result};
use pcc_repo::views::overview::Overview;
use ratatui::text::Line;

use super::action::Action;
use super::steps::LogLine;
use super::watch::Subject;

pub enum Update {
    Overview(Result<Overview>),
    /// The end of a session's log: much of it for the selected one, little for the others.
    Log(SessionName, Vec<LogLine>),
    Page(Subject, Vec<Line<'static>>),
    /// The exact action to confirm and what it would do, or why it cannot be done.
    Preview(usize, Result<(Action, String), String>),
    /// What a command has printed so far, and its verdict once it has ended.
    Job {
        number: usize,
        output: String,
        has_succeeded: Option<bool>,
    },
    Notice(String),
    Resized,
    /// The process had been stopped, and others may have used the terminal.
    Continued,
}

pub struct Mailbox {
    updates: mpsc::Receiver<Update>,
    doorbell: UnixStream,
    post: Post,
}

#[derive(Clone)]
pub struct Post {
    updates: mpsc::Sender<Update>,
    doorbell: Arc<UnixStream>,
}

impl Mailbox {
    pub fn new() -> Result<Self> {
        let pair = || {
            let (inside, outside) = UnixStream::pair()?;
            inside.set_nonblocking(true)?;
            outside.set_nonblocking(true).map(|()| (inside, outside))
        };
        let (inside, outside) = pair().context("cannot start the dashboard")?;
        let (sender, updates) = mpsc::channel();
        let post = Post { updates: sender, doorbell: Arc::new(outside) };
        Ok(Self { updates, doorbell: inside, post })
    }

    pub fn post(&self) -> Post {
        self.post.clone()
    }

    /// Whether a key or an update came in that time.
    pub fn wait(&self, most: Duration) -> Result<bool> {
        let mut sources = [io::stdin().as_raw_fd(), self.doorbell.as_raw_fd()].map(|fd| pollfd {
            fd,
            events: POLLIN,
            revents: 0,
        });
        match poll(&mut sources, Some(most)) {
            Err(filedescriptor::Error::Poll(error) | filedescriptor::Error::Io(error))
                if error.kind() == io::ErrorKind::Interrupted =>
            {
                Ok(false)
            }
            ready => ready.map(|count| count > 0).context("cannot wait for a key"),
        }
    }

    pub fn updates(&self) -> Vec<Update> {
        let _ = (&self.doorbell).read_to_end(&mut Vec::new());
        self.updates.try_iter().collect()
    }
}

impl Post {
    pub fn send(&self, update: Update) {
        // The first fails only once the dashboard has closed, and the second when it has been rung already.
        let _ = self.updates.send(update);
        let _ = (&*self.doorbell).write(b"!");
    }
}
