//! Makes the request for the run that repairs a session, or that does its task again.

use pcc_core::error::{Error, Result};
use pcc_repo::integration::rebase::Conflict;
use pcc_repo::state::{own_check, runs};
use pcc_run::check::recorded_options;
use pcc_run::{Repair, RepairStart, Request, RunReason, Task, first_prompt};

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
        let repair = Repair {
            onto: onto.clone(),
            start,
            resolved_files: resolved_files.collect(),
            must_change_clean_result: !item.breaks.is_empty()
                || item.conflicts.iter().any(Conflict::is_bad_clean_merge),
        };
        let request_with_prompt = |prompt| Request {
            task: Task::Agent { prompt, title: prompt::TITLE.to_owned(), resume: false },
            name: Some(session.name.clone()),
            options,
            reason,
            repair: Some(repair),
            ..common.clone()
        };

        let first_run = runs.first().filter(|run| run.task != prompt::TITLE);
        let task = first_run.and_then(|run| first_prompt(project, run));
        let situation = Situation { project, item, merge, onto: &onto, landed: &self.queue.landed };
        if is_redo {
            return Ok(request_with_prompt(situation.redo_prompt(task.as_deref())?));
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

fn reason_for(item: &Item) -> RunReason {
    if item.outcome == Outcome::CheckFailed { RunReason::Check } else { RunReason::Conflict }
}
