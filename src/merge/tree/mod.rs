//! Merges three trees from the root down, going into a node only where both sides changed it.

mod added;
mod joins;
mod remark;

use std::cell::Cell;
use std::ops::Range;

use remark::may_be_stale;

use super::chunk::{BASE, Chunk, Merged, OURS, THEIRS, other, pick};
use super::entry::{Entry, entries};
use super::layout::Layout;
use super::lines::{self, Leeway};
use super::matching::{List, is_deeper_in, is_same_code};
use super::order::{Order, Places, Slot};
use super::{Limit, MAX_DEPTH, Rules, Strategy, columns, diff, uses};
use crate::syntax::{Language, Node, Tree};

pub struct Merger<'a> {
    texts: [&'a [u8]; 3],
    language: &'a Language,
    rules: &'a Rules,
    /// How many have been met. Lines that lie apart must not settle a node that has one in it.
    hazards: Cell<usize>,
}

pub fn merge(trees: &[Tree; 3], rules: &Rules) -> Result<Merged, Limit> {
    let merger = Merger {
        texts: trees.each_ref().map(Tree::text),
        language: trees[BASE].language(),
        rules,
        hazards: Cell::new(0),
    };
    let (roots, ranges) =
        (trees.each_ref().map(Tree::root), merger.texts.map(|text| 0..text.len()));
    let by_parts = if roots.iter().any(Node::is_atomic) {
        None
    } else {
        merger.merge_children(roots, &ranges, 0)?
    };
    Ok(by_parts.unwrap_or_else(|| merger.by_lines(merger.texts, Leeway::Code, 0)))
}

fn conflict(texts: [&[u8]; 3]) -> Merged {
    let mut out = Merged::default();
    out.push_conflict(texts);
    out
}

fn differs_in_words(one: Node, other: Node) -> bool {
    let words = |text| diff::tokens(text).filter(|token| *token != b";");
    !words(one.text()).eq(words(other.text()))
}

/// The one place in `outer` where a node of one line stands again, as an argument or a body does.
fn find_inside(outer: Node, wanted: Node) -> Option<Range<usize>> {
    // An operator could bind differently there, and a lone name is no proof of anything.
    let is_fit = !wanted.is_atomic()
        && !wanted.text().contains(&b'\n')
        && wanted.text().ends_with(b")")
        && !wanted.has_an_operator();
    let mut places = memchr::memmem::find_iter(outer.text(), wanted.text());
    let start =
        outer.range().start + places.next().filter(|_| is_fit && places.next().is_none())?;
    let range = start..start + wanted.text().len();
    outer
        .around(start)
        .any(|node| node.range() == range && node.kind() == wanted.kind())
        .then_some(range.clone())
}

impl<'a> Merger<'a> {
    fn slices(&self, ranges: &[Range<usize>; 3]) -> [&'a [u8]; 3] {
        [BASE, OURS, THEIRS].map(|side| &self.texts[side][ranges[side].clone()])
    }

