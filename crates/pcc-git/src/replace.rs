//! Takes a worktree from one snapshot to another. It touches only the files that differ between the two, and never
//! overwrites an edit that was saved after the first was taken.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use pcc_core::Oid;
use pcc_core::error::{Context, Result};
use pcc_core::process::bounded::have_same_content;
use pcc_core::process::files_open_for_writing;

use crate::restore::IndexFlags;
use crate::staging::{FileVersion, Staging};
use crate::{Change, Checkout, GITLINK, Git, LineMerge, Repo, Snapshot, TreeEntry, path_list};

/// The staging folder's subfolders for the wanted versions, and for those that they replace.
const WANTED: &str = "wanted";
const EARLIER: &str = "earlier";
/// The subfolder for a second copy of the wanted versions, since an editor may have written to the first.
const MERGING: &str = "merging";
/// A file that has just been edited is only merged once it has stayed the same for this long.
const QUIET_TIME: Duration = Duration::from_millis(200);
const MERGE_ATTEMPTS: usize = 3;

/// The edits that were saved during a restore and could not be merged with it. Paths are relative to the worktree.
#[derive(Default)]
pub struct ConcurrentEdits {
    /// These files are as their editor left them, and not as the snapshot has them. It may still have them open.
    pub left_alone: Vec<PathBuf>,
    /// These new files hold a version that was written at the very moment of its replacement.
    pub set_aside: Vec<PathBuf>,
}

struct Replacement<'a> {
    /// The view that has the snapshots' objects.
    repo: &'a Repo,
    checkout: &'a Checkout,
    now: &'a Snapshot,
    wanted: &'a Snapshot,
    staging: Staging<'a>,
    /// The files on disk that are known to be as `now` has them.
    saved: HashMap<PathBuf, FileVersion>,
    /// The changes that were not made, because the file on disk is another.
    blocked: Vec<&'a Change>,
}

impl Repo {
    /// Gives a checkout the index and files of `wanted`. It had those of `now` a moment ago, which the caller has saved.
    pub fn restore(
        &self,
        checkout: &Checkout,
        now: &Snapshot,
        wanted: &Snapshot,
    ) -> Result<ConcurrentEdits> {
        let store = self.snapshot_objects()?;
        let staged = store.changes(&now.index, &wanted.index)?;
        let flags = store.index_flags(checkout, &staged)?;
        let changes = store.changes_on_disk(checkout, now, wanted, &flags)?;
        if changes.is_empty() {
            self.update_index(checkout, &staged, &flags)?;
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
            let entries = self.tree_entries(&wanted.files, |it| same_blob.contains(&it.path))?;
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
    fn run(&mut self, changes: &'a [Change], staged: &[Change], flags: &IndexFlags) -> Result<()> {
        let (deletions, writes): (Vec<&Change>, Vec<&Change>) =
            changes.iter().partition(|change| change.new_mode == 0);
        // These steps can fail, as on a full disk, so they come before any file is touched.
        self.prepare(self.wanted, WANTED, &writes)?;
        self.find_saved_files(changes, flags)?;
        // If such a file were replaced, whatever its program writes next would be lost.
        let open = files_open_for_writing(&self.checkout.path);
        self.saved.retain(|path, _| !open.contains(path));

        let untracked = self.untracked_and_out_of_the_way(&writes)?;
        let (optional, deletions): (Vec<&Change>, Vec<&Change>) =
            deletions.into_iter().partition(|change| untracked.contains(&change.path));
        let is_attributes = |change: &Change| change.path.ends_with(".gitattributes");
        let (attributes, others): (Vec<&Change>, Vec<&Change>) =
            writes.into_iter().partition(|change| is_attributes(change));
        self.apply(&deletions)?;
        self.apply(&attributes)?;
        if changes.iter().any(is_attributes) {
            // Git converts a file by the attributes that are on disk.
            self.prepare(self.wanted, WANTED, &others)?;
        }
        self.apply(&others)?;
        self.repo.with_own_objects().update_index(self.checkout, staged, flags)?;
        self.delete_unless_ignored(optional)?;
        self.merge_concurrent_edits()
    }

    /// Writes a snapshot's versions of some files to a subfolder of the staging folder.
    fn prepare(&self, snapshot: &Snapshot, subfolder: &str, changes: &[&Change]) -> Result<()> {
        let files = changes.iter().filter(|change| change.new_mode != GITLINK);
        let paths: HashSet<&Path> = files.map(|change| &*change.path).collect();
        let prefix = format!("{}/{subfolder}/", self.staging.name);
        self.repo.write_with_prefix(self.checkout, snapshot, &paths, &prefix)?;
        for (path, mode) in snapshot.private.iter().filter(|(path, _)| paths.contains(&**path)) {
            let file = self.staging.file(subfolder, path);
            if !file.is_symlink() {
                let permissions = fs::Permissions::from_mode(*mode);
                fs::set_permissions(&file, permissions).on_path("protect", &file)?;
            }
        }
        Ok(())
    }

    /// Notes the version of each file before hashing it, so that any later edit shows as another version.
    fn find_saved_files(&mut self, changes: &[Change], flags: &IndexFlags) -> Result<()> {
        let repo = self.repo;
        let checkout = self.checkout;
        let mut unconfirmed = HashMap::new();
        for change in changes.iter().filter(|change| change.old_mode != 0) {
            if let Some(version) = FileVersion::of(&checkout.path, &change.path) {
                unconfirmed.insert(&*change.path, (version, &change.old_id));
            }
        }
        let raw = repo.raw(&checkout.path)?;
        let paths: Vec<_> = unconfirmed.keys().copied().collect();
        let verbatim = hash_files(|args| raw.git(args), &paths)?;
        self.confirm(&mut unconfirmed, verbatim);

        // Git would not look at a file that the index tells it to overlook.
        let paths: Vec<_> = unconfirmed.keys().copied().filter(|it| !flags.overlooks(it)).collect();
        if !paths.is_empty() {
            let index = repo.copy_of_index(checkout)?;
            let converted = hash_files(|args| index.git(args), &paths)?;
            let asked: HashSet<&Path> = paths.into_iter().collect();
            self.confirm(
                &mut unconfirmed,
                converted.into_iter().filter(|it| asked.contains(&*it.path)),
            );
        }
        Ok(())
    }

    fn confirm(
        &mut self,
        unconfirmed: &mut HashMap<&Path, (FileVersion, &Oid)>,
        hashed: impl IntoIterator<Item = TreeEntry>,
    ) {
        for TreeEntry { path, id, .. } in hashed {
            if let Some((version, saved_id)) = unconfirmed.get(&*path).copied()
                && *saved_id == id
            {
                unconfirmed.remove(&*path);
                self.saved.insert(path, version);
            }
        }
    }

    /// Finds the untracked files of `now` that are in the way of none of these new ones.
    fn untracked_and_out_of_the_way(&self, writes: &[&Change]) -> Result<HashSet<PathBuf>> {
        let written: HashSet<&Path> = writes.iter().map(|change| &*change.path).collect();
        let folders: HashSet<&Path> = written.iter().flat_map(|path| path.ancestors()).collect();
        let is_in_the_way = |path: &Path| {
            folders.contains(path) || path.ancestors().any(|part| written.contains(part))
        };
        let unstaged = self.repo.changes(&self.now.index, &self.now.files)?.into_iter();
        let untracked = unstaged.filter(|change| change.old_mode == 0).map(|change| change.path);
        Ok(untracked.filter(|path| !is_in_the_way(path)).collect())
    }

    /// The wanted snapshot says nothing about a file that its rules ignore, or whose folder it left out.
    fn delete_unless_ignored(&mut self, mut deletions: Vec<&'a Change>) -> Result<()> {
        if deletions.is_empty() {
            return Ok(());
        }
        let status = self.repo.full_status(&self.checkout.path)?;
        let skipped = self.wanted.skipped.iter().map(|path| &**path);
        let spared: HashSet<&Path> = status.ignored.iter().map(|it| &**it).chain(skipped).collect();
        deletions.retain(|change| !change.path.ancestors().any(|part| spared.contains(part)));
        self.apply(&deletions)
    }

    fn apply(&mut self, changes: &[&'a Change]) -> Result<()> {
        for change in changes {
            if !self.apply_one(change)? {
                self.blocked.push(change);
            }
        }
        Ok(())
    }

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
                if is_there && are_alike(&prepared, &target) {
                    return Ok(true);
                }
                self.staging.install(path, &prepared, if is_there { saved } else { None })
            }
        }
    }

