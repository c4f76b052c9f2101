//! Defines a sandbox template. This is its stored and exported form, so fields are only ever added.

use std::collections::BTreeMap;
use std::path::Path;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use pcc_core::decode;
use pcc_core::network::Rule;
use pcc_core::process::bounded;
use pcc_repo::integration::secrets::is_variable_name;
use serde::{Deserialize, Serialize};

/// A recipe for the sandboxes of one kind of project.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Template {
    pub name: String,
    pub description: String,
    pub image: Option<String>,
    /// Shell lines whose result is cached.
    pub setup: Vec<String>,
    /// The only files that `setup` sees. Without any it sees all, and any change makes it run again.
    pub inputs: Vec<String>,
    /// Files that `setup` sees as empty ones.
    pub stubs: Vec<String>,
    /// Shell lines that run each time, with every file there.
    pub finish: Vec<String>,
    pub allow_hosts: Vec<String>,
    /// The template is suggested for a project that has one of these files, with the word `mentions` in it.
    pub detect: Vec<String>,
    pub mentions: Option<String>,
    pub env: BTreeMap<String, String>,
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
        globs(&self.inputs).and(globs(&self.stubs)).and(self.rules())?;
        if self.image.is_none()
            && self.setup.is_empty()
            && self.finish.is_empty()
            && self.env.is_empty()
            && self.allow_hosts.is_empty()
        {
            return Err("it has no image, commands, variables or hosts".to_owned());
        }
        match self.env.keys().find(|name| !is_variable_name(name)) {
            Some(name) => Err(format!("{name:?} cannot name a variable")),
            None => Ok(()),
        }
    }

    pub fn rules(&self) -> Result<Vec<Rule>, String> {
        Ok(self
            .allow_hosts
            .iter()
            .map(|list| Rule::parse_list(list))
            .collect::<Result<Vec<_>, _>>()?
            .concat())
    }

    /// Returns the template as TOML, without its empty fields.
    pub fn to_toml(&self) -> String {
        let mut table = toml::Table::try_from(self).unwrap_or_default();
        table.retain(|_, value| {
            value.as_array().is_none_or(|array| !array.is_empty())
                && value.as_table().is_none_or(|table| !table.is_empty())
                && value.as_str() != Some("")
        });
        toml::to_string_pretty(&table).unwrap_or_default()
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

    /// Returns the template's variables, with `$HOME`, `$PWD` and `$PATH` expanded.
    pub(crate) fn environment(&self, variables: &SandboxVariables) -> Vec<(String, String)> {
        self.env.iter().map(|(name, value)| (name.clone(), variables.expand(value))).collect()
    }
}

/// The values in a sandbox of the three variables that a template may refer to.
pub struct SandboxVariables<'a> {
    pub home: &'a str,
    pub pwd: &'a str,
    pub path: &'a str,
}

impl SandboxVariables<'_> {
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
            template.environment(&SandboxVariables { home: "/h", pwd: "/w", path: "/$PWD" }),
            [("A".to_owned(), "/h/bin:/wx:/$PWD $HOMER $OTHER $".to_owned())]
        );
    }
}
