//! What an agent has suggested for a checkout's conflicts. It was paid for, so it outlives the command.

use std::collections::BTreeMap;
use std::path::Path;

use pcc_core::error::Result;

use crate::json;

const FILE: &str = "pcc-answers.json";

/// By the fingerprint of a file's versions: parts of the file, and what would replace each.
pub type Answers = BTreeMap<String, Vec<(Vec<u8>, Vec<u8>)>>;

pub fn load(git_dir: &Path) -> Answers {
    json::load(&git_dir.join(FILE)).ok().flatten().unwrap_or_default()
}

pub fn save(git_dir: &Path, answers: &Answers) -> Result<()> {
    json::save(&git_dir.join(FILE), answers)
}
