//! Rings the bell or shows a desktop notification when a session starts to need the user, or finishes.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::PathBuf;

use pcc_core::config::{self, Settings};
use pcc_core::error::{Error, OrLog, Result};
use pcc_core::process::{NOTIFIER, Process, find_program};
use pcc_core::{RunId, SessionName, units};
use pcc_repo::views::overview::SessionOverview;
use pcc_repo::views::phase::Phase;

use super::updates::{Update, UpdateReceiver};

pub struct Alerts {
    has_bell: bool,
    notifier: Option<PathBuf>,
    /// The sessions as they were last seen. It is `None` before the first overview, which the user is there to see.
    previous: Option<HashMap<SessionName, SessionState>>,
}

#[derive(PartialEq)]
struct SessionState {
    phase: Phase,
    run: Option<RunId>,
}

impl SessionState {
    fn of(session: &SessionOverview) -> Self {
        Self { phase: session.row.phase, run: session.run.as_ref().map(|run| run.id.clone()) }
    }

    fn deserves_an_alert(&self, previous: Option<&Self>) -> bool {
        let was_at_work = previous.is_some_and(|previous| previous.phase.is_at_work());
        if self.phase == Phase::Idle {
            was_at_work
        } else if self.phase.has_succeeded() {
            // A short run may begin and end between two overviews.
            was_at_work || previous.is_none_or(|previous| previous.run != self.run)
        } else {
            self.phase.needs_the_user() && previous != Some(self)
        }
    }
}

impl Alerts {
    /// Creates the alerts that the flags ask for, or else the settings.
    pub fn new(settings: &Settings, bell: bool, notify: bool) -> Result<Self> {
        let mut notifier = None;
        if notify || settings.value(None, config::DASHBOARD_NOTIFY)? {
            notifier = Some(find_program(NOTIFIER.0).ok_or_else(|| {
                Error::environment(format!("desktop notifications need {}", NOTIFIER.0))
                    .hint("install it, or leave out --notify and unset pcc.dashboard.notify")
            })?);
        }
        let has_bell = bell || settings.value(None, config::DASHBOARD_BELL)?;
        Ok(Self { has_bell, notifier, previous: None })
    }

    /// Returns a line for each session that deserves an alert. The lines hold only names and git-pcc's own words, so
    /// that no agent's text reaches the desktop.
    fn find_changes(&mut self, sessions: &[SessionOverview]) -> Vec<String> {
        let current =
            sessions.iter().map(|session| (session.row.name.clone(), SessionState::of(session)));
        let Some(previous) = self.previous.replace(current.collect()) else { return Vec::new() };

        let mut changes = Vec::new();
        for session in sessions {
            if SessionState::of(session).deserves_an_alert(previous.get(&session.row.name)) {
                changes.push(format!("{}: {}", session.row.name, session.row.phase.label()));
            }
        }
        changes
    }

    pub(super) fn announce_changes(
        &mut self,
        sessions: &[SessionOverview],
        updates: &UpdateReceiver,
    ) {
        let changes = self.find_changes(sessions);
        if changes.is_empty() {
            return;
        }
        if self.has_bell {
            // If the terminal is gone, the next frame says so.
            io::stdout()
                .write_all(b"\x07")
                .and_then(|()| io::stdout().flush())
                .or_trace("cannot ring the bell");
        }
        if let Some(program) = &self.notifier {
            let text = units::format_short_list(&changes);
            let notifier = Process::new(program).args(NOTIFIER.1).arg(text);
            let sender = updates.sender();
            std::thread::spawn(move || {
                let problem = match notifier.output() {
                    Ok(output) if output.success() => return,
                    Ok(output) => output.stderr,
                    Err(error) => error.with_next_step(),
                };
                sender.send(Update::Notice(format!("{} failed: {problem}", NOTIFIER.0)));
            });
        }
    }
}
