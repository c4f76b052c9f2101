//! The operation log. It lives in the snapshot store, as `refs/pcc/ops/NUMBER/SESSION`: each ref is a snapshot whose
//! commit message describes it, so the log and the work that it names cannot come apart.

pub mod checkpoints;
pub(crate) mod other_branches;
pub mod snapshots;

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use pcc_core::error::{Context, Result};
use pcc_core::{Oid, SessionName, StoredPath, config, lossy_path};
use pcc_git::{CapturedCheckout, GIT_PCC_ADDRESS, InProgressOp, SequencerState, Snapshot};
use pcc_store::Lock;
use serde::{Deserialize, Serialize};

use crate::project::Project;
use crate::state::sessions::Session;

pub(crate) const REFS: &str = "refs/pcc/ops";
/// How the subjects begin of the commits that have a session's untracked and unfiltered files.
const SNAPSHOT_SUBJECT: &str = "git-pcc: snapshot of";
const RESULT_SUBJECT: &str = "git-pcc: result";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Remove,
    Cleanup,
    /// An untouched worktree went when its agent left.
    Exit,
    Stop,
    /// An agent was about to begin a turn.
    BeforeTurn,
    /// An agent had ended a turn.
    Turn,
    /// A session was put back to an earlier snapshot.
    Restore,
    Undo,
    /// Conflicts were settled.
    Resolve,
    Rebase,
    Land,
    /// What a command that was cut off had left, before that was put right.
    Recovery,
    /// From a later release.
    #[serde(other)]
    Unknown,
}

impl Kind {
    /// Whether someone asks for such an operation, so that an `undo` without a number may take it back.
    pub fn is_asked_for(self) -> bool {
        use Kind::*;
        matches!(self, Remove | Cleanup | Restore | Resolve | Rebase | Land)
    }

    pub(crate) fn is_of_a_turn(self) -> bool {
        matches!(self, Self::BeforeTurn | Self::Turn)
    }
}

/// A session as it was just before an operation. Fields are only ever added.
#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    pub kind: Kind,
    pub at: Timestamp,
    pub session: SessionName,
    pub worktree: StoredPath,
    pub worktree_id: String,
    /// Its name, and its commit if it has one.
    pub branch: Option<(String, Option<Oid>)>,
    pub is_detached: bool,
    /// An unfinished merge or the like.
    pub operation: Option<String>,
    pub sandboxed: bool,
    pub snapshot: Snapshot,
    pub dirty_files: usize,
    pub removal: Option<Removal>,
    /// The operation that this one took back or went back to.
    pub undoes: Option<u64>,
    /// The id and the transcript of the conversation that a later `start` resumes.
    pub conversation: Option<(String, StoredPath)>,
    pub unfinished: Option<Unfinished>,
    /// For a landing, which leaves the session as it is and moves its target.
    pub moved: Option<BranchMove>,
    /// Where a rebase or an undo left the branch.
    pub new_head: Option<Oid>,
    /// The session as the operation left it. Whatever differs from this is later work.
    #[serde(default)]
    pub after: Option<SessionState>,
    /// The branches besides the session's own that an undo moved.
    #[serde(default)]
    pub other_branches: Vec<BranchMove>,
    /// If an agent asked for the operation, the id of the worktree in which it did.
    #[serde(default)]
    pub agent: Option<String>,
}

/// Where a session stands: its files, its branch, and the merge or rebase that has stopped in it.
#[derive(Clone, Serialize, Deserialize)]
pub struct SessionState {
    pub snapshot: Snapshot,
    /// Its branch's commit, or without a branch its HEAD.
    pub tip: Option<Oid>,
    pub stop: Option<InProgressOp>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct BranchMove {
    pub branch: String,
    pub from: Oid,
    pub to: Oid,
}

/// The merge or rebase that was under way, if any, for an operation whose `undo` brings that back too.
#[derive(Clone, Serialize, Deserialize)]
pub struct Unfinished {
    pub stop: Option<InProgressOp>,
    pub pause: SequencerState,
    /// All that the operation changed, for as long as git stays at that stop.
    pub paths: Vec<StoredPath>,
}

/// Paths are relative to the worktree.
#[derive(Clone, Serialize, Deserialize)]
pub struct Removal {
    pub had_folder: bool,
    /// Ignored files, large untracked files and inner repositories, which are set aside for `undo`.
    pub kept: Vec<StoredPath>,
    /// Tracked files that are set aside too, since a filter may keep part of them from git.
    pub filtered: Vec<StoredPath>,
    /// Ignored files that are deleted for good.
    pub deleted: Vec<StoredPath>,
    /// Those of the deleted paths that were unchanged copies from the main checkout, and that `undo` copies again.
    #[serde(default)]
    pub copies: Vec<StoredPath>,
}

#[derive(Clone)]
pub struct Entry {
    pub number: u64,
    pub commit: Oid,
    pub record: Record,
}

impl Entry {
    pub fn reference(&self) -> String {
        reference(self.number, &self.record.session, self.record.moved.is_some())
    }
}

pub fn reference(number: u64, session: &SessionName, is_a_landing: bool) -> String {
    // One operation may both rebase a session and land it.
    format!("{REFS}/{number}{}/{session}", if is_a_landing { ".land" } else { "" })
}

impl Record {
    pub fn of(
        project: &Project,
        kind: Kind,
        session: &Session,
        snapshot: Snapshot,
        dirty_files: usize,
    ) -> Result<Self> {
        let checkout = &session.checkout;
        let with_tip = |branch: &String| {
            let tip = if checkout.is_detached {
                project.repo.branch_tip(branch)?
            } else {
                snapshot.head.clone()
            };
            Ok((branch.clone(), tip))
        };
        Ok(Self {
            kind,
            at: project.now(),
            session: session.name.clone(),
            worktree: StoredPath(checkout.path.clone()),
            worktree_id: checkout.id.clone(),
            branch: checkout.branch.as_ref().map(with_tip).transpose()?,
            is_detached: checkout.is_detached,
            operation: checkout.operation_in_progress().map(str::to_owned),
            sandboxed: session.is_sandboxed(),
            snapshot,
            dirty_files,
            removal: None,
            undoes: None,
            conversation: None,
            unfinished: None,
            moved: None,
            new_head: None,
            after: None,
            other_branches: Vec::new(),
            agent: None,
        })
    }

