//! Defines a sandbox template. This is its stored and exported form, so fields are only ever added.

use std::collections::BTreeMap;
use std::path::Path;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use pcc_core::config::COMMITTED_FILE;
use pcc_core::network::{REGISTRIES, Rule};
use pcc_core::process::bounded;
use pcc_core::{decode, is_safe_relative_path, sandbox_options};
use pcc_repo::integration::secrets::is_variable_name;
use serde::{Deserialize, Serialize};

use super::as_typed::{one_or_many, texts_by_name};
use super::service::{self, Service};
use super::tools;

/// The name of the template that was detected from a project's files. No saved template can have it.
pub const DETECTED: &str = "(detected)";
/// The name of the same without what the project's dev container asks for.
pub const DETECTED_PLAIN: &str = "(detected without the dev container)";

/// A recipe for the sandboxes of one kind of project. The table `[environment]` of `.pcc.toml` is one too.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Template {
    pub name: String,
    pub description: String,
    pub image: Option<String>,
    /// How `git pcc init` builds the image.
    pub dockerfile: Option<Dockerfile>,
    /// The tools that are needed where no image is named, each with the start of its version.
    #[serde(deserialize_with = "texts_by_name")]
    pub tools: BTreeMap<String, String>,
    /// Shell lines whose result is cached.
    #[serde(deserialize_with = "one_or_many")]
    pub setup: Vec<String>,
    /// The only files that `setup` sees. Without any it sees all, and any change makes it run again.
    #[serde(deserialize_with = "one_or_many")]
    pub inputs: Vec<String>,
    /// Files that `setup` sees as empty ones.
    pub stubs: Vec<String>,
    /// Shell lines that run each time, with every file there.
    #[serde(deserialize_with = "one_or_many")]
    pub finish: Vec<String>,
    /// Shell lines that fill the `cache` folders.
    #[serde(deserialize_with = "one_or_many")]
    pub build: Vec<String>,
    /// Folders of the workspace, or below `$HOME/`, that are kept from one commit's `build` for later commits.
    #[serde(deserialize_with = "one_or_many")]
    pub cache: Vec<String>,
    #[serde(alias = "allowHost", alias = "allowHosts", deserialize_with = "one_or_many")]
    pub allow_hosts: Vec<String>,
    /// The hosts that are allowed only until the program starts.
    #[serde(alias = "setupHosts", deserialize_with = "one_or_many")]
    pub setup_hosts: Vec<String>,
    /// The template is suggested for a project that has one of these files, with the word `mentions` in it.
    pub detect: Vec<String>,
    pub mentions: Option<String>,
    #[serde(deserialize_with = "texts_by_name")]
    pub env: BTreeMap<String, String>,
    pub services: BTreeMap<String, Service>,
}

/// A project's own Dockerfile. The paths are from the top of the repository.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Dockerfile {
    pub path: String,
    pub context: String,
    pub target: Option<String>,
    #[serde(deserialize_with = "texts_by_name")]
    pub args: BTreeMap<String, String>,
}

pub fn globs(patterns: &[String]) -> Result<GlobSet, String> {
    let mut set = GlobSetBuilder::new();
    for pattern in patterns {
        set.add(
            GlobBuilder::new(pattern.trim_start_matches("./"))
                .literal_separator(true)
                .build()
                .map_err(|error| error.to_string())?,
        );
    }
    set.build().map_err(|error| error.to_string())
}

