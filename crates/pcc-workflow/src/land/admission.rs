//! Takes sessions from the queue, and adds a link to the chain for each one that may go on to be checked.

use std::path::Path;

use pcc_core::config;
use pcc_core::error::{Error, Result};
use pcc_core::{BranchName, Oid, RunReport};
use pcc_repo::state::blocked::Blocked;
use pcc_repo::state::sessions::Session;
use pcc_repo::state::{own_check, work_state};
use pcc_run::check::Checker;

use super::Progress;
use super::candidate::Candidate;
use super::chain::Link;
use super::driver::Driver;

impl Driver<'_> {
    /// Tries pending sessions until one of them gets a link. Returns false if none did.
    pub(super) async fn extend_chain(&mut self) -> bool {
        while !self.is_interrupted().await
            && let Some(index) = self.pending.pop_first()
        {
            let known_fast_forwards = self.queue.upstreams.fast_forwards.len();
            let candidate = self.queue.candidate(index, &mut self.states[index]);
            if self.queue.upstreams.fast_forwards.len() > known_fast_forwards
                && let Some(synced) = self.queue.report.fast_forwarded.last()
            {
                (self.options.on_progress)(Progress::FastForwarded(synced));
            }

            let link = match candidate {
                Some(candidate) => self.make_link(index, candidate),
                None => Ok(None),
            };
            match link {
                Ok(Some(link)) => {
                    self.queue.chain.push(link);
                    return true;
                }
                Ok(None) => match self.queue.chain.last_mut() {
                    Some(last) => last.stopped_behind.push(index),
                    None => self.decide_next_step(index),
                },
                Err(error) => self.skip_for_unavailable_check(index, error),
            }
        }
        false
    }

    /// Returns `None` after noting in the session's item why it may not land. An error means that it cannot be checked.
    fn make_link(&mut self, index: usize, candidate: Candidate) -> Result<Option<Link>> {
        let Candidate { session, runs, target_move, .. } = &candidate;
        let shared_lines = self.shared_lines_on(&target_move.branch, &target_move.from)?;
        let checker = self.checker_for(session, runs, &shared_lines)?;
        if !self.queue.admits(index, &candidate, &checker.lines())? {
            return Ok(None);
        }

        let request = self.queue.request;
        let mut steps = Vec::new();
        if !request.dry_run && !request.skips_checks {
            if let Err(error) = checker.read_secrets(self.project) {
                let reason = format!("its own check cannot run: {}", error.with_next_step());
                self.queue.report.sessions[index].skip(Blocked::CheckUnavailable, reason);
                return Ok(None);
            }
            steps = self.checks.step_ids(&checker);
            // A check's sandbox takes its submodules from the main checkout.
            for submodule in &candidate.submodules {
                submodule.copy_to_main_checkout()?;
            }
            if steps.is_empty() && !self.has_warned_of_no_check {
                self.has_warned_of_no_check = true;
                self.events.warn(format!(
                    "nothing checks the work of {} before it lands; give --check COMMAND, or set land.check",
                    session.name
                ));
            }
        }

        let own_check = own_check::load(self.project, session)?;
        let is_suspect = !self.queue.report.sessions[index].changed_tests.is_empty()
            || work_state::failed_check(self.project, session, &own_check).is_some();
        let has_any_check =
            !steps.is_empty() || self.queue.chain.iter().any(|link| !link.steps.is_empty());
        Ok(Some(Link {
            index,
            tree: self.project.repo.tree_of(&target_move.to)?,
            is_checked_apart: is_suspect && has_any_check,
            steps,
            shared_lines,
            ends_batch: false,
            stopped_behind: Vec::new(),
            candidate,
        }))
    }

    /// Returns the lines that every session must pass which lands on this commit of a target.
    pub(super) fn shared_lines_on(&self, branch: &BranchName, commit: &Oid) -> Result<Vec<String>> {
        if self.queue.request.skips_checks {
            return Ok(Vec::new());
        }
        // The file in the main checkout may have uncommitted edits, which count until a session changes that file.
        let settings_at =
            |commit| self.project.repo.file_at(commit, Path::new(config::COMMITTED_FILE));
        if let Some(last) = self.queue.chain.last()
            && settings_at(&last.candidate.target_move.from) == settings_at(commit)
        {
            return Ok(last.shared_lines.clone());
        }
        own_check::shared_commands_on(self.project, &self.options.check, branch, commit)
    }

    /// Returns a session's own check, followed by the commands that apply to every session.
    pub(super) fn checker_for(
        &self,
        session: &Session,
        runs: &[RunReport],
        shared_lines: &[String],
    ) -> Result<Checker> {
        if self.queue.request.skips_checks {
            return Ok(Checker::default());
        }
        let common = &self.options.common;
        let own_check = own_check::load(self.project, session)?;
        let own = Checker::for_own_check(self.project, &own_check, common)?;
        own.with_shared(self.project, shared_lines, runs, common)
    }

    pub(super) fn skip_for_unavailable_check(&mut self, index: usize, error: Error) {
        let reason = format!("it could not be checked: {}", error.with_next_step());
        self.queue.report.sessions[index].skip(Blocked::CheckUnavailable, reason);
        self.first_error.get_or_insert(error);
        // This is announced at the end, unless it turns out that no check can run, which is then said only once.
        self.pending.remove(&index);
    }
}
