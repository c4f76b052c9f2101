//! The steps of an undo that recovery needs too, because it may have to complete one or roll one back.

use std::path::Path;

use pcc_core::Oid;
use pcc_core::error::Result;
use pcc_git::ConcurrentEdits;

use super::{Transaction, trash};
use crate::merging::text::clean_line_merge;
use crate::oplog::{BranchMove, Entry, Kind, Record};
use crate::state::sessions::Session;

const REASON: &str = "git-pcc: undo";

impl Transaction<'_> {
    /// Gives a session the branch, HEAD and files of `wanted`, and the merge or rebase that was in progress then.
    ///
    /// `current` is the session's present state, which the caller has just saved in the log. Its `other_branches` lists
    /// the moves that this undo is to make of branches besides the session's own. `current_tip` is the commit that
    /// the branch of `wanted` is at, or `None` if that branch has been deleted and must be created again.
    ///
    /// Returns the files that someone saved during the restore, where their edit could not be merged with it.
    pub(crate) fn restore_session(
        &self,
        session: &Session,
        current: &Record,
        current_tip: Option<&Oid>,
        wanted: &Record,
    ) -> Result<ConcurrentEdits> {
        let repo = session.repo(self.project);
        let checkout = &session.checkout;
        let branch = wanted.branch.as_ref().map(|(name, _)| name);
        if let (Some(branch), Some(wanted_tip)) = (branch, wanted.tip()) {
            self.move_branch(branch, current_tip, wanted_tip, REASON)?;
        }
        for BranchMove { branch, from, to } in &current.other_branches {
            self.move_branch(branch, Some(from), to, REASON)?;
        }
        if (wanted.is_detached || checkout.is_detached)
            && let Some(head) = &wanted.snapshot.head
        {
            repo.set_head(&checkout.path, if wanted.is_detached { None } else { branch }, head)?;
        }

        let every_path = |_: &Path| true;
        repo.clear_conflicts(checkout, &current.snapshot, every_path)?;
        let unmerged_edits =
            repo.restore_snapshot(checkout, &current.snapshot, &wanted.snapshot, clean_line_merge)?;
        if let Some(unfinished) = &wanted.unfinished {
            repo.restore_sequencer_state(checkout, &unfinished.sequencer)?;
        }
        Ok(unmerged_edits)
    }

    /// Logs that a removal has been undone, and empties its trash. The new entry gets `undo_number` as its own number
    /// in the log, and refers to the removal by that one's number.
    pub(crate) fn log_undone_removal(&self, removal: &Entry, undo_number: u64) -> Result<()> {
        let record = Record {
            kind: Kind::Undo,
            at: self.project.now(),
            undoes: Some(removal.number),
            removal: None,
            ..removal.record.clone()
        };
        let extra_commits_to_keep = [];
        self.log(undo_number, record, &extra_commits_to_keep)?;
        trash::delete_entry(self.project, removal)
    }
}
