//! Our git hooks, beside the user's own. Writes only inside the git directory: a hooks folder anywhere
//! else may be tracked, generated or shared, so git is pointed at forwarders of ours instead.

use std::fs;
use std::path::Path;

use memchr::memmem::find;

use super::edit::{Change, Edit, Guard};
use super::{Direction, Planned, block};
use crate::error::{Error, Result};
use crate::git::{FORWARDERS, HOOK_NAMES, Repo, private::quoted};
use crate::process::is_executable;

const OURS: [&str; 5] =
    ["pre-commit", "post-commit", "post-merge", "post-rewrite", "post-checkout"];
/// Their mere presence slows git or changes what it does, so they are forwarded only if the user has them.
const COSTLY: [&str; 4] =
    ["post-index-change", "proc-receive", "push-to-checkout", "reference-transaction"];
const CALL: &str = include_str!("../../../hooks/git/call.sh");
const CHAIN: &str = include_str!("../../../hooks/git/chain.sh");
const FORWARD: &str = include_str!("../../../hooks/git/forward.sh");
const SHEBANG: &str = "#!/bin/sh\n";
const INCLUDE: &str = "[include]\n\tpath = pcc/hooks.config\n";
/// At the depth of `hooks`, so that a relative link still leads to the same file.
const SET_ASIDE: &str = "hooks.pcc";

fn needs_forwarders(repo: &Repo) -> bool {
    repo.hooks_setting().is_some() || repo.common_dir().join("hooks").is_symlink()
}

pub(super) fn plan(repo: &Repo, direction: Direction) -> Result<Planned> {
    let (common, forwards) = (repo.common_dir(), needs_forwarders(repo));
    let mut edits = Vec::new();
    if direction == Direction::Uninstall {
        edits.extend(forwarding(repo, direction)?.into_iter().rev());
        for hook in OURS.iter().filter(|_| !common.join("hooks").is_symlink()) {
            edits.extend(leave(common, hook)?);
        }
    } else if forwards {
        edits = forwarding(repo, direction)?;
    } else {
        for hook in OURS {
            edits.extend(join(common, hook)?);
        }
    }
    Ok(Planned { location: common.join(if forwards { FORWARDERS } else { "hooks" }), edits })
}

