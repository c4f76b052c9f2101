//! Merges three trees from the root down, going into a node only where both sides changed it.

mod added;
mod by_lines;
mod node;
mod remark;

use std::cell::Cell;
use std::collections::HashSet;
use std::ops::Range;

use crate::chunk::{BASE, Chunk, Merged, OURS, THEIRS, other, pick};
use crate::edits::Edits;
use crate::entry::{Entry, entries};
use crate::independence::{Judge, misses_a_new_member};
use crate::layout::Layout;
use crate::lines::Leeway;
use crate::matching::List;
use crate::order::{Order, Places, Slot};
use crate::syntax::{Language, Node, Tree};
use crate::{Limit, MAX_DEPTH, Rules, Strategy, Tier, columns};
use by_lines::{conflict, side_taken};
use remark::may_be_stale;

pub struct Merger<'a> {
    texts: [&'a [u8]; 3],
    language: &'a Language,
    edits: &'a Edits<'a>,
    rules: &'a Rules,
    /// False where both sides created the node. The base's text is then only a stand-in.
    has_a_base: bool,
    /// How many have been met. Lines that lie apart must not settle a node that has one in it.
    hazards: Cell<usize>,
}

pub fn merge(trees: &[Tree; 3], edits: &Edits, rules: &Rules) -> Result<Merged, Limit> {
    let merger = Merger {
        texts: trees.each_ref().map(Tree::text),
        language: trees[BASE].language(),
        edits,
        has_a_base: true,
        rules,
        hazards: Cell::new(0),
    };
    let roots = trees.each_ref().map(Tree::root);
    let ranges = merger.texts.map(|text| 0..text.len());
    if merger.texts[BASE].trim_ascii().is_empty() {
        return merger.merge_new_files([roots[OURS], roots[THEIRS]]);
    }
    let by_parts = if roots.iter().any(Node::is_atomic) {
        None
    } else {
        merger.merge_children(roots, &ranges, 0)?
    };
    let mut merged = by_parts.unwrap_or_else(|| merger.by_lines(merger.texts, Leeway::Code, 0));
    if merged.is_clean()
        && side_taken(&merged, merger.texts).is_none()
        && misses_a_new_member(trees, edits)
    {
        if !rules.allow(Strategy::RelatedEdits) {
            return Ok(conflict(merger.texts));
        }
        merged.used.insert(Strategy::RelatedEdits);
    }
    Ok(merged)
}

impl<'a> Merger<'a> {
    fn slices(&self, ranges: &[Range<usize>; 3]) -> [&'a [u8]; 3] {
        [BASE, OURS, THEIRS].map(|side| &self.texts[side][ranges[side].clone()])
    }

    fn note_a_hazard(&self) {
        self.hazards.update(|count| count + 1);
    }

    fn merge_children(
        &self,
        nodes: [Node; 3],
        ranges: &[Range<usize>; 3],
        depth: usize,
    ) -> Result<Option<Merged>, Limit> {
        let all = [BASE, OURS, THEIRS]
            .map(|side| entries(nodes[side], self.texts[side], ranges[side].clone()));
        self.merge_lists(nodes[OURS], &all, ranges, depth)
    }

    fn merge_lists(
        &self,
        parent: Node,
        all: &[Vec<Entry>; 3],
        ranges: &[Range<usize>; 3],
        depth: usize,
    ) -> Result<Option<Merged>, Limit> {
        if depth > MAX_DEPTH {
            return Err(Limit::Depth);
        }
        self.rules.check_time()?;
        let lists =
            [BASE, OURS, THEIRS].map(|side| List { text: self.texts[side], entries: &all[side] });
        let mut order = Order::new(parent, &lists, self.rules);
        let closeness = order.closeness();
        let Some(slots) = order.slots() else { return self.rules.check_time().map(|()| None) };
        if order.is_hazardous(&slots, self.edits) {
            self.note_a_hazard();
            return Ok(None);
        }
        let Some(layout) = Layout::new(parent, &lists, ranges) else { return Ok(None) };
        let mut out = Merged::default();
        // The sides whose edit to an entry of the base is only a part of the other side's edit to it.
        let mut contained = HashSet::new();
        for (at, slot) in slots.iter().enumerate() {
            self.rules.check_time()?;
            match slot {
                Slot::Conflict(_) if !self.has_a_base => return Ok(None),
                Slot::Conflict(stretch) => {
                    let texts = self.slices(&layout.around(stretch));
                    // Additions that have been refused a place side by side must not get one by their lines.
                    let is_whole = |side: usize| {
                        all[side][stretch[side].clone()]
                            .iter()
                            .all(|it| it.is_element() || it.is_comment())
                    };
                    if stretch[BASE].is_empty() && is_whole(OURS) && is_whole(THEIRS) {
                        self.note_a_hazard();
                    }
                    out.append(self.by_lines_in_a_conflict(texts));
                }
                Slot::Entry(places) => {
                    out.push(&layout.gap_before(&slots, at));
                    let Some((entry, taken)) =
                        self.merge_entry(&layout, places, &slots[at + 1..], depth)?
                    else {
                        return Ok(None);
                    };
                    out.append(entry);
                    contained.extend(taken.map(|side| (at, other(side))));
                }
            }
        }
        let mut changes = order.changes(&slots);
        changes.retain(|it| {
            it.new.is_none() || it.is_moved || !contained.contains(&(it.slot, it.side))
        });
        let judge = Judge { parent, edits: self.edits, rules: self.rules };
        let mut strategies = judge.doubts(changes)?;
        if strategies.is_empty() {
            strategies.extend(order.used.iter().copied().chain(closeness));
        } else {
            strategies.extend(order.used.iter().filter(|it| it.tier() != Some(Tier::Safe)));
        }
        if !strategies.iter().all(|strategy| self.rules.allow(*strategy)) {
            self.note_a_hazard();
            return Ok(None);
        }
        out.used.extend(strategies);
        out.push(&layout.gap_at_the_end(&slots));
        if parent.is_aligned()
            && out.is_clean()
            && let [_, ours, theirs] = self.slices(ranges)
            && let Some(text) = columns::realigned([ours, theirs], &out.taking(OURS))
        {
            out.chunks = vec![Chunk::Clean(text)];
        }
        Ok(Some(out))
    }