    /// Carries each edit that blocked a change over to the wanted version, if git can merge the two by lines.
    fn merge_concurrent_edits(&mut self) -> Result<()> {
        let is_mergeable = |it: &&Change| it.is_of_files() && it.old_mode != 0 && it.new_mode != 0;
        let mut pending: Vec<_> = self.blocked.iter().copied().filter(is_mergeable).collect();
        if pending.is_empty() {
            return Ok(());
        }
        self.prepare(self.now, EARLIER, &pending)?;
        self.prepare(self.wanted, MERGING, &pending)?;
        for _ in 0..MERGE_ATTEMPTS {
            let root = &self.checkout.path;
            let versions: Vec<_> =
                pending.iter().map(|it| FileVersion::of(root, &it.path)).collect();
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

    /// Returns a prepared file, or `None` if there is a conflict or the file is not text.
    fn merge(&self, path: &Path) -> Result<Option<PathBuf>> {
        let edited = self.checkout.path.join(path);
        let earlier = self.staging.file(EARLIER, path);
        let wanted = self.staging.file(MERGING, path);
        let Some(found) = fs::symlink_metadata(&edited).ok().filter(|it| it.is_file()) else {
            return Ok(None);
        };
        let labels = ["earlier", "edited", "wanted"].map(str::to_owned);
        let Ok(LineMerge::Clean(text)) =
            crate::merge_file([&earlier, &edited, &wanted], &labels, 7)
        else {
            return Ok(None);
        };
        let merged = self.staging.spare_file();
        fs::write(&merged, text).on_path("write", &merged)?;
        fs::set_permissions(&merged, found.permissions()).on_path("write", &merged)?;
        Ok(Some(merged))
    }
}

/// Returns the entries of a temporary index after these files have been hashed into it. No object is written.
fn hash_files(git: impl Fn(&[&str]) -> Git, paths: &[&Path]) -> Result<Vec<TreeEntry>> {
    if paths.is_empty() {
        return Ok(Vec::new());
    }
    let args = ["update-index", "--add", "--remove", "--replace", "--info-only", "-z", "--stdin"];
    let hash = || git(&args).input(path_list(paths)).run();
    // Git fails if a file shrinks while it reads it.
    hash().or_else(|_| hash()).or_else(|_| hash())?;
    Ok(TreeEntry::parse_list(&git(&["ls-files", "--stage", "-z"]).run()?).collect())
}

/// Whether two files or links have the same content, and are both executable or both not.
fn are_alike(one: &Path, other: &Path) -> bool {
    let outline = |file: &Path| {
        let found = fs::symlink_metadata(file).ok()?;
        Some((found.file_type(), found.len(), found.permissions().mode() & 0o100))
    };
    outline(one).is_some_and(|it| Some(it) == outline(other))
        && have_same_content(one, other).unwrap_or(false)
}
