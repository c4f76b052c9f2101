//! The entry point for git's and Claude Code's hooks.
//!
//! Whatever goes wrong here, the exit status is 0, and the failure goes to the repository's failure log. Claude Code
//! takes status 2 as an order to block, so not even the argument parser of the other commands is used.

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::panic::UnwindSafe;
use std::path::{Path, PathBuf};
use std::time::Duration;

use pcc_agent::event::HookEvent;
use pcc_core::error::{Context, Error, OrLog, Result};
use pcc_core::files;
use pcc_core::process::bounded;
use pcc_git::WorktreePaths;
use pcc_repo::coordination::background::{self, Urgency};
use pcc_repo::coordination::hooks::record;
use pcc_repo::coordination::hooks::respond::{self, EventFile};
use pcc_repo::project::Project;
use pcc_repo::reader::Reader;
use pcc_run::EventSink;
use pcc_workflow::publish;

use crate::logging::{self, Repository};

/// The size of the largest event that is read. An event holds a tool's whole input and output.
const MAX_EVENT_BYTES: u64 = 64 << 20;
/// How long a hook waits for background work, which then continues alone. Claude Code gives SessionEnd 1.5 seconds.
const BACKGROUND_TIMEOUT: Duration = Duration::from_secs(1);
/// How long a turn waits for its snapshot, since the agent must not edit before that has read its files. Claude Code
/// gives the hook 10 seconds.
const SNAPSHOT_TIMEOUT: Duration = Duration::from_secs(8);
const CLAUDE_HOOK: &str = "claude";
const TURN_BEGINS_HOOK: &str = "turn-begins";
const TURN_ENDED_HOOK: &str = "turn-ended";

/// Runs the hook that the first argument names.
pub fn run(args: &[OsString]) {
    if let Some(name) = args.first().and_then(|name| name.to_str()) {
        run_and_log_failure(name, || dispatch(name));
    }
}

/// Handles the event that Claude Code has written to stdin.
pub fn claude_hook() {
    run_and_log_failure(CLAUDE_HOOK, handle_claude_event);
}

fn run_and_log_failure(name: &str, hook: impl FnOnce() -> Result<()> + UnwindSafe) {
    logging::print_events_if_asked(false);
    logging::record_failures_as(format!("hook {name}"), Repository::Containing(".".into()));

    match std::panic::catch_unwind(hook) {
        Ok(Ok(())) => {}
        Ok(Err(error)) => tracing::warn!("{}", error.message),
        Err(panic) => {
            let formatted = panic.downcast_ref::<String>().map(String::as_str);
            let text = formatted.or(panic.downcast_ref::<&str>().copied());
            logging::record_failure(&format!("git-pcc panicked: {}", text.unwrap_or_default()));
        }
    }
}

fn dispatch(name: &str) -> Result<()> {
    match name {
        CLAUDE_HOOK => handle_claude_event(),
        TURN_BEGINS_HOOK => record::snapshot_before_turn(Path::new(".")),
        TURN_ENDED_HOOK => record::record_end_of_turn(Path::new(".")),
        background::REFRESH_NOW_HOOK => background::refresh(&current_git_dir()?),
        background::REFRESH_LATER_HOOK => background::refresh_later(&current_git_dir()?),
        background::REFRESH_PULL_REQUESTS_HOOK => refresh_pull_requests(&current_git_dir()?),
        git_hook => {
            handle_git_hook(git_hook);
            Ok(())
        }
    }
}

/// Returns the folder of a background refresh, which is started in the repository's common git folder.
fn current_git_dir() -> Result<PathBuf> {
    let dir = std::env::current_dir().context("cannot find the current folder")?;

    // Someone who runs such a hook by hand may be anywhere.
    if dir.join("HEAD").is_file() {
        logging::set_repository(Repository::GitDir(dir.clone()));
    }
    Ok(dir)
}

