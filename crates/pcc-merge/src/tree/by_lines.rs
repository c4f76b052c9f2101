//! Falls back on lines where the structure gave no answer, without settling what the structure has refused.

use super::Merger;
use crate::chunk::{Chunk, Merged, OURS, THEIRS};
use crate::lines::{self, Leeway};
use crate::{Strategy, diff, insertions};

pub(super) fn conflict(texts: [&[u8]; 3]) -> Merged {
    let mut out = Merged::default();
    out.push_conflict(texts);
    out
}

/// Whether it is settled, and is neither side's text.
fn is_a_blend(merged: &Merged, texts: [&[u8]; 3]) -> bool {
    merged.is_clean() && side_taken(merged, texts).is_none()
}

/// The side whose text a settled merge is, but for white space.
pub(super) fn side_taken(merged: &Merged, texts: [&[u8]; 3]) -> Option<usize> {
    let text = merged.is_clean().then(|| diff::squeezed_hash(&merged.taking(OURS)))?;
    [OURS, THEIRS].into_iter().find(|side| diff::squeezed_hash(texts[*side]) == text)
}

impl Merger<'_> {
    /// `hazards` is how many had been met before these texts.
    pub(super) fn by_lines(&self, texts: [&[u8]; 3], leeway: Leeway, hazards: usize) -> Merged {
        let merged = lines::merge(texts, leeway, self.rules);
        if self.hazards.get() == hazards {
            if leeway == Leeway::Code { self.join_insertions(merged) } else { merged }
        } else if is_a_blend(&merged, texts) {
            conflict(texts)
        } else {
            merged
        }
    }

    /// Where the grammar does not show two additions as neighbours, as in a chain of `else if` or among macros, their
    /// lines are put side by side. The parse of the result tells whether they fit.
    fn join_insertions(&self, merged: Merged) -> Merged {
        let mut out = Merged { chunks: Vec::new(), used: merged.used };
        for chunk in merged.chunks {
            if let Chunk::Conflict([base, ours, theirs]) = &chunk
                && base.is_empty()
                && !self.language.is_data
                && self.rules.allow(Strategy::BothInserted)
                && let Some(text) = insertions::join_lines(ours, theirs, false)
            {
                out.append(Merged::by(Strategy::BothInserted, &text));
            } else {
                out.append(Merged { chunks: vec![chunk], ..Merged::default() });
            }
        }
        out
    }

    /// For entries whose changes the structure could not combine. Their lines may still lie apart, as when one side
    /// split a definition. But where all is in one contest, that would only be luck in lining them up.
    pub(super) fn by_lines_in_a_conflict(&self, texts: [&[u8]; 3]) -> Merged {
        let merged = lines::merge(texts, Leeway::Code, self.rules);
        let is_unexplained = merged.used.is_empty() && !self.edits.has_contests;
        if is_unexplained && is_a_blend(&merged, texts) { conflict(texts) } else { merged }
    }
}
