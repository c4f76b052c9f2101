//! Resolves, without an agent, conflicts that the safe rules leave. These are steps 2 and 3 of the ladder:
//! `lock_files` has a lock file made again by its own tool, and `tested` has the check judge a likely resolution.
//!
//! A resolution is kept for the three versions of its file. The session then goes through the queue again, where the
//! merge uses that resolution and the result is checked like any other.

pub(super) mod lock_files;
mod tested;
mod trials;

use std::path::PathBuf;

use pcc_core::Oid;
use pcc_core::error::Result;
use pcc_git::Unmerged;
use pcc_repo::integration::rebase::resolutions::{KnownResolution, PartialMerge, Tier};
use pcc_repo::project::Project;
use pcc_repo::state::sessions::Session;
use pcc_run::check::{Checker, with_template_of};
use pcc_run::{EventSink, Request};

use super::driver::Driver;
use super::session_state::{LastMerge, SessionState};
use trials::Trials;

/// What each step of the ladder is given.
struct Context<'a> {
    project: &'a Project,
    session: &'a Session,
    /// The target's commit, which is "ours" in the merge.
    onto: &'a Oid,
    /// The session's commit, which is "theirs".
    tip: &'a Oid,
    /// The options for a sandbox: the command's own, with the template of the session's runs.
    sandbox: Request,
    /// The files that still conflict, and that this step is not given.
    other_conflicts: Vec<PathBuf>,
    events: &'a EventSink,
}

/// The result of a step that has resolved its files.
struct Settled {
    tree: Oid,
    files: Vec<(PathBuf, Tier)>,
}

/// The conflicted files that each step is to be tried on.
#[derive(Default)]
struct Plan {
    to_regenerate: Vec<Unmerged>,
    to_test: Vec<Unmerged>,
}

impl Driver<'_> {
    /// Whether a step of the ladder is worth trying on a session's conflicts.
    pub(super) fn can_resolve_conflicts(&self, index: usize) -> bool {
        let plan = self.plan_ladder(index);
        !plan.to_regenerate.is_empty() || !plan.to_test.is_empty()
    }

    fn plan_ladder(&self, index: usize) -> Plan {
        let state = &self.states[index];
        let Some(merge @ LastMerge { partial: Some(partial), .. }) = &state.last_merge else {
            return Plan::default();
        };
        if self.queue.request.dry_run {
            return Plan::default();
        }
        let (lock_files, others): (Vec<_>, Vec<_>) = partial
            .open_files
            .iter()
            .cloned()
            .partition(|file| lock_files::is_lock_file(&file.path));
        let is_untried =
            |files: &[Unmerged]| files.iter().any(|file| !state.tried_conflicts.contains(file));

        let can_regenerate = is_untried(&lock_files);
        let can_test = !partial.has_other_conflicts
            && (lock_files.is_empty() || can_regenerate)
            && is_untried(&others)
            && state.trial_checks < trials::MAX_CHECKS
            && self.checker_of(merge).is_ok_and(|checker| !checker.commands.is_empty())
            && tested::has_proposal(self.project, &others);
        // An agent is spared the lock files. Without one, they are of use only if nothing else will be left.
        let is_of_use =
            self.options.fix || can_test || (others.is_empty() && !partial.has_other_conflicts);
        Plan {
            to_regenerate: if can_regenerate && is_of_use { lock_files } else { Vec::new() },
            to_test: if can_test { others } else { Vec::new() },
        }
    }

    fn checker_of(&self, merge: &LastMerge) -> Result<Checker> {
        let shared_lines = self.shared_lines_on(&merge.target, &merge.onto)?;
        self.checker_for(&merge.session, &merge.runs, &shared_lines)
    }

    /// Tries the steps on a session's conflicts, and keeps the resolutions that they find.
    pub(super) async fn resolve_conflicts(&mut self, index: usize) {
        let plan = self.plan_ladder(index);
        let mut state = std::mem::take(&mut self.states[index]);
        state.tried_conflicts.extend(plan.to_regenerate.iter().chain(&plan.to_test).cloned());
        state.ladder_failures.clear();
        self.queue.record_landings();

        if let Some(mut merge) = state.last_merge.take()
            && let Some(partial) = merge.partial.take()
            && let Err(error) = self.run_steps(&plan, &merge, &partial, &mut state).await
        {
            let next_step = error.hint.map(|hint| format!("; {hint}")).unwrap_or_default();
            state.ladder_failures.push(error.message + &next_step);
        }
        self.states[index] = state;
    }

    async fn run_steps(
        &mut self,
        plan: &Plan,
        merge: &LastMerge,
        partial: &PartialMerge,
        state: &mut SessionState,
    ) -> Result<()> {
        let project = self.project;
        let common = &self.options.common;
        let other_files =
            partial.open_files.iter().filter(|file| !plan.to_regenerate.contains(file));
        let mut context = Context {
            project,
            session: &merge.session,
            onto: &merge.onto,
            tip: &merge.tip,
            sandbox: Request {
                options: with_template_of(project, &merge.runs, &common.options),
                ..common.clone()
            },
            other_conflicts: other_files.map(|file| file.path.clone()).collect(),
            events: self.events,
        };

        let mut tree = partial.write_tree(&project.repo)?;
        if !plan.to_regenerate.is_empty() {
            let settled = lock_files::regenerate(&context, &tree, &plan.to_regenerate).await?;
            state.known_resolutions.extend(settled.resolutions(project, &plan.to_regenerate)?);
            tree = settled.tree;
        }
        if !plan.to_test.is_empty() {
            context.other_conflicts.clear();
            let steps = self.checks.step_ids(&self.checker_of(merge)?);
            let mut trials = Trials {
                project,
                checks: &mut self.checks,
                steps,
                onto: &merge.onto,
                checks_spent: &mut state.trial_checks,
            };
            let settled = tested::resolve(&context, &mut trials, &tree, &plan.to_test).await?;
            state.known_resolutions.extend(settled.resolutions(project, &plan.to_test)?);
        }
        Ok(())
    }

    /// Adds to a session's reason why the ladder did not resolve its conflicts.
    pub(super) fn explain_ladder_failures(&mut self, index: usize) {
        let item = &mut self.queue.report.sessions[index];
        if !item.conflicts.is_empty()
            && let Some(reason) = &mut item.reason
        {
            for failure in &self.states[index].ladder_failures {
                *reason += &format!("\n{failure}");
            }
        }
    }
}

impl Settled {
    /// Pairs each of the conflicts that was settled with its resolved file.
    fn resolutions(
        &self,
        project: &Project,
        conflicts: &[Unmerged],
    ) -> Result<Vec<KnownResolution>> {
        let tier_of = |path: &PathBuf| {
            self.files.iter().find(|(file, _)| file == path).map(|(_, tier)| *tier)
        };
        let mut resolutions = Vec::new();
        for entry in
            project.repo.tree_entries(&self.tree, |entry| tier_of(&entry.path).is_some())?
        {
            if let Some(tier) = tier_of(&entry.path)
                && let Some(conflict) = conflicts.iter().find(|file| file.path == entry.path)
            {
                resolutions.push(KnownResolution { conflict: conflict.clone(), entry, tier });
            }
        }
        Ok(resolutions)
    }
}
