//! Shows each setting with its source, checks and writes new values, and approves `.pcc.toml`.

use pcc_core::config::{self, KEYS, KeyInfo, Kind, Source};
use pcc_core::error::{Error, Result};
use pcc_core::lossy_path;
use pcc_git::Config;
use pcc_repo::project::Project;
use pcc_store::UserDir;
use serde::Serialize;

#[derive(Serialize)]
pub struct Setting {
    pub key: &'static str,
    /// Of a list, the last.
    pub value: Option<String>,
    pub values: Vec<String>,
    /// `environment`, `git_config`, `committed` or `default`.
    pub source: &'static str,
    /// The variable or the file.
    pub origin: Option<String>,
}

pub fn key(name: &str) -> Result<KeyInfo> {
    let name = name.strip_prefix("pcc.").unwrap_or(name);
    KeyInfo::named(name).ok_or_else(|| {
        Error::usage(format!("{name:?} is not a setting")).hint(format!(
            "the nearest is {}; see `git pcc config list`",
            KeyInfo::nearest(name).name
        ))
    })
}

/// Outside a repository, the user's own settings. Also returns warnings.
pub fn list(
    project: Option<&Project>,
    only: Option<KeyInfo>,
) -> Result<(Vec<Setting>, Vec<String>)> {
    let settings = project.map_or_else(Project::user_settings, |project| project.settings.clone());
    settings.check()?;
    let files = Config::origins(project.map(|project| &project.repo))?;
    let setting = |key: &KeyInfo| {
        let (source, values) = settings.lookup(*key);
        let (source, origin) = match source {
            Source::Variable(name) => ("environment", Some(name)),
            Source::GitConfig => {
                ("git_config", files.get(&format!("pcc.{}", key.name).to_lowercase()).cloned())
            }
            Source::Committed => (
                "committed",
                project
                    .and_then(|it| Some(lossy_path(&it.repo.home_checkout()?.join(config::FILE)))),
            ),
            Source::Default => ("default", None),
        };
        Setting { key: key.name, value: values.last().cloned(), values, source, origin }
    };
    Ok((
        KEYS.iter().filter(|key| only.is_none_or(|only| only == **key)).map(setting).collect(),
        settings.warnings(),
    ))
}

fn check(key: KeyInfo, value: &str) -> Result<(), String> {
    if key.kind == Kind::Address {
        pcc_sandbox::remote::safe_url(value).map_err(|error| error.message)?;
    }
    (key.validate)(value)
}

/// In the repository's git config, or without one in the user's. No values unset it.
pub fn set(project: Option<&Project>, key: KeyInfo, values: &[String]) -> Result<()> {
    if values.len() > 1 && !key.is_list() {
        return Err(Error::usage(format!("{} takes one value", key.name))
            .hint("put quotes around a value that holds spaces"));
    }
    for value in values {
        check(key, value).map_err(|problem| {
            Error::usage(format!("{} cannot be {value:?}: {problem}", key.name))
                .hint("nothing was changed; run `git pcc config set` again with such a value")
        })?;
    }
    // Git fails at once when another holds its config file.
    let _turn = project.map(|project| project.state.lock()).transpose()?;
    Config::write(project.map(|project| &project.repo), &format!("pcc.{}", key.name), values)
}

/// Returns the entries that now apply, or that no longer do.
pub fn approve(project: &Project, revoke: bool) -> Result<Vec<(&'static str, &str)>> {
    let entries = project.settings.check()?.guarded();
    UserDir::find()?.approve(project.repo.common_dir(), if revoke { &[] } else { &entries })?;
    Ok(entries)
}
