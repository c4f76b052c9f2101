//! Takes a worktree from one snapshot to another. It touches only the files that differ between the two, and never
//! overwrites an edit that was saved after the first was taken.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use pcc_core::Oid;
use pcc_core::error::{Context, OrLog, Result};
use pcc_core::process::bounded::{self, have_same_content};
use pcc_core::process::files_open_for_writing;

use super::Snapshot;
use super::restore::set_permissions;
use super::staging::{FileVersion, Staging};
use crate::merge::LineMerger;
use crate::objects::{Change, GITLINK, TreeEntry};
use crate::repo::{Checkout, Repo, TemporaryIndex};
use crate::worktree::IndexFlags;

/// The staging folder's subfolders for the wanted versions, and for those that they replace.
const WANTED: &str = "wanted";
const EARLIER: &str = "earlier";
/// The subfolder for a second copy of the wanted versions, since an editor may have written to the first.
const MERGING: &str = "merging";
/// A file that has just been edited is only merged once it has stayed the same for this long.
const QUIET_TIME: Duration = Duration::from_millis(200);
const MERGE_ATTEMPTS: usize = 3;
/// An edited file is only merged if each of its versions has at most this many bytes.
const MAX_MERGED_BYTES: u64 = 32 << 20;

/// The edits that were saved during a restore and could not be merged with it. Paths are relative to the worktree.
#[derive(Default)]
pub struct ConcurrentEdits {
    /// These files are as their editor left them, and not as the snapshot has them. The editor may still have
    /// them open.
    pub left_alone: Vec<PathBuf>,
    /// These new files hold a version that was written at the very moment of its replacement.
    pub set_aside: Vec<PathBuf>,
}

/// One restore that is under way.
struct Replacement<'a> {
    /// The view that has the snapshots' objects.
    repo: &'a Repo,
    checkout: &'a Checkout,
    /// The snapshot of what the worktree had a moment ago.
    now: &'a Snapshot,
    wanted: &'a Snapshot,
    staging: Staging<'a>,
    /// The files on disk that are known to be as `now` has them.
    saved: HashMap<PathBuf, FileVersion>,
    /// The changes that were not made, because the file on the disk is not the one that was saved.
    blocked: Vec<&'a Change>,
    merge_lines: LineMerger,
}

/// A file that has not been hashed yet, or whose hash was not the one that it was saved with.
#[derive(Clone, Copy)]
struct UnconfirmedFile<'a> {
    version: FileVersion,
    saved_id: &'a Oid,
}

impl Repo {
    /// Gives a checkout the index and files of `wanted`. It had those of `now` a moment ago, which the caller
    /// has saved. `merge_lines` merges a file that has been edited since, and must return `None` for a conflict.
    pub fn restore_snapshot(
        &self,
        checkout: &Checkout,
        now: &Snapshot,
        wanted: &Snapshot,
        merge_lines: LineMerger,
    ) -> Result<ConcurrentEdits> {
        let store = self.snapshot_objects()?;
        let staged = store.changes(&now.index, &wanted.index)?;
        let flags = store.index_flags_after(checkout, &staged)?;
        let changes = store.changes_on_disk(checkout, now, wanted, &flags)?;
        if changes.is_empty() {
            self.apply_to_index(checkout, &staged, &flags)?;
            return Ok(ConcurrentEdits::default());
        }

        let mut replacement = Replacement {
            repo: &store,
            checkout,
            now,
            wanted,
            staging: Staging::create(&checkout.path)?,
            saved: HashMap::new(),
            blocked: Vec::new(),
            merge_lines,
        };
        let result = replacement.run(&changes, &staged, &flags);
        let left_alone = replacement.blocked.iter().map(|change| change.path.clone()).collect();
        let set_aside = replacement.staging.finish();
        result?;
        Ok(ConcurrentEdits { left_alone, set_aside: set_aside? })
    }

