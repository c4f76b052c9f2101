//! The steps of an undo that recovery needs too, because it may have to complete one or roll one back.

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
    /// `now` is the session as it has just been logged, with the moves of other branches. `tip` is where its branch is.
    pub(crate) fn restore_session(
        &self,
        session: &Session,
        now: &Record,
        tip: Option<&Oid>,
        wanted: &Record,
    ) -> Result<ConcurrentEdits> {
        let repo = session.repo(self.project);
        let checkout = &session.checkout;
        let branch = wanted.branch.as_ref().map(|(name, _)| name);
        if let (Some(branch), Some(earlier_tip)) = (branch, wanted.tip()) {
            self.move_branch(branch, tip, earlier_tip, REASON)?;
        }
        for BranchMove { branch, from, to } in &now.other_branches {
            self.move_branch(branch, Some(from), to, REASON)?;
        }
        if (wanted.is_detached || checkout.is_detached)
            && let Some(head) = &wanted.snapshot.head
        {
            repo.set_head(&checkout.path, if wanted.is_detached { None } else { branch }, head)?;
        }

        repo.clear_conflicts(checkout, &now.snapshot, |_| true)?;
        let edits =
            repo.restore_snapshot(checkout, &now.snapshot, &wanted.snapshot, clean_line_merge)?;
        if let Some(unfinished) = &wanted.unfinished {
            repo.restore_sequencer_state(checkout, &unfinished.sequencer)?;
        }
        Ok(edits)
    }

    /// Logs that a removal has been undone, and empties its trash.
    pub(crate) fn log_undone_removal(&self, removal: &Entry, operation: u64) -> Result<()> {
        let record = Record {
            kind: Kind::Undo,
            at: self.project.now(),
            undoes: Some(removal.number),
            removal: None,
            ..removal.record.clone()
        };
        self.log(operation, record, &[])?;
        trash::delete_entry(self.project, removal)
    }
}
