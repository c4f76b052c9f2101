//! The formats that are read line by line and need no grammar, each from its file in `grammars/lines/`.

use std::path::Path;
use std::sync::OnceLock;

use regex::bytes::{Regex, RegexBuilder};
use serde::{Deserialize, Deserializer};

use super::file_kinds;

macro_rules! formats {
    ($($name:literal,)*) => {
        const FORMATS: &[(&str, &str)] =
            &[$(($name, include_str!(concat!("../../grammars/lines/", $name, ".toml"))),)*];
    };
}

formats! {
    "attributes",
    "changelog",
    "dockerfile",
    "env",
    "go-mod",
    "go-sum",
    "gradle",
    "ignore",
    "json-lines",
    "makefile",
    "prisma",
    "properties",
    "requirements",
    "sql",
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LineFormat {
    /// They are tried in order at the start of each line.
    pub records: Vec<RecordRule>,
    /// Finds the names of other records that a record uses.
    #[serde(default)]
    pub reference: Option<Expression>,
    /// Finds the words which say that a section of a changelog has not been released.
    #[serde(default)]
    pub unreleased: Option<Expression>,
    /// Whether names that differ only in case, or in `-`, `_` and `.`, are the same.
    #[serde(default)]
    pub folds_names: bool,
    /// Whether a name may stand only once in the whole file, and not once in each block.
    #[serde(default)]
    pub has_file_wide_names: bool,
    /// Whether it is written for people, so that no line of it affects another.
    #[serde(default)]
    pub is_prose: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RecordRule {
    pub role: Role,
    #[serde(deserialize_with = "anchored")]
    pub pattern: Regex,
    /// Whether it must come before what the other side added.
    #[serde(default)]
    pub goes_first: bool,
    /// Whether it must follow what the other side added, as an exception follows its rule.
    #[serde(default)]
    pub goes_last: bool,
    /// Whether the first of its kind in a file has a special meaning.
    #[serde(default)]
    pub first_is_special: bool,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// Its place among its siblings means nothing.
    Item,
    /// Its place has a meaning. A line that no rule matches is a step too.
    Step,
    Comment,
    /// It holds what follows, up to the next heading of its level.
    Heading,
    /// It holds what follows, up to its end.
    Block,
    End,
}

/// A regular expression that is searched for anywhere in a text.
#[derive(Deserialize)]
pub struct Expression(#[serde(deserialize_with = "unanchored")] pub Regex);

fn compile<E: serde::de::Error>(pattern: &str) -> Result<Regex, E> {
    RegexBuilder::new(pattern).unicode(false).multi_line(true).build().map_err(E::custom)
}

fn anchored<'de, D: Deserializer<'de>>(input: D) -> Result<Regex, D::Error> {
    compile(&format!(r"\A(?:{})", String::deserialize(input)?))
}

fn unanchored<'de, D: Deserializer<'de>>(input: D) -> Result<Regex, D::Error> {
    compile(&String::deserialize(input)?)
}

impl LineFormat {
    pub fn of(path: &Path) -> Option<&'static Self> {
        Self::named(file_kinds::line_format(path)?)
    }

    pub(super) fn named(name: &str) -> Option<&'static Self> {
        static LOADED: [OnceLock<LineFormat>; FORMATS.len()] =
            [const { OnceLock::new() }; FORMATS.len()];
        let index = FORMATS.iter().position(|(known, _)| *known == name)?;
        Some(LOADED[index].get_or_init(|| {
            toml::from_str(FORMATS[index].1).expect("the files in grammars/lines/ are valid")
        }))
    }
}
