//! Merges a text that has a grammar: it parses the three versions, merges their trees and checks the result.

use crate::chunk::{BASE, Merged, OURS, THEIRS};
use crate::edits::{Edits, LineChange, LineMap, line_changes};
use crate::lines::{self, Leeway};
use crate::syntax::{Language, LineEdit, Tree};
use crate::{Declined, Fault, Limit, Rules, check, moved, scopes, symbols, tree};

const LATE: Declined = Declined::Limit(Limit::Time);

pub fn merge(language: &Language, texts: [&[u8]; 3], rules: &Rules) -> Result<Merged, Declined> {
    let edits = Edits::of(texts, rules.deadline);
    let base = Tree::parse(language, texts[BASE], rules.deadline).ok_or(LATE)?;
    let ours = parse_changed(&base, texts[OURS], edits.by(OURS), rules).ok_or(LATE)?;
    let theirs = parse_changed(&base, texts[THEIRS], edits.by(THEIRS), rules).ok_or(LATE)?;
    let trees = [base, ours, theirs];
    let checked = |merged: Merged| check_result(&trees, &edits, &merged, rules).map(|()| merged);
    let merged = tree::merge(&trees, &edits, rules).map_err(Declined::Limit)?;
    if !merged.is_clean()
        && let Some(followed) = moved::merge(&trees, rules).map_err(Declined::Limit)?
        && let Ok(followed) = checked(followed)
    {
        return Ok(followed);
    }
    match checked(merged) {
        // Macros and new syntax can mislead the parser, and with it the merge.
        Err(declined @ Declined::Fault(Fault::ParsesWorse)) => {
            let by_lines = lines::merge(texts, Leeway::Code, rules);
            if by_lines.is_clean() && by_lines.used.is_empty() {
                return Err(declined);
            }
            checked(by_lines).or(Err(declined))
        }
        other => other,
    }
}

fn check_result(
    trees: &[Tree; 3],
    edits: &Edits,
    merged: &Merged,
    rules: &Rules,
) -> Result<(), Declined> {
    let text = merged.taking(OURS);
    let from_ours = LineMap::between(trees[OURS].text(), &text, rules.deadline);
    let result = parse_changed(&trees[OURS], &text, &from_ours.changes, rules).ok_or(LATE)?;
    check::check(trees, &result, merged.is_clean()).map_err(Declined::Fault)?;
    if !merged.is_clean() || trees[BASE].language().is_prose {
        return Ok(());
    }
    let to_result = [from_ours, LineMap::between(trees[THEIRS].text(), &text, rules.deadline)];
    check::check_statements(trees, edits, &result, &to_result).map_err(Declined::Fault)?;
    check::check_embedded(trees, edits).map_err(Declined::Fault)?;
    scopes::check(trees, edits, &result, &to_result).map_err(Declined::Fault)
}

/// `texts` are the base, ours, theirs and their merge.
pub fn check_clean_merge(
    language: &Language,
    [_, ours, theirs, result]: [&[u8]; 4],
    rules: &Rules,
) -> Result<(), Declined> {
    let result = Tree::parse(language, result, rules.deadline).ok_or(LATE)?;
    let merged = symbols::Symbols::of(&result);
    if !merged.has_repeats() {
        return Ok(());
    }
    let ours = reparse(&result, ours, rules).ok_or(LATE)?;
    let theirs = reparse(&result, theirs, rules).ok_or(LATE)?;
    match merged.first_doubled([&ours, &theirs].map(symbols::Symbols::of).each_ref()) {
        Some(name) => Err(Declined::Fault(Fault::doubled(name))),
        None => Ok(()),
    }
}

/// Parses a text that is much like one which is parsed already. `None` past the deadline.
pub fn reparse<'a>(earlier: &Tree<'a>, text: &'a [u8], rules: &Rules) -> Option<Tree<'a>> {
    parse_changed(earlier, text, &line_changes(earlier.text(), text, rules.deadline), rules)
}

fn parse_changed<'a>(
    earlier: &Tree<'a>,
    text: &'a [u8],
    changes: &[LineChange],
    rules: &Rules,
) -> Option<Tree<'a>> {
    let edit = |change: &LineChange| LineEdit {
        old_bytes: change.old_bytes.clone(),
        old_rows: change.old_rows.clone(),
        new_len: change.new_bytes.len(),
        new_row_count: change.new_rows.len(),
    };
    earlier.reparse(text, &changes.iter().map(edit).collect::<Vec<_>>(), rules.deadline)
}
