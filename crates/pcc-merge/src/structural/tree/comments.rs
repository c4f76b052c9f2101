//! Merges the comments and attributes of an entry, and finds comments that the merge could make untrue.

use std::collections::HashSet;

use super::TreeMerger;
use crate::model::{BASE, Chunk, Merged, OURS, SIDES, Strategy, THEIRS, other_side, side_to_take};
use crate::text::{
    first_line, hash_without_whitespace, is_word_byte, scan, split_lines, tokens, words,
};
use crate::text_merge;
use crate::text_merge::LineMergeMode;

/// How many tokens of an entry's first line are searched for in its comment.
const MAX_HEADING_TOKENS: usize = 100;
/// A shorter list may be in alphabetical order by chance.
const MIN_SORTED_ITEMS: usize = 4;

/// Whether one side's comment may not be true of the code as the other side has changed it.
pub fn may_be_stale(comment: [&[u8]; 3], code: [&[u8]; 3], is_definition: bool) -> bool {
    let is_changed_by = |texts: [&[u8]; 3], side: usize| {
        texts[side] != texts[BASE]
            && hash_without_whitespace(texts[side]) != hash_without_whitespace(texts[BASE])
    };
    let is_changed_only_by = |texts: [&[u8]; 3], side: usize| {
        is_changed_by(texts, side) && !is_changed_by(texts, other_side(side))
    };
    let Some(commenting_side) = SIDES.into_iter().find(|side| is_changed_only_by(comment, *side))
    else {
        return false;
    };
    let coding_side = other_side(commenting_side);
    let new_comment = comment[commenting_side];
    let has_token = |text: &[u8], wanted: &[u8]| tokens(text).any(|token| token == wanted);

    // A figure in a comment is mostly about the value, and words are about the name.
    let has_new_figure = || {
        tokens(new_comment).any(|token| {
            token.last().is_some_and(u8::is_ascii_digit) && !has_token(comment[BASE], token)
        })
    };
    let describes_whole_line = !code[BASE].contains(&b'\n')
        && (!is_definition || !new_comment.contains(&b'\n') && has_new_figure());
    if describes_whole_line && is_changed_only_by(code, coding_side) {
        return true;
    }

    // The new comment may mention a name that the other side has removed.
    tokens(first_line(code[BASE])).take(MAX_HEADING_TOKENS).any(|token| {
        is_word_byte(token[0])
            && has_token(new_comment, token)
            && !has_token(comment[BASE], token)
            && !has_token(code[coding_side], token)
    })
}

impl TreeMerger<'_> {
    /// Merges the text above an entry whose attributes both sides changed. Attributes are code, and not prose.
    pub(super) fn merge_attributes(&self, texts: [&[u8]; 3]) -> Merged {
        if side_to_take(&texts).is_none()
            && texts[BASE].is_empty()
            && self.rules.allow(Strategy::BothInserted)
            && !have_attribute_in_common(texts[OURS], texts[THEIRS])
        {
            // Each text ends in the entry's indentation, so one can follow the other.
            return Merged::resolved_by(
                Strategy::BothInserted,
                &[texts[OURS], texts[THEIRS]].concat(),
            );
        }
        self.merge_comments(texts, LineMergeMode::Unknown)
    }

    /// Merges the text above or after an entry by its lines.
    pub(super) fn merge_comments(&self, texts: [&[u8]; 3], mode: LineMergeMode) -> Merged {
        let take = |side: usize| {
            let mut merged = Merged::default();
            merged.push(texts[side]);
            merged
        };
        if let Some(side) = side_to_take(&texts) {
            return take(side);
        }

        let mut merged = text_merge::merge(texts, mode, self.rules);
        for chunk in &mut merged.chunks {
            if let Chunk::Conflict(versions) = chunk
                && let Some(text) = self.merge_set_attribute(versions)
            {
                *chunk = Chunk::Clean(text);
                merged.strategies.insert(Strategy::Imports);
            }
        }
        if !merged.is_clean()
            && let Some(side) = side_to_take(&texts.map(hash_without_whitespace))
        {
            return take(side);
        }
        merged
    }

    /// Merges an attribute of one line, such as `#[derive(…)]`, to whose list both sides added.
    fn merge_set_attribute(&self, lines: &[Vec<u8>; 3]) -> Option<Vec<u8>> {
        let attributes = lines.each_ref().map(|line| line.trim_ascii());
        let mut openings = self.language.set_attributes.iter().map(String::as_bytes);
        let opening =
            openings.find(|opening| attributes.iter().all(|text| text.starts_with(opening)))?;
        if !self.rules.allow(Strategy::Imports)
            || attributes.iter().any(|text| text.contains(&b'\n'))
        {
            return None;
        }

        let [base, ours, theirs] =
            attributes.map(|text| scan::split_top_level(&text[opening.len()..], b","));
        if !base.iter().all(|item| ours.contains(item) && theirs.contains(item)) {
            return None;
        }
        let mut items = ours.clone();
        items.extend(theirs.iter().filter(|item| !ours.contains(item)));
        if ours.is_sorted() && theirs.is_sorted() && items.len() >= MIN_SORTED_ITEMS {
            items.sort();
        }

        let closings = lines.each_ref().map(|line| Some(&line[memchr::memchr(b')', line)?..]));
        let closing = closings[side_to_take(&closings)?]?;
        let indent = &lines[OURS][..lines[OURS].len() - lines[OURS].trim_ascii_start().len()];
        Some([indent, opening, &items.join(&b", "[..]), closing].concat())
    }
}

fn have_attribute_in_common(ours: &[u8], theirs: &[u8]) -> bool {
    let [ours, theirs] = [ours, theirs].map(|text| {
        split_lines(text).into_iter().filter_map(|line| words(line).next()).collect::<HashSet<_>>()
    });
    !ours.is_disjoint(&theirs)
}
