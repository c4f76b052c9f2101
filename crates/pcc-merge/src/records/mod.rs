//! Merges the files that are made of records, one or a few lines each: lists of requirements, settings, changelogs and
//! the like. What a record of each format looks like is data, in `grammars/lines/`.

mod arrange;
mod changes;
mod faults;
mod lists;
mod parse;
mod write;

pub use faults::check;

use crate::chunk::Merged;
use crate::syntax::LineFormat;
use crate::{Limit, Rules};

/// Every line must have its end. `None` unless the rules settle every conflict.
pub fn merge(
    format: &LineFormat,
    texts: [&[u8]; 3],
    rules: &Rules,
) -> Result<Option<Merged>, Limit> {
    let [base, ours, theirs] = texts.map(|text| parse::parse(format, text, rules));
    let files = [base?, ours?, theirs?];
    let mut merger = lists::Merger { format, rules, used: Default::default() };
    let Some(file) = merger.merge_files(&files) else { return rules.check_time().map(|()| None) };
    if !merger.used.iter().all(|strategy| rules.allow(*strategy)) {
        return Ok(None);
    }
    let mut merged = Merged { used: merger.used, ..Merged::default() };
    merged.push(&write::text_of(&file));
    Ok(Some(merged))
}
