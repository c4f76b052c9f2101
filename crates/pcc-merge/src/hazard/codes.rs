//! Two additions that have the same value, in a table whose values tell its entries apart.

use std::collections::{HashMap, HashSet};

use super::Plan;
use crate::chunk::{BASE, OURS, THEIRS};
use crate::entry::Entry;

/// A longer definition is no row of a table.
const MAX_ROW_BYTES: usize = 200;

impl Plan<'_, '_> {
    pub(super) fn codes_clash(&self) -> bool {
        let ours: HashMap<&[u8], &Entry> =
            self.added_by(OURS).filter_map(|entry| Some((code_of(entry)?, entry))).collect();
        let shared = |theirs| Some((*ours.get(code_of(theirs)?)?, theirs));
        self.added_by(THEIRS)
            .filter_map(shared)
            .take(10)
            .any(|(one, other)| self.is_a_table_for(one, other))
    }

    /// Two settings may have one value by chance. Codes are told from them by their look, as with `E003` or `mod+k`, by
    /// standing in a table of nothing else, or by a prefix that their names share with older ones.
    fn is_a_table_for(&self, one: &Entry, other: &Entry) -> bool {
        let code = code_of(one).unwrap_or_default();
        let is_a_number = code.iter().all(u8::is_ascii_digit);
        let looks_like_one =
            !is_a_number && code.iter().any(|byte| byte.is_ascii_digit() || *byte == b'+');
        let is_data = self.parent.language().is_data;
        let is_a_table = !is_data
            && self.parent.takes_commas()
            && self.elements(BASE).all(|entry| code_of(entry).is_some());
        let family = prefix(one).filter(|it| !is_data && prefix(other) == Some(it));
        if !looks_like_one && !is_a_table && family.is_none() {
            return false;
        }
        let is_kin = |entry: &&Entry| looks_like_one || is_a_table || prefix(entry) == family;
        let codes = |side: usize| {
            self.elements(side).filter(is_kin).filter_map(code_of).collect::<Vec<_>>()
        };
        let are_distinct =
            |codes: Vec<&[u8]>| codes.iter().collect::<HashSet<_>>().len() == codes.len();
        !codes(BASE).is_empty() && are_distinct(codes(OURS)) && are_distinct(codes(THEIRS))
    }
}

/// `EXIT` of `EXIT_USAGE`.
fn prefix<'a>(entry: &'a Entry) -> Option<&'a [u8]> {
    let name = &entry.key.as_ref()?.name;
    Some(&name[..memchr::memchr(b'_', name).filter(|at| *at > 0)?])
}

/// The value of a definition, if that is a whole number or a string of one word, and no version.
fn code_of<'a>(entry: &Entry<'a>) -> Option<&'a [u8]> {
    let node =
        entry.node.filter(|it| entry.key.is_some() && !entry.is_import() && !it.is_named_call())?;
    let text = node.text().strip_suffix(b";").unwrap_or(node.text());
    if text.len() >= MAX_ROW_BYTES {
        return None;
    }
    let sign = text.iter().rposition(|byte| b":=>".contains(byte))?;
    match text[sign + 1..].trim_ascii() {
        [b'"' | b'\'', code @ .., b'"' | b'\''] => {
            let first = code.iter().find(|byte| byte.is_ascii_alphanumeric())?;
            let is_a_version = first.is_ascii_digit() || code.contains(&b'.');
            (!code.contains(&b' ') && !is_a_version).then_some(code)
        }
        number @ [_, ..] if number.iter().all(u8::is_ascii_digit) => Some(number),
        _ => None,
    }
}
