//! Moves a target back over its landings, but never over a commit that anything else has put on it.

use std::collections::BTreeMap;

use crate::error::{Error, Result};
use crate::model::Oid;
use crate::ops::journal::{self, Entry, Kind, Move, Record};
use crate::ops::underway::Logging;
use crate::ops::{Project, land};
use crate::store::Lock;

/// False if it was logged and then cut off, or has been taken back by any means.
pub(super) fn is_in_effect(project: &Project, moved: &Move) -> bool {
    let has = |commit: &Oid, tip: &Oid| project.repo.is_ancestor(commit, tip).unwrap_or(false);
    let was_backwards = has(&moved.to, &moved.from);
    let tip = project.repo.branch_tip(&moved.branch).ok().flatten();
    tip.is_some_and(
        |tip| if was_backwards { !has(&moved.from, &tip) } else { has(&moved.to, &tip) },
    )
}

/// Without an operation, only says what it would do.
pub(super) fn take_back(
    project: &Project,
    mut entries: Vec<&Entry>,
    operation: Option<u64>,
    turn: &Lock,
) -> Result<Vec<Move>> {
    if entries.is_empty() {
        return Ok(Vec::new());
    }
    let queue = land::try_turn(project).ok_or_else(|| {
        Error::environment("a landing is under way").hint("try again when it has ended")
    })?;
    entries.sort_by_key(|it| std::cmp::Reverse(it.record.at));
    let steps = Vec::from_iter(entries.iter().filter_map(|it| {
        Some((*it, it.record.moved.as_ref().filter(|it| is_in_effect(project, it))?))
    }));
    let mut moves = BTreeMap::<&str, Move>::new();
    for (_, Move { branch, from, to }) in &steps {
        let tip = moves
            .get(&**branch)
            .map_or_else(|| project.repo.branch_tip(branch), |it| Ok(Some(it.to.clone())))?;
        if tip.as_ref() != Some(to) {
            return Err(Error::environment(format!(
                "{branch} has other commits on top of {}",
                to.short()
            ))
            .hint(format!(
                "undo a later landing first, or use `git revert {}..{}`",
                from.short(),
                to.short()
            )));
        }
        moves
            .entry(branch)
            .or_insert_with(|| Move { branch: branch.clone(), from: to.clone(), to: to.clone() })
            .to = from.clone();
    }
    moves.values().try_for_each(|it| land::check_checkout(project, it))?;
    for (operation, whole) in moves.values().filter_map(|it| Some((operation?, it))) {
        let own = Vec::from_iter(steps.iter().filter(|(_, it)| it.branch == whole.branch));
        let references =
            own.iter().map(|(it, _)| journal::reference(operation, &it.record.session, true));
        Logging::of(&Vec::from_iter(references), whole).before(project, || {
            for (entry, Move { branch, from, to }) in &own {
                let kind = if entry.record.kind == Kind::Undo { Kind::Restore } else { Kind::Undo };
                let moved =
                    Some(Move { branch: branch.clone(), from: to.clone(), to: from.clone() });
                let (at, undoes) = (jiff::Timestamp::now(), Some(entry.number));
                Record { kind, at, undoes, moved, ..entry.record.clone() }.save(
                    project,
                    operation,
                    &[],
                    turn,
                )?;
            }
            land::advance(project, whole, "git-pcc: undo", &queue)?.then_some(()).ok_or_else(|| {
                Error::environment(format!("{} has just moved", whole.branch))
                    .hint("look at it, and try again")
            })
        })?;
    }
    Ok(moves.into_values().collect())
}
