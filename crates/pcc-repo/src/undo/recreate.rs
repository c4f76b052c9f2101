//! Recreates a removed session, under another name if its own has been taken.

use std::fs;
use std::path::{Path, PathBuf};

use pcc_core::error::{Context, Error, OrLog, Result};
use pcc_core::{BranchName, Oid, SessionName, files, lossy_path};
use pcc_git::Repo;
use pcc_store::{Absence, CreatedBy, OwnCheck, SessionMeta, Store};

use super::{EntryUndo, Method, Restored};
use crate::state::sessions::Sessions;
use crate::transaction::intent::{Intent, Recreating};
use crate::transaction::trash;

/// The name, folder and branch that a recreated session gets.
struct Destination {
    name: SessionName,
    folder: PathBuf,
    branch: Option<BranchName>,
}

/// A copy that the removal deleted, and that is made again.
struct DeletedCopy<'a> {
    /// The checkout that has the original.
    source: PathBuf,
    /// The path in that checkout, and in the worktree.
    path: &'a Path,
}

impl EntryUndo<'_> {
    /// Gives the entry's session a new worktree, with its branch, its files and its metadata.
    pub(super) fn recreate(&self, sessions: &Sessions) -> Result<Restored> {
        let Self { project, entry, transaction, .. } = *self;
        let record = &entry.record;
        let destination = self.choose_destination(sessions)?;
        let Destination { name, folder, branch } = &destination;
        let repo = project.repo.for_worktree(record.sandboxed);

        let mut restored =
            self.session_report(name.clone(), branch.clone(), folder, Method::Recreate);
        let copies = self.copies_to_make();
        for copy in &copies {
            let path = lossy_path(copy.path);
            restored.left_out.retain(|other| *other != path);
            restored.copied_again.push(path);
        }
        let Some(operation) = self.operation else { return Ok(restored) };

        let head = self.head_to_check_out(&repo)?;
        if let Some(branch) = branch
            && !matches!(repo.branch_tip(branch), Ok(Some(_)))
        {
            let tip = record.branch_tip().unwrap_or(&head);
            let reason =
                if record.sandboxed { "git-pcc: undo, sandboxed" } else { "git-pcc: undo" };
            transaction.move_branch(branch, None, tip, reason)?;
        }

        let was_folder_missing = record.removal.as_ref().is_some_and(|removal| !removal.had_folder);
        if was_folder_missing && self.can_reuse_git_dir(&destination, sessions) {
            restored.warnings.push(format!(
                "the folder of {name} is still missing; if you moved it, run `git pcc status` inside it"
            ));
            trash::restore_missing_worktree(project, entry)?;
            transaction.log_undone_removal(entry, operation)?;
            return Ok(restored);
        }

        let parent = folder.parent().unwrap_or(folder);
        fs::create_dir_all(parent).on_path("create", folder)?;
        let real_parent = parent.canonicalize().on_path("find", parent)?;
        let folder = real_parent.join(folder.file_name().unwrap_or_default());

        let recreating = Recreating::new(&repo, entry, operation, &folder);
        let staging = recreating.staging_folder();
        transaction.with_intent(Intent::Recreating(recreating), || {
            let git_dir = self.build_worktree(&staging, name, branch.as_ref(), &head)?;
            for copy in &copies {
                files::copy_into(&copy.source, &staging, copy.path, |_| false)?;
            }
            fs::rename(&staging, &folder).on_path("restore", &folder)?;
            Repo::link_worktree(&git_dir, &folder)?;
            if let Some(staging_parent) = staging.parent() {
                fs::remove_dir(staging_parent).or_log("cannot delete an undo's staging folder");
            }
            transaction.log_undone_removal(entry, operation)
        })?;
        Ok(restored)
    }

    /// Returns the session's old name, folder and branch, as far as those are still free.
    fn choose_destination(&self, sessions: &Sessions) -> Result<Destination> {
        let record = &self.entry.record;
        let branches = self.project.repo.branches()?;
        let root = self.project.worktree_root()?;
        let is_branch_free = |branch: &BranchName| {
            sessions.on_branch(branch).is_none()
                && branches.local_tip(branch).is_none_or(|tip| Some(tip) == record.branch_tip())
        };
        let is_folder_free = |folder: &Path| {
            fs::symlink_metadata(folder).is_err()
                && sessions.all.iter().all(|session| session.checkout.path != folder)
        };
        // The folder that held the worktree is gone if the repository has been moved.
        let has_old_parent = record.worktree.parent().is_some_and(Path::exists);

        for name in record.session.and_alternatives() {
            let folder = if name == record.session && has_old_parent {
                record.worktree.to_path_buf()
            } else {
                root.join(name.as_str())
            };
            let branch = match record.branch_name() {
                Some(old_branch) if is_branch_free(old_branch) => Some(old_branch.to_owned()),
                Some(_) => Some(name.branch()),
                None => None,
            };
            if sessions.named(&name).is_none()
                && is_folder_free(&folder)
                && branch.as_ref().is_none_or(is_branch_free)
            {
                return Ok(Destination { name, folder, branch });
            }
        }
        Err(Error::environment("every name is taken").hint("free one with `git pcc remove NAME`"))
    }

    /// Whether the git directory in the trash can be moved back unchanged, because the session gets its old folder,
    /// branch and worktree id.
    fn can_reuse_git_dir(&self, destination: &Destination, sessions: &Sessions) -> bool {
        let record = &self.entry.record;
        destination.folder == *record.worktree
            && destination.branch.as_ref() == record.branch_name()
            && trash::has_git_dir(self.project, self.entry)
            && sessions.all.iter().all(|session| session.checkout.id != record.worktree_id)
    }

    /// Returns the snapshot's HEAD. A branch that never had a commit gets the snapshot's index as its first.
    fn head_to_check_out(&self, repo: &Repo) -> Result<Oid> {
        if let Some(head) = &self.entry.record.snapshot.head {
            return Ok(head.clone());
        }
        let index_commit = repo.snapshot_objects()?.resolve(&format!("{}^", self.entry.commit))?;
        index_commit.ok_or_else(|| Error::environment("the snapshot has no index"))
    }

    /// Returns the copies that the removal deleted and whose originals are still there.
    fn copies_to_make(&self) -> Vec<DeletedCopy<'_>> {
        let mut copies = Vec::new();
        for path in self.entry.record.removal.iter().flat_map(|removal| &removal.copies) {
            if let Some(source) = self.project.repo.home_checkout()
                && source.join(&**path).exists()
            {
                copies.push(DeletedCopy { source, path });
            }
        }
        copies
    }

    /// Adds a worktree at `folder`, gives it all that the session had, and returns its git directory.
    fn build_worktree(
        &self,
        folder: &Path,
        name: &SessionName,
        branch: Option<&BranchName>,
        head: &Oid,
    ) -> Result<PathBuf> {
        let Self { project, entry, transaction, .. } = *self;
        let record = &entry.record;
        let repo = project.repo.for_worktree(record.sandboxed);

        let git_dir = transaction.add_worktree(&repo, folder, head.as_str())?;
        trash::restore_git_dir(project, entry, &git_dir)?;
        let is_mid_rebase = record.is_detached && record.removal.is_some();
        repo.set_head(folder, if is_mid_rebase { None } else { branch }, head)?;
        repo.retarget_rebase(&git_dir, branch)?;

        self.restore_meta(&git_dir, name)?;
        if record.sandboxed {
            repo.pin_commands(folder)?;
        }

        repo.populate_from_snapshot(folder, &record.snapshot)?;
        let conversation_dir = project.state.conversation_dir(name);
        trash::restore_files_and_index(project, entry, folder, &git_dir, &conversation_dir)?;
        repo.refresh_index(folder)?;
        Ok(git_dir)
    }

    /// Writes the session's new name and the time of its absence to its metadata, and brings back its own check.
    fn restore_meta(&self, git_dir: &Path, name: &SessionName) -> Result<()> {
        let record = &self.entry.record;
        let restored_at = self.project.now();
        if let Some(check) = SessionMeta::load(git_dir, self.project.state.clock())
            .and_then(|meta| meta.check_at_removal)
        {
            let check = OwnCheck { recorded_at: restored_at, ..check };
            Store::open(&self.project.state)?.save_own_check(name, &check)?;
        }

        self.transaction.replace_session(git_dir, |saved_meta| {
            let mut meta = saved_meta.unwrap_or_else(|| SessionMeta {
                closes_issue: None,
                attempt_of: None,
                fork_points: Vec::new(),
                first_run_at: None,
                absences: Vec::new(),
                check_at_removal: None,
                name: name.clone(),
                created_by: CreatedBy::Other,
                target: None,
                base: None,
                created_at: record.at,
                initialized_at: None,
                sandboxed: record.sandboxed,
            });
            meta.absences.push(Absence {
                name: record.session.clone(),
                removed_at: record.at,
                restored_at,
            });
            SessionMeta { name: name.clone(), check_at_removal: None, ..meta }
        })?;
        Ok(())
    }
}
