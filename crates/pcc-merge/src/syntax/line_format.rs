//! The formats that are read line by line and need no grammar, each from its file in `grammars/lines/`.

use std::path::Path;
use std::sync::OnceLock;

use regex::bytes::{Regex, RegexBuilder};
use serde::{Deserialize, Deserializer};

use super::file_kinds;
use crate::text::scan;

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
    /// The rules for records, which are tried in order at the start of each line.
    pub records: Vec<RecordRule>,
    /// This finds the names of other records that a record uses.
    #[serde(default)]
    pub reference: Option<Expression>,
    /// This finds the words which say that a section of a changelog has not been released.
    #[serde(default)]
    pub unreleased: Option<Expression>,
    /// Whether names that differ only in case, or in `-`, `_` and `.`, are the same.
    #[serde(default)]
    pub folds_names: bool,
    /// Whether a name may stand only once in the whole file, and not once in each block.
    #[serde(default)]
    pub has_file_wide_names: bool,
    /// Whether the file is written for people, so that no line of it affects another.
    #[serde(default)]
    pub is_prose: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RecordRule {
    pub role: Role,
    #[serde(deserialize_with = "anchored")]
    pub pattern: Regex,
    /// Whether the record must come before what the other side added.
    #[serde(default)]
    pub goes_first: bool,
    /// Whether the record must follow what the other side added, as an exception follows its rule.
    #[serde(default)]
    pub goes_last: bool,
    /// Whether the first of its kind in a file has a special meaning.
    #[serde(default)]
    pub first_is_special: bool,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// The record's position among its siblings means nothing.
    Item,
    /// The record's position has a meaning. A line that no rule matches is a step too.
    Step,
    Comment,
    /// The record holds what follows, up to the next heading of its level.
    Heading,
    /// The record holds what follows, up to its end.
    Block,
    /// The record closes a block.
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
    /// Returns a record's name in the form in which this format compares names.
    pub fn normalize_name(&self, name: &[u8]) -> Vec<u8> {
        if self.folds_names { scan::normalize_package_name(name) } else { name.to_vec() }
    }

    /// Returns the line format of a file.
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
