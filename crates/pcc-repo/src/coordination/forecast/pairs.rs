//! Chooses the pairs of commits that a forecast merges, and lists what each side has changed.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use pcc_core::Oid;
use pcc_core::error::{Error, Result};
use pcc_git::{Change, Repo};

use super::Scope;
use super::work::Work;
use crate::project::Project;
use crate::state::merges::scan::MergeScan;
use crate::state::sessions::Sessions;

/// Two commits that are to be merged.
pub struct Pair {
    /// Ours and theirs. A target, or the trunk, comes second.
    pub sides: [MergeSide; 2],
    /// Whether the sides are sessions that have one target, and no commit in common that it lacks.
    pub are_siblings: bool,
}

/// One side of a merge.
#[derive(Clone)]
pub struct MergeSide {
    /// The name of its session or branch.
    pub name: String,
    pub range: CommitRange,
}

/// The commits between which the changes are one side's own.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct CommitRange {
    pub base: Oid,
    pub tip: Oid,
}

/// The files that each side has changed.
pub type Changes = BTreeMap<CommitRange, Vec<Change>>;

/// What identifies a change to a file's content, whichever side has made it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileEdit<'a> {
    pub path: &'a Path,
    pub old_id: &'a Oid,
    pub new_id: &'a Oid,
}

impl<'a> FileEdit<'a> {
    pub fn of(change: &'a Change) -> Self {
        Self { path: &change.path, old_id: &change.old_id, new_id: &change.new_id }
    }
}

impl Pair {
    fn new(ours: MergeSide, theirs: MergeSide) -> Self {
        Self { sides: [ours, theirs], are_siblings: false }
    }

    pub fn names(&self) -> [String; 2] {
        self.sides.each_ref().map(|side| side.name.clone())
    }
}

impl MergeSide {
    pub fn new(name: &str, base: &Oid, tip: &Oid) -> Self {
        Self { name: name.to_owned(), range: CommitRange { base: base.clone(), tip: tip.clone() } }
    }

    fn of_work(work: &Work, base: &Oid) -> Self {
        Self::new(work.session.name.as_str(), base, &work.commit)
    }
}

/// Pairs each work in the scope with its targets, and with every other work.
pub fn with_targets_and_each_other(
    project: &Project,
    scratch: &Repo,
    scan: &MergeScan,
    sessions: &Sessions,
    works: &[Work],
    scope: &Scope,
) -> Result<Vec<Pair>> {
    let mut candidates = Vec::new();
    for work in works {
        candidates.push(Candidate { work, on_target: own_work_on_target(scratch, work)? });
    }

    let mut pairs = Vec::new();
    for (index, one) in candidates.iter().enumerate() {
        let is_selected = scope.includes(one.work.session);
        if is_selected {
            pairs.extend(pairs_with_targets(scratch, one.work)?);
        }
        for other in &candidates[index + 1..] {
            if is_selected || scope.includes(other.work.session) {
                pairs.extend(pair_of_sessions(&project.repo, scan, one, other)?);
            }
        }
    }
    remove_attempts_at_one_task(&mut pairs, sessions);
    Ok(pairs)
}

/// A work that is to be merged with those of other sessions.
struct Candidate<'a> {
    work: &'a Work<'a>,
    /// The session's own work on top of its target, if its branch has other commits too.
    on_target: Option<MergeSide>,
}

/// Applies a session's own work to its target, as landing would. Returns `None` if the branch has nothing but that
/// work, or if the two conflict.
fn own_work_on_target(scratch: &Repo, work: &Work) -> Result<Option<MergeSide>> {
    let (Some(base), Some(target)) = (&work.own_base, &work.target) else { return Ok(None) };
    let Some(tree) = scratch.merge_with_base(base, &target.tip, &work.commit)? else {
        return Ok(None);
    };
    let commit = scratch.commit_with_parent(&tree, &target.tip)?;
    Ok(Some(MergeSide::new(work.session.name.as_str(), &target.tip, &commit)))
}

/// Pairs a work with each of its targets that has commits which the session lacks.
fn pairs_with_targets(scratch: &Repo, work: &Work) -> Result<Vec<Pair>> {
    let mut pairs = Vec::new();
    for target in work.targets().filter(|target| target.tip != target.fork_point) {
        pairs.push(match &work.own_base {
            Some(base) => pair_on_base(scratch, base, work, &target.name, &target.tip)?,
            None => Pair::new(
                MergeSide::of_work(work, &target.fork_point),
                MergeSide::new(&target.name, &target.fork_point, &target.tip),
            ),
        });
    }
    Ok(pairs)
}

/// Pairs copies of a work and of another commit that both have `base` as their parent, so that git merges on it.
fn pair_on_base(
    scratch: &Repo,
    base: &Oid,
    work: &Work,
    other_name: &str,
    other_commit: &Oid,
) -> Result<Pair> {
    let ours = scratch.commit_with_parent(&work.commit, base)?;
    let theirs = scratch.commit_with_parent(other_commit, base)?;
    Ok(Pair::new(
        MergeSide::new(work.session.name.as_str(), base, &ours),
        MergeSide::new(other_name, base, &theirs),
    ))
}

