//! Stores what a checkout's index holds as a tree, even if the index has conflicts. The index is never written.

use std::path::PathBuf;

use gix_index::entry::{Flags, Stage};
use pcc_core::Oid;
use pcc_core::error::Result;

use super::stat_check::IndexFile;
use crate::command::{path_from_bytes, records, split_once};
use crate::objects::{GITLINK, TreeEntry};
use crate::odb::from_gix_id;
use crate::repo::{Checkout, Repo};

/// What a checkout's index holds.
pub(crate) struct StagedFiles {
    /// The tree of the index. A path with a conflict has our version.
    pub tree: Oid,
    /// The files that are marked assume-unchanged or skip-worktree, whose edits git does not report.
    pub hidden: Vec<PathBuf>,
    pub submodules: Vec<PathBuf>,
}

/// An index entry without a conflict, or our version of one with a conflict.
struct StagedEntry {
    entry: TreeEntry,
    is_hidden: bool,
}

impl Repo {
    /// Reads a checkout's index. A checkout whose files have never been written counts as having staged its HEAD.
    pub(crate) fn staged_files(&self, checkout: &Checkout) -> Result<StagedFiles> {
        // Only git can list the files in the folders that a sparse index leaves out.
        let index = self
            .read_index(&checkout.git_dir.join("index"))
            .filter(|index| !index.file.is_sparse());
        let staged = match &index {
            Some(index) => staged_entries(index),
            None => self.staged_entries_from_git(checkout)?,
        };

        let mut entries = Vec::new();
        let mut hidden = Vec::new();
        let mut submodules = Vec::new();
        for StagedEntry { entry, is_hidden } in staged {
            if entry.mode == GITLINK {
                submodules.push(entry.path.clone());
            } else if is_hidden {
                hidden.push(entry.path.clone());
            }
            entries.push(entry);
        }

        let tree = if let Some(head) = &checkout.head
            && checkout.is_unpopulated()
        {
            self.tree_of(head)?
        } else if let Some(head) = &checkout.head
            && let Some(index) = &index
            && let Some(tree) = self.unchanged_tree(index, head)
        {
            tree
        } else {
            self.tree_with_entries(&self.empty_tree()?, &entries)?
        };
        Ok(StagedFiles { tree, hidden, submodules })
    }

    fn staged_entries_from_git(&self, checkout: &Checkout) -> Result<Vec<StagedEntry>> {
        let root = checkout.root_if_present().unwrap_or(&checkout.git_dir);
        let args = ["ls-files", "--stage", "-v", "-z"];
        let listing = self.git_with_dirs(&checkout.git_dir, Some(root), &args).bytes()?;

        let mut entries = Vec::new();
        for record in records(&listing) {
            let [tag, b' ', rest @ ..] = record else { continue };
            let (header, _path) = split_once(rest, b'\t');
            if let Some(b'0' | b'2') = header.last()
                && let Some(entry) = TreeEntry::parse(rest)
            {
                entries.push(StagedEntry {
                    entry,
                    is_hidden: *tag == b'S' || tag.is_ascii_lowercase(),
                });
            }
        }
        Ok(entries)
    }
}

fn staged_entries(index: &IndexFile) -> Vec<StagedEntry> {
    let mut entries = Vec::new();
    for entry in index.file.entries() {
        if matches!(entry.stage(), Stage::Unconflicted | Stage::Ours) {
            let path = path_from_bytes(entry.path(&index.file));
            entries.push(StagedEntry {
                entry: TreeEntry { mode: entry.mode.bits(), id: from_gix_id(entry.id), path },
                is_hidden: entry.flags.intersects(Flags::ASSUME_VALID | Flags::SKIP_WORKTREE),
            });
        }
    }
    entries
}
