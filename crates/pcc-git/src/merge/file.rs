//! Git's own line merge of three files. Needs no repository.

use std::path::Path;

use pcc_core::error::Result;
use pcc_core::process::Process;

use crate::command::{GitCommand, command_error};

pub enum LineMerge {
    Clean(Vec<u8>),
    Conflicted(Vec<u8>),
}

/// Files and labels are base, ours, theirs. Writes to none of them.
pub fn merge_file(
    files: [&Path; 3],
    labels: &[String; 3],
    marker_size: usize,
) -> Result<LineMerge> {
    let in_gits_order = [1, 0, 2];
    let git = Process::new("git").args([
        "merge-file",
        "--stdout",
        &format!("--marker-size={marker_size}"),
    ]);
    let git = in_gits_order.iter().fold(git, |git, side| git.arg("-L").arg(&labels[*side]));
    let output = git.arg("--").args(in_gits_order.map(|side| files[side])).output()?;
    match output.code {
        Some(0) => Ok(LineMerge::Clean(output.stdout)),
        Some(1..=127) => Ok(LineMerge::Conflicted(output.stdout)),
        _ => Err(command_error("merge-file", &output)),
    }
}

/// Returns `merge.conflictStyle`, as it applies in the current folder.
pub fn conflict_style() -> Option<String> {
    GitCommand::new(Process::new("git"), &["config", "--get", "merge.conflictStyle"]).text().ok()
}
