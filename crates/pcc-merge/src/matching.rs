//! Finds which entries of a side are which entries of the base, changed or not, moved or not.

use std::collections::{HashMap, VecDeque};
use std::hash::Hash;
use std::time::Instant;

use crate::diff::{Bag, hunks, is_subsequence, lines, squeezed_hash, tokens, unchanged};
use crate::entry::Entry;
use crate::syntax::Node;

/// Past this many pairs in one changed stretch, entries are not compared by likeness.
const MAX_PAIRS: usize = 10_000;
/// How many nodes inside a changed one are tried as what it was.
const MAX_INNER: usize = 4;

pub struct Matching {
    /// For each entry of the base, its place in the side.
    pub in_side: Vec<Option<usize>>,
    pub in_base: Vec<Option<usize>>,
    /// For each entry of the base, whether it is still in order with the rest.
    pub stays: Vec<bool>,
}

pub struct List<'a, 'b> {
    pub text: &'b [u8],
    pub entries: &'b [Entry<'a>],
}

impl Matching {
    /// `is_unordered` says that an entry's place tells nothing of what it is.
    pub fn of(base: &List, side: &List, is_unordered: bool, deadline: Instant) -> Self {
        let old = base.entries;
        let new = side.entries;
        let mut found = Self {
            in_side: vec![None; old.len()],
            in_base: vec![None; new.len()],
            stays: Vec::new(),
        };
        found.pair_unique(old, new, |entry| entry.key.clone());
        found.pair_unique(old, new, |entry| {
            entry.key.as_ref().map(|key| (key.name.clone(), entry.kind()))
        });
        let fields = |entries: &[Entry], field| {
            entries.iter().filter(|entry| entry.field() == Some(field)).take(2).count()
        };
        if !is_unordered && old.len() < 20 {
            found.pair_unique(old, new, |entry| {
                entry.field().filter(|field| fields(old, field) == 1 && fields(new, field) == 1)
            });
        }
        let old_ids: Vec<_> = old
            .iter()
            .enumerate()
            .map(|(at, entry)| found.in_side[at].map(|_| at).ok_or(entry.hash))
            .collect();
        let new_ids: Vec<_> =
            new.iter().enumerate().map(|(at, entry)| found.in_base[at].ok_or(entry.hash)).collect();
        let changes = hunks(&old_ids, &new_ids, deadline);
        unchanged(&changes, old.len()).into_iter().for_each(|(from, to)| found.pair(from, to));
        found.pair_unique(old, new, |entry| entry.is_element().then_some(entry.hash));
        for hunk in changes {
            let gone: Vec<usize> = hunk.old.filter(|at| found.in_side[*at].is_none()).collect();
            let come: Vec<usize> = hunk.new.filter(|at| found.in_base[*at].is_none()).collect();
            if (1..=MAX_PAIRS).contains(&(gone.len() * come.len())) {
                found.pair_alike(base, side, &gone, &come, is_unordered);
            }
        }
        let in_new_order: Vec<usize> = found.in_base.iter().flatten().copied().collect();
        found.stays = vec![false; old.len()];
        longest_rising(&in_new_order).into_iter().for_each(|at| found.stays[at] = true);
        found
    }

    fn pair(&mut self, from: usize, to: usize) {
        (self.in_side[from], self.in_base[to]) = (Some(to), Some(from));
    }