fn refresh_pull_requests(git_dir: &Path) -> Result<()> {
    let project = Project::open_git_dir(git_dir)?;
    let report = pcc_run::block_on(publish::refresh(&project, &EventSink::new(|_| ())))?;
    for refused in &report.refused {
        tracing::warn!("cannot refresh the pull request of {}: {}", refused.name, refused.reason);
    }
    Ok(())
}

fn handle_git_hook(hook: &str) {
    let Some(worktree) = WorktreePaths::discover(Path::new(".")) else { return };
    let verdict = record::handle_git_hook(&worktree, hook);
    for line in &verdict.lines {
        writeln!(io::stderr(), "git-pcc: {line}").or_trace("cannot write to git");
    }
    if verdict.refuses {
        writeln!(io::stdout(), "refuse").or_log("cannot refuse the commit");
    }

    let has_moved_a_branch = match hook {
        "post-merge" | "post-rewrite" => true,
        // A rebase fires post-commit for every commit, and post-rewrite at its end.
        "post-commit" => !worktree.is_rebasing(),
        _ => false,
    };
    if has_moved_a_branch
        && let Some(refresh) = background::start_refresh(&worktree.common_dir, Urgency::Now)
    {
        let timeout = if verdict.ends_a_merge { BACKGROUND_TIMEOUT } else { Duration::ZERO };
        background::wait_for(refresh, timeout);
    }
}

fn handle_claude_event() -> Result<()> {
    let Some(event) = read_event()? else { return Ok(()) };
    let Some(worktree) = record::record_agent_event(&event) else { return Ok(()) };
    logging::set_repository(Repository::GitDir(worktree.common_dir.clone()));

    let paths = event.written_files().into_iter().take(respond::MAX_FILES);
    let files: Vec<EventFile> =
        paths.filter_map(|path| read_file(&worktree, &event, &path)).collect();
    if let Some(answer) = respond::answer(&worktree, &event, &files, &Reader::OnHost) {
        writeln!(io::stdout(), "{answer}").or_log("cannot answer Claude Code");
    }

    if event.begins_a_turn() {
        run_in_background(TURN_BEGINS_HOOK, &worktree.root, SNAPSHOT_TIMEOUT)
    } else if event.ends_a_turn() {
        run_in_background(TURN_ENDED_HOOK, &worktree.root, BACKGROUND_TIMEOUT)
    } else {
        Ok(())
    }
}

/// Reads Claude Code's event from stdin. Returns `None` if there is no input.
fn read_event() -> Result<Option<HookEvent>> {
    if io::stdin().is_terminal() {
        return Ok(None);
    }
    let bytes = bounded::read_all(io::stdin(), MAX_EVENT_BYTES).context("cannot read the event")?;
    match HookEvent::parse(&bytes) {
        Some(event) => Ok(Some(event)),
        None if bytes.is_empty() => Ok(None),
        // The event is not quoted, since it can hold secrets.
        None => Err(Error::usage("cannot parse the event from Claude Code")),
    }
}

/// Reads a file that the event is about. Returns `None` if it is outside the repository's worktrees.
fn read_file(worktree: &WorktreePaths, event: &HookEvent, path: &Path) -> Option<EventFile> {
    let path = event.cwd.as_deref().unwrap_or(Path::new(".")).join(path);
    let real_path = path.canonicalize().unwrap_or(path);
    let (root, path) = WorktreePaths::split_at_worktree_root(&worktree.common_dir, &real_path)?;

    // Only text that can be parsed is of any use, so a larger file is passed on as a binary one.
    let is_too_large =
        root.join(&path).metadata().is_ok_and(|file| file.len() > pcc_merge::MAX_BYTES as u64);
    let text = if is_too_large {
        vec![0]
    } else {
        files::read_regular_file(&root, &path).unwrap_or_default()
    };
    Some(EventFile { text, path })
}

/// Starts another hook in a process of its own, and waits for it no longer than `timeout`.
fn run_in_background(hook: &str, dir: &Path, timeout: Duration) -> Result<()> {
    let process = background::start_hook(hook, dir)
        .ok_or_else(|| Error::environment(format!("cannot start the {hook} hook")))?;
    background::wait_for(process, timeout);
    Ok(())
}
