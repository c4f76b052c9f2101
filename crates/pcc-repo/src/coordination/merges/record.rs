//! Stores the merges that a scan has found, once each. That ends the merged session's claims, tells the sessions that
//! it concerns, and gives those that were stacked on it a new target.

use jiff::SignedDuration;
use pcc_core::error::Result;
use pcc_core::{Oid, variant_name};
use pcc_git::short_name;
use pcc_store::{LandingRecord, Store};

use crate::coordination::claims::automatic;
use crate::notifications;
use crate::project::Project;
use crate::state::merges::recorded::{self, Event, Merge};
use crate::state::merges::scan::Watched;
use crate::state::merges::stacks::Unstacked;
use crate::state::sessions::Session;
use crate::state::{RepoState, SessionView};
use crate::transaction::Transaction;

/// How long a deleted branch stays watched. After that, `git gc` may have taken its commits.
const WATCH_DELETED_BRANCH_FOR: SignedDuration = SignedDuration::from_hours(30 * 24);

/// Loads the repository's state and records its merges. Returns those that nothing had noticed before.
pub fn reconcile(project: &Project) -> Result<Vec<Event>> {
    record(project, &RepoState::load(project)?)
}

/// Records the merges of a loaded state, and returns those that nothing had noticed before.
///
/// Retargeting a stacked session needs the repository lock. If another command keeps that, everything is left for the
/// next call, since a scan finds the same merges again.
pub fn record(project: &Project, state: &RepoState) -> Result<Vec<Event>> {
    if state.scan().unstacked.is_empty() {
        return store_merges(project, state);
    }
    match Transaction::begin_unless_busy(project) {
        Some(transaction) => record_in(&transaction, state),
        None => Ok(Vec::new()),
    }
}

/// Does the same as [`record`] for a caller that has a transaction.
pub fn record_in(transaction: &Transaction, state: &RepoState) -> Result<Vec<Event>> {
    for unstacked in &state.scan().unstacked {
        retarget(transaction, state, unstacked)?;
    }
    store_merges(transaction.project(), state)
}

/// Gives a session the target of its merged parent.
fn retarget(transaction: &Transaction, state: &RepoState, unstacked: &Unstacked) -> Result<()> {
    let project = transaction.project();
    let scan = state.scan();
    let child = &scan.tracked[unstacked.session];

    // The parent may have been rewritten before it landed. Only its reflog shows that the session holds its earlier
    // commits, and that is deleted with its branch.
    if let Some(parent) = &scan.tracked[unstacked.parent].branch
        && let Some(landing) = &scan.ahead_behind[unstacked.parent].landing
        && let Some(tip) = &child.tip
        && let Some(left_at) = child.fork_point_from_parent(project, &parent.to_ref(), tip)
        && !project.repo.is_ancestor(&left_at, &landing.tip)?
    {
        let merge = Merge::describe(project, state.sessions(), &scan.branches, parent, landing)?;
        let record = LandingRecord {
            how: merge.how,
            commit: merge.commit,
            remote_target: None,
            before: landing.replayed.as_ref().and_then(|landed| landed.before.clone()),
            was_rewritten: true,
        };
        Store::open(&project.state)?.add_landing(&left_at, &record)?;
    }

    let git_dir = &state.sessions().all[unstacked.session].checkout.git_dir;
    transaction.update_session(git_dir, |meta| meta.target = child.target.clone())
}

