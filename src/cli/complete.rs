//! Answers the shells' completion scripts with commands, flags, sessions and settings.

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use clap::CommandFactory;
use clap_complete::engine::{ArgValueCandidates, CompletionCandidate, complete};
use pcc_core::config::KEYS;
use pcc_core::terminal::escape_line;
use pcc_repo::backlog::StoredBacklog;
use pcc_repo::project::Project;
use pcc_repo::state::sessions::Sessions;

use super::args::Cli;
use super::{Exit, output};

pub fn session_names() -> ArgValueCandidates {
    ArgValueCandidates::new(|| {
        let sessions = Project::open_without_recovery(Path::new("."))
            .and_then(|project| Sessions::load(&project));
        // Outside a repository, there is nothing to offer.
        let sessions = sessions.map(|sessions| sessions.all).unwrap_or_default();
        sessions.iter().map(|session| CompletionCandidate::new(session.name.as_str())).collect()
    })
}

pub fn task_names() -> ArgValueCandidates {
    ArgValueCandidates::new(|| {
        let backlog = Project::open_without_recovery(Path::new("."))
            .and_then(|project| StoredBacklog::open(&project));
        let backlog = backlog.map(StoredBacklog::into_backlog).unwrap_or_default();
        let tasks = backlog.tasks().filter(|task| !task.stage().has_landed());
        tasks.map(|task| CompletionCandidate::new(task.spec.name.as_str())).collect()
    })
}

pub fn setting_names() -> ArgValueCandidates {
    ArgValueCandidates::new(|| KEYS.iter().map(|key| CompletionCandidate::new(key.name)).collect())
}

/// Prints what the last of the words after `git pcc` could become.
pub fn words(words: Vec<OsString>) -> ExitCode {
    let wants_a_flag = words.last().is_some_and(|word| word.to_string_lossy().starts_with('-'));
    let last = words.len();
    let args = [vec!["git-pcc".into()], words].concat();
    let found = complete(&mut Cli::command(), args, last, None).unwrap_or_default();
    let offered = found
        .iter()
        .filter(|candidate| !candidate.is_hide_set())
        .map(|candidate| candidate.get_value().to_string_lossy());
    let offered = offered.filter(|word| wants_a_flag || !word.starts_with('-'));
    output::print(&offered.map(|word| escape_line(&word) + "\n").collect::<String>());
    Exit::when(true)
}
