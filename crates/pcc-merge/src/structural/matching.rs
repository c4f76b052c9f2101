//! Finds which entries of a side are which entries of the base, whether or not they were changed or moved.

use std::collections::{HashMap, VecDeque};
use std::hash::Hash;
use std::time::Instant;

use crate::analysis::{Entry, EntryList};
use crate::syntax::Node;
use crate::text::{
    Hunk, WordBag, diff_hunks, hash_without_whitespace, is_subsequence, split_lines, tokens,
    unchanged_pairs,
};

/// Past this many pairs in one hunk, entries are not compared by similarity.
const MAX_COMPARED_PAIRS: usize = 10_000;
/// In a list that is shorter than this, entries are also matched by their fields.
const SHORT_LIST_LEN: usize = 20;
/// Two entries without names are one entry if their words are this similar.
const MIN_SIMILARITY: f64 = 0.5;
/// Two definitions with different names are one if they have this many words, and those are this similar.
const MIN_RENAME_WORDS: usize = 8;
const MIN_RENAME_SIMILARITY: f64 = 0.7;
/// This is added to the score of every pair, so that a pair with no word in common still beats no pair.
const PAIR_BONUS: f64 = 0.01;
/// How many nodes inside a changed one are compared with its old version, in case that was wrapped, and how similar one of them must be.
const MAX_NESTED_CANDIDATES: usize = 4;
const MIN_NESTED_SIMILARITY: f64 = 0.7;

/// The correspondence between the entries of the base and those of one side.
pub struct Matching {
    /// For each entry of the base, its index in the side.
    pub in_side: Vec<Option<usize>>,
    /// For each entry of the side, its index in the base.
    pub in_base: Vec<Option<usize>>,
    /// For each entry of the base, whether the side still has it and has not moved it.
    pub stays_in_place: Vec<bool>,
}

/// What an entry is compared by when two lists are aligned.
#[derive(PartialEq, Eq, Hash)]
enum AlignmentKey {
    BaseIndex(usize),
    TextHash(u64),
}

impl Matching {
    /// Pairs entries by key, by field, by text and lastly by similarity. `is_unordered` says that an entry's position
    /// tells nothing of what it is.
    pub fn new(base: &EntryList, side: &EntryList, is_unordered: bool, deadline: Instant) -> Self {
        let old = base.entries;
        let new = side.entries;
        let mut matching = Self {
            in_side: vec![None; old.len()],
            in_base: vec![None; new.len()],
            stays_in_place: vec![false; old.len()],
        };

        // The surest evidence comes first: the key, such as a name with its signature; then the bare name; and then the
        // role that the grammar gives the entry in its parent, such as `body`.
        matching.pair_unique(old, new, |entry| entry.key.clone());
        matching.pair_unique(old, new, |entry| Some((entry.name()?.to_vec(), entry.kind())));
        if !is_unordered && old.len() < SHORT_LIST_LEN {
            let occurs_once = |entries: &[Entry], field| {
                entries.iter().filter(|entry| entry.field() == Some(field)).take(2).count() == 1
            };
            matching.pair_unique(old, new, |entry| {
                entry.field().filter(|field| occurs_once(old, field) && occurs_once(new, field))
            });
        }

        let hunks = matching.align(old, new, deadline);
        for (in_base, in_side) in unchanged_pairs(&hunks, old.len()) {
            matching.pair(in_base, in_side);
        }
        matching.pair_unique(
            old,
            new,
            |entry| if entry.is_element() { Some(entry.hash) } else { None },
        );

        for hunk in hunks {
            let removed: Vec<_> =
                hunk.old.filter(|index| matching.in_side[*index].is_none()).collect();
            let added: Vec<_> =
                hunk.new.filter(|index| matching.in_base[*index].is_none()).collect();
            if (1..=MAX_COMPARED_PAIRS).contains(&(removed.len() * added.len())) {
                let scorer = PairScorer::new(base, side, &removed, &added, is_unordered);
                for (in_base, in_side) in scorer.best_pairs() {
                    matching.pair(in_base, in_side);
                }
            }
        }

        let in_new_order: Vec<usize> = matching.in_base.iter().flatten().copied().collect();
        for index in longest_increasing_subsequence(&in_new_order) {
            matching.stays_in_place[index] = true;
        }
        matching
    }

    fn pair(&mut self, in_base: usize, in_side: usize) {
        self.in_side[in_base] = Some(in_side);
        self.in_base[in_side] = Some(in_base);
    }