/// A warning, if a stronger setting keeps git from the forwarders.
pub(super) fn shadowed(repo: &Repo) -> Option<String> {
    (needs_forwarders(repo) && !repo.uses_forwarders())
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
fn script(path: &Path, hook: &str, parts: &[&str], is_replaced: bool) -> Result<Edit> {
    let body = parts.concat().replace("@HOOK@", hook);
    let rewrite = move |text: &[u8]| {
        let text = if text.is_empty() { SHEBANG.as_bytes() } else { text };
        block::put(text, &body, memchr::memchr(b'\n', text).map_or(text.len(), |at| at + 1))
    };
    let change = if is_replaced {
        Change::regardless(path, "hook", rewrite)
    } else {
        Change::plan(path, "hook", rewrite)?
    };
    Ok(change.with(|it| it.mode = 0o755))
}

fn join(common: &Path, hook: &str) -> Result<Vec<Edit>> {
    let (path, aside) = (common.join("hooks").join(hook), common.join(SET_ASIDE).join(hook));
    let text = fs::read(&path).unwrap_or_default();
    // pre-commit renames the hook that it finds, and goes on running it.
    if fs::read(path.with_extension("legacy")).is_ok_and(|text| block::is_in(&text))
        && find(&text, b"pre-commit").is_some()
    {
        return Ok(Vec::new());
    }
    let is_there = |path: &Path| fs::symlink_metadata(path).is_ok();
    if !is_there(&path) || !path.is_symlink() && is_executable(&path) && is_a_shell_script(&text) {
        let chains =
            is_there(&aside) && (text.is_empty() || find(&text, SET_ASIDE.as_bytes()).is_some());
        return Ok(vec![script(
            &path,
            hook,
            if chains { &[CALL, CHAIN] } else { &[CALL] },
            false,
        )?]);
    }
    if is_there(&aside) {
        return Err(Error::environment(format!(
            "{} has replaced our hook, and an earlier one is in {}",
            path.display(),
            aside.display()
        ))
        .hint("delete whichever of the two you no longer want, and try again"));
    }
    Ok(vec![
        Edit::Move { from: path.clone(), to: aside },
        script(&path, hook, &[CALL, CHAIN], true)?,
    ])
}

fn without_our_lines(path: &Path) -> Result<Option<Edit>> {
    if path.is_symlink() || !fs::read(path).is_ok_and(|text| block::is_in(&text)) {
        return Ok(None);
    }
    Ok(Some(
        Change::plan(path, "hook", block::take_out)?
            .with(|it| (it.mode, it.blank) = (0o755, SHEBANG.as_bytes())),
    ))
}

fn leave(common: &Path, hook: &str) -> Result<Vec<Edit>> {
    let (path, aside) = (common.join("hooks").join(hook), common.join(SET_ASIDE).join(hook));
    let (mut edits, mut home) =
        (Vec::new(), fs::symlink_metadata(&path).is_err().then(|| path.clone()));
    // pre-commit and lefthook rename the hook that they find.
    for file in [path.clone(), path.with_extension("legacy"), path.with_extension("old")] {
        let Some(edit) = without_our_lines(&file)? else { continue };
        edits.push(edit);
        if block::take_out(&fs::read(&file).unwrap_or_default())? == SHEBANG.as_bytes() {
            home.get_or_insert(file);
        }
    }
    edits.extend(
        home.filter(|_| fs::symlink_metadata(&aside).is_ok())
            .map(|to| Edit::Move { from: aside, to }),
    );
    Ok(edits)
}

/// The setting is reached through two includes, so that git falls back to the user's own hooks if our
/// folder is deleted or the repository is moved.
fn forwarding(repo: &Repo, direction: Direction) -> Result<Vec<Edit>> {
    let (common, mut edits) = (repo.common_dir(), Vec::new());
    let (dir, theirs) = (common.join(FORWARDERS), repo.hooks_dir(&repo.main_checkout()));
    for hook in HOOK_NAMES {
        let parts: &[&str] = if OURS.contains(&hook) { &[CALL, FORWARD] } else { &[FORWARD] };
        match direction {
            Direction::Install if COSTLY.contains(&hook) && !theirs.join(hook).exists() => {}
            Direction::Install => edits.push(script(&dir.join(hook), hook, parts, false)?),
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
            quoted(&format!("gitdir:{pattern}{ending}"))
        )
    };
    let files = [
        (
            "pcc/hooks-path.config",
            format!("[core]\n\thooksPath = {}\n", quoted(&format!("{path}/{FORWARDERS}"))),
        ),
        ("pcc/hooks.config", condition("") + &condition("/worktrees/")),
    ];
    for (name, body) in files {
        edits.push(
            Change::plan(&common.join(name), "hook", block::rewrite(body, direction))?.with(|_| ()),
        );
    }
    let include = move |text: &[u8]| {
        Ok(match (find(text, INCLUDE.as_bytes()), direction) {
            (None, Direction::Install) => {
                [text, if text.ends_with(b"\n") { b"" } else { b"\n" }, INCLUDE.as_bytes()].concat()
            }
            (Some(at), Direction::Uninstall) => {
                let rest = &text[at + INCLUDE.len()..];
                // Git adds the user's own includes to our section.
                let heading: &[u8] = if rest.starts_with(b"\t") { b"[include]\n" } else { b"" };
                [&text[..at], heading, rest].concat()
            }
            _ => text.to_vec(),
        })
    };
    edits.push(
        Change::plan(&common.join("config"), "hook", include)?
            .with(|it| it.guard = Guard::LockFile),
    );
    Ok(edits)
}
