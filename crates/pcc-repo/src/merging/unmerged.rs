//! Applies the structural merge to the files that `git merge-tree` has left unmerged.

use std::path::Path;

use pcc_core::{Oid, lossy_path};
use pcc_git::{Repo, TreeEntry, TreeMerge, Unmerged};
use pcc_merge::advice::{ConflictKind, ConflictedFile};
use pcc_merge::{Allowed, ConflictStyle, Declined};

use super::file_conflict::{FileConflict, FileConflictKind};
use super::text::{Outcome, TextMerge, conflict_style};
use super::versions::VersionReader;

/// What the structural merge makes of an unmerged file.
pub enum Resolution {
    /// The file merges into `text`. The `entry` has its path and its merged mode.
    Resolved { entry: TreeEntry, text: Vec<u8> },
    /// These conflicts are left, and there is at least one.
    Conflicts(Vec<FileConflict>),
}

/// Resolves one of a merge's unmerged files, if the allowed strategies can. `repo` must have the merge's objects.
pub fn resolve_file(
    repo: &Repo,
    merge: &TreeMerge,
    file: &Unmerged,
    allowed: Allowed,
) -> Resolution {
    match tree_conflict(merge, &file.path) {
        Some(conflict) => Resolution::Conflicts(vec![conflict]),
        None => resolve_contents(&VersionReader::new(repo), file, conflict_style(repo), allowed),
    }
}

/// Returns git's conflict at a path if it is about something else than lines, such as a rename or a deletion.
pub fn tree_conflict(merge: &TreeMerge, path: &Path) -> Option<FileConflict> {
    let (kind, _) = merge.conflict_kinds.iter().find(|(kind, paths)| {
        kind != "contents" && paths.iter().any(|conflicted| conflicted == path)
    })?;
    Some(FileConflict {
        path: without_commit_suffix(path),
        symbol: None,
        kind: FileConflictKind::from_git(kind),
    })
}

/// Whether both sides have a regular file at the path, and disagree only about what is in it.
pub fn is_conflict_of_contents(merge: &TreeMerge, file: &Unmerged) -> bool {
    let [_, Some(ours), Some(theirs)] = &file.stages else { return false };
    ours.is_file() && theirs.is_file() && tree_conflict(merge, &file.path).is_none()
}

/// Returns the conflicts that git reports without leaving any path unmerged, as when a folder was split in two.
pub fn conflicts_without_unmerged_file(merge: &TreeMerge) -> Vec<FileConflict> {
    if merge.is_clean || !merge.unmerged.is_empty() {
        return Vec::new();
    }
    let conflicts = merge.conflict_kinds.iter().map(|(kind, paths)| FileConflict {
        path: paths.first().map(|path| lossy_path(path)).unwrap_or_default(),
        symbol: None,
        kind: FileConflictKind::from_git(kind),
    });
    conflicts.collect()
}

/// Merges the three versions of a file that has no [`tree_conflict`].
pub fn resolve_contents(
    reader: &VersionReader,
    file: &Unmerged,
    style: ConflictStyle,
    allowed: Allowed,
) -> Resolution {
    let whole_file = |kind| {
        let path = without_commit_suffix(&file.path);
        let kind = FileConflictKind::Known(kind);
        Resolution::Conflicts(vec![FileConflict { path, symbol: None, kind }])
    };
    let (base, ours, theirs) = match &file.stages {
        [base, Some(ours), Some(theirs)]
            if ours.is_file()
                && theirs.is_file()
                && (base.is_some() || ours.mode == theirs.mode) =>
        {
            (base.as_ref(), ours, theirs)
        }
        [None, ..] => return whole_file(ConflictKind::AddAdd),
        _ => return whole_file(ConflictKind::Content),
    };
    let Some(texts) = reader.read(base.map(|entry| &entry.id), &ours.id, &theirs.id) else {
        return whole_file(ConflictKind::Content);
    };

    let merge = TextMerge::new(&file.path, texts.each_ref().map(Vec::as_slice), style, allowed);
    let merged = merge.run();
    if matches!(merged.declined, Some(Declined::ToRegenerate(_))) {
        return whole_file(ConflictKind::LockFile);
    }
    if matches!(merged.outcome, Outcome::Clean | Outcome::Resolved) {
        let has_base_mode = base.is_some_and(|base| base.mode == ours.mode);
        let mode = if has_base_mode { theirs.mode } else { ours.mode };
        return Resolution::Resolved {
            entry: TreeEntry { mode, ..ours.clone() },
            text: merged.text,
        };
    }

    let conflicts = describe_conflicts(&merge, &merged.text, base.is_some());
    if !conflicts.is_empty() {
        Resolution::Conflicts(conflicts)
    } else if merged.outcome == Outcome::Binary {
        whole_file(ConflictKind::Binary)
    } else {
        whole_file(ConflictKind::Content)
    }
}

/// Describes the conflicts that are marked in a merge's result. Neighbours in one symbol count as one.
fn describe_conflicts(merge: &TextMerge, marked_text: &[u8], has_base: bool) -> Vec<FileConflict> {
    let file = ConflictedFile {
        path: merge.path,
        stages: merge.texts,
        text: marked_text,
        marker_size: merge.markers.size,
    };
    let mut conflicts = Vec::new();
    for (symbol, kind) in file.symbols_and_kinds() {
        let kind = FileConflictKind::Known(if has_base { kind } else { ConflictKind::AddAdd });
        conflicts.push(FileConflict { path: lossy_path(merge.path), symbol, kind });
    }
    conflicts.dedup_by(|next, previous| next.symbol == previous.symbol);
    conflicts
}

/// Returns a file's own path. Git renames a file that is in a folder's way to `PATH~COMMIT`.
fn without_commit_suffix(path: &Path) -> String {
    match path.to_str().and_then(|path| path.rsplit_once('~')) {
        Some((original, suffix)) if Oid::parse(suffix).is_ok() => original.to_owned(),
        _ => lossy_path(path),
    }
}
