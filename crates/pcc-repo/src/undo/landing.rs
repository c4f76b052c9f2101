//! Undoes landings by moving their target back. It never moves a target back over a commit that anything else has put
//! on it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use pcc_core::error::{Error, Result};
use pcc_core::{BranchName, Oid};
use pcc_git::{Repo, short_name};

use super::concurrent_edit_warnings;
use crate::oplog::{self, BranchMove, Entry, Kind, Record};
use crate::project::Project;
use crate::state::merges::landed::{self, Landed, TargetCommit};
use crate::state::merges::replay::MergeMethod;
use crate::state::sessions::Sessions;
use crate::transaction::Transaction;
use crate::transaction::intent::{Intent, PendingLogEntry};
use crate::transaction::target::{self, LandLock};

/// A landing that is to be undone.
struct LoggedLanding<'a> {
    entry: &'a Entry,
    /// How the landing moved its target.
    target_move: &'a BranchMove,
}

/// Gives each landing's target the name that it has now, if `git branch -m` has renamed it since.
pub(super) fn follow_target_renames(project: &Project, entries: &mut [Entry]) -> Result<()> {
    let branches = project.repo.branches()?;
    let mut new_names = BTreeMap::new();
    for target_move in entries.iter_mut().filter_map(|entry| entry.record.moved.as_mut()) {
        if branches.local_tip(&target_move.branch).is_some() {
            continue;
        }
        let new_name = new_names
            .entry(target_move.branch.clone())
            .or_insert_with_key(|old| project.repo.renamed_to(&old.to_ref()));
        if let Some(new_name) = new_name {
            target_move.branch = BranchName::from_short(new_name.short());
        }
    }
    Ok(())
}

/// Whether a target still reflects a logged move. It does not if the command was interrupted after it had logged the
/// move, or if the move has been undone by any means.
pub(super) fn is_in_effect(project: &Project, target_move: &BranchMove) -> bool {
    // The repository may have pruned a commit that the target no longer has.
    let Ok(project) = &project.with_snapshots() else { return false };
    let BranchMove { branch, from, to } = target_move;
    let Ok(Some(tip)) = project.repo.branch_tip(branch) else { return false };
    let is_ancestor =
        |commit: &Oid, tip: &Oid| project.repo.is_ancestor(commit, tip).unwrap_or(false);

    let was_backwards = is_ancestor(to, from);
    if was_backwards {
        return !is_ancestor(from, &tip);
    }
    is_ancestor(to, &tip) || has_rewritten_copy(project, target_move, &tip)
}

/// Whether the target has rewritten a landing and kept its changes, as `git pull --rebase` does.
fn has_rewritten_copy(project: &Project, target_move: &BranchMove, tip: &Oid) -> bool {
    let BranchMove { branch, from, to } = target_move;
    let has_second_parent = matches!(project.repo.resolve(&format!("{to}^2")), Ok(Some(_)));
    let how = if has_second_parent { MergeMethod::MergeCommit } else { MergeMethod::Rebase };
    let landed = Landed { tip: to.clone(), how, before: Some(from.clone()), commit: to.clone() };
    let target = TargetCommit { commit: tip, branch: &branch.to_ref() };
    landed::locate_all(project, &[(&landed, target)])[0].is_some()
}

/// Undoes the landings of these entries, and returns one move for each target. `operation` is the undo's own number in
/// the log. Without one, this only says what it would do.
pub(super) fn undo_landings(
    transaction: &Transaction,
    mut entries: Vec<&Entry>,
    operation: Option<u64>,
    warnings: &mut Vec<String>,
) -> Result<Vec<BranchMove>> {
    if entries.is_empty() {
        return Ok(Vec::new());
    }
    let project = transaction.project();
    let land_lock = LandLock::try_acquire(project).ok_or_else(|| {
        Error::environment("a landing is in progress").hint("try again when it has ended")
    })?;

    entries.sort_by_key(|entry| Reverse(entry.record.at));
    let mut landings = Vec::new();
    for entry in entries {
        if let Some(target_move) = &entry.record.moved
            && is_in_effect(project, target_move)
        {
            landings.push(LoggedLanding { entry, target_move });
        }
    }

    let moves_back = plan_moves_back(&project.repo, &landings)?;
    let sessions = Sessions::load(project)?;
    for move_back in &moves_back {
        target::check_checkout(project, &sessions, move_back)?;
    }
    for move_back in &moves_back {
        let undone = landings_on(&landings, &move_back.branch);
        warnings.extend(warning_if_pushed(&project.repo, move_back, &undone)?);
    }
    let Some(operation) = operation else { return Ok(moves_back) };

    for move_back in &moves_back {
        let undone = landings_on(&landings, &move_back.branch);
        let references = undone
            .iter()
            .map(|landing| oplog::landing_reference(operation, &landing.entry.record.session))
            .collect();
        let intent = Intent::PendingLogEntry(PendingLogEntry::new(references, move_back));
        transaction.with_intent(intent, || {
            for landing in &undone {
                transaction.log(operation, record_of_undo(project, landing), &[])?;
            }
            let edits = transaction.restore_target(move_back, &land_lock)?;
            warnings.extend(concurrent_edit_warnings(&edits, move_back.to.as_str()));
            Ok(())
        })?;
    }
    Ok(moves_back)
}

