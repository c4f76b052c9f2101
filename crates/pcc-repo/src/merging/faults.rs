//! Finds what is wrong with the files that git merged without a conflict, such as a definition that occurs twice.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use pcc_core::error::Result;
use pcc_core::{Oid, lossy_path};
use pcc_git::{Change, Repo};
use pcc_merge::Fault;
use pcc_merge::syntax::file_kinds;

use super::file_conflict::{FileConflict, FileConflictKind};
use super::text::clean_line_merge;
use super::versions::VersionReader;

/// What one side of a merge has changed between `base` and `tip`.
pub struct SideChanges<'a> {
    pub base: &'a Oid,
    pub tip: &'a Oid,
    pub changes: &'a [Change],
}

/// A file that both sides changed, in different ways.
#[derive(Debug)]
pub struct ChangedByBoth {
    /// The file's path in the merge.
    pub path: PathBuf,
    /// The file's blobs in the base, ours and theirs. The first is null if both sides created the file.
    ids: [Oid; 3],
}

/// Returns the files that both sides changed and that have a grammar or a line format. A file that one side renamed
/// is included.
pub fn changed_by_both(repo: &Repo, sides: [SideChanges; 2]) -> Result<Vec<ChangedByBoth>> {
    let by_path = sides.each_ref().map(|side| {
        let files = side.changes.iter().filter(|change| change.is_regular_file_change());
        files.map(|change| (&*change.path, change)).collect::<BTreeMap<&Path, &Change>>()
    });
    // Finding a side's renames starts git, so it is done only for a side that has deleted one of the files.
    let mut renames = [None, None];

    let mut files = Vec::new();
    for (&path, &ours) in &by_path[0] {
        let Some(&theirs) = by_path[1].get(path) else { continue };
        if theirs.new_id == ours.new_id {
            continue;
        }

        let mut merged_path = path;
        let mut versions = [ours, theirs];
        if let Some(side) = versions.iter().position(|change| change.new_mode == 0) {
            if renames[side].is_none() {
                renames[side] = Some(repo.renames(sides[side].base, sides[side].tip)?);
            }
            let rename = renames[side].iter().flatten().find(|(old, _)| old == path);
            let Some(&renamed) = rename.and_then(|(_, new)| by_path[side].get(&**new)) else {
                continue;
            };
            merged_path = &renamed.path;
            versions[side] = renamed;
        }

        if file_kinds::has_rules(merged_path) {
            let ids = [&ours.old_id, &versions[0].new_id, &versions[1].new_id].map(Oid::clone);
            files.push(ChangedByBoth { path: merged_path.to_owned(), ids });
        }
    }
    Ok(files)
}

impl ChangedByBoth {
    /// Examines the file as git merged it into `tree`. A file that is too large to read is not examined.
    pub fn fault_in_tree(&self, reader: &VersionReader, tree: &Oid) -> Option<FileConflict> {
        let versions = self.read_versions(reader)?;
        self.fault_in(&versions, &reader.repo.file_at(tree, &self.path)?)
    }

    /// Merges the file by lines, and examines the result if that has no conflict.
    pub fn fault_in_line_merge(&self, reader: &VersionReader) -> Option<FileConflict> {
        let versions = self.read_versions(reader)?;
        let merged = clean_line_merge(versions.each_ref().map(Vec::as_slice))?;
        self.fault_in(&versions, &merged)
    }

    fn read_versions(&self, reader: &VersionReader) -> Option<[Vec<u8>; 3]> {
        let [base, ours, theirs] = &self.ids;
        let base = if base.is_null() { None } else { Some(base) };
        reader.read(base, ours, theirs)
    }

    fn fault_in(&self, [base, ours, theirs]: &[Vec<u8>; 3], merged: &[u8]) -> Option<FileConflict> {
        let fault = pcc_merge::fault_in_clean_merge(&self.path, [base, ours, theirs, merged])?;
        let (symbol, kind) = match fault {
            Fault::Doubled(name) => (name, FileConflictKind::Doubled),
            Fault::SlidUnder(release) => (release, FileConflictKind::SlidEntry),
            _ => return None,
        };
        Some(FileConflict { path: lossy_path(&self.path), symbol: Some(symbol), kind })
    }
}
