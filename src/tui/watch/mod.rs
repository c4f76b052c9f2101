//! The threads that keep the dashboard current. There are three, so that a slow forecast holds up
//! neither the list of sessions nor a log.

mod logs;
mod pages;
mod sessions;
mod throttle;

use std::path::Path;
use std::sync::mpsc::{self, Sender};
use std::thread;

use pcc_core::error::OrLog;

use super::state::State;
use super::updates::UpdateReceiver;

pub struct Watchers {
    sessions: Sender<()>,
    logs: RequestChannel<logs::Wanted>,
    pages: RequestChannel<Option<pages::Wanted>>,
}

/// A channel that tells a thread what is wanted of it, and sends only when that changes.
struct RequestChannel<T> {
    sender: Sender<T>,
    last: Option<T>,
}

impl<T: Clone + PartialEq + Send + 'static> RequestChannel<T> {
    fn spawn(work: impl FnOnce(mpsc::Receiver<T>) + Send + 'static) -> Self {
        let (sender, receiver) = mpsc::channel();
        thread::spawn(move || work(receiver));
        Self { sender, last: None }
    }

    fn want(&mut self, wanted: T) {
        if self.last.as_ref() != Some(&wanted) {
            self.sender.send(wanted.clone()).or_trace("a watcher has ended");
            self.last = Some(wanted);
        }
    }
}

impl Watchers {
    /// Starts the threads, which end when this is dropped.
    pub fn start(git_dir: &Path, updates: &UpdateReceiver) -> Self {
        let (sessions, requests) = mpsc::channel();
        let dir = git_dir.to_owned();
        let sender = updates.sender();
        thread::spawn(move || sessions::watch(&dir, &requests, &sender));

        let sender = updates.sender();
        let logs = RequestChannel::spawn(move |requests| logs::watch(&requests, &sender));

        let dir = git_dir.to_owned();
        let sender = updates.sender();
        let pages = RequestChannel::spawn(move |requests| pages::watch(&dir, &requests, &sender));
        Self { sessions, logs, pages }
    }

    pub fn refresh_now(&self) {
        self.sessions.send(()).or_trace("the watcher of the sessions has ended");
    }

    /// Tells the threads which logs and which page are on the screen.
    pub fn follow(&mut self, state: &State) {
        self.logs.want(logs::wanted(state));
        self.pages.want(pages::wanted(state));
    }
}
