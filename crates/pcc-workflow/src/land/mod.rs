//! The landing queue's steps on the host. A target only ever moves to a finished commit that the caller has had the
//! chance to check, and a session's own branch and files are not touched by its landing.

mod afterwards;
mod candidate;
mod combine;
pub mod driver;
mod order;
mod readiness;
mod report;
mod stops;
mod upstream;

pub use afterwards::FixRequest;
pub use candidate::Candidate;
pub use pcc_repo::transaction::target::{advance, check_checkout, try_turn};
pub use report::{Item, Method, Outcome, Report, Request, Synced};

use std::collections::HashSet;

use pcc_core::error::{Error, Result};
use pcc_core::{SessionName, config, units};
use pcc_repo::coordination::merges;
use pcc_repo::oplog::{self, BranchMove, Kind, Record};
use pcc_repo::project::Project;
use pcc_repo::state::sessions::{Session, Sessions};
use pcc_repo::transaction::intent::{Intent, PendingLogEntry};
use pcc_repo::transaction::target;
use pcc_store::{LandingRecord, Store, usage};

pub struct Queue<'a> {
    project: &'a Project,
    request: &'a Request,
    /// Absent in a dry run.
    turn: Option<target::Turn>,
    landed: Vec<Candidate>,
    /// The targets whose upstream has been fetched, and has not been seen to move since.
    fetched: HashSet<String>,
    /// How targets were brought up to their upstreams, oldest first.
    fast_forwards: Vec<BranchMove>,
    pub report: Report,
}

