//! Runs a session's check on trees that are only being tried out, up to a limit.

use pcc_core::error::{Error, Result};
use pcc_core::{CheckResult, Oid};
use pcc_repo::project::Project;

use crate::land::checks::{Checks, Job, StepId};

/// After this many checks, one landing tries no further tree for the resolutions of a session.
pub const MAX_CHECKS: usize = 12;

pub struct Trials<'a, 'checks> {
    pub project: &'a Project,
    pub checks: &'a mut Checks<'checks>,
    /// The commands of the session's check.
    pub steps: Vec<StepId>,
    /// The target's commit, which becomes the parent of each tree that is tried.
    pub onto: &'a Oid,
    pub checks_spent: &'a mut usize,
}

impl Trials<'_, '_> {
    /// Returns the check's command lines.
    pub fn lines(&self) -> Vec<String> {
        self.steps.iter().map(|step| self.checks.line(*step).to_owned()).collect()
    }

    /// Returns the result of the command that fails on a tree, or `None` if the check passes. A failure is confirmed
    /// first, so that a flake neither rejects a resolution nor counts as evidence for it.
    pub async fn run(&mut self, tree: &Oid) -> Result<Option<CheckResult>> {
        let job = self.job_within_limit(tree)?;
        let runs_before = self.checks.run_count;
        let failure = self.checks.judge_and_confirm(&job).await;
        *self.checks_spent += self.checks.run_count - runs_before;
        Ok(failure?.map(|(_, result)| result))
    }

    fn job_within_limit(&self, tree: &Oid) -> Result<Job> {
        if *self.checks_spent >= MAX_CHECKS {
            return Err(Error::environment(format!(
                "{MAX_CHECKS} checks did not show that a likely resolution works"
            )));
        }
        let message = "git-pcc: trial of a resolution\n";
        let commit = self.project.repo.commit_as_git_pcc(tree, &[self.onto], message)?;
        Ok(Job { commit, tree: tree.clone(), steps: self.steps.clone() })
    }
}