    /// Lists the files whose bytes on disk may have to change.
    fn changes_on_disk(
        &self,
        checkout: &Checkout,
        now: &Snapshot,
        wanted: &Snapshot,
        flags: &IndexFlags,
    ) -> Result<Vec<Change>> {
        let mut changes = self.changes(&now.files, &wanted.files)?;

        // One blob stands for other bytes on disk if it is converted in one snapshot and verbatim in the other.
        let verbatim = self.verbatim_files(wanted)?;
        let mut same_blob = &self.verbatim_files(now)? ^ &verbatim;
        for change in &changes {
            same_blob.remove(&change.path);
        }
        if !same_blob.is_empty() {
            let entries =
                self.tree_entries(&wanted.files, |entry| same_blob.contains(&entry.path))?;
            changes.extend(entries.into_iter().map(|TreeEntry { mode, id, path }| Change {
                path,
                old_mode: mode,
                new_mode: mode,
                old_id: id.clone(),
                new_id: id,
            }));
        }

        let unsaved: HashSet<&Path> = wanted.skipped.iter().map(|path| &**path).collect();
        changes.retain(|Change { path, .. }| {
            let is_outside_the_sparse_checkout = flags.skip_worktree.contains(path)
                && !verbatim.contains(path)
                && FileVersion::of(&checkout.path, path).is_none();
            !unsaved.contains(&**path) && !is_outside_the_sparse_checkout
        });
        Ok(changes)
    }
}

impl<'a> Replacement<'a> {
    /// Makes the `changes` to the files, and the `staged` changes to the index.
    fn run(&mut self, changes: &'a [Change], staged: &[Change], flags: &IndexFlags) -> Result<()> {
        let (deletions, writes): (Vec<&Change>, Vec<&Change>) =
            changes.iter().partition(|change| change.is_deletion());
        // These steps can fail, as on a full disk, so they come before any file is touched.
        self.write_to_staging(self.wanted, WANTED, &writes)?;
        self.find_saved_files(changes, flags)?;
        // If such a file were replaced, whatever its program writes next would be lost.
        let open = files_open_for_writing(&self.checkout.path);
        self.saved.retain(|path, _| !open.contains(path));

        let untracked = self.untracked_files_not_in_the_way(&writes)?;
        let (untracked_deletions, deletions): (Vec<&Change>, Vec<&Change>) =
            deletions.into_iter().partition(|change| untracked.contains(&change.path));
        let is_attributes = |change: &Change| change.path.ends_with(".gitattributes");
        let (attributes, others): (Vec<&Change>, Vec<&Change>) =
            writes.into_iter().partition(|change| is_attributes(change));

        self.apply(&deletions)?;
        self.apply(&attributes)?;
        if changes.iter().any(is_attributes) {
            // Git converts a file by the attributes that are on disk.
            self.write_to_staging(self.wanted, WANTED, &others)?;
        }
        self.apply(&others)?;
        self.repo.without_view().apply_to_index(self.checkout, staged, flags)?;
        self.delete_unless_ignored(untracked_deletions)?;
        self.merge_concurrent_edits()
    }

    /// Writes a snapshot's versions of some files to a subfolder of the staging folder.
    fn write_to_staging(
        &self,
        snapshot: &Snapshot,
        subfolder: &str,
        changes: &[&Change],
    ) -> Result<()> {
        let files = changes.iter().filter(|change| change.new_mode != GITLINK);
        let paths: HashSet<&Path> = files.map(|change| &*change.path).collect();
        let prefix = format!("{}/{subfolder}/", self.staging.name);
        self.repo.write_with_prefix(self.checkout, snapshot, &paths, &prefix)?;
        for (path, mode) in snapshot.private.iter().filter(|(path, _)| paths.contains(&**path)) {
            let file = self.staging.file(subfolder, path);
            if !file.is_symlink() {
                set_permissions(&file, *mode)?;
            }
        }
        Ok(())
    }

