//! The state of one `land` command, and the step that moves a target.

use pcc_core::error::{Error, Result};
use pcc_core::{SessionName, units};
use pcc_repo::coordination::merges;
use pcc_repo::oplog::{self, BranchMove, Kind, Record};
use pcc_repo::project::Project;
use pcc_repo::state::RepoState;
use pcc_repo::state::SessionCache;
use pcc_repo::state::blocked::{Blocked, Refusal};
use pcc_repo::state::sessions::Session;
use pcc_repo::transaction::Transaction;
use pcc_repo::transaction::target::{Advance, LandLock, TargetMove};
use pcc_store::{LandingRecord, Store, usage};

use super::candidate::Candidate;
use super::upstream::Upstreams;
use super::{Item, Outcome, Report, Request, order};

pub struct Queue<'a> {
    pub(super) project: &'a Project,
    pub(super) request: &'a Request,
    /// A dry run takes no lock.
    pub(super) lock: Option<LandLock>,
    pub(super) sessions: SessionCache,
    pub(super) upstreams: Upstreams,
    /// The sessions that have landed, or that a dry run takes to have, oldest first.
    pub(super) landed: Vec<Candidate>,
    /// How many of the landings have been recorded as merges.
    recorded_landings: usize,
    pub report: Report,
}

impl<'a> Queue<'a> {
    /// Waits for any other landing to end, and chooses the sessions. `on_wait` is called if it has to wait.
    pub fn open(
        project: &'a Project,
        request: &'a Request,
        on_wait: impl FnOnce(),
    ) -> Result<Self> {
        request.validate(project)?;
        let mut lock = None;
        if !request.dry_run {
            lock = Some(LandLock::acquire(project, on_wait)?);
            // The landing that this one waited for may have been killed, and a transaction begins with recovery.
            drop(Transaction::begin(project)?);
        }

        let state = RepoState::load(project)?;
        merges::record(project, &state)?;
        let chosen = order::choose(project, &state, request)?;
        let report = Report {
            dry_run: request.dry_run,
            method: request.method,
            sessions: chosen.order.into_iter().map(Item::waiting).collect(),
            left_out: chosen.left_out,
            ..Report::default()
        };
        Ok(Self {
            project,
            request,
            lock,
            sessions: SessionCache::default(),
            upstreams: Upstreams::default(),
            landed: Vec::new(),
            recorded_landings: 0,
            report,
        })
    }

    /// Makes the commit that a session's target would move to. If there is none, the session's item says why.
    pub fn candidate(&mut self, index: usize) -> Option<Candidate> {
        let earlier = &mut self.report.sessions[index];
        let mut item = Item {
            sent_back: earlier.sent_back,
            fix: earlier.fix.take(),
            ..Item::waiting(earlier.name.clone())
        };
        let candidate = self.make_candidate(&mut item).unwrap_or_else(|refusal| {
            item.refuse(&refusal);
            None
        });
        if item.outcome == Outcome::NothingToLand
            && let Some(fix) = &item.fix
        {
            let reason = format!(
                "its agent left none of its work; `git reset --hard {}` in its worktree brings that back",
                fix.start_commit.short()
            );
            item.skip(Blocked::UnfinishedWork, reason);
        }
        self.report.sessions[index] = item;
        candidate
    }

    /// Moves the target to a candidate. Returns false if the target has moved since the candidate was made, so that
    /// another must be. Otherwise the session's item has its outcome.
    pub fn land(&mut self, index: usize, candidate: Candidate) -> bool {
        if self.request.dry_run {
            self.report.sessions[index].end(Outcome::WouldLand, None);
            self.landed.push(candidate);
            return true;
        }
        match self.move_target(&candidate) {
            Ok(Advance::Overtaken) => return false,
            Ok(Advance::Moved) => self.note_landed(index, candidate),
            Err(error) => self.report.sessions[index].refuse(&Refusal::from(error)),
        }
        true
    }

