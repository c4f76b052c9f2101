//! Makes the request for the run that repairs a session, or that does its task again.

use std::collections::{BTreeSet, HashSet};

use pcc_agent::Agent;
use pcc_core::error::{Error, Result};
use pcc_core::{Oid, StoredPath};
use pcc_repo::integration::rebase::Conflict;
use pcc_repo::project::Project;
use pcc_repo::repairs::RepairSubject;
use pcc_repo::state::manifest::RepairTerms;
use pcc_repo::state::prompts::whole_task;
use pcc_repo::state::{own_check, runs};
use pcc_run::check::recorded_options;
use pcc_run::{Repair, RepairStart, Request, RunReason, Task};

use super::prompt::{self, Situation};
use crate::land::driver::Driver;
use crate::land::session_state::LastMerge;
use crate::land::{Item, Outcome, PlannedRepair};

/// How many of a session's newest commits are examined before a redo.
const MAX_COMMITS: usize = 10_000;

impl Driver<'_> {
    /// `files_of_others` have changes that no task accounts for.
    pub(super) fn plan_repair(
        &self,
        item: &Item,
        merge: &LastMerge,
        files_of_others: &[StoredPath],
    ) -> Result<PlannedRepair> {
        let onto = self.project.repo.branch_tip(&merge.target)?.ok_or_else(|| {
            Error::environment(format!("there is no local branch {}", merge.target))
                .hint("make it, or name another with --onto")
        })?;
        let conflicted_paths: BTreeSet<_> =
            item.conflicts.iter().map(|conflict| &conflict.path).collect();
        Ok(PlannedRepair {
            request: self.repair_request(item, merge, &onto, files_of_others)?,
            subject: RepairSubject {
                base: merge.base.clone(),
                onto,
                conflicted_paths: conflicted_paths.into_iter().cloned().collect(),
            },
            tip: merge.tip.clone(),
            target: merge.target.clone(),
        })
    }

    fn repair_request(
        &self,
        item: &Item,
        merge: &LastMerge,
        onto: &Oid,
        files_of_others: &[StoredPath],
    ) -> Result<Request> {
        let project = self.project;
        let common = &self.options.common;
        let session = &merge.session;
        let is_redo = item.repair_history.is_redo_next();
        let runs = runs::of_session(project, session)?;
        let last_agent_run = runs.iter().rfind(|run| run.agent.is_some());

        // The agent gets the hosts and secrets of its task again, without which it could not run the check.
        let mut options = match &own_check::load(project, session)?.from_task {
            Some(list) => recorded_options(list, &common.options)?,
            None => common.options.clone(),
        };
        options.agent = last_agent_run.and_then(|run| run.agent.clone());
        if options.template.is_none() {
            options.template = runs.iter().rev().find_map(|run| run.template.clone());
        }

        let (start, reason) = match &merge.rebase_upstream {
            _ if is_redo => (RepairStart::Redo, RunReason::Task),
            Some(upstream) => {
                (RepairStart::Rebase { upstream: upstream.clone() }, reason_for(item))
            }
            None => (RepairStart::Merge, reason_for(item)),
        };
        let known = merge.partial.iter().flat_map(|partial| &partial.known);
        let resolved_files = known.map(|known| (known.entry.path.clone(), known.entry.id.clone()));
        let must_change_clean_result =
            !item.breaks.is_empty() || item.conflicts.iter().any(Conflict::is_bad_clean_merge);
        let mut files_to_keep = project.repo.paths_that_differ(&merge.base, &merge.tip)?;
        if is_redo {
            files_to_keep.retain(|path| files_of_others.iter().any(|other| other.0 == *path));
        } else if must_change_clean_result || item.outcome == Outcome::CheckFailed {
            // Taking back a part of the session's work may be just what mends it.
            files_to_keep.clear();
        }
        let repair = Repair {
            terms: RepairTerms {
                base: merge.base.clone(),
                files_to_keep: files_to_keep.iter().cloned().map(StoredPath).collect(),
            },
            onto: onto.clone(),
            start,
            resolved_files: resolved_files.collect(),
            must_change_clean_result,
        };
        // The title becomes the subject of the commit, if the agent makes none itself.
        let title = match runs.iter().find(|run| run.is_for_a_task()) {
            Some(first) if is_redo => first.task.clone(),
            _ => prompt::TITLE.to_owned(),
        };
        let agent_task = |prompt| Task::Agent { prompt, title, resume: false };

        let original_prompt = whole_task(project, &runs)
            .or_else(|| self.options.tasks.get(&session.name)?.prompt.clone());
        let situation = Situation { project, item, merge, onto, landed: &self.queue.landed };
        let task = if is_redo {
            agent_task(situation.redo_prompt(original_prompt.as_deref(), &files_to_keep)?)
        } else if let Some(original_prompt) = original_prompt {
            let resumes = last_agent_run.is_some_and(|run| {
                run.resumable && run.agent.as_deref() == Some(Agent::Claude.name())
            });
            agent_task(format!("The work on this branch was for this task: {original_prompt}"))
                .with_feedback(&situation.repair_prompt()?, resumes)
        } else {
            agent_task(situation.repair_prompt()?)
        };
        Ok(Request {
            task,
            name: Some(session.name.clone()),
            options,
            reason,
            repair: Some(repair),
            ..common.clone()
        })
    }
}

/// Returns the files of the session's commits that no agent's run has made. A rebase changes a commit's id, so commits
/// are known by their subjects.
pub fn files_changed_outside_tasks(
    project: &Project,
    merge: &LastMerge,
) -> Result<Vec<StoredPath>> {
    let repo = &project.repo;
    let task_runs = merge.runs.iter().filter(|run| run.is_for_a_task());
    let of_tasks: HashSet<_> =
        task_runs.flat_map(|run| &run.commits).map(|commit| &commit.subject).collect();

    let mut files = BTreeSet::new();
    let known = [merge.base.clone(), merge.onto.clone()];
    for commit in repo.commit_subjects(&merge.tip, &known, MAX_COMMITS)? {
        if !of_tasks.contains(&commit.subject)
            && let [parent] = &repo.commit_info(&commit.id)?.parents[..]
        {
            files.extend(repo.paths_that_differ(parent, &commit.id)?);
        }
    }
    Ok(files.into_iter().map(StoredPath).collect())
}

fn reason_for(item: &Item) -> RunReason {
    if item.outcome == Outcome::CheckFailed { RunReason::Check } else { RunReason::Conflict }
}
