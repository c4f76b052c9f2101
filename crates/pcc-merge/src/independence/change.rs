//! One side's change to one entry of a list, and the statements in that entry which it concerns.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::ops::Range;

use super::footprint::Footprint;
use crate::diff::{hash_of, hunks};
use crate::edits::Edits;
use crate::entry::Entry;
use crate::syntax::Node;
use crate::syntax::names::ScopeKind;

pub struct Change<'a> {
    pub side: usize,
    /// Odd numbers stand for the base's entries, and even numbers for the gaps between them.
    pub place: usize,
    /// Where the entry stands in the merged list, or would if it were not removed.
    pub slot: usize,
    pub old: Option<&'a Entry<'a>>,
    pub new: Option<&'a Entry<'a>>,
    pub is_moved: bool,
    /// Whether the other side added the same entry.
    pub is_common: bool,
}

/// A change together with what has been found out about it. Each finding costs a walk, and is made when first needed.
pub(super) struct Examined<'a> {
    pub change: Change<'a>,
    /// The contests that it is in, in order.
    pub contests: Vec<usize>,
    edits: &'a Edits<'a>,
    statements: OnceCell<[Vec<Statement<'a>>; 2]>,
    footprint: OnceCell<Footprint<'a>>,
}

/// A simple statement, or a compound one without the statements inside it.
pub(super) struct Statement<'a> {
    pub node: Node<'a>,
    pub tokens: Vec<&'a [u8]>,
    /// The index of the statement around it. Only the entry itself has none.
    outer: Option<usize>,
    pub is_changed: bool,
}

impl<'a> Examined<'a> {
    pub fn new(change: Change<'a>, edits: &'a Edits<'a>) -> Self {
        let in_old = change.old.map(|entry| edits.in_old(change.side, &entry.whole()));
        let in_new = change.new.map(|entry| edits.in_new(change.side, &entry.whole()));
        let line_changes = in_old.into_iter().chain(in_new).flatten();
        let mut contests: Vec<_> = line_changes.filter_map(|it| it.contest).collect();
        contests.sort_unstable();
        contests.dedup();
        Self { change, contests, edits, statements: OnceCell::new(), footprint: OnceCell::new() }
    }

    /// The entry as it is now, or as it was if it is removed.
    pub fn entry(&self) -> &'a Entry<'a> {
        self.change.new.or(self.change.old).expect("a change has an old entry or a new one")
    }

    pub fn is_addition(&self) -> bool {
        self.change.old.is_none()
    }

    pub fn is_removal(&self) -> bool {
        self.change.new.is_none()
    }

    /// Whether the entry was added, removed or moved, as opposed to edited where it stands.
    pub fn is_whole(&self) -> bool {
        self.is_addition() || self.is_removal() || self.change.is_moved
    }

    pub fn changes_attributes(&self) -> bool {
        let [old, new] = [self.change.old, self.change.new].map(|it| it.map(|it| it.attributes));
        !self.is_whole() && old != new
    }

    /// False if only comments, white space, quotes or separators changed.
    pub fn changes_code(&self) -> bool {
        if self.entry().is_comment() {
            return false;
        }
        self.is_whole()
            || self.changes_attributes()
            || self.entry().node.is_none()
            || self.statements().iter().flatten().any(|it| it.is_changed)
    }

    /// Whether the entry changed outside the blocks and the lists of members in it.
    pub fn changes_head(&self) -> bool {
        let heads = || self.statements().iter().filter_map(|all| all.first());
        self.is_whole()
            || self.changes_attributes()
            || self.entry().node.is_none()
            || heads().any(|head| head.is_changed)
    }

