//! Merges one node that both sides changed in different ways: by its children if it can, and otherwise by its lines.

use std::ops::Range;

use super::{TreeMerger, side_taken};
use crate::analysis::identity;
use crate::model::{
    BASE, Chunk, Declined, Limit, Merged, OURS, SIDE_PAIRS, SIDES, Strategy, THEIRS, side_to_take,
};
use crate::structural::matching::{is_nested_deeper, is_same_code};
use crate::syntax::{Language, Node, VOCABULARY};
use crate::text::{indent_before, is_subsequence, tokens};
use crate::text_merge::{LineMergeMode, insertions};

impl TreeMerger<'_> {
    /// `texts` are the node's versions, reindented. If that changed a literal in them, `texts_are_damaged` is true,
    /// and the node is merged only in ways that go by its structure.
    pub(super) fn merge_node(
        &self,
        nodes: [Node; 3],
        texts: [&[u8]; 3],
        texts_are_damaged: bool,
        depth: usize,
    ) -> Result<Option<Merged>, Limit> {
        if !texts_are_damaged && let Some(language) = nodes[BASE].embedded_language() {
            if let Some(merged) = self.merge_embedded(nodes, language)? {
                return Ok(Some(merged));
            }
            self.record_hazard();
            return Ok(Some(self.merge_by_lines(texts, LineMergeMode::Code, 0)));
        }
        if let Some(merged) = self.merge_appended_operands(nodes, texts) {
            return Ok(Some(merged));
        }

        let hazards_before = self.hazard_count.get();
        let by_structure = if have_same_kind(nodes) {
            self.merge_same_kind(nodes, texts, depth)?
        } else if texts_are_damaged {
            None
        } else {
            self.merge_inside_wrapper(nodes, depth)?
        };
        if texts_are_damaged || by_structure.as_ref().is_some_and(Merged::is_clean) {
            return Ok(by_structure);
        }

        let by_special_case = self
            .merge_grown_imports(nodes, texts, depth)?
            .or_else(|| self.merge_reformatted(nodes, texts))
            .or_else(|| self.merge_wrapped_call(nodes, texts));
        if by_special_case.is_some() {
            return Ok(by_special_case);
        }

        let by_text = self.merge_as_text(nodes, texts, hazards_before);
        if !by_text.is_clean()
            && self.hazard_count.get() == hazards_before
            && let Some(merged) = self.merge_node_for_testing(nodes, texts)
        {
            return Ok(Some(merged));
        }
        match by_structure {
            Some(merged)
                if !by_text.is_clean() && merged.conflict_size() <= by_text.conflict_size() =>
            {
                Ok(Some(merged))
            }
            _ => Ok(Some(by_text)),
        }
    }

    /// Merges a node by its children, unless one side has made it into another item.
    fn merge_same_kind(
        &self,
        nodes: [Node; 3],
        texts: [&[u8]; 3],
        depth: usize,
    ) -> Result<Option<Merged>, Limit> {
        let merged = if children_correspond(nodes) {
            self.merge_children(nodes, &nodes.map(|node| node.range()), depth + 1)?
        } else {
            None
        };
        let is_one_side = merged.as_ref().is_some_and(|merged| side_taken(merged, texts).is_some());
        if !is_one_side && identity::was_replaced(nodes, self.changes) {
            self.record_hazard();
            return Ok(None);
        }
        Ok(merged)
    }

    /// Merges a chain of calls or a condition to which both sides appended.
    fn merge_appended_operands(&self, nodes: [Node; 3], texts: [&[u8]; 3]) -> Option<Merged> {
        let [base, ours, theirs] = nodes;
        let is_expression = !self.language.is_data
            && !base.is_prose()
            && !base.is_literal()
            && ours.kind() == theirs.kind()
            && !ours.is_chain()
            && (ours.is_call() || ours.operator().is_some());
        if !is_expression || !self.rules.allow(Strategy::BothInserted) {
            return None;
        }
        Some(Merged::resolved_by(
            Strategy::BothInserted,
            &insertions::join_appended_operands(texts)?,
        ))
    }

    /// Merges an import of one thing that both sides made into an import of several.
    fn merge_grown_imports(
        &self,
        nodes: [Node; 3],
        texts: [&[u8]; 3],
        depth: usize,
    ) -> Result<Option<Merged>, Limit> {
        let only_adds = |side: usize| is_subsequence(tokens(texts[BASE]), tokens(texts[side]));
        if nodes[BASE].is_import() && SIDES.into_iter().all(only_adds) {
            self.union_if_open(nodes[OURS], nodes[THEIRS], depth)
        } else {
            Ok(None)
        }
    }

    /// Takes one side if the other changed only white space, or if the two differ only in white space.
    fn merge_reformatted(&self, nodes: [Node; 3], texts: [&[u8]; 3]) -> Option<Merged> {
        let [base, ours, theirs] = nodes;
        let side = if !self.rules.allow(Strategy::Reformatted) {
            return None;
        } else if is_same_code(base, ours) {
            THEIRS
        } else if is_same_code(base, theirs) || is_same_code(theirs, ours) {
            OURS
        } else {
            return None;
        };
        Some(Merged::resolved_by(Strategy::Reformatted, texts[side]))
    }

    /// Merges a call that one side put inside another expression, and that the other side edited.
    fn merge_wrapped_call(&self, nodes: [Node; 3], texts: [&[u8]; 3]) -> Option<Merged> {
        if !self.rules.allow(Strategy::Operands) {
            return None;
        }
        for (wrapping_side, editing_side) in SIDE_PAIRS {
            if nodes[editing_side].kind() == nodes[BASE].kind()
                && let Some(inner) = find_call_inside(nodes[wrapping_side], nodes[BASE])
                // Two wrappers could go around the call in either order.
                && find_call_inside(nodes[editing_side], nodes[BASE]).is_none()
            {
                let source = self.texts[wrapping_side];
                let outer = nodes[wrapping_side].range();
                let parts = [
                    &source[outer.start..inner.start],
                    texts[editing_side],
                    &source[inner.end..outer.end],
                ];
                return Some(Merged::resolved_by(Strategy::Operands, &parts.concat()));
            }
        }
        None
    }

    fn merge_as_text(&self, nodes: [Node; 3], texts: [&[u8]; 3], hazards_before: usize) -> Merged {
        let mode = if have_same_kind(nodes) && nodes[BASE].is_prose() {
            LineMergeMode::Prose
        } else if have_same_kind(nodes) && nodes[BASE].is_literal() {
            LineMergeMode::Literal
        } else {
            LineMergeMode::Code
        };
        if mode == LineMergeMode::Prose
            && self.rules.allow(Strategy::Prose)
            && let Some(text) = insertions::join_before_closing_delimiter(texts)
        {
            return Merged::resolved_by(Strategy::Prose, &text);
        }
        self.merge_by_lines(texts, mode, hazards_before)
    }

    /// Merges a node whose text is in another language, as a script in a page is.
    fn merge_embedded(
        &self,
        nodes: [Node; 3],
        language: &Language,
    ) -> Result<Option<Merged>, Limit> {
        let indented_texts = nodes.map(|node| {
            let indent = indent_before(node.source(), node.range().start).unwrap_or_default();
            [indent, node.text()].concat()
        });
        let texts = indented_texts.each_ref().map(Vec::as_slice);
        let mut merged = match crate::structural::merge(language, texts, self.rules) {
            Ok(merged) if merged.is_clean() => merged,
            Err(Declined::Limit(limit)) => return Err(limit),
            _ => return Ok(None),
        };
        merged.chunks = vec![Chunk::Clean(merged.text_taking(OURS).trim_ascii_start().to_vec())];
        Ok(Some(merged))
    }

    /// Merges a definition around which one side put something, such as a decorator or `export`, and that the other
    /// side changed.
    fn merge_inside_wrapper(
        &self,
        nodes: [Node<'_>; 3],
        depth: usize,
    ) -> Result<Option<Merged>, Limit> {
        let base = nodes[BASE];
        let wrapping_side = match SIDES.map(|side| nodes[side].kind() == base.kind()) {
            [false, true] => OURS,
            [true, false] => THEIRS,
            _ => return Ok(None),
        };
        let wrapper = nodes[wrapping_side];
        let is_base_definition = |child: &Node| {
            child.kind() == base.kind() && child.key().is_some() && child.key() == base.key()
        };
        let Some(wrapped) = wrapper.children().into_iter().find(is_base_definition) else {
            return Ok(None);
        };

        let before = &self.texts[wrapping_side][wrapper.range().start..wrapped.range().start];
        let after = &self.texts[wrapping_side][wrapped.range().end..wrapper.range().end];
        let only_exports = tokens(before).all(|token| VOCABULARY.visibility_words.contains(token));
        let strategy = if only_exports { Strategy::SeparateParts } else { Strategy::Wrapped };
        if !self.rules.allow(strategy) {
            return Ok(None);
        }

        let mut inner_nodes = nodes;
        inner_nodes[wrapping_side] = wrapped;
        let texts = inner_nodes.map(|node| node.text());
        let mut merged = Merged::resolved_by(strategy, before);
        if let Some(side) = side_to_take(&texts) {
            merged.push(texts[side]);
        } else if let Some(inner) = self.merge_node(inner_nodes, texts, false, depth + 1)? {
            merged.append(inner);
        } else {
            return Ok(None);
        }
        merged.push(after);
        Ok(Some(merged))
    }
}

