//! Finds what deserves a look in a session's work, besides its diff.

use std::collections::BTreeSet;

use pcc_core::error::Result;
use pcc_core::{RunReport, TestChange, units};
use pcc_store::reviews::{Change, ReviewRecord};
use serde::Serialize;

use super::Review;
use crate::backlog::{Stage, Task};
use crate::integration::approval::Comparison;
use crate::integration::rebase::merger::Merger;
use crate::integration::rebase::resolutions::Tier;
use crate::integration::{changed_tests, sensitive_paths};
use crate::state::own_work::OwnWork;
use crate::state::work_state;

#[derive(Clone, PartialEq, Serialize)]
pub struct Flag {
    pub kind: FlagKind,
    pub path: Option<String>,
    /// What is to be known, in words that follow the path if there is one.
    pub text: String,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FlagKind {
    Secret,
    /// A file that tools on the host or CI obey.
    SensitiveFile,
    ChangedTest,
    FailedCheck,
    /// Its task or its last run has not come to a good end.
    Unfinished,
    ReviewerFindings,
    Conflict,
    /// A conflict that a rule or an agent has resolved, or that a rule will.
    Resolution,
    Unchecked,
    /// Work that is not in the diff: kept refs, ignored files, or uncommitted edits.
    KeptWork,
    Warning,
}

impl FlagKind {
    pub(super) fn weight(self) -> u32 {
        match self {
            Self::Secret => 6,
            Self::SensitiveFile => 5,
            Self::ChangedTest | Self::FailedCheck | Self::Unfinished => 4,
            Self::ReviewerFindings | Self::Conflict => 3,
            Self::Resolution => 2,
            Self::Unchecked | Self::KeptWork | Self::Warning => 1,
        }
    }

    fn flag(self, text: impl Into<String>) -> Flag {
        Flag { kind: self, path: None, text: text.into() }
    }

    fn flag_on(self, path: &str, text: impl Into<String>) -> Flag {
        Flag { kind: self, path: Some(path.to_owned()), text: text.into() }
    }
}

pub(super) fn of_warnings(warnings: &[String]) -> Vec<Flag> {
    warnings.iter().map(|warning| FlagKind::Warning.flag(warning)).collect()
}

/// The work that is under review, and what is known of how it came about.
pub(super) struct Subject<'a> {
    pub comparison: Comparison<'a>,
    pub work: &'a OwnWork,
    pub runs: &'a [RunReport],
    pub task: Option<&'a Task>,
    pub record: &'a ReviewRecord,
}

