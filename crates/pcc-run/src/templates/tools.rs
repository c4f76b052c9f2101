//! Knows the compilers and runtimes that a template can ask for. `tools.toml` describes each.

use std::sync::LazyLock;

use pcc_core::sandbox_options;
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tool {
    pub name: String,
    /// What mise and asdf call it.
    pub manager_names: Vec<String>,
    /// The files of a project that hold nothing but its version.
    pub version_files: Vec<String>,
    /// Other places that may have its version, in order of precedence.
    #[serde(default)]
    pub version_fields: Vec<VersionField>,
    /// A shell line that prints its version.
    pub version_command: String,
    program: String,
    installs: Vec<String>,
    /// The official image, with `{version}` for its tag.
    image: String,
    default_version: String,
    /// How many numbers of a version are kept, since the rest rarely matters and is rarely installed.
    pub version_parts: usize,
}

/// A place in a project's file: a key of JSON or TOML, or else the rest of a line that starts in some way.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct VersionField {
    pub file: String,
    pub key: Option<String>,
    pub line: Option<String>,
}

/// Returns all tools. Where several are needed, the image of the first is the one that gets the others.
pub fn all() -> &'static [Tool] {
    #[derive(Deserialize)]
    struct File {
        tool: Vec<Tool>,
    }
    static FILE: LazyLock<File> =
        LazyLock::new(|| toml::from_str(include_str!("tools.toml")).expect("our file is valid"));
    &FILE.tool
}

pub fn named(name: &str) -> Option<&'static Tool> {
    all().iter().find(|tool| tool.name == name)
}

/// Fails with the reason unless this is a known tool, with a number or "any" for its version.
pub fn check(name: &str, version: &str) -> Result<(), String> {
    if named(name).is_none() {
        let known: Vec<_> = all().iter().map(|tool| tool.name.as_str()).collect();
        return Err(format!("{name:?} is not one of the tools {}", known.join(", ")));
    }
    if version != ANY_VERSION && !is_number(version) {
        return Err(format!("the version of {name} must be a number such as \"3.12\", or \"any\""));
    }
    Ok(())
}

pub const ANY_VERSION: &str = "any";

pub fn is_number(version: &str) -> bool {
    version_in(version) == Some(version)
}

/// Finds the first version in a text, as in `go version go1.22.1 linux/amd64`.
pub fn version_in(text: &str) -> Option<&str> {
    let rest = &text[text.find(|letter: char| letter.is_ascii_digit())?..];
    let end = rest.find(|letter: char| !letter.is_ascii_digit() && letter != '.');
    Some(rest[..end.unwrap_or(rest.len())].trim_end_matches('.'))
}

/// Whether a version begins with the numbers of the wanted one.
pub fn is_version_of(found: &str, wanted: &str) -> bool {
    format!("{found}.").starts_with(&format!("{wanted}."))
}

impl Tool {
    pub fn for_provider(&self, version: &str) -> sandbox_options::Tool {
        let number = Some(version).filter(|version| is_number(version));
        let mut installs = self.installs.clone();
        for name in &self.manager_names {
            installs.extend(
                [".local/share/mise", ".asdf"].map(|root| format!("{root}/installs/{name}/*/bin")),
            );
        }
        sandbox_options::Tool {
            program: self.program.clone(),
            version: number.unwrap_or_default().to_owned(),
            installs,
            image: self.image.replace("{version}", number.unwrap_or(&self.default_version)),
        }
    }
}
