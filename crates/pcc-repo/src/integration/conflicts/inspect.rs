//! Reads a checkout in which git has stopped: the operation, its two sides, and its unmerged files.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use pcc_core::error::{Error, OrLog, Result};
use pcc_core::process::in_parallel;
use pcc_core::{Oid, digest, files, lfs, lossy_path};
use pcc_git::{Checkout, InProgressOp, MergeRules, Repo, Unmerged};
use pcc_merge::advice::ConflictedFile;
use pcc_store::answers::{self, Answers};

use super::report::Side;
use crate::merging::rules::merge_rules;
use crate::project::Project;

/// A checkout in which a merge, a rebase or a similar operation has stopped.
pub(super) struct StoppedCheckout<'a> {
    project: &'a Project,
    pub repo: &'a Repo,
    pub checkout: &'a Checkout,
    pub in_progress: InProgressOp,
    /// Ours and theirs.
    pub sides: [Side; 2],
    /// The commit that has the base version of each file, if it is known.
    pub base: Option<Oid>,
    pub unmerged: Vec<Unmerged>,
    /// The files that ours and theirs have renamed since the base.
    pub renames: [Vec<Rename>; 2],
    /// The suggestions that an agent has made for this checkout's files.
    pub answers: Answers,
}

pub(super) struct Rename {
    pub old: PathBuf,
    pub new: PathBuf,
}

/// An unmerged file, with its versions read into memory.
#[derive(Clone)]
pub(super) struct UnmergedFile {
    pub entry: Unmerged,
    pub rules: MergeRules,
    /// The base, ours and theirs, of which an absent one is empty. This is `None` if they are too large to read, or
    /// are not files.
    pub stages: Option<[Vec<u8>; 3]>,
    /// The file as it is now. This is `None` unless a regular file is there.
    pub text: Option<Vec<u8>>,
    /// The file before anyone edited its conflicts, if git has kept that.
    pub as_git_wrote_it: Option<Vec<u8>>,
    /// What git would store of a text that shows no markers. An encoding or a filter can hide them.
    pub if_staged: Option<Vec<u8>>,
}

/// Whether a path is at or under one of the requested ones. An empty list requests every path.
pub(super) fn is_requested(requested: &[impl AsRef<Path>], path: &Path) -> bool {
    requested.is_empty() || requested.iter().any(|prefix| path.starts_with(prefix))
}

impl UnmergedFile {
    pub fn new(repo: &Repo, entry: &Unmerged, rules: MergeRules, text: Option<Vec<u8>>) -> Self {
        let stages = read_stages(repo, entry);
        Self { entry: entry.clone(), rules, stages, text, as_git_wrote_it: None, if_staged: None }
    }

    /// Returns the file as it is now, unless it is absent or binary.
    pub fn conflicted(&self) -> Option<ConflictedFile<'_>> {
        self.with_text(self.text.as_deref()?)
    }

    /// Returns the file as git would store it, unless it is absent or binary.
    pub fn conflicted_if_staged(&self) -> Option<ConflictedFile<'_>> {
        self.with_text(self.if_staged.as_deref().or(self.text.as_deref())?)
    }

    fn with_text<'a>(&'a self, text: &'a [u8]) -> Option<ConflictedFile<'a>> {
        if pcc_merge::is_binary(text) {
            return None;
        }
        let stages = match &self.stages {
            Some(stages) => stages.each_ref().map(Vec::as_slice),
            None => Default::default(),
        };
        Some(ConflictedFile {
            path: &self.entry.path,
            stages,
            text,
            marker_size: self.rules.marker_size,
        })
    }

    /// Whether either side has a pointer of Git LFS, which stands for a whole file and must never be merged.
    pub fn is_lfs_pointer(&self) -> bool {
        self.stages
            .as_ref()
            .is_some_and(|[_, ours, theirs]| lfs::is_pointer(ours) || lfs::is_pointer(theirs))
    }

    pub fn has_markers(&self) -> bool {
        self.conflicted_if_staged().is_some_and(|file| file.has_markers())
    }

    /// Whether the file has markers that only show once its encoding or its filter has been applied.
    pub fn has_hidden_markers(&self) -> bool {
        self.if_staged.is_some() && self.has_markers()
    }

    /// Returns a digest of the path and the three versions, which stays the same while the file is edited.
    pub fn fingerprint(&self) -> String {
        let [base, ours, theirs] = self
            .entry
            .stages
            .each_ref()
            .map(|stage| stage.as_ref().map_or("", |entry| entry.id.as_str()).as_bytes());
        digest([base, ours, theirs, self.entry.path.as_os_str().as_bytes()])
    }
}

fn read_stages(repo: &Repo, file: &Unmerged) -> Option<[Vec<u8>; 3]> {
    let ids = file.stages.iter().flatten().map(|entry| &entry.id);
    let mut blobs = repo.read_blobs(ids).or_trace("cannot read an unmerged file")?.into_iter();
    Some(file.stages.each_ref().map(|stage| match stage {
        Some(_) => blobs.next().unwrap_or_default(),
        None => Vec::new(),
    }))
}

