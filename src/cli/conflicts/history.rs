//! `git pcc conflicts --history`.

use std::path::PathBuf;
use std::process::ExitCode;

use pcc_core::error::Result;
use pcc_core::units;
use pcc_repo::integration::conflicts::history::{Past, history};
use pcc_repo::project::Project;
use serde_json::json;

use super::show;
use crate::cli::Exit;
use crate::cli::output::{BOLD, DIM, Output};
use crate::cli::table::{self, plain};

pub fn show(project: &Project, paths: &[PathBuf], out: Output) -> Result<ExitCode> {
    let all = history(project, paths, usize::MAX)?;
    let row = |Past { seen, ending, strategy, .. }: &Past| {
        let sides = seen
            .theirs
            .as_ref()
            .zip(seen.ours.as_ref())
            .map(|(theirs, ours)| format!(" {theirs} to {ours}"));
        let how = [Some(ending), strategy.as_ref()]
            .into_iter()
            .flatten()
            .map(|word| word.replace('_', " "));
        [
            plain(units::age(seen.at)),
            plain(seen.session.to_string()),
            (
                BOLD,
                seen.path.clone()
                    + &seen.symbol.as_ref().map(|name| format!("::{name}")).unwrap_or_default(),
            ),
            plain(Vec::from_iter(how).join(": ")),
            plain(show::kind(&seen.kind)),
            (
                DIM,
                seen.operation().map_or("-", show::operation).to_owned()
                    + &sides.unwrap_or_default(),
            ),
        ]
    };
    out.paged(&json!({ "history": all }), || {
        table::unless_empty(
            ["AGE", "SESSION", "WHERE", "ENDING", "KIND", "DURING"],
            all.iter().map(row).collect(),
        )
    });
    if all.is_empty() {
        out.advise("Neither this command nor the merge driver has seen a conflict");
    }
    Ok(Exit::when(true))
}
