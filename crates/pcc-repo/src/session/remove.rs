//! Removes a session, after saving it for `undo`. Without force, only when no work would go with it.

use std::path::PathBuf;

use pcc_core::error::OrLog;
use pcc_core::error::{Error, Result};
use pcc_core::{Commit, Oid, SessionName, StoredPath, lossy_path};
use pcc_git::{CapturedCheckout, short_name};
use pcc_store::{Lock, Store, WriteDetector, usage};
use serde::Serialize;

use super::salvage::{self, Salvage};
use crate::coordination::merges;
use crate::oplog::{self, Entry, Kind, Record, Removal};
use crate::project::Project;
use crate::state::RepoState;
use crate::state::ahead_behind::{self, AheadBehind};
use crate::state::live_agents::LiveAgents;
use crate::state::own_check;
use crate::state::runs::State;
use crate::state::sessions::{Session, Sessions};
use crate::transaction::Transaction;
use crate::transaction::intent::{Intent, Removing};
use crate::transaction::trash;

const MAX_NAMED: usize = 100;

/// Why a session stays. Force overrides these.
#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Obstacle {
    Dirty { count: usize, paths: Vec<String> },
    Unmerged { count: usize, target: Option<String>, commits: Vec<Commit> },
    InProgress { operation: &'static str },
    Locked { reason: String },
    SubmoduleCommits { submodules: Vec<String> },
}

#[derive(Serialize)]
pub struct Removed {
    pub name: SessionName,
    pub worktree: String,
    pub branch: Option<String>,
    pub branch_deleted: bool,
    /// Why a branch that was to go is still there.
    pub branch_error: Option<String>,
    /// Its folder was gone already, and only git's record of it was removed.
    pub was_missing: bool,
    /// For `git pcc undo`. Absent in a dry run.
    pub operation: Option<u64>,
    /// What went that is nowhere else but in the snapshot.
    pub forced: Vec<Obstacle>,
    /// Ignored files, large untracked files and inner repositories, which `undo` brings back.
    pub ignored_kept: Vec<String>,
    /// Large caches, and large copies from the main checkout that nobody had changed.
    pub ignored_deleted: Vec<String>,
}

#[derive(Serialize)]
pub struct Refused {
    pub name: SessionName,
    pub obstacles: Vec<Obstacle>,
}

#[derive(Default, Serialize)]
pub struct Report {
    pub dry_run: bool,
    pub removed: Vec<Removed>,
    pub refused: Vec<Refused>,
}

/// All that removing a session would take away.
pub(crate) struct Inventory<'a> {
    session: &'a Session,
    pub contents: CapturedCheckout,
    pub standing: AheadBehind,
    pub strays: Vec<Oid>,
    pub obstacles: Vec<Obstacle>,
    pub deletes_branch: bool,
    /// From before the snapshot.
    watch: WriteDetector,
}

pub fn remove(project: &Project, names: &[String], force: bool, dry_run: bool) -> Result<Report> {
    let report = remove_in(project, None, names, force, dry_run)?;
    // What earlier removals have set aside can be large, and must go even if nobody runs `cleanup`.
    if !dry_run && let Err(error) = forget_expired_removals(project, &report) {
        tracing::debug!(%error, "cannot delete what has expired");
    }
    Ok(report)
}

fn forget_expired_removals(project: &Project, report: &Report) -> Result<()> {
    let transaction = Transaction::begin(project)?;
    let mut entries = oplog::entries(project, None)?;
    entries.retain(|entry| {
        entry.record.removal.is_some()
            && report.removed.iter().all(|it| it.operation != Some(entry.number))
    });
    transaction.delete_log_entries(oplog::expired(project, &entries)?)
}

