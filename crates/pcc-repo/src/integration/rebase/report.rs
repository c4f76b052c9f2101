//! What a rebase is asked to do, and what came of each session.

use pcc_core::{Oid, SessionName};
use pcc_merge::syntax::file_kinds;
use serde::Serialize;

use crate::merging::resolution;
use crate::state::blocked::Blocked;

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

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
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
    /// Why it was skipped, in words.
    pub reason: Option<String>,
    /// Why it was skipped, for a program.
    pub blocked: Option<Blocked>,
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
