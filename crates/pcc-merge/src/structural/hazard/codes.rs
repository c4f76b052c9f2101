//! The hazard of two additions that have the same value, in a table whose values tell its entries apart.

use std::collections::{HashMap, HashSet};

use super::PlannedList;
use crate::analysis::Entry;
use crate::model::{BASE, OURS, SIDES, THEIRS};
use crate::text::scan;

/// A longer definition is no row of a table.
const MAX_ROW_BYTES: usize = 200;
/// Examining a pair of additions with one value takes a pass over the list, so only this many are examined.
const MAX_EXAMINED_PAIRS: usize = 10;

impl PlannedList<'_, '_> {
    pub(super) fn codes_clash(&self) -> bool {
        let ours_by_code: HashMap<&[u8], &Entry> =
            self.added_by(OURS).filter_map(|entry| Some((code_of(entry)?, entry))).collect();
        self.added_by(THEIRS)
            .filter_map(|theirs| Some((*ours_by_code.get(code_of(theirs)?)?, theirs)))
            .take(MAX_EXAMINED_PAIRS)
            .any(|(ours, theirs)| self.values_must_differ(ours, theirs))
    }

    /// Two settings may have one value by chance. Codes are told from them by their look, as with `E003` or `mod+k`, by
    /// being in a table of nothing else, or by a prefix that their names share with older ones.
    fn values_must_differ(&self, ours: &Entry, theirs: &Entry) -> bool {
        let code = code_of(ours).unwrap_or_default();
        let is_number = code.iter().all(u8::is_ascii_digit);
        let looks_like_code =
            !is_number && code.iter().any(|byte| byte.is_ascii_digit() || *byte == b'+');
        let is_data = self.parent.language().is_data;
        let is_table_of_codes = !is_data
            && self.parent.takes_commas()
            && self.elements(BASE).all(|entry| code_of(entry).is_some());
        let prefix = name_prefix(ours);
        let share_prefix = !is_data && prefix.is_some() && name_prefix(theirs) == prefix;
        if !looks_like_code && !is_table_of_codes && !share_prefix {
            return false;
        }

        let is_in_table =
            |entry: &&Entry| looks_like_code || is_table_of_codes || name_prefix(entry) == prefix;
        let codes_in =
            |version: usize| self.elements(version).filter(is_in_table).filter_map(code_of);
        let has_distinct_codes = |side: usize| {
            let mut seen = HashSet::new();
            codes_in(side).all(|code| seen.insert(code))
        };
        codes_in(BASE).next().is_some() && SIDES.into_iter().all(has_distinct_codes)
    }
}

/// Returns the `EXIT` of `EXIT_USAGE`.
fn name_prefix<'a>(entry: &'a Entry) -> Option<&'a [u8]> {
    let name = entry.name()?;
    Some(&name[..memchr::memchr(b'_', name).filter(|offset| *offset > 0)?])
}

/// Returns the value of a definition, if that is a whole number or a string of one word, and no version.
fn code_of<'a>(entry: &Entry<'a>) -> Option<&'a [u8]> {
    let node = entry.node?;
    let text = scan::without_semicolon(node.text());
    if entry.key.is_none()
        || text.len() >= MAX_ROW_BYTES
        || node.is_import()
        || node.is_named_call()
    {
        return None;
    }
    let operator = text.iter().rposition(|byte| b":=>".contains(byte))?;
    match text[operator + 1..].trim_ascii() {
        [b'"' | b'\'', code @ .., b'"' | b'\''] => {
            let first = code.iter().find(|byte| byte.is_ascii_alphanumeric())?;
            let is_version = first.is_ascii_digit() || code.contains(&b'.');
            if is_version || code.contains(&b' ') { None } else { Some(code) }
        }
        number @ [_, ..] if number.iter().all(u8::is_ascii_digit) => Some(number),
        _ => None,
    }
}
