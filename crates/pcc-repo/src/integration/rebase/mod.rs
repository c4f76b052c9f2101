//! Moves sessions onto their targets. Each rebase is made in memory first, so a session either moves whole or is
//! left exactly as it was. Only the current one may stop halfway, for `conflicts`.

mod choose;
pub(crate) mod merger;
mod plan;
pub mod replayer;

use std::collections::BTreeSet;

use pcc_core::error::{Error, Result};
use pcc_core::{Oid, SessionName};
use pcc_git::{CheckoutTrees, short_name};
use pcc_merge::syntax::file_kinds;
use pcc_store::{Lock, Store, origin, usage};
use serde::Serialize;

use super::{conflicts, submodules};
use crate::merging::resolution;
use crate::notifications;
use crate::oplog::{self, BranchMove, Kind};
use crate::project::Project;
use crate::state::live_agents::LiveAgents;
use crate::state::merges::scan::MergeScan;
use crate::state::own_work::{OwnWork, Query};
use crate::state::sessions::{Session, Sessions};
use crate::transaction::intent::{Autostash, BranchUpdate, PendingLogEntry};
use choose::Chosen;
use plan::Plan;

#[derive(Default)]
pub struct Request {
    /// Without any, and without `all`, the current session.
    pub names: Vec<String>,
    pub all: bool,
    pub onto: Option<String>,
    pub check: bool,
    /// Whether the current session's own agent is asking, and so knows that its files will move.
    pub is_from_its_agent: bool,
    /// The operation that it joins, so that one `undo` takes back both.
    pub part_of: Option<u64>,
    /// Leaves the current session as it is on a conflict, like any other.
    pub never_stops: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Rebased,
    WouldRebase,
    UpToDate,
    /// It has nothing left to move, and `--all` passes over it.
    Merged,
    /// It was left as it is.
    Conflict,
    /// Git's rebase is under way in it.
    Stopped,
    Skipped,
}

#[derive(Serialize)]
pub struct Conflict {
    pub path: String,
    pub symbol: Option<String>,
    pub kind: String,
    /// Absent for uncommitted work.
    pub commit: Option<Oid>,
}

impl Conflict {
    /// Whether git itself sees no conflict there.
    pub fn is_a_fault(&self) -> bool {
        [resolution::DOUBLED, resolution::SLID_ENTRY].contains(&&*self.kind)
    }

    /// What is wrong, if it is a fault in what git merges cleanly, or a lock file.
    pub fn explanation(&self) -> Option<String> {
        let Self { path, symbol, kind, .. } = self;
        let name = symbol.as_deref().unwrap_or_default();
        if kind == resolution::DOUBLED {
            Some(format!("git's merge of {path} has `{name}` twice"))
        } else if kind == resolution::SLID_ENTRY {
            Some(format!(
                "git's merge of {path} has a new entry under release {name}, which lacks that change"
            ))
        } else {
            let command = file_kinds::lock_command(path.as_ref())?;
            Some(format!("{path} is a lock file to regenerate, with `{command}`"))
        }
    }
}

#[derive(Serialize)]
pub struct Rebased {
    pub name: SessionName,
    pub onto: Option<String>,
    pub outcome: Outcome,
    pub commits: usize,
    /// Commits that the new base has already, in some form.
    pub dropped: usize,
    /// Files whose conflicts were resolved by their structure, unless the merge driver did that first.
    pub resolved: Vec<String>,
    /// Those of the first commit that has any.
    pub conflicts: Vec<Conflict>,
    /// Why it was skipped.
    pub reason: Option<String>,
}

#[derive(Default, Serialize)]
pub struct Report {
    pub check: bool,
    pub sessions: Vec<Rebased>,
    /// Worktrees that `--all` passed over, because they hold no agent's work.
    pub left_out: Vec<SessionName>,
    /// For `git pcc undo`.
    pub operation: Option<u64>,
}

