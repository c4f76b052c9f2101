//! Runs a landing's checks, several at once, and remembers each verdict by its tree and its command.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, select_all};
use pcc_core::error::{Error, Result};
use pcc_core::process::on_its_own_thread;
use pcc_core::{CheckResult, Oid};
use pcc_repo::project::Project;
use pcc_run::EventSink;
use pcc_run::check::{CheckStep, Checker, Execution, FilesRead, Finding};
use tokio_util::sync::CancellationToken;

/// Identifies one command with the options of its sandbox. Sessions that share a command share its id.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct StepId(usize);

/// Commands to run on one commit, in order, until one fails.
#[derive(Clone)]
pub struct Job {
    pub commit: Oid,
    pub tree: Oid,
    pub steps: Vec<StepId>,
}

/// What is known of one command on one tree.
pub enum Verdict {
    Passed(CheckResult),
    Failed(CheckResult),
    /// The command could not be run.
    Unavailable(Error),
}

/// What each step of a job gave, up to the first that did not pass.
type JobResults = Vec<Result<Finding>>;

struct RunningJob {
    job: Job,
    cancellation: CancellationToken,
    results: LocalBoxFuture<'static, JobResults>,
}

/// A pass for which it is known which files the command has read.
struct RecordedPass {
    step: StepId,
    result: CheckResult,
    files_read: FilesRead,
}

pub struct Checks<'a> {
    project: &'a Project,
    events: &'a EventSink,
    /// How many jobs may run at once.
    pub slots: usize,
    /// Whether a failure that an earlier command has stored counts, without a new run.
    reuses_failures: bool,
    /// Whether checks record the files that they read.
    pub records_reads: bool,
    steps: Vec<CheckStep>,
    verdicts: HashMap<(Oid, StepId), Verdict>,
    recorded_passes: Vec<RecordedPass>,
    flaky_steps: HashSet<StepId>,
    running: Vec<RunningJob>,
    /// How many jobs have used a sandbox.
    pub run_count: usize,
}

impl<'a> Checks<'a> {
    pub fn new(
        project: &'a Project,
        events: &'a EventSink,
        slots: usize,
        reuses_failures: bool,
    ) -> Self {
        Self {
            project,
            events,
            slots,
            reuses_failures,
            records_reads: false,
            steps: Vec::new(),
            verdicts: HashMap::new(),
            recorded_passes: Vec::new(),
            flaky_steps: HashSet::new(),
            running: Vec::new(),
            run_count: 0,
        }
    }

    /// Returns the id of each of a check's commands.
    pub fn step_ids(&mut self, checker: &Checker) -> Vec<StepId> {
        let mut ids = Vec::new();
        for step in &checker.commands {
            let known = self.steps.iter().position(|known| known.is_same_as(step));
            ids.push(StepId(known.unwrap_or(self.steps.len())));
            if known.is_none() {
                self.steps.push(step.clone());
            }
        }
        ids
    }

    /// Returns a command's line, as it may be shown.
    pub fn line(&self, step: StepId) -> &str {
        self.steps[step.0].shown()
    }

    pub fn verdict(&self, tree: &Oid, step: StepId) -> Option<&Verdict> {
        self.verdicts.get(&(tree.clone(), step))
    }

    /// Returns the first of a job's commands that is known not to pass, with its verdict.
    pub fn first_setback(&self, job: &Job) -> Option<(StepId, &Verdict)> {
        job.steps.iter().find_map(|step| match self.verdict(&job.tree, *step)? {
            Verdict::Passed(_) => None,
            verdict => Some((*step, verdict)),
        })
    }

    /// Returns the job without the commands whose verdict is known, or `None` if that leaves none.
    pub fn what_is_left_of(&self, job: &Job) -> Option<Job> {
        let mut left = job.clone();
        left.steps.retain(|step| self.verdict(&job.tree, *step).is_none());
        if left.steps.is_empty() { None } else { Some(left) }
    }

    /// Lets a command's earlier pass stand for a job whose commit differs only in files that the command did not read.
    pub fn carry_over_passes(&mut self, job: &Job) {
        let repo = &self.project.repo;
        for RecordedPass { step, result, files_read } in self.recorded_passes.iter().rev() {
            if job.steps.contains(step)
                && self.verdict(&job.tree, *step).is_none()
                && let Ok(true) = files_read.is_unaffected_by(repo, &result.commit, &job.commit)
            {
                let line = self.line(*step);
                self.events.note(format!(
                    "`{line}` read none of the files that have changed, so its pass stands"
                ));
                let result = CheckResult { reused: true, ..result.clone() };
                self.verdicts.insert((job.tree.clone(), *step), Verdict::Passed(result));
            }
        }
    }

    /// Whether any check has come to a verdict.
    pub fn has_judged_anything(&self) -> bool {
        self.verdicts.values().any(|verdict| !matches!(verdict, Verdict::Unavailable(_)))
    }

    /// Returns the lines of the commands that have both failed and passed on one tree.
    pub fn flaky_lines(&self) -> Vec<String> {
        let mut lines: Vec<_> =
            self.flaky_steps.iter().map(|step| self.line(*step).to_owned()).collect();
        lines.sort();
        lines.dedup();
        lines
    }

    pub fn running_count(&self) -> usize {
        self.running.len()
    }

