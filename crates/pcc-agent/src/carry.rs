//! Picks the parts of the user's own Claude Code folder that may go into a sandbox. Never a login.

use std::fs;
use std::path::{Path, PathBuf};

use pcc_core::error::{Context, Error, Result};
use pcc_core::process::{bounded, is_executable};
use pcc_core::units;
use serde_json::Value;
use walkdir::WalkDir;

use crate::claude;

const PARTS: [&str; 6] = ["CLAUDE.md", "skills", "agents", "commands", "rules", "output-styles"];
const SETTINGS: &str = "settings.json";
const MAX_BYTES: u64 = 50 << 20;
/// A setting with one of these in its name holds a credential, or fetches one.
const OF_LOGINS: [&str; 8] =
    ["env", "key", "auth", "credential", "login", "header", "secret", "mcpservers"];

pub struct Carried {
    /// Under the home folder.
    pub path: PathBuf,
    pub bytes: Vec<u8>,
    pub is_executable: bool,
}

fn is_private(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    [".git", ".credentials.json", claude::STATE_FILE, ".netrc", ".npmrc", ".ssh"].contains(&&*name)
        || name.starts_with(".env")
}

/// Each list is comma-separated. A part that the user does not have is passed over.
pub fn gather(lists: &[String]) -> Result<Vec<Carried>> {
    let mut files = Vec::new();
    let mut keys = Vec::new();
    let mut size = 0;
    let root = || claude::config_dir().ok_or_else(Error::no_home);
    for item in
        lists.iter().flat_map(|list| list.split(',')).map(str::trim).filter(|it| !it.is_empty())
    {
        if let Some(key) = item.strip_prefix("settings.") {
            keys.push(key);
            continue;
        }
        let part = PARTS.iter().find(|part| part.eq_ignore_ascii_case(item)).ok_or_else(|| {
            Error::usage(format!("{item:?} cannot be carried into a sandbox"))
                .hint(format!("give {}, or settings.KEY", PARTS.join(", ")))
        })?;
        let root = root()?;
        // These are often links into a repository of dotfiles.
        let is_wanted = |path: &Path| {
            !is_private(path) && path.canonicalize().is_ok_and(|real| !is_private(&real))
        };
        let entries = WalkDir::new(root.join(part))
            .follow_links(true)
            .into_iter()
            .filter_entry(|it| is_wanted(it.path()));
        for path in entries.flatten().map(|it| it.path().to_owned()).filter(|path| path.is_file()) {
            size += fs::metadata(&path).on_path("read", &path)?.len();
            if size > MAX_BYTES {
                return Err(Error::usage(format!(
                    "what is to be carried is over {} at {}",
                    units::size(MAX_BYTES),
                    path.display()
                ))
                .hint("carry less"));
            }
            files.push(Carried {
                bytes: bounded::file(&path, MAX_BYTES).on_path("read", &path)?,
                is_executable: is_executable(&path),
                path: Path::new(".claude").join(path.strip_prefix(&root).unwrap_or(&path)),
            });
        }
    }
    if !keys.is_empty() {
        let bytes = settings(&root()?.join(SETTINGS), &keys)?.to_string().into();
        files.push(Carried {
            path: Path::new(".claude").join(SETTINGS),
            bytes,
            is_executable: false,
        });
    }
    Ok(files)
}

fn settings(file: &Path, keys: &[&str]) -> Result<Value> {
    if let Some(key) = keys.iter().find(|key| {
        OF_LOGINS.iter().any(|word| key.to_lowercase().replace("author", "").contains(word))
    }) {
        return Err(Error::usage(format!(
            "the setting {key} may hold a login, so it is never carried"
        ))
        .hint("pass what the sandbox needs with --secret NAME"));
    }
    let all = claude::settings(file).map_err(|problem| {
        Error::environment(format!("cannot read {}: {problem}", file.display()))
            .hint("correct that file")
    })?;
    Ok(all.into_iter().filter(|(key, _)| keys.contains(&key.as_str())).collect())
}
