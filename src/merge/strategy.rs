//! The ways in which a conflict can be resolved, and how often each gave what a project's authors committed.
//! `docs/merging.md` says what each one does.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Strategy {
    SeparateParts,
    Imports,
    BothAdded,
    NeighbouringMembers,
    NeighbouringStatements,
    AddedBesideRemoved,
    Arguments,
    SameLine,
    Moved,
    Wrapped,
    Contains,
    Reformatted,
    AdjacentLines,
    Words,
    // From here on, none is used unasked.
    BothInserted,
    BothRemoved,
    BothReplaced,
    AddedInRemoved,
    CommentAndCode,
    HigherVersion,
    KeepDeleted,
    TakeOurs,
}

/// Files that matched, and files resolved.
static MEASURED: LazyLock<BTreeMap<Strategy, (u32, u32)>> = LazyLock::new(|| {
    toml::from_str(include_str!("confidence.toml")).expect("confidence.toml is valid")
});

impl Strategy {
    /// Whether it keeps both sides' changes, and leaves no choice of order or meaning open.
    pub fn is_default(self) -> bool {
        self < Self::BothInserted
    }

    /// Its precision on the corpus, or 0 if that never called for it.
    pub fn confidence(self) -> f64 {
        MEASURED
            .get(&self)
            .map_or(0.0, |(matched, resolved)| f64::from(*matched) / f64::from(*resolved))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_gives_each_measured_figure() {
        let page = include_str!("../../docs/merging.md");
        assert!(MEASURED.len() > 15);
        for (strategy, (matched, resolved)) in MEASURED.iter() {
            let name = format!("| `{}` |", serde_json::json!(strategy).as_str().unwrap());
            let row = page.lines().find(|line| line.starts_with(&name));
            assert!(
                row.is_some_and(|row| row.ends_with(&format!("| {matched} of {resolved} |"))),
                "{name}"
            );
        }
    }
}