/// As a part of another operation, if one is given.
pub fn remove_in(
    project: &Project,
    operation: Option<u64>,
    names: &[String],
    force: bool,
    dry_run: bool,
) -> Result<Report> {
    let transaction = Transaction::begin(project)?;
    let roster = Sessions::load(project)?;
    let presence = LiveAgents::load(project);
    let mut sessions: Vec<&Session> = Vec::new();
    for name in names {
        let session = roster.find(project, Some(name))?;
        check_removable(project, &roster, &presence, session)?;
        sessions.extend(
            Some(session).filter(|_| sessions.iter().all(|other| other.name != session.name)),
        );
    }
    // A merge must be noticed while its branch is there. A damaged database is no reason to keep a session.
    if !dry_run {
        RepoState::of_sessions(project, roster.clone())
            .and_then(|state| merges::record_in(&transaction, &state))
            .or_log("cannot record merges before a removal");
    }
    let mut report = Report { dry_run, ..Report::default() };
    let mut entries = Vec::new();
    let number = (!dry_run).then(|| transaction.join_or_start_operation(operation)).transpose()?;
    for session in sessions {
        let inventory = Inventory::take(project, session)?;
        if force || inventory.obstacles.is_empty() {
            let (removed, entry) =
                inventory.remove(project, Kind::Remove, number, None, &transaction)?;
            report.removed.push(removed);
            entries.extend(entry);
        } else {
            report
                .refused
                .push(Refused { name: session.name.clone(), obstacles: inventory.obstacles });
        }
    }
    drop(transaction);
    entries.iter().try_for_each(|entry| trash::delete_folder(project, entry)).map(|()| report)
}

/// No force overrides these, because no snapshot would be complete.
pub(crate) fn check_removable(
    project: &Project,
    roster: &Sessions,
    presence: &LiveAgents,
    session: &Session,
) -> Result<()> {
    let name = &session.name;
    let path = &session.checkout.path;
    let is_inside = |other: &&Session| {
        other.name != *name && other.checkout.is_present && other.checkout.path.starts_with(path)
    };
    let (cause, hint) = if session.checkout.is_main() {
        (
            format!("{name} is the main checkout"),
            "only linked worktrees can be removed; see `git pcc status`".to_owned(),
        )
    } else if let Err(error) = path
        .join(".git")
        .try_exists()
        .or_else(|error| if path.is_file() { Ok(false) } else { Err(error) })
    {
        (
            format!("cannot read {}: {error}", path.display()),
            "correct that, and try again".to_owned(),
        )
    } else if presence.is_busy(session) {
        (
            format!("{name} has an agent or a run at work"),
            format!("end it first with `git pcc stop {name}`"),
        )
    } else if presence.run(session).is_some_and(|run| run.state != State::Running) {
        (
            format!("the work of the last run of {name} has not been collected"),
            "run `git pcc cleanup` first".to_owned(),
        )
    } else if let Some(inner) =
        roster.all.iter().find(is_inside).filter(|_| session.checkout.is_present)
    {
        (
            format!("the session {} lies inside {name}", inner.name),
            format!("remove or move {} first", inner.name),
        )
    } else if session.checkout.is_present && project.repo.common_dir().starts_with(path) {
        (
            format!("the repository itself lies inside {name}"),
            "move the repository out first".to_owned(),
        )
    } else {
        return Ok(());
    };
    Err(Error::environment(cause).hint(hint))
}

impl<'a> Inventory<'a> {
    pub fn take(project: &Project, session: &'a Session) -> Result<Self> {
        let repo = session.repo(project);
        let checkout = &session.checkout;
        let watch = WriteDetector::begin(&project.state)?;
        let contents = oplog::contents_of(project, session).map_err(|error| {
            error
                .during(format_args!("cannot save {}, so it stays", session.name))
                .hint("correct that, and try again")
        })?;
        let branches = repo.branches()?;
        let standing =
            ahead_behind::of(project, &branches, std::slice::from_ref(session))?.remove(0);
        let listed =
            |paths: &[PathBuf]| paths.iter().take(MAX_NAMED).map(|path| lossy_path(path)).collect();

        let mut obstacles = Vec::new();
        if !contents.dirty.is_empty() {
            obstacles.push(Obstacle::Dirty {
                count: contents.dirty.len(),
                paths: listed(&contents.dirty),
            });
        }
        let tip = ahead_behind::tip(&branches, session);
        if let Some(tip) = tip.filter(|_| standing.unmerged > 0 || standing.target.is_none()) {
            let base = session.meta.as_ref().and_then(|origin| origin.base.clone());
            // Commits that it merely started from, or only looks at, are not its work.
            let is_borrowed = base.as_ref() == Some(tip)
                || checkout.branch.is_none()
                || standing.target.is_none();
            let is_trunk = branches.default.as_deref().map(short_name)
                == checkout.branch.as_deref()
                && checkout.branch.is_some();
            if !(is_trunk
                || is_borrowed
                    && repo.is_reachable_from_other_refs(tip, checkout.branch.as_deref())?)
            {
                let target = standing.target.as_ref();
                let known: Vec<_> =
                    target.and_then(|name| branches.tip(name)).cloned().into_iter().collect();
                obstacles.push(Obstacle::Unmerged {
                    // The commits of a reverted landing may be ancestors of the target.
                    count: repo.count_commits(tip, &known)?.max(standing.unmerged),
                    target: target.map(|name| short_name(name).to_owned()),
                    commits: repo.commit_subjects(tip, &known, MAX_NAMED)?,
                });
            }
        }
        obstacles.extend(
            checkout.operation_in_progress().map(|operation| Obstacle::InProgress { operation }),
        );
        obstacles.extend(checkout.lock_reason().map(|reason| Obstacle::Locked { reason }));
        let submodules = repo.unpushed_submodules(checkout);
        obstacles.extend(
            (!submodules.is_empty())
                .then(|| Obstacle::SubmoduleCommits { submodules: listed(&submodules) }),
        );
        let strays = repo.commits_on_no_branch(checkout)?;
        Ok(Self {
            session,
            contents,
            standing,
            strays,
            obstacles,
            deletes_branch: session.own_branch().is_some(),
            watch,
        })
    }

