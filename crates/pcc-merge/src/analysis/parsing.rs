//! Parses a text by editing the tree of a similar one, which is much quicker than parsing it from scratch.

use std::path::Path;

use super::diff_line_changes;
use super::line_changes::LineChange;
use crate::model::{Allowed, Limit, Rules, is_too_large};
use crate::syntax::{Language, LineEdit, Tree};
use crate::text::is_binary;

/// Parses a text that is much like one which is parsed already. Fails only when the deadline passes.
pub fn reparse<'a>(earlier: &Tree<'a>, text: &'a [u8], rules: &Rules) -> Result<Tree<'a>, Limit> {
    let changes = diff_line_changes(earlier.text(), text, rules.deadline);
    reparse_with_changes(earlier, text, &changes, rules)
}

/// Does what [`reparse`] does, for a caller that already knows the changes from the earlier text.
pub fn reparse_with_changes<'a>(
    earlier: &Tree<'a>,
    text: &'a [u8],
    changes: &[LineChange],
    rules: &Rules,
) -> Result<Tree<'a>, Limit> {
    let to_edit = |change: &LineChange| LineEdit {
        old_bytes: change.old_bytes.clone(),
        old_rows: change.old_rows.clone(),
        new_len: change.new_bytes.len(),
        new_row_count: change.new_rows.len(),
    };
    let edits: Vec<_> = changes.iter().map(to_edit).collect();
    earlier.reparse(text, &edits, rules.deadline).ok_or(Limit::Time)
}

/// Parses an old and a new version of a file, and passes their trees to `examine`. Returns `None` for a file that
/// has no grammar, is binary, or is too large or too slow to parse.
pub fn with_trees<T>(
    path: &Path,
    [old, new]: [&[u8]; 2],
    examine: impl FnOnce(&Tree, &Tree) -> T,
) -> Option<T> {
    // Nothing is merged here, so only the rules' deadline is used.
    let rules = Rules::new(Allowed::Safe);
    let language = Language::of(path)?;
    if [old, new].iter().any(|text| is_too_large(text) || is_binary(text)) {
        return None;
    }
    let old = Tree::parse(language, old, rules.deadline)?;
    let new = reparse(&old, new, &rules).ok()?;
    Some(examine(&old, &new))
}
