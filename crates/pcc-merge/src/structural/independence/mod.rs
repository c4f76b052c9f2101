//! Decides whether the two sides' changes to one list are independent, which is what makes their merge safe.
//!
//! Each change that is in a line conflict is compared with the other side's changes. For a pair that is not
//! independent, the functions here return the strategy that combining it takes, which is never a safe one; `None`
//! means that the pair is independent. `docs/merging.md` states the rules.

mod change;
mod definitions;
mod effects;
mod exhaustive;
mod parts;

use std::collections::{BTreeSet, HashMap};

use super::order::{Change, precedence, routes};
use crate::analysis::{Entry, SideChanges, arms, identity};
use crate::model::{Limit, OURS, PerSide, Rules, SIDE_PAIRS, Strategy, THEIRS};
use crate::syntax::{Node, ScopeKind};
use change::AnalyzedChange;
use effects::Effects;

pub use exhaustive::misses_new_member;

/// What the children of a node are to each other.
#[derive(Clone, Copy, PartialEq)]
enum ListKind {
    /// Items whose order means nothing and that do not affect each other, or paragraphs of prose.
    Set,
    /// The keys of a mapping in a data file.
    Mapping,
    /// The keys of an object or a dictionary in a program.
    ObjectLiteral,
    /// The definitions and statements of a file, a class or a block.
    Statements,
    /// The parts of one statement, expression or definition, or items in order.
    Parts,
}

impl ListKind {
    fn of(parent: Node) -> Self {
        let language = parent.language();
        if parent.is_set() || parent.is_import() || language.is_prose {
            Self::Set
        } else if parent.holds_arguments() || !parent.is_unordered() && !parent.is_block() {
            Self::Parts
        } else if language.is_data {
            Self::Mapping
        } else if parent.takes_commas() && parent.scope_kind() != Some(ScopeKind::Type) {
            Self::ObjectLiteral
        } else {
            Self::Statements
        }
    }
}

/// Returns the strategies that it takes to combine the changes to a node's children. There are none if the changes
/// are independent.
pub fn required_strategies<'a>(
    parent: Node<'a>,
    changes: Vec<Change<'a>>,
    line_changes: &'a SideChanges<'a>,
    rules: &'a Rules,
) -> Result<BTreeSet<Strategy>, Limit> {
    let mut by_side = PerSide::<Vec<AnalyzedChange>>::default();
    for change in changes {
        by_side[change.side].push(AnalyzedChange::new(change, line_changes));
    }
    let check = IndependenceCheck { parent, kind: ListKind::of(parent), rules };

    let mut strategies = BTreeSet::new();
    let their_index = ChangeIndex::new(&by_side[THEIRS]);
    for ours in &by_side[OURS] {
        rules.check_time()?;
        for index in their_index.touching(ours, line_changes.has_line_conflicts) {
            strategies.extend(check.strategy_for_touching_changes(ours, &by_side[THEIRS][index]));
        }
    }
    if !strategies.is_empty() {
        return Ok(strategies);
    }

    for (writing_side, reading_side) in SIDE_PAIRS {
        if check.has_distant_reader(&by_side[writing_side], &by_side[reading_side])? {
            strategies.insert(Strategy::RelatedEdits);
        }
    }
    Ok(strategies)
}

struct IndependenceCheck<'a> {
    parent: Node<'a>,
    kind: ListKind,
    rules: &'a Rules,
}

impl<'a> IndependenceCheck<'a> {
    fn strategy_for_touching_changes(
        &self,
        one: &AnalyzedChange<'a>,
        other: &AnalyzedChange<'a>,
    ) -> Option<Strategy> {
        if !one.changes_code() || !other.changes_code() {
            return None;
        }
        let are_additions = one.is_addition() && other.is_addition();
        if one.change.is_added_by_both || other.change.is_added_by_both {
            let is_defeated = are_additions
                && self.kind == ListKind::Statements
                && (defeats_shared_addition(one, other) || defeats_shared_addition(other, one));
            return if is_defeated { Some(Strategy::BothInserted) } else { None };
        }
        if !are_additions && one.change.position == other.change.position {
            let are_related = affects_edit_inside(one, other) || affects_edit_inside(other, one);
            return if are_related { Some(Strategy::RelatedEdits) } else { None };
        }
        if are_additions && precedence::order_matters(self.parent, one.entry(), other.entry()) {
            return Some(Strategy::BothInserted);
        }
        if are_additions && routes::are_separate(self.parent, one.entry(), other.entry()) {
            return None;
        }
        if one.entry().node_is(Node::is_arm) && other.entry().node_is(Node::is_arm) {
            return parts::strategy_for_arms(one, other);
        }

        let are_independent = match self.kind {
            ListKind::Set => true,
            ListKind::Mapping => {
                !identity::is_nameless_item(self.parent) && !definitions::are_related(one, other)
            }
            ListKind::ObjectLiteral => are_independent_properties(one, other),
            ListKind::Statements if self.are_definitions(one, other) => {
                !definitions::are_related(one, other)
            }
            ListKind::Statements => are_independent_statements(one, other),
            ListKind::Parts => return parts::strategy_for_parts(self.parent, one, other),
        };
        if are_independent {
            None
        } else if are_additions {
            Some(Strategy::BothInserted)
        } else {
            Some(Strategy::RelatedEdits)
        }
    }

