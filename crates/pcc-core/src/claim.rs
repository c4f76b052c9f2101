//! Defines what a claim is on, and decides whether two claims overlap. A claim is a session's notice to the others that
//! it is working on a file, a folder, a glob or a symbol.

use std::fmt::{self, Display};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::SessionName;
use crate::glob::{self, Glob};

/// What separates a path from a symbol, and a symbol from one inside it, as in `src/a.rs::Type::method`.
pub const SYMBOL_SEPARATOR: &str = "::";

/// Whether `symbol` is `outer` itself, or lies inside it.
pub fn is_symbol_within(symbol: &str, outer: &str) -> bool {
    symbol
        .strip_prefix(outer)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with(SYMBOL_SEPARATOR))
}

/// How strongly a claim holds its target.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// Other sessions are only warned.
    Advisory,
    /// Other sessions' changes are blocked, unless `pcc.claims.enforce` is `warn`.
    Exclusive,
}

/// What the path of a [`Target`] names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TargetKind {
    File,
    Folder,
    Glob,
}

/// The files, or the symbol in them, that a claim is on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Target {
    /// The path or glob, relative to the root of any worktree. The root itself is `.`.
    pub path: String,
    pub symbol: Option<String>,
    pub form: TargetKind,
}

impl Target {
    pub fn file(path: &Path, symbol: Option<String>) -> Self {
        Self { path: crate::lossy_path(path), symbol, form: TargetKind::File }
    }

    /// Returns the deepest file or folder that holds the whole target. It is empty for the root.
    pub fn anchor(&self) -> String {
        match self.form {
            TargetKind::Glob => Glob::anchor(&self.path),
            _ if self.path == "." => String::new(),
            _ => self.path.clone(),
        }
    }

    /// Returns a glob that matches the target's files.
    fn to_glob(&self) -> Option<Glob> {
        let pattern = match self.form {
            TargetKind::File => glob::escape(&self.path),
            TargetKind::Folder if self.path == "." => "**".to_owned(),
            TargetKind::Folder => glob::escape(&self.path) + "/*/**",
            // As in `.gitignore`, everything in a folder includes what its folders hold.
            TargetKind::Glob if self.path.ends_with("/*") => self.path.clone() + "/**",
            TargetKind::Glob => self.path.clone(),
        };
        Glob::parse(&pattern).ok()
    }

    /// Whether `other` is this target, or a part of it.
    pub fn covers(&self, other: &Self) -> bool {
        let is_no_wider = match (&self.symbol, &other.symbol) {
            (Some(outer), Some(symbol)) => is_symbol_within(symbol, outer),
            (Some(_), None) => false,
            (None, _) if self.form == TargetKind::Glob => other.form == TargetKind::File,
            (None, _) => Path::new(&other.anchor()).starts_with(self.anchor()),
        };
        self == other || (is_no_wider && self.overlaps(other))
    }

    /// Whether a change could touch both targets.
    pub fn overlaps(&self, other: &Self) -> bool {
        if !self.shares_a_file_with(other) {
            return false;
        }
        match (&self.symbol, &other.symbol) {
            (Some(one), Some(other)) => {
                is_symbol_within(one, other) || is_symbol_within(other, one)
            }
            _ => true,
        }
    }

    fn shares_a_file_with(&self, other: &Self) -> bool {
        if self.form == TargetKind::Glob || other.form == TargetKind::Glob {
            let (Some(one), Some(other)) = (self.to_glob(), other.to_glob()) else { return false };
            return one.intersects(&other);
        }
        let one = self.anchor();
        let other = other.anchor();
        Path::new(&one).starts_with(&other) || Path::new(&other).starts_with(&one)
    }
}

impl Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match &self.symbol {
            Some(symbol) => write!(out, "{}{SYMBOL_SEPARATOR}{symbol}", self.path),
            None if self.form == TargetKind::Folder => write!(out, "{}/", self.path),
            None => write!(out, "{}", self.path),
        }
    }
}

/// A claim as `--json` shows it. It is also stored with a run that violated it, so fields are only ever added.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub id: i64,
    pub session: SessionName,
    #[serde(flatten)]
    pub target: Target,
    pub mode: Mode,
    pub reason: Option<String>,
    /// Whether an edit took the claim, rather than a command.
    pub automatic: bool,
    /// Whether the claim was taken while an agent was at work, and none is now. A stale claim blocks nobody.
    pub stale: bool,
    pub claimed_at: jiff::Timestamp,
    pub expires_at: jiff::Timestamp,
}

/// Another session's claim that overlaps what was asked for, or changed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClaimConflict {
    /// The target that was asked for, or changed.
    pub wanted: String,
    #[serde(flatten)]
    pub claim: Claim,
    /// Whether the claim forbids that, rather than only warning.
    pub blocks: bool,
    /// What the holder has changed there.
    pub changed: Option<String>,
}
