//! Keeps the user's git hooks from running a sandbox's work on the host, once that work has landed.
//!
//! Nobody can tell which files `make` or `npm install` will run. So from the first landing of a sandbox's work
//! without `--trust` until the next landing with it, a hook runs only if it can be seen to start no code of the checkout.
//! Any other hook is skipped, except `pre-push`: a push cannot be taken back, so it is refused.

use std::fs;
use std::path::Path;

use pcc_core::config;
use pcc_core::error::{Error, Result};
use pcc_core::files;
use pcc_core::process::bounded;
use pcc_git::{HomeHook, Repo};

use crate::project::Project;

/// The file in the state folder that exists while landed work has not been trusted.
const MARKER: &str = "untrusted-work";

/// The hooks that a landing runs in the home checkout, and can do without.
const LANDING_HOOKS: [&str; 5] =
    ["pre-rebase", "pre-merge-commit", "commit-msg", "reference-transaction", "post-merge"];

const SHELLS: [&str; 4] = ["#!/bin/sh", "#!/bin/bash", "#!/usr/bin/env sh", "#!/usr/bin/env bash"];

/// The first words of commands that start no program of the checkout, and no other hook.
const PLAIN_COMMANDS: &[&str] = &[
    ":",
    "[",
    "basename",
    "break",
    "cat",
    "command -v",
    "continue",
    "cp",
    "cut",
    "date",
    "dirname",
    "echo",
    "exit",
    "expr",
    "false",
    "git cat-file",
    "git config --bool",
    "git config --get",
    "git diff",
    "git hash-object",
    "git interpret-trailers",
    "git lfs",
    "git log",
    "git merge-base",
    "git rev-list",
    "git rev-parse",
    "git show",
    "git stripspace",
    "git symbolic-ref",
    "git var",
    "git-pcc hook",
    "gitleaks",
    "grep",
    "head",
    "kill",
    "mkdir",
    "mktemp",
    "mv",
    "printf",
    "ps",
    "read",
    "return",
    "rm",
    "sed",
    "set",
    "shift",
    "sleep",
    "sort",
    "tail",
    "test",
    "touch",
    "tr",
    "true",
    "uniq",
    "wc",
];

/// Records that a sandbox's work is about to reach a target without `--trust`.
pub(crate) fn note_untrusted_work(project: &Project) -> Result<()> {
    if project.state.join(MARKER).exists() {
        return Ok(());
    }
    files::replace(&project.state.join(MARKER), b"", 0o644)
}

/// Records that the user trusts all that has landed so far.
pub fn trust_landed_work(project: &Project) {
    files::remove_file_or_log(&project.state.join(MARKER));
}

/// Whether work has landed that the user's hooks must not run.
pub fn has_untrusted_work(project: &Project) -> bool {
    !are_hooks_trusted(project) && project.state.join(MARKER).exists()
}

/// A value that cannot be read trusts nothing.
fn are_hooks_trusted(project: &Project) -> bool {
    project.settings.value(None, config::LAND_TRUST_HOOKS).unwrap_or(false)
}

/// Fails if a push now would run a hook that could run landed work.
pub fn require_safe_push(project: &Project) -> Result<()> {
    if !has_untrusted_work(project) {
        return Ok(());
    }
    let Some(name) = unsafe_push_hook(project) else { return Ok(()) };
    Err(Error::environment(format!(
        "nothing is pushed, since your {name} hook could run a sandbox's landed work on this machine"
    ))
    .hint("read what has landed, and give --trust"))
}

/// Fails if [`require_safe_push`] will, once a sandbox's work has landed.
pub fn require_safe_unattended_pushes(project: &Project) -> Result<()> {
    if are_hooks_trusted(project) {
        return Ok(());
    }
    let Some(name) = unsafe_push_hook(project) else { return Ok(()) };
    Err(Error::usage(format!("your {name} hook could run the agents' work on this machine")).hint(
        "push by hand, or run `git config pcc.land.trustHooks true` if your hooks run no code of the repository",
    ))
}

/// A push also moves a remote-tracking branch.
fn unsafe_push_hook(project: &Project) -> Option<&'static str> {
    ["pre-push", "reference-transaction"].into_iter().find(|name| may_run_work(project, name))
}

/// Returns the repository for a git command that runs this hook. Hooks are off in it if that one is withheld.
pub fn repo_for_hook(project: &Project, name: &str) -> Repo {
    if is_withheld(project, name) { project.repo.without_hooks() } else { project.repo.clone() }
}