    /// `hazards` is how many had been met before these texts.
    fn by_lines(&self, texts: [&[u8]; 3], leeway: Leeway, hazards: usize) -> Merged {
        let merged = lines::merge(texts, leeway, self.rules);
        let is_a_blend = || merged.is_clean() && !texts[OURS..].contains(&&merged.taking(OURS)[..]);
        if self.hazards.get() > hazards && is_a_blend() { conflict(texts) } else { merged }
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
        if order.is_hazardous(&slots) {
            self.hazards.update(|count| count + 1);
            return Ok(None);
        }
        let Some(layout) = Layout::new(parent, &lists, ranges) else { return Ok(None) };
        if closeness.is_some_and(|strategy| !self.rules.allow(strategy)) {
            return Ok(None);
        }
        let mut out = Merged::default();
        out.used.extend(order.used.iter().copied().chain(closeness));
        out.is_guess = joins::is_guess(parent, &lists, &slots, &out.used);
        for (at, slot) in slots.iter().enumerate() {
            self.rules.check_time()?;
            match slot {
                Slot::Conflict(stretch) => out.append(lines::merge(
                    self.slices(&layout.around(stretch)),
                    Leeway::Code,
                    self.rules,
                )),
                Slot::Entry(places) => {
                    out.push(&layout.gap_before(&slots, at));
                    let Some(()) =
                        self.merge_entry(&layout, places, &slots[at + 1..], depth, &mut out)?
                    else {
                        return Ok(None);
                    };
                }
            }
        }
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

    /// `None` if it cannot be indented to fit.
    fn merge_entry(
        &self,
        layout: &Layout,
        places: &Places,
        later: &[Slot],
        depth: usize,
        out: &mut Merged,
    ) -> Result<Option<()>, Limit> {
        let versions = layout.versions(places);
        let part = |of: fn(&Entry) -> Range<usize>| {
            let text = |side: usize| {
                versions[side].map(|entry| layout.fitted(side, &self.texts[side][of(entry)]))
            };
            let (ours, theirs) = (text(OURS), text(THEIRS));
            // An entry that one side added has only that side's version.
            [text(BASE), ours.clone().or(theirs.clone()), theirs.or(ours)]
                .map(Option::unwrap_or_default)
        };
        let is_bent = |side: usize| {
            versions[side]
                .and_then(|entry| entry.node)
                .is_some_and(|node| layout.would_bend(side, node))
        };
        let (above, core, beside) =
            (part(|it| it.above.clone()), part(|it| it.core.clone()), part(|it| it.beside.clone()));
        if versions[BASE]
            .is_some_and(|entry| may_be_stale([&above, &beside], &core, entry.key.is_some()))
        {
            if !self.rules.allow(Strategy::CommentAndCode) {
                let whole = [BASE, OURS, THEIRS].map(|side| [&*above[side], &core[side]].concat());
                out.push_conflict(whole.each_ref().map(Vec::as_slice));
                out.append(layout.separator(places, later));
                out.push_conflict(beside.each_ref().map(|text| &**text));
                return Ok(Some(()));
            }
            out.used.insert(Strategy::CommentAndCode);
        }
        self.merge_remark(&above, out);
        let nodes = versions.map(|entry| entry.and_then(|entry| entry.node));
        match (pick(&core), nodes) {
            (Some(side), _)
                if is_bent(side) || is_bent(other(side)) && versions[side].is_none() =>
            {
                return Ok(None);
            }
            (Some(side), _) => out.push(&core[side]),
            (None, [Some(base), Some(ours), Some(theirs)]) => {
                let Some(merged) = self.merge_changed(
                    [base, ours, theirs],
                    &core,
                    [OURS, THEIRS].into_iter().any(is_bent),
                    depth,
                )?
                else {
                    return Ok(None);
                };
                out.append(merged);
            }
            (None, [None, Some(ours), Some(theirs)]) => {
                self.merge_added([ours, theirs], &core, depth, out)?
            }
            (None, _) => out.push_conflict(core.each_ref().map(|text| &**text)),
        }
        out.append(layout.separator(places, later));
        self.merge_remark(&beside, out);
        Ok(Some(()))
    }

    fn merge_changed(
        &self,
        nodes: [Node; 3],
        texts: &[impl AsRef<[u8]>; 3],
        is_bent: bool,
        depth: usize,
    ) -> Result<Option<Merged>, Limit> {
        let texts = texts.each_ref().map(AsRef::as_ref);
        let merged = self.combine(nodes, texts, is_bent, depth)?;
        let is_a_scope = || {
            nodes[BASE].key().is_some()
                || nodes[BASE].children().iter().any(|it| it.field == Some("body"))
        };
        let hangs = |merged: &Merged| {
            merged.is_clean()
                && !self.language.is_data
                && is_a_scope()
                && uses::lost_a_local(nodes, &merged.taking(OURS))
        };
        if merged.as_ref().is_some_and(hangs) {
            self.hazards.update(|count| count + 1);
            return Ok(Some(self.by_lines(texts, Leeway::Code, 0)));
        }
        Ok(merged)
    }

    fn combine(
        &self,
        nodes: [Node; 3],
        texts: [&[u8]; 3],
        is_bent: bool,
        depth: usize,
    ) -> Result<Option<Merged>, Limit> {
        let hazards = self.hazards.get();
        let is_one_kind = nodes.iter().all(|node| node.kind() == nodes[BASE].kind());
        let is_text = is_one_kind && nodes.iter().any(Node::is_atomic);
        // Another operator may bind the other side's operands differently.
        let operators = nodes.map(|node| node.operator());
        let by_parts = if is_one_kind
            && !is_text
            && is_deeper_in(nodes[BASE], nodes[OURS]) == is_deeper_in(nodes[BASE], nodes[THEIRS])
            && !(nodes[BASE].is_whole()
                && nodes[OURS..].iter().all(|node| differs_in_words(nodes[BASE], *node)))
            && (pick(&operators).is_some()
                && nodes.iter().all(|node| !node.has_a_compound_operand())
                || operators.iter().all(|it| *it == operators[BASE]))
        {
            self.merge_children(nodes, &nodes.map(|node| node.range()), depth + 1)?
        } else {
            None
        };
        let by_parts = if is_one_kind || is_bent {
            by_parts
        } else {
            self.merge_inside_a_wrapper(nodes, depth)?
        };
        if is_bent || by_parts.as_ref().is_some_and(Merged::is_clean) {
            return Ok(by_parts);
        }
        // Both sides made an import of one thing into an import of several.
        let only_adds = |side: usize| {
            diff::is_subsequence(diff::tokens(texts[BASE]), diff::tokens(texts[side]))
        };
        if nodes[BASE].is_import()
            && only_adds(OURS)
            && only_adds(THEIRS)
            && let Some(united) = self.unite([nodes[OURS], nodes[THEIRS]], depth)?
        {
            return Ok(Some(united));
        }
        let unchanged = [(BASE, OURS, THEIRS), (BASE, THEIRS, OURS), (THEIRS, OURS, OURS)];
        if let Some((.., side)) = unchanged.into_iter().find(|(one, other, _)| {
            self.rules.allow(Strategy::Reformatted) && is_same_code(nodes[*one], nodes[*other])
        }) {
            let mut out = Merged::default();
            out.push(texts[side]);
            out.used.insert(Strategy::Reformatted);
            return Ok(Some(out));
        }
        for (wrapper, editor) in [(OURS, THEIRS), (THEIRS, OURS)]
            .into_iter()
            .filter(|_| self.rules.allow(Strategy::Wrapped))
        {
            if let Some(inner) = find_inside(nodes[wrapper], nodes[BASE])
                .filter(|_| nodes[editor].kind() == nodes[BASE].kind())
                // Two wrappers could go around it in either order.
                .filter(|_| find_inside(nodes[editor], nodes[BASE]).is_none())
            {
                let (text, outer, mut out) =
                    (self.texts[wrapper], nodes[wrapper].range(), Merged::default());
                out.push(
                    &[&text[outer.start..inner.start], texts[editor], &text[inner.end..outer.end]]
                        .concat(),
                );
                out.used.insert(Strategy::Wrapped);
                out.is_guess = true;
                return Ok(Some(out));
            }
        }
        let leeway = match nodes[BASE] {
            node if node.is_prose() && is_one_kind => Leeway::Prose,
            node if node.is_literal() && is_one_kind => Leeway::Text,
            _ => Leeway::Code,
        };
        let by_lines = self.by_lines(texts, leeway, hazards);
        Ok(Some(
            by_parts
                .filter(|by_parts| {
                    by_parts.conflict_size() <= by_lines.conflict_size() && !by_lines.is_clean()
                })
                .unwrap_or(by_lines),
        ))
    }

    /// One side put something around a definition, such as a decorator or `export`, and the other changed it.
    fn merge_inside_a_wrapper(
        &self,
        nodes: [Node<'_>; 3],
        depth: usize,
    ) -> Result<Option<Merged>, Limit> {
        let mut unlike =
            [OURS, THEIRS].into_iter().filter(|side| nodes[*side].kind() != nodes[BASE].kind());
        let Some(side) = unlike
            .next()
            .filter(|_| unlike.next().is_none() && self.rules.allow(Strategy::Wrapped))
        else {
            return Ok(None);
        };
        let is_it = |child: &Node| {
            child.kind() == nodes[BASE].kind()
                && child.key().is_some()
                && child.key() == nodes[BASE].key()
        };
        let Some(child) = nodes[side].children().into_iter().find(is_it) else { return Ok(None) };
        let (mut inner, outer, mut out) = (nodes, nodes[side].range(), Merged::default());
        inner[side] = child;
        let texts = inner.map(|node| node.text());
        out.push(&self.texts[side][outer.start..child.range().start]);
        match pick(&texts) {
            Some(side) => out.push(texts[side]),
            None => match self.merge_changed(inner, &texts, false, depth + 1)? {
                Some(merged) => out.append(merged),
                None => return Ok(None),
            },
        }
        out.push(&self.texts[side][child.range().end..outer.end]);
        out.used.insert(Strategy::Wrapped);
        out.is_guess = true;
        Ok(Some(out))
    }
}
