//! Notices that a task's landed work has been taken off its target, as by a reset or a revert, after its session was
//! removed. Work that was only rebased, squashed or amended there is still on the target. It writes nothing to git.

use std::collections::{BTreeSet, HashMap};

use pcc_core::Oid;
use pcc_core::error::{OrLog, Result};
use pcc_git::Repo;

use super::{Dependency, Editor, Stage, Stop, Task, TaskId};
use crate::project::Project;
use crate::state::RepoState;
use crate::state::merges::{copies, landed, reverts};

/// Looks at the tasks that an open one builds on, and at those whose work was missing the last time. Any other may
/// have been taken off on purpose, and is left as it is.
pub fn follow_dependencies(project: &Project, state: &RepoState, editor: &mut Editor) {
    let mut ids = BTreeSet::new();
    for task in editor.tasks() {
        if task.progress.is_rolled_back {
            ids.insert(task.id);
        }
        if task.stage().is_open() && !task.stage().has_landed() {
            for dependency in &task.spec.after {
                if let Dependency::Task(parents) = dependency {
                    ids.extend(parents);
                }
            }
        }
    }
    for id in ids {
        follow(project, state, id, editor);
    }
}

/// Hands a landed task to the user if its work has left its target, and counts it as landed again if that is back.
pub fn follow(project: &Project, state: &RepoState, id: TaskId, editor: &mut Editor) {
    let Some(task) = editor.get(id) else { return };
    let Some(target) = task.spec.target.clone() else { return };
    let Some(tip) = state.branches().tip(&target) else { return };
    if task.progress.is_rolled_back {
        if is_work_in(project, task, tip) == Some(true) {
            editor.change(id, |progress| progress.is_rolled_back = false);
            editor.move_to(id, Stage::Landed, &format!("is on {} again", target.short()));
        }
    } else if *task.stage() == Stage::Landed
        && !state.sessions().all.iter().any(|session| task.has_session(session))
        && is_work_in(project, task, tip) == Some(false)
    {
        let reason = format!("it had landed, but its work is no longer on {}", target.short());
        let note = format!("needs you: {reason}");
        editor.change(id, |progress| progress.is_rolled_back = true);
        editor.move_to(id, Stage::NeedsYou(Stop::new(reason, Stage::ToRun)), &note);
    }
}

/// Whether `tip` has the work with which a task landed. It is `None` if git cannot tell, as when that commit is pruned,
/// or when the work was merged on a forge, which a local branch may simply not have caught up with.
pub fn is_work_in(project: &Project, task: &Task, tip: &Oid) -> Option<bool> {
    if task.progress.pull_request.is_some() {
        return None;
    }
    let commit = task.progress.commit.as_ref()?;
    if is_reverted(project, commit, tip) {
        return Some(false);
    }
    is_commit_in(&project.repo, commit, tip).or_log("cannot look for the work of a landed task")
}

/// Whether `tip` has a commit that says that it reverts the landing which ended at `commit`.
fn is_reverted(project: &Project, commit: &Oid, tip: &Oid) -> bool {
    let records = landed::load_records(project);
    let Some(record) = records.iter().find(|record| record.landed.commit == *commit) else {
        return false;
    };
    project.repo.is_ancestor(commit, tip).unwrap_or(false)
        && reverts::find_all(project, &[(&record.landed, tip)])
            .into_iter()
            .flatten()
            .any(|revert| revert.is_declared)
}

fn is_commit_in(repo: &Repo, commit: &Oid, tip: &Oid) -> Result<bool> {
    if repo.is_ancestor(commit, tip)? {
        return Ok(true);
    }
    let originals = repo.authored_commits(&[repo.commit_info(commit)?])?;
    if copies::find(repo, &originals, tip, commit)?.iter().any(Option::is_some) {
        return Ok(true);
    }
    match originals.first().and_then(|original| original.parents.first()) {
        Some(parent) => has_most_changes(repo, parent, commit, tip),
        None => Ok(false),
    }
}

/// Whether `tip` has more than half of the changes from `parent` to `commit`. Each file that is made or deleted counts
/// as one change, and so does each line that is added or removed.
fn has_most_changes(repo: &Repo, parent: &Oid, commit: &Oid, tip: &Oid) -> Result<bool> {
    let mut changes = 0;
    let mut present = 0;
    for path in repo.paths_that_differ(parent, commit)? {
        let versions = [parent, commit, tip].map(|version| repo.file_at(version, &path));
        // How often each version has each line. `None` stands for the file itself.
        let mut counts: HashMap<Option<&[u8]>, [usize; 3]> = HashMap::new();
        for (index, content) in versions.iter().enumerate() {
            let Some(content) = content else { continue };
            counts.entry(None).or_default()[index] += 1;
            for line in content.split(|byte| *byte == b'\n').filter(|line| !line.is_empty()) {
                counts.entry(Some(line)).or_default()[index] += 1;
            }
        }
        for [before, after, now] in counts.into_values() {
            if after != before {
                changes += 1;
                present += usize::from(now.cmp(&before) == after.cmp(&before));
            }
        }
    }
    Ok(present * 2 > changes)
}
