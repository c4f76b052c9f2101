//! Merges one node that both sides changed in different ways: by its parts if it can, and otherwise by its lines.

use std::ops::Range;

use super::Merger;
use super::by_lines::{conflict, side_taken};
use crate::chunk::{BASE, Chunk, Merged, OURS, THEIRS, pick};
use crate::entry::{Entry, indent_at};
use crate::lines::Leeway;
use crate::matching::{is_deeper_in, is_same_code};
use crate::syntax::{Language, Node, VOCABULARY};
use crate::{Declined, Limit, Strategy, delta, diff, identity, insertions, structure};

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
    if !is_fit {
        return None;
    }
    let mut places = memchr::memmem::find_iter(outer.text(), wanted.text());
    let start = outer.range().start + places.next()?;
    if places.next().is_some() {
        return None;
    }
    let range = start..start + wanted.text().len();
    outer
        .around(start)
        .any(|node| node.range() == range && node.kind() == wanted.kind())
        .then_some(range.clone())
}

impl Merger<'_> {
    /// Merges a node that both sides changed in different ways.
    pub(super) fn combine(
        &self,
        nodes: [Node; 3],
        texts: [&[u8]; 3],
        is_bent: bool,
        depth: usize,
    ) -> Result<Option<Merged>, Limit> {
        if !is_bent && let Some(language) = nodes[BASE].embedded_language() {
            let merged = self.merge_embedded(nodes, language)?;
            if merged.is_none() {
                self.note_a_hazard();
            }
            return Ok(merged.or_else(|| Some(self.by_lines(texts, Leeway::Code, 0))));
        }
        let is_an_expression = !self.language.is_data
            && !nodes[BASE].is_prose()
            && !nodes[BASE].is_literal()
            && nodes[OURS].kind() == nodes[THEIRS].kind()
            && !nodes[OURS].is_a_chain()
            && (nodes[OURS].is_a_call() || nodes[OURS].operator().is_some());
        if is_an_expression
            && self.rules.allow(Strategy::BothInserted)
            && let Some(text) = insertions::join_links(texts)
        {
            return Ok(Some(Merged::by(Strategy::BothInserted, &text)));
        }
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
        let mut by_parts = if is_one_kind || is_bent {
            by_parts
        } else {
            self.merge_inside_a_wrapper(nodes, depth)?
        };
        if is_one_kind
            && by_parts.as_ref().is_none_or(|merged| side_taken(merged, texts).is_none())
            && identity::was_replaced(nodes, self.edits)
        {
            self.note_a_hazard();
            by_parts = None;
        }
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
            return Ok(Some(Merged::by(Strategy::Reformatted, texts[side])));
        }
        for (wrapper, editor) in [(OURS, THEIRS), (THEIRS, OURS)] {
            if self.rules.allow(Strategy::Operands)
                && nodes[editor].kind() == nodes[BASE].kind()
                && let Some(inner) = find_inside(nodes[wrapper], nodes[BASE])
                // Two wrappers could go around it in either order.
                && find_inside(nodes[editor], nodes[BASE]).is_none()
            {
                let text = self.texts[wrapper];
                let outer = nodes[wrapper].range();
                let parts =
                    [&text[outer.start..inner.start], texts[editor], &text[inner.end..outer.end]];
                return Ok(Some(Merged::by(Strategy::Operands, &parts.concat())));
            }
        }
        let leeway = match nodes[BASE] {
            node if node.is_prose() && is_one_kind => Leeway::Prose,
            node if node.is_literal() && is_one_kind => Leeway::Literal,
            _ => Leeway::Code,
        };
        if leeway == Leeway::Prose
            && self.rules.allow(Strategy::Prose)
            && let Some(text) = insertions::join_before_the_end(texts)
        {
            return Ok(Some(Merged::by(Strategy::Prose, &text)));
        }
        let by_lines = self.by_lines(texts, leeway, hazards);
        Ok(Some(
            by_parts
                .filter(|by_parts| {
                    by_parts.conflict_size() <= by_lines.conflict_size() && !by_lines.is_clean()
                })
                .unwrap_or(by_lines),
        ))
    }

    /// One side may have given an entry another name, while the other edited it. A function, a type or a test is then
    /// likely to be the same one. Any other entry is known by nothing but its name, and has been replaced.
    pub(super) fn weigh_a_new_name(
        &self,
        versions: [Option<&Entry>; 3],
        mut merged: Merged,
        texts: [&[u8]; 3],
    ) -> Merged {
        let [Some(base), Some(ours), Some(theirs)] = versions else { return merged };
        let [Some(old), Some(our_key), Some(their_key)] =
            [base, ours, theirs].map(|it| it.key.as_ref())
        else {
            return merged;
        };
        let is_a_key = self.language.is_data && !self.language.is_prose;
        if our_key == their_key || our_key.name == their_key.name && !is_a_key {
            return merged;
        }
        let renamer = if our_key.name == old.name { THEIRS } else { OURS };
        let first_line = base.core.start..base.core.start + 1;
        if !is_a_key
            && !self.edits.is_contested(renamer, &first_line)
            && base.core.len() > diff::lines(texts[BASE])[0].len()
        {
            return merged;
        }
        let may_be_renamed = self.language.is_prose
            || !is_a_key
                && base
                    .node
                    .is_some_and(|it| delta::is_major(it) || it.is_named_call() || it.is_import());
        if may_be_renamed && self.rules.allow(Strategy::RelatedEdits) {
            merged.used.insert(Strategy::RelatedEdits);
            return merged;
        }
        self.note_a_hazard();
        conflict(texts)
    }

    /// Merges a node whose text is in another language, as a script in a page is.
    fn merge_embedded(
        &self,
        nodes: [Node; 3],
        language: &Language,
    ) -> Result<Option<Merged>, Limit> {
        let indents =
            nodes.map(|node| indent_at(node.source(), node.range().start).unwrap_or_default());
        let texts = [BASE, OURS, THEIRS].map(|side| [indents[side], nodes[side].text()].concat());
        let mut merged =
            match structure::merge(language, texts.each_ref().map(Vec::as_slice), self.rules) {
                Ok(merged) if merged.is_clean() => merged,
                Err(Declined::Limit(limit)) => return Err(limit),
                _ => return Ok(None),
            };
        merged.chunks = vec![Chunk::Clean(merged.taking(OURS).trim_ascii_start().to_vec())];
        Ok(Some(merged))
    }

    /// One side put something around a definition, such as a decorator or `export`, and the other changed it.
    fn merge_inside_a_wrapper(
        &self,
        nodes: [Node<'_>; 3],
        depth: usize,
    ) -> Result<Option<Merged>, Limit> {
        let mut unlike =
            [OURS, THEIRS].into_iter().filter(|side| nodes[*side].kind() != nodes[BASE].kind());
        let (Some(side), None) = (unlike.next(), unlike.next()) else { return Ok(None) };
        let is_it = |child: &Node| {
            child.kind() == nodes[BASE].kind()
                && child.key().is_some()
                && child.key() == nodes[BASE].key()
        };
        let Some(child) = nodes[side].children().into_iter().find(is_it) else { return Ok(None) };
        let outer = nodes[side].range();
        let mut out = Merged::default();
        let mut inner = nodes;
        inner[side] = child;
        let before = &self.texts[side][outer.start..child.range().start];
        let only_exports_it =
            diff::tokens(before).all(|word| VOCABULARY.visibility_words.has(word));
        let strategy = if only_exports_it { Strategy::SeparateParts } else { Strategy::Wrapped };
        if !self.rules.allow(strategy) {
            return Ok(None);
        }
        let texts = inner.map(|node| node.text());
        out.push(before);
        match pick(&texts) {
            Some(side) => out.push(texts[side]),
            None => match self.combine(inner, texts, false, depth + 1)? {
                Some(merged) => out.append(merged),
                None => return Ok(None),
            },
        }
        out.push(&self.texts[side][child.range().end..outer.end]);
        out.used.insert(strategy);
        Ok(Some(out))
    }
}
