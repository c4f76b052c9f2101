//! The merge driver, which reads three files and writes their merge over "ours". Whatever happens to the structural
//! merge, that file ends up with a merged text or with conflict markers.

use std::collections::BTreeSet;
use std::path::Path;

use pcc_core::error::{Context, OrLog, Result};
use pcc_core::process::{bounded, env_var};
use pcc_core::{decode, files, lossy_path};
use pcc_merge::{Allowed, ConflictStyle, Declined, Markers, Strategy, Tier};
use serde::Serialize;

use super::conflicts::history;
use crate::merging::rules::merge_rules;
pub use crate::merging::text::Outcome;
use crate::merging::text::{MergedText, TextMerge, parse_conflict_style};
use crate::project::Project;

/// The size of the largest file that git itself merges by lines.
const MAX_BYTES: u64 = 1 << 30;

pub struct Request<'a> {
    /// The base, ours and theirs. The result replaces the second.
    pub files: [&'a Path; 3],
    /// The labels of their conflict markers, in the same order.
    pub labels: [String; 3],
    /// The file's path in the repository, which chooses its grammar or line format.
    pub path: &'a Path,
    pub marker_size: usize,
    pub allowed: Allowed,
}

#[derive(Serialize)]
pub struct Report {
    pub path: String,
    pub outcome: Outcome,
    pub strategies: BTreeSet<Strategy>,
    /// How far the resolutions are trusted. It is absent if there are none, or if one of their strategies has no tier.
    pub tier: Option<Tier>,
    /// Why the outcome is `conflicted`.
    pub declined: Option<Declined>,
    /// Whether a version is UTF-16, which is binary to git although an editor shows it as text.
    #[serde(skip)]
    pub is_utf16: bool,
}

pub fn merge_file(request: &Request) -> Result<Report> {
    let [base_file, our_file, their_file] = request.files;
    let base = read_version(base_file)?;
    let ours = read_version(our_file)?;
    let theirs = read_version(their_file)?;

    // Looking up the user's style starts git. A merge that is clean in the diff3 style is the same in every style,
    // so the style is only needed after a conflict.
    let markers = Markers {
        style: ConflictStyle::Diff3,
        size: request.marker_size,
        labels: request.labels.clone(),
    };
    let mut merge = TextMerge {
        path: request.path,
        texts: [&base, &ours, &theirs],
        markers,
        allowed: request.allowed,
    };
    let mut merged = merge.merge_lines();
    if merged.outcome == Outcome::Conflicted {
        merge.markers.style = parse_conflict_style(pcc_git::conflict_style().as_deref());
        merged = merge.merge_lines();
    }

    // This is written before any grammar runs, since a grammar is C code and could take the process down with it.
    if merged.text != ours {
        replace_file(our_file, &merged.text)?;
    }
    if merged.outcome == Outcome::Conflicted {
        merged = resolve_and_write(&merge, merged, our_file)?;
    }

    let is_resolved = matches!(merged.outcome, Outcome::Resolved | Outcome::Narrowed);
    Ok(Report {
        path: lossy_path(request.path),
        outcome: merged.outcome,
        tier: if is_resolved { Tier::of(&merged.strategies) } else { None },
        strategies: merged.strategies,
        declined: merged.declined,
        is_utf16: merge.texts.into_iter().any(decode::is_utf16),
    })
}

/// Runs the structural merge on the conflicts of the line merge, and writes its result if it has one.
fn resolve_and_write(
    merge: &TextMerge,
    by_lines: MergedText,
    our_file: &Path,
) -> Result<MergedText> {
    let is_run_by_git = is_run_by_git(our_file);
    if is_run_by_git && is_structural_merge_off(merge.path)? {
        return Ok(MergedText { declined: Some(Declined::TurnedOff), ..by_lines });
    }
    let merged = merge.resolve_conflicts(by_lines.text);
    if merged.outcome == Outcome::Conflicted {
        return Ok(merged);
    }

    if let Err(error) = replace_file(our_file, &merged.text) {
        let [_, ours, _] = merge.texts;
        replace_file(our_file, ours).or_log("cannot restore our version of the file");
        return Err(error);
    }
    if is_run_by_git {
        history::record_driver_resolution(merge.path, &merged.strategies)
            .or_trace("cannot add the resolution to the history of conflicts");
    }
    Ok(merged)
}

/// Reads one of the three files. `/dev/null` stands for an empty version, and no other device or pipe is accepted.
fn read_version(file: &Path) -> Result<Vec<u8>> {
    if file == Path::new("/dev/null") {
        return Ok(Vec::new());
    }
    let text = bounded::read_file(file, MAX_BYTES).on_path("read", file);
    text.map_err(|error| error.hint("give the three files as BASE OURS THEIRS"))
}

/// Replaces a file whole or not at all. On a full disk, writing in place would leave half of our version, and the
/// missing half would then be merged as a deletion.
fn replace_file(file: &Path, text: &[u8]) -> Result<()> {
    let real_path = file.canonicalize().on_path("write", file)?;
    if real_path.is_file() { files::replace_without_sync(&real_path, text) } else { Ok(()) }
}

/// Whether the settings or attributes allow only a line merge of a path. Git runs a driver at the top of the worktree.
fn is_structural_merge_off(path: &Path) -> Result<bool> {
    let project = Project::open_without_recovery(Path::new("."))?;
    let all_rules = merge_rules(&project, &project.repo, project.repo.checkout(), &[path])?;
    Ok(all_rules.iter().any(|rules| rules.is_line_merge_only))
}

/// Whether git has called this as its merge driver, in a merge that is more than a preview. The name that git gives
/// to its temporary copy of our version shows that.
fn is_run_by_git(our_file: &Path) -> bool {
    our_file.to_str().is_some_and(|name| name.starts_with(".merge_file_"))
        && env_var(pcc_git::MERGE_PREVIEW_VARIABLE).is_none()
}