fn store_merges(project: &Project, state: &RepoState) -> Result<Vec<Event>> {
    let scan = state.scan();
    let now = project.now();
    let mut merged = Vec::new();
    let mut changed = Vec::new();
    for (index, (tracked, ahead_behind)) in scan.tracked.iter().zip(&scan.ahead_behind).enumerate()
    {
        let Some(branch) = &tracked.branch else { continue };
        let is_repeat = scan.tracked[..index].iter().any(|other| other.branch == tracked.branch);
        if is_repeat || tracked.is_trunk(&scan.branches) {
            continue;
        }
        let last_seen = scan.last_seen.iter().find(|watched| watched.branch == *branch);
        if let Some(landing) = &ahead_behind.landing {
            merged.push((branch, landing, last_seen.is_some()));
        } else if let Some(watched) = scan.as_watched(index, now)
            && watched.work.is_some()
            && last_seen.is_none_or(|seen| watched != Watched { at: now, ..seen.clone() })
        {
            changed.push((watched, ahead_behind.is_reverted));
        }
    }
    let is_long_deleted = |watched: &&Watched| {
        scan.branches.local_or_remote_tip(&watched.branch).is_none()
            && now.duration_since(watched.at) > WATCH_DELETED_BRANCH_FOR
    };
    let long_deleted: Vec<_> = scan.last_seen.iter().filter(is_long_deleted).collect();
    if merged.is_empty() && changed.is_empty() && long_deleted.is_empty() {
        return Ok(Vec::new());
    }

    let store = Store::open(&project.state)?;
    let earlier = if changed.is_empty() { Vec::new() } else { recorded::stored(project)? };
    store.in_transaction(|| {
        for (watched, is_reverted) in &changed {
            store.watch_branch(&watched.branch, watched)?;
            // The branch may have been merged before, and that merge undone or reverted.
            for Event { id, merge } in &earlier {
                if merge.branch == watched.branch
                    && merge.tip == watched.tip
                    && (*is_reverted || !merge.is_still_there(project, &scan.branches))
                {
                    store.delete_merge(*id)?;
                }
            }
        }
        long_deleted.iter().try_for_each(|watched| store.stop_watching(&watched.branch))
    })?;

    let mut new_merges = Vec::new();
    for (branch, landing, is_watched) in merged {
        if is_watched || !store.has_merge(branch, &landing.work)? {
            let merge =
                Merge::describe(project, state.sessions(), &scan.branches, branch, landing)?;
            new_merges.push((merge, &landing.work));
        }
    }
    // Merges that are found together, as those of a batch are, are stored in the order in which they were made.
    let graph =
        project.repo.reachability_graph(new_merges.iter().map(|(merge, _)| &merge.commit))?;
    new_merges.sort_by_cached_key(|(merge, _)| graph.count_exclusive_commits(&merge.commit, &[]));

    let mut events = Vec::new();
    for (merge, work) in new_merges {
        events.extend(announce(project, state, &store, merge, work)?);
    }
    Ok(events)
}

/// Stores one merge and tells the sessions. Returns `None` if another process has stored it first.
fn announce(
    project: &Project,
    state: &RepoState,
    store: &Store,
    merge: Merge,
    work: &Oid,
) -> Result<Option<Event>> {
    let concerned: Vec<&Session> = state
        .views()
        .filter(|view| is_concerned(project, state, view, &merge))
        .map(|view| view.session)
        .collect();
    // Edits from before the merge must not turn into claims after it.
    automatic::claim_recorded_edits(&project.state, None)?;

    store.in_transaction(|| {
        let id = store.add_merge(&merge.branch, work, &merge)?;
        let mut readers = if id.is_some() { concerned } else { Vec::new() };
        for subscription in store.subscriptions()? {
            if subscription.branch == merge.branch.as_str() {
                readers.extend(
                    state.sessions().with_worktree_id(&subscription.worktree, subscription.at),
                );
            }
        }
        let key = format!("merge {} {work} {}", merge.branch, merge.commit);
        for reader in readers {
            let text = message_for(state, reader, &merge);
            notifications::post(
                store,
                reader,
                &key,
                notifications::NotificationKind::Merge,
                None,
                &text,
            )?;
        }

        if id.is_some() {
            let holder = state.sessions().on_branch(&merge.branch);
            store.delete_claims_of(
                holder.map(|session| &*session.checkout.id),
                Some(&merge.branch),
            )?;
        }
        store.stop_watching(&merge.branch)?;
        Ok(id.map(|id| Event { id, merge: merge.clone() }))
    })
}

/// Whether a session is the merged one, or has work that is now behind its target because of the merge.
fn is_concerned(project: &Project, state: &RepoState, view: &SessionView, merge: &Merge) -> bool {
    if view.session.checkout.branch.as_ref() == Some(&merge.branch) {
        return true;
    }
    if view.ahead_behind.is_merged() && !state.agents().is_busy(view.session) {
        return false;
    }
    let (Some(target), Some(tip)) = (&view.branch.target, &view.branch.tip) else { return false };
    let is_affected = |name: &str| [&*merge.target, &*merge.branch].contains(&short_name(name));
    if !is_affected(target)
        && !state.branches().counterpart(target).is_some_and(|name| is_affected(&name))
    {
        return false;
    }
    let has_merge = state.scan().graph.is_ancestor(&merge.commit, tip);
    !has_merge.unwrap_or_else(|| project.repo.is_ancestor(&merge.commit, tip).unwrap_or(true))
}

fn message_for(state: &RepoState, reader: &Session, merge: &Merge) -> String {
    let next_step = if reader.checkout.branch.as_ref() == Some(&merge.branch) {
        "That is your branch, and your claims have ended."
    } else if state.agents().unfinished_run(reader).is_some() {
        "Your sandbox keeps the older files; your branch can be rebased after this run."
    } else {
        "When your work is at a good point, catch up with `git pcc rebase`."
    };
    format!(
        "{} was merged into {} ({}, {}). {next_step}",
        merge.branch,
        merge.target,
        variant_name(merge.how).replace('_', " "),
        merge.commit.short()
    )
}