fn have_same_kind(nodes: [Node; 3]) -> bool {
    nodes.iter().all(|node| node.kind() == nodes[BASE].kind())
}

/// Whether the children of three nodes of one kind have the same roles, so that they can be merged one by one.
fn children_correspond(nodes: [Node; 3]) -> bool {
    let [base, ours, theirs] = nodes;
    if nodes.iter().any(Node::is_atomic)
        || is_nested_deeper(base, ours) != is_nested_deeper(base, theirs)
    {
        return false;
    }
    if base.is_indivisible() && differs_in_tokens(base, ours) && differs_in_tokens(base, theirs) {
        return false;
    }
    // Another operator may bind the other side's operands differently.
    let operators = nodes.map(|node| node.operator());
    operators.iter().all(|operator| *operator == operators[BASE])
        || side_to_take(&operators).is_some() && !nodes.iter().any(Node::has_compound_operand)
}

/// Whether two nodes differ in more than white space and semicolons.
fn differs_in_tokens(one: Node, other: Node) -> bool {
    let significant_tokens = |text| tokens(text).filter(|token| *token != b";");
    !significant_tokens(one.text()).eq(significant_tokens(other.text()))
}

/// Returns the one range in `outer` where a call of one line occurs again, as an argument or a body does.
fn find_call_inside(outer: Node, call: Node) -> Option<Range<usize>> {
    let text = call.text();
    // An operator could bind differently there, and a lone name is no proof of anything.
    if call.is_atomic() || text.contains(&b'\n') || !text.ends_with(b")") || call.has_operator() {
        return None;
    }
    let mut offsets = memchr::memmem::find_iter(outer.text(), text);
    let start = outer.range().start + offsets.next()?;
    if offsets.next().is_some() {
        return None;
    }
    let range = start..start + text.len();
    let is_same_node =
        outer.path_to(start).any(|node| node.range() == range && node.kind() == call.kind());
    if is_same_node { Some(range) } else { None }
}
