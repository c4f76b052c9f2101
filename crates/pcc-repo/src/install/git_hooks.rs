//! Plans git-pcc's git hooks, which run in addition to the user's own.
//!
//! It writes only inside the git directory, because a hooks folder anywhere else may be tracked, generated or
//! shared. If our lines cannot go into the existing hooks, `core.hooksPath` is pointed at forwarders: scripts of
//! ours that do git-pcc's work and then call the user's hook.

use std::path::Path;

use memchr::memmem::find;
use pcc_core::error::{Error, Result};
use pcc_core::process::is_executable;
use pcc_git::private::quote_config_value;
use pcc_git::{FORWARDING_HOOKS_DIR, HOOK_NAMES, Repo};

use super::edit::{Edit, LockStyle, read_bounded};
use super::{Direction, PartPlan, block};

/// The hooks in which git-pcc has work to do.
const OUR_HOOKS: [&str; 5] =
    ["pre-commit", "post-commit", "post-merge", "post-rewrite", "post-checkout"];
/// The hooks whose mere presence slows git or changes what it does. They get a forwarder only if the user has them.
const COSTLY_HOOKS: [&str; 4] =
    ["post-index-change", "proc-receive", "push-to-checkout", "reference-transaction"];
const CALL: &str = include_str!("../../hooks/git/call.sh");
const AFTER_COMMIT: &str = include_str!("../../hooks/git/after-commit.sh");
const FORWARD: &str = include_str!("../../hooks/git/forward.sh");
const SHEBANG: &str = "#!/bin/sh\n";
const INCLUDE: &str = "[include]\n\tpath = pcc/hooks.config\n";

pub(super) const OVERRIDDEN_WARNING: &str = "another core.hooksPath overrides ours here, so git will not run our hooks; see `git config --show-origin --get-all core.hooksPath`";

fn script_for(hook: &str) -> &'static str {
    if hook == "post-commit" { AFTER_COMMIT } else { CALL }
}

/// Whether any hook has to stay exactly as it is, and where it is. Only a plain shell script in git's own hooks
/// folder can take our block.
fn needs_forwarders(repo: &Repo) -> bool {
    let dir = repo.common_dir().join("hooks");
    repo.user_hooks_path().is_some()
        || repo.uses_forwarding_hooks()
        || dir.is_symlink()
        || !OUR_HOOKS.iter().all(|hook| can_take_block(&dir.join(hook)))
}

fn can_take_block(hook: &Path) -> bool {
    if hook.is_symlink() {
        return false;
    }
    match read_bounded(hook) {
        Ok(text) => is_executable(hook) && is_shell_script(&text),
        Err(_) => !hook.exists(),
    }
}

pub(super) fn plan(repo: &Repo, direction: Direction) -> Result<PartPlan> {
    let dir = repo.common_dir().join("hooks");
    let uses_forwarders = needs_forwarders(repo);
    let mut edits = Vec::new();
    if direction == Direction::Uninstall {
        edits.extend(plan_forwarders(repo, direction)?.into_iter().rev());
        if !dir.is_symlink() {
            for hook in OUR_HOOKS {
                // The tools pre-commit and lefthook rename the hook that they find.
                for suffix in ["", ".legacy", ".old"] {
                    edits.extend(plan_block_removal(&dir.join(format!("{hook}{suffix}")))?);
                }
            }
        }
    } else if uses_forwarders {
        edits = plan_forwarders(repo, direction)?;
    } else {
        for hook in OUR_HOOKS {
            let path = dir.join(hook);
            if !is_run_by_pre_commit(&path) {
                edits.push(plan_block(&path, hook, &[script_for(hook)])?);
            }
        }
    }
    let location = if uses_forwarders { repo.common_dir().join(FORWARDING_HOOKS_DIR) } else { dir };
    Ok(PartPlan { location, edits, warning: None })
}

/// Whether the tool pre-commit has renamed our hook, which it then goes on running.
fn is_run_by_pre_commit(hook: &Path) -> bool {
    read_bounded(&hook.with_extension("legacy")).is_ok_and(|text| block::is_present(&text))
        && read_bounded(hook).is_ok_and(|text| find(&text, b"hook-impl").is_some())
}

/// Whether a `core.hooksPath` with higher precedence keeps git from running the forwarders.
pub(super) fn are_overridden(repo: &Repo) -> bool {
    needs_forwarders(repo) && !repo.uses_forwarding_hooks()
}

fn is_shell_script(text: &[u8]) -> bool {
    let first_line = text.split(|byte| *byte == b'\n').next().unwrap_or_default();
    let Some(command) = str::from_utf8(first_line).ok().and_then(|line| line.strip_prefix("#!"))
    else {
        return false;
    };
    let mut file_names = command.split([' ', '\t']).filter_map(|word| word.rsplit('/').next());
    let interpreter = file_names.find(|name| !["", "env", "-S"].contains(name));
    interpreter.is_some_and(|name| ["sh", "bash", "dash", "zsh", "ksh"].contains(&name))
}

