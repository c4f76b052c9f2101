//! The part of one `land` command that works on the repository, and the step that moves a target.

use std::collections::HashSet;
use std::time::Instant;

use pcc_core::error::{Error, Result};
use pcc_core::{SessionName, units};
use pcc_repo::backlog::view::View;
use pcc_repo::coordination::merges;
use pcc_repo::hook_trust;
use pcc_repo::oplog::{self, BranchMove, Kind, Record};
use pcc_repo::project::Project;
use pcc_repo::state::blocked::Blocked;
use pcc_repo::state::merges::landed::LANDING_REASON;
use pcc_repo::state::sessions::Session;
use pcc_repo::state::{RepoState, SessionBranches, SessionCache};
use pcc_repo::transaction::Transaction;
use pcc_repo::transaction::target::{Advance, LandLock, TargetMove};
use pcc_store::{LandingRecord, Store, usage};

use super::candidate::Candidate;
use super::chain::Link;
use super::session_state::SessionState;
use super::upstream::Upstreams;
use super::{Item, Outcome, Report, Request, order};

pub struct Queue<'a> {
    pub project: &'a Project,
    pub request: &'a Request,
    pub sessions: SessionCache,
    /// The tasks, if the sessions are all that have work. The backlog's own landings need no look at them.
    pub backlog: Option<View>,
    /// The branches as they were last read for a link of the chain, and when that was.
    pub last_reading: Option<(Instant, SessionBranches)>,
    pub upstreams: Upstreams,
    /// The pairs of sessions that the forecast says conflict with each other, or break each other.
    pub clashes: HashSet<[String; 2]>,
    /// The candidates that wait for a check. They all have one target, and the first is built on its commit.
    pub chain: Vec<Link>,
    /// The sessions that have landed, or that a dry run takes to have, oldest first.
    pub landed: Vec<Candidate>,
    /// How many of the landings have been recorded as merges.
    recorded_landings: usize,
    pub report: Report,
}

