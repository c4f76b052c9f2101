//! Decides whether a session may land now. It only reads.

use super::Queue;
use crate::error::{Error, Result};
use crate::git::Past;
use crate::model::{Outcome as RunOutcome, RunReport};
use crate::ops::presence::Presence;
use crate::ops::roster::Session;
use crate::ops::runs;

impl Queue<'_> {
    pub(super) fn check_at_rest(&self, session: &Session) -> Result<()> {
        session.require_folder(self.project)?;
        let (presence, name) = (Presence::load(self.project), &session.name);
        let (cause, hint) =
            match (presence.run(session).map(|run| run.state), session.checkout.operation()) {
                (Some(runs::State::Running), _) => (
                    "its run is under way".to_owned(),
                    format!("wait for it, or end it with `git pcc stop {name}`"),
                ),
                (Some(_), _) => (
                    "the work of its last run has not been collected".to_owned(),
                    "run `git pcc cleanup` first".to_owned(),
                ),
                (_, Some(operation)) => (
                    format!("a {operation} is under way in it"),
                    "see `git pcc conflicts` there".to_owned(),
                ),
                _ if self.request.all && presence.is_mid_turn(session) => (
                    "its agent is in mid-turn".to_owned(),
                    format!("`git pcc land {name}` lands its commits so far"),
                ),
                _ => return Ok(()),
            };
        Err(Error::environment(cause).hint(hint))
    }

    /// What a run left when it was cut short may pass a check and still be half a task.
    pub(super) fn check_finished(&self, past: &Past, run: Option<&RunReport>) -> Result<()> {
        let is_its_last_word = |run: &&RunReport| matches!(past, Past::Committed { last, .. } if run.end_commit.as_ref() == Some(last));
        let is_named = |run: &&RunReport| {
            self.request.names.iter().any(|it| it == run.name.as_str() || *it == run.branch)
        };
        let is_chosen_for_the_user = self.request.all || !self.request.names.is_empty();
        match run.filter(is_its_last_word).filter(|run| {
            is_chosen_for_the_user && !is_named(run) && run.outcome != RunOutcome::Success
        }) {
            Some(run) => Err(Error::environment(format!("its last run {}", run.outcome.words()))
                .hint(format!("`git pcc land {}` lands it as it is", run.name))),
            None => Ok(()),
        }
    }
}
