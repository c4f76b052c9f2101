//! The names of the invariants, and the report that one of them is broken.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Invariant {
    /// A command ends with 0 or 1 and a report that agrees with that, or refuses for a documented reason.
    CleanExit,
    /// Only the refs that the command is meant to move, and that it reports, have moved.
    NoOtherRefMoves,
    /// Every committed line of a session that is reported as landed, or as having nothing to land, is on main.
    LandedLinesAreOnMain,
    /// No line occurs twice on a branch.
    NoLineIsDoubled,
    /// Main gains no line but those of the landed sessions: none that was deleted, amended away or undone.
    NothingElseLands,
    /// Main does not get the line on which the landing's check fails.
    MainPassesItsCheck,
    /// A landing takes no commit and no line off main.
    MainKeepsItsWork,
    /// A line that is not on main is still on its session's branch or in its files.
    UnlandedWorkIsKept,
    /// Each checkout's files differ from its branch by the same lines as before, and by those saved meanwhile.
    UncommittedWorkIsKept,
    /// The teammate's commits are never copied, nor folded into another commit.
    TeammateCommitsStayTheirs,
    /// A landing does not make main diverge from its upstream, and `--push` leaves the remote at main.
    MainFollowsUpstream,
    /// `--all` and `cleanup` pass over a worktree that git-pcc did not make.
    ForeignWorktreeIsLeftAlone,
    /// `undo` moves main only from the end of a landing to its start.
    UndoTakesBackOnlyALanding,
    /// A landing on a main that has diverged, and an undo of a landing that was pushed, each give a warning.
    UserIsWarned,
    /// A simple session that git merges cleanly lands, with the tree of git's merge.
    CleanSessionLands,
    /// A simple session that git merges cleanly is rebased, to the tree of git's merge.
    CleanSessionIsRebased,
    /// `land --all` reports on every session of git-pcc's that has unmerged lines.
    AllMeansEverySession,
    /// `cleanup` removes a session that has landed and has not been touched since.
    LandedSessionIsCleanedUp,
    /// `undo` straight after a command puts every branch back.
    ImmediateUndoRestores,
    /// The test does not panic: plain git still works, and the reports name only sessions that the user made.
    HistoryCanGoOn,
}

/// A broken invariant, with a sentence that says how it was broken.
pub struct Failure {
    pub invariant: Invariant,
    pub detail: String,
}

/// Returns a failure of the invariant from the calling function, unless the condition holds.
macro_rules! require {
    ($condition:expr, $invariant:ident, $($detail:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::histories::failure::Failure {
                invariant: $crate::histories::failure::Invariant::$invariant,
                detail: format!($($detail)+),
            });
        }
    };
}

pub(super) use require;
