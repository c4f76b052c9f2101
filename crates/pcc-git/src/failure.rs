//! Turns a git command's complaint into an error with a next step.

use pcc_core::error::{DISK_IS_FULL, Error, GIT_IS_LOCKED, MAY_BE_PRUNED, NOT_ALLOWED};
use pcc_core::process::Output;

/// Git has no machine format for these. A complaint in another language gets the general next step.
const NEXT_STEPS: &[(&[&str], &str)] = &[
    (&["No space left on device", "Disk quota exceeded", "Out of diskspace"], DISK_IS_FULL),
    (&[".lock': File exists", "could not lock config file"], GIT_IS_LOCKED),
    (
        &["not uptodate. Cannot merge"],
        "commit that file's edits or move it away; if `git status` hides them, first run `git update-index --no-assume-unchanged FILE` or `--no-skip-worktree FILE`",
    ),
    (
        &["Please tell me who you are", "empty ident name"],
        "run `git config --global user.name NAME` and `git config --global user.email ADDRESS`",
    ),
    (
        &["failed to sign", "Couldn't load public key"],
        "see that `git commit -S` works, or turn signing off with `git config commit.gpgSign false`",
    ),
    (
        &["bad config", "bad boolean config", "bad numeric config"],
        "correct that setting in git's config file",
    ),
    (
        &[
            "Could not read from remote",
            "could not read Username",
            "unable to access 'http",
            "Authentication failed",
        ],
        "check the remote and your login with `git ls-remote`",
    ),
    (&["Permission denied", "insufficient permission", "Read-only file system"], NOT_ALLOWED),
    // Git leaves the system's reason out of these.
    (&["unable to write file", "couldn't write", "couldn't close"], DISK_IS_FULL),
    (
        &["unable to create directory"],
        "see that the disk has room, and check that folder's owner and permissions with `ls -ld`",
    ),
    (&["is corrupt", "index file smaller", "bad signature"], "find the damage with `git fsck`"),
    (
        &[
            "bad object",
            "bad tree object",
            "valid object",
            "nonexistent object",
            "missing blob",
            "failed to unpack tree",
            "unable to read ",
            "not a tree object",
            "not something we can merge",
            "}': unknown revision",
        ],
        MAY_BE_PRUNED,
    ),
];

pub fn complaint(output: &Output) -> &str {
    output.stderr.strip_prefix("fatal: ").unwrap_or(&output.stderr)
}

pub fn next_step(complaint: &str) -> Option<&'static str> {
    let fits = |signs: &[&str]| signs.iter().any(|sign| complaint.contains(sign));
    NEXT_STEPS.iter().find(|(signs, _)| fits(signs)).map(|(_, step)| *step)
}

pub fn failure(verb: &str, output: &Output) -> Error {
    let cause = if output.overflowed { "its output is over the limit" } else { complaint(output) };
    let error = Error::environment(format!("git {verb} failed: {cause}"));
    next_step(cause).into_iter().fold(error, Error::hint)
}

/// For output that no supported git is known to print.
pub fn unexpected(what: impl Into<String>) -> Error {
    Error::environment(what)
        .hint("check git with `git pcc doctor`, and the repository with `git fsck`")
}
