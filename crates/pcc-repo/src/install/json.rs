//! Edits a JSON settings file in place, keeping its order, its spacing and its line ends.

use std::collections::HashSet;

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstNode, CstObject, CstRootNode};
use pcc_core::error::{Error, Result};
use serde_json::Value;

const BYTE_ORDER_MARK: &str = "\u{feff}";

fn malformed(problem: impl std::fmt::Display) -> Error {
    Error::usage(problem.to_string()).hint("nothing was changed; correct that file, and try again")
}

pub fn misshapen(key: &str, wanted: &str) -> Error {
    malformed(format_args!("its {key:?} is not {wanted}"))
}

/// `change` says whether it changed anything.
pub fn edit(bytes: &[u8], change: impl Fn(&CstObject) -> Result<bool>) -> Result<Vec<u8>> {
    let whole = str::from_utf8(bytes)
        .ok()
        .filter(|text| !text.contains('\0'))
        .ok_or_else(|| malformed("it is not UTF-8"))?;
    let text = whole.trim_start_matches(BYTE_ORDER_MARK);
    let mark = &whole[..whole.len() - text.len()];
    let text = if text.trim().is_empty() { "{}\n" } else { text };
    // The editor below would forgive more than Claude Code does.
    let value: Value = serde_json::from_str(text)
        .map_err(|error| malformed(format_args!("it is not valid JSON: {error}")))?;
    let apply = |text: &str| {
        let root = CstRootNode::parse(text, &ParseOptions::default()).map_err(malformed)?;
        let object = root.object_value().ok_or_else(|| malformed("it is not a JSON object"))?;
        change(&object).map(|is_changed| (root, is_changed))
    };
    let (root, is_changed) = apply(text)?;
    // Of two keys of one name the editor takes the first, and Claude Code the last.
    if root.value().as_ref().is_some_and(has_a_key_twice) {
        let as_read = |root: &CstRootNode| serde_json::from_str::<Value>(&root.to_string()).ok();
        if as_read(&root) != as_read(&apply(&value.to_string())?.0) {
            return Err(malformed("it has one key twice"));
        }
    }
    Ok(if is_changed { format!("{mark}{root}").into() } else { bytes.to_vec() })
}

fn has_a_key_twice(node: &CstNode) -> bool {
    let mut seen = HashSet::new();
    let mut keys = node.as_object().into_iter().flat_map(|object| object.properties());
    keys.any(|key| !seen.insert(key.name().and_then(|name| name.decoded_value().ok())))
        || node.children().iter().any(has_a_key_twice)
}

/// Makes the objects along a path of keys.
pub fn reach(root: &CstObject, keys: &[&str]) -> Result<CstObject> {
    let inner = |outer: CstObject, key: &&str| {
        outer.object_value_or_create(key).ok_or_else(|| misshapen(key, "an object"))
    };
    keys.iter().try_fold(root.clone(), inner)
}

pub fn find(root: &CstObject, keys: &[&str]) -> Option<CstObject> {
    keys.iter().try_fold(root.clone(), |outer, key| outer.object_value(key))
}

/// Removes the objects along a path of keys that are empty, innermost first.
pub fn prune(root: &CstObject, keys: &[&str]) {
    if let Some((last, outer)) = keys.split_last()
        && find(root, keys).is_some_and(|object| object.properties().is_empty())
    {
        find(root, outer)
            .and_then(|object| object.get(last))
            .into_iter()
            .for_each(|entry| entry.remove());
        prune(root, outer);
    }
}

pub fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(entries) => CstInputValue::Object(
            entries.iter().map(|(key, it)| (key.clone(), input(it))).collect(),
        ),
    }
}
