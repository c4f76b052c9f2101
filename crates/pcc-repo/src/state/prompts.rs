//! Reads the prompts that were stored for a session's runs.

use std::fs;
use std::path::{Path, PathBuf};

use pcc_agent::transcript;
use pcc_core::{RunId, RunReport};

use crate::project::Project;

/// Returns the prompts that a session's agent has been given for its work, oldest first and each once. Where a prompt
/// is no longer stored, its first line is returned.
pub fn task_prompts(project: &Project, runs: &[RunReport]) -> Vec<String> {
    let mut prompts = Vec::new();
    for run in runs.iter().filter(|run| run.is_for_a_task()) {
        let dir = project.state.conversation_dir(&run.name);
        let mut prompt = fs::read_to_string(prompt_file(&dir, &run.id)).ok();
        if prompt.is_none() && prompts.is_empty() {
            let transcript = transcript::all_in(&dir).next();
            prompt = transcript.and_then(|file| transcript::prompts(&file, 1).pop());
        }
        let prompt = prompt.unwrap_or_else(|| run.task.clone());
        if prompt != RunReport::INTERACTIVE_TASK && !prompts.contains(&prompt) {
            prompts.push(prompt);
        }
    }
    prompts
}

pub fn prompt_file(conversation_dir: &Path, run: &RunId) -> PathBuf {
    conversation_dir.join(format!("prompt-{run}.txt"))
}
