//! Follows a definition that one side moved to another class, module or block, and that the other side edited.
//! The edit is undone in the editing side's text and made in the moving side's, and those texts are merged.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::tree;
use crate::analysis::{SideChanges, entries_of, reparse};
use crate::model::{BASE, Limit, Merged, Rules, SIDE_PAIRS, Strategy, VERSIONS};
use crate::syntax::{Key, Node, Tree};
use crate::text::{hash_of, indent_before, is_blank, scan, split_lines, tokens, words};

/// Each move costs a search of the file.
const MAX_MOVES: usize = 100;
/// How many levels below a definition the search for inner definitions goes. A group of tests is a named call, and
/// has its tests deeper, in a function that it is passed.
const SEARCH_DEPTH: i32 = 1;
const SEARCH_DEPTH_IN_NAMED_CALL: i32 = 4;

struct Located<'a> {
    node: Node<'a>,
    parent: Node<'a>,
    /// A hash of the names of the definitions around this one.
    container: u64,
    /// The range of the definition with its comments and attributes.
    range: Range<usize>,
}

/// A replacement of a range in one side's text.
struct Replacement {
    side: usize,
    range: Range<usize>,
    text: Vec<u8>,
}

/// The two replacements that carry an edit to where its definition was moved.
struct CarriedEdit {
    in_base: Range<usize>,
    replacements: [Replacement; 2],
}

/// Returns `None` if nothing was both moved and edited, or if conflicts remain all the same.
pub fn merge(trees: &[Tree; 3], rules: &Rules) -> Result<Option<Merged>, Limit> {
    if trees[BASE].language().is_data || !rules.allow(Strategy::MovedElsewhere) {
        return Ok(None);
    }
    let carried_edits = find_carried_edits(trees, rules)?;
    if !(1..=MAX_MOVES).contains(&carried_edits.len()) {
        return Ok(None);
    }
    let Some(texts) = apply_carried_edits(trees, carried_edits) else { return Ok(None) };

    let [base, ours, theirs] =
        VERSIONS.map(|version| reparse(&trees[version], &texts[version], rules));
    let trees = [base?, ours?, theirs?];
    let changes = SideChanges::new(trees.each_ref().map(Tree::text), rules.deadline);
    let mut merged = tree::merge(&trees, &changes, rules)?;
    merged.strategies.insert(Strategy::MovedElsewhere);
    // Markers would show one side's edit as the other's, and taking a side could lose it.
    Ok(if merged.is_clean() { Some(merged) } else { None })
}

fn find_carried_edits(trees: &[Tree; 3], rules: &Rules) -> Result<Vec<CarriedEdit>, Limit> {
    let definitions = trees.each_ref().map(definitions_by_key);
    let mut carried_edits = Vec::new();
    for key in definitions[BASE].keys() {
        for (moving_side, editing_side) in SIDE_PAIRS {
            rules.check_time()?;
            let [Some(Some(old)), Some(Some(moved)), Some(Some(edited))] =
                [BASE, moving_side, editing_side].map(|version| definitions[version].get(key))
            else {
                continue;
            };
            let Some(text) = edited_text_for_new_place(&key.name, old, moved, edited) else {
                continue;
            };

            let make_edit = Replacement { side: moving_side, range: moved.range.clone(), text };
            let undo_edit = Replacement {
                side: editing_side,
                range: edited.range.clone(),
                text: old.text().to_vec(),
            };
            carried_edits.push(CarriedEdit {
                in_base: old.range.clone(),
                replacements: [make_edit, undo_edit],
            });
        }
    }
    Ok(carried_edits)
}

/// Returns the three rewritten texts, or `None` if two replacements overlap.
fn apply_carried_edits(trees: &[Tree; 3], mut edits: Vec<CarriedEdit>) -> Option<[Vec<u8>; 3]> {
    // What is inside a moved definition goes with it.
    edits.sort_by_key(|edit| edit.in_base.start);
    edits.dedup_by(|inner, outer| inner.in_base.start < outer.in_base.end);

    let mut replacements: Vec<_> = edits.into_iter().flat_map(|edit| edit.replacements).collect();
    replacements.sort_by_key(|replacement| (replacement.side, replacement.range.start));
    let overlap = |pair: &[Replacement]| {
        pair[0].side == pair[1].side && pair[0].range.end > pair[1].range.start
    };
    if replacements.windows(2).any(overlap) {
        return None;
    }

    let mut texts = trees.each_ref().map(|tree| tree.text().to_vec());
    for Replacement { side, range, text } in replacements.into_iter().rev() {
        texts[side].splice(range, text);
    }
    Some(texts)
}