    /// Pairs the entries that share a property which no other unpaired entry has.
    fn pair_unique<'a, T: Eq + Hash>(
        &mut self,
        old: &[Entry<'a>],
        new: &[Entry<'a>],
        property: impl Fn(&Entry<'a>) -> Option<T>,
    ) {
        let mut by_property: HashMap<T, [Vec<usize>; 2]> = HashMap::new();
        for (list, (entries, partners)) in
            [(old, &self.in_side), (new, &self.in_base)].into_iter().enumerate()
        {
            for (index, entry) in entries.iter().enumerate() {
                if partners[index].is_none()
                    && let Some(value) = property(entry)
                {
                    by_property.entry(value).or_default()[list].push(index);
                }
            }
        }
        for [in_base, in_side] in by_property.into_values() {
            if in_base.len() == 1 && in_side.len() == 1 {
                self.pair(in_base[0], in_side[0]);
            }
        }
    }

    /// Diffs the two lists. Entries are equal if they are paired already, or are unpaired and have the same text.
    fn align(&self, old: &[Entry], new: &[Entry], deadline: Instant) -> Vec<Hunk> {
        let key = |entry: &Entry, paired_base_index: Option<usize>| {
            paired_base_index.map_or(AlignmentKey::TextHash(entry.hash), AlignmentKey::BaseIndex)
        };
        let old_keys: Vec<_> = (0..old.len())
            .map(|index| key(&old[index], self.in_side[index].and(Some(index))))
            .collect();
        let new_keys: Vec<_> =
            (0..new.len()).map(|index| key(&new[index], self.in_base[index])).collect();
        diff_hunks(&old_keys, &new_keys, deadline)
    }
}

/// Compares the entries that one hunk removed with those that it added.
struct PairScorer<'a> {
    base: &'a EntryList<'a, 'a>,
    side: &'a EntryList<'a, 'a>,
    removed: &'a [usize],
    added: &'a [usize],
    removed_words: Vec<WordBag>,
    added_words: Vec<WordBag>,
    /// Whether an entry that takes exactly the place of another is that entry, however different it is.
    position_identifies: bool,
}

impl<'a> PairScorer<'a> {
    fn new(
        base: &'a EntryList,
        side: &'a EntryList,
        removed: &'a [usize],
        added: &'a [usize],
        is_unordered: bool,
    ) -> Self {
        let word_bags = |list: &EntryList, indexes: &[usize]| {
            indexes
                .iter()
                .map(|index| WordBag::new(list.core_text(&list.entries[*index])))
                .collect()
        };
        let is_one_argument = removed.len() == 1
            && !base.entries[removed[0]].node_is(Node::is_in_set)
            && base.has_commas();
        Self {
            base,
            side,
            removed,
            added,
            removed_words: word_bags(base, removed),
            added_words: word_bags(side, added),
            position_identifies: !is_unordered || is_one_argument,
        }
    }

    /// Returns the indexes in the base and in the side of the pairs, in order, with the greatest total similarity.
    fn best_pairs(&self) -> Vec<(usize, usize)> {
        let rows = self.removed.len();
        let columns = self.added.len();
        // Each cell holds the best total for the removed entries from its row on and the added ones from its column on.
        let mut best = vec![vec![0.0; columns + 1]; rows + 1];
        for row in (0..rows).rev() {
            for column in (0..columns).rev() {
                let if_paired = best[row + 1][column + 1] + self.score(row, column);
                best[row][column] = if_paired.max(best[row + 1][column]).max(best[row][column + 1]);
            }
        }

        let mut pairs = Vec::new();
        let mut row = 0;
        let mut column = 0;
        while row < rows && column < columns {
            if best[row][column] == best[row + 1][column] {
                row += 1;
            } else if best[row][column] == best[row][column + 1] {
                column += 1;
            } else {
                pairs.push((self.removed[row], self.added[column]));
                row += 1;
                column += 1;
            }
        }
        pairs
    }

