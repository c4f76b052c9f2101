//! `git pcc merge-file`, which git calls as the merge driver.

use std::path::Path;
use std::process::ExitCode;

use pcc_core::error::{Context, Result};
use pcc_core::terminal::escape_line;
use pcc_merge::{Allowed, Declined};
use pcc_repo::integration::merge_driver::{Outcome, Request};

use super::Exit;
use super::args::MergeFileArgs;
use super::output::{self, Output, words};

pub fn merge_file(dir: &Path, args: &MergeFileArgs, out: Output) -> Result<ExitCode> {
    std::env::set_current_dir(dir).on_path("enter", dir)?;
    let label = |given: &Option<String>, default: &str| match given.as_deref() {
        // Git before 2.44 passes these placeholders on as they are.
        None | Some("%S" | "%X" | "%Y") => default.to_owned(),
        Some(label) => label.to_owned(),
    };
    let report = pcc_repo::integration::merge_driver::merge_file(&Request {
        files: [&args.base, &args.ours, &args.theirs],
        labels: [
            label(&args.base_label, "base"),
            label(&args.ours_label, "ours"),
            label(&args.theirs_label, "theirs"),
        ],
        path: args.path.as_ref().unwrap_or(&args.ours),
        marker_size: args.marker_size.into(),
        allowed: match args.min_confidence {
            Some(confidence) => Allowed::AtLeast(confidence),
            None if args.likely => Allowed::Likely,
            None => Allowed::Safe,
        },
    })?;
    out.result(&report, String::new);

    let strategies: Vec<String> = report.strategies.iter().map(words).collect();
    let by =
        if strategies.is_empty() { String::new() } else { format!(" ({})", strategies.join(", ")) };
    let note = match report.outcome {
        Outcome::Resolved => Some(format!("resolved its conflicts{by}")),
        Outcome::Narrowed => Some(format!("resolved part of its conflicts{by}")),
        Outcome::Binary if report.is_utf16 => Some(
            "it is UTF-16, which git takes for binary, so ours is kept as it is; to merge it, give it a working-tree-encoding in .gitattributes".to_owned(),
        ),
        Outcome::Binary => Some("it is binary, so ours is kept as it is".to_owned()),
        Outcome::Clean | Outcome::Conflicted => report
            .declined
            .as_ref()
            .and_then(Declined::reason)
            .map(|why| format!("git's conflicts are kept, because {why}")),
    };
    if let Some(note) = note {
        // The line has no style, so that the driver need not start git to ask about colour.
        output::eprint(&format!(
            "git-pcc: {}: {}\n",
            escape_line(&report.path),
            escape_line(&note)
        ));
    }
    Ok(Exit::when(matches!(report.outcome, Outcome::Clean | Outcome::Resolved)))
}
