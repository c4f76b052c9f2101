//! Turns what a failed git command has printed into an error with a next step.

use pcc_core::error::{DISK_FULL_HINT, Error, GIT_LOCK_HINT, MISSING_OBJECT_HINT, PERMISSION_HINT};
use pcc_core::process::Output;

/// Fragments of git's error messages, each with the step that cures the error. Git has no machine format for its
/// errors, so a message in another language gets the general next step.
const NEXT_STEPS: &[(&[&str], &str)] = &[
    (&["No space left on device", "Disk quota exceeded", "Out of diskspace"], DISK_FULL_HINT),
    (&[".lock': File exists", "could not lock config file"], GIT_LOCK_HINT),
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
    (&["Permission denied", "insufficient permission", "Read-only file system"], PERMISSION_HINT),
    // Git leaves the system's reason out of these.
    (&["unable to write file", "couldn't write", "couldn't close"], DISK_FULL_HINT),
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
        MISSING_OBJECT_HINT,
    ),
];

/// Returns git's error message, without its "fatal: " prefix.
pub(crate) fn error_text(output: &Output) -> &str {
    output.stderr.strip_prefix("fatal: ").unwrap_or(&output.stderr)
}

/// Returns the step that cures the error which git has described, if it is a known one.
pub(crate) fn next_step(error_text: &str) -> Option<&'static str> {
    for (fragments, step) in NEXT_STEPS {
        if fragments.iter().any(|fragment| error_text.contains(fragment)) {
            return Some(step);
        }
    }
    None
}

/// Returns the error for a git command that has failed.
pub(crate) fn command_error(subcommand: &str, output: &Output) -> Error {
    let cause = if output.overflowed { "its output is over the limit" } else { error_text(output) };
    let error = Error::environment(format!("git {subcommand} failed: {cause}"));
    match next_step(cause) {
        Some(step) => error.hint(step),
        None => error,
    }
}

/// Returns the error for output that no supported git is known to print.
pub(crate) fn unexpected_output(description: impl Into<String>) -> Error {
    Error::environment(description)
        .hint("check git with `git pcc doctor`, and the repository with `git fsck`")
}

/// Returns all that a command has printed, but for git's progress and its hints, which name other commands than ours.
pub(crate) fn output_without_hints(output: &Output) -> String {
    let printed = format!("{}\n{}", String::from_utf8_lossy(&output.stdout), output.stderr);
    let is_worth_showing = |line: &&str| {
        !line.trim().is_empty() && !line.starts_with("hint:") && !line.starts_with("Rebasing (")
    };
    let lines: Vec<&str> = printed.split(['\n', '\r']).filter(is_worth_showing).collect();
    lines.join("\n")
}

/// Returns what a command has printed if it failed, and `None` if it succeeded.
pub(crate) fn failure_text(output: &Output) -> Option<String> {
    if output.success() { None } else { Some(output_without_hints(output)) }
}
