//! Combines statements by their lines where their structure gave no answer. Only a check can justify that, so it is
//! done only for a proposal that will be tested, and never where a hazard has been found.

use std::collections::HashSet;
use std::ops::Range;

use super::TreeMerger;
use crate::analysis::{Entry, EntryList, holds_statements};
use crate::model::{BASE, Merged, OURS, SIDES, Strategy, THEIRS, VERSIONS};
use crate::structural::layout::Layout;
use crate::structural::order::Segment;
use crate::syntax::{Access, Node, ScopeKind};
use crate::text::{indent_before, is_blank};
use crate::text_merge::touching_lines::{self, SharedLines};

impl TreeMerger<'_> {
    /// Merges a function, or a statement inside one. `texts` are its versions as they are to be indented.
    pub(super) fn merge_node_for_testing(
        &self,
        nodes: [Node; 3],
        texts: [&[u8]; 3],
    ) -> Option<Merged> {
        if !self.rules.is_for_testing() {
            return None;
        }
        let is_function = |node: Node| node.scope_kind() == Some(ScopeKind::Function);
        let is_code = !nodes[BASE].is_atomic()
            && (is_function(nodes[BASE]) || nodes[BASE].ancestors().any(is_function));
        if !is_code || texts != nodes.map(|node| node.text()) {
            return None;
        }
        let text = self.merge_ranges(nodes.map(|node| node.range()), SharedLines::Refuse)?;
        Some(Merged::resolved_by(Strategy::AdjacentLines, &text))
    }

    /// Merges the statements of a segment that is a conflict, with the white space around them.
    pub(super) fn merge_segment_for_testing(
        &self,
        parent: Node,
        lists: &[EntryList; 3],
        layout: &Layout,
        segment: &Segment,
    ) -> Option<Merged> {
        let runs = VERSIONS.map(|version| &lists[version].entries[segment[version].clone()]);
        let is_statement = |entry: &Entry| entry.is_comment() || !entry.commutes;
        if !self.rules.is_for_testing()
            || self.language.is_data
            || !holds_statements(parent)
            || !runs[BASE].iter().all(is_statement)
            || both_define_one_name(runs)
        {
            return None;
        }
        let shared = if !runs[BASE].is_empty() {
            SharedLines::Refuse
        } else if share_only_follow_ups(runs) {
            SharedLines::AllowFew
        } else {
            return None;
        };

        let ranges = runs.map(|run| match run.first().zip(run.last()) {
            Some((first, last)) => first.full_range().start..last.full_range().end,
            None => 0..0,
        });
        if SIDES.iter().any(|side| ranges[*side].is_empty()) {
            return None;
        }
        let with_gaps = &layout.ranges_with_gaps(segment)[OURS];
        let before = &self.texts[OURS][with_gaps.start..ranges[OURS].start];
        let after = &self.texts[OURS][ranges[OURS].end..with_gaps.end];
        let text = self.merge_ranges(ranges, shared)?;
        Some(Merged::resolved_by(Strategy::AdjacentLines, &[before, &text, after].concat()))
    }

    /// Merges a range of each version, of which each that is not empty must begin a line, at one depth.
    fn merge_ranges(&self, ranges: [Range<usize>; 3], shared: SharedLines) -> Option<Vec<u8>> {
        let indent = indent_before(self.texts[OURS], ranges[OURS].start)?;
        let mut whole_lines: [Vec<u8>; 3] = Default::default();
        for (version, text) in self.texts_in(&ranges).into_iter().enumerate() {
            if is_blank(text) {
                continue;
            }
            if indent_before(self.texts[version], ranges[version].start) != Some(indent) {
                return None;
            }
            whole_lines[version] = [indent, text, b"\n"].concat();
        }
        let texts = whole_lines.each_ref().map(Vec::as_slice);
        Some(touching_lines::merge(texts, shared, self.rules.deadline)?.trim_ascii().to_vec())
    }
}

/// Whether the sides give different definitions or values to a name that the base's run does not define.
fn both_define_one_name(runs: [&[Entry]; 3]) -> bool {
    let is_new = |entry: &&Entry| runs[BASE].iter().all(|old| old.key != entry.key);
    runs[OURS].iter().filter(|entry| entry.key.is_some() && !entry.is_update()).filter(is_new).any(
        |ours| runs[THEIRS].iter().any(|theirs| theirs.key == ours.key && theirs.hash != ours.hash),
    )
}

/// Whether both sides added some of the same statements, and each of those uses a value that its side has just
/// computed, as `if err != nil` does. Each side then needs its own copy.
fn share_only_follow_ups(runs: [&[Entry]; 3]) -> bool {
    let [ours, theirs] =
        SIDES.map(|side| runs[side].iter().map(|entry| entry.hash).collect::<HashSet<_>>());
    let is_shared = |entry: &Entry| ours.contains(&entry.hash) && theirs.contains(&entry.hash);

    let only_follow_up = |run: &[Entry]| {
        let mut assigned = HashSet::new();
        for entry in run {
            let names = entry.node.map(|node| node.names().all).unwrap_or_default();
            if !is_shared(entry) {
                let writes = names.iter().filter(|name| name.access != Access::Use);
                assigned.extend(writes.map(|name| name.text));
            } else if !names.iter().any(|name| assigned.contains(name.text)) {
                return false;
            }
        }
        true
    };
    !ours.is_disjoint(&theirs) && SIDES.iter().all(|side| only_follow_up(runs[*side]))
}
