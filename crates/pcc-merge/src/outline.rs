//! Which of a file's definitions a change touched.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::path::Path;

use pcc_core::claim::{SYMBOL_SEPARATOR, is_within};

use crate::structure::reparse;
use crate::syntax::{Language, Symbol, Tree};
use crate::{Allowed, Rules, is_binary, is_too_large, replace};

/// `None` for a file that has no grammar, or is too large or slow to parse.
pub(super) fn with_trees<T>(
    path: &Path,
    [old, new]: [&[u8]; 2],
    work: impl FnOnce(&Tree, &Tree) -> T,
) -> Option<T> {
    let rules = Rules::new(Allowed::Safe);
    let language = Language::of(path)
        .filter(|_| [old, new].iter().all(|text| !is_too_large(text) && !is_binary(text)))?;
    let old = Tree::parse(language, old, rules.deadline)?;
    Some(work(&old, &reparse(&old, new, &rules)?))
}

pub fn symbols(path: &Path, text: &[u8]) -> Option<Vec<String>> {
    with_trees(path, [text, text], |tree, _| tree.symbols().into_iter().map(|it| it.path).collect())
}

/// Where a definition stands in its file.
pub struct Definition {
    /// The comments and attributes above it.
    pub attributes: Range<usize>,
    /// The definition together with those.
    pub whole: Range<usize>,
}

/// The definitions that lie in no other, in the order of the text.
pub fn outermost_definitions(path: &Path, text: &[u8]) -> Option<Vec<Definition>> {
    with_trees(path, [text, text], |tree, _| {
        let mut symbols = tree.symbols();
        symbols.dedup_by(|inner, outer| inner.range.start < outer.range.end);
        let definition = |it: Symbol| Definition {
            attributes: it.range.start..it.node.range().start,
            whole: it.range,
        };
        symbols.into_iter().map(definition).collect()
    })
}

pub struct Comparison {
    /// The symbols whose text differs, with all that are around them.
    pub touched: BTreeSet<String>,
    /// Whether the old text did not parse, so that the parser may have lost sight of some.
    pub was_broken: bool,
}

pub fn touched(path: &Path, texts: [&[u8]; 2]) -> Option<BTreeSet<String>> {
    compare(path, texts).map(|it| it.touched)
}

fn plain(text: &[u8]) -> Vec<u8> {
    replace(text, b"\r\n", b"\n")
}

pub fn compare(path: &Path, texts: [&[u8]; 2]) -> Option<Comparison> {
    let texts = texts.map(plain);
    with_trees(path, [&texts[0], &texts[1]], |old, new| {
        let [before, after] = [old, new].map(|tree| {
            let mut all: HashMap<String, Vec<&[u8]>> = HashMap::new();
            tree.symbols()
                .into_iter()
                .for_each(|it| all.entry(it.path).or_default().push(&tree.text()[it.range]));
            all
        });
        // A bracket that is left open makes the parser lose sight of what follows it.
        let (seen, unseen) = if new.error_count() > old.error_count() {
            (&before, &texts[1])
        } else {
            (&after, &texts[0])
        };
        let is_only_hidden = |name: &String| {
            let is_there = |part: &&[u8]| memchr::memmem::find(unseen, part).is_some();
            new.error_count() != old.error_count()
                && seen.get(name).is_some_and(|parts| parts.iter().all(is_there))
        };
        let differs =
            |name: &&String| before.get(*name) != after.get(*name) && !is_only_hidden(name);
        Comparison {
            touched: before.keys().chain(after.keys()).filter(differs).cloned().collect(),
            was_broken: old.error_count() > 0,
        }
    })
}

/// For each of the texts, whether it has a symbol word for word as `known` does. Those need not parse.
pub fn holds<const N: usize>(
    path: &Path,
    known: &[u8],
    symbol: &str,
    texts: [&[u8]; N],
) -> Option<[bool; N]> {
    let known = plain(known);
    let range = with_trees(path, [&known; 2], |tree, _| {
        tree.symbols().into_iter().find(|it| it.path == symbol).map(|it| it.range)
    })??;
    Some(texts.map(|text| memchr::memmem::find(&plain(text), &known[range.clone()]).is_some()))
}

/// Those that have none of the others inside them.
pub fn innermost(symbols: &BTreeSet<String>) -> Vec<String> {
    let holds_another = |outer: &&String| {
        let inside = format!("{outer}{SYMBOL_SEPARATOR}");
        symbols.range(inside..).next().is_some_and(|next| is_within(next, outer))
    };
    symbols.iter().filter(|it| !holds_another(it)).cloned().collect()
}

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
            let found =
                touched("a.rs".as_ref(), [old.as_bytes(), old.replace(from, to).as_bytes()])
                    .unwrap();
            assert_eq!(Vec::from_iter(found).join(" "), wanted, "{to}");
        }
    }

    #[test]
    fn mending_a_bracket_touches_nothing_that_it_hid() {
        let [broken, whole] =
            ["fn f() { if a {}\nfn g() { 1 }\n", "fn f() { if a {} }\nfn g() { 1 }\n"]
                .map(str::as_bytes);
        assert!(!touched("a.rs".as_ref(), [broken, whole]).unwrap().contains("g"));
    }
}
