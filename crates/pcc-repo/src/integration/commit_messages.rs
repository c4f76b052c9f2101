//! Writes the messages of the commits that git-pcc makes for a session.

use pcc_core::terminal::excerpt;
use pcc_core::units::count_noun;
use pcc_core::{RunReport, SessionName};
use pcc_git::AuthoredCommit;

use crate::forge::inert_text;

pub use super::user_hooks::Hooks;

/// The trailer that names the run whose uncommitted files a commit holds.
const RUN_TRAILER: &str = "Pcc-Run";
/// How many characters a subject that git-pcc writes may have.
pub(super) const MAX_SUBJECT: usize = 72;
/// How many commits' messages a squash lists.
const MAX_LISTED: usize = 200;

/// Returns the task of an unattended agent. A command has none, and neither has an interactive run.
fn task_of(run: &RunReport) -> Option<&str> {
    let has_task = run.agent.is_some() && !run.is_interactive();
    if has_task { Some(&run.task) } else { None }
}

/// Returns the message of the commit that holds the files which a run left uncommitted. The task was not written
/// for a forge, so it is rewritten to close no issue and mention nobody there.
pub fn for_uncommitted_files(run: &RunReport) -> String {
    let subject = match (task_of(run), &run.agent) {
        (Some(task), _) => task.to_owned(),
        (None, Some(_)) => format!("Work on {}", run.name),
        (None, None) => format!("Run {}", run.task),
    };
    with_run_trailer(&inert_text::subject(&excerpt(&subject, MAX_SUBJECT)), run)
}

/// Returns the message of a run's checkpoint.
pub fn for_checkpoint(run: &RunReport) -> String {
    with_run_trailer(&format!("Checkpoint {}", run.name), run)
}

fn with_run_trailer(subject: &str, run: &RunReport) -> String {
    format!("{subject}\n\n{RUN_TRAILER}: {}", run.id)
}

/// Returns the commits whose message a person or an agent wrote to describe them. That leaves out merge commits, and
/// the commits that git-pcc made of a run's uncommitted files.
fn with_own_message(commits: &[AuthoredCommit]) -> Vec<&AuthoredCommit> {
    let has_run_trailer =
        |commit: &AuthoredCommit| commit.trailers.iter().any(|line| line.starts_with(RUN_TRAILER));
    commits.iter().filter(|commit| !commit.is_merge() && !has_run_trailer(commit)).collect()
}

/// Returns one line that describes all of a session's commits, which are given oldest first.
pub fn title(
    commits: &[AuthoredCommit],
    first_run: Option<&RunReport>,
    name: &SessionName,
) -> String {
    if let Some(task) = first_run.and_then(task_of) {
        return inert_text::subject(&excerpt(task, MAX_SUBJECT));
    }
    let first = with_own_message(commits).first().copied().or(commits.first());
    excerpt(first.map_or(name.as_str(), AuthoredCommit::subject), MAX_SUBJECT)
}

/// Returns a squash's message, without its trailers.
pub fn for_squash(
    commits: &[AuthoredCommit],
    first_run: Option<&RunReport>,
    name: &SessionName,
) -> String {
    match &with_own_message(commits)[..] {
        [only] => only.message_without_trailers().to_owned(),
        all => {
            let messages: Vec<_> =
                all.iter().map(|commit| commit.message_without_trailers()).collect();
            title(commits, first_run, name) + &list_messages(&messages)
        }
    }
}

/// Returns a paragraph for each of the first [`MAX_LISTED`] messages, and one that counts the rest.
fn list_messages(messages: &[&str]) -> String {
    let mut list = String::new();
    for message in messages.iter().take(MAX_LISTED) {
        list.push_str(&format!("\n\n* {message}"));
    }
    if messages.len() > MAX_LISTED {
        let rest = count_noun(messages.len() - MAX_LISTED, "more commit");
        list.push_str(&format!("\n\n* and {rest}"));
    }
    list
}

/// Returns the trailers of all the commits, and a `Co-authored-by` for each author other than the squash's own.
pub fn squash_trailers(commits: &[AuthoredCommit], author: &str) -> Vec<String> {
    let trailers = commits.iter().flat_map(|commit| commit.trailers.clone());
    let others = commits.iter().filter(|commit| commit.author != author);
    trailers.chain(others.map(|commit| format!("Co-authored-by: {}", commit.author))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_list_of_messages_says_how_many_are_left_out() {
        let list = |count| list_messages(&vec!["Fix it"; count]);
        assert_eq!(list(MAX_LISTED), "\n\n* Fix it".repeat(MAX_LISTED));
        assert_eq!(list(MAX_LISTED + 2), list(MAX_LISTED) + "\n\n* and 2 more commits");
    }
}
