//! Merges the files that are made of records, of one or a few lines each: lists of requirements, settings, changelogs
//! and the like. What a record of each format looks like is data, in `grammars/lines/`.
//!
//! `parse` reads each version into a tree of records, `lists` merges the trees with the help of `changes` and
//! `arrange`, and `write` turns the result into text. `verify` checks a merged file, however it was merged.

mod arrange;
mod changes;
mod lists;
mod parse;
mod verify;
mod write;

use std::collections::BTreeSet;

use crate::model::{Limit, Merged, Rules};
use crate::syntax::LineFormat;
use lists::RecordMerger;

pub use verify::check;

/// Merges texts whose lines all have a line ending. Returns `None` unless the rules resolve every conflict.
pub fn merge(
    format: &LineFormat,
    texts: [&[u8]; 3],
    rules: &Rules,
) -> Result<Option<Merged>, Limit> {
    let [base, ours, theirs] = texts.map(|text| parse::parse(format, text, rules));
    let mut merger = RecordMerger { format, rules, strategies: BTreeSet::new() };
    let Some(file) = merger.merge_record(&base?, &ours?, &theirs?) else {
        rules.check_time()?;
        return Ok(None);
    };
    if !rules.allow_all(&merger.strategies) {
        return Ok(None);
    }

    let mut merged = Merged::with_strategies(merger.strategies);
    merged.push(&write::to_text(&file));
    Ok(Some(merged))
}
