//! One side changed a function's signature, and the other called it as it was.

use std::collections::HashMap;

use crate::chunk::{BASE, OURS, THEIRS};
use crate::diff::{squeezed_hash, tokens};
use crate::items;

/// No more than this is read of a call or of a list of parameters.
const MAX_LIST_BYTES: usize = 4000;

/// The items in the round brackets that a text begins with.
fn bracketed(text: &[u8]) -> Option<Vec<&[u8]>> {
    Some(items::split(text[..text.len().min(MAX_LIST_BYTES)].strip_prefix(b"(")?, b","))
}

/// What a caller must know of a function.
#[derive(PartialEq)]
struct Signature<'a> {
    parameters: Vec<&'a [u8]>,
    is_async: bool,
}

impl<'a> Signature<'a> {
    /// Of the function whose name stands at a place of a text.
    fn at(text: &'a [u8], name: &[u8], at: usize) -> Option<Self> {
        let rest = &text[at + name.len()..];
        let start = rest.iter().take(MAX_LIST_BYTES).position(|byte| b"({=\n".contains(byte))?;
        // A function may be the value of its name.
        let list = [&b"= async "[..], b"= "].iter().find_map(|it| rest[start..].strip_prefix(*it));
        let mut parameters = bracketed(list.unwrap_or(&rest[start..]))?;
        parameters.retain(|it| *it != b"void");
        let before = &text[at.saturating_sub(MAX_LIST_BYTES)..at];
        let line = before.rsplit(|byte| *byte == b'\n').next().unwrap_or_default();
        let is_async =
            rest[start..].starts_with(b"= async ") || tokens(line).any(|it| it == b"async");
        Some(Self { parameters, is_async })
    }

    fn takes(&self, count: usize) -> bool {
        self.parameters.iter().filter(|it| !items::is_optional(it)).count() <= count
            && (count <= self.parameters.len()
                || self.parameters.iter().any(|it| items::is_variadic(it)))
    }

    /// Whether a call with so many arguments suits this, and is wrong for the new one.
    fn is_broken_by(&self, new: &Self, arguments: usize) -> bool {
        let is_moved = |count: usize| {
            let mut pairs = self.parameters.iter().zip(&new.parameters).take(count);
            pairs.any(|(old, now)| old != now && new.parameters.contains(old))
        };
        // The first parameter may be the object that it is called on.
        let count = [arguments, arguments + 1].into_iter().find(|count| self.takes(*count));
        count.is_some_and(|count| {
            self.is_async != new.is_async || !new.takes(count) || is_moved(count)
        })
    }
}

/// Whether one side changed a function's signature, and the other added a call that fits only the old one.
/// `definitions` are ours and theirs.
pub fn has_an_outdated_call(
    name: &[u8],
    definitions: [&[u8]; 2],
    texts: [&[u8]; 3],
    merged: &[u8],
) -> bool {
    let [Some(ours), Some(theirs)] =
        definitions.map(|text| Signature::at(text, name, items::places_of(name, text).next()?))
    else {
        return false;
    };
    if ours == theirs {
        return false;
    }
    let calls = |text: &[u8]| {
        let mut counts: HashMap<(u64, usize), usize> = HashMap::new();
        for arguments in
            items::places_of(name, text).filter_map(|at| bracketed(&text[at + name.len()..]))
        {
            *counts.entry((squeezed_hash(&arguments.concat()), arguments.len())).or_default() += 1;
        }
        counts
    };
    let in_base = calls(texts[BASE]);
    let in_merged = calls(merged);
    [(OURS, &ours, &theirs), (THEIRS, &theirs, &ours)].into_iter().any(|(caller, old, new)| {
        let is_outdated = |(call, count): (&(u64, usize), &usize)| {
            let is_new = *count > in_base.get(call).copied().unwrap_or(0);
            is_new && in_merged.contains_key(call) && old.is_broken_by(new, call.1)
        };
        // The side that still has the base's signature is the one that did not know.
        let is_the_old = |at: usize| Signature::at(texts[BASE], name, at).as_ref() == Some(old);
        items::places_of(name, texts[BASE]).any(is_the_old)
            && calls(texts[caller]).iter().any(is_outdated)
    })
}
