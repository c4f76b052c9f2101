//! A forecast as a table of every pair.

use super::{Conflict, Report};

/// The worst that merging two parties comes to.
#[derive(Clone, Copy)]
pub enum PairStatus {
    NotCompared,
    Conflicts(usize),
    MayBreak,
    Resolves,
    Clean,
}

impl PairStatus {
    pub const LEGEND: &str = "N conflicts   ! may break   ~ resolves by itself   . clean";

    pub fn mark(self) -> String {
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
    /// The sessions in their landing order, then their targets.
    pub fn side_names(&self) -> Vec<String> {
        let mut names: Vec<String> = self.order.iter().map(ToString::to_string).collect();
        let in_conflict = self.conflicts.iter().chain(&self.resolvable).flat_map(|it| &it.between);
        for name in self.targets.iter().chain(in_conflict) {
            names.extend((!names.contains(name)).then(|| name.clone()));
        }
        names
    }

    pub fn pair_status(&self, one: &String, other: &String) -> PairStatus {
        let is_theirs = |between: &[String; 2]| between.contains(one) && between.contains(other);
        let among = |all: &[Conflict]| all.iter().filter(|it| is_theirs(&it.between)).count();
        let was_compared = |pair: [&String; 2]| self.compared.contains(&pair.map(String::clone));
        match among(&self.conflicts) {
            _ if one == other || !was_compared([one, other]) && !was_compared([other, one]) => {
                PairStatus::NotCompared
            }
            count @ 1.. => PairStatus::Conflicts(count),
            _ if self.breaks.iter().any(|it| is_theirs(&it.between)) => PairStatus::MayBreak,
            _ if among(&self.resolvable) > 0 => PairStatus::Resolves,
            _ => PairStatus::Clean,
        }
    }
}