    /// Starts a job, unless its tree is being checked or no slot is free. Returns whether it did.
    pub fn start(&mut self, job: Job) -> bool {
        let is_running = self.running.iter().any(|running| running.job.tree == job.tree);
        if is_running || self.running.len() >= self.slots {
            return false;
        }

        let cancellation = CancellationToken::new();
        let mut steps = Vec::new();
        for step in &job.steps {
            let earlier_failures = match self.verdict(&job.tree, *step) {
                Some(Verdict::Failed(result)) => result.failures,
                _ => 0,
            };
            let execution = Execution {
                reuses_failures: self.reuses_failures && earlier_failures == 0,
                earlier_failures,
                records_reads: self.records_reads,
                cancellation: cancellation.clone(),
            };
            steps.push((self.steps[step.0].clone(), execution));
        }

        let project = self.project.clone();
        let events = self.events.clone();
        let commit = job.commit.clone();
        let thread = on_its_own_thread(async move || {
            let mut results = Vec::new();
            for (step, execution) in steps {
                let finding = step.execute(&project, &commit, &execution, &events).await;
                let has_passed = finding.as_ref().is_ok_and(|finding| finding.result.passed);
                results.push(finding);
                if !has_passed {
                    break;
                }
            }
            results
        });
        let results = thread.map(|ended| ended.unwrap_or_else(|error| vec![Err(error)]));
        self.running.push(RunningJob { job, cancellation, results: results.boxed_local() });
        true
    }

    /// Cancels each running job whose tree none of the wanted jobs has.
    pub fn cancel_all_but(&self, wanted: &[Job]) {
        for running in &self.running {
            if wanted.iter().all(|job| job.tree != running.job.tree) {
                running.cancellation.cancel();
            }
        }
    }

    /// Cancels all jobs, and waits until their sandboxes are gone.
    pub async fn stop(&mut self) {
        self.cancel_all_but(&[]);
        while !self.running.is_empty() {
            self.wait_for_a_job().await;
        }
    }

    /// Waits until a running job ends, but no longer than `limit`. Returns whether one has ended.
    pub async fn wait_for_a_job_within(&mut self, limit: Duration) -> bool {
        tokio::time::timeout(limit, self.wait_for_a_job()).await.is_ok()
    }

    /// Waits until one of the running jobs ends, of which there must be some, and keeps its verdicts.
    async fn wait_for_a_job(&mut self) {
        let (results, position, _) =
            select_all(self.running.iter_mut().map(|running| &mut running.results)).await;
        let RunningJob { job, cancellation, .. } = self.running.remove(position);

        let has_used_a_sandbox = |result: &Result<Finding>| match result {
            Ok(finding) => !finding.result.reused,
            Err(_) => cancellation.is_cancelled(),
        };
        if results.iter().any(has_used_a_sandbox) {
            self.run_count += 1;
        }

        for (step, result) in job.steps.into_iter().zip(results) {
            let verdict = match result {
                Ok(Finding { result, files_read }) if result.passed => {
                    if let Some(files_read) = files_read {
                        let pass = RecordedPass { step, result: result.clone(), files_read };
                        self.recorded_passes.push(pass);
                    }
                    if result.is_flaky() {
                        self.flaky_steps.insert(step);
                    }
                    Verdict::Passed(result)
                }
                // A command may exit with an error just because it was interrupted.
                _ if cancellation.is_cancelled() => continue,
                Ok(Finding { result, .. }) => Verdict::Failed(result),
                Err(error) => Verdict::Unavailable(error),
            };
            self.verdicts.insert((job.tree.clone(), step), verdict);
        }
    }

    /// Runs a job with no other beside it, so that no other check can be the cause of a failure.
    async fn run_alone(&mut self, job: Job) {
        self.stop().await;
        self.start(job);
        self.wait_for_a_job().await;
    }

    /// Returns the failure of the first of a job's commands that fails, or `None` if all pass. It runs only those
    /// whose verdict is not known.
    pub async fn judge(&mut self, job: &Job) -> Result<Option<(StepId, CheckResult)>> {
        if self.first_setback(job).is_none()
            && let Some(left) = self.what_is_left_of(job)
        {
            self.run_alone(left).await;
        }
        match self.first_setback(job) {
            Some((step, Verdict::Failed(result))) => Ok(Some((step, result.clone()))),
            Some((_, Verdict::Unavailable(error))) => Err(error.clone()),
            Some((_, Verdict::Passed(_))) | None => Ok(None),
        }
    }

    /// Does the same as [`Self::judge`], but repeats a command that fails until it passes or the failure is confirmed.
    pub async fn judge_and_confirm(&mut self, job: &Job) -> Result<Option<(StepId, CheckResult)>> {
        while let Some((step, failure)) = self.judge(job).await? {
            if failure.failures >= self.failures_to_confirm(step)? {
                return Ok(Some((step, failure)));
            }
            self.events
                .note(format!("running `{}` again, to confirm its failure", self.line(step)));
            self.run_alone(Job { steps: vec![step], ..job.clone() }).await;
        }
        Ok(None)
    }

    fn failures_to_confirm(&self, step: StepId) -> Result<u32> {
        self.steps[step.0].failures_to_confirm(self.project, self.flaky_steps.contains(&step))
    }
}
