//! Checks changes against other sessions' claims: an agent's edit, a commit, and the commits imported from a
//! sandbox. It starts no git process and parses nothing unless a changed file is claimed.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::path::Path;

use pcc_core::claim::Target;
use pcc_core::error::Result;
use pcc_core::process::run_both;
use pcc_core::{ClaimConflict, Oid};
use pcc_git::{Change, Repo, WorktreePaths};
use pcc_merge::outline::{self, Comparison};
use pcc_store::{ClaimRecord, StateDir, Store};

use super::holders::Holders;
use super::{Overlap, automatic, claims_of_others};
use crate::coordination::merges;
use crate::project::Project;
use crate::state::sessions::{Session, Sessions};

/// Returns other sessions' claims that a change to a file violates.
///
/// `read_texts` returns the file before and after the change, and `read_committed` returns its committed version.
/// Each is called only if the answer depends on it.
fn violated_claims(
    store: &Store,
    worktree_id: &str,
    path: &Path,
    read_texts: impl FnOnce() -> Option<[Vec<u8>; 2]>,
    read_committed: impl FnOnce() -> Vec<u8>,
) -> Result<Vec<Overlap>> {
    let mut overlaps = claims_of_others(store, worktree_id, &[Target::file(path, None)])?;
    if overlaps.is_empty() {
        return Ok(overlaps);
    }
    // An edit whose result is unknown may change anything in the file.
    let Some([old, new]) = read_texts() else { return Ok(overlaps) };

    let committed = LazyCell::new(read_committed);
    let comparison = LazyCell::new(|| outline::compare(path, [&old, &new]));
    overlaps.retain(|Overlap { record, .. }| {
        if let Some(symbol) = &record.target.symbol
            && let Some(Comparison { touched, was_broken }) = &*comparison
        {
            let is_touched = touched.contains(symbol);
            // The edit may be restoring the committed symbol, or an earlier syntax error may hide that it changes it.
            let is_in_doubt = if is_touched { old != *committed } else { *was_broken };
            if is_in_doubt
                && let Some([was_as_committed, is_as_committed]) =
                    outline::has_symbol_verbatim(path, &committed, symbol, [&old, &new])
                && was_as_committed != is_as_committed
            {
                return was_as_committed;
            }
            return is_touched;
        }
        // The claim is on the whole file, or the file cannot be parsed. Restoring the committed version is allowed,
        // since that is how a violation is undone.
        new.is_empty() || new != *committed
    });
    Ok(overlaps)
}

/// Turns overlaps into clashes. Meanwhile it looks for merges that nothing has noticed yet, since those end claims.
fn to_clashes(
    project: &Project,
    sessions: &Sessions,
    store: &Store,
    overlaps: &[Overlap],
) -> Result<Vec<ClaimConflict>> {
    let (mut clashes, new_merges) = run_both(
        || Holders::load(project, sessions).enforced_clashes(overlaps),
        || merges::reconcile(project),
    );
    let nothing_was_merged = new_merges.is_ok_and(|merges| merges.is_empty());
    if !nothing_was_merged {
        let remaining: BTreeSet<i64> = store.claims()?.iter().map(|record| record.id).collect();
        clashes.retain(|clash| remaining.contains(&clash.claim.id));
    }
    Ok(clashes)
}

/// Returns the clashes of an agent's edit. `read_texts` returns the file before and after the edit, if known.
pub fn check_edit(
    worktree: &WorktreePaths,
    path: &Path,
    read_texts: impl FnOnce() -> Option<[Vec<u8>; 2]>,
) -> Result<Vec<ClaimConflict>> {
    let state = StateDir::of(&worktree.common_dir);
    automatic::claim_recorded_edits(&state, Some(path))?;
    let Some(store) = Store::open_existing(&state)? else { return Ok(Vec::new()) };

    let read_committed = || pcc_git::read_committed_file(&worktree.git_dir, path);
    let overlaps = violated_claims(&store, &worktree.id(), path, read_texts, read_committed)?;
    if overlaps.is_empty() {
        return Ok(Vec::new());
    }
    let project = Project::open_git_dir(&worktree.git_dir)?;
    to_clashes(&project, &Sessions::load(&project)?, &store, &overlaps)
}

