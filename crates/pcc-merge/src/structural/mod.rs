//! Merges a text that has a grammar: it parses the three versions, merges their trees and checks the result.
//!
//! `tree` descends from the root into each node that both sides changed. For the children of such a node:
//!
//! 1. `matching` finds which entries of each side are which entries of the base.
//! 2. `order` decides which entries the result has, and in which order.
//! 3. `hazard` refuses the combinations that are always a conflict.
//! 4. `tree` merges the versions of each entry, and `layout` supplies the white space and separators.
//! 5. `independence` compares the changes that touch, and names the strategies that combining them takes.
//!
//! If conflicts remain, `moved` tries again after following definitions that one side moved elsewhere.

mod hazard;
mod independence;
mod layout;
mod matching;
mod moved;
mod order;
mod tree;

use crate::analysis::{SideChanges, reparse_with_changes};
use crate::model::{BASE, Declined, Fault, Limit, Merged, OURS, Rules, THEIRS};
use crate::syntax::{Language, Tree};
use crate::text_merge::LineMergeMode;
use crate::{text_merge, verify};

pub fn merge(language: &Language, texts: [&[u8]; 3], rules: &Rules) -> Result<Merged, Declined> {
    let changes = SideChanges::new(texts, rules.deadline);
    let base = Tree::parse(language, texts[BASE], rules.deadline).ok_or(Limit::Time)?;
    let ours = reparse_with_changes(&base, texts[OURS], changes.made_by(OURS), rules)?;
    let theirs = reparse_with_changes(&base, texts[THEIRS], changes.made_by(THEIRS), rules)?;
    let trees = [base, ours, theirs];
    let check = |merged: &Merged| verify::check_structural_merge(&trees, &changes, merged, rules);

    let merged = tree::merge(&trees, &changes, rules)?;
    if !merged.is_clean()
        && let Some(following_moves) = moved::merge(&trees, rules)?
        && check(&following_moves).is_ok()
    {
        return Ok(following_moves);
    }
    let Err(declined) = check(&merged) else { return Ok(merged) };

    // Macros and new syntax can mislead the parser, and with it the merge.
    if declined == Declined::Fault(Fault::ParsesWorse) {
        let by_lines = text_merge::merge(texts, LineMergeMode::Code, rules);
        let is_clean_by_chance = by_lines.is_clean() && by_lines.strategies.is_empty();
        if !is_clean_by_chance && check(&by_lines).is_ok() {
            return Ok(by_lines);
        }
    }
    Err(declined)
}