impl<'a> Queue<'a> {
    /// Chooses the sessions. `shared_lines` are the commands that apply to all of them.
    pub fn open(
        project: &'a Project,
        request: &'a Request,
        shared_lines: &[String],
    ) -> Result<Self> {
        request.validate(project)?;
        let backlog = if request.all { Some(View::read(project)?) } else { None };
        let state = RepoState::load(project)?;
        merges::record(project, &state)?;
        let chosen = order::choose(project, &state, request, shared_lines)?;
        if request.trust && !request.dry_run {
            hook_trust::trust_landed_work(project);
        }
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
            sessions: SessionCache::default(),
            backlog: backlog.map(|view| view.observe(project, &state)).transpose()?,
            last_reading: None,
            upstreams: Upstreams::default(),
            clashes: chosen.clashes,
            chain: Vec::new(),
            landed: Vec::new(),
            recorded_landings: 0,
            report,
        })
    }

    /// Returns the candidates that the next one is built on, although their targets do not have them, oldest first.
    pub fn assumed_landings(&self) -> impl DoubleEndedIterator<Item = &Candidate> {
        let simulated = if self.request.dry_run { &self.landed[..] } else { &[] };
        simulated.iter().chain(self.chain.iter().map(|link| &link.candidate))
    }

    /// Returns the candidates that have landed, followed by those of the chain.
    pub fn landed_and_chained(&self) -> impl Iterator<Item = &Candidate> {
        self.landed.iter().chain(self.chain.iter().map(|link| &link.candidate))
    }

    /// Makes a session's candidate on top of the chain. If there is none, the session's item says why.
    pub fn candidate(&mut self, index: usize, state: &mut SessionState) -> Option<Candidate> {
        let name = self.report.sessions[index].name.clone();
        let mut item = std::mem::replace(&mut self.report.sessions[index], Item::waiting(name));
        item.reset();
        let candidate = self.make_candidate(&mut item, state).unwrap_or_else(|refusal| {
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

    /// Returns a session among the chain's first links that no longer has the commit which was checked, because it has
    /// been amended, reset or removed meanwhile. One that has only gained commits lands without those, with a warning.
    pub fn first_withdrawn_session(&mut self, length: usize) -> Result<Option<SessionName>> {
        let repo = &self.project.repo;
        let branches = repo.branches()?;
        for Link { candidate, .. } in &mut self.chain[..length] {
            let Session { name, checkout, .. } = &candidate.session;
            if checkout.is_present && !checkout.path.exists() {
                return Ok(Some(name.clone()));
            }
            let Some(branch) = candidate.session.own_branch() else { continue };
            match branches.local_tip(branch) {
                Some(tip) if *tip == candidate.tip => {}
                Some(tip) if repo.is_ancestor(&candidate.tip, tip)? => candidate.warnings.push(
                    format!("{name} landed without the commits that it gained during the check"),
                ),
                _ => return Ok(Some(name.clone())),
            }
        }
        Ok(None)
    }

    /// Logs the landings of the chain's first links, so that `undo` can take them back, and moves the target to the
    /// last of them.
    pub fn move_target(&mut self, length: usize) -> Result<Advance> {
        if self.request.dry_run {
            return Ok(Advance::Moved);
        }
        self.last_reading = None;
        let project = self.project;
        let batch: Vec<_> = self.chain[..length].iter().map(|link| &link.candidate).collect();
        let branch_move = BranchMove {
            to: batch[length - 1].target_move.to.clone(),
            ..batch[0].target_move.clone()
        };
        if project.repo.branch_tip(&branch_move.branch)?.as_ref() != Some(&branch_move.from) {
            return Ok(Advance::Overtaken);
        }

        let store = Store::open(&project.state)?;
        let mut records = Vec::new();
        for candidate in &batch {
            records.push(prepare_landing(project, &store, candidate)?);
        }
        let warnings: Vec<_> = records.iter().filter_map(warning_of_uncommitted_files).collect();
        let names: Vec<_> = batch.iter().map(|landing| landing.session.name.to_string()).collect();
        let reason = format!("{LANDING_REASON} {}", units::format_short_list(&names));

        let lock = LandLock::acquire(project)?;
        let transaction = Transaction::begin(project)?;
        let operation = transaction.join_or_start_operation(self.report.operation)?;
        let target_move = TargetMove {
            branch_move: &branch_move,
            reason: &reason,
            brings_untrusted_work: !self.request.trust
                && batch.iter().any(|candidate| candidate.is_from_a_sandbox),
            sessions: &self.sessions,
            lock: &lock,
        };
        let advance = if self.request.push {
            let BranchMove { branch, to, .. } = &branch_move;
            let mut push = || self.upstreams.push(project, branch, to, &mut self.report);
            transaction.land(operation, records, &target_move, Some(&mut push))?
        } else {
            transaction.land(operation, records, &target_move, None)?
        };

        if advance == Advance::Moved {
            self.report.operation = Some(operation);
            self.report.warnings.extend(warnings);
        }
        Ok(advance)
    }

    pub fn note_landed(&mut self, index: usize, candidate: Candidate) {
        let item = &mut self.report.sessions[index];
        if self.request.dry_run {
            item.end(Outcome::WouldLand, None);
        } else {
            item.end(Outcome::Landed, None);
            item.commit = Some(candidate.target_move.to.clone());
            self.project.record_usage(usage::Event::Landed);
            let count = item.resolved.len();
            self.project.record_usage(usage::Event::ConflictsResolved { count });

            let warnings = &mut self.report.warnings;
            warnings.extend(candidate.warnings.iter().cloned());
            warnings.extend(candidate.submodules.iter().filter_map(|moved| moved.advice()));
            self.report.red_targets.retain(|red| red.branch != candidate.target_move.branch);
        }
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
        let has_moved_anything = !self.landed.is_empty()
            || !self.upstreams.fast_forwards.is_empty()
            || self.report.sessions.iter().any(|item| item.fix.is_some());
        if has_moved_anything {
            for step in [Self::archive_other_attempts, Self::catch_up] {
                if let Err(error) = step(&mut self) {
                    self.report.warnings.push(error.with_next_step());
                }
            }
        }
        self.report
    }

    /// Returns the other attempt at a session's task that has landed or is in the chain, if there is one.
    pub fn winner_over(&self, session: &Session) -> Option<&SessionName> {
        let task = session.attempt_of()?;
        let mut landed = self.landed_and_chained().map(|candidate| &candidate.session);
        let winner =
            landed.find(|other| other.attempt_of() == Some(task) && other.name != session.name)?;
        Some(&winner.name)
    }
}

/// Saves all that must be in place before a target gets a candidate, and returns the record for the operation log.
fn prepare_landing(project: &Project, store: &Store, candidate: &Candidate) -> Result<Record> {
    let Candidate { session, tip, how, target_move, submodules, .. } = candidate;
    for submodule in submodules {
        submodule.copy_to_main_checkout()?;
    }
    let max_file_size = oplog::max_file_size(project)?;
    let contents = session.repo(project).snapshot(&session.checkout, Some(max_file_size))?;
    let dirty_files = contents.dirty.len();
    let record = Record::for_session(project, Kind::Land, session, contents.snapshot, dirty_files)?;

    // This counts only while the target has its commit, so it does no harm if the move fails.
    let landing = LandingRecord {
        how: *how,
        commit: target_move.to.clone(),
        remote_target: None,
        before: Some(target_move.from.clone()),
        was_rewritten: false,
    };
    store.add_landing(tip, &landing)?;
    Ok(Record { moved: Some(target_move.clone()), ..record })
}

fn warning_of_uncommitted_files(record: &Record) -> Option<String> {
    if record.dirty_files == 0 {
        return None;
    }
    let files = units::count_noun(record.dirty_files, "uncommitted file");
    Some(format!("{} landed without its {files}", record.session))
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