    /// Finds the files that are still as `now` has them. The version of each file is noted before it is hashed, so
    /// that any later edit shows as another version.
    fn find_saved_files(&mut self, changes: &[Change], flags: &IndexFlags) -> Result<()> {
        let repo = self.repo;
        let checkout = self.checkout;
        let mut unconfirmed = HashMap::new();
        for change in changes.iter().filter(|change| !change.is_addition()) {
            if let Some(version) = FileVersion::of(&checkout.path, &change.path) {
                unconfirmed
                    .insert(&*change.path, UnconfirmedFile { version, saved_id: &change.old_id });
            }
        }

        // A snapshot has either a file's exact bytes, or what git's filters make of them.
        let paths: Vec<_> = unconfirmed.keys().copied().collect();
        let verbatim = hash_files(&repo.verbatim_index(&checkout.path)?, &paths)?;
        self.confirm(&mut unconfirmed, verbatim);

        // Git would not look at a file that the index tells it to overlook.
        let paths: Vec<_> =
            unconfirmed.keys().copied().filter(|path| !flags.hides_edits_to(path)).collect();
        if !paths.is_empty() {
            let mut converted = hash_files(&repo.copy_of_index(checkout)?, &paths)?;
            let asked: HashSet<&Path> = paths.into_iter().collect();
            converted.retain(|entry| asked.contains(&*entry.path));
            self.confirm(&mut unconfirmed, converted);
        }
        Ok(())
    }

    /// Moves the files that have the hash with which they were saved from `unconfirmed` to the saved ones.
    fn confirm(
        &mut self,
        unconfirmed: &mut HashMap<&Path, UnconfirmedFile>,
        hashed: Vec<TreeEntry>,
    ) {
        for TreeEntry { path, id, .. } in hashed {
            if let Some(UnconfirmedFile { version, saved_id }) = unconfirmed.get(&*path).copied()
                && *saved_id == id
            {
                unconfirmed.remove(&*path);
                self.saved.insert(path, version);
            }
        }
    }

    /// Finds the untracked files of `now` that are in the way of none of these new ones.
    fn untracked_files_not_in_the_way(&self, writes: &[&Change]) -> Result<HashSet<PathBuf>> {
        let written: HashSet<&Path> = writes.iter().map(|change| &*change.path).collect();
        let folders: HashSet<&Path> = written.iter().flat_map(|path| path.ancestors()).collect();
        let is_in_the_way = |path: &Path| {
            folders.contains(path) || path.ancestors().any(|ancestor| written.contains(ancestor))
        };
        let unstaged = self.repo.changes(&self.now.index, &self.now.files)?.into_iter();
        let untracked = unstaged.filter(Change::is_addition).map(|change| change.path);
        Ok(untracked.filter(|path| !is_in_the_way(path)).collect())
    }

    /// Deletes untracked files. The wanted snapshot says nothing about a file that its rules ignore, or whose folder
    /// it left out, so those stay.
    fn delete_unless_ignored(&mut self, mut deletions: Vec<&'a Change>) -> Result<()> {
        if deletions.is_empty() {
            return Ok(());
        }
        let status = self.repo.full_status(&self.checkout.path)?;
        let skipped = self.wanted.skipped.iter().map(|path| &**path);
        let spared: HashSet<&Path> =
            status.ignored.iter().map(PathBuf::as_path).chain(skipped).collect();
        deletions
            .retain(|change| !change.path.ancestors().any(|ancestor| spared.contains(ancestor)));
        self.apply(&deletions)
    }

