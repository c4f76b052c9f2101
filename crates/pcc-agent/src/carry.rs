//! Picks the parts of the user's own Claude Code folder that may be copied into a sandbox. A login is never among them.

use std::fs;
use std::path::{Path, PathBuf};

use pcc_core::error::{Context, Error, Result};
use pcc_core::process::{bounded, is_executable};
use pcc_core::units;
use serde_json::Value;
use walkdir::WalkDir;

use crate::claude;

/// The files and folders that the user may ask for.
const PARTS: [&str; 6] = ["CLAUDE.md", "skills", "agents", "commands", "rules", "output-styles"];
const SETTINGS_FILE: &str = "settings.json";
const MAX_BYTES: u64 = 50 << 20;
/// A setting with one of these words in its name holds a credential, or fetches one.
const CREDENTIAL_WORDS: [&str; 8] =
    ["env", "key", "auth", "credential", "login", "header", "secret", "mcpservers"];

/// A file that is to be written in the sandbox.
pub struct CarriedFile {
    /// The path under the sandbox's home folder.
    pub path: PathBuf,
    pub bytes: Vec<u8>,
    pub is_executable: bool,
}

/// Whether a file or folder has a name under which credentials are usually kept.
fn is_private(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    [".git", ".credentials.json", claude::STATE_FILE, ".netrc", ".npmrc", ".ssh"].contains(&&*name)
        || name.starts_with(".env")
}

/// Reads the parts that the user has asked for. Each list is comma-separated, and names entries of the folder or
/// `settings.KEY`. A part that the user does not have is skipped.
pub fn collect_files(lists: &[String]) -> Result<Vec<CarriedFile>> {
    let config_dir = || claude::config_dir().ok_or_else(Error::no_home);
    let mut files = Vec::new();
    let mut setting_keys = Vec::new();
    let mut total_bytes = 0;

    let items = lists.iter().flat_map(|list| list.split(',')).map(str::trim);
    for item in items.filter(|item| !item.is_empty()) {
        if let Some(key) = item.strip_prefix("settings.") {
            setting_keys.push(key);
            continue;
        }
        let Some(part) = PARTS.iter().find(|part| part.eq_ignore_ascii_case(item)) else {
            return Err(Error::usage(format!("{item:?} cannot be carried into a sandbox"))
                .hint(format!("give {}, or settings.KEY", PARTS.join(", "))));
        };

        let root = config_dir()?;
        for path in shareable_files(&root.join(part)) {
            total_bytes += fs::metadata(&path).on_path("read", &path)?.len();
            if total_bytes > MAX_BYTES {
                let limit = units::format_size(MAX_BYTES);
                let message =
                    format!("what is to be carried is over {limit} at {}", path.display());
                return Err(Error::usage(message).hint("carry less"));
            }
            files.push(CarriedFile {
                bytes: bounded::read_file(&path, MAX_BYTES).on_path("read", &path)?,
                is_executable: is_executable(&path),
                path: Path::new(".claude").join(path.strip_prefix(&root).unwrap_or(&path)),
            });
        }
    }

    if !setting_keys.is_empty() {
        let settings = select_settings(&config_dir()?.join(SETTINGS_FILE), &setting_keys)?;
        files.push(CarriedFile {
            path: Path::new(".claude").join(SETTINGS_FILE),
            bytes: settings.to_string().into(),
            is_executable: false,
        });
    }
    Ok(files)
}

/// Yields the files at or under a path that are not private. These are often links into a repository of dotfiles, so
/// links are followed, and the name that a link leads to must not be private either.
fn shareable_files(part: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let is_shareable = |entry: &walkdir::DirEntry| {
        !is_private(entry.path())
            && entry.path().canonicalize().is_ok_and(|resolved| !is_private(&resolved))
    };
    let entries = WalkDir::new(part).follow_links(true).into_iter().filter_entry(is_shareable);
    entries.flatten().map(|entry| entry.path().to_owned()).filter(|path| path.is_file())
}

fn may_hold_a_credential(setting: &str) -> bool {
    // A name such as `includeCoAuthoredBy` has "auth" in it only by chance.
    let name = setting.to_lowercase().replace("author", "");
    CREDENTIAL_WORDS.iter().any(|word| name.contains(word))
}

/// Returns the object that holds only these keys of a settings file.
fn select_settings(file: &Path, keys: &[&str]) -> Result<Value> {
    if let Some(key) = keys.iter().find(|key| may_hold_a_credential(key)) {
        return Err(Error::usage(format!(
            "the setting {key} may hold a login, so it is never carried"
        ))
        .hint("pass what the sandbox needs with --secret NAME"));
    }
    let all = claude::read_settings(file).map_err(|problem| {
        Error::environment(format!("cannot read {}: {problem}", file.display()))
            .hint("correct that file")
    })?;
    Ok(all.into_iter().filter(|(key, _)| keys.contains(&key.as_str())).collect())
}
