//! Merges the versions of one entry: the comments and attributes above it, its node, and the comment after it.

use std::ops::Range;

use super::{TreeMerger, comments, side_taken};
use crate::analysis::{Entry, is_function_or_type};
use crate::model::{
    BASE, Limit, Merged, OURS, SIDES, Strategy, THEIRS, VERSIONS, other_side, side_to_take,
};
use crate::structural::layout::Layout;
use crate::structural::order::Indexes;
use crate::syntax::Node;
use crate::text::split_lines;
use crate::text_merge::LineMergeMode;

pub struct MergedEntry {
    pub merged: Merged,
    /// The side whose edit is only a part of the other side's, if both edited the entry and that is so.
    pub subsumed_side: Option<usize>,
}

impl From<Merged> for MergedEntry {
    fn from(merged: Merged) -> Self {
        Self { merged, subsumed_side: None }
    }
}

impl TreeMerger<'_> {
    /// Returns `None` if the entry cannot be indented to fit the merged list.
    pub(super) fn merge_entry(
        &self,
        layout: &Layout,
        indexes: &Indexes,
        separator: Merged,
        depth: usize,
    ) -> Result<Option<MergedEntry>, Limit> {
        let versions = layout.versions(indexes);
        let texts_of_part = |range_of: fn(&Entry) -> Range<usize>| {
            let [base, ours, theirs] = VERSIONS.map(|version| {
                Some(layout.reindent(version, &self.texts[version][range_of(versions[version]?)]))
            });
            // An entry that one side added has only that side's version.
            [base, ours.clone().or(theirs.clone()), theirs.or(ours)].map(Option::unwrap_or_default)
        };
        let leading = texts_of_part(|entry| entry.leading.clone());
        let core = texts_of_part(|entry| entry.core.clone());
        let trailing = texts_of_part(|entry| entry.trailing_comment.clone());
        let [leading, core, trailing] =
            [&leading, &core, &trailing].map(|texts| texts.each_ref().map(|text| &**text));

        let mut merged = Merged::default();
        let has_stale_comment = versions[BASE].is_some_and(|old| {
            [leading, trailing]
                .into_iter()
                .any(|comment| comments::may_be_stale(comment, core, old.key.is_some()))
        });
        // A new comment above a statement mostly introduces a step, whatever the statement's details are.
        let only_introduces_step = self.rules.is_for_testing()
            && !self.language.is_data
            && leading[BASE].is_empty()
            && trailing.iter().all(|comment| *comment == trailing[BASE])
            && versions[BASE].is_some_and(|old| !old.commutes);
        if has_stale_comment && !only_introduces_step {
            if !self.rules.allow(Strategy::CommentAndCode) {
                let commented_code =
                    VERSIONS.map(|version| [leading[version], core[version]].concat());
                merged.push_conflict(commented_code.each_ref().map(Vec::as_slice));
                merged.append(separator);
                merged.push_conflict(trailing);
                return Ok(Some(merged.into()));
            }
            merged.strategies.insert(Strategy::CommentAndCode);
        }

        let has_attributes = versions.iter().flatten().any(|entry| entry.attributes_hash != 0);
        if has_attributes && attributes_conflict(versions) {
            merged.append(self.merge_attributes(leading));
        } else {
            merged.append(self.merge_comments(leading, LineMergeMode::Prose));
        }
        let Some(merged_core) = self.merge_core(layout, versions, core, depth)? else {
            return Ok(None);
        };
        merged.append(merged_core.merged);
        merged.append(separator);
        merged.append(self.merge_comments(trailing, LineMergeMode::Prose));
        Ok(Some(MergedEntry { merged, subsumed_side: merged_core.subsumed_side }))
    }

    /// Merges an entry's node. `texts` are its versions, indented as the merged list is.
    fn merge_core(
        &self,
        layout: &Layout,
        versions: [Option<&Entry>; 3],
        texts: [&[u8]; 3],
        depth: usize,
    ) -> Result<Option<MergedEntry>, Limit> {
        let nodes = versions.map(|entry| entry?.node);
        let reindent_changes_literal = |side: usize| {
            nodes[side].is_some_and(|node| layout.reindent_changes_literal(side, node))
        };

        if let Some(side) = side_to_take(&texts) {
            let source = if versions[side].is_some() { side } else { other_side(side) };
            if reindent_changes_literal(source) {
                return Ok(None);
            }
            let mut merged = Merged::default();
            merged.push(texts[side]);
            return Ok(Some(merged.into()));
        }

        let nodes = match nodes {
            [Some(base), Some(ours), Some(theirs)] => [base, ours, theirs],
            [None, Some(ours), Some(theirs)] => {
                return Ok(Some(self.merge_added(ours, theirs, texts, depth)?.into()));
            }
            _ => return Ok(Some(Merged::conflict(texts).into())),
        };
        let texts_are_damaged = SIDES.into_iter().any(reindent_changes_literal);
        let Some(mut merged) = self.merge_node(nodes, texts, texts_are_damaged, depth)? else {
            return Ok(None);
        };
        let taken = if attributes_conflict(versions) { None } else { side_taken(&merged, texts) };
        if taken.is_none() && merged.is_clean() {
            merged = self.check_rename(versions, merged, texts);
        }
        Ok(Some(MergedEntry { merged, subsumed_side: taken.map(other_side) }))
    }

    /// Judges the merge of an entry that one side may have renamed while the other edited it. A function, a type or a
    /// test is then likely to be the same one. Any other entry is known by nothing but its name, and has been replaced.
    fn check_rename(
        &self,
        versions: [Option<&Entry>; 3],
        mut merged: Merged,
        texts: [&[u8]; 3],
    ) -> Merged {
        let Some(base) = versions[BASE] else { return merged };
        let [Some(old_key), Some(our_key), Some(their_key)] =
            versions.map(|entry| entry?.key.as_ref())
        else {
            return merged;
        };
        let is_data_key = self.language.is_data && !self.language.is_prose;
        if our_key == their_key || our_key.name == their_key.name && !is_data_key {
            return merged;
        }

        // Git, too, combines a new name with an edit that lies some lines away from it.
        let renaming_side = if our_key.name == old_key.name { THEIRS } else { OURS };
        let start_of_name = base.core.start..base.core.start + 1;
        let is_far_from_edit = !is_data_key
            && !self.changes.is_in_line_conflict(renaming_side, &start_of_name)
            && base.core.len() > split_lines(texts[BASE])[0].len();
        if is_far_from_edit {
            return merged;
        }

        let outlives_its_name =
            |node: &Node| is_function_or_type(*node) || node.is_named_call() || node.is_import();
        let may_be_renamed =
            self.language.is_prose || !is_data_key && base.node_is(outlives_its_name);
        if may_be_renamed && self.rules.allow(Strategy::RelatedEdits) {
            merged.strategies.insert(Strategy::RelatedEdits);
            return merged;
        }
        self.record_hazard();
        Merged::conflict(texts)
    }
}

/// Whether the sides changed an entry's attributes in different ways.
fn attributes_conflict(versions: [Option<&Entry>; 3]) -> bool {
    side_to_take(&versions.map(|entry| Some(entry?.attributes_hash))).is_none()
}
