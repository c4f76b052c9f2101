//! Our git hooks, beside the user's own. Writes only inside the git directory: a hooks folder anywhere
//! else may be tracked, generated or shared, so git is pointed at forwarders of ours instead.

use std::path::{Path, PathBuf};

use memchr::memmem::find;
use pcc_core::error::{Error, Result};
use pcc_core::process::is_executable;
use pcc_git::private::quote_config_value;
use pcc_git::{FORWARDING_HOOKS_DIR, HOOK_NAMES, Repo};

use super::edit::{Edit, Guard, content};
use super::{Direction, Planned, block};

const OURS: [&str; 5] =
    ["pre-commit", "post-commit", "post-merge", "post-rewrite", "post-checkout"];
/// Their mere presence slows git or changes what it does, so they are forwarded only if the user has them.
const COSTLY: [&str; 4] =
    ["post-index-change", "proc-receive", "push-to-checkout", "reference-transaction"];
const CALL: &str = include_str!("../../hooks/git/call.sh");
const AFTER_COMMIT: &str = include_str!("../../hooks/git/after-commit.sh");
const FORWARD: &str = include_str!("../../hooks/git/forward.sh");
const SHEBANG: &str = "#!/bin/sh\n";
const INCLUDE: &str = "[include]\n\tpath = pcc/hooks.config\n";

fn call(hook: &str) -> &'static str {
    if hook == "post-commit" { AFTER_COMMIT } else { CALL }
}

/// Any hook but a plain shell script has to stay exactly as it is, and where it is.
fn needs_forwarders(repo: &Repo) -> bool {
    let dir = repo.common_dir().join("hooks");
    let takes_our_lines = |path: PathBuf| match content(&path) {
        _ if path.is_symlink() => false,
        Ok(text) => is_executable(&path) && is_a_shell_script(&text),
        Err(_) => !path.exists(),
    };
    repo.user_hooks_path().is_some()
        || repo.uses_forwarding_hooks()
        || dir.is_symlink()
        || !OURS.iter().all(|hook| takes_our_lines(dir.join(hook)))
}

pub(super) fn plan(repo: &Repo, direction: Direction) -> Result<Planned> {
    let dir = repo.common_dir().join("hooks");
    let forwards = needs_forwarders(repo);
    let mut edits = Vec::new();
    if direction == Direction::Uninstall {
        edits.extend(forwarding(repo, direction)?.into_iter().rev());
        // pre-commit and lefthook rename the hook that they find.
        let names = OURS
            .iter()
            .flat_map(|hook| ["", ".legacy", ".old"].map(|ending| format!("{hook}{ending}")));
        for name in names.filter(|_| !dir.is_symlink()) {
            edits.extend(without_our_lines(&dir.join(name))?);
        }
    } else if forwards {
        edits = forwarding(repo, direction)?;
    } else {
        for hook in OURS.iter().filter(|hook| !is_run_by_pre_commit(&dir.join(hook))) {
            edits.push(script(&dir.join(hook), hook, &[call(hook)])?);
        }
    }
    Ok(Planned {
        location: if forwards { repo.common_dir().join(FORWARDING_HOOKS_DIR) } else { dir },
        edits,
        warning: None,
    })
}

/// Whether that tool has renamed our hook, which it then goes on running.
fn is_run_by_pre_commit(hook: &Path) -> bool {
    content(&hook.with_extension("legacy")).is_ok_and(|text| block::is_in(&text))
        && content(hook).is_ok_and(|text| find(&text, b"hook-impl").is_some())
}

/// A warning, if a stronger setting keeps git from the forwarders.
pub(super) fn shadowed(repo: &Repo) -> Option<String> {
    (needs_forwarders(repo) && !repo.uses_forwarding_hooks())
        .then(|| "another core.hooksPath overrides ours here, so git will not run our hooks; see `git config --show-origin --get-all core.hooksPath`".to_owned())
}

fn is_a_shell_script(text: &[u8]) -> bool {
    let first_line =
        text.split(|byte| *byte == b'\n').next().and_then(|line| str::from_utf8(line).ok());
    let mut words =
        first_line.and_then(|line| line.strip_prefix("#!")).unwrap_or_default().split([' ', '\t']);
    let program = words
        .find_map(|word| word.rsplit('/').next().filter(|name| !["", "env", "-S"].contains(name)));
    program.is_some_and(|name| ["sh", "bash", "dash", "zsh", "ksh"].contains(&name))
}

