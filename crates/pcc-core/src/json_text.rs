//! Gives enums and paths the text that they have in JSON.

use std::path::Path;

use serde::Serialize;
use serde_json::Value;

/// Returns the name that an enum's variant has in JSON. It is empty for a value that is not serialized as a string.
pub fn variant_name(value: impl Serialize) -> String {
    match serde_json::to_value(value) {
        Ok(Value::String(name)) => name,
        _ => String::new(),
    }
}

/// Returns a path as text. JSON has no way to hold a path that is not UTF-8, so such bytes become U+FFFD.
pub fn lossy_path(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}
