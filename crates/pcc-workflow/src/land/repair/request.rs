//! Makes the request for the run that repairs a session, or that does its task again.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;

use pcc_core::StoredPath;
use pcc_core::error::{Error, Result};
use pcc_repo::integration::rebase::Conflict;
use pcc_repo::project::Project;
use pcc_repo::state::manifest::RepairTerms;
use pcc_repo::state::{own_check, runs};
use pcc_run::check::recorded_options;
use pcc_run::{Repair, RepairStart, Request, RunReason, Task, task_prompts};

use super::prompt::{self, Situation};
use crate::batch::follow_up;
use crate::land::driver::Driver;
use crate::land::session_state::LastMerge;
use crate::land::{Item, Outcome};

/// How many of a session's newest commits are examined before a redo.
const MAX_COMMITS: usize = 10_000;

impl Driver<'_> {
    pub(super) fn repair_request(
        &self,
        item: &Item,
        merge: &LastMerge,
        is_redo: bool,
        files_of_others: &BTreeSet<PathBuf>,
    ) -> Result<Request> {
        let project = self.project;
        let common = &self.options.common;
        let session = &merge.session;
        let onto = project.repo.branch_tip(&merge.target)?.ok_or_else(|| {
            Error::environment(format!("there is no local branch {}", merge.target))
                .hint("make it, or name another with --onto")
        })?;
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
            files_to_keep = &files_to_keep & files_of_others;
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
        let request_with_prompt = |prompt| Request {
            task: Task::Agent { prompt, title, resume: false },
            name: Some(session.name.clone()),
            options,
            reason,
            repair: Some(repair),
            ..common.clone()
        };

        let prompts = task_prompts(project, &runs);
        let task =
            if prompts.is_empty() { None } else { Some(prompts.join("\n\nAnd after that: ")) };
        let situation = Situation { project, item, merge, onto: &onto, landed: &self.queue.landed };
        if is_redo {
            return Ok(request_with_prompt(
                situation.redo_prompt(task.as_deref(), &files_to_keep)?,
            ));
        }
        let instruction = situation.repair_prompt()?;
        Ok(match (last_agent_run, task) {
            (Some(run), Some(task)) => {
                let reminder = format!("The work on this branch was for this task: {task}");
                follow_up(&request_with_prompt(reminder), run, &instruction)
            }
            _ => request_with_prompt(instruction),
        })
    }
}

/// Returns the files of the session's commits that no agent's run has made. A rebase changes a commit's id, so commits
/// are known by their subjects.
pub fn files_changed_outside_tasks(
    project: &Project,
    merge: &LastMerge,
) -> Result<BTreeSet<PathBuf>> {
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
    Ok(files)
}

fn reason_for(item: &Item) -> RunReason {
    if item.outcome == Outcome::CheckFailed { RunReason::Check } else { RunReason::Conflict }
}