/// Returns the clashes of what is staged in the current checkout, in the index that git has named to its hook.
pub fn check_staged_changes(worktree: &WorktreePaths) -> Result<Vec<ClaimConflict>> {
    let state = StateDir::of(&worktree.common_dir);
    if !Store::exists(&state) {
        return Ok(Vec::new());
    }
    // Git lists the changes while the database opens. If nothing is claimed, we do not wait for the list.
    let listing = std::thread::spawn(WorktreePaths::staged_changes);
    let store = Store::open(&state)?;
    if !store.has_claims_of_others(&worktree.id())? {
        return Ok(Vec::new());
    }
    let mut changes = listing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
    changes.retain(|change| {
        claims_of_others(&store, &worktree.id(), &[Target::file(&change.path, None)])
            .is_ok_and(|overlaps| !overlaps.is_empty())
    });
    if changes.is_empty() {
        return Ok(Vec::new());
    }

    let project = Project::open_without_recovery(&worktree.root)?;
    let sessions = Sessions::load(&project)?;
    let session = sessions.find(&project, None)?;
    let incoming = project.repo.incoming_commit(&session.checkout);
    let mut clashes = check_changes(&project, &sessions, session, &changes, incoming.as_ref())?;
    if incoming.is_some() {
        // Merging the holder's branch changes what the holder has claimed, and is what the claim was for.
        clashes.retain(|clash| {
            sessions
                .named(&clash.claim.session)
                .is_none_or(|holder| holder.checkout.head != incoming)
        });
    }
    Ok(clashes)
}

/// Returns the clashes of a session's changes. `incoming` is the commit that is being merged or picked, if any.
///
/// A change that only takes over the version of the claim's holder or of `incoming`, as a merge does, is not this
/// session's change.
pub fn check_changes(
    project: &Project,
    sessions: &Sessions,
    session: &Session,
    changes: &[Change],
    incoming: Option<&Oid>,
) -> Result<Vec<ClaimConflict>> {
    let Some(store) = Store::open_existing(&project.state)? else { return Ok(Vec::new()) };
    let holders = Holders::load(project, sessions);
    let repo = &project.repo;

    let mut overlaps = Vec::new();
    for change in changes {
        let read_old = || blob_or_empty(repo, &change.old_id);
        let read_texts = || Some([read_old(), blob_or_empty(repo, &change.new_id)]);
        let worktree_id = &session.checkout.id;
        for overlap in violated_claims(&store, worktree_id, &change.path, read_texts, read_old)? {
            let holder = holders.holder(&overlap.record);
            let holders_head = holder.and_then(|holder| holder.checkout.head.as_ref());
            let mut sources = holders_head.into_iter().chain(incoming);
            if !sources.any(|source| takes_version_of(repo, change, &overlap.record, source)) {
                overlaps.push(overlap);
            }
        }
    }
    if overlaps.is_empty() {
        return Ok(Vec::new());
    }
    to_clashes(project, sessions, &store, &overlaps)
}

/// Whether the claimed file or symbol is, after the change, as `source` has it.
fn takes_version_of(repo: &Repo, change: &Change, claim: &ClaimRecord, source: &Oid) -> bool {
    let theirs = repo.file_at(source, &change.path).unwrap_or_default();
    let ours = blob_or_empty(repo, &change.new_id);
    if theirs == ours {
        return true;
    }
    let Some(symbol) = &claim.target.symbol else { return false };
    outline::touched_symbols(&change.path, [&theirs, &ours])
        .is_some_and(|differing| !differing.contains(symbol))
}

/// Reads a blob. The missing side of an addition or a deletion is empty.
fn blob_or_empty(repo: &Repo, id: &Oid) -> Vec<u8> {
    repo.read_blobs([id]).ok().and_then(|mut blobs| blobs.pop()).unwrap_or_default()
}
