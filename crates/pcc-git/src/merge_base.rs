//! Makes the commits that stand for a merge's base, where no commit of the history has the right files.

use std::fs;

use pcc_core::Oid;
use pcc_core::error::{Context, Result};

use crate::unmerged::index_record;
use crate::{Repo, TreeEntry};

impl Repo {
    /// Whether this clone lacks the parents of some commits, so that related commits may have no merge base.
    pub fn is_shallow(&self) -> bool {
        self.common_dir.join("shallow").exists()
    }

    /// A commit with the files of `content`, a commit or a tree, whose only parent is `parent`.
    /// Git 2.39 cannot be told a merge's base, so both sides are given that base as their parent.
    pub fn commit_on_base(&self, content: &Oid, parent: &Oid) -> Result<Oid> {
        self.commit_tree(&self.tree_of(content)?, &[parent], "git-pcc: stand-in\n")
    }

    /// The tree of `ours` with the changes from `base` to `theirs`, or `None` if they conflict.
    pub fn merge_on(&self, base: &Oid, ours: &Oid, theirs: &Oid) -> Result<Option<Oid>> {
        let ours = self.commit_on_base(ours, base)?;
        let theirs = self.commit_on_base(theirs, base)?;
        let merge =
            self.merge_trees(self.home_checkout().as_deref(), &[(&ours, &theirs)])?.remove(0);
        Ok(merge.is_clean.then_some(merge.tree))
    }

    /// A merge commit of the two, in which `ours` wins wherever they conflict.
    pub fn merge_preferring(&self, ours: &Oid, theirs: &Oid) -> Result<Oid> {
        let merge = self.merge_trees(self.home_checkout().as_deref(), &[(ours, theirs)])?.remove(0);
        let index = self.raw(&self.common_dir)?;
        index.git(&["read-tree", merge.tree.as_str()]).run()?;
        let mut records = Vec::new();
        for file in &merge.unmerged {
            let entry = match &file.stages {
                [base, Some(ours), Some(theirs)] if ours.is_file() && theirs.is_file() => {
                    self.lines_preferring(base.as_ref(), ours, theirs)?
                }
                [_, Some(ours), _] => ours.clone(),
                // Mode 0 takes the path out of the index.
                [Some(other), ..] | [.., Some(other)] => TreeEntry { mode: 0, ..other.clone() },
                [None, None, None] => continue,
            };
            records.extend(index_record(&entry, 0, &file.path));
        }
        index.git(&["update-index", "-z", "--index-info"]).input(records).run()?;
        let tree = index.git(&["write-tree", "--missing-ok"]).id()?;
        self.commit_tree(&tree, &[ours, theirs], "git-pcc: merge base\n")
    }

    fn lines_preferring(
        &self,
        base: Option<&TreeEntry>,
        ours: &TreeEntry,
        theirs: &TreeEntry,
    ) -> Result<TreeEntry> {
        let dir = tempfile::tempdir().in_tmpdir()?;
        let mut merge = self.git(&["merge-file", "--stdout", "--ours"]);
        for (name, entry) in [("ours", Some(ours)), ("base", base), ("theirs", Some(theirs))] {
            let file = dir.path().join(name);
            fs::write(&file, self.blobs(entry.map(|it| &it.id))?.concat())
                .on_path("write", &file)?;
            merge = merge.arg(file);
        }
        let output = merge.process.output()?;
        // Git refuses to merge binary files by lines.
        if !output.success() {
            return Ok(ours.clone());
        }
        let id = self.git(&["hash-object", "-w", "--stdin"]).input(output.stdout).id()?;
        Ok(TreeEntry { id, ..ours.clone() })
    }
}
