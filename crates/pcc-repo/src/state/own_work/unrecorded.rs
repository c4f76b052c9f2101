//! Finds landings of a session's branch by their content, where no record names them. It writes objects,
//! and nothing else.

use std::collections::{BTreeSet, HashSet};
use std::slice;

use pcc_core::Oid;
use pcc_core::error::Result;
use pcc_git::{RangeFilter, ReflogEntry};

use super::Query;
use super::rewritten::{certain_landing, is_reverted};
use crate::state::merges::copies;
use crate::state::merges::landed::{self, Goal, Landed};
use crate::state::merges::replay::{self, Search};

/// How many of a branch's newest commits are each tried as the end of a squash that nobody recorded.
const MAX_SQUASH_ENDS: usize = 200;
/// How many commits before the end of such a squash are each tried as the end of a landing that it takes back.
const MAX_TAKEN_BACK: usize = 20;
/// How many of the tips that a branch had before it was rewritten are each searched for.
const MAX_FORMER_TIPS: usize = 20;

/// What the destination's own history shows of the branch.
#[derive(Default)]
pub struct Unrecorded {
    /// Whether any of the destination's commits changed only files that the branch changed too.
    pub may_have_copies: bool,
    /// The landing of the longest beginning of the branch.
    pub landed: Option<Landed>,
    /// The branch has gone on to take back a part of that landing, and has added nothing.
    pub is_partly_taken_back: bool,
    /// The landings of tips that the branch had before it was rewritten, newest first.
    pub of_former_tips: Vec<Landed>,
}

pub fn find(query: Query, goal: Goal, fork: &Oid, own_commits: &[Oid]) -> Result<Unrecorded> {
    let Query { project, line, tip, onto, .. } = query;
    let mut found = Unrecorded {
        of_former_tips: of_former_tips(query, goal, own_commits)?,
        ..Unrecorded::default()
    };
    if fork == tip {
        return Ok(found);
    }
    let search = if fork == onto {
        Search::NoCandidates
    } else {
        replay::search_all(project, &[(tip, onto)]).remove(0)
    };
    found.may_have_copies = !matches!(search, Search::NoCandidates);
    found.landed = search.landed();
    // A branch that has merged its target may have the squash of its earlier commits in its own history.
    if found.landed.is_none() && (found.may_have_copies || line.has_merged(project)) {
        found.landed = newest_landed_end(query)?;
    }
    if let Some(landed) = &found.landed
        && let Some(earlier) = landing_taken_back(query, goal, landed)?
    {
        found.landed = Some(earlier);
        found.is_partly_taken_back = true;
    }
    Ok(found)
}

/// A commit that only takes back landed work seems to have landed, since a merge of it adds nothing. If `seeming`
/// is of such a commit, this returns the real landing.
fn landing_taken_back(query: Query, goal: Goal, seeming: &Landed) -> Result<Option<Landed>> {
    let Query { project, records, onto, .. } = query;
    let repo = &project.repo;
    let ancestors = repo.first_parent_commits(&seeming.tip, onto, &BTreeSet::new())?;
    for (distance, ancestor) in ancestors.iter().enumerate().skip(1) {
        let mut landing = landed::of_tip(project, records, &ancestor.id, goal);
        if landing.is_none() && distance <= MAX_TAKEN_BACK {
            landing = replay::search_all(project, &[(&ancestor.id, onto)]).remove(0).landed();
        }
        // One that came before the seeming landing leaves room for that to be real.
        if let Some(landing) = landing
            && repo.is_ancestor(&seeming.commit, &landing.commit)?
            && repo.merge_with_base(&landing.tip, &landing.commit, &seeming.tip)?
                != Some(repo.tree_of(&landing.commit)?)
        {
            return Ok(Some(landing));
        }
    }
    Ok(None)
}

/// The landings of the tips that a rewritten branch once had, back to the newest that is on record.
fn of_former_tips(query: Query, goal: Goal, own: &[Oid]) -> Result<Vec<Landed>> {
    let Query { project, records, line, tip, onto, .. } = query;
    let moves = line.moves(project);
    let mut landings = Vec::new();
    if !moves.iter().any(ReflogEntry::is_rewrite) {
        return Ok(landings);
    }
    let mut seen = HashSet::new();
    let mut searches_left = MAX_FORMER_TIPS;
    for former in own.iter().rev().filter(|it| seen.insert(*it)) {
        if let Some(landing) = certain_landing(query, goal, former) {
            landings.push(landing);
            break;
        }
        // `git gc` may have taken the commit.
        if searches_left == 0 || project.repo.is_ancestor(former, tip).unwrap_or(true) {
            continue;
        }
        searches_left -= 1;
        let Some(found) = replay::search_all(project, &[(former, onto)]).remove(0).landed() else {
            continue;
        };
        // The same change is someone else's if it came from another branch, or after this one had given it up.
        let is_anothers = records
            .iter()
            .any(|it| it.landed.commit == found.commit && !own.contains(&it.landed.tip));
        let given_up =
            moves.iter().skip_while(|it| it.to != *former).skip(1).find(|it| it.is_rewrite());
        let landed_at = project
            .repo
            .first_parent_commits(&found.commit, former, &BTreeSet::new())?
            .first()
            .map(|it| it.time);
        let came_later = given_up.is_some_and(|it| Some(it.time) < landed_at);
        if !is_anothers && !came_later && !is_reverted(project, &found, goal) {
            landings.push(found);
        }
    }
    Ok(landings)
}

fn newest_landed_end(Query { project, tip, onto, .. }: Query) -> Result<Option<Landed>> {
    let line = project.repo.first_parent_commits(tip, onto, &BTreeSet::new())?;
    let ends: Vec<_> = line.iter().skip(1).take(MAX_SQUASH_ENDS).map(|it| (&it.id, onto)).collect();
    Ok(replay::search_all(project, &ends).into_iter().find_map(Search::landed))
}

/// Whether the branch has since taken back a change of this landing, which git's own merge would keep,
/// and nothing but equal content says that the landing is the branch's.
pub fn may_be_a_coincidence(
    Query { project, line, tip, .. }: Query,
    landed: &Landed,
) -> Result<bool> {
    let repo = &project.repo;
    if landed.tip == *tip || !line.own_commits(project).contains(&landed.tip) {
        return Ok(false);
    }
    let time_of_oldest = |tip, known| {
        Result::Ok(
            repo.first_parent_commits(tip, known, &BTreeSet::new())?.last().map(|it| it.time),
        )
    };
    let before = landed.before.as_ref().unwrap_or(&landed.commit);
    let was_the_tip = time_of_oldest(&landed.commit, before)? < time_of_oldest(tip, &landed.tip)?;
    if was_the_tip || repo.is_ancestor(&landed.commit, tip)? {
        return Ok(false);
    }
    let originals = repo.authored_commits_in_range(
        &landed.tip,
        slice::from_ref(&landed.commit),
        RangeFilter::All,
    )?;
    if copies::find(repo, &originals, &landed.commit, before)?.iter().any(Option::is_some) {
        return Ok(false);
    }
    let gits =
        repo.merge_trees(repo.home_checkout().as_deref(), &[(&landed.commit, tip)])?.remove(0);
    Ok(gits.is_clean && repo.merge_with_base(&landed.tip, &landed.commit, tip)? != Some(gits.tree))
}
