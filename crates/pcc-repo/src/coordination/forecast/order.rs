//! The order in which to land sessions.

use std::collections::{BTreeSet, HashMap, HashSet};

use pcc_core::SessionName;

use super::Report;
use super::work::Work;
use crate::state::merges::scan::MergeScan;

fn is_stacked_on(survey: &MergeScan, upper: &Work, lower: &Work) -> bool {
    let has_commits = || {
        let target = lower.target.as_ref();
        target.is_some_and(|(_, goal, _)| {
            survey.graph.count_exclusive_commits(&lower.tip, &[goal]) > 0
        })
    };
    let branch = lower.session.checkout.branch.as_ref();
    upper.target.as_ref().is_some_and(|(name, ..)| Some(name) == branch)
        || lower.tip != upper.tip
            && survey.graph.count_exclusive_commits(&lower.tip, &[&upper.tip]) == 0
            && has_commits()
}

/// First those that land cleanly and stand in the way of the fewest, but none before one that it is stacked on.
pub fn to_land_in(survey: &MergeScan, works: &[Work], report: &Report) -> Vec<SessionName> {
    let mut rivals: HashMap<&str, HashSet<&str>> = HashMap::new();
    for [one, other] in report.clashes() {
        rivals.entry(one).or_default().insert(other);
        rivals.entry(other).or_default().insert(one);
    }
    let all: Vec<_> = works.iter().filter(|it| !it.is_the_trunk).collect();
    let below: Vec<_> = all
        .iter()
        .map(|upper| {
            (0..all.len()).filter(|at| is_stacked_on(survey, upper, all[*at])).collect::<Vec<_>>()
        })
        .collect();
    let mut landed: HashSet<&str> = works
        .iter()
        .filter_map(|it| Some(&*it.target.as_ref()?.0))
        .filter(|name| all.iter().all(|it| it.session.checkout.branch.as_deref() != Some(name)))
        .collect();
    let mut waiting = BTreeSet::from_iter(0..all.len());
    let mut order = Vec::new();
    while let Some(next) = waiting.iter().copied().min_by_key(|at| {
        let rivals = rivals.get(all[*at].session.name.as_str());
        (
            below[*at].iter().any(|lower| waiting.contains(lower)),
            rivals.is_some_and(|it| !it.is_disjoint(&landed)),
            rivals.map_or(0, HashSet::len),
        )
    }) {
        waiting.remove(&next);
        landed.insert(all[next].session.name.as_str());
        order.push(all[next].session.name.clone());
    }
    order
}
