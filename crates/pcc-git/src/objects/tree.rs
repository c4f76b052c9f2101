//! Lists and edits trees.

use std::ops::ControlFlow;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gix_hash::ObjectId;
use gix_object::bstr::ByteSlice;
use gix_object::tree::{Editor, EntryKind};
use gix_object::{FindExt, Kind, TreeRefIter, WriteTo};
use pcc_core::Oid;
use pcc_core::error::{Context, Result};

use super::{Change, ListingLimit, ObjectReader};
use crate::command::{path_from_bytes, records, split_once};
use crate::odb::{from_gix_id, to_gix_id};
use crate::repo::Repo;
use pcc_core::error::OrLog;

pub(crate) const REGULAR_FILE: u32 = 0o100644;
pub(crate) const EXECUTABLE_FILE: u32 = 0o100755;
/// The mode of a symbolic link.
pub const SYMLINK: u32 = 0o120000;
/// The mode of a submodule.
pub const GITLINK: u32 = 0o160000;
pub(crate) const TREE: u32 = 0o040000;

/// A file, a symbolic link or a submodule in a tree or an index.
#[derive(Clone, Debug, PartialEq)]
pub struct TreeEntry {
    /// In a list of edits, the mode 0 removes the path.
    pub mode: u32,
    pub id: Oid,
    pub path: PathBuf,
}

impl TreeEntry {
    /// Whether it is neither a symbolic link nor a submodule.
    pub fn is_file(&self) -> bool {
        ![SYMLINK, GITLINK].contains(&self.mode)
    }

    /// Reads the output of `ls-tree -z` or `ls-files --stage -z`.
    pub fn parse_list(output: &[u8]) -> impl Iterator<Item = Self> {
        records(output).filter_map(Self::parse)
    }

    /// Reads one record of such output.
    pub(crate) fn parse(record: &[u8]) -> Option<Self> {
        let (header, path) = split_once(record, b'\t');
        let mut words = str::from_utf8(header).ok()?.split(' ');
        let mode = u32::from_str_radix(words.next()?, 8).ok()?;
        let id = words.find_map(|word| Oid::parse(word).ok())?;
        Some(Self { mode, id, path: path_from_bytes(path) })
    }

    /// Returns the edit that removes this entry's path.
    pub(crate) fn removal(&self) -> Self {
        Self { mode: 0, ..self.clone() }
    }

    /// Formats the entry as `update-index -z --index-info` reads it.
    pub(crate) fn index_record(&self, stage: usize) -> Vec<u8> {
        let header = format!("{:o} {} {stage}\t", self.mode, self.id);
        [header.as_bytes(), self.path.as_os_str().as_bytes(), b"\0"].concat()
    }
}

impl Repo {
    /// Returns the id of the tree that has no entries.
    pub fn empty_tree(&self) -> Result<Oid> {
        Ok(from_gix_id(self.object_database().hash.empty_tree()))
    }

    /// Returns the id of an empty file.
    pub fn empty_blob(&self) -> Oid {
        from_gix_id(self.object_database().hash.empty_blob())
    }

    /// Returns a commit's tree. A tree stands for itself.
    pub fn tree_of(&self, commit: &Oid) -> Result<Oid> {
        self.peel(to_gix_id(commit), Kind::Tree).map(from_gix_id)
    }

    /// Returns the wanted ones of the files, links and submodules of a commit or a tree, in git's order.
    pub fn tree_entries(
        &self,
        commit: &Oid,
        is_wanted: impl Fn(&TreeEntry) -> bool,
    ) -> Result<Vec<TreeEntry>> {
        let mut entries = Vec::new();
        self.visit_changes(&self.empty_tree()?, commit, &mut ListingLimit::none(), |change| {
            let entry = change.new_entry();
            if entry.mode != TREE && is_wanted(&entry) {
                entries.push(entry);
            }
            ControlFlow::Continue(())
        })?;
        entries.sort_by(|one, other| one.path.as_os_str().cmp(other.path.as_os_str()));
        Ok(entries)
    }

