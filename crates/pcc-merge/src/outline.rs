//! Lists the definitions of a file, and finds those that a change touched. A definition is called a *symbol*, and is
//! named by its path, such as `Store::open`.
//!
//! Each function that takes a path returns `None` for a file that has no grammar, or is too large or slow to parse.

use std::cmp::Ordering;
use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::path::Path;

use pcc_core::claim::{SYMBOL_SEPARATOR, is_symbol_within};

use crate::analysis::with_trees;
use crate::syntax::{Symbol, Tree};
use crate::text::{contains_bytes, to_lf};

/// Returns the paths of a file's symbols, in the order of the text.
pub fn symbols(path: &Path, text: &[u8]) -> Option<Vec<String>> {
    with_trees(path, [text, text], |tree, _| {
        tree.symbols().into_iter().map(|symbol| symbol.path).collect()
    })
}

/// Where a definition is in its file.
pub struct Definition {
    /// The comments and attributes above the definition.
    pub attributes: Range<usize>,
    /// The definition together with those.
    pub whole: Range<usize>,
}

/// Returns the definitions that lie in no other, in the order of the text.
pub fn outermost_definitions(path: &Path, text: &[u8]) -> Option<Vec<Definition>> {
    with_trees(path, [text, text], |tree, _| {
        let mut symbols = tree.symbols();
        symbols.dedup_by(|inner, outer| inner.range.start < outer.range.end);
        let to_definition = |symbol: Symbol| Definition {
            attributes: symbol.range.start..symbol.node.range().start,
            whole: symbol.range,
        };
        symbols.into_iter().map(to_definition).collect()
    })
}

/// How the symbols of two versions of a file differ.
pub struct Comparison {
    /// The symbols whose text differs, with all that are around them.
    pub touched: BTreeSet<String>,
    /// Whether the old text had a syntax error, so that the parser may have missed some symbols.
    pub was_broken: bool,
}

/// Returns the symbols whose text differs between an old version and a new one.
pub fn touched_symbols(path: &Path, texts: [&[u8]; 2]) -> Option<BTreeSet<String>> {
    compare(path, texts).map(|comparison| comparison.touched)
}

/// Compares the symbols of an old version and a new one. Line endings do not count.
pub fn compare(path: &Path, texts: [&[u8]; 2]) -> Option<Comparison> {
    let [old_text, new_text] = texts.map(to_lf);
    with_trees(path, [&old_text, &new_text], |old_tree, new_tree| {
        let old = texts_by_symbol(old_tree);
        let new = texts_by_symbol(new_tree);
        let old_errors = old_tree.error_count();
        let new_errors = new_tree.error_count();

        // A bracket that is left open hides what follows it from the parser, although the text is still there.
        let is_only_hidden = |symbol: &String| {
            let (intact, broken_text) = match new_errors.cmp(&old_errors) {
                Ordering::Greater => (&old, &new_text),
                Ordering::Less => (&new, &old_text),
                Ordering::Equal => return false,
            };
            intact
                .get(symbol)
                .is_some_and(|texts| texts.iter().all(|text| contains_bytes(broken_text, text)))
        };
        let differs =
            |symbol: &&String| old.get(*symbol) != new.get(*symbol) && !is_only_hidden(symbol);
        Comparison {
            touched: old.keys().chain(new.keys()).filter(differs).cloned().collect(),
            was_broken: old_errors > 0,
        }
    })
}

fn texts_by_symbol<'a>(tree: &Tree<'a>) -> HashMap<String, Vec<&'a [u8]>> {
    let mut texts: HashMap<String, Vec<&[u8]>> = HashMap::new();
    for symbol in tree.symbols() {
        texts.entry(symbol.path).or_default().push(&tree.text()[symbol.range]);
    }
    texts
}

/// Returns, for each of the texts, whether it has a symbol word for word as `known` does. The texts need not parse.
pub fn has_symbol_verbatim<const N: usize>(
    path: &Path,
    known: &[u8],
    symbol: &str,
    texts: [&[u8]; N],
) -> Option<[bool; N]> {
    let known = to_lf(known);
    let range = with_trees(path, [&known; 2], |tree, _| {
        tree.symbols().into_iter().find(|found| found.path == symbol).map(|found| found.range)
    })??;
    Some(texts.map(|text| contains_bytes(&to_lf(text), &known[range.clone()])))
}

/// Returns the symbols that have none of the others inside them.
pub fn innermost(symbols: &BTreeSet<String>) -> Vec<String> {
    let holds_another = |outer: &String| {
        let inner_prefix = format!("{outer}{SYMBOL_SEPARATOR}");
        symbols.range(inner_prefix..).next().is_some_and(|next| is_symbol_within(next, outer))
    };
    symbols.iter().filter(|symbol| !holds_another(symbol)).cloned().collect()
}

/// Returns the `open` of `Store::open`.
pub fn last_name(symbol: &str) -> &str {
    symbol.rsplit(SYMBOL_SEPARATOR).next().unwrap_or(symbol)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_symbol_is_touched_by_its_own_text_and_not_by_moving() {
        let old = "impl A {\n    fn f() {}\n\n    /// Doc.\n    fn g() {}\n}\n";
        for (from, to, wanted) in [
            ("impl A", "\n\nuse x;\nimpl A", ""),
            ("f() {}", "f() { 1 }", "A A::f"),
            ("Doc", "Text", "A A::g"),
            ("fn g", "fn h", "A A::g A::h"),
            ("f() {}", "f() { {", "A A::f"),
            ("\n", "\r\n", ""),
        ] {
            let found = touched_symbols(
                "a.rs".as_ref(),
                [old.as_bytes(), old.replace(from, to).as_bytes()],
            )
            .unwrap();
            assert_eq!(found.into_iter().collect::<Vec<_>>().join(" "), wanted, "{to}");
        }
    }

    #[test]
    fn fixing_a_bracket_touches_nothing_that_it_hid() {
        let [broken, whole] =
            ["fn f() { if a {}\nfn g() { 1 }\n", "fn f() { if a {} }\nfn g() { 1 }\n"]
                .map(str::as_bytes);
        assert!(!touched_symbols("a.rs".as_ref(), [broken, whole]).unwrap().contains("g"));
    }
}