    /// Logs the landing, so that `undo` can take it back, and moves the target.
    fn move_target(&mut self, candidate: &Candidate) -> Result<Advance> {
        let Candidate { session, tip, how, target_move: branch_move, submodules, .. } = candidate;
        let project = self.project;
        let lock = self.lock.as_ref().expect("only a dry run has no lock");
        for submodule in submodules {
            submodule.copy_to_main_checkout()?;
        }
        let max_file_size = oplog::max_file_size(project)?;
        let contents = session.repo(project).snapshot(&session.checkout, Some(max_file_size))?;
        let dirty_files = contents.dirty.len();
        let record =
            Record::for_session(project, Kind::Land, session, contents.snapshot, dirty_files)?;

        // This record counts only while the target has its commit, so it does no harm if the move fails.
        let landing = LandingRecord {
            how: *how,
            commit: branch_move.to.clone(),
            remote_target: None,
            before: Some(branch_move.from.clone()),
            was_rewritten: false,
        };
        Store::open(&project.state)?.add_landing(tip, &landing)?;

        let transaction = Transaction::begin(project)?;
        let operation = transaction.join_or_start_operation(self.report.operation)?;
        let reason = format!("git-pcc: land {}", session.name);
        let target_move =
            TargetMove { branch_move, reason: &reason, sessions: &self.sessions, lock };
        let advance = if self.request.push {
            let BranchMove { branch, to, .. } = branch_move;
            let mut push = || self.upstreams.push(project, branch, to, &mut self.report);
            transaction.land(operation, record, &target_move, Some(&mut push))?
        } else {
            transaction.land(operation, record, &target_move, None)?
        };

        if advance == Advance::Moved {
            self.report.operation = Some(operation);
            if dirty_files > 0 {
                let files = units::count_noun(dirty_files, "uncommitted file");
                self.report.warnings.push(format!("{} landed without its {files}", session.name));
            }
        }
        Ok(advance)
    }

    fn note_landed(&mut self, index: usize, candidate: Candidate) {
        let item = &mut self.report.sessions[index];
        item.end(Outcome::Landed, None);
        item.commit = Some(candidate.target_move.to.clone());
        self.project.record_usage(usage::Event::Landed);
        self.project.record_usage(usage::Event::ConflictsResolved { count: item.resolved.len() });

        self.report.warnings.extend(candidate.warnings.iter().cloned());
        self.report.warnings.extend(candidate.submodules.iter().filter_map(|moved| moved.advice()));
        self.landed.push(candidate);
    }

    /// Records the landings so far, which ends their claims, tells the other sessions, and retargets those that are
    /// stacked on them. This looks at every session, so it is put off until something slow is about to start, a
    /// stacked session is next, or the queue is empty.
    pub fn record_landings(&mut self) {
        if self.request.dry_run || self.recorded_landings == self.landed.len() {
            return;
        }
        self.recorded_landings = self.landed.len();
        let recorded = Transaction::begin(self.project).and_then(|transaction| {
            merges::record_in(&transaction, &RepoState::load(self.project)?)
        });
        if let Err(error) = recorded {
            self.report
                .warnings
                .push(format!("the sessions were not told: {}", error.with_next_step()));
        }
    }

    /// Does what follows the landings, and returns the report.
    pub fn close(mut self) -> Report {
        self.record_landings();
        if self.request.push && !self.request.dry_run {
            self.report.push_error =
                self.push_earlier_landings().err().map(|error| error.with_next_step());
        }
        if !self.landed.is_empty() || !self.upstreams.fast_forwards.is_empty() {
            for step in [Self::archive_other_attempts, Self::catch_up] {
                if let Err(error) = step(&mut self) {
                    self.report.warnings.push(error.with_next_step());
                }
            }
        }
        self.report
    }

    /// Returns the other attempt at a session's task that has landed, if one has.
    pub(super) fn winner_over(&self, session: &Session) -> Option<&SessionName> {
        let task = session.attempt_of()?;
        let mut landed = self.landed.iter().map(|candidate| &candidate.session);
        let winner =
            landed.find(|other| other.attempt_of() == Some(task) && other.name != session.name)?;
        Some(&winner.name)
    }
}

impl Request {
    fn validate(&self, project: &Project) -> Result<()> {
        if let Some(onto) = &self.onto
            && project.repo.branch_tip(onto)?.is_none()
        {
            return Err(Error::usage(format!("--onto {onto:?} is not a local branch"))
                .hint("see `git branch`"));
        }
        if self.message.as_ref().is_some_and(|message| message.trim().is_empty()) {
            return Err(Error::usage("the message is empty").hint("give -m the commit's message"));
        }
        Ok(())
    }
}
