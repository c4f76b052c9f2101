//! Makes the diff or the forecast while its pane is open, and again when the work changes.

use std::path::Path;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Instant;

use pcc_core::SessionName;
use pcc_core::error::Result;
use pcc_repo::project::Project;
use pcc_repo::views::overview;
use ratatui::text::Line;

use super::pace::Pace;
use crate::tui::mailbox::{Post, Update};
use crate::tui::state::State;
use crate::tui::view;

#[derive(Clone, PartialEq)]
pub enum Subject {
    Diff(SessionName),
    Forecast,
}

/// With the version of the work that it is about.
pub type Wanted = (Subject, u64);

pub fn wanted(state: &State) -> Option<Wanted> {
    let subject = state.subject()?;
    let version = match subject {
        Subject::Diff(_) => state.card()?.work.version,
        Subject::Forecast => state.cards().iter().fold(0, |all, it| all ^ it.work.version),
    };
    Some((subject, version))
}

pub fn watch(git_dir: &Path, orders: &Receiver<Option<Wanted>>, post: &Post) {
    let mut pace = Pace::default();
    let mut shown = None;
    let mut made_at = Instant::now();
    while let Ok(order) = orders.recv() {
        let subject_of = |order: Option<Wanted>| order.map(|(subject, _)| subject);
        let mut subject = subject_of(orders.try_iter().last().unwrap_or(order));
        // The user waits for another subject, but not for a newer version of the same.
        while subject == shown {
            match orders.recv_timeout(pace.busy_pause().saturating_sub(made_at.elapsed())) {
                Ok(order) => subject = subject_of(order),
                Err(RecvTimeoutError::Disconnected) => return,
                Err(RecvTimeoutError::Timeout) => break,
            }
        }
        if let Some(subject) = &subject {
            let lines = pace.measure(|| page(git_dir, subject));
            let lines = lines.unwrap_or_else(|error| view::failure(&error));
            post.send(Update::Page(subject.clone(), lines));
        }
        (shown, made_at) = (subject, Instant::now());
    }
}

fn page(git_dir: &Path, subject: &Subject) -> Result<Vec<Line<'static>>> {
    let project = Project::at(git_dir)?;
    match subject {
        Subject::Diff(name) => {
            overview::work_so_far(&project, name).map(|it| view::diff::lines(&it))
        }
        Subject::Forecast => {
            overview::conflicts_to_come(&project).map(|it| view::matrix::lines(&it))
        }
    }
}
