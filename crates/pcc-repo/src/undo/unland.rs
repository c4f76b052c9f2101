//! Moves a target back over its landings, but never over a commit that anything else has put on it.

use std::collections::{BTreeMap, BTreeSet};

use crate::transaction::Transaction;
use crate::transaction::target::{self, LandLock};
use pcc_core::Oid;
use pcc_core::error::{Error, Result};
use pcc_git::{ConcurrentEdits, Repo, Snapshot, short_name};
use pcc_store::Lock;

use crate::oplog::{self, BranchMove, Entry, Kind, Record};
use crate::project::Project;
use crate::state::merges::landed::{self, Goal, Landed};
use crate::state::merges::replay::How;
use crate::state::sessions::{Session, Sessions};
use crate::transaction::intent::{Intent, PendingLogEntry};

/// Gives each landing's target the name that it has now, if `git branch -m` has renamed it since.
pub(super) fn follow_renames(project: &Project, entries: &mut [Entry]) -> Result<()> {
    let branches = project.repo.branches()?;
    let mut new_names = BTreeMap::new();
    for moved in entries.iter_mut().filter_map(|it| it.record.moved.as_mut()) {
        if branches.local_tip(&moved.branch).is_none() {
            let look_up = |old: &String| project.repo.renamed_to(&format!("refs/heads/{old}"));
            if let Some(name) = new_names.entry(moved.branch.clone()).or_insert_with_key(look_up) {
                moved.branch = short_name(name).to_owned();
            }
        }
    }
    Ok(())
}

/// False if it was logged and then cut off, or has been taken back by any means.
pub(super) fn is_in_effect(project: &Project, moved: &BranchMove) -> bool {
    // The repository may have pruned a commit that the target no longer has.
    let Ok(project) = &project.with_snapshots() else { return false };
    let has = |commit: &Oid, tip: &Oid| project.repo.is_ancestor(commit, tip).unwrap_or(false);
    let Some(tip) = project.repo.branch_tip(&moved.branch).ok().flatten() else { return false };
    let was_backwards = has(&moved.to, &moved.from);
    if was_backwards {
        return !has(&moved.from, &tip);
    }
    has(&moved.to, &tip) || is_there_in_another_form(project, moved, &tip)
}

/// Whether the target has rewritten a landing and kept its changes, as `git pull --rebase` does.
fn is_there_in_another_form(
    project: &Project,
    BranchMove { branch, from, to }: &BranchMove,
    tip: &Oid,
) -> bool {
    let is_a_merge = project.repo.resolve(&format!("{to}^2")).is_ok_and(|it| it.is_some());
    let how = if is_a_merge { How::MergeCommit } else { How::Rebase };
    let landed = Landed { tip: to.clone(), how, before: Some(from.clone()), commit: to.clone() };
    let goal = Goal { commit: tip, branch: &format!("refs/heads/{branch}") };
    landed::locate_all(project, &[(&landed, goal)])[0].is_some()
}