    /// Its branch's commit, or without a branch its HEAD.
    pub fn tip(&self) -> Option<&Oid> {
        self.branch.as_ref().map_or(self.snapshot.head.as_ref(), |(_, tip)| tip.as_ref())
    }

    pub fn state(&self) -> SessionState {
        SessionState {
            snapshot: self.snapshot.clone(),
            tip: self.tip().cloned(),
            stop: self.unfinished.as_ref().and_then(|it| it.stop.clone()),
        }
    }

    /// Files that were too large or unreadable to be saved, and caches and copies that were deleted.
    pub fn left_out(&self) -> impl Iterator<Item = &StoredPath> {
        self.snapshot.skipped.iter().chain(self.removal.iter().flat_map(|it| &it.deleted))
    }

    /// Writes the record as a commit whose parents keep every object that it names.
    pub(crate) fn write_commit(&self, project: &Project, also: &[Oid]) -> Result<Oid> {
        let json = serde_json::to_string(self).context("cannot describe a snapshot")?;
        let message = format!("{SNAPSHOT_SUBJECT} {}\n\n{json}\n", self.session);
        let mut parents = also.to_vec();
        if self.is_detached {
            parents.extend(self.branch.iter().filter_map(|(_, tip)| tip.clone()));
        }
        parents.extend(self.unfinished.iter().map(|it| it.pause.commit.clone()));
        for BranchMove { from, to, .. } in self.moved.iter().chain(&self.other_branches) {
            parents.extend([from.clone(), to.clone()]);
        }
        if let Some(SessionState { snapshot, tip, .. }) = &self.after {
            parents.push(project.repo.commit_snapshot(
                snapshot,
                tip.as_slice(),
                &format!("{RESULT_SUBJECT}\n"),
            )?);
        }
        project.repo.commit_snapshot(&self.snapshot, &parents, &message)
    }
}

pub(crate) fn number_in(reference: &str) -> Option<u64> {
    reference.strip_prefix(REFS)?.split(['/', '.']).nth(1)?.parse().ok()
}

/// Gives numbers past all the `existing` entries to those of the `new` ones whose numbers other entries have.
pub(crate) fn renumber_clashes(new: &mut [(String, Oid)], existing: &[(String, Oid)]) {
    let taken: BTreeSet<_> = existing.iter().filter_map(|(name, _)| number_in(name)).collect();
    let numbers = new.iter().filter_map(|(name, _)| number_in(name));
    let offset = numbers.chain(taken.iter().copied()).max().unwrap_or(0);
    for (name, commit) in new {
        if let Some((known, _)) = existing.iter().find(|(_, other)| other == commit) {
            name.clone_from(known);
        } else if let Some(number) = number_in(name).filter(|number| taken.contains(number)) {
            *name = name.replacen(&number.to_string(), &(number + offset).to_string(), 1);
        }
    }
}

/// Oldest first.
pub fn entries(project: &Project, session: Option<&SessionName>) -> Result<Vec<Entry>> {
    matching(project, &session.map_or(REFS.to_owned(), |name| format!("{REFS}/*/{name}")))
}

pub(crate) fn matching(project: &Project, pattern: &str) -> Result<Vec<Entry>> {
    let entry = |(name, commit, body): (String, Oid, String)| {
        Some(Entry { number: number_in(&name)?, commit, record: serde_json::from_str(&body).ok()? })
    };
    let Some(store) = snapshots::open_existing(project)? else { return Ok(Vec::new()) };
    let mut entries: Vec<Entry> =
        store.ref_messages(pattern)?.into_iter().filter_map(entry).collect();
    entries.sort_by_key(|entry| entry.number);
    Ok(entries)
}

/// Runs steps that need the commits and the staged files of some entries in the repository itself, from which
/// `git gc` may have taken them. The entries' other files stay in the store.
pub fn with_commits_of<T>(
    project: &Project,
    entries: &[&Entry],
    steps: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let tips: Vec<_> = entries.iter().map(|entry| entry.commit.clone()).collect();
    let mut commits = project.repo.stored_commits_on_no_branch(&tips)?;
    commits.retain(|(_, committer, subject)| {
        let has_files = [SNAPSHOT_SUBJECT, RESULT_SUBJECT].iter().any(|it| subject.starts_with(it));
        !(has_files && committer == GIT_PCC_ADDRESS)
    });
    project
        .repo
        .with_commits_from_store(&commits.into_iter().map(|(id, ..)| id).collect::<Vec<_>>(), steps)
}

/// Returns the size above which an untracked file is left out of a snapshot.
pub fn max_file_size(project: &Project) -> Result<u64> {
    project.settings.value(None, config::SNAPSHOT_MAX_FILE)
}

/// Saves a session's files, but for large untracked ones, which would only swell the repository.
pub(crate) fn contents_of(project: &Project, session: &Session) -> Result<CapturedCheckout> {
    let repo = session.repo(project);
    repo.snapshot_without_large_untracked(&session.checkout, max_file_size(project)?)
}

/// A session with whatever git has under way there, for an operation that leaves untracked files alone.
pub fn whole(
    project: &Project,
    kind: Kind,
    session: &Session,
    paths: Vec<StoredPath>,
) -> Result<Record> {
    let repo = session.repo(project);
    let checkout = &session.checkout;
    let contents = contents_of(project, session)?;
    let unfinished = Unfinished {
        stop: repo.in_progress_op(checkout, &[]),
        pause: repo.save_sequencer_state(checkout)?,
        paths,
    };
    Ok(Record {
        unfinished: Some(unfinished),
        ..Record::of(project, kind, session, contents.snapshot, contents.dirty.len())?
    })
}

pub fn expiry(project: &Project) -> Result<Duration> {
    project.settings.value(None, config::SNAPSHOT_EXPIRY)
}

/// What is older than this has expired.
pub fn cutoff(project: &Project) -> Result<Timestamp> {
    Ok(project.now().checked_sub(expiry(project)?).unwrap_or(Timestamp::MIN))
}

pub fn expired<'a>(project: &Project, entries: &'a [Entry]) -> Result<Vec<&'a Entry>> {
    let cutoff = cutoff(project)?;
    Ok(entries.iter().filter(|entry| entry.record.at < cutoff).collect())
}