    /// Whether two entries are to be compared by the names that they define, and not by what they do when they run.
    fn are_definitions(&self, one: &AnalyzedChange, other: &AnalyzedChange) -> bool {
        let entries = [one.entry(), other.entry()];
        entries.iter().any(|entry| definitions::is_declaration(entry))
            || self.parent.is_unordered() && entries.iter().all(|entry| entry.commutes)
    }

    /// Whether one side changed a name that a change of the other side reads, where at least one of the two is in a
    /// line conflict, though not with the other.
    fn has_distant_reader(
        &self,
        writers: &[AnalyzedChange],
        readers: &[AnalyzedChange],
    ) -> Result<bool, Limit> {
        if !matches!(self.kind, ListKind::Statements | ListKind::Mapping) {
            return Ok(false);
        }
        let all_readers: Vec<_> =
            readers.iter().filter(|reader| !reader.change.is_added_by_both).collect();
        let mut readers_in_conflicts = all_readers.clone();
        readers_in_conflicts.retain(|reader| !reader.line_conflicts.is_empty());

        for writer in writers.iter().filter(|writer| !writer.change.is_added_by_both) {
            self.rules.check_time()?;
            let readers =
                if writer.line_conflicts.is_empty() { &readers_in_conflicts } else { &all_readers };
            let is_definition =
                self.parent.is_unordered() || definitions::is_declaration(writer.entry());
            if readers.is_empty() || is_definition && !definitions::changes_interface(writer) {
                continue;
            }

            for reader in
                readers.iter().filter(|reader| reader.change.position != writer.change.position)
            {
                let reads = if is_definition {
                    definitions::uses_definition_of(reader, writer)
                } else {
                    writer.effects().assigns_to(reader.effects())
                };
                if reads {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }
}

/// An object in code is one expression, so its properties are independent only if at most one value was edited in
/// place, and they do not both take the next of something.
fn are_independent_properties<'a>(one: &AnalyzedChange<'a>, other: &AnalyzedChange<'a>) -> bool {
    let pair = [one, other];
    pair.iter().all(|change| change.entry().key.is_some())
        && !pair.iter().all(|change| change.is_edit_in_place() && change.changes_head())
        && !pair.iter().all(|change| change.effects().advances)
}

/// Statements are independent if neither writes what the other reads or writes, and neither leaves the block. Two
/// calls that are made for their effects may act on the same thing outside the program, so they never are.
fn are_independent_statements(one: &AnalyzedChange, other: &AnalyzedChange) -> bool {
    let one = one.effects();
    let other = other.effects();
    let affects = |writer: &Effects, reader| {
        writer.may_exit || writer.changes_context || writer.may_write_to(reader)
    };
    !(affects(one, other)
        || affects(other, one)
        || one.has_call_for_effect && other.has_call_for_effect
        || one.advances && other.advances)
}

/// Whether a statement that only one side added keeps one that both added from doing what the other side meant.
fn defeats_shared_addition(own: &AnalyzedChange, shared: &AnalyzedChange) -> bool {
    if own.change.is_added_by_both || !shared.change.is_added_by_both {
        return false;
    }
    let is_self_contained = |change: &AnalyzedChange| {
        let is_closed_arm =
            |node: &Node| arms::labels(*node).is_some() && !arms::falls_through(*node);
        definitions::is_declaration(change.entry()) || change.entry().node_is(is_closed_arm)
    };
    if is_self_contained(own) || is_self_contained(shared) {
        return false;
    }

    let effects = own.effects();
    if own.change.slot < shared.change.slot {
        effects.may_exit || effects.changes_context || effects.assigns_to(shared.effects())
    } else {
        effects.overwrites(shared.effects())
    }
}

/// Whether one side changed an entry's attributes or its position, while the other edited inside it. Two edits inside
/// one entry are judged when the merge descends into it, but these changes cannot be seen from there.
fn affects_edit_inside(outer: &AnalyzedChange, inner: &AnalyzedChange) -> bool {
    let hash = |entry: Option<&Entry>| entry.map(|entry| entry.hash);
    hash(inner.change.old) != hash(inner.change.new)
        && (outer.changes_attributes() || outer.change.is_moved && !outer.entry().commutes)
}

/// The changes of one side, indexed so that those which a change of the other side touches are found quickly.
#[derive(Default)]
struct ChangeIndex {
    by_line_conflict: HashMap<usize, Vec<usize>>,
    by_position: HashMap<usize, Vec<usize>>,
}

impl ChangeIndex {
    fn new(changes: &[AnalyzedChange]) -> Self {
        let mut index = Self::default();
        for (number, analyzed) in changes.iter().enumerate() {
            index.by_position.entry(analyzed.change.position).or_default().push(number);
            for line_conflict in &analyzed.line_conflicts {
                index.by_line_conflict.entry(*line_conflict).or_default().push(number);
            }
        }
        index
    }

    /// Returns the indexes of the changes that touch another. Where no lines touch, neighbouring entries count instead.
    fn touching(&self, other: &AnalyzedChange, has_line_conflicts: bool) -> BTreeSet<usize> {
        let position = other.change.position;
        let positions = if !has_line_conflicts {
            position.saturating_sub(2)..position + 3
        } else if other.is_addition() {
            position..position + 1
        } else {
            0..0
        };
        let nearby = positions.filter_map(|position| self.by_position.get(&position));
        let in_same_conflict =
            other.line_conflicts.iter().filter_map(|conflict| self.by_line_conflict.get(conflict));
        nearby.chain(in_same_conflict).flatten().copied().collect()
    }
}
