//! Describes each package manager, as the files in `ecosystems/` have it. To teach git-pcc another, add a file there.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use super::files::{Files, join};
use crate::templates::globs;

macro_rules! ecosystems {
    ($($name:literal),*) => { [$(include_str!(concat!("ecosystems/", $name, ".toml"))),*] };
}

/// Of those for one tool, the first that fits a folder is taken.
const TEXTS: [&str; 14] = ecosystems![
    "uv",
    "poetry",
    "pip",
    "pnpm",
    "bun",
    "yarn",
    "yarn-classic",
    "npm",
    "cargo",
    "go",
    "maven",
    "gradle",
    "bundler",
    "make"
];

/// One package manager. Paths are from the project's folder, where its lines run too.
#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
pub struct Ecosystem {
    /// The name in `tools.toml` of what it runs on. One without a tool only supplies a check where no other has one.
    pub tool: Option<String>,
    /// A folder is such a project if any of these holds.
    pub found_by: Vec<Condition>,
    /// Inside another project of the same tool, a folder is a project of its own only if it has a file that matches one of
    /// these patterns.
    pub own_project_files: Vec<String>,
    /// A project with this file includes all the folders inside it, whatever they have.
    pub workspace_file: Option<String>,
    /// Lines that install the package manager itself, once for the repository.
    pub install: Vec<String>,
    pub setup: Vec<String>,
    pub inputs: Vec<String>,
    pub stubs: Vec<String>,
    pub finish: Vec<String>,
    pub build: Vec<String>,
    pub cache: Vec<String>,
    /// The folders that go on PATH.
    pub path: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// Each `{name}` in a line stands for the first of these choices that fits, or for nothing.
    pub words: BTreeMap<String, Vec<Choice>>,
    /// The first that fits is the check.
    pub check: Vec<Choice>,
}

/// A text, and when it applies.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Choice {
    /// With `value_after` in the condition, `{value}` in it stands for what was found.
    text: String,
    /// The choice fits if this holds, or if there is no condition.
    when: Option<Condition>,
}

/// Something that is true of a project's files.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Condition {
    /// A pattern that some file must match.
    file: String,
    /// A dotted key that the file must have.
    key: Option<String>,
    /// What the key's value, or else the file, must contain.
    contains: Option<String>,
    /// What it must not contain.
    lacks: Option<String>,
    /// What it must start with. The version that follows is the condition's value.
    value_after: Option<String>,
    and: Option<Box<Condition>>,
}

pub fn all() -> &'static [Ecosystem] {
    static ALL: LazyLock<[Ecosystem; TEXTS.len()]> =
        LazyLock::new(|| TEXTS.map(|text| toml::from_str(text).expect("our files are valid")));
    &*ALL
}

/// The file for which a condition holds.
pub struct Match {
    pub path: String,
    value: String,
}

impl Condition {
    /// Returns the condition that some file matches a pattern.
    pub fn has_file(pattern: &str) -> Self {
        Self {
            file: pattern.to_owned(),
            key: None,
            contains: None,
            lacks: None,
            value_after: None,
            and: None,
        }
    }

    pub fn find(&self, files: &Files, folder: &str) -> Option<Match> {
        let found = if self.file.contains(['*', '{']) {
            let pattern = globs(std::slice::from_ref(&self.file)).expect("our patterns are valid");
            let mut matching = files.below(folder).filter(|path| pattern.is_match(path));
            matching.find_map(|path| self.test(files, join(folder, path)?))
        } else {
            self.test(files, join(folder, &self.file).filter(|path| files.has(path))?)
        };
        let found = found?;
        if let Some(other) = &self.and {
            other.find(files, folder)?;
        }
        Some(found)
    }

    fn test(&self, files: &Files, path: String) -> Option<Match> {
        let text = match &self.key {
            Some(key) => match files.value(&path, key)? {
                serde_json::Value::String(text) => text,
                other => other.to_string(),
            },
            None if self.contains.is_none() && self.lacks.is_none() => "".into(),
            // With this newline, one at the start of `contains` finds the first line too.
            None => format!("\n{}", files.text(&path)?),
        };
        let value = match &self.value_after {
            Some(start) => crate::templates::tools::version_in(text.strip_prefix(start.as_str())?)?,
            None => "",
        };
        let holds = self.contains.as_ref().is_none_or(|part| text.contains(part))
            && self.lacks.as_ref().is_none_or(|part| !text.contains(part));
        if holds { Some(Match { path, value: value.to_owned() }) } else { None }
    }
}

/// Returns the text of the first choice that fits a folder.
pub fn first_fitting(choices: &[Choice], files: &Files, folder: &str) -> Option<String> {
    choices.iter().find_map(|choice| match &choice.when {
        Some(condition) => {
            Some(choice.text.replace("{value}", &condition.find(files, folder)?.value))
        }
        None => Some(choice.text.clone()),
    })
}