/// Plans our block in a hook. It goes right after the first line, since the hook may well end in `exec` or `exit`.
fn plan_block(path: &Path, hook: &str, scripts: &[&str]) -> Result<Edit> {
    let body = scripts.concat().replace("@HOOK@", hook);
    let rewrite = move |text: &[u8]| {
        let text = if text.is_empty() { SHEBANG.as_bytes() } else { text };
        let second_line = memchr::memchr(b'\n', text).map_or(text.len(), |newline| newline + 1);
        block::insert_or_replace(text, &body, second_line)
    };
    Ok(Edit { mode: 0o755, ..Edit::plan(path, "hook", rewrite)? })
}

fn plan_block_removal(path: &Path) -> Result<Option<Edit>> {
    if path.is_symlink() || !read_bounded(path).is_ok_and(|text| block::is_present(&text)) {
        return Ok(None);
    }
    Ok(Some(Edit {
        mode: 0o755,
        blank_contents: SHEBANG.as_bytes(),
        ..Edit::plan(path, "hook", block::remove)?
    }))
}

/// Plans the forwarders, and the configuration that makes git run them.
fn plan_forwarders(repo: &Repo, direction: Direction) -> Result<Vec<Edit>> {
    let dir = repo.common_dir().join(FORWARDING_HOOKS_DIR);
    let users_hooks = repo.hooks_dir(&repo.main_checkout());
    let mut edits = Vec::new();
    for hook in HOOK_NAMES {
        let scripts: &[&str] =
            if OUR_HOOKS.contains(&hook) { &[script_for(hook), FORWARD] } else { &[FORWARD] };
        match direction {
            Direction::Install
                if COSTLY_HOOKS.contains(&hook) && !users_hooks.join(hook).exists() => {}
            Direction::Install => edits.push(plan_block(&dir.join(hook), hook, scripts)?),
            Direction::Uninstall => edits.extend(plan_block_removal(&dir.join(hook))?),
        }
    }
    edits.extend(plan_hooks_path(repo, direction)?);
    Ok(edits)
}

/// Plans the setting `core.hooksPath`. Git reaches it through two includes, so that it falls back to the user's own
/// hooks if our folder is deleted or the repository is moved.
fn plan_hooks_path(repo: &Repo, direction: Direction) -> Result<[Edit; 3]> {
    let common_dir = repo.common_dir();
    let path = match common_dir.to_str() {
        Some(path) if !path.contains('\n') || direction == Direction::Uninstall => path,
        _ => {
            return Err(Error::environment("git's config cannot hold this repository's path")
                .hint("leave out --hooks, or rename the folder"));
        }
    };
    let hooks_path = quote_config_value(&format!("{path}/{FORWARDING_HOOKS_DIR}"));
    let include_if_under = |suffix: &str| {
        let condition = quote_config_value(&format!("gitdir:{}{suffix}", escape_wildcards(path)));
        format!("[includeIf {condition}]\n\tpath = hooks-path.config\n")
    };
    let plan_file = |name: &str, body: String| {
        Edit::plan(&common_dir.join(name), "hook", block::append_or_remove(body, direction))
    };
    Ok([
        plan_file("pcc/hooks-path.config", format!("[core]\n\thooksPath = {hooks_path}\n"))?,
        plan_file("pcc/hooks.config", include_if_under("") + &include_if_under("/worktrees/"))?,
        plan_config_section(repo, INCLUDE.to_owned(), direction)?,
    ])
}

fn escape_wildcards(path: &str) -> String {
    let mut escaped = String::new();
    for character in path.chars() {
        if "*?[\\".contains(character) {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}

/// Plans a section at the end of the repository's config. It has no marker comments around it, since git deletes
/// comments along with the section above them.
pub(super) fn plan_config_section(
    repo: &Repo,
    section: String,
    direction: Direction,
) -> Result<Edit> {
    let label = section.clone();
    let rewrite = move |text: &[u8]| {
        Ok(match (find(text, section.as_bytes()), direction) {
            (None, Direction::Install) => {
                let line_end: &[u8] = if text.ends_with(b"\n") { b"" } else { b"\n" };
                [text, line_end, section.as_bytes()].concat()
            }
            (Some(start), Direction::Uninstall) => {
                let rest = &text[start + section.len()..];
                // Git appends the user's settings of the same kind to our section, and those need its heading.
                let heading = match section.split_inclusive('\n').next() {
                    Some(heading) if rest.starts_with(b"\t") => heading,
                    _ => "",
                };
                [&text[..start], heading.as_bytes(), rest].concat()
            }
            _ => text.to_vec(),
        })
    };
    let edit = Edit::plan(&repo.common_dir().join("config"), &label, rewrite)?;
    Ok(Edit { lock_style: LockStyle::File, ..edit })
}