impl Template {
    /// Parses TOML, or the same fields as JSON.
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        let mut template: Self =
            match decode::text(bytes).filter(|text| text.trim_start().starts_with('{')) {
                Some(json) => serde_json::from_str(&json).map_err(|error| error.to_string())?,
                None => decode::toml(bytes)?,
            };
        for text in [&mut template.image, &mut template.mentions] {
            text.take_if(|text| text.is_empty());
        }
        template.check().map(|()| template)
    }

    /// Fails with the reason if the template is invalid or would do nothing.
    pub fn check(&self) -> Result<(), String> {
        if self.is_empty() {
            return Err("it has no image, commands, variables or hosts".to_owned());
        }
        globs(&self.inputs).map_err(|problem| format!("in inputs, {problem}"))?;
        globs(&self.stubs).map_err(|problem| format!("in stubs, {problem}"))?;
        self.rules().map_err(|problem| format!("in allow_hosts, {problem}"))?;
        self.setup_rules().map_err(|problem| format!("in setup_hosts, {problem}"))?;
        if let Some(name) = self.env.keys().find(|name| !is_variable_name(name)) {
            return Err(format!("{name:?} cannot name a variable"));
        }
        if self.image.is_some() && self.dockerfile.is_some() {
            return Err("it has both an image and a dockerfile".to_owned());
        }
        for folder in &self.cache {
            let relative = folder.strip_prefix("$HOME/").unwrap_or(folder).trim_end_matches('/');
            if !is_safe_relative_path(Path::new(relative)) {
                return Err(format!(
                    "the cache {folder:?} is neither in the workspace nor below $HOME/"
                ));
            }
        }
        for (name, version) in &self.tools {
            tools::check(name, version)?;
        }
        service::check_all(&self.services)
    }

    /// Whether it would do nothing to a sandbox.
    pub fn is_empty(&self) -> bool {
        let lists = [&self.setup, &self.finish, &self.build, &self.allow_hosts];
        lists.iter().all(|list| list.is_empty())
            && self.image.is_none()
            && self.dockerfile.is_none()
            && self.tools.is_empty()
            && self.env.is_empty()
            && self.services.is_empty()
    }

    /// Whether it is the project's own environment, as opposed to a template that has a name.
    pub fn is_the_projects(&self) -> bool {
        [COMMITTED_FILE, DETECTED, DETECTED_PLAIN].contains(&self.name.as_str())
    }

    /// Returns what messages call it.
    pub fn title(&self) -> &str {
        match self.name.as_str() {
            COMMITTED_FILE => "the project's environment",
            DETECTED | DETECTED_PLAIN => "the detected environment",
            name => name,
        }
    }

    pub fn rules(&self) -> Result<Vec<Rule>, String> {
        parse_rules(&self.allow_hosts)
    }

    /// Returns the hosts that only set-up may reach. For a project's environment, those include the registries.
    pub fn setup_rules(&self) -> Result<Vec<Rule>, String> {
        let registries =
            if self.is_the_projects() { Rule::parse_list(REGISTRIES)? } else { Vec::new() };
        Ok([registries, parse_rules(&self.setup_hosts)?].concat())
    }

    pub(crate) fn tools_for_provider(&self) -> Vec<sandbox_options::Tool> {
        let known = tools::all().iter();
        known.filter_map(|tool| Some(tool.for_provider(self.tools.get(&tool.name)?))).collect()
    }

    /// Returns the template as TOML, without its empty fields.
    pub fn to_toml(&self) -> String {
        toml::to_string_pretty(&without_empty_fields(
            toml::Table::try_from(self).unwrap_or_default(),
        ))
        .unwrap_or_default()
    }

    /// Returns the file of a checkout that makes the template fit it, if there is one.
    pub fn matching_file(&self, root: &Path) -> Option<&str> {
        let fits = |file: &&String| {
            let text = pcc_core::files::read_regular_file_up_to(
                root,
                Path::new(file),
                bounded::MAX_FILE_BYTES,
            )
            .map(|bytes| decode::lossy(&bytes).into_owned());
            text.is_some_and(|text| {
                self.mentions
                    .as_ref()
                    .is_none_or(|word| text.to_lowercase().contains(&word.to_lowercase()))
            })
        };
        self.detect.iter().find(fits).map(String::as_str)
    }
}

fn parse_rules(lists: &[String]) -> Result<Vec<Rule>, String> {
    Ok(lists.iter().map(|list| Rule::parse_list(list)).collect::<Result<Vec<_>, _>>()?.concat())
}

/// Leaves out each field that has its default. An empty text in one of the user's own tables is a value, and stays.
fn without_empty_fields(mut table: toml::Table) -> toml::Table {
    if let Some(toml::Value::Table(dockerfile)) = table.get_mut("dockerfile") {
        *dockerfile = without_empty_fields(std::mem::take(dockerfile));
    }
    if let Some(toml::Value::Table(services)) = table.get_mut("services") {
        for service in services.iter_mut().filter_map(|(_, service)| service.as_table_mut()) {
            *service = without_empty_fields(std::mem::take(service));
        }
    }
    table.retain(|_, value| {
        value.as_array().is_none_or(|array| !array.is_empty())
            && value.as_table().is_none_or(|table| !table.is_empty())
            && value.as_str() != Some("")
            && value.as_bool() != Some(false)
    });
    table
}

/// The values in a sandbox of the three variables that a template may refer to.
pub struct SandboxVariables<'a> {
    pub home: &'a str,
    pub pwd: &'a str,
    pub path: &'a str,
}

impl SandboxVariables<'_> {
    /// Returns the variables with `$HOME`, `$PWD` and `$PATH` expanded in their values.
    pub fn expand_all(&self, variables: &BTreeMap<String, String>) -> Vec<(String, String)> {
        variables.iter().map(|(name, value)| (name.clone(), self.expand(value))).collect()
    }

    /// Replaces `$NAME` and `${NAME}` for these variables, and leaves every other `$` as it is.
    fn expand(&self, text: &str) -> String {
        let mut parts = text.split('$');
        let mut expanded = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let (value, rest) = self.split_off_variable(part).unwrap_or(("$", part));
            expanded.push_str(value);
            expanded.push_str(rest);
        }
        expanded
    }

    /// If the text after a `$` begins with one of the variables, returns its value and the rest of the text.
    fn split_off_variable<'t>(&self, text: &'t str) -> Option<(&str, &'t str)> {
        for (name, value) in [("HOME", self.home), ("PWD", self.pwd), ("PATH", self.path)] {
            if let Some(rest) = text.strip_prefix(&format!("{{{name}}}")) {
                return Some((value, rest));
            }
            if let Some(rest) = text.strip_prefix(name)
                && !rest.starts_with(|next: char| next.is_alphanumeric() || next == '_')
            {
                return Some((value, rest));
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_three_variables_are_filled_in() {
        let template =
            Template::parse(b"env.A = '$HOME/bin:${PWD}x:$PATH $HOMER $OTHER $'").unwrap();
        assert_eq!(
            SandboxVariables { home: "/h", pwd: "/w", path: "/$PWD" }.expand_all(&template.env),
            [("A".to_owned(), "/h/bin:/wx:/$PWD $HOMER $OTHER $".to_owned())]
        );
    }
}
