//! Follows a definition that one side moved to another class, module or block, and that the other side edited.
//! The edit is taken from the one side's text and made in the other's, and those texts are merged.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use crate::chunk::{BASE, Merged, OURS, THEIRS};
use crate::diff::{hash_of, lines, tokens, words};
use crate::edits::Edits;
use crate::entry::{entries, indent_at};
use crate::structure::reparse;
use crate::syntax::{Key, Node, Tree};
use crate::{Limit, Rules, Strategy, items, tree};

/// Each costs a search of the file.
const MAX_MOVES: usize = 100;

struct Definition<'a> {
    node: Node<'a>,
    parent: Node<'a>,
    /// Of the names of what it is in.
    home: u64,
    /// With its comments and attributes.
    range: Range<usize>,
}

/// The definitions outside functions, or `None` for a key that several have.
fn definitions<'a>(tree: &'a Tree) -> HashMap<Key, Option<Definition<'a>>> {
    let mut found = HashMap::new();
    let mut pending = vec![(tree.root(), 0, 1)];
    while let Some((parent, home, reach)) = pending.pop() {
        let children = if parent.is_unordered() { Vec::new() } else { parent.children() };
        if !parent.is_unordered()
            && !children.iter().any(|it| it.is_named_call() && it.key().is_some())
        {
            let inner = children
                .into_iter()
                .filter(|it| !it.is_atomic() && (reach > 0 || it.is_unordered()));
            pending.extend(inner.map(|node| (node, home, reach - 1)));
            continue;
        }
        for entry in entries(parent, tree.text(), parent.range())
            .into_iter()
            .filter(|it| it.commutes || it.key.is_none())
        {
            let Some(node) = entry.node.filter(|it| !it.is_atomic() && !it.is_import()) else {
                continue;
            };
            // How far down the definitions in it may be: a group of tests has them in a function that it is passed.
            let reach = if node.is_named_call() { 4 } else { 1 };
            pending.push((node, hash_of((home, node.kind(), &entry.key)), reach));
            let definition =
                Definition { node, parent, home, range: entry.above.start..entry.core.end };
            if let Some(key) = entry.key {
                found.entry(key).and_modify(|it| *it = None).or_insert(Some(definition));
            }
        }
    }
    found
}

fn reindented(text: &[u8], from: &[u8], to: &[u8]) -> Option<Vec<u8>> {
    let mut lines = lines(text).into_iter();
    let mut out = lines.next()?.to_vec();
    for line in lines {
        let is_blank = line.trim_ascii().is_empty();
        out.extend(
            if is_blank { [&[][..], line] } else { [to, line.strip_prefix(from)?] }.concat(),
        );
    }
    Some(out)
}

fn long_strings(node: Node) -> usize {
    let mut pending = vec![node];
    let mut count = 0;
    while let Some(node) = pending.pop() {
        count += usize::from(node.is_literal());
        let inner = if node.is_literal() { Vec::new() } else { node.children() };
        pending.extend(inner.into_iter().filter(|it| it.text().contains(&b'\n')));
    }
    count
}

/// Whether an edit uses something of the definition's old home, which may not be at hand in the new.
fn leans_on_its_home(old: &Definition, edited: &Definition) -> bool {
    let known: HashSet<&[u8]> = tokens(old.node.text()).collect();
    let new: HashSet<&[u8]> =
        words(edited.node.text()).filter(|word| !known.contains(word)).collect();
    let is_used = |sibling: &Node| match sibling.key() {
        _ if sibling.is_import() => tokens(sibling.text()).any(|word| new.contains(word)),
        key => key.is_some_and(|key| new.contains(&key.name[..])),
    };
    let members = |node: Node<'_>| -> HashSet<Vec<u8>> {
        let text = node.text();
        let prefixes = node.language().field_prefixes.iter();
        let ends =
            prefixes.flat_map(|it| memchr::memmem::find_iter(text, it).map(|at| at + it.len()));
        ends.filter_map(|at| tokens(&text[at..]).next().map(<[u8]>::to_vec)).collect()
    };
    edited.parent.children().iter().any(is_used)
        || !members(edited.node).is_subset(&members(old.node))
}

