//! The result of a forecast, and its summary as a table of every pair.

use std::collections::HashSet;

use pcc_core::SessionName;
use serde::Serialize;

use super::Break;

/// A conflict that merging two sides would have.
#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub struct Conflict {
    /// The names of two sessions, or of a session and its target.
    pub between: [String; 2],
    pub path: String,
    pub symbol: Option<String>,
    pub kind: String,
}

#[derive(Default, Serialize)]
pub struct Report {
    /// The conflicts that need someone's judgement.
    pub conflicts: Vec<Conflict>,
    /// Git's conflicts that the structural merge resolves.
    pub resolvable: Vec<Conflict>,
    pub breaks: Vec<Break>,
    /// The sessions that have work, in the order in which to land them.
    pub order: Vec<SessionName>,
    /// The branches that those sessions are to land on.
    pub targets: Vec<String>,
    pub warnings: Vec<String>,
    /// The names of each two sides that were compared, in either order.
    #[serde(skip)]
    pub compared: HashSet<[String; 2]>,
    /// The pairs that have a conflict for which no resolution keeps both sides whole, so that no check can settle it.
    #[serde(skip)]
    pub irreconcilable: HashSet<[String; 2]>,
}

/// The worst result of merging two sides.
#[derive(Clone, Copy)]
pub enum PairStatus {
    NotCompared,
    Conflicts(usize),
    MayBreak,
    Resolves,
    Clean,
}

impl Conflict {
    /// Returns the conflict's path, followed by `::` and its symbol if it has one.
    pub fn location(&self) -> String {
        match &self.symbol {
            Some(symbol) => format!("{}::{symbol}", self.path),
            None => self.path.clone(),
        }
    }
}

impl PairStatus {
    pub const LEGEND: &str = "N conflicts   ! may break   ~ resolves by itself   . clean";

    /// Returns the text of the pair's cell in the table, which [`Self::LEGEND`] explains.
    pub fn cell_text(self) -> String {
        match self {
            Self::NotCompared => " ".to_owned(),
            Self::Conflicts(count) => count.min(99).to_string(),
            Self::MayBreak => "!".to_owned(),
            Self::Resolves => "~".to_owned(),
            Self::Clean => ".".to_owned(),
        }
    }
}

impl Report {
    /// Returns the names of the two sides of each conflict and each break.
    pub fn clashing_pairs(&self) -> impl Iterator<Item = &[String; 2]> {
        let in_conflict = self.conflicts.iter().map(|conflict| &conflict.between);
        in_conflict.chain(self.breaks.iter().map(|found| &found.between))
    }

    /// Returns the names of the table's rows: the sessions in their landing order, then their targets, and then any
    /// other side that has a conflict.
    pub fn side_names(&self) -> Vec<String> {
        let mut names: Vec<String> = self.order.iter().map(ToString::to_string).collect();
        let conflicts = self.conflicts.iter().chain(&self.resolvable);
        for name in self.targets.iter().chain(conflicts.flat_map(|conflict| &conflict.between)) {
            if !names.contains(name) {
                names.push(name.clone());
            }
        }
        names
    }

    pub fn pair_status(&self, one: &String, other: &String) -> PairStatus {
        let was_compared = self.compared.contains(&[one.clone(), other.clone()])
            || self.compared.contains(&[other.clone(), one.clone()]);
        if one == other || !was_compared {
            return PairStatus::NotCompared;
        }

        let is_this_pair = |between: &[String; 2]| between.contains(one) && between.contains(other);
        let count =
            self.conflicts.iter().filter(|conflict| is_this_pair(&conflict.between)).count();
        if count > 0 {
            PairStatus::Conflicts(count)
        } else if self.breaks.iter().any(|found| is_this_pair(&found.between)) {
            PairStatus::MayBreak
        } else if self.resolvable.iter().any(|conflict| is_this_pair(&conflict.between)) {
            PairStatus::Resolves
        } else {
            PairStatus::Clean
        }
    }
}
