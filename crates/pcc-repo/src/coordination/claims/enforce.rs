//! Holds changes against other sessions' claims: an agent's edit, a commit, and a sandbox's import. Starts no git,
//! and parses nothing, unless a claim is on the very file.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::path::Path;

use pcc_core::claim::Target;
use pcc_core::error::Result;
use pcc_core::process::both;
use pcc_core::{Clash, Oid};
use pcc_git::{Change, WorktreePaths};
use pcc_merge::outline::{self, Comparison};
use pcc_store::{ClaimRecord, StateDir, Store};

use super::holders::Holders;
use super::{automatic, of_others};
use crate::coordination::merges;
use crate::project::Project;
use crate::state::sessions::{Session, Sessions};

type Found = Vec<(Target, ClaimRecord)>;

/// Others' claims on what differs between two texts of a file. `committed` is asked for only where it matters.
fn hits(
    store: &Store,
    worktree: &str,
    path: &Path,
    texts: impl FnOnce() -> Option<[Vec<u8>; 2]>,
    committed: impl FnOnce() -> Vec<u8>,
) -> Result<Found> {
    let mut found = of_others(store, worktree, &[Target::file(path, None)])?;
    // An edit that cannot be followed, or a file that cannot be parsed, may change anything.
    let Some([old, new]) = (!found.is_empty()).then(texts).flatten() else { return Ok(found) };
    let committed = LazyCell::new(committed);
    let compared = LazyCell::new(|| outline::compare(path, [&old, &new]));
    found.retain(|(_, claim)| {
        match claim.target.symbol.as_ref().and_then(|symbol| Some((symbol, compared.as_ref()?))) {
            // Putting back what is committed is how a trespass is mended.
            None => new.is_empty() || new != *committed,
            Some((symbol, Comparison { touched, was_broken })) => {
                let is_touched = touched.contains(symbol);
                let is_in_doubt = *was_broken && !is_touched || is_touched && old != *committed;
                match is_in_doubt
                    .then(|| outline::has_symbol_verbatim(path, &committed, symbol, [&old, &new]))
                    .flatten()
                {
                    Some([had_it, has_it]) if had_it != has_it => had_it,
                    _ => is_touched,
                }
            }
        }
    });
    Ok(found)
}

/// A merge that nothing has noticed yet ends claims too.
fn explained(
    project: &Project,
    roster: &Sessions,
    store: &Store,
    found: &Found,
) -> Result<Vec<Clash>> {
    let (mut clashes, merged) = both(
        || Holders::load(project, roster).enforced(found),
        || merges::reconcile(project, roster),
    );
    if !merged.is_ok_and(|events| events.is_empty()) {
        let left: BTreeSet<i64> = store.claims()?.iter().map(|it| it.id).collect();
        clashes.retain(|it| left.contains(&it.claim.id));
    }
    Ok(clashes)
}

pub fn of_edit(
    place: &WorktreePaths,
    path: &Path,
    texts: impl FnOnce() -> Option<[Vec<u8>; 2]>,
) -> Result<Vec<Clash>> {
    let state = StateDir::of(&place.common_dir);
    automatic::catch_up(&state, Some(path))?;
    let Some(store) = Store::open_existing(&state)? else { return Ok(Vec::new()) };
    let found = hits(&store, &place.id(), path, texts, || {
        pcc_git::read_committed_file(&place.git_dir, path)
    })?;
    if found.is_empty() {
        return Ok(Vec::new());
    }
    let project = Project::at(&place.git_dir)?;
    explained(&project, &Sessions::load(&project)?, &store, &found)
}

/// For what is staged in the checkout around the current folder, in the index that git has named.
pub fn of_commit(place: &WorktreePaths) -> Result<Vec<Clash>> {
    let state = StateDir::of(&place.common_dir);
    if !Store::exists(&state) {
        return Ok(Vec::new());
    }
    // Git lists the changes while the database opens. Nothing waits for that if nothing is claimed.
    let listing = std::thread::spawn(WorktreePaths::staged_changes);
    let store = Store::open(&state)?;
    if !store.has_claims_of_others(&place.id())? {
        return Ok(Vec::new());
    }
    let mut changes = listing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
    changes.retain(|it| {
        of_others(&store, &place.id(), &[Target::file(&it.path, None)])
            .is_ok_and(|found| !found.is_empty())
    });
    if changes.is_empty() {
        return Ok(Vec::new());
    }
    let project = Project::open_without_recovery(&place.root)?;
    let roster = Sessions::load(&project)?;
    let session = roster.find(&project, None)?;
    let incoming = project.repo.incoming_commit(&session.checkout);
    let mut clashes = of_changes(&project, &roster, session, &changes, incoming.as_ref())?;
    // Merging the holder's branch changes what it has claimed, and is what the claim was for.
    clashes.retain(|it| {
        incoming.is_none()
            || roster.named(&it.claim.session).is_none_or(|holder| holder.checkout.head != incoming)
    });
    Ok(clashes)
}

/// A change that only takes over what the holder or `incoming` has, as a merge does, is none of this session's.
pub fn of_changes(
    project: &Project,
    roster: &Sessions,
    session: &Session,
    changes: &[Change],
    incoming: Option<&Oid>,
) -> Result<Vec<Clash>> {
    let Some(store) = Store::open_existing(&project.state)? else { return Ok(Vec::new()) };
    let holders = Holders::load(project, roster);
    let repo = &project.repo;
    let mut found = Found::new();
    for Change { path, old_id, new_id, .. } in changes {
        let text =
            |id| repo.read_blobs([id]).ok().and_then(|mut all| all.pop()).unwrap_or_default();
        let is_taken_over = |claim: &ClaimRecord| {
            let own = holders.holder(claim).and_then(|it| it.checkout.head.as_ref());
            let has_the_same = |commit: &Oid| {
                let theirs = repo.file_at(commit, path).unwrap_or_default();
                let ours = text(new_id);
                theirs == ours
                    || claim.target.symbol.as_ref().is_some_and(|symbol| {
                        outline::touched_symbols(path, [&theirs, &ours])
                            .is_some_and(|all| !all.contains(symbol))
                    })
            };
            own.into_iter().chain(incoming).any(has_the_same)
        };
        let of_file = hits(
            &store,
            &session.checkout.id,
            path,
            || Some([text(old_id), text(new_id)]),
            || text(old_id),
        )?;
        found.extend(of_file.into_iter().filter(|(_, claim)| !is_taken_over(claim)));
    }
    if found.is_empty() { Ok(Vec::new()) } else { explained(project, roster, &store, &found) }
}
