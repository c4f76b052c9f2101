//! Flags the changed files that tools on the host may run or obey without asking, such as git hooks and editor
//! settings.

use std::collections::HashSet;
use std::path::{Component, Path};

use pcc_core::error::{Error, Result};
use pcc_core::{FlaggedFile, SessionName, lossy_path, units};
use pcc_git::{Change, GITLINK, Repo, SYMLINK};

/// How many files one report flags.
const MAX_FLAGGED: usize = 1000;
pub const RUNS_IN_CI: &str = "runs in CI once pushed";

/// The folders at the top of a repository in which a forge looks for what to run.
const WORKFLOW_FOLDERS: [&str; 4] =
    [".forgejo/workflows/", ".gitea/workflows/", ".github/actions/", ".github/workflows/"];

/// Each reason for flagging, with the file and folder names that give it at any depth. The names are in lower case.
const NAMES: [(&str, &[&str]); 8] = [
    (
        "git hooks",
        &[
            ".githooks",
            ".hooks",
            "githooks",
            ".husky",
            ".huskyrc",
            ".lefthook",
            ".lefthook.yaml",
            ".lefthook.yml",
            "lefthook.json",
            "lefthook.toml",
            "lefthook.yaml",
            "lefthook.yml",
            "lefthook-local.yml",
            ".lintstagedrc",
            ".lintstagedrc.json",
            ".overcommit.yml",
            ".pre-commit-config.yaml",
            ".pre-commit-config.yml",
        ],
    ),
    ("git's own settings", &[".gitattributes", ".gitconfig", ".gitmodules", ".lfsconfig"]),
    (
        "settings, hooks or tools of coding agents",
        &[".claude", ".claude-plugin", ".codex", ".cursor", ".gemini", ".mcp.json"],
    ),
    ("instructions to coding agents", &["agents.md", "claude.local.md", "claude.md", "gemini.md"]),
    ("git-pcc's settings", &[".pcc", ".pcc.toml", ".worktreeinclude"]),
    (
        "read by editors or shells on entering the folder",
        &[
            ".devcontainer",
            ".devcontainer.json",
            ".dir-locals.el",
            ".envrc",
            ".exrc",
            ".idea",
            ".mise.toml",
            "mise.toml",
            ".nvim.lua",
            ".vscode",
            ".zed",
        ],
    ),
    (
        "package manager settings",
        &[".cargo", ".npmrc", ".pnpmfile.cjs", ".yarnrc", ".yarnrc.yml", "rust-toolchain.toml"],
    ),
    (
        RUNS_IN_CI,
        &[
            ".appveyor.yml",
            ".buildkite",
            ".circleci",
            ".cirrus.yml",
            ".drone.yml",
            ".gitlab-ci.yml",
            ".semaphore",
            ".travis.yml",
            ".woodpecker",
            ".woodpecker.yaml",
            ".woodpecker.yml",
            "appveyor.yml",
            "azure-pipelines.yml",
            "bitbucket-pipelines.yml",
            "jenkinsfile",
        ],
    ),
];

/// Returns the sensitive files among the changes, each with its reason.
pub fn flag(repo: &Repo, changes: &[Change]) -> Result<Vec<FlaggedFile>> {
    let escaping_links = escaping_links(repo, changes)?;
    let hooks_dir = repo.user_hooks_path().map(|dir| Path::new(dir.trim_start_matches("./")));
    let hooks_dir = hooks_dir.filter(|dir| !dir.as_os_str().is_empty());
    let configured_commands = repo.paths_in_configured_commands();

    let flag_one = |change: &Change| {
        let path = change.path.as_path();
        let reason = if escaping_links.contains(path) {
            "a link that may lead out of the worktree"
        } else if change.new_mode == GITLINK {
            "a submodule's commit"
        } else if hooks_dir.is_some_and(|dir| path.starts_with(dir)) {
            "git hooks"
        } else if configured_commands.contains(&change.path) {
            "a filter or driver that your git config runs"
        } else if path.ends_with("HEAD") && change.new_mode != 0 {
            "may make its folder a git repository"
        } else {
            reason_by_name(path)?
        };
        Some(FlaggedFile { reason: reason.to_owned(), path: lossy_path(path) })
    };
    Ok(changes.iter().filter_map(flag_one).take(MAX_FLAGGED).collect())
}