/// Our lines go first, since the rest of a hook may well end in `exec` or `exit`.
fn script(path: &Path, hook: &str, parts: &[&str]) -> Result<Edit> {
    let body = parts.concat().replace("@HOOK@", hook);
    let rewrite = move |text: &[u8]| {
        let text = if text.is_empty() { SHEBANG.as_bytes() } else { text };
        block::put(text, &body, memchr::memchr(b'\n', text).map_or(text.len(), |at| at + 1))
    };
    Ok(Edit { mode: 0o755, ..Edit::plan(path, "hook", rewrite)? })
}

fn without_our_lines(path: &Path) -> Result<Option<Edit>> {
    if path.is_symlink() || !content(path).is_ok_and(|text| block::is_in(&text)) {
        return Ok(None);
    }
    Ok(Some(Edit {
        mode: 0o755,
        blank: SHEBANG.as_bytes(),
        ..Edit::plan(path, "hook", block::take_out)?
    }))
}

/// The setting is reached through two includes, so that git falls back to the user's own hooks if our
/// folder is deleted or the repository is moved.
fn forwarding(repo: &Repo, direction: Direction) -> Result<Vec<Edit>> {
    let common = repo.common_dir();
    let mut edits = Vec::new();
    let dir = common.join(FORWARDING_HOOKS_DIR);
    let theirs = repo.hooks_dir(&repo.main_checkout());
    for hook in HOOK_NAMES {
        let parts: &[&str] = if OURS.contains(&hook) { &[call(hook), FORWARD] } else { &[FORWARD] };
        match direction {
            Direction::Install if COSTLY.contains(&hook) && !theirs.join(hook).exists() => {}
            Direction::Install => edits.push(script(&dir.join(hook), hook, parts)?),
            Direction::Uninstall => edits.extend(without_our_lines(&dir.join(hook))?),
        }
    }
    let path = common
        .to_str()
        .filter(|path| !path.contains('\n') || direction == Direction::Uninstall)
        .ok_or_else(|| {
            Error::environment("git's config cannot hold this repository's path")
                .hint("leave out --hooks, or rename the folder")
        })?;
    let pattern: String = path
        .chars()
        .flat_map(|letter| "*?[\\".contains(letter).then_some('\\').into_iter().chain([letter]))
        .collect();
    let condition = |ending| {
        format!(
            "[includeIf {}]\n\tpath = hooks-path.config\n",
            quote_config_value(&format!("gitdir:{pattern}{ending}"))
        )
    };
    let files = [
        (
            "pcc/hooks-path.config",
            format!(
                "[core]\n\thooksPath = {}\n",
                quote_config_value(&format!("{path}/{FORWARDING_HOOKS_DIR}"))
            ),
        ),
        ("pcc/hooks.config", condition("") + &condition("/worktrees/")),
    ];
    for (name, body) in files {
        edits.push(Edit::plan(&common.join(name), "hook", block::rewrite(body, direction))?);
    }
    edits.push(config_section(repo, INCLUDE.to_owned(), direction)?);
    Ok(edits)
}

/// A section at the end of the repository's config. It has no marks around it, since git deletes comments
/// along with the section above them.
pub(super) fn config_section(repo: &Repo, section: String, direction: Direction) -> Result<Edit> {
    let label = section.clone();
    let rewrite = move |text: &[u8]| {
        Ok(match (find(text, section.as_bytes()), direction) {
            (None, Direction::Install) => {
                [text, if text.ends_with(b"\n") { b"" } else { b"\n" }, section.as_bytes()].concat()
            }
            (Some(at), Direction::Uninstall) => {
                let rest = &text[at + section.len()..];
                // Git adds the user's own settings of that kind to our section.
                let heading =
                    section.split_inclusive('\n').next().filter(|_| rest.starts_with(b"\t"));
                [&text[..at], heading.unwrap_or_default().as_bytes(), rest].concat()
            }
            _ => text.to_vec(),
        })
    };
    Ok(Edit {
        guard: Guard::LockFile,
        ..Edit::plan(&repo.common_dir().join("config"), &label, rewrite)?
    })
}
