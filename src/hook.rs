//! What git's and Claude Code's hooks call. Whatever goes wrong here, the status is 0: Claude Code takes 2
//! as an order to block, so not even the parser of the other commands is used.

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use pcc_agent::event::Event;
use pcc_core::files;
use pcc_core::process::bounded;
use pcc_git::WorktreePaths;
use pcc_repo::coordination::background::{self, Urgency};
use pcc_repo::coordination::hooks::record;
use pcc_repo::coordination::hooks::respond::{self, Subject};
use pcc_repo::project::Project;
use pcc_run::EventSink;

/// An event holds a tool's whole input and output.
const MAX_EVENT: u64 = 64 << 20;
/// Work that takes longer goes on while the agent or git does. Claude Code gives SessionEnd 1.5 seconds.
const WAIT: Duration = Duration::from_secs(1);
/// The agent must not edit before the snapshot has read its files. Claude Code gives the hook 10 seconds.
const WAIT_BEFORE_A_TURN: Duration = Duration::from_secs(8);
const TURN_BEGINS: &str = "turn-begins";
const TURN_ENDED: &str = "turn-ended";

pub fn run(args: &[OsString]) {
    let _ = std::panic::catch_unwind(|| match args.first().and_then(|name| name.to_str()) {
        Some("claude") => drop(from_claude()),
        Some(TURN_BEGINS) => drop(record::turn_begins(Path::new("."))),
        Some(TURN_ENDED) => drop(record::turn_ended(Path::new("."))),
        Some(background::HOOK) => {
            drop(std::env::current_dir().map(|dir| background::refresh(&dir)))
        }
        Some(background::LATER_HOOK) => {
            drop(std::env::current_dir().map(|dir| background::refresh_later(&dir)))
        }
        Some(background::REFRESH_HOOK) => drop(refresh_pull_requests()),
        Some(hook) => drop(from_git(hook)),
        None => {}
    });
}

fn refresh_pull_requests() -> Option<()> {
    let project = Project::at(&std::env::current_dir().ok()?).ok()?;
    pcc_run::block_on(pcc_workflow::publish::refresh(&project, &EventSink::new(|_| ())))
        .ok()
        .map(drop)
}

fn from_git(hook: &str) -> Option<()> {
    let place = WorktreePaths::discover(Path::new("."))?;
    let verdict = record::git_event(&place, hook);
    verdict.lines.iter().for_each(|line| _ = writeln!(io::stderr(), "git-pcc: {line}"));
    if verdict.refuses {
        let _ = writeln!(io::stdout(), "refuse");
    }
    // A rebase fires post-commit for every commit, and post-rewrite at its end.
    let is_news = ["post-merge", "post-rewrite"].contains(&hook)
        || hook == "post-commit" && !place.is_rebasing();
    let worker = is_news.then(|| background::wake(&place.common_dir, Urgency::Now))??;
    background::wait_for(worker, if verdict.ends_a_merge { WAIT } else { Duration::ZERO });
    Some(())
}

fn from_claude() -> Option<()> {
    let stdin = Some(io::stdin()).filter(|it| !it.is_terminal())?;
    let event = Event::parse(&bounded::all(stdin, MAX_EVENT).ok()?)?;
    let place = record::agent_event(&event)?;
    let subject = |path: PathBuf| {
        let path = event.cwd.as_deref().unwrap_or(Path::new(".")).join(path);
        let (root, path) = WorktreePaths::split_at_worktree_root(
            &place.common_dir,
            &path.canonicalize().unwrap_or(path),
        )?;
        // Only the text of a file that could be parsed is of any use.
        let is_small = root
            .join(&path)
            .metadata()
            .map_or(true, |file| file.len() <= pcc_merge::MAX_BYTES as u64);
        Some(Subject {
            text: if is_small {
                files::read_plain(&root, &path).unwrap_or_default()
            } else {
                vec![0]
            },
            path,
        })
    };
    let files: Vec<Subject> =
        event.files().into_iter().take(respond::MAX_FILES).filter_map(subject).collect();
    respond::answer(&place, &event, &files)
        .into_iter()
        .for_each(|answer| _ = writeln!(io::stdout(), "{answer}"));
    if event.begins_a_turn() {
        background::wait_for(background::start_hook(TURN_BEGINS, &place.root)?, WAIT_BEFORE_A_TURN);
    } else if event.ends_a_turn() {
        background::wait_for(background::start_hook(TURN_ENDED, &place.root)?, WAIT);
    }
    Some(())
}
