//! Makes a hook's answer to an agent, whether it is local or in a sandbox: the denial of an edit, warnings about
//! claims, or notifications.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use pcc_agent::event::HookEvent;
use pcc_agent::tool::ToolStage;
use pcc_core::ClaimConflict;
use pcc_core::error::OrLog;
use pcc_git::WorktreePaths;

use crate::coordination::background::{self, Urgency};
use crate::coordination::claims::{automatic, describe_clash, enforce};
use crate::notifications;
use crate::reader::Reader;

/// How many clashes one answer describes.
const MAX_CLASHES: usize = 3;
/// How many of the files that one shell command changed are examined.
pub const MAX_FILES: usize = 20;

/// A file that the event is about.
pub struct EventFile {
    /// The path from the root of the worktree.
    pub path: PathBuf,
    /// The file's present contents, which are empty if it does not exist.
    pub text: Vec<u8>,
}

/// Returns what the hook prints, if anything. A failure here never stops the agent.
pub fn answer(
    worktree: &WorktreePaths,
    event: &HookEvent,
    files: &[EventFile],
    reader: &Reader,
) -> Option<String> {
    let is_before_tool = event.tool_stage() == Some(ToolStage::Before);
    let mut lines = Vec::new();
    for file in files {
        if is_before_tool {
            let clashes = clashes_of_edit(worktree, &file.path, || {
                event.tool.texts_before_and_after(&file.text)
            });
            if is_blocked(&clashes) {
                return Some(event.denial_response(&denial_reason(&clashes, reader)));
            }
            lines.extend(warnings(&clashes, "Your edit goes ahead, but may conflict with theirs."));
        } else {
            if event.tool.is_named("Bash") {
                lines.extend(warnings_after_shell_command(worktree, file));
            }
            let before = event.tool.text_before(&file.text);
            automatic::record_edit(worktree, &file.path, before.as_deref(), &file.text)
                .or_log("cannot record an edit for its automatic claim");
        }
    }
    lines.truncate(MAX_CLASHES);

    if event.reaches_the_agent() {
        lines.extend(notifications::deliver_to_agent(worktree, reader));
    }
    if !is_before_tool && !event.ends_a_turn() {
        let urgency = if files.is_empty() { Urgency::Periodic } else { Urgency::Soon };
        background::start_refresh_and_reap(&worktree.common_dir, urgency);
    }

    if lines.is_empty() {
        return None;
    }
    let text: String = lines.iter().map(|line| format!("git-pcc: {line}\n")).collect();
    Some(event.context_response(&text))
}

fn clashes_of_edit(
    worktree: &WorktreePaths,
    path: &Path,
    read_texts: impl FnOnce() -> Option<[Vec<u8>; 2]>,
) -> Vec<ClaimConflict> {
    enforce::check_edit(worktree, path, read_texts)
        .or_log("cannot check an edit against claims")
        .unwrap_or_default()
}

fn is_blocked(clashes: &[ClaimConflict]) -> bool {
    clashes.iter().any(|clash| clash.blocks)
}

fn denial_reason(clashes: &[ClaimConflict], reader: &Reader) -> String {
    let descriptions: Vec<_> = clashes
        .iter()
        .take(MAX_CLASHES)
        .map(|clash| describe_clash(clash, Timestamp::now()))
        .collect();
    let advice = "Do not change it by other means. Work on something else, or ask that session with the send_message tool (outside a sandbox, `git pcc send`).";
    format!("git-pcc: {} {}", descriptions.join(" "), reader.adapt(advice))
}

/// Describes each clash, followed by the advice.
fn warnings(clashes: &[ClaimConflict], advice: &str) -> Vec<String> {
    clashes
        .iter()
        .take(MAX_CLASHES)
        .map(|clash| format!("{} {advice}", describe_clash(clash, Timestamp::now())))
        .collect()
}

/// A shell command's changes cannot be known beforehand, so they are compared with the committed file afterwards.
fn warnings_after_shell_command(worktree: &WorktreePaths, file: &EventFile) -> Vec<String> {
    let read_texts =
        || Some([pcc_git::read_committed_file(&worktree.git_dir, &file.path), file.text.clone()]);
    let clashes = clashes_of_edit(worktree, &file.path, read_texts);
    if is_blocked(&clashes) {
        warnings(&clashes, "Your command changed it; take that change back.")
    } else {
        warnings(&clashes, "Your command changed it too.")
    }
}
