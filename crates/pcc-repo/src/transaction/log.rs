//! Writes and deletes entries of the operation log. `oplog` has their format, and reads them.

use std::collections::BTreeSet;

use pcc_core::Oid;
use pcc_core::error::Result;

use super::{Transaction, trash};
use crate::oplog::{self, Entry, Record, snapshots};

impl Transaction<'_> {
    /// Returns the number for a new operation. It is taken only once an entry has been logged with it.
    pub fn next_operation(&self) -> Result<u64> {
        let refs = snapshots::open(self.project)?.refs(oplog::REFS)?;
        let last = refs.iter().filter_map(|(name, _)| oplog::operation_number_of(name)).max();
        Ok(last.unwrap_or(0).saturating_add(1))
    }

    /// Returns the number of the operation that a step joins, or else that of a new one.
    pub fn join_or_start_operation(&self, existing: Option<u64>) -> Result<u64> {
        match existing {
            Some(number) => Ok(number),
            None => self.next_operation(),
        }
    }

    /// Saves a session in the log, as a part of `operation`. The commits in `keep` are kept from `git gc` too.
    pub fn log(&self, operation: u64, record: Record, keep: &[Oid]) -> Result<Entry> {
        let project = self.project;
        let record = Record { agent: project.agent.clone(), ..record };
        let entry =
            Entry { number: operation, commit: record.write_commit(project, keep)?, record };

        oplog::lfs::keep(project, &entry)?;

        // A landing builds on its target or on the landing that was logged before it, so only what it adds is checked.
        let mut on_branches = Vec::new();
        if let (oplog::Kind::Land, Some(landing)) = (entry.record.kind, &entry.record.moved) {
            on_branches.push(landing.from.clone());
        }
        snapshots::open(project)?.save_since(
            &entry.reference(),
            &entry.commit,
            None,
            &on_branches,
        )?;
        Ok(entry)
    }

    /// Deletes entries from the log, together with the files that were kept for them.
    pub fn delete_log_entries<'e>(
        &self,
        entries: impl IntoIterator<Item = &'e Entry>,
    ) -> Result<()> {
        let mut references = BTreeSet::new();
        for entry in entries {
            trash::delete_entry(self.project, entry)?;
            oplog::lfs::delete(self.project, entry)?;
            references.insert(entry.reference());
        }
        if references.is_empty() {
            return Ok(());
        }
        snapshots::open(self.project)?.delete_refs(&references.into_iter().collect::<Vec<_>>())
    }
}
