//! Reads the kinds of values that `devcontainer.json` and Compose files have in common.

use std::collections::BTreeMap;

use serde_json::Value;

/// Sets a variable. A new PATH keeps what the earlier one had.
pub fn set_variable(env: &mut BTreeMap<String, String>, name: String, value: String) {
    let value = match env.get(&name) {
        Some(earlier) if name == "PATH" => earlier.replace("$PATH", &value),
        _ => value,
    };
    env.insert(name, value);
}

/// Returns the plain values of an object as texts.
pub fn texts(object: &Value) -> Vec<(String, String)> {
    let as_text = |(name, value): (&String, &Value)| match value {
        Value::String(text) => Some((name.clone(), text.clone())),
        Value::Number(_) | Value::Bool(_) => Some((name.clone(), value.to_string())),
        _ => None,
    };
    object.as_object().into_iter().flatten().filter_map(as_text).collect()
}

/// Returns a command as shell lines. It may be a line, a list of words, or several of either by name.
pub fn shell_lines(command: &Value) -> Vec<String> {
    let lines = match command {
        Value::String(line) => vec![line.clone()],
        Value::Array(words) => {
            Vec::from_iter(shlex::try_join(words.iter().filter_map(Value::as_str)))
        }
        Value::Object(commands) => commands.values().flat_map(shell_lines).collect(),
        _ => Vec::new(),
    };
    lines.into_iter().filter(|line| !line.trim().is_empty()).collect()
}
