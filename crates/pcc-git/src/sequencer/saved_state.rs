//! Saves what a snapshot lacks of a stopped merge or rebase, and puts it back: the unmerged versions of each path, and
//! the files and refs by which git knows how to go on.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use pcc_core::error::{Context, Result};
use pcc_core::{BranchName, Oid, RefName};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use crate::command::lines;
use crate::objects::TreeEntry;
use crate::refs::{REF_FORMAT, parse_refs};
use crate::repo::{Checkout, Repo};

/// The files and folders in a git directory that hold the state of a stopped operation.
const STATE_FILES: [&str; 9] = [
    "rebase-merge",
    "rebase-apply",
    "sequencer",
    "MERGE_HEAD",
    "MERGE_MSG",
    "MERGE_MODE",
    "MERGE_RR",
    "MERGE_AUTOSTASH",
    "SQUASH_MSG",
];
/// The refs that hold the rest of that state.
const STATE_REFS: [&str; 6] =
    ["CHERRY_PICK_HEAD", "REVERT_HEAD", "REBASE_HEAD", "MERGE_AUTOSTASH", "ORIG_HEAD", AUTO_MERGE];
/// The one of those refs that names a tree and not a commit.
const AUTO_MERGE: &str = "AUTO_MERGE";
/// This file has three lines for each ref: its name, its commit before the rebase, and its commit afterwards.
const UPDATE_REFS_FILE: &str = "rebase-merge/update-refs";
/// The folders of the saved tree that hold the base, our version and their version of each conflict.
const STAGE_FOLDERS: [&str; 3] = ["1", "2", "3"];

/// The saved state of a stopped operation. It is stored in the operation log, so fields are only ever added.
#[derive(Clone, Serialize, Deserialize)]
pub struct SequencerState {
    /// A commit whose tree has the state files and a folder for each stage. Its parents are the commits that
    /// those name.
    pub commit: Oid,
    refs: Vec<(String, Oid)>,
}

impl Repo {
    /// Saves the state of the operation that has stopped in a checkout, as objects of the snapshot store.
    pub fn save_sequencer_state(&self, checkout: &Checkout) -> Result<SequencerState> {
        let store = self.snapshot_objects()?;
        let index = store.verbatim_index(&checkout.git_dir)?;
        index.add_files(&state_files(&checkout.git_dir))?;
        let mut versions = Vec::new();
        for file in self.unmerged(checkout)? {
            for (folder, version) in STAGE_FOLDERS.iter().zip(file.stages) {
                if let Some(version) = version {
                    versions
                        .push(TreeEntry { path: Path::new(folder).join(&file.path), ..version });
                }
            }
        }
        let tree = store.tree_with_entries(&index.write_tree()?, &versions)?;

        let refs = self.state_refs(checkout)?;
        let mut parents: BTreeSet<Oid> = self.commits_on_no_branch(checkout)?.into_iter().collect();
        for (name, id) in &refs {
            if name == AUTO_MERGE {
                parents.insert(store.commit_as_git_pcc(id, &[], "git-pcc: as git merged it\n")?);
            } else {
                parents.insert(id.clone());
            }
        }
        let parents: Vec<&Oid> = parents.iter().collect();
        let commit = store.commit_as_git_pcc(&tree, &parents, "git-pcc: unfinished operation\n")?;
        Ok(SequencerState { commit, refs })
    }

    fn state_refs(&self, checkout: &Checkout) -> Result<Vec<(String, Oid)>> {
        let list = self.git_in_checkout(checkout, &["for-each-ref", REF_FORMAT, "refs/rewritten"]);
        let mut refs = parse_refs(&list.bytes()?)?;
        for name in STATE_REFS {
            // The suffix makes git check that the object still exists.
            if let Some(id) = self.resolve_in_checkout(checkout, &format!("{name}^{{object}}")) {
                refs.push((name.to_owned(), id));
            }
        }
        Ok(refs)
    }

    /// Puts a saved state in place of whatever operation is under way. The snapshot's index and files are back
    /// already, and its commits have been copied into the repository.
    pub fn restore_sequencer_state(
        &self,
        checkout: &Checkout,
        saved: &SequencerState,
    ) -> Result<()> {
        let mut commands = Vec::new();
        for (name, _) in self.state_refs(checkout)? {
            if saved.refs.iter().all(|(saved_name, _)| *saved_name != name) {
                commands.push(format!("delete {name}"));
            }
        }
        commands.extend(saved.refs.iter().map(|(name, id)| format!("update {name} {id}")));
        let update_ref = self.git_in_checkout(checkout, &["update-ref", "--no-deref", "--stdin"]);
        update_ref.input(lines(commands)).run()?;

        for path in STATE_FILES.map(|name| checkout.git_dir.join(name)) {
            if path.is_dir() {
                fs::remove_dir_all(&path).on_path("remove", &path)?;
            } else if path.exists() {
                fs::remove_file(&path).on_path("remove", &path)?;
            }
        }
        let is_state_file =
            |entry: &TreeEntry| STATE_FILES.iter().any(|name| entry.path.starts_with(name));
        let files = self.tree_entries(&saved.commit, is_state_file)?;
        let paths: Vec<&Path> = files.iter().map(|entry| &*entry.path).collect();
        self.write_verbatim(&checkout.git_dir, &saved.commit, &paths, &[])?;

        self.restore_stages(checkout, saved, |_| true)
    }

    /// Returns the other branches that a saved `git rebase --update-refs` moves when it ends, each with the commit at
    /// which it expects that branch to be.
    pub fn branches_to_update(&self, saved: &SequencerState) -> Vec<(BranchName, Oid)> {
        let list = self.file_at(&saved.commit, Path::new(UPDATE_REFS_FILE)).unwrap_or_default();
        let list = String::from_utf8_lossy(&list);
        let lines: Vec<&str> = list.lines().collect();

        let mut branches = Vec::new();
        for [reference, before, _after] in lines.as_chunks().0 {
            if let Some(branch) = RefName::from_full(*reference).local_branch()
                && let Ok(before) = Oid::parse(before)
                && !before.is_null()
            {
                branches.push((branch, before));
            }
        }
        branches
    }

    /// Gives the wanted paths their conflicts again, if they had any in a saved state. This touches no file.
    pub fn restore_stages(
        &self,
        checkout: &Checkout,
        saved: &SequencerState,
        is_wanted: impl Fn(&Path) -> bool,
    ) -> Result<()> {
        let mut removals = Vec::new();
        let mut additions = Vec::new();
        for entry in self.tree_entries(&saved.commit, |_| true)? {
            for (stage, folder) in (1..).zip(STAGE_FOLDERS) {
                if let Ok(path) = entry.path.strip_prefix(folder)
                    && is_wanted(path)
                {
                    let version = TreeEntry { path: path.to_owned(), ..entry.clone() };
                    removals.extend(version.removal().index_record(0));
                    additions.extend(version.index_record(stage));
                }
            }
        }
        self.update_index_records(checkout, [removals, additions].concat())
    }
}

/// Returns the state files that a git directory has, by their paths in it.
fn state_files(git_dir: &Path) -> Vec<PathBuf> {
    let entries = STATE_FILES.iter().flat_map(|name| WalkDir::new(git_dir.join(name))).flatten();
    let files = entries.filter(|entry| entry.file_type().is_file());
    files.filter_map(|entry| Some(entry.path().strip_prefix(git_dir).ok()?.to_owned())).collect()
}
