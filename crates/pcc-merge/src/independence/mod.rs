//! Decides whether the two sides' changes to one list are independent, which is what makes their merge safe.
//!
//! Each change that is in a contest is compared with the other side's changes. `docs/merging.md` states the rules.

mod change;
mod definitions;
mod exhaustive;
mod footprint;
mod parts;

use std::collections::{BTreeSet, HashMap};

use crate::chunk::{OURS, THEIRS};
use crate::edits::Edits;
use crate::order::precedence;
use crate::syntax::Node;
use crate::syntax::names::ScopeKind;
use crate::{Limit, Rules, Strategy, arm, identity};
use change::Examined;

pub use change::{Change, holds_statements};
pub use exhaustive::misses_a_new_member;
pub use footprint::only_reads;

/// What the children of a node are to each other.
#[derive(Clone, Copy, PartialEq)]
enum List {
    /// Items whose order means nothing and that do not affect each other, or paragraphs of prose.
    Set,
    /// The keys of a mapping in a data file.
    Mapping,
    /// The keys of an object or a dictionary in a program.
    Literal,
    /// The definitions and statements of a file, a class or a block.
    Statements,
    /// The parts of one statement, expression or definition, or items in order.
    Parts,
}

impl List {
    fn of(parent: Node) -> Self {
        let language = parent.language();
        if parent.is_set() || parent.is_import() || language.is_prose {
            Self::Set
        } else if parent.holds_arguments() || !parent.is_unordered() && !parent.is_a_block() {
            Self::Parts
        } else if language.is_data {
            Self::Mapping
        } else if parent.takes_commas() && parent.scope_kind() != Some(ScopeKind::Type) {
            Self::Literal
        } else {
            Self::Statements
        }
    }
}

pub struct Judge<'a> {
    pub parent: Node<'a>,
    pub edits: &'a Edits<'a>,
    pub rules: &'a Rules,
}

impl<'a> Judge<'a> {
    /// The strategies, none of them safe, that it takes to combine the changes. There are none if the changes are
    /// independent.
    pub fn doubts(&self, changes: Vec<Change<'a>>) -> Result<BTreeSet<Strategy>, Limit> {
        let all: Vec<_> = changes.into_iter().map(|it| Examined::new(it, self.edits)).collect();
        let [ours, theirs] = [OURS, THEIRS]
            .map(|side| all.iter().filter(|it| it.change.side == side).collect::<Vec<_>>());
        let list = List::of(self.parent);
        let mut doubts = BTreeSet::new();
        let neighbours = Neighbours::among(&theirs);
        for one in &ours {
            self.rules.check_time()?;
            for other in neighbours.of(one, self.edits.has_contests) {
                doubts.extend(self.touching(list, one, theirs[other]));
            }
        }
        if !doubts.is_empty() {
            return Ok(doubts);
        }
        for (writers, readers) in [(&ours, &theirs), (&theirs, &ours)] {
            if self.has_a_distant_reader(list, writers, readers)? {
                doubts.insert(Strategy::RelatedEdits);
            }
        }
        Ok(doubts)
    }

    /// The strategy that it takes to combine two changes which touch each other, unless they are independent.
    fn touching(&self, list: List, one: &Examined<'a>, other: &Examined<'a>) -> Option<Strategy> {
        if !one.changes_code() || !other.changes_code() {
            return None;
        }
        let are_additions = one.is_addition() && other.is_addition();
        if one.change.is_common || other.change.is_common {
            let is_overridden = |common: &Examined, own: &Examined| {
                common.change.is_common && !own.change.is_common && overrides(own, common)
            };
            let is_doubtful = are_additions
                && list == List::Statements
                && (is_overridden(one, other) || is_overridden(other, one));
            return is_doubtful.then_some(Strategy::BothInserted);
        }
        if !are_additions && one.change.place == other.change.place {
            return edits_of_one_entry(one, other);
        }
        if are_additions && precedence::order_matters(self.parent, one.entry(), other.entry()) {
            return Some(Strategy::BothInserted);
        }
        if [one, other].iter().all(|it| it.entry().node.is_some_and(|node| node.is_an_arm())) {
            return parts::doubt_about_arms(one, other);
        }
        let are_independent = match list {
            List::Set => true,
            List::Mapping => {
                !identity::is_a_nameless_item(self.parent) && !definitions::are_related(one, other)
            }
            List::Literal => {
                let is_in_the_expression = |it: &Examined| !it.is_whole() && it.changes_head();
                let is_keyed = |it: &Examined| it.entry().key.is_some();
                is_keyed(one)
                    && is_keyed(other)
                    && !(is_in_the_expression(one) && is_in_the_expression(other))
                    && !(one.footprint().advances && other.footprint().advances)
            }
            List::Statements if self.are_definitions(one, other) => {
                !definitions::are_related(one, other)
            }
            List::Statements => are_independent_statements(one, other),
            List::Parts => return parts::doubt(self.parent, one, other),
        };
        let doubt = if are_additions { Strategy::BothInserted } else { Strategy::RelatedEdits };
        (!are_independent).then_some(doubt)
    }

