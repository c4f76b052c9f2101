//! Edits a JSON settings file in place, keeping the order of its keys, its spacing and its line endings.

use std::collections::HashSet;

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstNode, CstObject, CstRootNode};
use pcc_core::error::{Error, Result};
use serde_json::Value;

const BYTE_ORDER_MARK: &str = "\u{feff}";

fn malformed(problem: impl std::fmt::Display) -> Error {
    Error::usage(problem.to_string()).hint("nothing was changed; correct that file, and try again")
}

/// Returns the error for a key whose value is not of the wanted type.
pub fn wrong_type(key: &str, wanted: &str) -> Error {
    malformed(format_args!("its {key:?} is not {wanted}"))
}

/// Applies `change` to the file's root object, and returns the new bytes. `change` returns whether it changed anything.
pub fn edit(bytes: &[u8], change: impl Fn(&CstObject) -> Result<bool>) -> Result<Vec<u8>> {
    let contents = match str::from_utf8(bytes) {
        Ok(contents) if !contents.contains('\0') => contents,
        _ => return Err(malformed("it is not UTF-8")),
    };
    let text = contents.trim_start_matches(BYTE_ORDER_MARK);
    let byte_order_mark = &contents[..contents.len() - text.len()];
    let text = if text.trim().is_empty() { "{}\n" } else { text };

    // The editing parser below accepts more than Claude Code does, so a strict parser goes first.
    let strictly_parsed: Value = serde_json::from_str(text)
        .map_err(|error| malformed(format_args!("it is not valid JSON: {error}")))?;
    let apply = |text: &str| {
        let root = CstRootNode::parse(text, &ParseOptions::default()).map_err(malformed)?;
        let object = root.object_value().ok_or_else(|| malformed("it is not a JSON object"))?;
        change(&object).map(|is_changed| (root, is_changed))
    };
    let (edited, is_changed) = apply(text)?;

    // Of two keys with one name, the editor takes the first and Claude Code takes the last. The edit is safe only if
    // it has the same effect on the file without the duplicates.
    if edited.value().as_ref().is_some_and(has_duplicate_key) {
        let (edited_without_duplicates, _) = apply(&strictly_parsed.to_string())?;
        let as_read = |root: &CstRootNode| serde_json::from_str::<Value>(&root.to_string()).ok();
        if as_read(&edited) != as_read(&edited_without_duplicates) {
            return Err(malformed("it has one key twice"));
        }
    }
    Ok(if is_changed { format!("{byte_order_mark}{edited}").into() } else { bytes.to_vec() })
}

fn has_duplicate_key(node: &CstNode) -> bool {
    let mut seen = HashSet::new();
    let mut keys = node.as_object().into_iter().flat_map(|object| object.properties());
    keys.any(|key| !seen.insert(key.name().and_then(|name| name.decoded_value().ok())))
        || node.children().iter().any(has_duplicate_key)
}

/// Returns the object at a path of keys, and creates those on the way that are missing.
pub fn find_or_create(root: &CstObject, keys: &[&str]) -> Result<CstObject> {
    let mut object = root.clone();
    for key in keys {
        object = object.object_value_or_create(key).ok_or_else(|| wrong_type(key, "an object"))?;
    }
    Ok(object)
}

/// Returns the object at a path of keys.
pub fn find(root: &CstObject, keys: &[&str]) -> Option<CstObject> {
    keys.iter().try_fold(root.clone(), |outer, key| outer.object_value(key))
}

/// Removes the objects along a path of keys that are empty, innermost first.
pub fn remove_empty_objects(root: &CstObject, keys: &[&str]) {
    if let Some((last_key, outer_keys)) = keys.split_last()
        && find(root, keys).is_some_and(|object| object.properties().is_empty())
    {
        if let Some(entry) = find(root, outer_keys).and_then(|outer| outer.get(last_key)) {
            entry.remove();
        }
        remove_empty_objects(root, outer_keys);
    }
}

/// Converts a value to the form that the editor inserts.
pub fn to_input_value(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(to_input_value).collect()),
        Value::Object(entries) => CstInputValue::Object(
            entries.iter().map(|(key, entry)| (key.clone(), to_input_value(entry))).collect(),
        ),
    }
}