impl<'a> Queue<'a> {
    /// Waits for any other landing to end.
    pub fn open(project: &'a Project, request: &'a Request, note: &dyn Fn(String)) -> Result<Self> {
        if let Some(onto) = &request.onto
            && project.repo.branch_tip(onto)?.is_none()
        {
            return Err(Error::usage(format!("--onto {onto:?} is not a local branch"))
                .hint("see `git branch`"));
        }
        if request.message.as_ref().is_some_and(|it| it.trim().is_empty()) {
            return Err(Error::usage("the message is empty").hint("give -m the commit's message"));
        }
        let turn = (!request.dry_run).then(|| target::wait_for_turn(project, note)).transpose()?;
        merges::reconcile(project, &Sessions::load(project)?)?;
        let chosen = order::choose(project, request)?;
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
            turn,
            landed: Vec::new(),
            fetched: HashSet::new(),
            fast_forwards: Vec::new(),
            report,
        })
    }

    /// `None` if the session is set aside, or has nothing to land. Its item then says which.
    pub fn candidate(&mut self, at: usize) -> Option<Candidate> {
        let earlier = &mut self.report.sessions[at];
        let mut item = Item {
            sent_back: earlier.sent_back,
            fix: earlier.fix.take(),
            ..Item::waiting(earlier.name.clone())
        };
        let made = self
            .make(&mut item)
            .map_err(|error| item.end(Outcome::Skipped, Some(error.sentence())));
        if let Some(fix) = item.fix.as_ref().filter(|_| item.outcome == Outcome::NothingToLand) {
            let reason = format!(
                "its agent left none of its work; `git reset --hard {}` in its worktree brings that back",
                fix.start_commit.short()
            );
            item.end(Outcome::Skipped, Some(reason));
        }
        self.report.sessions[at] = item;
        made.ok()?
    }

    /// False if the target has moved since the candidate was made, so that another must be.
    pub fn land(&mut self, at: usize, candidate: Candidate) -> bool {
        match self.move_target(&candidate) {
            Ok(false) => return false,
            Err(error) => self.report.sessions[at].end(Outcome::Skipped, Some(error.sentence())),
            Ok(true) => {
                let item = &mut self.report.sessions[at];
                item.end(
                    if self.request.dry_run { Outcome::WouldLand } else { Outcome::Landed },
                    None,
                );
                if !self.request.dry_run {
                    item.commit = Some(candidate.moves.to.clone());
                    self.report.warnings.extend(candidate.warnings.iter().cloned());
                    self.report
                        .warnings
                        .extend(candidate.submodules.iter().filter_map(|it| it.advice()));
                    self.project.count(usage::Event::Landed);
                    self.project
                        .count(usage::Event::ConflictsResolved { count: item.resolved.len() });
                    // Ends its claims, tells the other sessions, and takes those that are stacked on it off it.
                    let noticed = Sessions::load(self.project)
                        .and_then(|roster| merges::reconcile(self.project, &roster));
                    self.report.warnings.extend(
                        noticed.err().map(|error| {
                            format!("the sessions were not told: {}", error.sentence())
                        }),
                    );
                }
                self.landed.push(candidate);
            }
        }
        true
    }

    /// Does what follows the landings, and returns the report.
    pub fn close(mut self) -> Report {
        if self.request.push && !self.request.dry_run {
            self.report.push_error =
                self.push_earlier_landings().err().map(|error| error.sentence());
        }
        if !self.landed.is_empty() || !self.fast_forwards.is_empty() {
            for step in [Self::archive_other_attempts, Self::catch_up] {
                let failure = step(&mut self).err();
                self.report.warnings.extend(failure.map(|error| error.sentence()));
            }
        }
        self.report
    }

    fn move_target(
        &mut self,
        Candidate { session, tip, how, moves, submodules, .. }: &Candidate,
    ) -> Result<bool> {
        let project = self.project;
        if self.request.dry_run {
            return Ok(true);
        }
        submodules.iter().try_for_each(|it| it.bring_along())?;
        let max_file = project.settings.value(None, config::SNAPSHOT_MAX_FILE)?;
        let contents = session.repo(project).snapshot(&session.checkout, Some(max_file))?;
        let record =
            Record::of(project, Kind::Land, session, contents.snapshot, contents.dirty.len())?;
        // Neither record says anything unless the move follows.
        Store::open(&project.state)?.add_landing(
            tip,
            &LandingRecord {
                how,
                commit: moves.to.clone(),
                remote_target: None,
                before: Some(moves.from.clone()),
                was_rewritten: false,
            },
        )?;
        let turn = project.turn()?;
        let number =
            self.report.operation.map_or_else(|| oplog::next_number(project, &turn), Ok)?;
        let logging = PendingLogEntry::of(&[oplog::reference(number, &session.name, true)], moves);
        let underway = Intent::Logging(logging).note(project)?;
        let entry =
            Record { moved: Some(moves.clone()), ..record }.save(project, number, &[], &turn)?;
        drop(turn);
        let moved = project.repo.with_commits_from_store(std::slice::from_ref(&moves.to), || {
            self.push_and_advance(moves, &session.name)
        });
        if matches!(moved, Ok(true)) {
            self.report.operation = Some(number);
            let left = units::count(contents.dirty.len(), "uncommitted file");
            self.report.warnings.extend(
                (!contents.dirty.is_empty())
                    .then(|| format!("{} landed without its {left}", session.name)),
            );
        } else {
            oplog::forget(project, [&entry], &project.turn()?)?;
        }
        underway.done();
        moved
    }

    /// With `--push` the remote decides first, so that a refused push leaves nothing to take back.
    fn push_and_advance(&mut self, moves: &BranchMove, name: &SessionName) -> Result<bool> {
        if self.request.push {
            check_checkout(self.project, moves)?;
            let has_moved =
                self.project.repo.branch_tip(&moves.branch)?.as_ref() != Some(&moves.from);
            if has_moved || !self.push(&moves.branch, &moves.to)? {
                return Ok(false);
            }
        }
        let Some(turn) = &self.turn else { return Ok(true) };
        let moved = advance(self.project, moves, &format!("git-pcc: land {name}"), turn);
        if !self.request.push {
            return moved;
        }
        let cause = format!("it was pushed, but the local {} could not follow", moves.branch);
        match moved {
            Ok(true) => Ok(true),
            Ok(false) => Err(Error::environment(format!("{cause}, as that has just moved"))
                .hint("run `git pull --rebase` there")),
            Err(error) => Err(error.during(cause)),
        }
    }

    fn supersede(item: &mut Item, winner: &SessionName) {
        let why = item.reason.as_ref().filter(|_| item.is_set_aside() && item.has_had_its_turn());
        let why = why.map(|it| format!(", after this one was set aside: {it}")).unwrap_or_default();
        item.end(Outcome::Superseded, Some(format!("{winner} takes its place{why}")));
    }

    /// The attempt at the same task that has landed.
    fn winner_over(&self, session: &Session) -> Option<&SessionName> {
        let task = session.attempt_of()?;
        self.landed
            .iter()
            .map(|it| &it.session)
            .find(|it| it.attempt_of() == Some(task) && it.name != session.name)
            .map(|it| &it.name)
    }
}