    /// Makes each change, or notes it as blocked.
    fn apply(&mut self, changes: &[&'a Change]) -> Result<()> {
        for change in changes {
            if !self.apply_one(change)? {
                self.blocked.push(change);
            }
        }
        Ok(())
    }

    /// Returns false, having changed nothing, if the file is not the one that was saved.
    fn apply_one(&mut self, Change { path, old_mode, new_mode, .. }: &Change) -> Result<bool> {
        let saved = self.saved.get(path).copied();
        let target = self.checkout.path.join(path);
        match *new_mode {
            0 => self.staging.remove(path, saved),
            // A submodule's own checkout stays where it is.
            GITLINK if *old_mode == GITLINK => Ok(true),
            GITLINK => {
                let has_room =
                    self.staging.remove(path, saved)? && self.staging.make_parents(path)?;
                if has_room {
                    fs::create_dir_all(&target).on_path("create", &target)?;
                }
                Ok(has_room)
            }
            _ => {
                let prepared = self.staging.file(WANTED, path);
                let is_there = FileVersion::of(&self.checkout.path, path).is_some();
                if is_there && are_identical(&prepared, &target) {
                    return Ok(true);
                }
                self.staging.install(path, &prepared, if is_there { saved } else { None })
            }
        }
    }

    /// Carries each edit that blocked a change over to the wanted version, if git can merge the two by lines.
    fn merge_concurrent_edits(&mut self) -> Result<()> {
        let is_mergeable = |change: &&Change| {
            change.is_regular_file_change() && !change.is_addition() && !change.is_deletion()
        };
        let mut pending: Vec<_> = self.blocked.iter().copied().filter(is_mergeable).collect();
        if pending.is_empty() {
            return Ok(());
        }
        self.write_to_staging(self.now, EARLIER, &pending)?;
        self.write_to_staging(self.wanted, MERGING, &pending)?;

        for _ in 0..MERGE_ATTEMPTS {
            let root = &self.checkout.path;
            let versions: Vec<_> =
                pending.iter().map(|change| FileVersion::of(root, &change.path)).collect();
            std::thread::sleep(QUIET_TIME);
            let open = files_open_for_writing(root);

            let mut busy = Vec::new();
            for (change, version) in pending.into_iter().zip(versions) {
                let is_quiet = version.is_some() && FileVersion::of(root, &change.path) == version;
                if !is_quiet || open.contains(&change.path) {
                    busy.push(change);
                } else if let Some(merged) = self.merge(&change.path)?
                    && self.staging.install(&change.path, &merged, version)?
                {
                    self.blocked.retain(|other| other.path != change.path);
                }
            }
            if busy.is_empty() {
                break;
            }
            pending = busy;
        }
        Ok(())
    }

    /// Merges an edited file with its wanted version into a file in the staging folder. Returns `None` if there is a
    /// conflict, or if the file is not text or is too large.
    fn merge(&self, path: &Path) -> Result<Option<PathBuf>> {
        let edited = self.checkout.path.join(path);
        let earlier = self.staging.file(EARLIER, path);
        let wanted = self.staging.file(MERGING, path);
        let Some(found) = fs::symlink_metadata(&edited).ok().filter(|found| found.is_file()) else {
            return Ok(None);
        };
        let read = |file: &Path| {
            bounded::read_file(file, MAX_MERGED_BYTES).or_trace("cannot read a file to merge it")
        };
        let [Some(base), Some(ours), Some(theirs)] = [read(&earlier), read(&edited), read(&wanted)]
        else {
            return Ok(None);
        };
        let Some(text) = (self.merge_lines)([&base, &ours, &theirs]) else { return Ok(None) };
        let merged = self.staging.spare_file();
        fs::write(&merged, text).on_path("write", &merged)?;
        fs::set_permissions(&merged, found.permissions()).on_path("write", &merged)?;
        Ok(Some(merged))
    }
}

/// Returns the entries of a temporary index after these files have been hashed into it. No object is written.
fn hash_files(index: &TemporaryIndex, paths: &[&Path]) -> Result<Vec<TreeEntry>> {
    if paths.is_empty() {
        return Ok(Vec::new());
    }
    let hash = || index.update(&["--add", "--remove", "--replace", "--info-only"], paths);
    // Git fails if a file shrinks while it reads it.
    hash().or_else(|_| hash()).or_else(|_| hash())?;
    Ok(TreeEntry::parse_list(&index.git(&["ls-files", "--stage", "-z"]).bytes()?).collect())
}

/// Whether two files or links have the same content, and are both executable or both not.
fn are_identical(one: &Path, other: &Path) -> bool {
    let Ok(first) = fs::symlink_metadata(one) else { return false };
    let Ok(second) = fs::symlink_metadata(other) else { return false };
    let is_executable = |file: &fs::Metadata| file.permissions().mode() & 0o100 != 0;
    first.file_type() == second.file_type()
        && first.len() == second.len()
        && is_executable(&first) == is_executable(&second)
        && have_same_content(one, other).unwrap_or(false)
}
