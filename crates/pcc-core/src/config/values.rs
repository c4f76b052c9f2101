//! Parsers for the simple values that settings take.

use std::convert::Infallible;

/// Accepts any text as it is.
pub fn text(text: &str) -> Result<String, Infallible> {
    Ok(text.to_owned())
}

/// Parses a boolean as git does.
pub fn parse_boolean(text: &str) -> Result<bool, &'static str> {
    match text.to_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" | "" => Ok(false),
        _ => Err("expected true or false"),
    }
}

/// Parses `block` or `warn`, and returns whether an exclusive claim blocks others' changes.
pub fn enforcement(text: &str) -> Result<bool, &'static str> {
    match text.to_lowercase().as_str() {
        "block" => Ok(true),
        "warn" => Ok(false),
        _ => Err("expected block or warn"),
    }
}

/// Parses `NAME=VALUE`.
pub fn parse_pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .ok_or("expected NAME=VALUE")
}

/// Parses a path, in which a leading `~/` is the home folder.
pub fn parse_path(text: &str) -> Result<std::path::PathBuf, &'static str> {
    match text.strip_prefix("~/") {
        Some(rest) => {
            std::env::home_dir().map(|home| home.join(rest)).ok_or("there is no home folder")
        }
        None if text.is_empty() => Err("expected a path"),
        None => Ok(text.into()),
    }
}
