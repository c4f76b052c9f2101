//! Reads the table `[environment]`, and says which of its keys is wrong and what that key takes.

use serde::de::DeserializeOwned;
use toml::{Table, Value};

use crate::templates::{Dockerfile, Service, Template};

const TEXT: &str = "a text in quotes";
const LINES: &str = "a shell line in quotes, or a list of them";
const PATTERNS: &str = "a list of patterns, such as [\"**/package.json\"]";
const HOSTS: &str = "a list of hosts, such as [\"example.com\"]";
const VARIABLES: &str = "a table of texts in quotes, such as { NAME = \"value\" }";

/// Each key of a table, with what it takes.
type Keys = [(&'static str, &'static str)];

const ENVIRONMENT_KEYS: &Keys = &[
    ("tools", "a table of versions in quotes, such as { python = \"3.12\" }"),
    ("image", TEXT),
    ("dockerfile", "a table, such as { path = \"Dockerfile\" }"),
    ("env", VARIABLES),
    ("setup", LINES),
    ("inputs", PATTERNS),
    ("stubs", PATTERNS),
    ("finish", LINES),
    ("build", LINES),
    ("cache", "a list of folders, such as [\"target\"]"),
    ("setup_hosts", HOSTS),
    ("allow_hosts", HOSTS),
    ("services", "a table for each service, such as [environment.services.db]"),
];
const DOCKERFILE_KEYS: &Keys =
    &[("path", TEXT), ("context", TEXT), ("target", TEXT), ("args", VARIABLES)];
const SERVICE_KEYS: &Keys = &[
    ("command", "a shell line in quotes"),
    ("image", TEXT),
    ("port", "a number from 1 to 65535, without quotes"),
    ("ready", "a shell line in quotes"),
    ("timeout", "a time in quotes, such as \"90s\""),
    ("after_finish", "true or false, without quotes"),
    ("env", VARIABLES),
];

/// Reads the table, or returns what is wrong with it.
pub fn read(environment: &Value) -> Result<Template, String> {
    if let Some(Value::Table(services)) = environment.get("services") {
        for (name, service) in services {
            read_table::<Service>(service, &format!("environment.services.{name}"), SERVICE_KEYS)?;
        }
    }
    if let Some(dockerfile @ Value::Table(_)) = environment.get("dockerfile") {
        read_table::<Dockerfile>(dockerfile, "environment.dockerfile", DOCKERFILE_KEYS)?;
    }
    read_table(environment, "environment", ENVIRONMENT_KEYS)
}

/// Reads a table whose keys are all optional. Each key is first tried by itself, so that an error can name it.
fn read_table<T: DeserializeOwned>(value: &Value, path: &str, keys: &Keys) -> Result<T, String> {
    let names = keys.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
    let Value::Table(table) = value else {
        return Err(format!("{path} must be a table, whose keys can be {names}"));
    };
    for (key, value) in table {
        if Table::from_iter([(key.clone(), value.clone())]).try_into::<T>().is_ok() {
            continue;
        }
        // Keys are also accepted in the spelling of settings, such as `setupHosts`.
        let is_this_key = |name: &str| {
            name == key || name.replace('_', "") == key.to_lowercase() && name.contains('_')
        };
        return Err(match keys.iter().find(|(name, _)| is_this_key(name)) {
            Some((_, takes)) => format!("{path}.{key} takes {takes}"),
            None => format!("{path}.{key} is not a known key; the keys are {names}"),
        });
    }
    // A key can still be there in two spellings.
    value
        .clone()
        .try_into()
        .map_err(|error: toml::de::Error| format!("{path} has a {}", error.message()))
}
