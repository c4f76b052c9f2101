//! Falls back on lines where the structure gave no answer, without resolving what the structure has refused.

use super::{TreeMerger, combines_both_sides};
use crate::model::{Chunk, Merged, Strategy};
use crate::text_merge;
use crate::text_merge::{LineMergeMode, insertions};

impl TreeMerger<'_> {
    /// `hazards_before` is how many hazards had been found before the merge came to these texts.
    pub(super) fn merge_by_lines(
        &self,
        texts: [&[u8]; 3],
        mode: LineMergeMode,
        hazards_before: usize,
    ) -> Merged {
        let merged = text_merge::merge(texts, mode, self.rules);
        let has_hazard = self.hazard_count.get() != hazards_before;
        if has_hazard && combines_both_sides(&merged, texts) {
            Merged::conflict(texts)
        } else if !has_hazard && mode == LineMergeMode::Code {
            self.join_insertions(merged)
        } else {
            merged
        }
    }

    /// Where the grammar does not show two additions as neighbours, as in a chain of `else if` or among macros, this
    /// puts their lines next to each other. Parsing the result tells whether they fit.
    fn join_insertions(&self, merged: Merged) -> Merged {
        let mut joined = Merged::with_strategies(merged.strategies);
        for chunk in merged.chunks {
            if let Chunk::Conflict([base, ours, theirs]) = &chunk
                && base.is_empty()
                && !self.language.is_data
                && self.rules.allow(Strategy::BothInserted)
                && let Some(text) = insertions::join_lines(ours, theirs, false)
            {
                joined.append(Merged::resolved_by(Strategy::BothInserted, &text));
            } else {
                joined.push_chunk(chunk);
            }
        }
        joined
    }

    /// Merges entries whose changes the structure could not combine. Their lines may still lie apart, as when one side
    /// split a definition. But if no line conflict was found in the whole file, that is only luck in aligning them.
    pub(super) fn merge_conflicting_segment(&self, texts: [&[u8]; 3]) -> Merged {
        let merged = text_merge::merge(texts, LineMergeMode::Code, self.rules);
        let is_unexplained = merged.strategies.is_empty() && !self.changes.has_line_conflicts;
        if is_unexplained && combines_both_sides(&merged, texts) {
            Merged::conflict(texts)
        } else {
            merged
        }
    }
}