    /// Returns the content of a file in a commit or a tree. Returns `None` if there is no such file, if it cannot be
    /// read, or if it is larger than 32 MiB.
    pub fn file_at(&self, commit: &Oid, path: &Path) -> Option<Vec<u8>> {
        self.find_file(commit, path).or_trace("cannot read a committed file")?
    }

    fn find_file(&self, commit: &Oid, path: &Path) -> Result<Option<Vec<u8>>> {
        let mut object = self.read_object(self.peel(to_gix_id(commit), Kind::Tree)?)?;
        for name in path {
            if object.kind != Kind::Tree {
                return Ok(None);
            }
            let entries = TreeRefIter::from_bytes(&object.data, self.object_database().hash);
            match entries.map_while(Result::ok).find(|entry| entry.filename == name.as_bytes()) {
                Some(entry) if !entry.mode.is_commit() => {
                    object = self.read_object(entry.oid.to_owned())?;
                }
                _ => return Ok(None),
            }
        }
        Ok(if object.kind == Kind::Blob { Some(Arc::unwrap_or_clone(object.data)) } else { None })
    }

    /// Returns a tree that has these contents in place of those of some files.
    pub fn tree_with_contents(&self, tree: &Oid, texts: &[(TreeEntry, Vec<u8>)]) -> Result<Oid> {
        let mut entries = Vec::new();
        for (entry, text) in texts {
            let id = from_gix_id(self.write_object(Kind::Blob, text)?);
            entries.push(TreeEntry { id, ..entry.clone() });
        }
        self.tree_with_entries(tree, &entries)
    }

    /// Returns a tree that has the new side of some changes.
    pub fn tree_with_changes<'a>(
        &self,
        tree: &Oid,
        changes: impl Iterator<Item = &'a Change>,
    ) -> Result<Oid> {
        let entries: Vec<_> = changes.map(Change::new_entry).collect();
        self.tree_with_entries(tree, &entries)
    }

    /// Returns a tree that has these entries in place of whatever is at their paths or in their way. An entry whose
    /// mode is 0 removes the file at its path. The objects that the entries name need not be there.
    pub fn tree_with_entries(&self, tree: &Oid, entries: &[TreeEntry]) -> Result<Oid> {
        let reader = ObjectReader::new(self);
        let root_id = self.peel(to_gix_id(tree), Kind::Tree)?;
        let root = reader.convert(reader.find_tree(&root_id, &mut Vec::new()).map(Into::into))?;

        let mut editor = Editor::new(root, &reader, root_id.kind());
        for entry in entries {
            let components = entry.path.iter().map(|name| name.as_bytes().as_bstr());
            let edited = match entry.mode {
                0 => editor.remove_if_leaf(components),
                mode => editor.upsert(components, entry_kind(mode), to_gix_id(&entry.id)),
            };
            reader.convert(edited)?;
        }
        editor.write(|tree| self.write_tree(tree)).map(from_gix_id)
    }

    fn write_tree(&self, tree: &gix_object::Tree) -> Result<ObjectId> {
        let mut data = Vec::new();
        tree.write_to(&mut data).context("cannot write a tree")?;
        self.write_object(Kind::Tree, &data)
    }

    /// Writes some of a commit's files into a folder, touching no index of the user's.
    pub fn export_files(&self, commit: &Oid, paths: &[&Path], to: &Path) -> Result<()> {
        let index = self.empty_index(self.git_dir(), Some(to))?;
        index.read_tree(commit)?;
        index.checkout_command(&[], paths).run()
    }
}

fn entry_kind(mode: u32) -> EntryKind {
    match mode {
        SYMLINK => EntryKind::Link,
        GITLINK => EntryKind::Commit,
        _ if mode & 0o100 != 0 => EntryKind::BlobExecutable,
        _ => EntryKind::Blob,
    }
}
