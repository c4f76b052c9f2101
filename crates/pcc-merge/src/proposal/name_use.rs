//! Counts, for each name of a file, what a compiler or a linter could complain of.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::Range;
use std::path::Path;

use crate::syntax::{Access, Name, Names, Node, Owner, ScopeKind};

type Counts = BTreeMap<Vec<u8>, usize>;

/// The use of names in one version of a file. It is empty for a file without a grammar.
#[derive(Default)]
pub struct NameUse {
    pub syntax_errors: usize,
    /// How many uses of each name have no binding in the file.
    undefined: Counts,
    /// How many bindings of each name have no use in the file.
    unused: Counts,
    /// How many functions, types, members and parameters have each name, or for a function, how many parameters.
    offered: Counts,
}

impl NameUse {
    pub fn of(path: &Path, text: &[u8]) -> Self {
        let Some(tree) = super::parse(path, text) else { return Self::default() };
        let mut counts = Self { syntax_errors: tree.error_count(), ..Self::default() };
        if !tree.language().is_data {
            let parameter_lists = counts.count_parameters(tree.root());
            counts.count_names(&tree.root().names(), &parameter_lists);
        }
        counts
    }

    /// Counts each function's parameters under the function's name, and returns where the lists are.
    fn count_parameters(&mut self, root: Node) -> Vec<Range<usize>> {
        let mut lists = Vec::new();
        root.visit(|node| {
            if let Some(list) = node.child("parameters") {
                lists.push(list.range());
                if let Some(key) = node.key() {
                    *self.offered.entry(key.name).or_default() += list.parts().len();
                }
            }
            !node.is_atomic()
        });
        lists
    }

    fn count_names(&mut self, names: &Names, parameter_lists: &[Range<usize>]) {
        let is_member = |name: &Name| {
            name.owner != Owner::Nothing
                || name.access != Access::Use && names.scopes[name.scope].kind == ScopeKind::Type
        };
        // Any member of a name may be the one that is meant, so all members count as being in one scope.
        let scope_of = |name: &Name| if is_member(name) { None } else { Some(name.scope) };
        let (uses, bindings): (Vec<&Name>, Vec<&Name>) =
            names.all.iter().partition(|name| name.access == Access::Use);
        let bound: HashSet<_> = bindings.iter().map(|name| (scope_of(name), name.text)).collect();

        let mut unused = bound.clone();
        for name in uses {
            let outwards =
                std::iter::successors(scope_of(name), |scope| names.scopes[*scope].parent);
            let mut scopes = outwards.map(Some).chain([None]);
            match scopes.find(|scope| bound.contains(&(*scope, name.text))) {
                Some(scope) => drop(unused.remove(&(scope, name.text))),
                None => *self.undefined.entry(name.text.to_vec()).or_default() += 1,
            }
        }
        for (_, name) in unused {
            *self.unused.entry(name.to_vec()).or_default() += 1;
        }

        let is_offered = |name: &&&Name| {
            let is_outermost = names.scopes[name.scope].kind == ScopeKind::Outermost;
            let is_parameter = || parameter_lists.iter().any(|list| list.contains(&name.start));
            name.access != Access::Import && (is_member(name) || is_outermost || is_parameter())
        };
        let offered: HashSet<_> =
            bindings.iter().filter(is_offered).map(|name| (name.scope, name.text)).collect();
        for (_, name) in offered {
            *self.offered.entry(name.to_vec()).or_default() += 1;
        }
    }

    /// Returns the names that are undefined or unused here more often than in either of two sound versions.
    pub fn loose_names(&self, sound: [&Self; 2]) -> BTreeSet<Vec<u8>> {
        let undefined = more_often(&self.undefined, sound.map(|version| &version.undefined));
        let unused = more_often(&self.unused, sound.map(|version| &version.unused));
        undefined.chain(unused).collect()
    }

    /// Returns the names that another version offers to other code, and this one no longer does in the same way.
    pub fn names_withdrawn_from(&self, other: &Self) -> impl Iterator<Item = Vec<u8>> {
        more_often(&other.offered, [&self.offered])
    }
}

/// Returns the names whose count is higher than in all of the others.
fn more_often<const N: usize>(
    counts: &Counts,
    others: [&Counts; N],
) -> impl Iterator<Item = Vec<u8>> {
    let higher = counts
        .iter()
        .filter(move |(name, count)| others.iter().all(|other| other.get(*name) < Some(*count)));
    higher.map(|(name, _)| name.clone())
}
