//! Finds out whether a proposal has put the other side's new parameter where one side's calls pass their own. No check
//! shows that unless a test makes such a call.

use std::path::Path;

use super::parse;
use crate::syntax::{ScopeKind, Tree};
use crate::verify::has_displaced_argument;

/// A function's name, the name by which it is called, and its text.
struct Function<'a> {
    name: &'a [u8],
    called_as: &'a [u8],
    text: &'a [u8],
}

/// Returns the name of a function that a side calls in a way that the proposal breaks. `texts` are the side's version
/// of a resolved file and the proposal's, and each of `callers` is such a pair for a file that may call into it.
pub fn function_with_displaced_argument(
    path: &Path,
    texts: [&[u8]; 2],
    callers: &[[&[u8]; 2]],
) -> Option<String> {
    let [before, after] = [parse(path, texts[0])?, parse(path, texts[1])?];
    let proposed = functions(&after);
    for function in functions(&before) {
        let Function { name, called_as, text } = function;
        let mut same = proposed.iter().filter(|new| new.name == name && new.called_as == called_as);
        // Of several functions with one name, it is not known which became which.
        let (Some(new), None) = (same.next(), same.next()) else { continue };
        let is_broken = |caller: &[&[u8]; 2]| {
            has_displaced_argument(name, called_as, [text, new.text], *caller)
        };
        if text != new.text && callers.iter().any(is_broken) {
            return Some(String::from_utf8_lossy(called_as).into_owned());
        }
    }
    None
}

fn functions<'a>(tree: &'a Tree) -> Vec<Function<'a>> {
    let mut functions = Vec::new();
    tree.root().visit(|node| {
        if node.scope_kind() == Some(ScopeKind::Function)
            && let Some(name) = node.child("name").map(|name| name.text())
        {
            let is_constructor = matches!(name, b"__init__" | b"constructor");
            let class = node.ancestors().find_map(|outer| outer.child("name"));
            let called_as = match class {
                Some(class) if is_constructor => class.text(),
                _ => name,
            };
            functions.push(Function { name, called_as, text: node.text() });
        }
        true
    });
    functions
}
