//! The reasons why the structural merge keeps git's conflicts, and their wording.

use pcc_core::units;
use serde::Serialize;

use super::rules::{MAX_BYTES, MAX_DEPTH, MAX_TIME, MAX_TOKENS};

/// How many characters of a name a fault keeps.
const MAX_NAME_CHARS: usize = 80;

/// Why git's own result stands.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Declined {
    /// The structural merge would leave as many lines in conflict as git did.
    NothingGained,
    Limit(Limit),
    Fault(Fault),
    /// The file is a lock file, which this command regenerates.
    ToRegenerate(&'static str),
    /// The user has turned the structural merge off for the file.
    TurnedOff,
}

/// What stopped a merge before it had a result.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    Size,
    Depth,
    Time,
    Panic,
}

/// Something that is wrong with a merged text.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "kind", content = "name", rename_all = "snake_case")]
pub enum Fault {
    /// The result has more syntax errors than either side.
    ParsesWorse,
    /// A word that a side added is missing.
    ChangeLost(String),
    /// A word that a side deleted is present.
    DeletedIsBack(String),
    /// A name or a line occurs twice, or a numbered line is out of sequence.
    Doubled(String),
    /// One side removed a definition or an import, and the other began to use it.
    Undefined(String),
    /// Each side removed some uses of an import, and the language rejects an import that has none.
    Unused(String),
    /// An entry of a changelog is under this release, where its side did not put it.
    SlidUnder(String),
}

impl From<Limit> for Declined {
    fn from(limit: Limit) -> Self {
        Self::Limit(limit)
    }
}

impl From<Fault> for Declined {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

impl Declined {
    /// Returns words that can follow "because", or `None` if there is nothing to explain.
    pub fn reason(&self) -> Option<String> {
        Some(match self {
            Self::NothingGained => return None,
            Self::Limit(Limit::Size) => {
                let size = units::format_size(MAX_BYTES as u64);
                format!("it is larger than {size}, or has more than {MAX_TOKENS} words and signs")
            }
            Self::Limit(Limit::Depth) => {
                format!("its changes are nested more than {MAX_DEPTH} deep")
            }
            Self::Limit(Limit::Time) => {
                format!("merging it took more than {}", units::format_duration(MAX_TIME))
            }
            Self::Limit(Limit::Panic) => "of a bug in git-pcc".to_owned(),
            Self::Fault(fault) => fault.reason(),
            Self::ToRegenerate(command) => {
                format!("it is a lock file to regenerate: take either side, then run `{command}`")
            }
            Self::TurnedOff => "the structural merge is turned off for it".to_owned(),
        })
    }
}

impl Fault {
    /// Makes a fault of the given variant about a name from the file, which is shortened if it is long.
    pub(crate) fn about(variant: fn(String) -> Self, name: &[u8]) -> Self {
        variant(String::from_utf8_lossy(name).chars().take(MAX_NAME_CHARS).collect())
    }

    /// Returns words that can follow "because".
    pub fn reason(&self) -> String {
        match self {
            Self::ParsesWorse => "the merged text would not parse".to_owned(),
            Self::ChangeLost(word) => format!("the merged text would lose a change to `{word}`"),
            Self::DeletedIsBack(word) => format!("the merged text would bring back `{word}`"),
            Self::Doubled(name) => {
                format!("the merged text would have `{name}` twice, or out of sequence")
            }
            Self::Undefined(name) => {
                format!("one side removed or changed `{name}`, and the other uses it as it was")
            }
            Self::Unused(name) => format!("the merged text would import `{name}` and not use it"),
            Self::SlidUnder(release) => {
                format!(
                    "the merged text would have a new entry under release {release}, which lacks that change"
                )
            }
        }
    }
}
