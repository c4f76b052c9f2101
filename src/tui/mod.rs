//! The dashboard. Its own thread only draws and reads keys: others look at the repository, and each action is
//! a `git pcc` command in a child process. Never runs git or SQL itself.

mod action;
mod alerts;
mod jobs;
mod keys;
mod mailbox;
mod screen;
mod shell;
mod state;
mod steps;
mod view;
mod watch;

use std::path::Path;
use std::time::Duration;

use pcc_core::error::{Context, Result};
use pcc_repo::project::Project;

use jobs::Jobs;
use keys::Effect;
use mailbox::{Mailbox, Update};
use screen::Screen;
use state::State;
use watch::Watchers;

pub use alerts::Alerts;

/// How often ages are brought up to date.
const TICK: Duration = Duration::from_secs(1);

/// Returns the commands that were still running when the user left.
pub fn run(project: Project, dir: &Path, mut alerts: Alerts) -> Result<Vec<String>> {
    screen::require_a_terminal()?;
    let dir = dir.canonicalize().on_path("find", dir)?;
    let home = project.repo.home_checkout().unwrap_or_else(|| project.repo.main_checkout());
    // The folder that it began in may be a session that it goes on to remove.
    std::env::set_current_dir(&home).on_path("enter", &home)?;
    let mailbox = Mailbox::new()?;
    let mut state = State::new(&home.file_name().unwrap_or_default().to_string_lossy());
    let jobs = Jobs::new(project.clone(), home, dir, mailbox.post())?;
    let mut screen = Screen::enter(mailbox.post())?;
    let mut watchers = Watchers::start(project.repo.common_dir(), &mailbox);
    let mut has_changed = true;
    let mut ages = Vec::new();
    loop {
        watchers.follow(&state);
        let now = view::ages(&state);
        if has_changed || now != ages {
            screen.draw(|frame| view::draw(frame, &mut state))?;
        }
        ages = now;
        has_changed = mailbox.wait(TICK)?;
        // Keys come first, since they were meant for what is on the screen.
        while let Some(event) = screen.next_event()? {
            has_changed = true;
            match keys::handle(&mut state, &event) {
                None => {}
                Some(Effect::Quit) => return Ok(state.unfinished_commands()),
                Some(Effect::Preview(number, action)) => jobs.preview(number, action),
                Some(Effect::Start(number, action)) => jobs.start(number, action),
                Some(Effect::Shell(place)) => {
                    let problem = screen.lend(|| shell::open(&jobs, &place))?.err();
                    state.notice = problem.map(|error| error.sentence());
                    watchers.look_now();
                }
                Some(Effect::Suspend) => screen.lend(screen::suspend)?,
                Some(Effect::Refresh) => {
                    screen.lend(|| ())?;
                    watchers.look_now();
                }
            }
        }
        for update in mailbox.updates() {
            match &update {
                Update::Overview(Ok(overview)) => alerts.notice(&overview.cards, &mailbox),
                Update::Job { has_succeeded: Some(_), .. } => watchers.look_now(),
                Update::Continued => screen.lend(|| ())?,
                _ => {}
            }
            state.apply(update);
            has_changed = true;
        }
    }
}