fn landings_on<'a>(
    landings: &'a [LoggedLanding],
    branch: &BranchName,
) -> Vec<&'a LoggedLanding<'a>> {
    landings.iter().filter(|landing| landing.target_move.branch == *branch).collect()
}

/// Returns, for each target in order of name, the one move that undoes all of its landings, which come newest first.
/// It fails if a target has any other commit on top of one of them.
fn plan_moves_back(repo: &Repo, landings: &[LoggedLanding]) -> Result<Vec<BranchMove>> {
    let mut moves_back = BTreeMap::<&str, BranchMove>::new();
    for landing in landings {
        let BranchMove { branch, from, to } = landing.target_move;
        // This is where the target will be once its newer landings are undone.
        let tip = match moves_back.get(branch.as_str()) {
            Some(move_back) => Some(move_back.to.clone()),
            None => repo.branch_tip(branch)?,
        };

        if tip.as_ref() != Some(to) {
            let oldest = landings_on(landings, branch).pop().unwrap_or(landing);
            let revert = revert_command(repo, &oldest.target_move.from, to)?;
            let commit = to.short();
            if let Some(tip) = &tip
                && !repo.is_ancestor(to, tip)?
            {
                return Err(Error::environment(format!(
                    "{branch} has been rewritten since {commit} landed on it"
                ))
                .hint(format!("revert the landing with `{revert}`")));
            }
            return Err(Error::environment(format!(
                "{branch} has other commits on top of {commit}"
            ))
            .hint(format!("undo a later landing first, or use `{revert}`")));
        }

        let move_back = moves_back.entry(branch).or_insert_with(|| landing.target_move.reversed());
        move_back.to = from.clone();
    }
    Ok(moves_back.into_values().collect())
}

/// Returns the record that logs the undo of a landing.
fn record_of_undo(project: &Project, landing: &LoggedLanding) -> Record {
    let Entry { number, record, .. } = landing.entry;
    Record {
        kind: if record.kind == Kind::Undo { Kind::Restore } else { Kind::Undo },
        at: project.now(),
        undoes: Some(*number),
        moved: Some(landing.target_move.reversed()),
        ..record.clone()
    }
}

/// Returns a warning if a remote has one of the `landings`, newest first, that `move_back` takes off their target.
fn warning_if_pushed(
    repo: &Repo,
    move_back: &BranchMove,
    landings: &[&LoggedLanding],
) -> Result<Option<String>> {
    // Undoing an undo moves the target forwards, which takes nothing off it.
    if !repo.is_ancestor(&move_back.to, &move_back.from)? {
        return Ok(None);
    }
    let remote_branches = repo.remote_branches_of(&move_back.branch)?;
    for landing in landings {
        let landed_commit = &landing.target_move.to;
        for (remote_branch, remote_tip) in &remote_branches {
            if repo.is_ancestor(landed_commit, remote_tip)? {
                let name = short_name(remote_branch);
                return Ok(Some(format!(
                    "{} has been pushed, so {name} still has it, and your next pull brings it back. To revert it \
                     there too, run `git merge {name}` and `{}` on {}, and push",
                    landed_commit.short(),
                    revert_command(repo, &move_back.to, landed_commit)?,
                    move_back.branch,
                )));
            }
        }
    }
    Ok(None)
}

/// Returns the command line that reverts what a branch gained between two commits.
fn revert_command(repo: &Repo, from: &Oid, to: &Oid) -> Result<String> {
    let mut commands = Vec::new();
    let mut tip = to.clone();
    loop {
        let commits = repo.first_parent_commits(&tip, from, &BTreeSet::new())?;
        let Some(merge) = commits.iter().find(|commit| commit.parents.len() > 1) else {
            if !commits.is_empty() || commands.is_empty() {
                commands.push(format!("git revert {}..{}", from.short(), tip.short()));
            }
            return Ok(commands.join(" && "));
        };
        if merge.id != tip {
            commands.push(format!("git revert {}..{}", merge.id.short(), tip.short()));
        }

        // The side that has the target's earlier commit stays. It is the second if the session had merged its target.
        let mut mainline = 0;
        while mainline + 1 < merge.parents.len()
            && !repo.is_ancestor(from, &merge.parents[mainline])?
        {
            mainline += 1;
        }
        commands.push(format!("git revert -m {} {}", mainline + 1, merge.id.short()));
        tip = merge.parents[mainline].clone();
    }
}