impl Report {
    pub fn is_good(&self) -> bool {
        self.sessions.iter().all(|it| {
            !matches!(it.outcome, Outcome::Conflict | Outcome::Stopped | Outcome::Skipped)
        })
    }
}

pub fn rebase(project: &Project, request: &Request) -> Result<Report> {
    let roster = Sessions::load(project)?;
    let survey = MergeScan::take(project, &roster.all, None)?;
    survey.record(project, &roster)?;
    let unknown = |name: &String| {
        Error::usage(format!("--onto {name:?} is not a commit"))
            .hint("give a branch, a tag or a commit id")
    };
    let onto = request
        .onto
        .as_ref()
        .map(|name| project.repo.resolve_preferring_branch(name)?.ok_or_else(|| unknown(name)))
        .transpose()?;
    let Chosen { positions, left_out } = choose::sessions(project, &roster, &survey, request)?;
    let mut report =
        Report { check: request.check, operation: request.part_of, left_out, ..Report::default() };
    for at in positions {
        let session = &roster.all[at];
        let would_move = |parent: usize| {
            let it = &roster.all[parent];
            report
                .sessions
                .iter()
                .any(|done| done.name == it.name && done.outcome == Outcome::WouldRebase)
        };
        let follows = onto.is_none() && choose::parent_of(&survey, at).is_some_and(would_move);
        let mut item = Rebased {
            name: session.name.clone(),
            onto: request.onto.clone(),
            outcome: Outcome::Skipped,
            commits: 0,
            dropped: 0,
            resolved: Vec::new(),
            conflicts: Vec::new(),
            reason: None,
        };
        match (Step { project, request, operation: &mut report.operation })
            .rebase(onto.as_ref(), &mut item)
        {
            Ok(Outcome::UpToDate) if follows => {
                item.commits = survey.ahead_behind[at].ahead;
                item.outcome = Outcome::WouldRebase;
            }
            Ok(outcome) => item.outcome = outcome,
            Err(error) => item.reason = Some(error.sentence()),
        }
        report.sessions.push(item);
    }
    Ok(report)
}

struct Step<'a> {
    project: &'a Project,
    request: &'a Request,
    operation: &'a mut Option<u64>,
}

