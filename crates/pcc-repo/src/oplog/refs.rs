//! Names the refs of the operation log, and reads an operation's number from such a name.

use std::collections::BTreeSet;

use pcc_core::{Oid, SessionName};

/// The prefix of every ref of the operation log.
pub(crate) const REFS: &str = "refs/pcc/ops";

/// Returns the ref under which an operation saves a session.
pub fn session_reference(operation: u64, session: &SessionName) -> String {
    format!("{REFS}/{operation}/{session}")
}

/// Returns the ref under which an operation logs a session's landing. It differs from [`session_reference`] because
/// one operation may both rebase a session and land it.
pub fn landing_reference(operation: u64, session: &SessionName) -> String {
    format!("{REFS}/{operation}.land/{session}")
}

/// Returns the operation's number in the name of one of the log's refs.
pub(crate) fn operation_number_of(reference: &str) -> Option<u64> {
    reference.strip_prefix(REFS)?.split(['/', '.']).nth(1)?.parse().ok()
}

/// Renames the `new` refs whose numbers the `existing` ones have taken, so that they come after all others. A commit
/// that is in the log already keeps the name that it has there.
pub(super) fn renumber_clashes(new: &mut [(String, Oid)], existing: &[(String, Oid)]) {
    let taken: BTreeSet<_> =
        existing.iter().filter_map(|(name, _)| operation_number_of(name)).collect();
    let new_numbers = new.iter().filter_map(|(name, _)| operation_number_of(name));
    let highest = new_numbers.chain(taken.iter().copied()).max().unwrap_or(0);

    for (name, commit) in new {
        if let Some((existing_name, _)) = existing.iter().find(|(_, other)| other == commit) {
            name.clone_from(existing_name);
        } else if let Some(number) = operation_number_of(name)
            && taken.contains(&number)
        {
            *name = name.replacen(&number.to_string(), &(number + highest).to_string(), 1);
        }
    }
}