/// Without an operation, only says what it would do.
pub(super) fn take_back(
    project: &Project,
    mut entries: Vec<&Entry>,
    operation: Option<u64>,
    transaction: &Transaction,
    warnings: &mut Vec<String>,
) -> Result<Vec<BranchMove>> {
    if entries.is_empty() {
        return Ok(Vec::new());
    }
    let lock = LandLock::try_acquire(project).ok_or_else(|| {
        Error::environment("a landing is under way").hint("try again when it has ended")
    })?;
    entries.sort_by_key(|it| std::cmp::Reverse(it.record.at));
    let steps: Vec<_> = entries
        .iter()
        .filter_map(|it| {
            Some((*it, it.record.moved.as_ref().filter(|it| is_in_effect(project, it))?))
        })
        .collect();
    let mut moves = BTreeMap::<&str, BranchMove>::new();
    for (_, BranchMove { branch, from, to }) in &steps {
        let tip = moves
            .get(&**branch)
            .map_or_else(|| project.repo.branch_tip(branch), |it| Ok(Some(it.to.clone())))?;
        if tip.as_ref() != Some(to) {
            let first =
                steps.iter().rfind(|(_, it)| it.branch == *branch).map_or(from, |(_, it)| &it.from);
            let revert = revert_command(&project.repo, first, to)?;
            if let Some(tip) = &tip
                && !project.repo.is_ancestor(to, tip)?
            {
                return Err(Error::environment(format!(
                    "{branch} has been rewritten since {} landed on it",
                    to.short()
                ))
                .hint(format!("take the landing back with `{revert}`")));
            }
            return Err(Error::environment(format!(
                "{branch} has other commits on top of {}",
                to.short()
            ))
            .hint(format!("undo a later landing first, or use `{revert}`")));
        }
        moves
            .entry(branch)
            .or_insert_with(|| BranchMove {
                branch: branch.clone(),
                from: to.clone(),
                to: to.clone(),
            })
            .to = from.clone();
    }
    let sessions = Sessions::load(project)?;
    for branch_move in moves.values() {
        target::check_checkout(project, &sessions, branch_move)?;
    }
    for whole in moves.values() {
        let landings = steps.iter().map(|(_, it)| *it).filter(|it| it.branch == whole.branch);
        warnings.extend(warning_if_pushed(&project.repo, whole, landings)?);
    }
    for (operation, whole) in moves.values().filter_map(|it| Some((operation?, it))) {
        let own: Vec<_> = steps.iter().filter(|(_, it)| it.branch == whole.branch).collect();
        let references =
            own.iter().map(|(it, _)| oplog::reference(operation, &it.record.session, true));
        let pending = PendingLogEntry::new(references.collect(), whole);
        transaction.with_intent(Intent::PendingLogEntry(pending), || {
            for (entry, BranchMove { branch, from, to }) in &own {
                let kind = if entry.record.kind == Kind::Undo { Kind::Restore } else { Kind::Undo };
                let moved =
                    Some(BranchMove { branch: branch.clone(), from: to.clone(), to: from.clone() });
                let at = project.now();
                let undoes = Some(entry.number);
                transaction.log(
                    operation,
                    Record { kind, at, undoes, moved, ..entry.record.clone() },
                    &[],
                )?;
            }
            let edits = transaction.restore_target(whole, &lock)?;
            warnings.extend(super::warnings_about(&edits, whole.to.as_str()));
            Ok(())
        })?;
    }
    Ok(moves.into_values().collect())
}

/// `landings` are those that `undone` takes off their target, newest first.
fn warning_if_pushed<'a>(
    repo: &Repo,
    undone: &BranchMove,
    landings: impl Iterator<Item = &'a BranchMove>,
) -> Result<Option<String>> {
    if !repo.is_ancestor(&undone.to, &undone.from)? {
        return Ok(None);
    }
    let remote_branches = repo.remote_branches_of(&undone.branch)?;
    for landing in landings {
        for (name, tip) in &remote_branches {
            if repo.is_ancestor(&landing.to, tip)? {
                let name = short_name(name);
                return Ok(Some(format!(
                    "{} has been pushed, so {name} still has it, and your next pull brings it back. To take it back \
                     there too, run `git merge {name}` and `{}` on {}, and push",
                    landing.to.short(),
                    revert_command(repo, &undone.to, &landing.to)?,
                    undone.branch,
                )));
            }
        }
    }
    Ok(None)
}

/// The command line that reverts what a branch gained between two commits.
fn revert_command(repo: &Repo, from: &Oid, to: &Oid) -> Result<String> {
    let first_parents = |tip: &Oid| repo.first_parent_commits(tip, from, &BTreeSet::new());
    let mut commands = Vec::new();
    let mut tip = to.clone();
    loop {
        let line = first_parents(&tip)?;
        let Some(merge) = line.iter().find(|commit| commit.parents.len() > 1) else {
            if !line.is_empty() || commands.is_empty() {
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
