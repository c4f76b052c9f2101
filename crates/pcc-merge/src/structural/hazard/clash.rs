//! Hazards in which the two sides' additions take the same name, label, route or other resource.

use std::collections::{HashMap, HashSet};

use super::{PlannedList, WrittenEntry};
use crate::analysis::{Entry, arms, resources};
use crate::model::{BASE, OURS, PerSide, Rules, SIDE_PAIRS, SIDES, THEIRS};
use crate::syntax::{Language, Node, VOCABULARY};
use crate::text::scan;

impl<'a> PlannedList<'a, '_> {
    pub(super) fn has_clash(&self, rules: &Rules) -> bool {
        self.names_clash()
            || self.both_added_same_key(rules)
            || self.both_added_docstring()
            || self.labels_clash()
            || self.values_clash()
            || self.both_took_next_number()
            || self.resources_clash()
            || self.codes_clash()
            || self.keys_exclude_each_other()
            || self.changed_different_version_parts()
    }

    /// Whether the sides added one name as different kinds of thing, or a name and a part of it.
    fn names_clash(&self) -> bool {
        let kinds_by_name = PerSide::from_fn(|side| {
            let mut kinds: HashMap<&[u8], Vec<&[u8]>> = HashMap::new();
            for (entry, in_base) in
                self.lists[side].entries.iter().zip(&self.matchings[side].in_base)
            {
                if in_base.is_none()
                    && !entry.is_import()
                    && let Some(key) = &entry.key
                {
                    kinds.entry(&key.name).or_default().push(key.kind());
                }
            }
            kinds
        });

        SIDE_PAIRS.into_iter().any(|(side, other)| {
            let own = &kinds_by_name[side];
            let others = &kinds_by_name[other];
            let is_only_on_other_side =
                |name: &Vec<u8>| others.contains_key(&name[..]) && !own.contains_key(&name[..]);
            own.iter().any(|(name, kinds)| {
                let is_another_kind = others.get(name).is_some_and(|other_kinds| {
                    kinds.iter().all(|kind| !other_kinds.contains(kind))
                });
                is_another_kind
                    || covering_names(name, self.parent.language())
                        .iter()
                        .any(is_only_on_other_side)
            })
        })
    }

    /// Where order counts, two additions with one key have not been paired as one entry. Two updates of one variable
    /// both take effect, in an order that only a check can judge.
    fn both_added_same_key(&self, rules: &Rules) -> bool {
        let is_left_to_a_check = |entry: &Entry| rules.is_for_testing() && entry.is_update();
        let is_definition = |entry: &&Entry| !entry.is_import() && !is_left_to_a_check(entry);
        let [ours, theirs] = SIDES.map(|side| {
            let definitions = self.added_by(side).filter(is_definition);
            definitions.filter_map(|entry| entry.key.as_ref()).collect::<HashSet<_>>()
        });
        !ours.is_disjoint(&theirs)
    }

    fn both_added_docstring(&self) -> bool {
        let is_docstring = |statement: &Node| {
            statement
                .children()
                .first()
                .is_some_and(|first| first.is_prose() && !first.is_comment())
        };
        !self.parent.language().is_data
            && SIDES
                .into_iter()
                .all(|side| self.added_by(side).any(|entry| entry.node_is(is_docstring)))
    }

    /// Whether both sides added an arm for one value, a test of one title or a dependency on one package, or one side
    /// rewrote such an entry and the other removed it.
    fn labels_clash(&self) -> bool {
        if self.added.iter().all(Vec::is_empty) {
            return false;
        }
        let is_named_set = self.parent.is_named_set();
        let labels = |entry: &Entry<'a>| -> Vec<Vec<u8>> {
            let Some(node) = entry.node else { return Vec::new() };
            if is_named_set {
                resources::set_item_name(node).into_iter().collect()
            } else if node.is_named_call() {
                entry
                    .name()
                    .into_iter()
                    .map(|title| scan::without_version(title).to_vec())
                    .collect()
            } else {
                arms::labels(node).into_iter().flatten().map(<[u8]>::to_vec).collect()
            }
        };

        let [ours, theirs] =
            SIDES.map(|side| self.added_by(side).flat_map(labels).collect::<HashSet<_>>());
        let base = self.lists[BASE].entries;
        let mut labels_removed_by_both = (0..base.len())
            .filter(|index| {
                self.matchings.iter().all(|matching| matching.in_side[*index].is_none())
            })
            .flat_map(|index| labels(&base[index]));
        !ours.is_disjoint(&theirs)
            || labels_removed_by_both.any(|label| ours.contains(&label) || theirs.contains(&label))
    }

    /// Whether what the two sides wrote takes the same route, flag, port, tag or code.
    fn resources_clash(&self) -> bool {
        let both_wrote = SIDES.into_iter().all(|side| self.written_by(side).next().is_some());
        if !both_wrote || self.parent.language().is_prose {
            return false;
        }
        let newly_taken_by = |side: usize| {
            let mut taken = HashSet::<u64>::new();
            for WrittenEntry { old, new } in self.written_by(side) {
                let taken_before = old.map(resources::taken_by).unwrap_or_default();
                taken.extend(resources::taken_by(new).difference(&taken_before));
            }
            taken
        };
        let ours = newly_taken_by(OURS);
        !ours.is_empty() && !ours.is_disjoint(&newly_taken_by(THEIRS))
    }

    /// Whether the two sides gave a record keys of which it may have only one.
    fn keys_exclude_each_other(&self) -> bool {
        if !self.both_sides_added() || !self.parent.language().is_data {
            return false;
        }
        VOCABULARY.exclusive_keys.iter().any(|keys| {
            SIDES.into_iter().all(|side| {
                self.added_by(side).filter_map(Entry::name).any(|name| keys.contains(name))
            })
        })
    }
}

/// Returns the names that cover this one, as `border`, `border-top` and `border-color` cover `border-top-color`.
fn covering_names(name: &[u8], language: &Language) -> Vec<Vec<u8>> {
    let mut names = Vec::new();
    // A name that begins with the joining character is the user's own, and a part of nothing.
    if let Some(joint) = language.name_joint.as_ref().and_then(|joint| joint.bytes().next())
        && name.first() != Some(&joint)
    {
        let joints: Vec<_> = memchr::memchr_iter(joint, name).collect();
        names.extend(joints.iter().map(|offset| name[..*offset].to_vec()));
        if let [first, .., last] = joints[..]
            && !language.is_data
        {
            names.push([&name[..first], &name[last..]].concat());
        }
    }

    for (shorthand, parts) in &language.shorthands {
        if parts.iter().any(|part| part.as_bytes() == name) {
            names.push(shorthand.as_bytes().to_vec());
        }
    }
    names
}