/// Returns the definitions outside functions. The value is `None` for a key that several have.
fn definitions_by_key<'a>(tree: &'a Tree) -> HashMap<Key, Option<Located<'a>>> {
    let mut definitions = HashMap::new();
    let mut pending = vec![(tree.root(), 0, SEARCH_DEPTH)];
    while let Some((parent, container, depth_left)) = pending.pop() {
        if !parent.is_unordered() {
            let children = parent.children();
            if !children.iter().any(|child| child.is_named_call() && child.key().is_some()) {
                for child in children {
                    if !child.is_atomic() && (depth_left > 0 || child.is_unordered()) {
                        pending.push((child, container, depth_left - 1));
                    }
                }
                continue;
            }
        }

        for entry in entries_of(parent, tree.text(), parent.range()) {
            let Some(node) = entry.node else { continue };
            if node.is_atomic() || node.is_import() || entry.key.is_some() && !entry.commutes {
                continue;
            }
            let depth =
                if node.is_named_call() { SEARCH_DEPTH_IN_NAMED_CALL } else { SEARCH_DEPTH };
            pending.push((node, hash_of((container, node.kind(), &entry.key)), depth));
            if let Some(key) = entry.key {
                let range = entry.leading.start..entry.core.end;
                definitions
                    .entry(key)
                    .and_modify(|definition| *definition = None)
                    .or_insert(Some(Located { node, parent, container, range }));
            }
        }
    }
    definitions
}

impl<'a> Located<'a> {
    fn text(&self) -> &'a [u8] {
        &self.node.source()[self.range.clone()]
    }

    fn indent(&self) -> Option<&'a [u8]> {
        indent_before(self.node.source(), self.range.start)
    }
}

/// Returns the edited definition as it should be where it was moved to, if carrying the edit there is safe.
fn edited_text_for_new_place(
    name: &[u8],
    old: &Located,
    moved: &Located,
    edited: &Located,
) -> Option<Vec<u8>> {
    let is_moved_and_edited = moved.container != old.container
        && edited.container == old.container
        && edited.text() != old.text();
    // A bare field or constant could be the same in two places by chance.
    let is_distinctive = old.node.text().iter().any(|byte| b"(\n".contains(byte));
    if !is_moved_and_edited || !is_distinctive {
        return None;
    }

    let old_indent = old.indent()?;
    let new_indent = moved.indent()?;
    let is_only_moved = reindent(old.text(), old_indent, new_indent)? == moved.text();
    if !is_only_moved || edited.indent()? != old_indent {
        return None;
    }

    let would_reindent_new_literal = old_indent != new_indent
        && count_multiline_literals(edited.node) > count_multiline_literals(old.node);
    // A new caller would look for the definition where it was.
    let count_uses =
        |definition: &Located| scan::occurrences(name, definition.node.source()).count();
    if would_reindent_new_literal
        || edit_depends_on_old_container(old, edited)
        || count_uses(edited) > count_uses(old)
    {
        return None;
    }
    reindent(edited.text(), old_indent, new_indent)
}

/// Replaces the indentation of every line but the first. Returns `None` if a line lacks the old indentation.
fn reindent(text: &[u8], from: &[u8], to: &[u8]) -> Option<Vec<u8>> {
    let mut lines = split_lines(text).into_iter();
    let mut output = lines.next()?.to_vec();
    for line in lines {
        if is_blank(line) {
            output.extend(line);
        } else {
            output.extend(to);
            output.extend(line.strip_prefix(from)?);
        }
    }
    Some(output)
}

fn count_multiline_literals(node: Node) -> usize {
    let mut pending = vec![node];
    let mut count = 0;
    while let Some(node) = pending.pop() {
        if node.is_literal() {
            count += 1;
        } else {
            pending
                .extend(node.children().into_iter().filter(|child| child.text().contains(&b'\n')));
        }
    }
    count
}

/// Whether an edit uses a sibling, an import or a field of the old container, which the new one may not have.
fn edit_depends_on_old_container(old: &Located, edited: &Located) -> bool {
    let old_tokens: HashSet<&[u8]> = tokens(old.node.text()).collect();
    let new_words: HashSet<&[u8]> =
        words(edited.node.text()).filter(|word| !old_tokens.contains(word)).collect();
    let is_newly_used = |sibling: &Node| {
        if sibling.is_import() {
            tokens(sibling.text()).any(|token| new_words.contains(token))
        } else {
            sibling.key().is_some_and(|key| new_words.contains(&key.name[..]))
        }
    };
    edited.parent.children().iter().any(is_newly_used)
        || !own_fields_used_in(edited.node).is_subset(&own_fields_used_in(old.node))
}

/// Returns the names that follow `self.` and its like.
fn own_fields_used_in(node: Node<'_>) -> HashSet<&[u8]> {
    let text = node.text();
    let mut fields = HashSet::new();
    for prefix in &node.language().field_prefixes {
        for start in memchr::memmem::find_iter(text, prefix) {
            fields.extend(tokens(&text[start + prefix.len()..]).next());
        }
    }
    fields
}
