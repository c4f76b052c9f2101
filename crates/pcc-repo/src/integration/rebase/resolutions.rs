//! Describes which of a merge's conflicts have been resolved and by what, and which are left.

use std::collections::BTreeMap;
use std::path::Path;

use pcc_core::error::Result;
use pcc_core::{Oid, lossy_path};
use pcc_git::{Repo, TreeEntry, Unmerged};
use serde::{Deserialize, Serialize};

/// What resolved a file's conflicts. The variants are in the order in which they are tried.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Tier {
    /// One of the user's own merge drivers, such as `merge=union`.
    Driver,
    /// Rules by which the two sides' changes are independent.
    Safe,
    /// The lock file's own tool.
    Regenerated,
    /// A likely resolution, which the check has shown to work for both sides.
    Tested,
    /// The session's agent.
    Repaired,
    /// The session's agent, which did its task again.
    Redone,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ResolvedFile {
    pub path: String,
    pub tier: Tier,
}

/// The files whose conflicts were resolved in a series of merges.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Resolutions(BTreeMap<String, Tier>);

impl Resolutions {
    /// Adds a file. One that was resolved several times keeps the latest of its tiers.
    pub fn add(&mut self, path: &Path, tier: Tier) {
        let known = self.0.entry(lossy_path(path)).or_insert(tier);
        *known = tier.max(*known);
    }

    pub(super) fn add_all_of(&mut self, merge: &PartialMerge) {
        for (entry, _) in &merge.safe {
            self.add(&entry.path, Tier::Safe);
        }
        for known in &merge.known {
            self.add(&known.entry.path, known.tier);
        }
    }

    pub(super) fn has(&self, path: &Path) -> bool {
        self.0.contains_key(&lossy_path(path))
    }

    /// Returns the files' paths, in order.
    pub fn paths(&self) -> Vec<String> {
        self.0.keys().cloned().collect()
    }

    pub fn files(&self) -> Vec<ResolvedFile> {
        self.0.iter().map(|(path, tier)| ResolvedFile { path: path.clone(), tier: *tier }).collect()
    }
}

/// The resolution of a conflict that the safe rules leave. It holds for exactly these three versions of the file.
#[derive(Clone)]
pub struct KnownResolution {
    pub conflict: Unmerged,
    /// The resolved file.
    pub entry: TreeEntry,
    pub tier: Tier,
}

/// A merge of which some conflicts may be left.
pub struct PartialMerge {
    /// Git's own result, with its conflict markers.
    git_tree: Oid,
    /// The files that the safe rules have resolved, with their texts.
    pub(super) safe: Vec<(TreeEntry, Vec<u8>)>,
    /// The known resolutions that apply to this merge.
    pub known: Vec<KnownResolution>,
    /// The files whose contents still conflict, and which the user allows git-pcc to resolve.
    pub open_files: Vec<Unmerged>,
    /// Whether anything else is left, such as an edit to a deleted file.
    pub has_other_conflicts: bool,
}

impl PartialMerge {
    pub(super) fn new(git_tree: Oid, has_other_conflicts: bool) -> Self {
        Self {
            git_tree,
            safe: Vec::new(),
            known: Vec::new(),
            open_files: Vec::new(),
            has_other_conflicts,
        }
    }

    /// Writes the tree with all resolutions so far. The files that still conflict have git's markers.
    pub fn write_tree(&self, repo: &Repo) -> Result<Oid> {
        let known: Vec<_> = self.known.iter().map(|known| known.entry.clone()).collect();
        repo.tree_with_contents(&repo.tree_with_entries(&self.git_tree, &known)?, &self.safe)
    }
}
