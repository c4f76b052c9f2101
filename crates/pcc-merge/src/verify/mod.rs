//! Examines a merged text for faults, knowing nothing of how it was made. These checks are the last defence
//! against a wrong clean merge.

mod bindings;
mod definitions;
mod outdated_calls;
mod repeated_lines;
mod unreachable;
mod word_counts;

use std::collections::HashSet;

use crate::analysis::{LineMap, SideChanges, holds_statements, reparse, reparse_with_changes};
use crate::model::{
    BASE, Declined, Fault, Limit, Merged, OURS, PerSide, RESULT, Rules, SIDE_PAIRS, SIDES, THEIRS,
};
use crate::syntax::{Language, Node, Tree};
use crate::text::{scan, words};
use definitions::{DefinedName, DefinedNames};
pub(crate) use outdated_calls::has_displaced_argument;
use outdated_calls::has_outdated_call;
use word_counts::WordCounts;

/// Checks a merge without conflicts of any text, with a grammar or without.
pub fn check_text(texts: [&[u8]; 3], result: &[u8]) -> Result<(), Fault> {
    repeated_lines::check(texts, result)?;
    WordCounts::new(texts, result).check()
}

/// Parses the result of the structural merge, and runs every check that applies to it.
pub fn check_structural_merge(
    trees: &[Tree; 3],
    changes: &SideChanges,
    merged: &Merged,
    rules: &Rules,
) -> Result<(), Declined> {
    let text = merged.text_taking(OURS);
    let from_ours = LineMap::between(trees[OURS].text(), &text, rules.deadline);
    let result = reparse_with_changes(&trees[OURS], &text, &from_ours.changes, rules)?;
    check_tree(trees, &result, merged.is_clean())?;
    if !merged.is_clean() || trees[BASE].language().is_prose {
        return Ok(());
    }

    let from_theirs = LineMap::between(trees[THEIRS].text(), &text, rules.deadline);
    let to_result = PerSide::new(from_ours, from_theirs);
    check_statement_starts(trees, changes, &result, &to_result)?;
    check_embedded_scripts(trees, changes)?;
    if rules.is_for_testing() {
        unreachable::check(trees, &result)?;
    }
    Ok(bindings::check(trees, changes, &result, &to_result, rules)?)
}

/// Checks a merge that git made for a name that is defined twice. `texts` are the base, ours, theirs and the merge.
pub fn check_clean_merge(
    language: &Language,
    texts: [&[u8]; 4],
    rules: &Rules,
) -> Result<(), Declined> {
    let result = Tree::parse(language, texts[RESULT], rules.deadline).ok_or(Limit::Time)?;
    let merged = DefinedNames::new(&result);
    if !merged.has_repeats() {
        return Ok(());
    }
    let ours = reparse(&result, texts[OURS], rules)?;
    let theirs = reparse(&result, texts[THEIRS], rules)?;
    let sides = PerSide::new(DefinedNames::new(&ours), DefinedNames::new(&theirs));
    fail_for(Fault::Doubled, merged.first_illegally_doubled(&sides))?;
    Ok(())
}

/// Checks a parsed result against the parsed sides. Unless the merge `is_clean`, this looks only for faults that no
/// way of resolving the remaining conflicts could repair.
pub fn check_tree(trees: &[Tree; 3], result: &Tree, is_clean: bool) -> Result<(), Fault> {
    if result.error_count() > trees[OURS].error_count().max(trees[THEIRS].error_count()) {
        return Err(Fault::ParsesWorse);
    }
    let is_invalid = |tree: &Tree| tree.language().rejects(tree.text());
    if is_clean && is_invalid(result) && !is_invalid(&trees[OURS]) && !is_invalid(&trees[THEIRS]) {
        return Err(Fault::ParsesWorse);
    }

    let texts = trees.each_ref().map(Tree::text);
    let merged = DefinedNames::new(result);
    if !is_clean && !merged.has_repeats() {
        return repeated_lines::check(texts, result.text());
    }
    let sides = PerSide::from_fn(|side| DefinedNames::new(&trees[side]));
    fail_for(Fault::Doubled, merged.first_repeated(&sides))?;
    repeated_lines::check(texts, result.text())?;
    if !is_clean {
        return Ok(());
    }

    let counts = WordCounts::new(texts, result.text());
    counts.check()?;
    let names = NameCheck { texts, result: result.text(), sides, merged, counts };
    if result.language().rejects_unused_imports {
        fail_for(Fault::Unused, names.unused_imports().min())?;
    }
    let undefined = names.removed_but_used().into_iter().chain(names.called_with_old_signature());
    fail_for(Fault::Undefined, undefined.min())
}

/// Returns a fault about a name, if there is such a name.
fn fail_for(fault: fn(String) -> Fault, name: Option<&[u8]>) -> Result<(), Fault> {
    match name {
        Some(name) => Err(Fault::about(fault, name)),
        None => Ok(()),
    }
}

