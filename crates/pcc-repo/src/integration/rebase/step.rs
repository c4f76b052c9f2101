//! Decides whether and how one session is rebased. `apply` then changes it.

use std::slice;

use pcc_core::error::{Error, OrLog, Result};
use pcc_core::{BranchName, Oid};
use pcc_store::{Store, reviews};

use super::plan::{self, Plan};
use super::{Outcome, Request, SessionReport, choose};
use crate::integration::submodules;
use crate::notifications;
use crate::project::Project;
use crate::state::SessionCache;
use crate::state::blocked::{Blocked, Refusal};
use crate::state::live_agents::LiveAgents;
use crate::state::own_work::{OwnWork, Query};
use crate::state::sessions::Session;

/// The rebase of one session.
pub struct Step<'a> {
    pub project: &'a Project,
    pub request: &'a Request,
    /// The commit that `--onto` names.
    pub onto: Option<&'a Oid>,
    /// The command's number in the operation log, once it has one.
    pub operation: &'a mut Option<u64>,
}

/// A session's branch, and the commit that it is to be rebased onto.
pub struct Rebasing<'a> {
    pub session: &'a Session,
    pub branch: &'a BranchName,
    pub tip: &'a Oid,
    pub onto: &'a Oid,
}

impl Step<'_> {
    /// Rebases the item's session, and fills in the item's details.
    pub fn rebase(
        &mut self,
        cache: &SessionCache,
        item: &mut SessionReport,
    ) -> Result<Outcome, Refusal> {
        let project = self.project;
        let (sessions, scan) = cache.scan(project, &item.name)?;
        let session = sessions.find(project, Some(item.name.as_str()))?;
        session.require_folder(project)?;
        if let Some(operation) = session.checkout.operation_in_progress() {
            return Err(Blocked::OperationInProgress.because(
                format!("a {operation} is in progress in it"),
                "see `git pcc conflicts` there",
            ));
        }
        let (Some(branch), Some(tip)) = (&session.checkout.branch, &session.checkout.head) else {
            return Err(Blocked::Other.because(
                "it is on no branch, or has no commit",
                "make one with `git switch -c NAME`",
            ));
        };

        let onto = match self.onto {
            Some(commit) => commit.clone(),
            None => {
                let (name, commit) = choose::new_base(project, &scan, session, self.request)?;
                item.onto = Some(name.short().to_owned());
                commit
            }
        };
        let target = item.onto.clone().unwrap_or_default();
        let query =
            Query { is_explicit: self.onto.is_some(), ..scan.query(project, 0, tip, &onto) };
        let work = OwnWork::find(query)?.ok_or_else(|| {
            Error::environment(format!("it shares no history with {target}"))
                .hint("merge it with git itself")
        })?;
        if work.fork == onto && (work.has_usual_merge_base() || !query.is_explicit) {
            return Ok(Outcome::UpToDate);
        }
        if self.request.all && scan.ahead_behind[0].is_merged() {
            return Ok(Outcome::Merged);
        }

        if !self.request.check {
            self.require_at_rest(session)?;
        }
        if (self.request.all || self.request.part_of.is_some()) && !work.reverts.is_empty() {
            // Afterwards nothing would show that landing it brings back reverted work.
            return Err(Blocked::Other.because("a landing of it was reverted", "rebase it by name"));
        }
        if self.request.part_of.is_some() {
            submodules::require_no_stale_submodule(project, session, &work.base, &onto)?;
        }
        let commits = work.commits(&session.repo(project))?;
        if !query.is_explicit {
            work.require_certainty(query, &commits, &session.name, &target)?;
        }

        let plan = plan::plan(project, session, &work, &commits)?;
        let outcome =
            self.follow_plan(&Rebasing { session, branch, tip, onto: &onto }, plan, item)?;
        if outcome == Outcome::Rebased && !item.resolved.is_empty() {
            let resolved = item.resolved.iter().cloned();
            reviews::update(&session.checkout.git_dir, |record| {
                record.resolved_paths.extend(resolved)
            })
            .or_log("cannot record a rebase's resolutions for the review");
        }
        if outcome == Outcome::Rebased && !self.is_asked_by_own_agent(session) {
            self.tell_agent(session, &format!("rebase {tip} {onto}"), &target)
                .or_log("cannot tell an agent that its branch was rebased");
        }
        Ok(outcome)
    }

    fn follow_plan(
        &mut self,
        rebasing: &Rebasing,
        mut plan: Plan,
        item: &mut SessionReport,
    ) -> Result<Outcome, Refusal> {
        let Rebasing { session, tip, onto, .. } = *rebasing;
        let repo = session.repo(self.project);
        item.commits = plan.commits.len();
        item.dropped = plan.dropped;
        item.resolved = plan.resolutions.paths();
        item.conflicts = std::mem::take(&mut plan.conflicts);
        let has_conflicts = plan.trees.is_none();
        if !has_conflicts && !plan.faults.is_empty() {
            // Git's own rebase would not stop at them, and afterwards they would count as the session's own work.
            item.conflicts = plan.faults;
            return Ok(Outcome::Conflict);
        }

        let stops_at_conflict =
            has_conflicts && session.is_current(self.project) && !self.request.never_stops;
        if stops_at_conflict && plan.upstream.is_none() && !self.request.check {
            let target = item.onto.as_deref().unwrap_or_default();
            return Err(Blocked::Other.because(
                format!("it conflicts with {target}, and git's rebase would repeat commits that have landed"),
                format!("run `git merge {target}` instead, and resolve the conflicts there"),
            ));
        }
        plan.require_nothing_is_lost(&repo, &session.checkout, tip, onto, stops_at_conflict)?;
        if has_conflicts && (self.request.check || !stops_at_conflict) {
            return Ok(Outcome::Conflict);
        }
        if self.request.check {
            return Ok(Outcome::WouldRebase);
        }
        if let Some(output) =
            repo.run_checkout_hook(&session.checkout, "pre-rebase", &[onto.as_str()])?
        {
            return Err(Blocked::Other.because(
                format!("its pre-rebase hook refused: {output}"),
                "give the hook what it asks for, and run `git pcc rebase` again",
            ));
        }

        if let Some(trees) = &plan.trees {
            self.move_session(rebasing, &plan, trees)?;
            return Ok(Outcome::Rebased);
        }
        let outcome = self.run_git_rebase(rebasing, &plan)?;
        if outcome == Outcome::Rebased {
            // Git went on past the conflict, as it does with a resolution that rerere remembers.
            let new_tip = repo.branch_tip(rebasing.branch)?.unwrap_or_else(|| onto.clone());
            item.commits = repo.count_commits(&new_tip, slice::from_ref(onto))?;
            item.resolved.extend(item.conflicts.drain(..).map(|conflict| conflict.path));
            item.resolved.sort();
            item.resolved.dedup();
        }
        Ok(outcome)
    }

    /// Refuses to move files from under an agent that has not asked for it, or from under another git command.
    pub(super) fn require_at_rest(&self, session: &Session) -> Result<(), Refusal> {
        let agents = LiveAgents::load(self.project);
        let has_asked =
            self.is_asked_by_own_agent(session) && agents.unfinished_run(session).is_none();
        if agents.is_mid_turn(session) && !has_asked {
            return Err(Blocked::Busy.because(
                "its agent is in mid-turn",
                format!(
                    "try again when it is idle, or end it with `git pcc stop {}`",
                    session.name
                ),
            ));
        }
        session.require_unlocked_index().map_err(|error| Blocked::Busy.with(error))
    }

    fn is_asked_by_own_agent(&self, session: &Session) -> bool {
        self.request.is_from_its_agent && session.is_current(self.project)
    }

    fn tell_agent(&self, session: &Session, key: &str, target: &str) -> Result<()> {
        let text = format!(
            "Your branch was rebased onto {target}, so read a file again before you edit it."
        );
        let store = Store::open(&self.project.state)?;
        notifications::post(
            &store,
            session,
            key,
            notifications::NotificationKind::Rebase,
            None,
            &text,
        )
    }
}
