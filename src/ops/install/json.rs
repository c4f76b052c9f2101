//! Edits a JSON settings file in place, keeping its order, its spacing and its line ends.

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};
use serde_json::Value;

use crate::error::{Error, Result};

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
    let root = CstRootNode::parse(text, &ParseOptions::default()).map_err(malformed)?;
    let object = root
        .object_value()
        .filter(|_| value.is_object())
        .ok_or_else(|| malformed("it is not a JSON object"))?;
    Ok(if change(&object)? { format!("{mark}{root}").into() } else { bytes.to_vec() })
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
