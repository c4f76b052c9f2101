//! What the test knows that the repository does not say: who wrote each line, and what the user meant to become of it.

use std::collections::{BTreeMap, BTreeSet};

use super::oracle::{Mark, Snapshot};
use super::steps::{MAIN, Name};

/// What must become of a line.
#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    /// The line must stay in its checkout until it is on main, and a landing of its commit must put
    /// it there.
    Wanted,
    /// The line is in an ignored file, which is removed with its session and restored with it.
    Ignored,
    /// The line landed, and the user then deleted it on main. It must not come back.
    Deleted,
    /// The user amended the line away. It must not land, and if it has landed it may stay or go.
    Withdrawn,
    /// Either result is right. For example, the user's own git dropped it without saying whether it is still wanted.
    Undecided,
}

/// What is known of one marked line.
pub struct Line {
    pub owner: Name,
    pub fate: Fate,
}

/// What is known of one session.
#[derive(Default)]
pub struct Session {
    /// The session that it is stacked on.
    pub parent: Option<Name>,
    pub has_landed: bool,
    pub has_merged_by_hand: bool,
    /// Lines that main lacks and that the user's own git put on this branch. A landing may bring them or leave them.
    pub adopted: BTreeSet<Mark>,
}

/// One session's landing, which took main from one commit to another.
pub struct Landing {
    pub session: Name,
    /// The session's commit that was landed.
    pub tip: String,
    pub from: String,
    pub to: String,
    /// Whether the session's branch has only gained ordinary commits since. After a rebase, a merge of main or an
    /// amend, the landed commits are no longer its own work, so a revert of them need not make it unmerged.
    pub is_still_its_work: bool,
    pub is_reverted: bool,
}

/// How one `land` command moved main.
pub struct MoveOfMain {
    pub from: String,
    /// The commit that the first session landed on: `from`, or the upstream if main caught up with that first.
    pub base: String,
    pub to: String,
}

/// Everything that is known of one history.
#[derive(Default)]
pub struct Model {
    pub lines: BTreeMap<Mark, Line>,
    /// Every session that has been made, the foreign worktree and removed sessions included.
    pub sessions: BTreeMap<Name, Session>,
    pub landings: Vec<Landing>,
    pub moves_of_main: Vec<MoveOfMain>,
    /// The commit in which the teammate pushed each of their lines.
    pub teammate_commits: BTreeMap<Mark, String>,
    /// The state before the last step, if that was a command that `undo` must be able to take back.
    pub undoable: Option<Snapshot>,
}

impl Model {
    /// Returns the names of all sessions, and of the main checkout.
    pub fn checkouts(&self) -> impl Iterator<Item = Name> {
        self.sessions.keys().copied().chain([MAIN])
    }

    /// Makes up a line that no other is equal to.
    pub fn new_mark(&mut self, owner: Name, fate: Fate) -> Mark {
        let number = self.lines.keys().filter(|mark| !mark.contains("-saved-")).count();
        let mark = format!("mark-{owner}-{number}");
        self.lines.insert(mark.clone(), Line { owner, fate });
        mark
    }

    pub fn session(&mut self, name: Name) -> &mut Session {
        self.sessions.get_mut(name).unwrap()
    }

    pub fn set_fate(&mut self, mark: &str, fate: Fate) {
        self.lines.get_mut(mark).unwrap().fate = fate;
    }

    /// Returns the lines of this owner that must not be lost.
    pub fn wanted(&self, owner: Name) -> impl Iterator<Item = &Mark> {
        let is_wanted = move |line: &Line| line.owner == owner && line.fate == Fate::Wanted;
        self.lines.iter().filter(move |(_, line)| is_wanted(line)).map(|(mark, _)| mark)
    }

    /// Notes that the session's branch has changed by something other than an ordinary commit.
    pub fn note_rewrite(&mut self, name: Name) {
        for landing in self.landings.iter_mut().filter(|landing| landing.session == name) {
            landing.is_still_its_work = false;
        }
    }

    /// Notes that the user took the line off main on purpose, which overrides any earlier merge by hand.
    pub fn note_removal_from_main(&mut self, mark: &str) {
        for session in self.sessions.values_mut() {
            session.adopted.remove(mark);
        }
    }

    /// Returns whether a landing of the session may put the line on main.
    pub fn may_bring(&self, name: Name, mark: &str) -> bool {
        let session = &self.sessions[name];
        let Some(line) = self.lines.get(mark) else { return false };
        // A stack holds its parent's lines, which matters once the parent's landing has been reverted or undone.
        let is_inherited =
            session.parent == Some(line.owner) && self.sessions[line.owner].has_landed;
        let is_alive = matches!(line.fate, Fate::Wanted | Fate::Undecided);
        session.adopted.contains(mark) || is_alive && (line.owner == name || is_inherited)
    }
}
