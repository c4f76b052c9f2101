//! Merges on a chosen base, and makes commits that serve as a base where no commit of the history has the right files.

use std::fs;

use pcc_core::Oid;
use pcc_core::error::{Context, Result};

use super::TreeMerge;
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

    /// Creates a merge commit of two commits, in which `ours` wins wherever they conflict.
    pub fn merge_preferring_ours(&self, ours: &Oid, theirs: &Oid) -> Result<Oid> {
        let merge = self.merge_with_home_attributes(ours, theirs)?;
        let mut resolutions = Vec::new();
        for file in &merge.unmerged {
            resolutions.push(match &file.stages {
                [base, Some(ours), Some(theirs)] if ours.is_file() && theirs.is_file() => {
                    self.merge_lines_preferring_ours(base.as_ref(), ours, theirs)?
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

    fn merge_lines_preferring_ours(
        &self,
        base: Option<&TreeEntry>,
        ours: &TreeEntry,
        theirs: &TreeEntry,
    ) -> Result<TreeEntry> {
        let dir = tempfile::tempdir().in_tmpdir()?;
        let mut merge_file = self.git(&["merge-file", "--stdout", "--ours"]);
        for (name, entry) in [("ours", Some(ours)), ("base", base), ("theirs", Some(theirs))] {
            let file = dir.path().join(name);
            let content = self.read_blobs(entry.map(|entry| &entry.id))?.concat();
            fs::write(&file, content).on_path("write", &file)?;
            merge_file = merge_file.arg(file);
        }

        let output = merge_file.output()?;
        // Git refuses to merge binary files by lines.
        if !output.success() {
            return Ok(ours.clone());
        }
        Ok(TreeEntry { id: self.write_blob(output.stdout)?, ..ours.clone() })
    }
}
