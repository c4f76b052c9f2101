//! Merges on a chosen base, and makes commits that serve as a base where no commit of the history has the right files.

use pcc_core::Oid;
use pcc_core::error::Result;

use super::{LineMerger, TreeMerge};
use crate::objects::TreeEntry;
use crate::repo::Repo;

impl Repo {
    /// Creates a commit with the files of `content`, a commit or a tree, whose only parent is `parent`. Git 2.39
    /// cannot be told a merge's base, so both sides are given that base as their parent.
    pub fn commit_with_parent(&self, content: &Oid, parent: &Oid) -> Result<Oid> {
        self.commit_as_git_pcc(&self.tree_of(content)?, &[parent], "git-pcc: stand-in\n")
    }

    /// Returns the tree of `ours` with the changes from `base` to `theirs`, or `None` if they conflict.
    pub fn merge_with_base(&self, base: &Oid, ours: &Oid, theirs: &Oid) -> Result<Option<Oid>> {
        let ours = self.commit_with_parent(ours, base)?;
        let theirs = self.commit_with_parent(theirs, base)?;
        let merge = self.merge_with_home_attributes(&ours, &theirs)?;
        Ok(if merge.is_clean { Some(merge.tree) } else { None })
    }

    /// Creates a merge commit of two commits, in which `ours` wins wherever they conflict. `merge_lines` is given
    /// the files whose lines conflict, and must take our side of each conflict.
    pub fn merge_preferring_ours(
        &self,
        ours: &Oid,
        theirs: &Oid,
        merge_lines: LineMerger,
    ) -> Result<Oid> {
        let merge = self.merge_with_home_attributes(ours, theirs)?;
        let mut resolutions = Vec::new();
        for file in &merge.unmerged {
            resolutions.push(match &file.stages {
                [base, Some(ours), Some(theirs)] if ours.is_file() && theirs.is_file() => {
                    self.merge_file_or_keep_ours(base.as_ref(), ours, theirs, merge_lines)?
                }
                [_, Some(ours), _] => ours.clone(),
                [Some(other), ..] | [.., Some(other)] => other.removal(),
                [None, None, None] => continue,
            });
        }
        let tree = self.tree_with_entries(&merge.tree, &resolutions)?;
        self.commit_as_git_pcc(&tree, &[ours, theirs], "git-pcc: merge base\n")
    }

    fn merge_with_home_attributes(&self, ours: &Oid, theirs: &Oid) -> Result<TreeMerge> {
        Ok(self.merge_trees(self.home_checkout().as_deref(), &[(ours, theirs)])?.remove(0))
    }

    /// Merges a file by lines. Our version is kept if that is impossible, as it is for a binary file.
    fn merge_file_or_keep_ours(
        &self,
        base: Option<&TreeEntry>,
        ours: &TreeEntry,
        theirs: &TreeEntry,
        merge_lines: LineMerger,
    ) -> Result<TreeEntry> {
        let read = |entry: Option<&TreeEntry>| -> Result<Vec<u8>> {
            Ok(self.read_blobs(entry.map(|entry| &entry.id))?.concat())
        };
        match merge_lines([&read(base)?, &read(Some(ours))?, &read(Some(theirs))?]) {
            Some(text) => Ok(TreeEntry { id: self.write_blob(text)?, ..ours.clone() }),
            None => Ok(ours.clone()),
        }
    }
}