    /// Whether two entries are to be compared by the names that they define, and not by what they do when they run.
    fn are_definitions(&self, one: &Examined, other: &Examined) -> bool {
        let pair = [one.entry(), other.entry()];
        pair.iter().any(|entry| definitions::is_declaration(entry))
            || self.parent.is_unordered() && pair.iter().all(|entry| entry.commutes)
    }

    /// Whether one side changed a name that a change of the other side reads, where at least one of the two is in a
    /// contest, though not with the other.
    fn has_a_distant_reader(
        &self,
        list: List,
        writers: &[&Examined],
        readers: &[&Examined],
    ) -> Result<bool, Limit> {
        if list != List::Statements && list != List::Mapping {
            return Ok(false);
        }
        let contested: Vec<_> =
            readers.iter().copied().filter(|it| !it.contests.is_empty()).collect();
        for writer in writers.iter().filter(|it| !it.change.is_common) {
            self.rules.check_time()?;
            let readers = if writer.contests.is_empty() { &contested } else { readers };
            let is_a_definition =
                self.parent.is_unordered() || definitions::is_declaration(writer.entry());
            if readers.is_empty() || is_a_definition && !definitions::changes_how_it_is_used(writer)
            {
                continue;
            }
            let reads_it = |reader: &&Examined| {
                if reader.change.place == writer.change.place || reader.change.is_common {
                    false
                } else if is_a_definition {
                    definitions::uses(reader, writer)
                } else {
                    writer.footprint().assigns_to(reader.footprint())
                }
            };
            if readers.iter().any(reads_it) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Statements are independent if neither writes what the other reads or writes, and neither leaves the block. Two
/// calls that are made for their effects may act on the same thing outside the program, so they never are.
fn are_independent_statements(one: &Examined, other: &Examined) -> bool {
    let [one, other] = [one.footprint(), other.footprint()];
    let affects = |writer: &footprint::Footprint, reader| {
        writer.leaves || writer.changes_context || writer.may_write_to(reader)
    };
    !(affects(one, other)
        || affects(other, one)
        || one.has_effect && other.has_effect
        || one.advances && other.advances)
}

/// Whether a statement that only one side added keeps one that both added from doing what the other side meant.
fn overrides(own: &Examined, common: &Examined) -> bool {
    let stands_alone = |it: &Examined| {
        let is_an_arm = |node: Node| arm::labels(node).is_some() && arm::is_closed(node);
        definitions::is_declaration(it.entry()) || it.entry().node.is_some_and(is_an_arm)
    };
    if stands_alone(own) || stands_alone(common) {
        return false;
    }
    let footprint = own.footprint();
    if own.change.slot < common.change.slot {
        footprint.leaves || footprint.changes_context || footprint.assigns_to(common.footprint())
    } else {
        footprint.overwrites(common.footprint())
    }
}

/// Two edits inside one entry are judged when the merge goes into it. This judges what cannot be seen from there.
fn edits_of_one_entry(one: &Examined, other: &Examined) -> Option<Strategy> {
    let bears_on = |outer: &Examined, inner: &Examined| {
        let is_edited = inner.change.old.map(|it| it.hash) != inner.change.new.map(|it| it.hash);
        is_edited
            && (outer.changes_attributes() || outer.change.is_moved && !outer.entry().commutes)
    };
    (bears_on(one, other) || bears_on(other, one)).then_some(Strategy::RelatedEdits)
}

/// Finds the changes of one side that a change of the other side touches.
struct Neighbours {
    by_contest: HashMap<usize, Vec<usize>>,
    by_place: HashMap<usize, Vec<usize>>,
}

impl Neighbours {
    fn among(changes: &[&Examined]) -> Self {
        let mut found = Self { by_contest: HashMap::new(), by_place: HashMap::new() };
        for (at, it) in changes.iter().enumerate() {
            found.by_place.entry(it.change.place).or_default().push(at);
            for contest in &it.contests {
                found.by_contest.entry(*contest).or_default().push(at);
            }
        }
        found
    }

    /// Their indexes. Where no lines touch, changes to neighbouring entries count instead.
    fn of(&self, one: &Examined, has_contests: bool) -> BTreeSet<usize> {
        let place = one.change.place;
        let places = if !has_contests {
            place.saturating_sub(2)..place + 3
        } else if one.is_addition() {
            place..place + 1
        } else {
            0..0
        };
        let by_place = places.filter_map(|place| self.by_place.get(&place));
        let by_contest = one.contests.iter().filter_map(|contest| self.by_contest.get(contest));
        by_place.chain(by_contest).flatten().copied().collect()
    }
}
