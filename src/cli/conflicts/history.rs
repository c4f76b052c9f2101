//! `git pcc conflicts --history`, which lists past conflicts and how each ended.

use std::path::PathBuf;
use std::process::ExitCode;

use jiff::Timestamp;
use pcc_core::error::Result;
use pcc_core::units;
use pcc_repo::integration::conflicts::history::{PastConflict, history};
use pcc_repo::project::Project;
use serde_json::json;

use super::show;
use crate::cli::Exit;
use crate::cli::output::{BOLD, DIM, Output};
use crate::cli::table::{self, Cell, plain};

pub fn show(project: &Project, paths: &[PathBuf], out: Output) -> Result<ExitCode> {
    let all = history(project, paths, usize::MAX)?;
    out.paged(&json!({ "history": all }), || {
        table::unless_empty(
            ["AGE", "SESSION", "WHERE", "ENDING", "KIND", "DURING"],
            all.iter().map(|past| cells(past, project.now())).collect(),
        )
    });
    if all.is_empty() {
        out.advise("Neither this command nor the merge driver has seen a conflict");
    }
    Ok(Exit::when(true))
}

fn cells(
    PastConflict { details: seen, ending, strategy, .. }: &PastConflict,
    now: Timestamp,
) -> [Cell; 6] {
    let location = match &seen.symbol {
        Some(symbol) => format!("{}::{symbol}", seen.path),
        None => seen.path.clone(),
    };
    let resolution = match strategy {
        Some(strategy) => format!("{ending}: {strategy}"),
        None => ending.clone(),
    };
    let mut operation = seen.operation().map_or("-", show::operation).to_owned();
    if let (Some(theirs), Some(ours)) = (&seen.theirs, &seen.ours) {
        operation += &format!(" {theirs} to {ours}");
    }
    [
        plain(units::format_age(seen.at, now)),
        plain(seen.session.to_string()),
        (BOLD, location),
        plain(resolution.replace('_', " ")),
        plain(show::kind(&seen.kind)),
        (DIM, operation),
    ]
}
