//! Suggests the order in which to land sessions.

use std::collections::{BTreeSet, HashMap, HashSet};

use pcc_core::SessionName;

use super::Report;
use super::work::Work;
use crate::state::merges::scan::MergeScan;

/// What makes a session land later. The fields are compared in their order, and the lowest rank lands next.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    is_stacked_on_unlanded: bool,
    clashes_with_landed: bool,
    is_irreconcilable_with_landed: bool,
    /// A side counts twice if the conflict with it is one that only a person or an agent can resolve.
    clashing_sides: usize,
}

/// Puts first the sessions that land cleanly and clash with the fewest others, but none before one that it is
/// stacked on.
pub fn landing_order(scan: &MergeScan, works: &[Work], report: &Report) -> Vec<SessionName> {
    let clashes_by_name = partners_by_name(report.clashing_pairs());
    let irreconcilable_by_name = partners_by_name(&report.irreconcilable);
    let nobody = HashSet::new();

    // From here on, a session is known by its index in this list.
    let to_land: Vec<&Work> = works.iter().filter(|work| !work.is_the_trunk).collect();
    let mut stacked_on: Vec<Vec<usize>> = Vec::new();
    for upper in &to_land {
        let indexes = 0..to_land.len();
        stacked_on
            .push(indexes.filter(|lower| is_stacked_on(scan, upper, to_land[*lower])).collect());
    }

    // A target counts as landed from the start, unless it is the branch of one of these sessions.
    let is_branch_to_land = |name: &str| {
        to_land.iter().any(|work| work.session.checkout.branch.as_deref() == Some(name))
    };
    let target_names = works.iter().filter_map(Work::target_name);
    let mut landed: HashSet<&str> = target_names.filter(|name| !is_branch_to_land(name)).collect();

    let mut waiting: BTreeSet<usize> = (0..to_land.len()).collect();
    let mut order = Vec::new();
    loop {
        let rank = |index: &usize| {
            let name = to_land[*index].session.name.as_str();
            let clashing = clashes_by_name.get(name).unwrap_or(&nobody);
            let irreconcilable = irreconcilable_by_name.get(name).unwrap_or(&nobody);
            Rank {
                is_stacked_on_unlanded: stacked_on[*index]
                    .iter()
                    .any(|lower| waiting.contains(lower)),
                clashes_with_landed: !clashing.is_disjoint(&landed),
                is_irreconcilable_with_landed: !irreconcilable.is_disjoint(&landed),
                clashing_sides: clashing.len() + irreconcilable.len(),
            }
        };
        let Some(next) = waiting.iter().copied().min_by_key(rank) else { return order };

        let name = &to_land[next].session.name;
        waiting.remove(&next);
        landed.insert(name.as_str());
        order.push(name.clone());
    }
}

/// Returns, for each name, the names that it is paired with.
fn partners_by_name<'a>(
    pairs: impl IntoIterator<Item = &'a [String; 2]>,
) -> HashMap<&'a str, HashSet<&'a str>> {
    let mut partners: HashMap<&str, HashSet<&str>> = HashMap::new();
    for [one, other] in pairs {
        partners.entry(one).or_default().insert(other);
        partners.entry(other).or_default().insert(one);
    }
    partners
}

/// Whether `upper` targets the branch of `lower`, or continues from commits of `lower` that have not landed.
fn is_stacked_on(scan: &MergeScan, upper: &Work, lower: &Work) -> bool {
    let lower_branch = lower.session.checkout.branch.as_deref();
    if lower_branch.is_some() && upper.target_name() == lower_branch {
        return true;
    }
    let Some(lower_target) = &lower.target else { return false };
    lower.tip != upper.tip
        && scan.graph.count_exclusive_commits(&lower.tip, &[&upper.tip]) == 0
        && scan.graph.count_exclusive_commits(&lower.tip, &[&lower_target.tip]) > 0
}
