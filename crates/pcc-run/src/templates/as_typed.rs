//! Reads values as people type them: one text in place of a list, and a number or a boolean in place of a text.

use std::collections::BTreeMap;

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

pub fn one_or_many<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::String(text) => Ok(vec![text]),
        list => Vec::deserialize(list).map_err(D::Error::custom),
    }
}

pub fn texts_by_name<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<BTreeMap<String, String>, D::Error> {
    let as_text = |(name, value): (String, Value)| match value {
        Value::String(text) => Ok((name, text)),
        // A fraction is refused, since the version 3.10 would be read as 3.1.
        Value::Number(number) if !number.is_f64() => Ok((name, number.to_string())),
        Value::Bool(flag) => Ok((name, flag.to_string())),
        _ => Err(D::Error::custom(format!("the value of {name} must be a text in quotes"))),
    };
    BTreeMap::deserialize(deserializer)?.into_iter().map(as_text).collect()
}
