//! Makes a removed session again, under another name if its own has been taken.

use std::fs;
use std::path::{Path, PathBuf};

use pcc_core::error::{Context, Error, Result};
use pcc_core::{Oid, SessionName, files, lossy_path};
use pcc_git::Repo;
use pcc_store::{Absence, CreatedBy, Lock, OwnCheck, SessionMeta, Store};

use super::{Restored, Undoing};
use crate::oplog::{Entry, Kind, Record};
use crate::project::Project;
use crate::state::sessions::Sessions;
use crate::transaction::Transaction;
use crate::transaction::intent::{Intent, Recreating};
use crate::transaction::trash;

impl Undoing<'_> {
    /// Its old name, folder and branch, as far as those are still free.
    fn find_room(&self, roster: &Sessions) -> Result<(SessionName, PathBuf, Option<String>)> {
        let record = &self.entry.record;
        let branches = self.project.repo.branches()?;
        let is_usable = |branch: &String| {
            let saved = record.branch.as_ref().and_then(|(_, tip)| tip.as_ref());
            let is_out = roster.all.iter().any(|it| it.checkout.branch.as_ref() == Some(branch));
            !is_out && branches.local_tip(branch).is_none_or(|tip| Some(tip) == saved)
        };
        // After the repository was moved, its old neighbourhood is gone.
        let root = self.project.worktree_root()?;
        let old_folder = Some(record.worktree.to_path_buf())
            .filter(|path| path.parent().is_some_and(|dir| dir.exists()));
        let is_vacant = |path: &PathBuf| {
            fs::symlink_metadata(path).is_err()
                && roster.all.iter().all(|it| it.checkout.path != *path)
        };
        let room = |name: SessionName| {
            let is_same = name == record.session;
            let folder =
                old_folder.clone().filter(|_| is_same).unwrap_or_else(|| root.join(name.as_str()));
            let branch = record
                .branch
                .as_ref()
                .map(|(old, _)| if is_usable(old) { old.clone() } else { name.branch() });
            (roster.named(&name).is_none()
                && is_vacant(&folder)
                && branch.as_ref().is_none_or(is_usable))
            .then_some((name, folder, branch))
        };
        record.session.and_alternatives().find_map(room).ok_or_else(|| {
            Error::environment("every name is taken").hint("free one with `git pcc remove NAME`")
        })
    }

    pub(super) fn recreate(&self, roster: &Sessions) -> Result<Restored> {
        let Self { project, entry, .. } = *self;
        let record = &entry.record;
        let (name, folder, branch) = self.find_room(roster)?;
        let repo = project.repo.for_worktree(record.sandboxed);
        let mut restored = self.restored(name.clone(), branch.clone(), &folder, true);
        let copies = self.copies_to_make();
        for (_, path) in &copies {
            let path = lossy_path(path);
            restored.left_out.retain(|other| *other != path);
            restored.copied_again.push(path);
        }
        let Some(operation) = self.operation else { return Ok(restored) };
        // A branch that never had a commit gets the snapshot's index as its first.
        let first = || {
            let index = repo.snapshot_objects()?.resolve(&format!("{}^", entry.commit))?;
            index.ok_or_else(|| Error::environment("the snapshot has no index"))
        };
        let head = record.snapshot.head.clone().map_or_else(first, Ok)?;
        let tip = record.branch.as_ref().and_then(|(_, tip)| tip.as_ref()).unwrap_or(&head);
        if let Some(branch) =
            branch.as_ref().filter(|branch| !matches!(repo.branch_tip(branch), Ok(Some(_))))
        {
            self.transaction.move_branch(
                branch,
                None,
                tip,
                if record.sandboxed { "git-pcc: undo, sandboxed" } else { "git-pcc: undo" },
            )?;
        }
        let is_as_it_was = folder == *record.worktree
            && branch.as_ref() == record.branch.as_ref().map(|(old, _)| old)
            && trash::holds(project, entry)
            && roster.all.iter().all(|it| it.checkout.id != record.worktree_id);
        if is_as_it_was && record.removal.as_ref().is_some_and(|removal| !removal.had_folder) {
            restored.warnings.push(format!("the folder of {name} is still missing; if you moved it, run `git pcc status` inside it"));
            return trash::restore_record(project, entry)
                .and_then(|()| self.transaction.log_undone_removal(entry, operation))
                .map(|()| restored);
        }
        let parent = folder.parent().unwrap_or(&folder);
        fs::create_dir_all(parent).on_path("create", &folder)?;
        let folder = parent
            .canonicalize()
            .on_path("find", parent)?
            .join(folder.file_name().unwrap_or_default());
        let recreating = Recreating::of(&repo, entry, operation, &folder);
        let stage = recreating.stage();
        self.transaction.with_intent(Intent::Recreating(recreating), || {
            let git_dir = self.fill(&stage, &name, branch.as_deref(), &head)?;
            for (source, path) in &copies {
                files::copy_into(source, &stage, path, |_| false)?;
            }
            fs::rename(&stage, &folder).on_path("restore", &folder)?;
            Repo::link_worktree(&git_dir, &folder)?;
            let _ = stage.parent().map(fs::remove_dir);
            self.transaction.log_undone_removal(entry, operation)
        })?;
        Ok(restored)
    }

    /// The copies that the removal deleted and whose originals are still there, each with the checkout that has it.
    fn copies_to_make(&self) -> Vec<(PathBuf, &Path)> {
        let copies = self.entry.record.removal.iter().flat_map(|removal| &removal.copies);
        let with_source = |path: &Path| {
            self.project.repo.home_checkout().filter(|source| source.join(path).exists())
        };
        copies.filter_map(|path| Some((with_source(path)?, &**path))).collect()
    }

    /// Returns the new worktree's git directory.
    fn fill(
        &self,
        folder: &Path,
        name: &SessionName,
        branch: Option<&str>,
        head: &Oid,
    ) -> Result<PathBuf> {
        let Self { project, entry, .. } = *self;
        let record = &entry.record;
        let repo = project.repo.for_worktree(entry.record.sandboxed);
        let git_dir = self.transaction.add_worktree(&repo, folder, head.as_str())?;
        trash::restore_git_dir(project, entry, &git_dir)?;
        let is_mid_rebase = record.is_detached && record.removal.is_some();
        repo.set_head(folder, branch.filter(|_| !is_mid_rebase), head)?;
        repo.retarget_rebase(&git_dir, branch)?;
        let unknown = || SessionMeta {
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
        };
        let restored_at = project.now();
        if let Some(check) = SessionMeta::load(&git_dir).and_then(|origin| origin.check_at_removal)
        {
            let check = OwnCheck { recorded_at: restored_at, ..check };
            Store::open(&project.state)?.save_own_check(name, &check)?;
        }
        self.transaction.replace_session(&git_dir, |known| {
            let mut origin = known.unwrap_or_else(unknown);
            origin.absences.push(Absence {
                name: record.session.clone(),
                removed_at: record.at,
                restored_at,
            });
            SessionMeta { name: name.clone(), check_at_removal: None, ..origin }
        })?;
        if record.sandboxed {
            repo.pin_commands(folder)?;
        }
        repo.populate_from_snapshot(folder, &record.snapshot)?;
        trash::restore_rest(
            project,
            entry,
            folder,
            &git_dir,
            &project.state.conversation_dir(name),
        )?;
        repo.refresh_index(folder)?;
        Ok(git_dir)
    }
}
