//! The operations that the dashboard offers on single keys. Each takes its options from the user's settings.

use pcc_core::error::{Error, Result};
use pcc_core::{Oid, SessionName};
use pcc_repo::integration::rebase;
use pcc_repo::project::Project;
use pcc_repo::session::remove;
use pcc_repo::session::stop::Stopped;
use pcc_repo::undo;
use pcc_repo::views::review::Review;
use pcc_run::{EventSink, RunOptions, Task, ToolServer, block_on};
use serde::{Deserialize, Serialize};

use crate::review::{self, Comments};
use crate::run_request::RunRequest;
use crate::steering::{self, Delivery, Route};
use crate::{land, stop};

/// An operation on one session, or the undoing of one.
#[derive(Clone, Serialize, Deserialize)]
pub enum Action {
    /// Sends the user's words to the agent of a session or a task.
    Send {
        to: SessionName,
        text: String,
        interrupts: bool,
    },
    /// Answers the question of an unattended agent.
    Answer {
        name: SessionName,
        text: String,
    },
    /// Approves the change that the user has seen at the commit `seen`.
    Approve {
        name: SessionName,
        seen: Oid,
    },
    /// Gives the session's agent the user's comments on the commit `seen`.
    RequestChanges {
        name: SessionName,
        comments: Comments,
        seen: Oid,
    },
    Rebase(SessionName),
    Land(SessionName),
    Stop(SessionName),
    Remove {
        name: SessionName,
        force: bool,
    },
    /// Undoes the operation with this number, or else the user's last one. Later work is kept.
    Undo(Option<u64>),
}

/// The report of the operation that an [`Action`] stands for.
pub enum ActionReport {
    /// The report of a message or an answer.
    Send(steering::Sent),
    Approve(Box<Review>),
    RequestChanges(Box<Delivery>),
    Rebase(rebase::Report),
    Land(land::Report),
    /// The preview of [`Action::Stop`], which has no dry run.
    WouldStop,
    Stop(Box<Stopped>),
    Remove {
        report: remove::Report,
        dry_run: bool,
    },
    Undo {
        report: undo::Report,
        dry_run: bool,
    },
}

impl ActionReport {
    /// Returns whether the action has done, or would do, all that was asked.
    pub fn is_good(&self) -> bool {
        match self {
            Self::Send(sent) => sent.is_good(),
            Self::Approve(review) => review.approved,
            Self::RequestChanges(delivery) => delivery.route != Route::None,
            Self::Rebase(report) => report.is_success(),
            Self::Land(report) => report.is_good(),
            Self::WouldStop => true,
            Self::Stop(stopped) => stop::has_saved_the_work(stopped),
            Self::Remove { report, .. } => report.refused.is_empty(),
            Self::Undo { report, .. } => report.undone.is_some(),
        }
    }

    /// Takes the run that the caller must start for the user's words to reach their agent.
    pub fn take_run(&mut self) -> Option<RunRequest> {
        match self {
            Self::Send(sent) => sent.deliveries.iter_mut().find_map(|delivery| delivery.run.take()),
            Self::RequestChanges(delivery) => delivery.run.take(),
            _ => None,
        }
    }
}

/// Performs and previews actions in one repository.
pub struct ActionRunner<'a> {
    pub project: &'a Project,
    /// The server of the MCP tools, for the sandboxes that a landing starts.
    pub tools: ToolServer,
    pub events: &'a EventSink,
}

impl ActionRunner<'_> {
    pub fn perform(&self, action: &Action) -> Result<ActionReport> {
        self.run(action, false)
    }

    /// Returns the exact action for the user to confirm, and the report of its dry run.
    pub fn preview(&self, action: Action) -> Result<(Action, ActionReport)> {
        let report = self.run(&action, true)?;
        match (action, &report) {
            // Work would be deleted with the session. The forced removal's dry run lists that work.
            (Action::Remove { name, force: false }, _) if !report.is_good() => {
                self.preview(Action::Remove { name, force: true })
            }
            // The number ensures that what is undone is what was shown, whatever happens in between.
            (Action::Undo(None), ActionReport::Undo { report: undo, .. }) => {
                Ok((Action::Undo(undo.undone), report))
            }
            (action, _) => Ok((action, report)),
        }
    }

    fn run(&self, action: &Action, dry_run: bool) -> Result<ActionReport> {
        let project = self.project;
        match action {
            Action::Send { .. }
            | Action::Answer { .. }
            | Action::Approve { .. }
            | Action::RequestChanges { .. }
                if dry_run =>
            {
                Err(Error::usage("a message, an answer or a review has no preview"))
            }
            Action::Send { to, text, interrupts } => {
                steering::send_as_user(project, to.as_str(), text, *interrupts, self.events)
                    .map(ActionReport::Send)
            }
            Action::Answer { name, text } => {
                steering::answer(project, name.as_str(), text, self.events).map(ActionReport::Send)
            }
            Action::Approve { name, seen } => {
                let review = review::approve(project, name.as_str(), Some(seen))?;
                Ok(ActionReport::Approve(Box::new(review)))
            }
            Action::RequestChanges { name, comments, seen } => {
                let delivery = review::request_changes(
                    project,
                    name.as_str(),
                    comments,
                    Some(seen),
                    self.events,
                )?;
                Ok(ActionReport::RequestChanges(Box::new(delivery)))
            }
            Action::Rebase(name) => {
                let request = rebase::Request {
                    names: vec![name.to_string()],
                    check: dry_run,
                    ..rebase::Request::default()
                };
                Ok(ActionReport::Rebase(rebase::rebase(project, &request)?))
            }
            Action::Land(name) => Ok(ActionReport::Land(self.land(name, dry_run)?)),
            Action::Stop(_) if dry_run => Ok(ActionReport::WouldStop),
            Action::Stop(name) => {
                Ok(ActionReport::Stop(Box::new(stop::stop(project, name.as_str(), self.events)?)))
            }
            Action::Remove { name, force } => {
                let request =
                    remove::Request { names: &[name.to_string()], force: *force, dry_run };
                let report = remove::remove_sessions(project, &request)?;
                Ok(ActionReport::Remove { report, dry_run })
            }
            Action::Undo(number) => {
                let request = undo::Request { number: *number, keeps_later_work: true, dry_run };
                Ok(ActionReport::Undo { report: undo::undo(project, &request)?, dry_run })
            }
        }
    }

    fn land(&self, name: &SessionName, dry_run: bool) -> Result<land::Report> {
        let request =
            land::Request { names: vec![name.to_string()], dry_run, ..land::Request::default() };
        let options = land::driver::Options::new(pcc_run::Request {
            tools: Some(self.tools),
            ..pcc_run::Request::new(Task::Nothing, RunOptions::default())
        });
        block_on(land::driver::land(self.project, &request, &options, self.events))
    }
}
