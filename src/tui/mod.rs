//! The dashboard. Its main thread only draws and reads keys, and never runs git or SQL.
//!
//! `keys` changes the `state`, and `view` draws it. The threads in `watch` read the repository, and those in `jobs`
//! carry out commands. Both report to the main thread through `updates`. `review` has all that is particular to
//! the review page.

mod alerts;
mod command;
mod input;
mod jobs;
mod keys;
mod log_lines;
mod output_file;
mod review;
mod screen;
mod shell;
mod state;
mod updates;
mod view;
mod watch;

use std::path::Path;
use std::time::Duration;

use pcc_core::error::{Context, Result};
use pcc_repo::project::Project;

use jobs::JobRunner;
use keys::Effect;
use screen::Screen;
use state::State;
use updates::{Update, UpdateReceiver};
use watch::Watchers;

pub use alerts::Alerts;

/// How often ages are brought up to date.
const TICK: Duration = Duration::from_secs(1);

/// Runs the dashboard until the user quits. Returns the commands that were still running then.
pub fn run(project: Project, dir: &Path, mut alerts: Alerts) -> Result<Vec<String>> {
    screen::require_a_terminal()?;
    let start_dir = dir.canonicalize().on_path("find", dir)?;
    let main_checkout =
        project.repo.home_checkout().unwrap_or_else(|| project.repo.main_checkout());
    // The folder that the dashboard began in may be a session that it goes on to remove.
    std::env::set_current_dir(&main_checkout).on_path("enter", &main_checkout)?;

    let updates = UpdateReceiver::new()?;
    let mut state = State::new(&main_checkout.file_name().unwrap_or_default().to_string_lossy());
    state.clock = project.state.clock().clone();
    let jobs = JobRunner::new(main_checkout, start_dir, updates.sender())?;
    let mut screen = Screen::enter(updates.sender())?;
    let mut watchers = Watchers::start(project.repo.common_dir(), &updates);

    let mut has_changed = true;
    let mut drawn_ages = Vec::new();
    loop {
        watchers.follow(&state);
        let ages = view::ages(&state);
        if has_changed || ages != drawn_ages {
            screen.draw(|frame| view::draw(frame, &mut state))?;
        }
        drawn_ages = ages;
        has_changed = updates.wait(TICK)?;

        // Keys come first, since they were meant for what is on the screen.
        while let Some(event) = screen.next_event()? {
            has_changed = true;
            match keys::handle(&mut state, &event) {
                None => {}
                Some(Effect::Quit) => return Ok(state.unfinished_commands()),
                Some(Effect::Preview(number, action)) => jobs.preview(number, action),
                Some(Effect::Start(index, command)) => jobs.start(index, command),
                Some(Effect::LoadReview(wanted)) => jobs.load_review(wanted),
                Some(Effect::Shell(target)) => {
                    let open_shell = || shell::open(&jobs.program, &jobs.main_checkout, &target);
                    if let Err(error) = screen.release_during(open_shell)? {
                        state.notice = Some(error.with_next_step());
                    }
                    watchers.refresh_now();
                }
                Some(Effect::Suspend) => screen.release_during(screen::suspend)?,
                Some(Effect::Refresh) => {
                    screen.reset()?;
                    watchers.refresh_now();
                }
            }
        }

        for update in updates.take_all() {
            match &update {
                Update::Overview(Ok(overview)) => {
                    alerts.announce_changes(&overview.sessions, &updates)
                }
                // A failure that lasts is logged once.
                Update::Overview(Err(error)) if state.failure != Some(error.with_next_step()) => {
                    tracing::warn!("cannot read the sessions: {}", error.message);
                }
                Update::Job(_, progress) if progress.has_succeeded.is_some() => {
                    watchers.refresh_now()
                }
                Update::Review(_) => watchers.refresh_now(),
                Update::Continued => screen.reset()?,
                _ => {}
            }
            state.apply(update);
            has_changed = true;
        }
    }
}
