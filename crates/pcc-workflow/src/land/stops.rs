//! Looks at a candidate before any check runs, and sets its session aside for what is already known to be wrong or
//! could only be shown right by a check. A dry run meets the same stops.

use pcc_core::Check;
use pcc_core::error::Result;
use pcc_repo::coordination::forecast::{self, Break};
use pcc_repo::integration::changed_tests;
use pcc_repo::state::sessions::Sessions;
use pcc_repo::state::{own_check, work_state};

use super::{Candidate, Item, Outcome, Queue};
use crate::compare;

/// Why a candidate goes no further.
enum Stop {
    OwnCheckFailed(Check),
    WeakensTests,
    /// There is no check, and the result has these breaks.
    NeedsCheck(Vec<Break>),
}

impl Queue<'_> {
    /// Whether the candidate may go on to be checked with `commands`, and to land. If not, its item says why.
    pub fn admits(
        &mut self,
        at: usize,
        candidate: &Candidate,
        commands: &[String],
    ) -> Result<bool> {
        let Candidate { session, moves, runs, .. } = candidate;
        let changed_tests =
            changed_tests::find(&self.project.repo, &moves.from, &moves.to, commands)?;
        let stop = self.find_stop(candidate, !commands.is_empty())?;
        let item = &mut self.report.sessions[at];
        item.changed_tests = changed_tests;
        item.check_commands = commands.to_vec();
        if let Some(stop) = stop {
            set_aside(item, stop);
            return Ok(false);
        }
        if let Some(run) = work_state::failed_run(self.project, session, runs) {
            let warning =
                format!("{} may be unfinished: its task {}", item.name, run.outcome.words());
            if !self.report.warnings.contains(&warning) {
                self.report.warnings.push(warning);
            }
        }
        Ok(true)
    }

    fn find_stop(&self, candidate: &Candidate, has_check: bool) -> Result<Option<Stop>> {
        let Candidate { session, tip, moves, .. } = candidate;
        if !self.is_named(session)? {
            let own = own_check::load(self.project, session)?;
            // A rebase makes a new commit, which a check may judge afresh.
            if let Some(check) = work_state::failed_check(self.project, session, &own)
                && (check.commit == *tip || !has_check)
            {
                return Ok(Some(Stop::OwnCheckFailed(check.clone())));
            }
            if self.is_outranked_for_its_tests(candidate)? {
                return Ok(Some(Stop::WeakensTests));
            }
        }
        if has_check || self.request.skips_checks {
            return Ok(None);
        }
        let sides = [(session.name.as_str(), tip), (&*moves.branch, &moves.from)];
        let breaks = forecast::breaks_in_merge(self.project, &candidate.base, sides, &moves.to)?;
        Ok((!breaks.is_empty()).then_some(Stop::NeedsCheck(breaks)))
    }

    fn is_outranked_for_its_tests(&self, candidate: &Candidate) -> Result<bool> {
        let Some(task) = candidate.session.attempt_of() else { return Ok(false) };
        let roster = Sessions::load(self.project)?;
        let attempts = compare::measure(self.project, &roster.attempts_of(task.as_str()))?;
        let own = attempts.iter().find(|it| it.name == candidate.session.name);
        Ok(own.is_some_and(|it| it.is_outranked_for_its_tests(&attempts)))
    }
}

fn set_aside(item: &mut Item, stop: Stop) {
    let name = item.name.clone();
    match stop {
        Stop::OwnCheckFailed(check) => {
            let reason = format!(
                "it failed its own check `{}`: {}; `git pcc land {name}` checks it again",
                check.command,
                check.detail.as_deref().unwrap_or_default()
            );
            item.end(Outcome::CheckFailed, Some(reason));
            item.check = Some(check);
        }
        Stop::WeakensTests => {
            let reason = format!(
                "{}; read `git pcc diff {name}`, and if that is right, run `git pcc land {name}`",
                compare::WEAKENS_TESTS
            );
            item.end(Outcome::Skipped, Some(reason));
        }
        Stop::NeedsCheck(breaks) => {
            let causes: Vec<_> = breaks.iter().map(|it| it.sentence(None)).collect();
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
