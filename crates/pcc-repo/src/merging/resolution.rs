//! Offers the results of [`unmerged`] and [`faults`](super::faults) with each conflict as a tuple of strings.

use pcc_core::Oid;
use pcc_core::error::Result;
use pcc_git::{Repo, TreeEntry, TreeMerge, Unmerged};
use pcc_merge::Allowed;

pub use super::faults::{ChangedByBoth, SideChanges as Side, changed_by_both};
use super::file_conflict::FileConflict;
pub use super::rules::merge_rules;
use super::unmerged::{self, Resolution};
use super::versions::VersionReader;

/// The path, the symbol and the kind of a [`FileConflict`].
pub type Left = (String, Option<String>, String);

pub enum Verdict {
    Resolved(TreeEntry, Vec<u8>),
    Left(Vec<Left>),
}

pub const DOUBLED: &str = "doubled";
pub const SLID_ENTRY: &str = "slid_entry";

pub fn fault_in(repo: &Repo, tree: &Oid, file: &ChangedByBoth) -> Option<Left> {
    file.fault_in_tree(&VersionReader::new(repo), tree).map(to_tuple)
}

pub fn judge(repo: &Repo, merge: &TreeMerge, file: &Unmerged, allowed: Allowed) -> Result<Verdict> {
    Ok(match unmerged::resolve_file(repo, merge, file, allowed) {
        Resolution::Resolved { entry, text } => Verdict::Resolved(entry, text),
        Resolution::Conflicts(all) => Verdict::Left(all.into_iter().map(to_tuple).collect()),
    })
}

pub fn pathless(merge: &TreeMerge) -> impl Iterator<Item = Left> {
    unmerged::conflicts_without_unmerged_file(merge).into_iter().map(to_tuple)
}

fn to_tuple(conflict: FileConflict) -> Left {
    (conflict.path, conflict.symbol, conflict.kind.to_string())
}
