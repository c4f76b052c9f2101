//! Looks at a candidate before any check runs, and stops it for what is already known to be wrong, or could only be
//! shown to be right by a check. A dry run meets the same gates.

use pcc_core::CheckResult;
use pcc_core::error::Result;
use pcc_repo::coordination::forecast::{self, Break};
use pcc_repo::integration::changed_tests;
use pcc_repo::state::blocked::Blocked;
use pcc_repo::state::sessions::Sessions;
use pcc_repo::state::{own_check, work_state};

use super::candidate::Candidate;
use super::queue::Queue;
use super::{Item, Outcome};
use crate::compare;

/// Why a candidate goes no further.
enum Rejection {
    OwnCheckFailed(CheckResult),
    WeakensTests,
    /// There is no check, and the result has these breaks.
    NeedsCheck(Vec<Break>),
}

impl Queue<'_> {
    /// Whether the candidate may go on to be checked with `commands`, and to land. If not, its item says why.
    pub fn admits(
        &mut self,
        index: usize,
        candidate: &Candidate,
        commands: &[String],
    ) -> Result<bool> {
        let Candidate { session, target_move, runs, .. } = candidate;
        let changed_tests =
            changed_tests::find(&self.project.repo, &target_move.from, &target_move.to, commands)?;
        let rejection = self.find_rejection(candidate, !commands.is_empty())?;

        let item = &mut self.report.sessions[index];
        item.changed_tests = changed_tests;
        item.check_commands = commands.to_vec();
        if let Some(rejection) = rejection {
            reject(item, rejection);
            return Ok(false);
        }
        if let Some(run) = work_state::failed_run(self.project, session, runs) {
            let warning =
                format!("{} may be unfinished: its task {}", item.name, run.outcome.description());
            self.report.warn_once(warning);
        }
        Ok(true)
    }

    fn find_rejection(&self, candidate: &Candidate, has_check: bool) -> Result<Option<Rejection>> {
        let Candidate { session, tip, target_move, .. } = candidate;
        if !self.is_named(&*self.sessions.get(self.project)?, session) {
            let own_check = own_check::load(self.project, session)?;
            // A rebase makes a new commit, which a check may judge afresh.
            if let Some(check) = work_state::failed_check(self.project, session, &own_check)
                && (check.commit == *tip || !has_check)
            {
                return Ok(Some(Rejection::OwnCheckFailed(check.clone())));
            }
            if self.is_outranked_for_its_tests(candidate)? {
                return Ok(Some(Rejection::WeakensTests));
            }
        }
        if has_check || self.request.skips_checks {
            return Ok(None);
        }

        let sides = [(session.name.as_str(), tip), (&*target_move.branch, &target_move.from)];
        let breaks =
            forecast::breaks_in_merge(self.project, &candidate.base, sides, &target_move.to)?;
        Ok(if breaks.is_empty() { None } else { Some(Rejection::NeedsCheck(breaks)) })
    }

    /// Whether another attempt at the same task ranks higher, because this one deletes or changes the target's tests.
    fn is_outranked_for_its_tests(&self, candidate: &Candidate) -> Result<bool> {
        let Some(task) = candidate.session.attempt_of() else { return Ok(false) };
        let sessions = Sessions::load(self.project)?;
        let attempts = compare::measure(self.project, &sessions.attempts_of(task.as_str()))?;
        let own = attempts.iter().find(|attempt| attempt.name == candidate.session.name);
        Ok(own.is_some_and(|attempt| attempt.is_outranked_for_its_tests(&attempts)))
    }
}

fn reject(item: &mut Item, rejection: Rejection) {
    let name = item.name.clone();
    match rejection {
        Rejection::OwnCheckFailed(check) => {
            let reason = format!(
                "it failed its own check `{}`: {}; `git pcc land {name}` checks it again",
                check.command,
                check.detail.as_deref().unwrap_or_default()
            );
            item.end(Outcome::CheckFailed, Some(reason));
            item.check = Some(check);
        }
        Rejection::WeakensTests => {
            let reason = format!(
                "{}; read `git pcc diff {name}`, and if that is right, run `git pcc land {name}`",
                compare::WEAKENS_TESTS
            );
            item.skip(Blocked::WeakensTests, reason);
        }
        Rejection::NeedsCheck(breaks) => {
            let causes: Vec<_> = breaks.iter().map(|found| found.describe(None)).collect();
            let reason = format!(
                "no check is set, and the result may not work:\n{}\n\
                 give --check COMMAND or set land.check; --no-check lands it as it is",
                causes.join("\n")
            );
            item.end(Outcome::Conflict, Some(reason));
            item.breaks = breaks;
        }
    }
}