    fn score(&self, row: usize, column: usize) -> f64 {
        let old = &self.base.entries[self.removed[row]];
        let new = &self.side.entries[self.added[column]];
        let old_text = self.base.core_text(old);
        let new_text = self.side.core_text(new);
        let similarity = self.removed_words[row].similarity(&self.added_words[column]);
        let is_only_pair = self.removed.len() == 1 && self.added.len() == 1;
        let both_have_keys = old.key.is_some() && new.key.is_some();

        let is_same_entry = if old.kind() != new.kind() || old.is_delimiter() {
            false
        } else if both_have_keys && old.key == new.key {
            true
        } else if old.is_import() && !old_text.iter().any(|byte| b"({,".contains(byte)) {
            // An import of one thing is still the same import only if it has grown into a list of several.
            new_text.ends_with(b")") && is_subsequence(tokens(old_text), tokens(new_text))
        } else if both_have_keys {
            self.removed_words[row].len() >= MIN_RENAME_WORDS && similarity >= MIN_RENAME_SIMILARITY
                || is_only_pair && differs_only_in_first_line(old, new)
        } else {
            similarity >= MIN_SIMILARITY
                || is_grown_set(old, new)
                || is_only_pair && self.position_identifies
        };
        if is_same_entry { similarity + PAIR_BONUS } else { f64::NEG_INFINITY }
    }
}

/// Returns the values of a longest increasing subsequence, from the last.
fn longest_increasing_subsequence(values: &[usize]) -> Vec<usize> {
    // For each length, this has the index of the smallest value that ends a subsequence of that length.
    let mut ends = Vec::<usize>::new();
    let mut predecessors = vec![None; values.len()];
    for (index, value) in values.iter().enumerate() {
        let length = ends.partition_point(|end| values[*end] < *value);
        predecessors[index] = ends[..length].last().copied();
        if length == ends.len() {
            ends.push(index);
        } else {
            ends[length] = index;
        }
    }
    let indexes = std::iter::successors(ends.last().copied(), |index| predecessors[*index]);
    indexes.map(|index| values[index]).collect()
}

/// Whether an unordered list still has all its tokens, however many it has gained.
fn is_grown_set(old: &Entry, new: &Entry) -> bool {
    let Some((old, new)) = old.node.zip(new.node) else { return false };
    (old.is_set() || old.is_unordered()) && is_subsequence(tokens(old.text()), tokens(new.text()))
}

/// Whether a definition of several lines differs only in its first, as it does when it is renamed.
fn differs_only_in_first_line(old: &Entry, new: &Entry) -> bool {
    let Some((old, new)) = old.node.zip(new.node) else { return false };
    let old_lines = split_lines(old.text());
    let new_lines = split_lines(new.text());
    !old.language().is_data && old_lines.len() > 2 && new_lines.ends_with(&old_lines[1..])
}

/// Whether two nodes differ in nothing but the white space between their tokens.
pub fn is_same_code(one: Node, other: Node) -> bool {
    fn non_empty_children(node: Node) -> Vec<Node> {
        let mut children = node.children();
        children.retain(|child| !child.text().is_empty());
        children
    }
    if hash_without_whitespace(one.text()) != hash_without_whitespace(other.text()) {
        return false;
    }

    let mut pending = vec![(one, other)];
    while let Some((one, other)) = pending.pop() {
        if one.kind() != other.kind() {
            return false;
        }
        if one.is_atomic() {
            let is_rewrapped_prose =
                || one.is_prose() && tokens(one.text()).eq(tokens(other.text()));
            if one.text() != other.text() && !is_rewrapped_prose() {
                return false;
            }
            continue;
        }
        let children = non_empty_children(one);
        let other_children = non_empty_children(other);
        if children.len() != other_children.len() {
            return false;
        }
        pending.extend(children.into_iter().zip(other_children));
    }
    true
}

/// Whether a node of the same kind inside `new` is more like `old` than `new` itself is, as when a side has put one
/// `if`, call or block around another. The children of `old` then do not correspond to those of `new`.
pub fn is_nested_deeper(old: Node, new: Node) -> bool {
    if new.text().len() <= old.text().len() || new.is_chain() {
        return false;
    }
    let candidates = large_descendants_like(new, old);
    // The old node may have had such a node inside it all along.
    if candidates.is_empty() || candidates.len() <= large_descendants_like(old, old).len() {
        return false;
    }

    let old_words = WordBag::new(old.text());
    let similarity = |node: &Node| old_words.similarity(&WordBag::new(node.text()));
    let threshold = similarity(&new).max(MIN_NESTED_SIMILARITY);
    candidates.iter().any(|candidate| similarity(candidate) > threshold)
}

/// Returns the outermost few nodes inside `outer` that have the kind of `model`, and at least half its size.
fn large_descendants_like<'a>(outer: Node<'a>, model: Node) -> Vec<Node<'a>> {
    let is_large = |node: &Node| node.text().len() * 2 >= model.text().len() && !node.is_atomic();
    let mut pending = VecDeque::from([outer]);
    let mut found = Vec::new();
    while found.len() < MAX_NESTED_CANDIDATES
        && let Some(node) = pending.pop_front()
    {
        for child in node.children().into_iter().filter(is_large) {
            if child.kind() == model.kind() {
                found.push(child);
            }
            pending.push_back(child);
        }
    }
    found
}