/// The edited definition as it should stand in its new home. Each array holds the base, the mover and the editor.
fn carried(
    name: &[u8],
    [old, moved, edited]: [&Definition; 3],
    texts: [&[u8]; 3],
) -> Option<Vec<u8>> {
    let before = &texts[0][old.range.clone()];
    let after = &texts[2][edited.range.clone()];
    // A bare field or constant could be the same in two places by chance.
    let is_telling = old.node.text().iter().any(|byte| b"(\n".contains(byte));
    if old.home == moved.home || old.home != edited.home || before == after || !is_telling {
        return None;
    }
    let to = indent_at(texts[1], moved.range.start)?;
    let [from, edited_from] =
        [indent_at(texts[0], old.range.start)?, indent_at(texts[2], edited.range.start)?];
    let uses = |text: &[u8]| items::places_of(name, text).count();
    let is_safe = reindented(before, from, to)? == texts[1][moved.range.clone()]
        && from == edited_from
        && (from == to || long_strings(edited.node) <= long_strings(old.node))
        && !leans_on_its_home(old, edited)
        // A new caller would look for it where it was.
        && uses(texts[2]) <= uses(texts[0]);
    reindented(after, from, to).filter(|_| is_safe)
}

/// `None` if nothing was both moved and edited, or if conflicts are left all the same.
pub fn merge(trees: &[Tree; 3], rules: &Rules) -> Result<Option<Merged>, Limit> {
    if trees[BASE].language().is_data || !rules.allow(Strategy::MovedElsewhere) {
        return Ok(None);
    }
    let all = trees.each_ref().map(definitions);
    let texts = trees.each_ref().map(Tree::text);
    let mut moves = Vec::new();
    for (key, (mover, editor)) in
        all[BASE].keys().flat_map(|key| [(key, (OURS, THEIRS)), (key, (THEIRS, OURS))])
    {
        rules.check_time()?;
        let sides = [BASE, mover, editor];
        if let [Some(old), Some(moved), Some(edited)] =
            sides.map(|side| all[side].get(key).and_then(Option::as_ref))
            && let Some(text) =
                carried(&key.name, [old, moved, edited], sides.map(|side| texts[side]))
        {
            let undone = texts[BASE][old.range.clone()].to_vec();
            moves.push((
                old.range.clone(),
                [(mover, moved.range.clone(), text), (editor, edited.range.clone(), undone)],
            ));
        }
    }
    if !(1..=MAX_MOVES).contains(&moves.len()) {
        return Ok(None);
    }
    // What is inside a moved definition goes with it.
    moves.sort_by_key(|(range, _)| range.start);
    moves.dedup_by(|(inner, _), (outer, _)| inner.start < outer.end);
    let mut edits: Vec<_> = moves.into_iter().flat_map(|(_, edits)| edits).collect();
    edits.sort_by_key(|(side, range, _)| (*side, range.start));
    if edits.windows(2).any(|pair| pair[0].0 == pair[1].0 && pair[0].1.end > pair[1].1.start) {
        return Ok(None);
    }
    let mut rewritten = texts.map(<[u8]>::to_vec);
    for (side, range, text) in edits.into_iter().rev() {
        rewritten[side].splice(range, text);
    }
    let [base, ours, theirs] = [BASE, OURS, THEIRS]
        .map(|side| reparse(&trees[side], &rewritten[side], rules).ok_or(Limit::Time));
    let trees = [base?, ours?, theirs?];
    let edits = Edits::of(trees.each_ref().map(Tree::text), rules.deadline);
    let mut merged = tree::merge(&trees, &edits, rules)?;
    merged.used.insert(Strategy::MovedElsewhere);
    // Markers would show one side's edit as the other's, and taking a side could lose it.
    Ok(Some(merged).filter(Merged::is_clean))
}
