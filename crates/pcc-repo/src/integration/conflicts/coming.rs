//! Explains the conflicts that a session has coming, in the form of those that have come.

use std::path::Path;

use pcc_core::error::Result;
use pcc_core::lossy_path;
use pcc_git::{MergeRules, Repo, TreeMerge};
use pcc_merge::advice::ConflictKind;

use super::inspect::{Open, explain_text};
use super::report::{File, Hunk, Report};
use super::{Request, conflicts};
use crate::coordination::forecast;
use crate::merging::resolution;
use crate::project::Project;

/// Lists what has stopped, or where nothing has, this session's forecast.
pub fn or_forecast(project: &Project, request: &Request) -> Result<Report> {
    let mut report = conflicts(project, request, None)?;
    if report.operation.is_some() {
        return Ok(report);
    }
    let is_asked_for = |path: &Path| {
        request.paths.is_empty() || request.paths.iter().any(|asked| path.starts_with(asked))
    };
    let mut explain = |repo: &Repo, [ours, theirs]: [&str; 2], merge: &TreeMerge| {
        for entry in merge.unmerged.iter().filter(|it| is_asked_for(&it.path)) {
            let text = repo.file_at(&merge.tree, &entry.path);
            let open = Open {
                pristine: text.clone(),
                ..Open::new(repo, entry, MergeRules::DEFAULT, text)
            };
            let kind =
                resolution::other_kinds(merge, &entry.path).next().map(resolution::kind_name);
            let kind = kind
                .and_then(|name| serde_json::from_value(name.into()).ok())
                .unwrap_or(ConflictKind::Content);
            let whole = || File {
                path: lossy_path(&entry.path),
                kind,
                note: None,
                hunks: vec![Hunk::of_a_file(kind, Default::default(), String::new())],
            };
            let note = Some(format!(
                "it is to come between {ours} (ours) and {theirs} (theirs), so no suggestion can be applied yet"
            ));
            report.files.push(File { note, ..explain_text(&open, &[]).unwrap_or_else(whole) });
        }
    };
    let mut coming = forecast::of_one(project, None, None, &mut explain)?;
    for all in [&mut coming.conflicts, &mut coming.resolvable] {
        all.retain(|it| is_asked_for(it.path.as_ref()));
    }
    report.warnings.append(&mut coming.warnings);
    Ok(Report { forecast: Some(coming), ..report })
}
