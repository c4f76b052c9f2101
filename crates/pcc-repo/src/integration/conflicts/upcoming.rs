//! Explains the conflicts in a session's forecast, in the same form as those of a stopped operation.

use std::path::Path;

use pcc_core::error::Result;
use pcc_core::lossy_path;
use pcc_git::{MergeRules, Repo, TreeMerge, Unmerged};
use pcc_merge::advice::ConflictKind;

use super::hunks::explain_hunks;
use super::inspect::{UnmergedFile, is_requested};
use super::report::{File, Hunk, Report};
use super::{Request, conflicts};
use crate::coordination::forecast;
use crate::merging::file_conflict::FileConflictKind;
use crate::merging::unmerged::tree_conflict;
use crate::project::Project;

/// Lists the conflicts of the operation that has stopped or, if none has, those in this session's forecast.
pub fn list_or_forecast(project: &Project, request: &Request) -> Result<Report> {
    let mut report = conflicts(project, request, None)?;
    if report.operation.is_some() {
        return Ok(report);
    }

    let mut explain_merge = |repo: &Repo, [ours, theirs]: [&str; 2], merge: &TreeMerge| {
        for entry in merge.unmerged.iter().filter(|entry| is_requested(&request.paths, &entry.path))
        {
            let note = format!(
                "it is to come between {ours} (ours) and {theirs} (theirs), so no suggestion can be applied yet"
            );
            report.files.push(File { note: Some(note), ..explain_file(repo, merge, entry) });
        }
    };
    let mut forecast = forecast::forecast_session(project, None, None, &mut explain_merge)?;

    for conflicts in [&mut forecast.conflicts, &mut forecast.resolvable] {
        conflicts.retain(|conflict| is_requested(&request.paths, Path::new(&conflict.path)));
    }
    report.warnings.append(&mut forecast.warnings);
    report.forecast = Some(forecast);
    Ok(report)
}

/// Explains a file that a trial merge has left unmerged. `repo` has the merge's objects.
fn explain_file(repo: &Repo, merge: &TreeMerge, entry: &Unmerged) -> File {
    let text = repo.file_at(&merge.tree, &entry.path);
    let file = UnmergedFile {
        as_git_wrote_it: text.clone(),
        ..UnmergedFile::new(repo, entry, MergeRules::DEFAULT, text)
    };
    if let Some(explained) = explain_hunks(&file, &[]) {
        return explained;
    }

    let kind = match tree_conflict(merge, &entry.path).map(|conflict| conflict.kind) {
        Some(FileConflictKind::Known(kind)) => kind,
        _ => ConflictKind::Content,
    };
    let hunk = Hunk::of_whole_file(kind, Default::default(), String::new());
    File { path: lossy_path(&entry.path), kind, note: None, hunks: vec![hunk] }
}