/// One line of `git pcc log`.
#[derive(Serialize)]
pub struct Logged {
    pub id: u64,
    pub kind: Kind,
    pub at: Timestamp,
    pub expires_at: Timestamp,
    pub session: SessionName,
    pub branch: Option<String>,
    pub worktree: String,
    pub head: Option<Oid>,
    pub dirty_files: usize,
    /// Files that the snapshot lacks, being too large or unreadable.
    pub left_out: Vec<String>,
    pub reference: String,
    pub undoes: Option<u64>,
    pub undone: bool,
    pub moved: Option<BranchMove>,
    /// Whether an agent asked for it, through MCP or in its shell.
    pub by_agent: bool,
}

pub fn is_undone(entry: &Entry, all: &[Entry]) -> bool {
    let takes_back = |later: &Entry| {
        later.record.kind == Kind::Undo && later.record.undoes == Some(entry.number)
    };
    !entry.record.kind.is_of_a_turn()
        && all.iter().filter(|later| takes_back(later)).any(|later| {
            let took_a_landing = later.record.moved.is_some();
            let is_a_landing = entry.record.moved.is_some();
            // A landing's rebases count as undone with it, even one that was left because its session has gone on.
            later.record.session == entry.record.session && took_a_landing == is_a_landing
                || took_a_landing && entry.record.kind == Kind::Rebase
        })
}

/// Newest first.
pub fn log(project: &Project, session: Option<&SessionName>, most: usize) -> Result<Vec<Logged>> {
    let all = entries(project, session)?;
    let expiry = expiry(project)?;
    let logged = |entry: &Entry| {
        let record = entry.record.clone();

        Logged {
            id: entry.number,
            kind: record.kind,
            at: record.at,
            expires_at: record.at.checked_add(expiry).unwrap_or(Timestamp::MAX),
            left_out: record.left_out().map(|path| lossy_path(path)).collect(),
            session: record.session,
            branch: record.branch.map(|(name, _)| name),
            worktree: lossy_path(&record.worktree),
            head: record.snapshot.head,
            dirty_files: record.dirty_files,
            reference: entry.reference(),
            undoes: record.undoes,
            moved: record.moved,
            by_agent: record.agent.is_some() && record.kind.is_asked_for(),
            undone: is_undone(entry, &all),
        }
    };
    Ok(all.iter().rev().take(most).map(logged).collect())
}

pub fn stored(paths: Vec<PathBuf>) -> Vec<StoredPath> {
    paths.into_iter().map(StoredPath).collect()
}