    /// Also gives the side whose version came out, if both sides edited the entry and one has all of the other's edit.
    /// `None` if it cannot be indented to fit.
    fn merge_entry(
        &self,
        layout: &Layout,
        places: &Places,
        later: &[Slot],
        depth: usize,
    ) -> Result<Option<(Merged, Option<usize>)>, Limit> {
        let mut out = Merged::default();
        let mut taken = None;
        let versions = layout.versions(places);
        let part = |of: fn(&Entry) -> Range<usize>| {
            let text = |side: usize| {
                versions[side].map(|entry| layout.fitted(side, &self.texts[side][of(entry)]))
            };
            let ours = text(OURS);
            let theirs = text(THEIRS);
            // An entry that one side added has only that side's version.
            [text(BASE), ours.clone().or(theirs.clone()), theirs.or(ours)]
                .map(Option::unwrap_or_default)
        };
        let is_bent = |side: usize| {
            versions[side]
                .and_then(|entry| entry.node)
                .is_some_and(|node| layout.would_bend(side, node))
        };
        let above = part(|it| it.above.clone());
        let core = part(|it| it.core.clone());
        let beside = part(|it| it.beside.clone());
        if versions[BASE]
            .is_some_and(|entry| may_be_stale([&above, &beside], &core, entry.key.is_some()))
        {
            if !self.rules.allow(Strategy::CommentAndCode) {
                let whole = [BASE, OURS, THEIRS].map(|side| [&*above[side], &core[side]].concat());
                out.push_conflict(whole.each_ref().map(Vec::as_slice));
                out.append(layout.separator(places, later));
                out.push_conflict(beside.each_ref().map(|text| &**text));
                return Ok(Some((out, None)));
            }
            out.used.insert(Strategy::CommentAndCode);
        }
        let has_attributes = versions.iter().flatten().any(|entry| entry.attributes != 0);
        let changes_attributes =
            pick(&versions.map(|entry| entry.map(|it| it.attributes))).is_none();
        self.merge_remark(&above, has_attributes && changes_attributes, &mut out);
        let nodes = versions.map(|entry| entry.and_then(|entry| entry.node));
        match (pick(&core), nodes) {
            (Some(side), _)
                if is_bent(side) || is_bent(other(side)) && versions[side].is_none() =>
            {
                return Ok(None);
            }
            (Some(side), _) => out.push(&core[side]),
            (None, [Some(base), Some(ours), Some(theirs)]) => {
                let texts = core.each_ref().map(|text| &**text);
                let is_bent = [OURS, THEIRS].into_iter().any(is_bent);
                let Some(mut merged) = self.combine([base, ours, theirs], texts, is_bent, depth)?
                else {
                    return Ok(None);
                };
                taken = if changes_attributes { None } else { side_taken(&merged, texts) };
                if taken.is_none() && merged.is_clean() {
                    merged = self.weigh_a_new_name(versions, merged, texts);
                }
                out.append(merged);
            }
            (None, [None, Some(ours), Some(theirs)]) => {
                self.merge_added([ours, theirs], &core, depth, &mut out)?
            }
            (None, _) => out.push_conflict(core.each_ref().map(|text| &**text)),
        }
        out.append(layout.separator(places, later));
        self.merge_remark(&beside, false, &mut out);
        Ok(Some((out, taken)))
    }
}
