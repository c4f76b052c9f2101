//! Tells from a file's path which rules apply to it, by the table in `grammars/files.toml`.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use serde::Deserialize;

/// For the name of each file in `grammars/`, the patterns of the paths to which it applies.
type Patterns = BTreeMap<String, Vec<String>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    languages: Patterns,
    line_formats: Patterns,
    lock_files: BTreeMap<String, LockFile>,
    lock_tools: BTreeMap<String, LockTool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct LockFile {
    command: String,
    tool: Option<String>,
}

/// How a package manager is run to regenerate its lock file. `grammars/README.md` explains the fields.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LockTool {
    pub manifest: String,
    #[serde(default)]
    pub settings: Vec<String>,
    pub hosts: String,
    pub probe: String,
    pub script: String,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
}

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    toml::from_str(include_str!("../../grammars/files.toml")).expect("files.toml is valid")
});

/// Whether a path ends in names that fit a pattern, whatever their case. Each name of a pattern may have one `*`.
pub fn matches(pattern: &str, path: &Path) -> bool {
    let mut names = path.iter().rev();
    pattern.rsplit('/').all(|part| {
        let Some(name) = names.next().map(|name| name.as_encoded_bytes()) else { return false };
        let Some((start, end)) = part.split_once('*') else {
            return name.eq_ignore_ascii_case(part.as_bytes());
        };
        name.len() >= start.len() + end.len()
            && name[..start.len()].eq_ignore_ascii_case(start.as_bytes())
            && name[name.len() - end.len()..].eq_ignore_ascii_case(end.as_bytes())
    })
}

fn name_for_path(table: &'static Patterns, path: &Path) -> Option<&'static str> {
    let found =
        table.iter().find(|(_, patterns)| patterns.iter().any(|pattern| matches(pattern, path)));
    found.map(|(name, _)| name.as_str())
}

pub(super) fn language(path: &Path) -> Option<&'static str> {
    name_for_path(&TABLE.languages, path)
}

/// A name such as `Dockerfile.py` is that of a program, so a pattern with no ending gives way to a language.
pub(super) fn line_format(path: &Path) -> Option<&'static str> {
    let name = name_for_path(&TABLE.line_formats, path)?;
    let has_ending = |pattern: &String| !pattern.ends_with('*') && matches(pattern, path);
    let is_certain = TABLE.line_formats[name].iter().any(has_ending);
    if is_certain || language(path).is_none() { Some(name) } else { None }
}

/// Returns, for a lock file, the command that brings it up to date and changes as few versions as it can.
pub fn lock_command(path: &Path) -> Option<&'static str> {
    lock_file(path).map(|file| file.command.as_str())
}

/// Returns the tool of a lock file, and its name, if git-pcc can run it.
pub fn lock_tool(path: &Path) -> Option<(&'static str, &'static LockTool)> {
    let name = lock_file(path)?.tool.as_deref()?;
    Some((name, &TABLE.lock_tools[name]))
}

fn lock_file(path: &Path) -> Option<&'static LockFile> {
    TABLE.lock_files.iter().find(|(name, _)| path.ends_with(name)).map(|(_, file)| file)
}

/// Whether a file has a language or a line format.
pub fn has_rules(path: &Path) -> bool {
    language(path).is_some() || line_format(path).is_some()
}

/// Returns the patterns of all paths that have rules of any kind.
pub fn patterns() -> Vec<&'static str> {
    let listed = TABLE.languages.values().chain(TABLE.line_formats.values()).flatten();
    let mut all: Vec<_> = listed.chain(TABLE.lock_files.keys()).map(String::as_str).collect();
    all.sort_unstable();
    all.dedup();
    all
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::syntax::{Language, LineFormat};

    #[test]
    fn a_file_is_known_by_its_ending_its_name_or_its_folder() {
        for (path, wanted) in [
            ("src/A.PY", (Some("python"), None)),
            ("CMakeLists.txt", (Some("cmake"), None)),
            ("docs/changelog.md", (Some("markdown"), Some("changelog"))),
            ("changelog.py", (Some("python"), None)),
            ("requirements/dev.txt", (None, Some("requirements"))),
            ("dev.txt", (None, None)),
            ("Dockerfile.test", (None, Some("dockerfile"))),
            ("dockerfile.rs", (Some("rust"), None)),
            (".env.example", (None, Some("env"))),
        ] {
            assert_eq!((language(path.as_ref()), line_format(path.as_ref())), wanted, "{path}");
        }
    }

    #[test]
    fn every_name_in_the_table_has_a_file() {
        for name in TABLE.languages.keys() {
            assert!(Language::named(name).is_some(), "{name}");
        }
        for name in TABLE.line_formats.keys() {
            assert!(LineFormat::named(name).is_some(), "{name}");
        }
    }
}
