//! Describes a conflict that a merge in memory has left for a person to resolve.

use std::fmt;
use std::path::Path;

use pcc_core::{lossy_path, variant_name};
use pcc_merge::advice::ConflictKind;
use serde::{Deserialize, Serialize};

/// A conflict in one file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileConflict {
    pub path: String,
    /// The definition, key or release in which the conflict lies. It is absent for a conflict over the whole file.
    pub symbol: Option<String>,
    pub kind: FileConflictKind,
}

/// The kind of a [`FileConflict`]. It displays as its name in reports.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum FileConflictKind {
    /// Git reports a conflict, of a kind that `git pcc conflicts` can explain.
    Known(ConflictKind),
    /// Git reports a conflict of some other kind, which has this name.
    Other(String),
    /// Git's merge is clean, but has a definition or a key twice.
    Doubled,
    /// Git's merge of a changelog is clean, but has a new entry under a past release.
    SlidEntry,
}

impl FileConflict {
    /// Returns a conflict that concerns a whole file, and no one symbol.
    pub fn of_whole_file(path: &Path, kind: ConflictKind) -> Self {
        Self { path: lossy_path(path), symbol: None, kind: FileConflictKind::Known(kind) }
    }
}

impl FileConflictKind {
    /// Translates the type of one of `git merge-tree`'s messages, such as `modify/delete`.
    pub fn from_git(name: &str) -> Self {
        let is_directory_rename = name.contains("directory rename") || name.contains("dir rename");
        Self::Known(match name {
            "add/add" => ConflictKind::AddAdd,
            "binary" => ConflictKind::Binary,
            "distinct modes" | "file/directory" => ConflictKind::FileDirectory,
            "modify/delete" => ConflictKind::ModifyDelete,
            "rename/delete" => ConflictKind::RenameDelete,
            "rename/rename" | "file location" => ConflictKind::Rename,
            _ if is_directory_rename => ConflictKind::Rename,
            _ if name.starts_with("submodule") => ConflictKind::Submodule,
            _ => return Self::Other(name.replace(['/', ' '], "_")),
        })
    }
}

impl fmt::Display for FileConflictKind {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Known(kind) => formatter.write_str(&variant_name(kind)),
            Self::Other(name) => formatter.write_str(name),
            Self::Doubled => formatter.write_str("doubled"),
            Self::SlidEntry => formatter.write_str("slid_entry"),
        }
    }
}
