//! What a claim is on, and whether two claims are on the same thing.

use std::fmt::{self, Display};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::SessionName;
use crate::glob::{self, Glob};

pub const SYMBOL_SEPARATOR: &str = "::";

/// Whether one symbol is the other, or lies inside it.
pub fn is_within(symbol: &str, outer: &str) -> bool {
    symbol
        .strip_prefix(outer)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with(SYMBOL_SEPARATOR))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    Advisory,
    Exclusive,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Form {
    File,
    Folder,
    Glob,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Target {
    /// From the root of any worktree, which is itself `.`.
    pub path: String,
    pub symbol: Option<String>,
    pub form: Form,
}

impl Target {
    pub fn file(path: &Path, symbol: Option<String>) -> Self {
        Self { path: crate::lossy_path(path), symbol, form: Form::File }
    }

    /// The file or folder that holds all of it; empty for the root.
    pub fn anchor(&self) -> String {
        match self.form {
            Form::Glob => Glob::anchor(&self.path),
            _ if self.path == "." => String::new(),
            _ => self.path.clone(),
        }
    }

    fn glob(&self) -> Option<Glob> {
        let pattern = match self.form {
            Form::File => glob::escape(&self.path),
            Form::Folder if self.path == "." => "**".to_owned(),
            Form::Folder => glob::escape(&self.path) + "/*/**",
            // As in `.gitignore`, everything in a folder includes what its folders hold.
            Form::Glob if self.path.ends_with("/*") => self.path.clone() + "/**",
            Form::Glob => self.path.clone(),
        };
        Glob::parse(&pattern).ok()
    }

    /// Whether the other is this, or a part of it.
    pub fn covers(&self, other: &Self) -> bool {
        let is_no_wider = match (&self.symbol, &other.symbol) {
            (Some(outer), symbol) => symbol.as_ref().is_some_and(|symbol| is_within(symbol, outer)),
            (None, _) if self.form == Form::Glob => other.form == Form::File,
            (None, _) => Path::new(&other.anchor()).starts_with(self.anchor()),
        };
        self == other || is_no_wider && self.overlaps(other)
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        let share_a_file = if self.form == Form::Glob || other.form == Form::Glob {
            self.glob().zip(other.glob()).is_some_and(|(one, other)| one.meets(&other))
        } else {
            let one = self.anchor();
            let other = other.anchor();
            Path::new(&one).starts_with(&other) || Path::new(&other).starts_with(&one)
        };
        let symbols = self.symbol.as_ref().zip(other.symbol.as_ref());
        share_a_file
            && symbols.is_none_or(|(one, other)| is_within(one, other) || is_within(other, one))
    }
}

impl Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match &self.symbol {
            Some(symbol) => write!(out, "{}{SYMBOL_SEPARATOR}{symbol}", self.path),
            None => {
                write!(out, "{}{}", self.path, if self.form == Form::Folder { "/" } else { "" })
            }
        }
    }
}

/// Stored with a run that broke it, so fields are only ever added.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub id: i64,
    pub session: SessionName,
    #[serde(flatten)]
    pub target: Target,
    pub mode: Mode,
    pub reason: Option<String>,
    /// Whether an edit took it.
    pub automatic: bool,
    /// Whether it was taken with an agent at work, and none is now. It then blocks nobody.
    pub stale: bool,
    pub claimed_at: jiff::Timestamp,
    pub expires_at: jiff::Timestamp,
}

/// Another session's claim on what was asked for, or changed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Clash {
    pub wanted: String,
    #[serde(flatten)]
    pub claim: Claim,
    pub blocks: bool,
    /// What the holder has changed there.
    pub changed: Option<String>,
}
