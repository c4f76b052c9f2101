//! Defines what a rebase is asked to do, and what it reports of each session.

use pcc_core::{Oid, SessionName};
use pcc_merge::syntax::file_kinds;
use serde::{Serialize, Serializer};

use crate::merging::file_conflict::FileConflictKind;
use crate::state::blocked::Blocked;

/// What a rebase is asked to do.
#[derive(Default)]
pub struct Request {
    /// The sessions to rebase. Without any, and without `all`, the current session is meant.
    pub names: Vec<String>,
    pub all: bool,
    /// The revision to rebase onto, in place of each session's target.
    pub onto: Option<String>,
    /// Whether `onto` is the session's own branch as others have added to it, so that its commits stay the session's work.
    pub is_own_pushed_work: bool,
    /// Whether to only report what would happen.
    pub check: bool,
    /// Whether the current session's own agent is asking, and so knows that its files will move.
    pub is_from_its_agent: bool,
    /// The operation that it joins, so that one `undo` reverses both.
    pub part_of: Option<u64>,
    /// Whether a conflict leaves the current session as it is, like any other, instead of stopping git's rebase there.
    pub never_stops: bool,
}

/// How the rebase of one session ended.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Rebased,
    WouldRebase,
    UpToDate,
    /// The session has nothing left to move, so `--all` skips it.
    Merged,
    /// The session conflicts with its new base, and was left as it is.
    Conflict,
    /// Git's rebase has stopped at a conflict, and is in progress in the session.
    Stopped,
    Skipped,
}

/// A conflict in one file, or a fault in what git merges cleanly.
#[derive(Clone, Serialize)]
pub struct Conflict {
    pub path: String,
    pub symbol: Option<String>,
    #[serde(serialize_with = "serialize_as_name")]
    pub kind: FileConflictKind,
    /// The commit that conflicts, or `None` for uncommitted work.
    pub commit: Option<Oid>,
}

fn serialize_as_name<S: Serializer>(kind: &FileConflictKind, out: S) -> Result<S::Ok, S::Error> {
    out.collect_str(kind)
}

impl Conflict {
    /// Whether git itself sees no conflict there, but merges the file wrongly.
    pub fn is_bad_clean_merge(&self) -> bool {
        matches!(self.kind, FileConflictKind::Doubled | FileConflictKind::SlidEntry)
    }

    /// Says what is wrong, if this is a fault in what git merges cleanly, or a conflict in a lock file.
    pub fn explanation(&self) -> Option<String> {
        let Self { path, symbol, kind, .. } = self;
        let name = symbol.as_deref().unwrap_or_default();
        if *kind == FileConflictKind::Doubled {
            Some(format!("git's merge of {path} has `{name}` twice"))
        } else if *kind == FileConflictKind::SlidEntry {
            Some(format!(
                "git's merge of {path} has a new entry under release {name}, which lacks that change"
            ))
        } else {
            let command = file_kinds::lock_command(path.as_ref())?;
            Some(format!("{path} is a lock file to regenerate, with `{command}`"))
        }
    }
}

/// The report for one session, whether or not it was rebased.
#[derive(Serialize)]
pub struct SessionReport {
    pub name: SessionName,
    pub onto: Option<String>,
    pub outcome: Outcome,
    pub commits: usize,
    /// How many commits the new base has already, in some form.
    pub dropped: usize,
    /// Files whose conflicts were resolved by their structure, unless the merge driver did that first.
    pub resolved: Vec<String>,
    /// The conflicts of the first commit that has any.
    pub conflicts: Vec<Conflict>,
    /// Why it was skipped, in words.
    pub reason: Option<String>,
    /// Why it was skipped, for a program.
    pub blocked: Option<Blocked>,
}

/// What a rebase has done, or would do with `--check`.
#[derive(Default, Serialize)]
pub struct Report {
    pub check: bool,
    pub sessions: Vec<SessionReport>,
    /// Worktrees that `--all` skipped, because they hold no agent's work.
    pub left_out: Vec<SessionName>,
    /// The number to give to `git pcc undo`, if anything has changed.
    pub operation: Option<u64>,
}

impl Report {
    /// Whether no session had a conflict or was skipped.
    pub fn is_success(&self) -> bool {
        self.sessions.iter().all(|session| {
            !matches!(session.outcome, Outcome::Conflict | Outcome::Stopped | Outcome::Skipped)
        })
    }
}
