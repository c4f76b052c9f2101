//! The channel from the other threads to the main one, which sleeps until there is a key or an update.

use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use filedescriptor::{POLLIN, poll, pollfd};
use pcc_core::SessionName;
use pcc_core::error::{Context, OrLog, Result};
use pcc_repo::views::overview::Overview;
use ratatui::text::Line;

use super::log_lines::LogLine;
use super::review::load::Loaded;
use super::state::{JobProgress, Page, Preview};

/// A change to what the dashboard shows.
pub enum Update {
    Overview(Result<Overview>),
    /// The end of a session's log: much of it for the selected one, little for the others.
    Log(SessionName, Vec<LogLine>),
    Page(Page, Vec<Line<'static>>),
    /// The dry run for the dialog with this number.
    Preview(usize, Preview),
    /// The progress of the job at this index.
    Job(usize, JobProgress),
    /// The review that the user has asked for. It is `None` if no other work waits for one.
    Review(Result<Option<Box<Loaded>>>),
    Notice(String),
    Resized,
    /// The process had been stopped, and others may have used the terminal.
    Continued,
}

pub struct UpdateReceiver {
    updates: mpsc::Receiver<Update>,
    /// A socket that gets a byte for each update, since `poll` cannot wait on a channel and on the terminal at once.
    wakeup: UnixStream,
    sender: UpdateSender,
}

#[derive(Clone)]
pub struct UpdateSender {
    updates: mpsc::Sender<Update>,
    wakeup: Arc<UnixStream>,
}

impl UpdateReceiver {
    pub fn new() -> Result<Self> {
        let pair = || {
            let (reader, writer) = UnixStream::pair()?;
            reader.set_nonblocking(true)?;
            writer.set_nonblocking(true).map(|()| (reader, writer))
        };
        let (reader, writer) = pair().context("cannot start the dashboard")?;
        let (channel, updates) = mpsc::channel();
        let sender = UpdateSender { updates: channel, wakeup: Arc::new(writer) };
        Ok(Self { updates, wakeup: reader, sender })
    }

    pub fn sender(&self) -> UpdateSender {
        self.sender.clone()
    }

    /// Sleeps until there is a key or an update. Returns false if the time ran out first.
    pub fn wait(&self, timeout: Duration) -> Result<bool> {
        let mut sources = [io::stdin().as_raw_fd(), self.wakeup.as_raw_fd()].map(|fd| pollfd {
            fd,
            events: POLLIN,
            revents: 0,
        });
        match poll(&mut sources, Some(timeout)) {
            Err(filedescriptor::Error::Poll(error) | filedescriptor::Error::Io(error))
                if error.kind() == io::ErrorKind::Interrupted =>
            {
                Ok(false)
            }
            ready => ready.map(|count| count > 0).context("cannot wait for a key"),
        }
    }

    pub fn take_all(&self) -> Vec<Update> {
        let mut bytes = [0; 256];
        while (&self.wakeup).read(&mut bytes).is_ok_and(|count| count > 0) {}
        self.updates.try_iter().collect()
    }
}

impl UpdateSender {
    pub fn send(&self, update: Update) {
        self.updates.send(update).or_trace("the dashboard has closed");
        (&*self.wakeup).write(b"!").or_trace("a wake-up is waiting already");
    }
}
