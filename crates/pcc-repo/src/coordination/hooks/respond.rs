//! What a hook answers an agent, in a sandbox or not: a refusal, a warning, or news.

use std::path::PathBuf;

use pcc_agent::event::Event;
use pcc_agent::tool::Stage;
use pcc_core::Clash;
use pcc_git::WorktreePaths;

use crate::coordination::background::{self, Urgency};
use crate::coordination::claims::{automatic, enforce, sentence};
use crate::notifications;

const MAX_CLASHES: usize = 3;
/// Of those that one shell command changed.
pub const MAX_FILES: usize = 20;

/// A file that the event is about.
pub struct Subject {
    /// From the root of the worktree.
    pub path: PathBuf,
    /// As it is now; empty if it is not there.
    pub text: Vec<u8>,
}

fn sentences(clashes: &[Clash]) -> Vec<String> {
    clashes.iter().take(MAX_CLASHES).map(sentence).collect()
}

/// What the hook prints, if anything. A failure here never stops the agent.
pub fn answer(place: &WorktreePaths, event: &Event, files: &[Subject]) -> Option<String> {
    let mut lines = Vec::new();
    for Subject { path, text } in files {
        if event.stage() == Some(Stage::Before) {
            let clashes =
                enforce::of_edit(place, path, || event.tool.texts(text)).unwrap_or_default();
            if clashes.first().is_some_and(|it| it.blocks) {
                let advice = "Do not change it by other means. Work on something else, or ask that session with the send_message tool (outside a sandbox, `git pcc send`).";
                return Some(
                    event.denial(&format!("git-pcc: {} {advice}", sentences(&clashes).join(" "))),
                );
            }
            lines.extend(
                sentences(&clashes)
                    .into_iter()
                    .map(|it| it + " Your edit goes ahead, but may conflict with theirs."),
            );
            continue;
        }
        if event.tool.is_named("Bash") {
            let texts = || Some([pcc_git::read_committed_file(&place.git_dir, path), text.clone()]);
            let clashes = enforce::of_edit(place, path, texts).unwrap_or_default();
            let verdict = if clashes.first().is_some_and(|it| it.blocks) {
                " Your command changed it; take that change back."
            } else {
                " Your command changed it too."
            };
            lines.extend(sentences(&clashes).into_iter().map(|it| it + verdict));
        }
        let _ = automatic::note(place, path, event.tool.text_before(text).as_deref(), text);
    }
    lines.truncate(MAX_CLASHES);
    if event.reaches_the_agent() {
        lines.extend(notifications::for_agent(place));
    }
    if event.stage() != Some(Stage::Before) && !event.ends_a_turn() {
        background::wake_and_forget(
            &place.common_dir,
            if files.is_empty() { Urgency::InCase } else { Urgency::Soon },
        );
    }
    (!lines.is_empty()).then(|| {
        event.context(&lines.iter().map(|line| format!("git-pcc: {line}\n")).collect::<String>())
    })
}
