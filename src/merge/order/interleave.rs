//! Puts in one order the entries that both sides added at one place.

use super::{Order, Places};
use crate::merge::chunk::{BASE, OURS, THEIRS};
use crate::merge::diff::{hunks, unchanged};
use crate::merge::entry::Entry;
use crate::merge::matching::List;

impl Order<'_, '_> {
    /// Both sides' entries, each side's in its own order, and those that they share once.
    pub(super) fn interleave(&self, ours: &[Places], theirs: &[Places]) -> Vec<Places> {
        let ids = |added: &[Places]| Vec::from_iter(added.iter().map(|places| self.id(places)));
        let changes = hunks(&ids(ours), &ids(theirs), self.rules.deadline);
        let shared = unchanged(&changes, ours.len());
        let (mut all, mut from) = (Vec::new(), (0, 0));
        let text = |places: &Places| {
            let (side, entry) = self.entry(places);
            &self.lists[side].text[entry.core.clone()]
        };
        for to in shared.into_iter().chain([(ours.len(), theirs.len())]) {
            let runs = [&ours[from.0..to.0], &theirs[from.1..to.1]];
            let mut run = runs.concat();
            let is_one_line = |places: &Places| {
                !text(places).contains(&b'\n') && self.entry(places).1.is_element()
            };
            if runs.iter().all(|run| run.is_sorted_by_key(text))
                && run.iter().all(is_one_line)
                && run
                    .iter()
                    .all(|it| self.entry(it).1.is_import() == self.entry(&run[0]).1.is_import())
                && self.is_kept_sorted()
            {
                run.sort_by_key(text);
            }
            all.extend(run);
            all.extend(
                ours.get(to.0)
                    .zip(theirs.get(to.1))
                    .map(|(one, other)| [BASE, OURS, THEIRS].map(|side| one[side].or(other[side]))),
            );
            from = (to.0 + 1, to.1 + 1);
        }
        all
    }

    /// Whether ours has its imports, or else all its entries, mostly in the order of the alphabet.
    fn is_kept_sorted(&self) -> bool {
        let List { text, entries } = &self.lists[OURS];
        let has_imports = entries.iter().any(Entry::is_import);
        let listed =
            entries.iter().filter(|entry| entry.is_element() && entry.is_import() == has_imports);
        let texts: Vec<&[u8]> = listed.take(100).map(|entry| &text[entry.core.clone()]).collect();
        let falls = texts.windows(2).filter(|pair| pair[0] > pair[1]).count();
        (self.parent.is_set() || self.parent.is_unordered())
            && texts.len() >= if has_imports || self.parent.is_set() { 3 } else { 5 }
            && falls * 4 < texts.len() - 1
    }
}
