//! Saves what a snapshot lacks of a stopped merge or rebase, and puts it back: the unmerged versions of each
//! path, and the files and refs by which git knows how to go on.

use std::fs;
use std::path::{Path, PathBuf};

use pcc_core::Oid;
use pcc_core::error::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::unmerged::index_record;
use crate::{Checkout, REF_FORMAT, Repo, TreeEntry, lines, parse_refs, path_list};

const FILES: [&str; 9] = [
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
const REFS: [&str; 6] =
    ["CHERRY_PICK_HEAD", "REVERT_HEAD", "REBASE_HEAD", "MERGE_AUTOSTASH", "ORIG_HEAD", MERGED_TREE];
/// The one of those that names no commit.
const MERGED_TREE: &str = "AUTO_MERGE";
/// Has three lines for each ref: its name, its commit before the rebase, and its commit afterwards.
const UPDATE_REFS: &str = "rebase-merge/update-refs";
/// The folders of the saved tree that hold the base, ours and theirs.
const STAGES: [&str; 3] = ["1", "2", "3"];

/// Stored in the operation log, so fields are only ever added.
#[derive(Clone, Serialize, Deserialize)]
pub struct SequencerState {
    /// Its tree has the files, and a folder for each stage. Its parents are the commits that those name.
    pub commit: Oid,
    refs: Vec<(String, Oid)>,
}

impl Repo {
    pub fn save_sequencer_state(&self, checkout: &Checkout) -> Result<SequencerState> {
        let store = self.snapshot_objects()?;
        let raw = store.raw(&checkout.git_dir)?;
        let found = FILES
            .iter()
            .flat_map(|name| walkdir::WalkDir::new(checkout.git_dir.join(name)))
            .flatten();
        let files: Vec<PathBuf> = found
            .filter(|entry| entry.file_type().is_file())
            .filter_map(|entry| Some(entry.path().strip_prefix(&checkout.git_dir).ok()?.to_owned()))
            .collect();
        raw.git(&["update-index", "--add", "-z", "--stdin"]).input(path_list(&files)).run()?;
        let mut records = Vec::new();
        for file in self.unmerged(checkout)? {
            let present = STAGES
                .iter()
                .zip(&file.stages)
                .filter_map(|(folder, entry)| Some((folder, entry.as_ref()?)));
            records.extend(present.flat_map(|(folder, entry)| {
                index_record(entry, 0, &Path::new(folder).join(&file.path))
            }));
        }
        raw.git(&["update-index", "-z", "--index-info"]).input(records).run()?;
        let tree = raw.git(&["write-tree", "--missing-ok"]).id()?;
        let refs = self.pause_refs(checkout)?;
        let named = self.stray_commits(checkout)?;
        let as_a_commit = |(name, id): &(String, Oid)| {
            if name == MERGED_TREE {
                store.commit_tree(id, &[], "git-pcc: as git merged it\n")
            } else {
                Ok(id.clone())
            }
        };
        let held: Vec<Oid> = refs.iter().map(as_a_commit).collect::<Result<_>>()?;
        let mut parents: Vec<_> = held.iter().chain(&named).collect();
        parents.sort();
        parents.dedup();
        Ok(SequencerState {
            commit: store.commit_tree(&tree, &parents, "git-pcc: unfinished operation\n")?,
            refs,
        })
    }

    fn pause_refs(&self, checkout: &Checkout) -> Result<Vec<(String, Oid)>> {
        let mut refs = parse_refs(
            &self.git_of(checkout, &["for-each-ref", REF_FORMAT, "refs/rewritten"]).run()?,
        )?;
        refs.extend(REFS.iter().filter_map(|name| {
            Some(((*name).to_owned(), self.named_in(checkout, &format!("{name}^{{object}}"))?))
        }));
        Ok(refs)
    }

    /// Replaces whatever is under way. The snapshot's index and files are back already, and its commits are published.
    pub fn restore_sequencer_state(
        &self,
        checkout: &Checkout,
        pause: &SequencerState,
    ) -> Result<()> {
        let stale = self
            .pause_refs(checkout)?
            .into_iter()
            .filter(|(name, _)| pause.refs.iter().all(|(kept, _)| kept != name));
        let commands = stale
            .map(|(name, _)| format!("delete {name}"))
            .chain(pause.refs.iter().map(|(name, id)| format!("update {name} {id}")));
        self.git_of(checkout, &["update-ref", "--no-deref", "--stdin"])
            .input(lines(commands))
            .run()?;
        for path in
            FILES.map(|name| checkout.git_dir.join(name)).iter().filter(|path| path.exists())
        {
            if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }
                .on_path("remove", path)?;
        }
        let files = self.tree_entries(&pause.commit, |entry| {
            FILES.iter().any(|name| entry.path.starts_with(name))
        })?;
        self.write_raw(
            &checkout.git_dir,
            &pause.commit,
            &files.iter().map(|entry| &*entry.path).collect::<Vec<_>>(),
        )?;
        self.restore_stages(checkout, pause, |_| true)
    }

    /// The other branches that a saved `git rebase --update-refs` moves when it ends, and where it expects them to be.
    pub fn branches_to_update(&self, pause: &SequencerState) -> Vec<(String, Oid)> {
        let list = self.file_at(&pause.commit, Path::new(UPDATE_REFS)).unwrap_or_default();
        let list = String::from_utf8_lossy(&list);
        let lines: Vec<_> = list.lines().collect();
        let branch = |[reference, before, _after]: &[&str; 3]| {
            let before = Oid::parse(before).ok().filter(|id| !id.is_null())?;
            Some((reference.strip_prefix("refs/heads/")?.to_owned(), before))
        };
        lines.as_chunks().0.iter().filter_map(branch).collect()
    }

    /// Makes the wanted paths unmerged again, if they were. Touches no file.
    pub fn restore_stages(
        &self,
        checkout: &Checkout,
        pause: &SequencerState,
        is_wanted: impl Fn(&Path) -> bool,
    ) -> Result<()> {
        let mut removals = Vec::new();
        let mut additions = Vec::new();
        for entry in self.tree_entries(&pause.commit, |_| true)? {
            let place = STAGES
                .iter()
                .zip(1..)
                .find_map(|(folder, stage)| Some((stage, entry.path.strip_prefix(folder).ok()?)));
            if let Some((stage, path)) = place.filter(|(_, path)| is_wanted(path)) {
                removals.extend(index_record(&TreeEntry { mode: 0, ..entry.clone() }, 0, path));
                additions.extend(index_record(&entry, stage, path));
            }
        }
        self.git_of(checkout, &["update-index", "-z", "--index-info"])
            .input([removals, additions].concat())
            .run()
            .map(drop)
    }
}