/// Returns the changed symbolic links that may lead out of the worktree.
fn escaping_links<'a>(repo: &Repo, changes: &'a [Change]) -> Result<HashSet<&'a Path>> {
    let links: Vec<&Change> = changes.iter().filter(|change| change.new_mode == SYMLINK).collect();
    let targets = repo.read_blobs(links.iter().map(|link| &link.new_id))?;
    let mut escaping = HashSet::new();
    for (link, target) in links.into_iter().zip(&targets) {
        if may_escape(&link.path, &pcc_git::path_from_bytes(target)) {
            escaping.insert(link.path.as_path());
        }
    }
    Ok(escaping)
}

/// Fails if any file is flagged. This is for work that is about to be landed or pushed without `--trust`.
/// `command` is the subcommand that takes that flag.
pub fn refuse_if_flagged(
    session: &SessionName,
    flagged: &[FlaggedFile],
    command: &str,
) -> Result<()> {
    let Some(first) = flagged.first() else { return Ok(()) };
    let paths: Vec<_> = flagged.iter().map(|file| file.path.clone()).collect();
    Err(Error::environment(format!(
        "a sandbox changed {} ({})",
        units::format_short_list(&paths),
        first.reason
    ))
    .hint(format!("read that with `git pcc diff {session}`, then give --trust to `git pcc {command} {session}`")))
}

/// Returns the reason that a path's name gives. It ignores letter case, as the file systems of macOS do.
fn reason_by_name(path: &Path) -> Option<&'static str> {
    let path = lossy_path(path).to_lowercase();
    if WORKFLOW_FOLDERS.iter().any(|dir| path.starts_with(dir)) {
        return Some(RUNS_IN_CI);
    }
    if path.starts_with("hooks/") {
        return Some("may be git hooks");
    }
    NAMES
        .iter()
        .find(|(_, names)| path.split('/').any(|part| names.contains(&part)))
        .map(|(reason, _)| *reason)
}

/// Whether Claude Code takes hooks, servers or other commands from this path.
pub(crate) fn configures_claude_code(path: &Path) -> bool {
    path.iter()
        .any(|part| [".claude", ".mcp.json"].iter().any(|name| part.eq_ignore_ascii_case(name)))
}

/// Whether a link may lead out of the worktree, or into a git directory.
fn may_escape(link: &Path, target: &Path) -> bool {
    let leading_parent_dirs = target
        .components()
        .filter(|part| *part != Component::CurDir)
        .take_while(|part| *part == Component::ParentDir)
        .count();
    // After a name, which may be a link itself, ".." could lead anywhere.
    let has_later_parent_dir =
        target.components().filter(|part| *part == Component::ParentDir).count()
            > leading_parent_dirs;
    target.is_absolute()
        || has_later_parent_dir
        || leading_parent_dirs >= link.components().count()
        || target.iter().any(|part| part.eq_ignore_ascii_case(".git"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_count_at_any_depth_and_in_any_case() {
        for path in [
            ".claude/settings.json",
            "web/.Husky/pre-commit",
            "a/b/.gitattributes",
            ".github/workflows/ci.yml",
        ] {
            assert!(reason_by_name(Path::new(path)).is_some(), "{path}");
        }
        for path in ["src/hooks/use_auth.ts", "docs/claude.txt", ".gitignore"] {
            assert_eq!(reason_by_name(Path::new(path)), None, "{path}");
        }
    }

    #[test]
    fn links_that_could_leave_are_told_from_those_that_cannot() {
        for (link, target, escapes) in [
            ("a", "b", false),
            ("d/a", "../b", false),
            ("a", "../b", true),
            ("d/a", "/etc", true),
            ("d/a", "x/../y", true),
            ("a", ".git", true),
        ] {
            assert_eq!(
                may_escape(Path::new(link), Path::new(target)),
                escapes,
                "{link} -> {target}"
            );
        }
    }
}