/// Returns a warning that names the hooks which are withheld, if any is.
pub fn warning(project: &Project) -> Option<String> {
    let mut names = Vec::from(LANDING_HOOKS);
    names.retain(|name| is_withheld(project, name));
    if names.is_empty() {
        return None;
    }
    Some(format!(
        "git-pcc now skips hooks that could run a sandbox's landed work on this machine: {}; \
         to turn them on again, read what has landed and give --trust to your next `git pcc land`",
        names.join(", ")
    ))
}

pub(crate) fn is_withheld(project: &Project, name: &str) -> bool {
    has_untrusted_work(project) && may_run_work(project, name)
}

fn may_run_work(project: &Project, name: &str) -> bool {
    match project.repo.home_hook(name) {
        HomeHook::Absent => false,
        HomeHook::Unknown => true,
        HomeHook::File(file) => {
            !is_unused_husky_hook(&file) && !is_plain_hook(&project.repo, &file)
        }
    }
}

/// Husky has a file in `.husky/_` for every hook, which does nothing unless `.husky` has one of the same name.
fn is_unused_husky_hook(file: &Path) -> bool {
    let (Some(folder), Some(name)) = (file.parent(), file.file_name()) else { return false };
    folder.ends_with(".husky/_") && !folder.with_file_name(name).exists()
}

/// Whether a hook is a plain script, and lies where no landing can have changed it.
fn is_plain_hook(repo: &Repo, file: &Path) -> bool {
    let Ok(file) = fs::canonicalize(file) else { return false };
    let is_in_checkout = repo.home_checkout().is_some_and(|home| file.starts_with(home))
        && !file.starts_with(repo.common_dir());
    !is_in_checkout
        && bounded::read_file(&file, bounded::MAX_FILE_BYTES)
            .is_ok_and(|script| is_plain_script(&String::from_utf8_lossy(&script)))
}

/// Whether a text is a shell script that has only [`PLAIN_COMMANDS`].
fn is_plain_script(script: &str) -> bool {
    let first_line = script.lines().next().unwrap_or_default();
    // With another PATH, any name may be a program of the checkout.
    if !SHELLS.iter().any(|shell| starts_with_words(first_line, shell)) || script.contains("PATH=")
    {
        return false;
    }
    let Some(commands) = pcc_merge::syntax::shell::commands(script.as_bytes()) else {
        return false;
    };
    commands.into_iter().all(|command| {
        let command = String::from_utf8_lossy(command);
        let command =
            command.strip_prefix("/usr/bin/").or(command.strip_prefix("/bin/")).unwrap_or(&command);
        PLAIN_COMMANDS.iter().any(|words| starts_with_words(command, words))
    })
}

/// Checks that no script passes for a plain one once it begins with a program of the checkout. A fuzz target calls this.
pub fn check_hook_script(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    assert!(!is_plain_script(&format!("#!/bin/sh\n./program\n{text}")));
    assert!(!is_plain_script(&format!("#!/bin/sh\necho \"$(./program)\" {text}")));
}

fn starts_with_words(text: &str, words: &str) -> bool {
    text.strip_prefix(words).is_some_and(|rest| rest.is_empty() || rest.starts_with([' ', '\t']))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_is_plain_only_if_each_of_its_commands_is() {
        for body in [
            "grep -qE '^(feat|fix): ' \"$1\" || { echo 'it needs a type; run make help'; exit 1; }",
            "while read -r ref id; do [ \"$ref\" != refs/heads/main ] || exit 1; done",
            "command -v git-lfs >/dev/null 2>&1 || { printf >&2 'no git-lfs'; exit 2; }\ngit lfs pre-push \"$@\"",
            include_str!("../hooks/git/call.sh"),
            include_str!("../hooks/git/after-commit.sh"),
        ] {
            assert!(is_plain_script(&format!("#!/bin/sh\n{body}\n")), "{body}");
        }
        for body in [
            "./scripts/after-merge.sh",
            "git diff --quiet ORIG_HEAD package.json || npm install",
            "echo \"$(make version)\"",
            "echo `make version`",
            "cat <<END\n$(make version)\nEND",
            "cat setup.sh | sh",
            ". \"$(dirname \"$0\")/h\"",
            "\"$TOOL\" run",
            "command make",
            "test/run",
            "git push",
            "PATH=bin:$PATH\ngrep a b",
            "if true; then",
        ] {
            assert!(!is_plain_script(&format!("#!/bin/sh\n{body}\n")), "{body}");
        }
        assert!(!is_plain_script("#!/usr/bin/env python3\nexit\n"));
    }
}