    /// Without a number this only says what it would do. The caller deletes the entry's folder.
    pub fn remove(
        self,
        project: &Project,
        kind: Kind,
        number: Option<u64>,
        conversation: Option<(String, StoredPath)>,
        transaction: &Transaction,
    ) -> Result<(Removed, Option<Entry>)> {
        let Self { session, mut contents, .. } = self;
        let Salvage { kept, filtered, caches, copies } =
            salvage::sort(project, session, &contents)?;
        // They are among the kept files, so the snapshot does not lack them.
        let large_untracked = std::mem::take(&mut contents.snapshot.skipped);
        // A write to one of these loses nothing: it is either renamed with it, or made again.
        let mut unwatched: Vec<_> = contents.ignored.iter().chain(&contents.repositories).collect();
        unwatched.extend(large_untracked.iter().map(|path| &path.0));
        unwatched.retain(|path| !copies.contains(path));
        let is_shared = |branch| {
            Ok(project.repo.checkouts()?.iter().filter(|it| it.branch == branch).count() > 1)
        };
        let removal = Removal {
            had_folder: session.checkout.is_present,
            kept: oplog::stored(kept),
            filtered: oplog::stored(filtered),
            deleted: oplog::stored([caches, copies.clone()].concat()),
            copies: oplog::stored(copies),
        };
        let listed = |paths: &[StoredPath]| paths.iter().map(|path| lossy_path(path)).collect();
        let mut removed = Removed {
            name: session.name.clone(),
            worktree: lossy_path(&session.checkout.path),
            branch: session.checkout.branch.clone(),
            branch_deleted: self.deletes_branch && !is_shared(session.checkout.branch.clone())?,
            branch_error: None,
            was_missing: !removal.had_folder,
            operation: number,
            forced: self.obstacles,
            ignored_kept: listed(&removal.kept),
            ignored_deleted: listed(&removal.deleted),
        };
        let Some(number) = number else { return Ok((removed, None)) };
        keep_own_check(transaction, session)?;
        let record = Record::of(project, kind, session, contents.snapshot, contents.dirty.len())?;
        let record = Record { removal: Some(removal), conversation, ..record };
        let reference = oplog::reference(number, &session.name, false);
        let removing = Removing { reference, deletes_branch: removed.branch_deleted };
        transaction.with_intent(Intent::Removing(removing), || {
            let entry = transaction.log(number, record, &self.strays)?;
            trash::begin(transaction, &entry, |folder| {
                self.watch.first_change(folder, &unwatched).map_or(Ok(()), |path| {
                    Err(Error::environment(format!(
                        "{} has just changed, so {} stays",
                        path.display(),
                        session.name
                    ))
                    .hint("end what is at work there, and try again"))
                })
            })?;
            project.count(usage::Event::WorktreeCleaned);
            if let Err(error) =
                transaction.release_claims_and_branch(&entry, removed.branch_deleted)
            {
                (removed.branch_deleted, removed.branch_error) = (false, Some(error.sentence()));
            }
            Ok((removed, Some(entry)))
        })
    }
}

/// Copies a session's own check into its metadata, so that `undo` brings the check back under any name.
fn keep_own_check(transaction: &Transaction, session: &Session) -> Result<()> {
    // A damaged database is no reason to keep a session.
    let check = own_check::load(transaction.project(), session)
        .or_log(format_args!("cannot read the check of {}", session.name));
    match check {
        Some(check) if check.lists().next().is_some() => transaction
            .update_session(&session.checkout.git_dir, |meta| meta.check_at_removal = Some(check)),
        _ => Ok(()),
    }
}