/// Pairs two sessions, unless they have no history in common, or the first is merely the target of the second.
fn pair_of_sessions(
    repo: &Repo,
    scan: &MergeScan,
    one: &Candidate,
    other: &Candidate,
) -> Result<Option<Pair>> {
    let is_target_of_other =
        other.work.target.as_ref().is_some_and(|target| target.tip == one.work.commit);
    if one.work.is_the_trunk && is_target_of_other {
        return Ok(None);
    }

    // A session that is stacked on the other shares commits with it, and those are neither's own change.
    let are_siblings = are_siblings(scan, one.work, other.work);
    let mut merge_base = None;
    if !are_siblings {
        merge_base = repo.merge_base(&one.work.tip, &other.work.tip)?;
        if merge_base.is_none() {
            return Ok(None);
        }
    }

    // Sessions with different targets may be stacked, and are compared as they are.
    let have_same_target = one.work.target_name() == other.work.target_name();
    let side = |Candidate { work, on_target }: &Candidate| match on_target {
        Some(side) if have_same_target => side.clone(),
        _ => {
            let fork_point = work.target.as_ref().map(|target| &target.fork_point);
            MergeSide::of_work(work, merge_base.as_ref().or(fork_point).unwrap_or(&work.tip))
        }
    };
    let in_order = if one.work.is_the_trunk { [other, one] } else { [one, other] };
    Ok(Some(Pair { sides: in_order.map(side), are_siblings }))
}

/// Whether two sessions have one target, and no commit in common that it lacks.
fn are_siblings(scan: &MergeScan, one: &Work, other: &Work) -> bool {
    let (Some(target), Some(other_target)) = (&one.target, &other.target) else { return false };
    let count_commits_not_in = |tips: &[&Oid]| scan.graph.count_exclusive_commits(&one.tip, tips);
    target.tip == other_target.tip
        && count_commits_not_in(&[&target.tip, &other.tip]) == count_commits_not_in(&[&target.tip])
}

/// Removes the pairs of two attempts at the same task, since only one of them will land.
fn remove_attempts_at_one_task(pairs: &mut Vec<Pair>, sessions: &Sessions) {
    let mut tasks = HashMap::new();
    for session in &sessions.all {
        if let Some(task) = session.attempt_of() {
            tasks.insert(session.name.as_str(), task);
        }
    }
    pairs.retain(|pair| {
        let [task, other_task] = pair.sides.each_ref().map(|side| tasks.get(side.name.as_str()));
        task.is_none() || task != other_task
    });
}

/// Pairs each work in the scope with the session that has this name or branch, or else with the commit of this name.
pub fn with_named_side(
    project: &Project,
    scratch: &Repo,
    sessions: &Sessions,
    works: &[Work],
    scope: &Scope,
    name: &str,
) -> Result<Vec<Pair>> {
    let session = sessions.all.iter().find(|session| {
        session.name.as_str() == name || session.checkout.branch.as_deref() == Some(name)
    });
    let their_tip = match session {
        Some(session) => session.checkout.head.clone(),
        None => project.repo.resolve_preferring_branch(name)?,
    };
    let Some(their_tip) = their_tip else {
        let error = Error::usage(format!("{name:?} is neither a session nor a commit"));
        return Err(error.hint("see `git branch --all`"));
    };
    let their_work =
        session.and_then(|session| works.iter().find(|work| work.session.name == session.name));
    let their_commit = their_work.map_or(&their_tip, |work| &work.commit);

    let mut pairs = Vec::new();
    for work in works.iter().filter(|work| scope.includes(work.session)) {
        let is_its_target = work.target.as_ref().is_some_and(|target| target.tip == their_tip);
        if is_its_target && let Some(base) = &work.own_base {
            pairs.push(pair_on_base(scratch, base, work, name, their_commit)?);
        } else if let Some(base) = project.repo.merge_base(&work.tip, &their_tip)? {
            let theirs = MergeSide::new(name, &base, their_commit);
            pairs.push(Pair::new(MergeSide::of_work(work, &base), theirs));
        }
    }
    Ok(pairs)
}

/// Lists the changes of every side, once for each range of commits however many pairs it is in.
pub fn changes_of_sides(repo: &Repo, pairs: &[Pair]) -> Result<Changes> {
    let mut ranges = BTreeSet::new();
    for side in pairs.iter().flat_map(|pair| &pair.sides) {
        ranges.insert(&side.range);
    }
    let ends: Vec<_> = ranges.iter().map(|range| (&range.base, &range.tip)).collect();
    let changes = repo.changes_for_pairs(&ends)?;
    Ok(ranges.into_iter().cloned().zip(changes).collect())
}
