//! What a sandbox template says. This is its stored and exported form, so fields are only ever added.

use std::collections::BTreeMap;
use std::path::Path;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use pcc_core::decode;
use pcc_core::network::Rule;
use pcc_core::process::bounded;
use pcc_repo::integration::secrets::is_variable_name;
use serde::{Deserialize, Serialize};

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
    /// It is suggested for a project that has one of these files, with this word in it.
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
    /// TOML, or the same fields as JSON.
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        let mut template: Self =
            match decode::text(bytes).filter(|text| text.trim_start().starts_with('{')) {
                Some(json) => serde_json::from_str(&json).map_err(|error| error.to_string())?,
                None => decode::toml(bytes)?,
            };
        for text in [&mut template.image, &mut template.mentions] {
            text.take_if(|it| it.is_empty());
        }
        template.check().map(|()| template)
    }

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
        self.env
            .keys()
            .find(|name| !is_variable_name(name))
            .map_or(Ok(()), |name| Err(format!("{name:?} cannot name a variable")))
    }

    pub fn rules(&self) -> Result<Vec<Rule>, String> {
        Ok(self
            .allow_hosts
            .iter()
            .map(|list| Rule::parse_list(list))
            .collect::<Result<Vec<_>, _>>()?
            .concat())
    }

    pub fn to_toml(&self) -> String {
        let mut table = toml::Table::try_from(self).unwrap_or_default();
        table.retain(|_, value| {
            value.as_array().is_none_or(|it| !it.is_empty())
                && value.as_table().is_none_or(|it| !it.is_empty())
                && value.as_str() != Some("")
        });
        toml::to_string_pretty(&table).unwrap_or_default()
    }

    /// The file of a checkout by which it fits.
    pub fn evidence(&self, root: &Path) -> Option<&str> {
        let fits = |file: &&String| {
            let text = pcc_core::files::read_up_to(root, Path::new(file), bounded::MAX_FILE)
                .map(|bytes| decode::lossy(&bytes).into_owned());
            text.is_some_and(|text| {
                self.mentions
                    .as_ref()
                    .is_none_or(|word| text.to_lowercase().contains(&word.to_lowercase()))
            })
        };
        self.detect.iter().find(fits).map(String::as_str)
    }

    /// With `$HOME`, `$PWD` and `$PATH` filled in.
    pub fn environment(&self, values: [&str; 3]) -> Vec<(String, String)> {
        let fill = |text: &String| {
            let mut parts = text.split('$');
            let first = parts.next().unwrap_or_default().to_owned();
            parts.fold(first, |done, part| {
                let known = ["HOME", "PWD", "PATH"].iter().zip(values).find_map(|(name, value)| {
                    let bare = part.strip_prefix(name).filter(|rest| {
                        !rest.starts_with(|it: char| it.is_alphanumeric() || it == '_')
                    });
                    Some(value.to_owned() + bare.or(part.strip_prefix(&format!("{{{name}}}")))?)
                });
                done + &known.unwrap_or_else(|| format!("${part}"))
            })
        };
        self.env.iter().map(|(name, value)| (name.clone(), fill(value))).collect()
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
            template.environment(["/h", "/w", "/$PWD"]),
            [("A".to_owned(), "/h/bin:/wx:/$PWD $HOMER $OTHER $".to_owned())]
        );
    }
}