    /// Pairs entries whose mark no other unpaired entry has.
    fn pair_unique<'a, T: Eq + Hash>(
        &mut self,
        old: &[Entry<'a>],
        new: &[Entry<'a>],
        mark: impl Fn(&Entry<'a>) -> Option<T>,
    ) {
        let mut places: HashMap<T, [Vec<usize>; 2]> = HashMap::new();
        for (which, (entries, paired)) in
            [(old, &self.in_side), (new, &self.in_base)].into_iter().enumerate()
        {
            for (at, entry) in entries.iter().enumerate().filter(|(at, _)| paired[*at].is_none()) {
                mark(entry)
                    .into_iter()
                    .for_each(|mark| places.entry(mark).or_default()[which].push(at));
            }
        }
        for [from, to] in places.into_values().filter(|[from, to]| from.len() == 1 && to.len() == 1)
        {
            self.pair(from[0], to[0]);
        }
    }

    /// The pairing, in order, with the greatest likeness in all.
    fn pair_alike(
        &mut self,
        base: &List,
        side: &List,
        gone: &[usize],
        come: &[usize],
        is_unordered: bool,
    ) {
        let bags = |list: &List, places: &[usize]| {
            places
                .iter()
                .map(|at| Bag::of(&list.text[list.entries[*at].core.clone()]))
                .collect::<Vec<_>>()
        };
        let old_bags = bags(base, gone);
        let new_bags = bags(side, come);
        let is_an_argument = gone.len() == 1
            && !base.entries[gone[0]].node.is_some_and(|node| node.is_in_a_set())
            && crate::hazard::has_commas(base);
        let score = |row: usize, column: usize| {
            let old = &base.entries[gone[row]];
            let new = &side.entries[come[column]];
            let likeness = old_bags[row].likeness(&new_bags[column]);
            let is_long = old_bags[row].len() >= 8;
            let is_it = match old.key.as_ref().zip(new.key.as_ref()) {
                _ if old.kind() != new.kind() || old.is_delimiter() => false,
                Some((old, new)) if old == new => true,
                // Only an import of several things can change and still be the same import.
                _ if old.is_import()
                    && !base.text[old.core.clone()].iter().any(|byte| b"({,".contains(byte)) =>
                {
                    let old = &base.text[old.core.clone()];
                    let new = &side.text[new.core.clone()];
                    new.ends_with(b")") && is_subsequence(tokens(old), tokens(new))
                }
                Some(_) => {
                    is_long && likeness >= 0.7
                        || gone.len() == 1 && come.len() == 1 && is_renamed(old, new)
                }
                None => {
                    likeness >= 0.5
                        || has_grown(old, new)
                        || gone.len() == 1 && come.len() == 1 && (!is_unordered || is_an_argument)
                }
            };
            if is_it { likeness + 0.01 } else { f64::NEG_INFINITY }
        };
        let mut best = vec![vec![0.0; come.len() + 1]; gone.len() + 1];
        for row in (0..gone.len()).rev() {
            for column in (0..come.len()).rev() {
                best[row][column] = (best[row + 1][column + 1] + score(row, column))
                    .max(best[row + 1][column])
                    .max(best[row][column + 1]);
            }
        }
        let mut row = 0;
        let mut column = 0;
        while row < gone.len() && column < come.len() {
            if best[row][column] == best[row + 1][column] {
                row += 1;
            } else if best[row][column] == best[row][column + 1] {
                column += 1;
            } else {
                self.pair(gone[row], come[column]);
                (row, column) = (row + 1, column + 1);
            }
        }
    }
}

fn longest_rising(values: &[usize]) -> Vec<usize> {
    let mut ends = Vec::<usize>::new();
    let mut before = vec![None; values.len()];
    for (at, value) in values.iter().enumerate() {
        let length = ends.partition_point(|end| values[*end] < *value);
        before[at] = length.checked_sub(1).map(|shorter| ends[shorter]);
        if length == ends.len() { ends.push(at) } else { ends[length] = at }
    }
    std::iter::successors(ends.last().copied(), |at| before[*at]).map(|at| values[at]).collect()
}

/// Whether two nodes differ in nothing but the white space between their tokens.
pub fn is_same_code(one: Node, other: Node) -> bool {
    fn parts(node: Node) -> Vec<Node> {
        let mut children = node.children();
        children.retain(|child| !child.text().is_empty());
        children
    }
    let mut pending = vec![(one, other)];
    let is_alike = squeezed_hash(one.text()) == squeezed_hash(other.text());
    while let Some((one, other)) = pending.pop().filter(|_| is_alike) {
        if one.kind() != other.kind()
            || one.is_atomic()
                && one.text() != other.text()
                && !(one.is_prose() && tokens(one.text()).eq(tokens(other.text())))
        {
            return false;
        }
        if !one.is_atomic() {
            let ones = parts(one);
            let others = parts(other);
            if ones.len() != others.len() {
                return false;
            }
            pending.extend(ones.into_iter().zip(others));
        }
    }
    is_alike
}

/// Whether a list in no order still has all its words, however many it has gained.
fn has_grown(old: &Entry, new: &Entry) -> bool {
    let Some((old, new)) = old.node.zip(new.node) else { return false };
    (old.is_set() || old.is_unordered()) && is_subsequence(tokens(old.text()), tokens(new.text()))
}

/// Whether a definition of several lines differs only in its first.
fn is_renamed(old: &Entry, new: &Entry) -> bool {
    let Some((old, new)) = old.node.zip(new.node) else { return false };
    let old_lines = lines(old.text());
    let new_lines = lines(new.text());
    !old.language().is_data && old_lines.len() > 2 && new_lines.ends_with(&old_lines[1..])
}

/// Whether a node of one kind inside `new` is more like `old` than `new` itself is, as when a side has put one `if`,
/// call or block around another. The parts of `old` are then not those of `new`.
pub fn is_deeper_in(old: Node, new: Node) -> bool {
    let inner = if new.text().len() > old.text().len() && !new.is_a_chain() {
        large_parts(new, old)
    } else {
        Vec::new()
    };
    // It may have been inside all along.
    !inner.is_empty() && inner.len() > large_parts(old, old).len() && {
        let bag = Bag::of(old.text());
        let likeness = |node: &Node| bag.likeness(&Bag::of(node.text()));
        let least = likeness(&new).max(0.7);
        inner.iter().any(|node| likeness(node) > least)
    }
}

/// The outermost few nodes inside `outer` that are of the kind of `like`, and at least half its size.
fn large_parts<'a>(outer: Node<'a>, like: Node) -> Vec<Node<'a>> {
    let is_large = |node: &Node| node.text().len() * 2 >= like.text().len() && !node.is_atomic();
    let mut pending = VecDeque::from([outer]);
    let mut found = Vec::new();
    while let Some(node) = pending.pop_front().filter(|_| found.len() < MAX_INNER) {
        for child in node.children().into_iter().filter(is_large) {
            found.extend((child.kind() == like.kind()).then_some(child));
            pending.push_back(child);
        }
    }
    found
}
