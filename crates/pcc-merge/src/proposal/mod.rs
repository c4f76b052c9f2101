//! Resolutions that are proposed for testing, and the variants whose failure shows that a check sees both sides.
//!
//! A *proposal* keeps both sides' changes whole. A *variant* is a proposal in which the hunks that the safe rules
//! leave have only one side's version. `variant` makes sure that such a split leaves no name undefined or unused,
//! which `name_use` finds out.

mod arguments;
mod name_use;
mod variant;

use std::path::Path;
use std::time::Instant;

use crate::model::{Allowed, BASE, Declined, MAX_TIME, OURS, Rules, THEIRS, is_too_large};
use crate::resolve::merge_taking_ours;
use crate::syntax::{Language, Tree};
use crate::text::{hash_of, is_binary};

pub use arguments::function_with_displaced_argument;
pub use variant::{SplitFile, Variant};

/// One of the two sides of a merge.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Side {
    Ours,
    Theirs,
}

impl Side {
    pub const BOTH: [Self; 2] = [Self::Ours, Self::Theirs];

    /// Returns the side's index in an array of the base, ours and theirs.
    pub fn index(self) -> usize {
        match self {
            Self::Ours => OURS,
            Self::Theirs => THEIRS,
        }
    }
}

/// Returns a resolution of every conflict of a file that keeps both sides whole. Where both sides added something at
/// one place and no rule decides the order, the additions of the side `first` come first.
pub fn propose(path: &Path, texts: [&[u8]; 3], first: Side) -> Result<Vec<u8>, Declined> {
    if texts.into_iter().any(is_binary) {
        return Err(Declined::NothingGained);
    }
    let merged = merge_taking_ours(path, in_order(texts, first), &Rules::new(Allowed::ForTesting))?;
    if merged.is_clean { Ok(merged.text) } else { Err(Declined::NothingGained) }
}

/// Returns the safe merge of a file, with one side's version of each hunk that is left in conflict.
pub fn with_hunks_of(path: &Path, texts: [&[u8]; 3], side: Side) -> Vec<u8> {
    let texts = in_order(texts, side);
    match merge_taking_ours(path, texts, &Rules::new(Allowed::Safe)) {
        Ok(merged) => merged.text,
        Err(_) => crate::line_merge_preferring_ours(texts).unwrap_or_else(|| texts[OURS].to_vec()),
    }
}

fn in_order(texts: [&[u8]; 3], first: Side) -> [&[u8]; 3] {
    match first {
        Side::Ours => texts,
        Side::Theirs => [texts[BASE], texts[THEIRS], texts[OURS]],
    }
}

/// Whether two versions of a file differ at most in white space, comments and docstrings.
pub fn has_same_code(path: &Path, texts: [&[u8]; 2]) -> bool {
    let [one, other] = texts.map(|text| {
        let tree = parse(path, text).filter(|tree| !tree.language().is_prose)?;
        let mut tokens = Vec::new();
        tree.root().visit(|node| {
            if node.is_atomic() && !node.is_prose() {
                tokens.push(node.text());
            }
            !node.is_atomic()
        });
        Some(hash_of(tokens))
    });
    texts[0] == texts[1] || one.is_some() && one == other
}

/// Returns `None` for a file that has no grammar, or is too large or too slow to parse.
fn parse<'a>(path: &Path, text: &'a [u8]) -> Option<Tree<'a>> {
    if is_too_large(text) || is_binary(text) {
        return None;
    }
    Tree::parse(Language::of(path)?, text, Instant::now() + MAX_TIME)
}
