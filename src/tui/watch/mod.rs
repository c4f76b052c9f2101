//! The threads that keep the dashboard current. There are three, so that a slow forecast holds up
//! neither the list of sessions nor a log.

mod logs;
mod pace;
mod pages;
mod sessions;

use std::path::Path;
use std::sync::mpsc::{self, Sender};
use std::thread;

pub use pages::Subject;

use super::mailbox::Mailbox;
use super::state::State;

pub struct Watchers {
    sessions: Sender<()>,
    logs: Orders<logs::Wanted>,
    pages: Orders<Option<pages::Wanted>>,
}

/// Tells a thread what is wanted of it, when that changes.
struct Orders<T> {
    sender: Sender<T>,
    last: Option<T>,
}

impl<T: Clone + PartialEq + Send + 'static> Orders<T> {
    fn for_thread(work: impl FnOnce(mpsc::Receiver<T>) + Send + 'static) -> Self {
        let (sender, receiver) = mpsc::channel();
        thread::spawn(move || work(receiver));
        Self { sender, last: None }
    }

    fn want(&mut self, wanted: T) {
        if self.last.as_ref() != Some(&wanted) {
            let _ = self.sender.send(wanted.clone());
            self.last = Some(wanted);
        }
    }
}

impl Watchers {
    /// They end when this is dropped.
    pub fn start(git_dir: &Path, mailbox: &Mailbox) -> Self {
        let (sessions, requests) = mpsc::channel();
        let dir = git_dir.to_owned();
        let post = mailbox.post();
        thread::spawn(move || sessions::watch(&dir, &requests, &post));
        let post = mailbox.post();
        let logs = Orders::for_thread(move |orders| logs::watch(&orders, &post));
        let dir = git_dir.to_owned();
        let post = mailbox.post();
        let pages = Orders::for_thread(move |orders| pages::watch(&dir, &orders, &post));
        Self { sessions, logs, pages }
    }

    pub fn look_now(&self) {
        let _ = self.sessions.send(());
    }

    pub fn follow(&mut self, state: &State) {
        self.logs.want(logs::wanted(state));
        self.pages.want(pages::wanted(state));
    }
}