impl Subject<'_> {
    /// `commands` are the lines of the session's check.
    pub fn find_flags(&self, review: &Review, commands: &[String]) -> Result<Vec<Flag>> {
        let target = review.target.as_deref().unwrap_or("its target");
        let mut flags = self.of_files(commands)?;
        flags.extend(self.of_check(review));
        flags.extend(self.of_ending(review));
        flags.extend(self.of_past_resolutions(review, target));
        flags.extend(self.of_coming_merge(target)?);
        flags.extend(self.of_runs()?);
        if self.record.findings.as_ref().is_some_and(|findings| findings.text.is_some()) {
            flags.push(FlagKind::ReviewerFindings.flag("the reviewer has findings"));
        }
        flags.sort_by_key(|flag| std::cmp::Reverse(flag.kind.weight()));
        flags.dedup();
        Ok(flags)
    }

    fn of_files(&self, commands: &[String]) -> Result<Vec<Flag>> {
        let repo = &self.comparison.project.repo;
        let OwnWork { base, tip, .. } = self.work;
        let mut flags = Vec::new();
        for file in sensitive_paths::flag(repo, &repo.changes(base, tip)?)? {
            let text = format!("tools obey this file ({})", file.reason);
            flags.push(FlagKind::SensitiveFile.flag_on(&file.path, text));
        }
        for test in changed_tests::find(repo, base, tip, commands)? {
            let text = match test.change {
                TestChange::Changed => "existing tests are changed",
                TestChange::Deleted => "existing tests are deleted",
            };
            flags.push(FlagKind::ChangedTest.flag_on(&test.path, text));
        }
        Ok(flags)
    }

    fn of_check(&self, review: &Review) -> Option<Flag> {
        let Some(check) = &review.check else {
            return Some(FlagKind::Unchecked.flag("no check has run on it"));
        };
        if !check.passed {
            return Some(FlagKind::FailedCheck.flag(format!("it failed `{}`", check.command)));
        }
        if check.is_flaky() {
            let text = format!("`{}` both failed and passed on it", check.command);
            return Some(FlagKind::Warning.flag(text));
        }
        let checked = Change { base: self.work.base.clone(), tip: check.commit.clone() };
        if self.comparison.is_same(&checked) {
            None
        } else {
            Some(FlagKind::Unchecked.flag("the check ran on an earlier commit"))
        }
    }

    fn of_ending(&self, review: &Review) -> Option<Flag> {
        let Comparison { project, session, .. } = self.comparison;
        let has_failed_its_check = review.check.as_ref().is_some_and(|check| !check.passed);
        let text = match self.task.map(Task::stage) {
            _ if review.question.is_some() => "its agent waits for an answer".to_owned(),
            Some(Stage::Failed(_)) if has_failed_its_check => return None,
            Some(Stage::NeedsYou(stop) | Stage::Failed(stop) | Stage::Cancelled(stop)) => {
                stop.reason.clone()
            }
            Some(Stage::ToRun | Stage::ToFix | Stage::ToRepair(_)) => {
                "its agent has more to do".to_owned()
            }
            _ => {
                let run = work_state::failed_run(project, session, self.runs)?;
                format!("its run {}", run.outcome.description())
            }
        };
        Some(FlagKind::Unfinished.flag(text))
    }

    fn of_past_resolutions(&self, review: &Review, target: &str) -> Vec<Flag> {
        let mut flags = Vec::new();
        for path in &self.record.resolved_paths {
            flags.push(FlagKind::Resolution.flag_on(path, "a rebase resolved a conflict by rule"));
        }
        let repairs = self.task.map(|task| &task.progress.repairs);
        let repaired = repairs.map(|repairs| repairs.files.files()).unwrap_or_default();
        for file in &repaired {
            let text = match file.tier {
                Tier::Redone => "its agent did the task again, after a conflict",
                _ => "its agent resolved a conflict",
            };
            flags.push(FlagKind::Resolution.flag_on(&file.path, text));
        }
        if repaired.is_empty() && self.runs.iter().any(|run| run.repair && !run.is_failed_repair())
        {
            let text = format!("its agent has repaired {} to fit {target}", review.name);
            flags.push(FlagKind::Resolution.flag(text));
        }
        if let Some(repairs) = repairs {
            flags.extend(of_warnings(&repairs.warnings(&self.comparison.session.name, target)));
        }
        flags
    }

    /// Merges the work with its target in memory, as a landing would.
    fn of_coming_merge(&self, target: &str) -> Result<Vec<Flag>> {
        let OwnWork { base, tip, onto, .. } = self.work;
        if base == onto {
            return Ok(Vec::new());
        }
        let mut merger = Merger::new(self.comparison.project, self.comparison.session);
        merger.carry_over(base, tip, onto)?;

        let mut flags = Vec::new();
        for path in merger.resolutions.paths() {
            let text = format!("a conflict with {target} will be resolved by rule");
            flags.push(FlagKind::Resolution.flag_on(&path, text));
        }
        let conflicted: BTreeSet<_> = merger.conflicts.iter().map(|found| &found.path).collect();
        for path in conflicted {
            flags.push(FlagKind::Conflict.flag_on(path, format!("it conflicts with {target}")));
        }
        Ok(flags)
    }

    fn of_runs(&self) -> Result<Vec<Flag>> {
        let Comparison { project, session, .. } = self.comparison;
        let mut flags = Vec::new();
        for run in self.runs {
            for leak in &run.leaks {
                let text = format!("the secret {} was found in {}", leak.secret, leak.place);
                flags.push(FlagKind::Secret.flag(text));
            }
            for kept in &run.kept {
                let text = format!("{} is kept off the branch, as {}", kept.what, kept.reference);
                flags.push(FlagKind::KeptWork.flag(text));
            }
            if let Some(files) = &run.kept_files {
                flags.push(FlagKind::KeptWork.flag(format!(
                    "it wrote files that are not committed ({}); see `git pcc sandbox download {} --kept --output DIR`",
                    units::format_short_list(&files.paths),
                    run.id
                )));
            }
            for refused in &run.refused_hosts {
                flags.push(FlagKind::Warning.flag(format!("it could not reach {}", refused.host)));
            }
        }
        if session.has_files() && session.repo(project).dirty_paths(&session.checkout)?.count > 0 {
            let text = format!(
                "it has uncommitted changes, which only `git pcc diff {}` shows",
                session.name
            );
            flags.push(FlagKind::KeptWork.flag(text));
        }
        Ok(flags)
    }
}
