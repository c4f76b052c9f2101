//! Loads the diff or the forecast while its pane is open, and again when the work changes.

use std::path::Path;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Instant;

use pcc_core::error::Result;
use pcc_repo::project::Project;
use pcc_repo::views::overview;
use ratatui::text::Line;

use super::throttle::Throttle;
use crate::tui::state::{Page, State};
use crate::tui::updates::{Update, UpdateSender};
use crate::tui::view;

/// A page, with the version of the work that it shows.
pub type Wanted = (Page, u64);

pub fn wanted(state: &State) -> Option<Wanted> {
    let page = state.wanted_page()?;
    let version = match page {
        Page::Diff(_) => state.selected_session()?.changes.version,
        Page::Forecast => {
            state.sessions().iter().fold(0, |all, session| all ^ session.changes.version)
        }
    };
    Some((page, version))
}

pub fn watch(git_dir: &Path, requests: &Receiver<Option<Wanted>>, sender: &UpdateSender) {
    let mut throttle = Throttle::default();
    let mut shown = None;
    let mut loaded_at = Instant::now();
    while let Ok(request) = requests.recv() {
        let page_of = |request: Option<Wanted>| request.map(|(page, _)| page);
        let mut page = page_of(requests.try_iter().last().unwrap_or(request));
        // The user waits for another page, but not for a newer version of the same.
        while page == shown {
            match requests.recv_timeout(throttle.busy_pause().saturating_sub(loaded_at.elapsed())) {
                Ok(request) => page = page_of(request),
                Err(RecvTimeoutError::Disconnected) => return,
                Err(RecvTimeoutError::Timeout) => break,
            }
        }
        if let Some(page) = &page {
            let lines = throttle.measure(|| load(git_dir, page));
            let lines = lines.unwrap_or_else(|error| view::failure(&error));
            sender.send(Update::Page(page.clone(), lines));
        }
        shown = page;
        loaded_at = Instant::now();
    }
}

fn load(git_dir: &Path, page: &Page) -> Result<Vec<Line<'static>>> {
    let project = Project::open_git_dir(git_dir)?;
    match page {
        Page::Diff(name) => {
            overview::live_diff(&project, name).map(|diff| view::diff::lines(&diff))
        }
        Page::Forecast => {
            overview::live_forecast(&project).map(|forecast| view::matrix::lines(&forecast))
        }
    }
}
