//! Shows each setting with its source, checks and writes new values, and approves `.pcc.toml`.

use pcc_core::config::{self, KEYS, KeyInfo, SettingSource, ValueKind};
use pcc_core::error::{Error, Result};
use pcc_core::lossy_path;
use pcc_git::Config;
use pcc_repo::project::Project;
use pcc_repo::transaction::Transaction;
use pcc_store::UserDir;
use serde::Serialize;

/// A setting's value and where it comes from, as `config list` shows it.
#[derive(Serialize)]
pub struct Setting {
    pub key: &'static str,
    /// The value, or the last value of a list.
    pub value: Option<String>,
    pub values: Vec<String>,
    /// The kind of source: `environment`, `git_config`, `committed` or `default`.
    pub source: &'static str,
    /// The variable or the file that the value comes from.
    pub origin: Option<String>,
}

/// Returns the setting of this name, with or without the prefix `pcc.`.
pub fn find_key(name: &str) -> Result<KeyInfo> {
    let name = name.strip_prefix("pcc.").unwrap_or(name);
    KeyInfo::named(name).ok_or_else(|| {
        Error::usage(format!("{name:?} is not a setting")).hint(format!(
            "the nearest is {}; see `git pcc config list`",
            KeyInfo::nearest(name).name
        ))
    })
}

/// Returns all settings, or `only` one, and warnings about the configuration. Outside a repository, these are the
/// user's own settings.
pub fn list(
    project: Option<&Project>,
    only: Option<KeyInfo>,
) -> Result<(Vec<Setting>, Vec<String>)> {
    let settings = project.map_or_else(Project::user_settings, |project| project.settings.clone());
    settings.require_valid_file()?;
    let files = Config::origins(project.map(|project| &project.repo))?;
    let committed_file = project
        .and_then(|project| project.repo.home_checkout())
        .map(|home| home.join(config::COMMITTED_FILE));

    let mut listed = Vec::new();
    for key in KEYS.iter().filter(|key| only.is_none_or(|only| only == **key)) {
        let (source, values) = settings.lookup(*key);
        let (source, origin) = match source {
            SettingSource::Variable(name) => ("environment", Some(name)),
            SettingSource::GitConfig => {
                ("git_config", files.get(&format!("pcc.{}", key.name).to_lowercase()).cloned())
            }
            SettingSource::Committed => ("committed", committed_file.as_deref().map(lossy_path)),
            SettingSource::Default => ("default", None),
        };
        listed.push(Setting {
            key: key.name,
            value: values.last().cloned(),
            values,
            source,
            origin,
        });
    }
    Ok((listed, settings.warnings()))
}

fn validate(key: KeyInfo, value: &str) -> Result<(), String> {
    if key.kind == ValueKind::Address {
        pcc_sandbox::parse_secure_url(value).map_err(|error| error.message)?;
    }
    (key.validate)(value)
}

/// Writes a setting to the repository's git config, or outside a repository to the user's. With no values, it
/// unsets the setting.
pub fn set(project: Option<&Project>, key: KeyInfo, values: &[String]) -> Result<()> {
    if values.len() > 1 && !key.is_list() {
        return Err(Error::usage(format!("{} takes one value", key.name))
            .hint("put quotes around a value that holds spaces"));
    }
    for value in values {
        validate(key, value).map_err(|problem| {
            Error::usage(format!("{} cannot be {value:?}: {problem}", key.name))
                .hint("nothing was changed; run `git pcc config set` again with such a value")
        })?;
    }
    // Git fails at once if another process has locked its config file, so our own commands take turns.
    let _lock = project.map(Transaction::begin_without_recovery).transpose()?;
    Config::write(project.map(|project| &project.repo), &format!("pcc.{}", key.name), values)
}

/// Approves the entries of `.pcc.toml` that need approval, or revokes that. Returns those entries.
pub fn approve(project: &Project, revoke: bool) -> Result<Vec<(&str, &str)>> {
    let entries = project.settings.require_valid_file()?.entries_needing_approval();
    if !revoke {
        pcc_run::environment::require_valid(project)?;
    }
    UserDir::find()?.approve(project.repo.common_dir(), if revoke { &[] } else { &entries })?;
    Ok(entries)
}
