//! Reads the prompts that were stored for a session's runs, and the messages that their agents got while they ran.

use std::fs;
use std::path::{Path, PathBuf};

use pcc_agent::transcript;
use pcc_core::{RunId, RunReport};

use crate::project::Project;

const SEPARATOR: &str = "\n\nAnd after that: ";

/// Returns the first prompt that a session's agent has been given for its work.
pub fn first_prompt(project: &Project, runs: &[RunReport]) -> Option<String> {
    let mut for_a_task = runs.iter().filter(|run| run.is_for_a_task());
    for_a_task.find_map(|run| prompt_of(project, run, true))
}

/// Returns all that a session's agent has been told about its work, oldest first, for an agent that lacks its
/// conversation.
pub fn whole_task(project: &Project, runs: &[RunReport]) -> Option<String> {
    let mut parts: Vec<String> = Vec::new();
    for run in runs {
        if run.is_for_a_task()
            && let Some(prompt) = prompt_of(project, run, parts.is_empty())
        {
            // An agent that cannot resume a conversation has been given the earlier parts again.
            if prompt.starts_with(&parts.join(SEPARATOR)) {
                parts.clear();
            }
            if !parts.contains(&prompt) {
                parts.push(prompt);
            }
        }
        let dir = project.state.conversation_dir(&run.name);
        if let Ok(messages) = fs::read_to_string(messages_file(&dir, &run.id)) {
            parts.push(messages.trim_end().to_owned());
        }
    }
    if parts.is_empty() { None } else { Some(parts.join(SEPARATOR)) }
}

/// Where a prompt is no longer stored, the conversation has the first one, and the run has the first line of any.
fn prompt_of(project: &Project, run: &RunReport, is_first: bool) -> Option<String> {
    let dir = project.state.conversation_dir(&run.name);
    let mut prompt = fs::read_to_string(prompt_file(&dir, &run.id)).ok();
    if prompt.is_none() && is_first {
        let transcript = transcript::all_in(&dir).next();
        prompt = transcript.and_then(|file| transcript::prompts(&file, 1).pop());
    }
    let prompt = prompt.unwrap_or_else(|| run.task.clone());
    if prompt == RunReport::INTERACTIVE_TASK { None } else { Some(prompt) }
}

pub fn messages_file(conversation_dir: &Path, run: &RunId) -> PathBuf {
    conversation_dir.join(format!("messages-{run}.txt"))
}

pub fn prompt_file(conversation_dir: &Path, run: &RunId) -> PathBuf {
    conversation_dir.join(format!("prompt-{run}.txt"))
}
