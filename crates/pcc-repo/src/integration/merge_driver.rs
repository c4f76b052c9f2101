//! The merge driver: git's line merge first, then the structural one. Whatever happens to the second,
//! "ours" ends up with a merged text or with markers.

use std::collections::BTreeSet;
use std::path::Path;

use pcc_core::error::{Context, Result};
use pcc_core::process::bounded;
use pcc_core::{decode, files, lossy_path, name_of};
use pcc_git::LineMerge;
use pcc_merge::{Allowed, ConflictStyle, Declined, Markers, Strategy, Tier};
use serde::Serialize;

use super::conflicts::history;
use crate::merging::resolution;
use crate::project::Project;

/// Git's own line merge takes no more.
const MAX_BYTES: u64 = 1 << 30;

pub struct Request<'a> {
    /// Base, ours, theirs.
    pub files: [&'a Path; 3],
    pub labels: [String; 3],
    pub path: &'a Path,
    pub marker_size: usize,
    pub allowed: Allowed,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// Git merged it by lines.
    Clean,
    Resolved,
    /// Conflicts are left, on fewer lines than git's.
    Narrowed,
    /// Git's own conflicts are left.
    Conflicted,
    /// "Ours" is untouched, as git leaves a binary file.
    Binary,
}

#[derive(Serialize)]
pub struct Report {
    pub path: String,
    pub outcome: Outcome,
    pub strategies: BTreeSet<Strategy>,
    /// Of what was resolved. Absent if nothing was, or if a strategy was used that has no tier.
    pub tier: Option<Tier>,
    /// Why the outcome is `conflicted`.
    pub declined: Option<Declined>,
    /// Why the outcome is `binary`, for a file that its editor shows as text.
    #[serde(skip)]
    pub is_utf16: bool,
}

pub fn merge_file(request: &Request) -> Result<Report> {
    let read = |file: &Path| {
        // Git reads each file again, and would find a pipe empty.
        let is_nothing = file == Path::new("/dev/null");
        let read = if is_nothing { Ok(Vec::new()) } else { bounded::file(file, MAX_BYTES) };
        read.on_path("read", file)
            .map_err(|error| error.hint("give the three files as BASE OURS THEIRS"))
    };
    let [base, target, theirs] = request.files;
    let texts = [read(base)?, read(target)?, read(theirs)?];
    let write = |text: &[u8]| replace(target, text);
    let report = |outcome| Report {
        path: lossy_path(request.path),
        outcome,
        strategies: BTreeSet::new(),
        tier: None,
        declined: None,
        is_utf16: texts.iter().any(|text| decode::is_utf16(text)),
    };
    if texts.iter().any(|text| pcc_merge::is_binary(text)) {
        return match &texts {
            [base, ours, theirs] if ours == theirs || base == theirs => Ok(report(Outcome::Clean)),
            [base, ours, theirs] if base == ours => write(theirs).map(|()| report(Outcome::Clean)),
            _ => Ok(report(Outcome::Binary)),
        };
    }
    let by_git = match pcc_git::merge_file(request.files, &request.labels, request.marker_size)? {
        LineMerge::Clean(text) => return write(&text).map(|()| report(Outcome::Clean)),
        LineMerge::Conflicted(text) => text,
    };
    // A grammar is C code, and could take the process down with it.
    write(&by_git)?;
    if is_driver(target) && is_turned_off(request.path)? {
        return Ok(Report { declined: Some(Declined::TurnedOff), ..report(Outcome::Conflicted) });
    }
    let shows_the_base = memchr::memmem::find(&by_git, &vec![b'|'; request.marker_size]).is_some();
    let style = match shows_the_base.then(pcc_git::conflict_style).flatten().as_deref() {
        Some("diff3") => ConflictStyle::Diff3,
        Some("zdiff3") => ConflictStyle::ZealousDiff3,
        _ => ConflictStyle::Merge,
    };
    let markers = Markers { style, size: request.marker_size, labels: request.labels.clone() };
    let texts = texts.each_ref().map(Vec::as_slice);
    match pcc_merge::resolve(&pcc_merge::Request {
        path: request.path,
        texts,
        line_merge_result: &by_git,
        markers: &markers,
        allowed: request.allowed,
    }) {
        Ok(resolved) => {
            let outcome = if resolved.is_clean { Outcome::Resolved } else { Outcome::Narrowed };
            write(&resolved.text).inspect_err(|_| drop(write(texts[1])))?;
            if is_driver(target) {
                history::note_by_driver(
                    request.path,
                    &resolved.strategies.iter().map(name_of).collect::<Vec<_>>(),
                );
            }
            Ok(Report {
                tier: Tier::of(&resolved.strategies),
                strategies: resolved.strategies,
                ..report(outcome)
            })
        }
        Err(declined) => Ok(Report { declined: Some(declined), ..report(Outcome::Conflicted) }),
    }
}

/// Whole or not at all: on a full disk, writing in place would leave half of "ours" to be merged as a deletion.
fn replace(ours: &Path, text: &[u8]) -> Result<()> {
    let real = ours.canonicalize().on_path("write", ours)?;
    if real.is_file() { files::replace_quickly(&real, text) } else { Ok(()) }
}

/// Git runs a driver at the top of the worktree.
fn is_turned_off(path: &Path) -> Result<bool> {
    let project = Project::open_without_recovery(Path::new("."))?;
    let worktree = project.repo.checkout();
    let rules = resolution::merge_rules(&project, &project.repo, worktree, &[path])?;
    Ok(rules.iter().any(|it| it.is_line_merge_only))
}

/// Whether git has called this as its merge driver. It names the copies that it gives a driver in this way.
fn is_driver(ours: &Path) -> bool {
    ours.to_str().is_some_and(|name| name.starts_with(".merge_file_"))
        && pcc_core::process::variable(pcc_git::MERGE_PREVIEW_VARIABLE).is_none()
}
