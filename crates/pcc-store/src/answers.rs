//! Stores the resolutions that an agent has suggested for a checkout's conflicts. They were paid for, so they outlive
//! the command that asked for them.

use std::collections::BTreeMap;
use std::path::Path;

use pcc_core::error::Result;

use crate::json;

const FILE: &str = "pcc-answers.json";

/// The suggestions for each file, by the fingerprint of the file's versions. A suggestion is a part of the file and the
/// text that would replace it.
pub type Answers = BTreeMap<String, Vec<(Vec<u8>, Vec<u8>)>>;

/// Reads a checkout's suggestions. A missing or damaged file holds none.
pub fn load(git_dir: &Path) -> Answers {
    json::load_if_valid(&git_dir.join(FILE)).unwrap_or_default()
}

pub fn save(git_dir: &Path, answers: &Answers) -> Result<()> {
    json::save(&git_dir.join(FILE), answers)
}
