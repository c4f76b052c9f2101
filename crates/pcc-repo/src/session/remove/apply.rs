//! Removes a session whose inventory has been taken: logs it, moves it to the trash, and releases its claims and branch.

use std::path::Path;

use pcc_core::error::{Error, OrLog, Result};
use pcc_core::{StoredPath, lossy_path};
use pcc_store::usage;

use super::inventory::Inventory;
use super::report::Removed;
use crate::oplog::{self, Entry, Kind, Record, Removal};
use crate::project::Project;
use crate::session::salvage::{self, UnsnapshottedFiles};
use crate::state::own_check;
use crate::state::sessions::Session;
use crate::transaction::intent::{Intent, Removing};
use crate::transaction::{Transaction, trash};

impl Inventory<'_> {
    /// Removes the session as a part of `operation`, and returns its report and its log entry. Without an operation,
    /// this only says what it would do.
    ///
    /// The caller deletes the worktree's files, with [`trash::delete_folder`], once it has ended the transaction.
    pub fn remove(
        self,
        project: &Project,
        kind: Kind,
        operation: Option<u64>,
        conversation: Option<(String, StoredPath)>,
        transaction: &Transaction,
    ) -> Result<(Removed, Option<Entry>)> {
        let Self { session, mut contents, .. } = self;
        let UnsnapshottedFiles { kept, filtered, caches, copies } =
            salvage::classify(project, session, &contents)?;
        // These are among the kept files, so they do not count as left out of the snapshot.
        let large_untracked = std::mem::take(&mut contents.snapshot.skipped);

        // A late write to one of these loses nothing: the file either moves to the trash, or can be made again.
        let mut unwatched: Vec<_> = contents.ignored.iter().chain(&contents.repositories).collect();
        unwatched.extend(large_untracked.iter().map(|StoredPath(path)| path));
        unwatched.retain(|path| !copies.contains(path));

        let removal = Removal {
            had_folder: session.checkout.is_present,
            kept: oplog::to_stored_paths(kept),
            filtered: oplog::to_stored_paths(filtered),
            deleted: oplog::to_stored_paths([caches, copies.clone()].concat()),
            copies: oplog::to_stored_paths(copies),
        };
        let mut removed = Removed {
            name: session.name.clone(),
            worktree: lossy_path(&session.checkout.path),
            branch: session.checkout.branch.clone(),
            branch_deleted: self.deletes_branch && !is_branch_shared(project, session)?,
            branch_error: None,
            was_missing: !removal.had_folder,
            operation,
            forced: self.obstacles,
            ignored_kept: removal.kept.iter().map(|path| lossy_path(path)).collect(),
            ignored_deleted: removal.deleted.iter().map(|path| lossy_path(path)).collect(),
        };
        let Some(operation) = operation else { return Ok((removed, None)) };

        save_own_check_in_meta(transaction, session)?;
        let record =
            Record::for_session(project, kind, session, contents.snapshot, contents.dirty.len())?;
        let record = Record { removal: Some(removal), conversation, ..record };
        let require_unchanged = |folder: &Path| {
            let Some(path) = self.write_detector.first_change(folder, &unwatched) else {
                return Ok(());
            };
            let name = &session.name;
            Err(Error::environment(format!("{} has just changed, so {name} stays", path.display()))
                .hint("stop the program that writes there, and try again"))
        };

        let intent = Intent::Removing(Removing {
            reference: oplog::session_reference(operation, &session.name),
            deletes_branch: removed.branch_deleted,
        });
        transaction.with_intent(intent, || {
            let entry = transaction.log(operation, record, &self.commits_on_no_branch)?;
            trash::move_to_trash(transaction, &entry, require_unchanged)?;
            project.record_usage(usage::Event::WorktreeCleaned);
            if let Err(error) =
                transaction.release_claims_and_branch(&entry, removed.branch_deleted)
            {
                removed.branch_deleted = false;
                removed.branch_error = Some(error.with_next_step());
            }
            Ok((removed, Some(entry)))
        })
    }
}

/// Whether another worktree has the session's branch checked out too.
fn is_branch_shared(project: &Project, session: &Session) -> Result<bool> {
    let checkouts = project.repo.checkouts()?;
    let on_branch = checkouts.iter().filter(|checkout| checkout.branch == session.checkout.branch);
    Ok(on_branch.count() > 1)
}

/// Copies a session's own check into its metadata, so that `undo` brings the check back under any name.
fn save_own_check_in_meta(transaction: &Transaction, session: &Session) -> Result<()> {
    // A damaged database is no reason to keep a session.
    let check = own_check::load(transaction.project(), session)
        .or_log(format_args!("cannot read the check of {}", session.name));
    if let Some(check) = check
        && check.lists().next().is_some()
    {
        let git_dir = &session.checkout.git_dir;
        transaction.update_session(git_dir, |meta| meta.check_at_removal = Some(check))?;
    }
    Ok(())
}