/// Compares the names that a clean merge defines with those that it uses.
struct NameCheck<'a> {
    texts: [&'a [u8]; 3],
    result: &'a [u8],
    sides: PerSide<DefinedNames<'a>>,
    merged: DefinedNames<'a>,
    counts: WordCounts<'a>,
}

impl NameCheck<'_> {
    /// Returns the imports that both sides use and the result does not.
    fn unused_imports(&self) -> impl Iterator<Item = &[u8]> {
        let is_used_in = |name: &[u8], text: &[u8]| {
            scan::occurrences(name, text).any(|start| text[start + name.len()..].starts_with(b"."))
        };
        let imports = self.merged.names.iter().filter(|defined| defined.is_import);
        imports.map(|import| &import.name[..]).filter(move |name| {
            !is_used_in(name, self.result)
                && SIDES.iter().all(|side| is_used_in(name, self.texts[*side]))
        })
    }

    /// Returns the names that one side removed, and that the result uses more than that side does.
    fn removed_but_used(&self) -> Vec<&[u8]> {
        let mut names = Vec::new();
        for (keeping_side, removing_side) in SIDE_PAIRS {
            let kept = &self.sides[keeping_side].names;
            for removed in kept.difference(&self.sides[removing_side].names) {
                // A definition may have become an import, or an import a definition.
                let successor =
                    DefinedName { name: removed.name.clone(), is_import: !removed.is_import };
                let has_successor =
                    self.merged.names.contains(&successor) && !kept.contains(&successor);
                if !self.merged.names.contains(removed)
                    && !has_successor
                    && self.result_uses_more_than(removing_side, &removed.name)
                {
                    names.push(&removed.name[..]);
                }
            }
        }
        names
    }

    fn result_uses_more_than(&self, side: usize, name: &[u8]) -> bool {
        let last_word = self.counts.of_word(words(name).last().unwrap_or_default());
        if last_word[BASE] == 0 || last_word[RESULT] <= last_word[side] {
            return false;
        }
        let is_one_word = words(name).next() == Some(name);
        let count_in = |text| scan::occurrences(name, text).count();
        is_one_word
            || count_in(self.texts[BASE]) > 0 && count_in(self.result) > count_in(self.texts[side])
    }

    /// Returns the functions whose signature one side changed, and that the other side newly calls as they were.
    fn called_with_old_signature(&self) -> Vec<&[u8]> {
        let mut names = Vec::new();
        for (name, ours) in &self.sides[OURS].unique_definitions {
            let counts = self.counts.of_word(name);
            if let Some(ours) = ours
                && let Some(Some(theirs)) = self.sides[THEIRS].unique_definitions.get(name)
                && counts[OURS].max(counts[THEIRS]) > counts[BASE]
                && has_outdated_call(name, [ours, theirs], self.texts, self.result)
            {
                names.push(&name[..]);
            }
        }
        names
    }
}

/// Checks that each new statement is still a statement of its own. Where statements need no semicolon, a line that
/// begins with a bracket or an operator can continue the line before it.
fn check_statement_starts(
    trees: &[Tree; 3],
    changes: &SideChanges,
    result: &Tree,
    to_result: &PerSide<LineMap>,
) -> Result<(), Fault> {
    if result.language().is_data {
        return Ok(());
    }
    let starts_statement = |tree: &Tree, offset: usize| {
        let nodes: Vec<_> = tree.root().path_to(offset).collect();
        nodes.windows(2).any(|pair| holds_statements(pair[0]) && pair[1].range().start == offset)
    };
    for side in SIDES {
        for change in changes.made_by(side) {
            let added = trees[side].text()[change.new_bytes.clone()].trim_ascii_start();
            let offset = change.new_bytes.end - added.len();
            if matches!(added, [b'(' | b'[' | b'`' | b'+' | b'-', ..])
                && let Some(offset_in_result) = to_result[side].new_offset(offset)
                && starts_statement(&trees[side], offset)
                && !starts_statement(result, offset_in_result)
            {
                return Err(Fault::ParsesWorse);
            }
        }
    }
    Ok(())
}

/// Checks that neither side newly uses a name which the other side has removed from a page's script. The page's
/// markup uses those names, too.
fn check_embedded_scripts(trees: &[Tree; 3], changes: &SideChanges) -> Result<(), Fault> {
    let is_script =
        |node: &Node| node.embedded_language().is_some_and(|language| language.imports_bind_names);
    let script_words = trees.each_ref().map(|tree| {
        let contents = tree.root().parts().into_iter().flat_map(|element| element.parts());
        contents.filter(is_script).flat_map(|script| words(script.text())).collect::<HashSet<_>>()
    });

    for (removing_side, using_side) in SIDE_PAIRS {
        let is_newly_used = |name: &&[u8]| {
            script_words[using_side].contains(name)
                && scan::occurrences(name, trees[using_side].text())
                    .any(|offset| changes.is_on_new_line(using_side, offset))
        };
        let removed = script_words[BASE].difference(&script_words[removing_side]).copied();
        fail_for(Fault::Undefined, removed.filter(is_newly_used).min())?;
    }
    Ok(())
}
