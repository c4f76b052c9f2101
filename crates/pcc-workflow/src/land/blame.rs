//! Decides what it means that the chain's first link fails a command: the target is red without it, the command is
//! flaky, or the session is at fault.

use pcc_core::error::Result;
use pcc_core::{CheckResult, Oid};
use pcc_repo::state::blocked::Blocked;

use super::Outcome;
use super::checks::{Job, StepId, Verdict};
use super::driver::Driver;

/// How the target does on a command without the session.
#[derive(PartialEq)]
enum TargetAlone {
    Passes,
    /// It should pass, and does not.
    IsRed,
    /// It fails a session's own check, which may well need that session's work.
    NeverPassed,
}

impl Driver<'_> {
    /// Examines the setback of the first link. Unless that was a flake, the link leaves the chain.
    pub(super) async fn examine_first_link(&mut self) {
        let Err(error) = self.find_cause_of_failure().await else { return };
        let index = self.queue.chain[0].index;
        self.discard_chain();
        self.skip_for_unavailable_check(index, error);
    }

    async fn find_cause_of_failure(&mut self) -> Result<()> {
        let job = self.queue.chain[0].job();
        let Some((step, _)) = self.checks.judge(&job).await? else { return Ok(()) };
        let target_alone = self.check_target_alone(step).await?;
        if target_alone == TargetAlone::IsRed {
            self.set_aside_for_red_target(step);
            return Ok(());
        }

        let failed_job = Job { steps: vec![step], ..job };
        if let Some((_, failure)) = self.checks.judge_and_confirm(&failed_job).await? {
            self.blame_first_link(failure, &target_alone);
        }
        Ok(())
    }

    async fn check_target_alone(&mut self, step: StepId) -> Result<TargetAlone> {
        let link = &self.queue.chain[0];
        let target_move = &link.candidate.target_move;
        let on_target = self.job_on(&target_move.from, step)?;
        if self.checks.what_is_left_of(&on_target).is_some() {
            self.events.note(format!("checking {} alone", target_move.branch));
        }
        if self.checks.judge(&on_target).await?.is_none() {
            return Ok(TargetAlone::Passes);
        }

        // A session's own check says something of the target only if it passed before the session's work.
        if !link.shared_lines.iter().any(|line| line == self.checks.line(step)) {
            let before_its_work = self.job_on(&link.candidate.base, step)?;
            if self.checks.judge(&before_its_work).await?.is_some() {
                return Ok(TargetAlone::NeverPassed);
            }
        }
        if self.checks.judge_and_confirm(&on_target).await?.is_none() {
            return Ok(TargetAlone::Passes);
        }
        self.red_targets.insert((on_target.commit, step));
        Ok(TargetAlone::IsRed)
    }

    fn job_on(&self, commit: &Oid, step: StepId) -> Result<Job> {
        let tree = self.project.repo.tree_of(commit)?;
        Ok(Job { commit: commit.clone(), tree, steps: vec![step] })
    }

    /// Whether the commit under the chain has been confirmed to fail a command that it should pass.
    pub(super) fn is_target_known_to_be_red(&self, step: StepId) -> bool {
        let commit = &self.queue.chain[0].candidate.target_move.from;
        self.red_targets.contains(&(commit.clone(), step))
    }

    fn blame_first_link(&mut self, failure: CheckResult, target_alone: &TargetAlone) {
        let link = &self.queue.chain[0];
        let index = link.index;
        let name = &link.candidate.session.name;
        let target = &link.candidate.target_move.branch;
        let mut reason = format!(
            "together with {target}, it fails the check `{}`: {}",
            failure.command,
            failure.detail.as_deref().unwrap_or_default()
        );
        if *target_alone == TargetAlone::NeverPassed {
            reason += &format!("; {target} fails it without this session too");
        }
        if failure.reused {
            reason +=
                &format!("; that is an earlier result, and `git pcc land {name}` checks again");
        }
        let passed =
            link.steps.iter().map_while(|step| match self.checks.verdict(&link.tree, *step) {
                Some(Verdict::Passed(result)) => Some(result.clone()),
                _ => None,
            });
        let results = passed.chain([failure.clone()]).collect();

        self.failure_rate.bad += 1;
        self.discard_chain();
        let item = &mut self.queue.report.sessions[index];
        item.end(Outcome::CheckFailed, Some(reason));
        item.check = Some(failure);
        item.checks = results;
        self.decide_next_step(index);
    }

    /// Takes the sessions that have failed on a red target out of the queue, and blames none of them. The others are
    /// still tried, since one of them may fix the target.
    pub(super) fn set_aside_for_red_target(&mut self, step: StepId) {
        let chain = &self.queue.chain;
        let target = chain[0].candidate.target_move.branch.clone();
        let commit = chain[0].candidate.target_move.from.clone();
        let last_failure = chain.iter().rposition(|link| {
            matches!(self.checks.verdict(&link.tree, step), Some(Verdict::Failed(_)))
        });
        // With `--batch 1`, a session that has failed only on top of others still gets a check of its own.
        let last = if self.options.batch == Some(1) { 0 } else { last_failure.unwrap_or(0) };
        let failed = chain[..=last].iter();
        let indexes: Vec<_> =
            failed.filter(|link| link.steps.contains(&step)).map(|link| link.index).collect();

        if let Ok(job) = self.job_on(&commit, step)
            && let Some(Verdict::Failed(failure)) = self.checks.verdict(&job.tree, step)
        {
            self.queue.report.note_red_target(&target, failure);
        }
        let red_target = self.queue.report.red_targets.iter().find(|red| red.branch == target);
        let failure = red_target.map(|red| red.check.clone());
        self.discard_chain();
        for index in indexes {
            let item = &mut self.queue.report.sessions[index];
            item.skip(Blocked::TargetRed, format!("it waits for {target} to be green"));
            item.target = Some(target.clone());
            item.check = failure.clone();
            self.decide_next_step(index);
        }
    }
}
