//! Reads the versions that the user has chosen for all projects, so that mise's shims work in a sandbox.

use std::path::{Path, PathBuf};

use pcc_core::decode;
use pcc_core::process::{bounded, env_var};

/// Returns a settings file for mise with the user's global versions and nothing else, since the rest may hold secrets.
pub fn global_versions() -> String {
    let home = std::env::home_dir().unwrap_or_default();
    let config_home = env_var("XDG_CONFIG_HOME").map_or(home.join(".config"), PathBuf::from);
    let file = env_var("MISE_GLOBAL_CONFIG_FILE")
        .map_or(config_home.join("mise/config.toml"), PathBuf::from);
    let read =
        |path: &Path| bounded::read_file(path, bounded::MAX_CONFIG_BYTES).unwrap_or_default();

    let mut versions = toml::Table::new();
    for line in decode::lossy(&read(&home.join(".tool-versions"))).lines() {
        if let [name, version, ..] = *line.split_whitespace().collect::<Vec<_>>()
            && !name.starts_with('#')
        {
            versions.insert(name.to_owned(), version.into());
        }
    }
    let settings: toml::Table = decode::toml(&read(&file)).unwrap_or_default();
    for (name, value) in settings.get("tools").and_then(toml::Value::as_table).into_iter().flatten()
    {
        let first = value.get(0).unwrap_or(value);
        if let Some(version) = first.get("version").unwrap_or(first).as_str() {
            versions.insert(name.clone(), version.into());
        }
    }
    // A tool may be named by an address with a login in it.
    versions.retain(|name, _| !name.contains("://"));
    toml::Table::from_iter([("tools".to_owned(), versions.into())]).to_string()
}