impl<'a> StoppedCheckout<'a> {
    /// Returns `None` if nothing has stopped. `target` is the branch that a rebase is likeliest to be onto.
    pub fn load(
        project: &'a Project,
        repo: &'a Repo,
        checkout: &'a Checkout,
        target: Option<&str>,
    ) -> Result<Option<Self>> {
        let unmerged = repo.unmerged(checkout)?;
        let Some(stop) = repo.in_progress_op(checkout, &unmerged) else { return Ok(None) };

        let [our_branch, their_branch] = repo.conflict_branch_names(checkout, &stop, target);
        let sides = [
            read_side(repo, our_branch, stop.head.as_ref()),
            read_side(repo, their_branch, stop.incoming.as_ref()),
        ];

        let (base, theirs) = repo.base_and_theirs(checkout, &stop).unzip();
        let renames = [&stop.head, &theirs].map(|tip| match (&base, tip) {
            (Some(base), Some(tip)) if !unmerged.is_empty() => find_renames(repo, base, tip),
            _ => Vec::new(),
        });

        let answers = answers::load(&checkout.git_dir);
        Ok(Some(Self {
            project,
            repo,
            checkout,
            in_progress: stop,
            sides,
            base,
            unmerged,
            renames,
            answers,
        }))
    }

    /// Fails if one of the paths is neither in the worktree nor unmerged.
    pub fn refuse_unknown_paths(&self, paths: &[PathBuf]) -> Result<()> {
        for path in paths {
            let is_unmerged = self.unmerged.iter().any(|file| file.path.starts_with(path));
            if !is_unmerged && !self.exists_in_worktree(path) {
                let error = Error::usage(format!("there is no file named {}", lossy_path(path)));
                return Err(error.hint("`git pcc conflicts` lists the unmerged files"));
            }
        }
        Ok(())
    }

    pub fn exists_in_worktree(&self, path: &Path) -> bool {
        self.checkout.path.join(path).symlink_metadata().is_ok()
    }

    /// Reads the unmerged files at or under the paths, or all if there is no path. A file that both sides renamed has
    /// three unmerged paths, and is read once, under its old one.
    pub fn read_files_under(&self, paths: &[PathBuf]) -> Result<Vec<UnmergedFile>> {
        let is_wanted = |file: &&Unmerged| match self.double_rename(&file.path) {
            Some(names) => {
                names[0] == file.path && names.iter().any(|name| is_requested(paths, name))
            }
            None => is_requested(paths, &file.path),
        };
        self.read_files(self.unmerged.iter().filter(is_wanted).collect())
    }

    pub fn read_files(&self, entries: Vec<&Unmerged>) -> Result<Vec<UnmergedFile>> {
        let paths: Vec<&Path> = entries.iter().map(|entry| &*entry.path).collect();
        let all_rules = merge_rules(self.project, self.repo, Some(&self.checkout.path), &paths)?;
        let entries_with_rules: Vec<_> = entries.into_iter().zip(all_rules).collect();
        Ok(in_parallel(&entries_with_rules, |(entry, rules)| self.read_file(entry, *rules)))
    }

    fn read_file(&self, entry: &Unmerged, rules: MergeRules) -> UnmergedFile {
        let text = files::read_regular_file(&self.checkout.path, &entry.path);
        let mut file = UnmergedFile::new(self.repo, entry, rules, text);
        file.as_git_wrote_it = self.repo.auto_merge_content(self.checkout, &entry.path);
        if file.text.is_some() && !file.has_markers() {
            file.if_staged = self.repo.content_if_staged(self.checkout, &entry.path);
        }
        file
    }

    /// Returns the earlier path of a file that either side has renamed to this one.
    pub fn renamed_from(&self, path: &Path) -> Option<&Path> {
        let rename = self.renames.iter().flatten().find(|rename| rename.new == path)?;
        Some(&rename.old)
    }

    /// If the two sides renamed a file differently, returns its paths in the base, ours and theirs, given any of them.
    pub fn double_rename(&self, path: &Path) -> Option<[PathBuf; 3]> {
        let old = &self
            .renames
            .iter()
            .flatten()
            .find(|rename| rename.old == path || rename.new == path)?
            .old;
        let [ours, theirs] =
            self.renames.each_ref().map(|renames| renames.iter().find(|rename| rename.old == *old));
        let paths = [old.clone(), ours?.new.clone(), theirs?.new.clone()];

        // Each of the three paths must be unmerged with its own stage alone.
        for (own_stage, path) in paths.iter().enumerate() {
            let file = self.unmerged.iter().find(|file| file.path == *path)?;
            if (0..3).any(|stage| file.stages[stage].is_some() != (stage == own_stage)) {
                return None;
            }
        }
        Some(paths)
    }
}

fn read_side(repo: &Repo, branch: Option<String>, commit: Option<&Oid>) -> Side {
    let subject = commit.and_then(|id| {
        let mut commits =
            repo.commit_subjects(id, &[], 1).or_trace("cannot read a commit's subject")?;
        Some(commits.pop()?.subject)
    });
    Side { branch, commit: commit.cloned(), subject }
}

fn find_renames(repo: &Repo, base: &Oid, tip: &Oid) -> Vec<Rename> {
    let renames = repo.renames(base, tip).or_trace("cannot find renames").unwrap_or_default();
    renames.into_iter().map(|(old, new)| Rename { old, new }).collect()
}