    /// The tokens that the head has in only one of its versions.
    pub fn changed_head_tokens(&self) -> Vec<&'a [u8]> {
        let [old, new] = self.statements().each_ref().map(|all| {
            all.first().map(|head| HashSet::<&[u8]>::from_iter(head.tokens.iter().copied()))
        });
        old.unwrap_or_default().symmetric_difference(&new.unwrap_or_default()).copied().collect()
    }

    /// Of the old entry and of the new one: the entry itself, and then the statements that have changed lines in them.
    pub fn statements(&self) -> &[Vec<Statement<'a>>; 2] {
        self.statements.get_or_init(|| {
            let side = self.change.side;
            let mut old = statements_in(self.change.old, |range| {
                self.edits.in_old(side, range).iter().any(|it| !it.old_bytes.is_empty())
            });
            let mut new = statements_in(self.change.new, |range| {
                self.edits.in_new(side, range).iter().any(|it| !it.new_bytes.is_empty())
            });
            pass_over_reformatted(&mut old, &mut new);
            [old, new]
        })
    }

    pub fn footprint(&self) -> &Footprint<'a> {
        self.footprint.get_or_init(|| {
            let mut footprint = Footprint::default();
            if self.is_whole() {
                for (entry, is_new) in [(self.change.old, false), (self.change.new, true)] {
                    if let Some(node) = entry.and_then(|it| it.node) {
                        footprint.add(node, is_new);
                    }
                }
                return footprint;
            }
            for (all, is_new) in self.statements().iter().zip([false, true]) {
                for statement in all.iter().filter(|it| it.is_changed) {
                    let outer = std::iter::successors(statement.outer, |at| all[*at].outer);
                    // A changed statement has been added with all that is inside it.
                    if outer.clone().any(|at| all[at].is_changed) {
                        continue;
                    }
                    footprint.add(statement.node, is_new);
                    for at in outer {
                        footprint.add_condition(&all[at].tokens);
                    }
                }
            }
            footprint
        })
    }
}

/// Whether each child of a node is a statement or a member of its own.
pub fn holds_statements(node: Node) -> bool {
    let is_a_value = || node.takes_commas() && node.scope_kind() != Some(ScopeKind::Type);
    node.is_a_block()
        || node.is_unordered()
            && !node.holds_arguments()
            && (node.language().is_data || !is_a_value())
}

fn statements_in<'a>(
    entry: Option<&Entry<'a>>,
    has_changed_lines: impl Fn(&Range<usize>) -> bool,
) -> Vec<Statement<'a>> {
    let Some(root) = entry.and_then(|it| it.node) else { return Vec::new() };
    let mut all =
        vec![Statement { node: root, tokens: Vec::new(), outer: None, is_changed: false }];
    root.walk((0, false), |node, &(mut current, is_in_a_list)| {
        if node.is_prose() {
            return None;
        }
        if is_in_a_list && node.is_named() {
            if !has_changed_lines(&node.range()) {
                return None;
            }
            all.push(Statement {
                node,
                tokens: Vec::new(),
                outer: Some(current),
                is_changed: false,
            });
            current = all.len() - 1;
        }
        if !node.is_atomic() {
            return Some((current, holds_statements(node)));
        }
        let is_a_brace = is_in_a_list && ["{", "}"].contains(&node.kind());
        if !is_a_brace && ![",", ";"].contains(&node.kind()) {
            match plain_string(node.text()) {
                Some(inside) => all[current].tokens.extend([b"\"", inside]),
                None => all[current].tokens.push(node.text()),
            }
            all[current].is_changed |= has_changed_lines(&node.range());
        }
        None
    });
    all
}

/// The inside of a string that means the same in either kind of quotes.
fn plain_string(token: &[u8]) -> Option<&[u8]> {
    match token {
        [b'"' | b'\'', inner @ .., b'"' | b'\'']
            if !inner.iter().any(|it| b"$#\\".contains(it)) =>
        {
            Some(inner)
        }
        _ => None,
    }
}

/// Unmarks the statements whose lines changed while their tokens did not.
fn pass_over_reformatted<'a>(old: &mut [Statement<'a>], new: &mut [Statement<'a>]) {
    let ([old_head, old @ ..], [new_head, new @ ..]) = (old, new) else { return };
    old_head.is_changed = old_head.tokens != new_head.tokens;
    new_head.is_changed = old_head.is_changed;
    let [mut old, mut new] =
        [old, new].map(|all| all.iter_mut().filter(|it| it.is_changed).collect::<Vec<_>>());
    // A statement that went into another block, or out of one, has changed too.
    let marks = |all: &[&mut Statement]| {
        all.iter().map(|it| hash_of((&it.tokens, it.outer == Some(0)))).collect::<Vec<_>>()
    };
    let deadline = std::time::Instant::now() + crate::MAX_TIME;
    let differences = hunks(&marks(&old), &marks(&new), deadline);
    for (from, to) in crate::diff::unchanged(&differences, old.len()) {
        old[from].is_changed = false;
        new[to].is_changed = false;
    }
}
