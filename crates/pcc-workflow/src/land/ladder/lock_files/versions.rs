//! Compares versions, and the versions that a regenerated lock file has with those of the two sides.

use std::collections::{BTreeMap, BTreeSet};

/// A version of any of the supported tools, in a form that sorts from old to new.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    /// The leading numbers, without zeros at their end.
    numbers: Vec<u64>,
    stage: Stage,
    /// The words and numbers that follow, as in `rc.10`.
    suffix: Vec<(String, u64)>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    BeforeRelease,
    Release,
    AfterRelease,
}

impl Version {
    /// Returns `None` unless the text begins with a number.
    pub fn parse(text: &str) -> Option<Self> {
        // pnpm puts the versions of a package's peers in brackets after its own.
        let text = text.split('(').next()?;
        let end = text.find(|next: char| !next.is_ascii_digit() && next != '.');
        let (numbers, rest) = text.split_at(end.unwrap_or(text.len()));
        let numbers = numbers.trim_end_matches('.').split('.').map(|number| number.parse().ok());
        let mut numbers: Vec<u64> = numbers.collect::<Option<_>>()?;
        while numbers.pop_if(|last| *last == 0).is_some() {}

        let stage = match rest {
            "" => Stage::Release,
            _ if rest.starts_with("post") || rest.starts_with('+') => Stage::AfterRelease,
            _ => Stage::BeforeRelease,
        };
        let split_off_number = |part: &str| {
            let word = part.trim_end_matches(|next: char| next.is_ascii_digit());
            (word.to_owned(), part[word.len()..].parse().unwrap_or(0))
        };
        Some(Self { numbers, stage, suffix: rest.split('.').map(split_off_number).collect() })
    }

    /// Returns the numbers up to the first that is not zero. By semantic versioning, releases that share them are
    /// compatible.
    pub fn series(&self) -> &[u64] {
        let first = self.numbers.iter().position(|number| *number != 0);
        &self.numbers[..first.map_or(0, |index| index + 1)]
    }
}

/// The versions that a lock file has of each package.
pub type Pins = BTreeMap<String, BTreeSet<String>>;

/// A side's change of a package's version, which a regenerated lock file does not have.
pub struct UndoneChange<'a> {
    pub name: &'a str,
    pub chosen: &'a str,
    pub now: &'a str,
}

/// Finds a package that `side` has moved to another version, and that `result` moves back towards the base's.
pub fn undone_change<'a>(
    base: &'a Pins,
    side: &'a Pins,
    result: &'a Pins,
) -> Option<UndoneChange<'a>> {
    for (name, versions) in side {
        let (Some(before), Some(after)) = (base.get(name), result.get(name)) else { continue };
        for chosen in versions.difference(before).filter(|chosen| !after.contains(*chosen)) {
            let Some(version) = Version::parse(chosen) else { continue };
            let Some((_, replaced)) = nearest(&version, before.difference(versions)) else {
                continue;
            };
            // A version that the side had beside this one is not what became of it.
            let candidates = after.iter().filter(|now| !versions.contains(*now));
            if let Some((now, now_version)) = nearest(&version, candidates)
                && now_version.cmp(&version) == replaced.cmp(&version)
            {
                return Some(UndoneChange { name, chosen, now });
            }
        }
    }
    None
}

/// Returns the highest candidate in the series of `version`, or else the highest of all.
fn nearest<'a>(
    version: &Version,
    candidates: impl Iterator<Item = &'a String>,
) -> Option<(&'a str, Version)> {
    let parsed = candidates.filter_map(|text| Some((text.as_str(), Version::parse(text)?)));
    let rank = |candidate: &Version| candidate.series() == version.series();
    parsed.max_by(|(_, one), (_, other)| (rank(one), one).cmp(&(rank(other), other)))
}

/// Returns the versions of `result` that neither side has.
pub fn new_in(result: &Pins, sides: [&Pins; 2]) -> Pins {
    let mut new = result.clone();
    for (name, versions) in &mut new {
        for known in sides.iter().filter_map(|side| side.get(name)) {
            versions.retain(|version| !known.contains(version));
        }
    }
    new.retain(|_, versions| !versions.is_empty());
    new
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_sort_from_old_to_new() {
        let sorted = [
            "0.9",
            "1.0.0-rc.2",
            "1.0.0-rc.10",
            "1.0",
            "1.0.post1",
            "1.2.0(a@9)",
            "1.10a1",
            "1.10",
        ];
        let parsed = sorted.map(|text| Version::parse(text).unwrap());
        assert!(parsed.is_sorted_by(|one, next| one < next), "{parsed:?}");
        assert_eq!(Version::parse("link:../a"), None);
    }

    #[test]
    fn only_a_move_back_towards_the_base_undoes_a_change() {
        let pins = |versions: &str| {
            Pins::from([("a".to_owned(), versions.split(' ').map(str::to_owned).collect())])
        };
        for (base, side, result, wanted) in [
            ("1.0", "1.2", "1.1", Some("1.1")),
            ("1.0", "1.2", "1.3", None),
            ("1.2", "1.0", "1.2", Some("1.2")),
            ("1.0 2.0", "1.2 2.0", "1.0 2.0", Some("1.0")),
            ("1.0 2.0", "1.2 2.0", "2.0", None),
            ("1.0", "2.0", "1.0 2.0", None),
            ("1.0", "1.0 2.1", "1.0 2.0", None),
        ] {
            let [base, side, result] = [base, side, result].map(pins);
            let found = undone_change(&base, &side, &result).map(|change| change.now);
            assert_eq!(found, wanted, "{base:?} {side:?} {result:?}");
        }
    }
}
