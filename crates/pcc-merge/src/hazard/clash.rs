//! Two additions that claim one name, one label or one route.

use std::collections::{HashMap, HashSet};

use super::Plan;
use crate::chunk::{BASE, OURS, THEIRS};
use crate::entry::Entry;
use crate::syntax::{Language, Node, VOCABULARY};
use crate::{arm, claims, items};

impl<'a, 'b> Plan<'a, 'b> {
    pub(super) fn has_a_clash(&self) -> bool {
        self.names_clash()
            || self.labels_clash()
            || self.values_clash()
            || self.adds_one_thing_twice()
            || self.claims_clash()
            || self.codes_clash()
            || self.keys_exclude_each_other()
            || self.says_one_thing_twice()
            || self.splits_a_version()
    }

    /// Whether the sides added one name twice or as different things, or a name and a part of it.
    fn names_clash(&self) -> bool {
        let [ours, theirs] = [OURS, THEIRS].map(|side| {
            let is_new =
                |(entry, at): &(&Entry, &Option<usize>)| at.is_none() && !entry.is_import();
            let added = self.lists[side]
                .entries
                .iter()
                .zip(&self.matchings[side - 1].in_base)
                .filter(is_new);
            let mut kinds: HashMap<&[u8], Vec<&[u8]>> = HashMap::new();
            added
                .filter_map(|(entry, _)| entry.key.as_ref())
                .for_each(|key| kinds.entry(&key.name).or_default().push(key.kind()));
            kinds
        });
        let clashes = [(&ours, &theirs), (&theirs, &ours)].into_iter().any(|(one, other)| {
            one.iter().any(|(name, kinds)| {
                let is_only_the_others = |whole: &Vec<u8>| {
                    other.contains_key(&whole[..]) && !one.contains_key(&whole[..])
                };
                other
                    .get(name)
                    .is_some_and(|others| kinds.iter().all(|kind| !others.contains(kind)))
                    || wholes(name, self.parent.language()).iter().any(is_only_the_others)
            })
        });
        // Where order counts, two of one name are not seen as one entry.
        let keys = |side: usize| {
            self.added_by(side).filter(|it| !it.is_import()).filter_map(|it| it.key.as_ref())
        };
        let our_keys: HashSet<_> = keys(OURS).collect();
        let has_a_docstring = |side: usize| {
            !self.parent.language().is_data
                && self.added_by(side).any(|it| it.node.is_some_and(is_a_docstring))
        };
        clashes
            || keys(THEIRS).any(|key| our_keys.contains(key))
            || has_a_docstring(OURS) && has_a_docstring(THEIRS)
    }

    /// Whether both sides added an arm for one value, a test of one title or a dependency on one package, or one side
    /// rewrote such an entry and the other removed it.
    fn labels_clash(&self) -> bool {
        if self.added.iter().all(Vec::is_empty) {
            return false;
        }
        let is_a_set_by_name = self.parent.is_a_set_by_name();
        let labels = |entry: &Entry<'a>| match entry.node {
            Some(node) if is_a_set_by_name => Vec::from_iter(claims::subject_of_an_item(node)),
            Some(node) if node.is_named_call() => {
                let title = entry.key.as_ref().map(|key| items::without_a_version(&key.name));
                title.map(<[u8]>::to_vec).into_iter().collect::<Vec<_>>()
            }
            node => node
                .and_then(arm::labels)
                .unwrap_or_default()
                .into_iter()
                .map(<[u8]>::to_vec)
                .collect(),
        };
        let [ours, theirs] = [OURS, THEIRS]
            .map(|side| HashSet::<Vec<u8>>::from_iter(self.added_by(side).flat_map(labels)));
        let is_gone =
            |(at, _): &(usize, &Entry)| self.matchings.iter().all(|it| it.in_side[*at].is_none());
        let mut gone = self.lists[BASE]
            .entries
            .iter()
            .enumerate()
            .filter(is_gone)
            .flat_map(|(_, entry)| labels(entry));
        !ours.is_disjoint(&theirs)
            || gone.any(|label| ours.contains(&label) || theirs.contains(&label))
    }

    /// Whether what the two sides wrote takes the same route, flag, port, tag or code.
    fn claims_clash(&self) -> bool {
        let [ours, theirs] = [OURS, THEIRS].map(|side| Vec::from_iter(self.written_by(side)));
        if ours.is_empty() || theirs.is_empty() || self.parent.language().is_prose {
            return false;
        }
        let new_claims = |written: Vec<(Option<&Entry>, &Entry)>| {
            let mut all = HashSet::new();
            for (old, new) in written {
                let own = claims::of(new);
                all.extend(own.difference(&old.map(claims::of).unwrap_or_default()));
            }
            all
        };
        let ours: HashSet<u64> = new_claims(ours);
        !ours.is_empty() && !ours.is_disjoint(&new_claims(theirs))
    }

    /// Whether the two sides gave a record keys of which it may have only one.
    fn keys_exclude_each_other(&self) -> bool {
        if self.added.iter().any(Vec::is_empty) || !self.parent.language().is_data {
            return false;
        }
        VOCABULARY.exclusive_keys.iter().any(|keys| {
            [OURS, THEIRS].into_iter().all(|side| {
                self.added_by(side).any(|it| it.key.as_ref().is_some_and(|key| keys.has(&key.name)))
            })
        })
    }
}

fn is_a_docstring(statement: Node) -> bool {
    statement.children().first().is_some_and(|it| it.is_prose() && !it.is_comment())
}

/// The names that cover this one, as `border`, `border-top` and `border-color` cover `border-top-color`.
fn wholes(name: &[u8], language: &Language) -> Vec<Vec<u8>> {
    let joint = language.name_joint.as_ref().and_then(|joint| joint.bytes().next());
    // A name that begins with the joint is the user's own, and a part of nothing.
    let joints: Vec<_> =
        (0..name.len()).filter(|at| Some(name[*at]) == joint && Some(name[0]) != joint).collect();
    let mut wholes: Vec<_> = joints.iter().map(|at| name[..*at].to_vec()).collect();
    if let [first, .., last] = joints[..]
        && !language.is_data
    {
        wholes.push([&name[..first], &name[last..]].concat());
    }
    let covering = language
        .shorthands
        .iter()
        .filter(|(_, parts)| parts.iter().any(|it| it.as_bytes() == name));
    wholes.extend(covering.map(|(whole, _)| whole.as_bytes().to_vec()));
    wholes
}
