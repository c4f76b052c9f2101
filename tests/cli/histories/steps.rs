//! The steps that a history can have, and the checkouts that they happen in.

/// The name of a checkout: a session, or the main one.
pub type Name = &'static str;

pub const MAIN: Name = "main";
/// The foreign worktree, which the user makes with `git worktree add`.
pub const REVIEW: Name = "review";
/// The owner of the lines that are pushed from another clone.
pub const TEAMMATE: Name = "teammate";

/// How many slots `slots.txt` has, and how many blocks `blocks.txt` has.
pub const SLOTS: usize = 8;

/// One step of a history.
#[derive(Clone, Copy)]
pub enum Step {
    User(UserStep),
    /// `editor` names a checkout in which an editor keeps saving a file while the command runs.
    Command {
        command: Command,
        editor: Option<Name>,
    },
}

/// Something that the user or the teammate does without git-pcc.
#[derive(Clone, Copy)]
pub enum UserStep {
    AddForeignWorktree,
    Commit(Name, Location),
    Amend(Name),
    MergeByHand(Name),
    LeaveUncommitted(Name),
    WriteIgnoredFile(Name),
    DeleteLandedLine,
    RevertLanding,
    TeammatePushes,
    Fetch,
    PullWithRebase,
    Push,
}

/// Where a commit adds its line.
#[derive(Clone, Copy)]
pub enum Location {
    /// A slot of `slots.txt`, which all checkouts write to.
    Slot(usize),
    /// The end of a file that is named after the checkout.
    OwnFile,
    NewFile,
    /// The next unused block of `blocks.txt`, which makes a patch equal to that of every other block.
    Block,
}

/// A command of git-pcc's. Where `name` is `None`, it is given `--all`.
#[derive(Clone, Copy)]
pub enum Command {
    New {
        name: Name,
        parent: Option<Name>,
    },
    /// With `rejects`, there is a check that fails on one of that session's new lines.
    Land {
        name: Option<Name>,
        method: Method,
        push: bool,
        rejects: Option<Name>,
    },
    Rebase {
        name: Option<Name>,
    },
    Undo,
    Cleanup,
}

/// How `land` puts a session's commits on main.
#[derive(Clone, Copy)]
pub enum Method {
    Rebase,
    Squash,
    Merge,
}

/// Returns the checkout's folder, relative to the home folder.
pub fn folder(name: Name) -> String {
    match name {
        MAIN => "repo".to_owned(),
        REVIEW => REVIEW.to_owned(),
        _ => format!("repo.pcc/{name}"),
    }
}

/// Returns the full name of the checkout's branch.
pub fn branch(name: Name) -> String {
    match name {
        MAIN | REVIEW => format!("refs/heads/{name}"),
        _ => format!("refs/heads/pcc/{name}"),
    }
}
