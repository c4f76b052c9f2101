//! Makes the request for the run that repairs a session, or that does its task again.

use std::collections::BTreeSet;
use std::path::PathBuf;

use pcc_core::error::{Error, OrLog, Result};
use pcc_core::{RunReport, StoredPath};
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

impl Driver<'_> {
    pub(super) fn repair_request(
        &self,
        item: &Item,
        merge: &LastMerge,
        is_redo: bool,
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
            files_to_keep = &files_to_keep - &files_changed_for_tasks(project, &runs);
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
        let request_with_prompt = |prompt| Request {
            task: Task::Agent { prompt, title: prompt::TITLE.to_owned(), resume: false },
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

/// Returns the files that an agent has changed for its prompts. A redo writes those anew, and has to keep the rest.
fn files_changed_for_tasks(project: &Project, runs: &[RunReport]) -> BTreeSet<PathBuf> {
    let mut files = BTreeSet::new();
    for run in runs.iter().filter(|run| run.agent.is_some() && !run.repair) {
        if let Some(end) = &run.end_commit {
            let changed = project.repo.paths_that_differ(&run.start_commit, end);
            files.extend(changed.or_trace("a run's commits are gone").unwrap_or_default());
        }
    }
    files
}

fn reason_for(item: &Item) -> RunReason {
    if item.outcome == Outcome::CheckFailed { RunReason::Check } else { RunReason::Conflict }
}