impl Step<'_> {
    fn rebase(&mut self, onto: Option<&Oid>, item: &mut Rebased) -> Result<Outcome> {
        let project = self.project;
        let roster = Sessions::load(self.project)?;
        let session = roster.find(project, Some(item.name.as_str()))?;
        session.require_folder(project)?;
        if let Some(operation) = session.checkout.operation_in_progress() {
            return Err(Error::environment(format!("a {operation} is under way in it"))
                .hint("see `git pcc conflicts` there"));
        }
        let (branch, tip) =
            session.checkout.branch.as_ref().zip(session.checkout.head.as_ref()).ok_or_else(
                || {
                    Error::environment("it is on no branch, or has no commit")
                        .hint("make one with `git switch -c NAME`")
                },
            )?;
        let survey = MergeScan::take(project, std::slice::from_ref(session), None)?;
        let goal = match onto {
            Some(commit) => commit.clone(),
            None => {
                let (name, commit) = choose::goal(project, &survey, session, self.request)?;
                item.onto = Some(short_name(&name).to_owned());
                commit
            }
        };
        let target = item.onto.clone().unwrap_or_default();
        let query = Query { is_explicit: onto.is_some(), ..survey.query(project, 0, tip, &goal) };
        let work = OwnWork::find(query)?.ok_or_else(|| {
            Error::environment(format!("it shares no history with {target}"))
                .hint("merge it with git itself")
        })?;
        if work.fork == goal && (work.is_plain() || onto.is_none()) {
            return Ok(Outcome::UpToDate);
        } else if self.request.all && survey.ahead_behind[0].is_merged() {
            return Ok(Outcome::Merged);
        } else if !self.request.check {
            self.check_at_rest(session)?;
        }
        if self.request.part_of.is_some() && !work.reverts.is_empty() {
            // Afterwards nothing would show that landing it brings back reverted work.
            return Err(
                Error::environment("a landing of it was reverted").hint("rebase it by name")
            );
        }
        if self.request.part_of.is_some() {
            submodules::require_none_left_behind(project, session, &work.base, &goal)?;
        }
        let repo = session.repo(project);
        let own = work.commits(&repo)?;
        if onto.is_none() {
            work.require_certainty(query, &own, &session.name, &target)?;
        }
        let mut plan = plan::plan(project, session, &work, &own)?;
        (item.commits, item.dropped) = (plan.commits.len(), plan.dropped);
        (item.resolved, item.conflicts) =
            (plan.resolutions.paths(), std::mem::take(&mut plan.conflicts));
        if plan.trees.is_some() && !plan.faults.is_empty() {
            // Git's own rebase would not stop at them, and afterwards they would count as the session's own work.
            item.conflicts = plan.faults;
            return Ok(Outcome::Conflict);
        }
        let stops =
            plan.trees.is_none() && session.is_current(project) && !self.request.never_stops;
        if stops && plan.upstream.is_none() && !self.request.check {
            return Err(Error::environment(format!(
                "it conflicts with {target}, and git's rebase would repeat commits that have landed"
            ))
            .hint(format!("run `git merge {target}` instead, and resolve the conflicts there")));
        }
        plan.check_nothing_is_lost(&repo, &session.checkout, (tip, &goal), stops)?;
        if plan.trees.is_none() && (self.request.check || !stops) {
            return Ok(Outcome::Conflict);
        } else if self.request.check {
            return Ok(Outcome::WouldRebase);
        }
        if let Some(said) =
            repo.run_checkout_hook(&session.checkout, "pre-rebase", &[goal.as_str()])?
        {
            return Err(Error::environment(format!("its pre-rebase hook refused: {said}"))
                .hint("give the hook what it asks for, and run `git pcc rebase` again"));
        }
        origin::add_fork_point(&session.checkout.git_dir, &goal)?;
        let outcome = match &plan.trees {
            Some(trees) => self
                .move_whole(session, (branch, tip), &goal, &plan, trees)
                .map(|()| Outcome::Rebased)?,
            None => self.stop_at_the_conflict(session, &goal, &plan)?,
        };
        if plan.trees.is_none() && outcome == Outcome::Rebased {
            // Git went on past the conflict, as it does with a resolution that rerere remembers.
            let new_tip = repo.branch_tip(branch)?.unwrap_or_else(|| goal.clone());
            item.commits = repo.count_commits(&new_tip, std::slice::from_ref(&goal))?;
            item.resolved.extend(item.conflicts.drain(..).map(|it| it.path));
            item.resolved.sort();
            item.resolved.dedup();
        }
        if outcome == Outcome::Rebased
            && !(self.request.is_from_its_agent && session.is_current(project))
        {
            let text = format!(
                "Your branch was rebased onto {}, so read a file again before you edit it.",
                item.onto.as_deref().unwrap_or_default()
            );
            // The rebase is done, whether or not this can be said.
            let _ = Store::open(&project.state).and_then(|store| {
                notifications::post(
                    &store,
                    session,
                    &format!("rebase {tip} {}", goal),
                    notifications::Kind::Rebase,
                    None,
                    &text,
                )
            });
        }
        Ok(outcome)
    }

    fn check_at_rest(&self, session: &Session) -> Result<()> {
        let presence = LiveAgents::load(self.project);
        let is_asking = self.request.is_from_its_agent
            && session.is_current(self.project)
            && presence.run(session).is_none();
        if presence.is_mid_turn(session) && !is_asking {
            return Err(Error::environment("its agent is in mid-turn").hint(format!(
                "try again when it is idle, or end it with `git pcc stop {}`",
                session.name
            )));
        }
        session.require_a_free_index()
    }

    fn number(&self, turn: &Lock) -> Result<u64> {
        self.operation.map_or_else(|| oplog::next_number(self.project, turn), Ok)
    }

    /// `trees` are kept from `git gc` too, since taking back half a move needs them. Returns the
    /// commits that hold them, and the new head.
    fn save(
        &self,
        session: &Session,
        number: u64,
        new_head: Option<Oid>,
        trees: &[&Oid],
        turn: &Lock,
    ) -> Result<Vec<Oid>> {
        let record = oplog::whole(self.project, Kind::Rebase, session, Vec::new())?;
        let mut also = Vec::from_iter(new_head.clone());
        let parents = Vec::from_iter(&new_head);
        for tree in BTreeSet::from_iter(trees) {
            also.push(self.project.repo.commit_as_git_pcc(tree, &parents, "git-pcc: rebase\n")?);
        }
        oplog::Record { new_head, ..record }.save(self.project, number, &also, turn)?;
        Ok(also)
    }

    fn move_whole(
        &mut self,
        session: &Session,
        (branch, tip): (&str, &Oid),
        onto: &Oid,
        plan: &Plan,
        after: &CheckoutTrees,
    ) -> Result<()> {
        let project = self.project;
        let checkout = &session.checkout;
        let repo = session.repo(self.project);
        let rewrites = replayer::copy_all(&repo, &plan.commits, onto)?;
        let new = rewrites.last().map_or(onto, |(_, new)| new);
        let turn = project.turn()?;
        let number = self.number(&turn)?;
        let moved = BranchMove { branch: branch.to_owned(), from: tip.clone(), to: new.clone() };
        let logging =
            PendingLogEntry::of(&[oplog::reference(number, &session.name, false)], &moved);
        let before = CheckoutTrees { index: plan.now.index.clone(), files: plan.now.files.clone() };
        let shift = BranchUpdate {
            worktree_id: checkout.id.clone(),
            branch: moved,
            before,
            after: after.clone(),
        };
        // The replay took time, in which a turn may have begun.
        self.check_at_rest(session)?;
        if repo.branch_tip(branch)?.as_ref() != Some(tip) {
            return Err(Error::environment("its branch has just moved").hint("try again"));
        }
        logging.before(project, || {
            let trees = [&plan.now.index, &plan.now.files, &after.index, &after.files];
            let commits = self.save(session, number, Some(new.clone()), &trees, &turn)?;
            repo.with_commits_from_store(&commits, || {
                repo.check_switch(checkout, &plan.now, &after.files)?;
                shift.by(project, || {
                    repo.switch_trees(checkout, &plan.now, after)?;
                    repo.move_branch(branch, Some(tip), new, "git-pcc: rebase")
                })
            })
        })?;
        drop(turn);
        *self.operation = Some(number);
        project.count(usage::Event::ConflictsResolved { count: plan.resolutions.paths().len() });
        repo.run_post_rewrite_hook(checkout, &rewrites);
        Ok(())
    }

    /// Git's own rebase goes as far as the structural merge can take it.
    fn stop_at_the_conflict(
        &mut self,
        session: &Session,
        onto: &Oid,
        plan: &Plan,
    ) -> Result<Outcome> {
        let repo = session.repo(self.project);
        let turn = self.project.turn()?;
        let number = self.number(&turn)?;
        self.save(session, number, None, &[], &turn)?;
        drop(turn);
        *self.operation = Some(number);
        let start =
            || repo.start_rebase(&session.checkout, onto, plan.upstream.as_ref().unwrap_or(onto));
        let said = Autostash::around(self.project, session, number, start)?;
        if let Some(said) = said.filter(|_| session.checkout.operation_in_progress().is_none()) {
            return Err(
                Error::environment(said).hint("correct that, and run `git pcc rebase` again")
            );
        }
        let request = conflicts::Request {
            take: conflicts::Take::Automatic,
            go_on: true,
            saved_as: Some(number),
            ..conflicts::Request::listing(Vec::new())
        };
        let is_over = conflicts::conflicts(self.project, &request, None)?.operation.is_none();
        Ok(if is_over { Outcome::Rebased } else { Outcome::Stopped })
    }
}
