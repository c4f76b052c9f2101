//! Finds a call that one side added to a function whose signature the other side changed.

use std::collections::HashMap;

use crate::model::{BASE, PerSide, SIDE_PAIRS};
use crate::text::{hash_without_whitespace, scan, tokens};

/// No more than this is read of a call or of a list of parameters.
const MAX_LIST_BYTES: usize = 4000;

/// Whether one side changed a function's signature, and the other added a call that fits only the old one.
/// `definitions` are the function's texts in ours and theirs.
pub fn has_outdated_call(
    name: &[u8],
    definitions: [&[u8]; 2],
    texts: [&[u8]; 3],
    merged: &[u8],
) -> bool {
    let [Some(ours), Some(theirs)] =
        definitions.map(|text| ScannedSignature::of_definition(text, name))
    else {
        return false;
    };
    if ours == theirs {
        return false;
    }

    let signatures = PerSide::new(ours, theirs);
    let calls_in_base = count_calls(name, texts[BASE]);
    let calls_in_merged = count_calls(name, merged);
    SIDE_PAIRS.into_iter().any(|(calling_side, changing_side)| {
        let old = &signatures[calling_side];
        let is_outdated = |(call, count): (&Call, &usize)| {
            let is_new = *count > calls_in_base.get(call).copied().unwrap_or(0);
            is_new
                && calls_in_merged.contains_key(call)
                && old.call_is_broken_by(&signatures[changing_side], call.argument_count)
        };
        // The side that still has the base's signature is the one that did not know of the change.
        let has_base_signature = scan::occurrences(name, texts[BASE])
            .any(|offset| ScannedSignature::at(texts[BASE], name, offset).as_ref() == Some(old));
        has_base_signature && count_calls(name, texts[calling_side]).iter().any(is_outdated)
    })
}

/// Whether a call that a merge has kept as it was now gives an argument, by its position, to another parameter.
/// `definitions` are the function's texts before and after the merge, and `callers` are those of a file that may call
/// it as `called_as`.
pub fn has_displaced_argument(
    name: &[u8],
    called_as: &[u8],
    definitions: [&[u8]; 2],
    callers: [&[u8]; 2],
) -> bool {
    let [Some(before), Some(after)] =
        definitions.map(|text| ScannedSignature::of_definition(text, name))
    else {
        return false;
    };
    let Some(first_displaced) = before.first_parameter_moved_by(&after) else { return false };

    let is_receiver = |parameter: &&[u8]| parameter.ends_with(b"self") || *parameter == b"cls";
    let implicit = usize::from(before.parameters.first().is_some_and(is_receiver));
    let [calls_before, calls_after] = callers.map(|text| count_calls(called_as, text));
    calls_before.keys().any(|call| {
        calls_after.contains_key(call) && call.positional_count + implicit > first_displaced
    })
}

#[derive(PartialEq, Eq, Hash)]
struct Call {
    arguments_hash: u64,
    argument_count: usize,
    /// How many arguments come before the first that is given by name.
    positional_count: usize,
}

fn count_calls(name: &[u8], text: &[u8]) -> HashMap<Call, usize> {
    let mut counts = HashMap::new();
    for offset in scan::occurrences(name, text) {
        if let Some(arguments) = items_in_parentheses(&text[offset + name.len()..]) {
            let call = Call {
                arguments_hash: hash_without_whitespace(&arguments.concat()),
                argument_count: arguments.len(),
                positional_count: arguments
                    .iter()
                    .take_while(|argument| {
                        scan::split_assignment(argument).is_none() && !argument.starts_with(b"*")
                    })
                    .count(),
            };
            *counts.entry(call).or_default() += 1;
        }
    }
    counts
}

/// Returns the items in the parentheses that a text begins with.
fn items_in_parentheses(text: &[u8]) -> Option<Vec<&[u8]>> {
    let inside = text[..text.len().min(MAX_LIST_BYTES)].strip_prefix(b"(")?;
    Some(scan::split_top_level(inside, b","))
}

/// A function's signature as it is read from plain text, without a syntax tree.
#[derive(PartialEq)]
struct ScannedSignature<'a> {
    parameters: Vec<&'a [u8]>,
    is_async: bool,
}

impl<'a> ScannedSignature<'a> {
    /// Reads the signature from the text of a function's definition.
    fn of_definition(text: &'a [u8], name: &[u8]) -> Option<Self> {
        Self::at(text, name, scan::occurrences(name, text).next()?)
    }

    /// Reads the signature of the function whose name is at an offset of a text.
    fn at(text: &'a [u8], name: &[u8], offset: usize) -> Option<Self> {
        let after_name = &text[offset + name.len()..];
        let start =
            after_name.iter().take(MAX_LIST_BYTES).position(|byte| b"({=\n".contains(byte))?;
        let rest = &after_name[start..];
        // A function may be the value that is assigned to its name.
        let list = rest.strip_prefix(b"= async ").or(rest.strip_prefix(b"= ")).unwrap_or(rest);
        let mut parameters = items_in_parentheses(list)?;
        parameters.retain(|parameter| *parameter != b"void");

        let before = &text[offset.saturating_sub(MAX_LIST_BYTES)..offset];
        let line_start = before.rsplit(|byte| *byte == b'\n').next().unwrap_or_default();
        let is_async =
            rest.starts_with(b"= async ") || tokens(line_start).any(|token| token == b"async");
        Some(Self { parameters, is_async })
    }

    fn accepts(&self, argument_count: usize) -> bool {
        let required = self.parameters.iter().filter(|parameter| !scan::is_optional(parameter));
        let is_variadic = self.parameters.iter().any(|parameter| scan::is_variadic(parameter));
        required.count() <= argument_count
            && (argument_count <= self.parameters.len() || is_variadic)
    }

    /// Returns the position of the first parameter that the new signature has in another place.
    fn first_parameter_moved_by(&self, new: &Self) -> Option<usize> {
        let mut pairs = self.parameters.iter().zip(&new.parameters);
        pairs.position(|(old, in_its_place)| old != in_its_place && new.parameters.contains(old))
    }

    /// Whether a call with so many arguments fits this signature, and is wrong for the new one.
    fn call_is_broken_by(&self, new: &Self, argument_count: usize) -> bool {
        // The first parameter may be the object that the function is called on.
        let counts = [argument_count, argument_count + 1];
        let Some(count) = counts.into_iter().find(|count| self.accepts(*count)) else {
            return false;
        };
        let has_moved_parameter =
            self.first_parameter_moved_by(new).is_some_and(|first| first < count);
        self.is_async != new.is_async || !new.accepts(count) || has_moved_parameter
    }
}
