//! What a change did to a file's definitions, and which functions a file calls.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;
use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::diff::{Bag, is_word_byte, tokens};
use super::{Allowed, MAX_BYTES, MAX_TIME, Rules, is_binary, reparse, replace};
use crate::model::claim::{SYMBOL_SEPARATOR, is_within};
use crate::syntax::{Language, Node, Symbol, Tree};

/// How alike two functions' words must be for one to be the other, renamed.
const RENAME_LIKENESS: f64 = 0.6;

/// `None` for a file that has no grammar, or is too large or slow to parse.
fn with_trees<T>(
    path: &Path,
    [old, new]: [&[u8]; 2],
    work: impl FnOnce(&Tree, &Tree) -> T,
) -> Option<T> {
    let rules = Rules { allowed: Allowed::Usual, deadline: Instant::now() + MAX_TIME };
    let language = Language::of(path)
        .filter(|_| [old, new].iter().all(|text| text.len() <= MAX_BYTES && !is_binary(text)))?;
    let old = Tree::parse(&language, old, rules.deadline)?;
    Some(work(&old, &reparse(&old, new, &rules)?))
}

pub fn symbols(path: &Path, text: &[u8]) -> Option<Vec<String>> {
    with_trees(path, [text, text], |tree, _| tree.symbols().into_iter().map(|it| it.path).collect())
}

/// The symbols whose text differs, with all that are around them.
pub fn touched(path: &Path, texts: [&[u8]; 2]) -> Option<BTreeSet<String>> {
    let texts = texts.map(|text| replace(text, b"\r\n", b"\n"));
    with_trees(path, [&texts[0], &texts[1]], |old, new| {
        let [before, after] = [old, new].map(|tree| {
            let mut all: HashMap<String, Vec<&[u8]>> = HashMap::new();
            tree.symbols()
                .into_iter()
                .for_each(|it| all.entry(it.path).or_default().push(&tree.text()[it.range]));
            all
        });
        // A bracket that is left open makes the parser lose sight of what follows it.
        let is_broken = new.error_count() > old.error_count();
        let is_only_hidden = |name: &String| {
            is_broken
                && before.get(name).is_some_and(|parts| {
                    parts.iter().all(|part| memchr::memmem::find(&texts[1], part).is_some())
                })
        };
        let differs =
            |name: &&String| before.get(*name) != after.get(*name) && !is_only_hidden(name);
        before.keys().chain(after.keys()).filter(differs).cloned().collect()
    })
}

/// Those that have none of the others inside them.
pub fn innermost(symbols: &BTreeSet<String>) -> Vec<String> {
    let holds_another = |outer: &&String| {
        let inside = format!("{outer}{SYMBOL_SEPARATOR}");
        symbols.range(inside..).next().is_some_and(|next| is_within(next, outer))
    };
    symbols.iter().filter(|it| !holds_another(it)).cloned().collect()
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Fate {
    Removed,
    Renamed(String),
    /// Its new parameters.
    Resigned(String),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Delta {
    /// Functions that an old call no longer fits.
    pub lost: Vec<(String, Fate)>,
    /// New definitions, each with whether it is a function or a type.
    pub added: Vec<(String, bool)>,
    /// The names that it calls in more places than before.
    pub calls: BTreeSet<String>,
    /// Those of them that it defines itself.
    pub defines: BTreeSet<String>,
    /// With any such call, its words that could name a type.
    pub mentions: BTreeSet<String>,
}

pub fn last_name(symbol: &str) -> &str {
    symbol.rsplit(SYMBOL_SEPARATOR).next().unwrap_or(symbol)
}

pub fn delta(path: &Path, texts: [&[u8]; 2]) -> Option<Delta> {
    with_trees(path, texts, |old, new| {
        let [before, after] = [old, new].map(|tree| {
            let mut all: BTreeMap<String, Vec<Symbol>> = BTreeMap::new();
            tree.symbols()
                .into_iter()
                .for_each(|it| all.entry(it.path.clone()).or_default().push(it));
            all
        });
        let signatures =
            |all: &[Symbol]| Vec::from_iter(all.iter().filter_map(|it| parameters(it.node)));
        let fresh: Vec<&Symbol> = after
            .iter()
            .filter(|(name, _)| !before.contains_key(*name))
            .map(|(_, all)| &all[0])
            .collect();
        let fate = |(name, was): (&String, &Vec<Symbol>)| {
            let (old, now) = (signatures(was), after.get(name).map(|it| signatures(it)));
            let fate = match now {
                _ if old.is_empty() => return None,
                Some(now) if old.iter().all(|it| now.iter().any(|new| is_same_list(it, new))) => {
                    return None;
                }
                Some(now) => Fate::Resigned(now.into_iter().next_back().unwrap_or_default()),
                None => {
                    let bag = Bag::of(was[0].node.text());
                    let alike = fresh
                        .iter()
                        .take(200)
                        .filter(|it| it.node.kind() == was[0].node.kind())
                        .map(|it| (Bag::of(it.node.text()).likeness(&bag), it));
                    let best = alike
                        .filter(|(likeness, _)| *likeness > RENAME_LIKENESS)
                        .max_by(|one, other| one.0.total_cmp(&other.0));
                    best.map_or(Fate::Removed, |(_, it)| Fate::Renamed(it.path.clone()))
                }
            };
            Some((name.clone(), fate))
        };
        let [old_calls, new_calls] = [(old, &before), (new, &after)].map(|(tree, symbols)| {
            let mut counts = calls(tree);
            for (name, all) in symbols {
                counts
                    .entry(last_name(name).as_bytes())
                    .and_modify(|count| *count = count.saturating_sub(signatures(all).len()));
            }
            counts
        });
        let is_new = |(name, count): (&&[u8], &usize)| {
            (*count > old_calls.get(name).copied().unwrap_or(0))
                .then(|| String::from_utf8_lossy(name).into_owned())
        };
        let is_major = |node: Node| {
            parameters(node).is_some()
                || ["class", "struct", "enum", "interface", "trait", "type"]
                    .iter()
                    .any(|word| node.kind().contains(word))
        };
        let calls: BTreeSet<String> = new_calls.iter().filter_map(is_new).collect();
        let capitalised =
            tokens(new.text()).filter(|word| word[0].is_ascii_uppercase() && !calls.is_empty());
        Delta {
            mentions: capitalised.map(|word| String::from_utf8_lossy(word).into_owned()).collect(),
            lost: before.iter().filter_map(fate).collect(),
            added: (fresh
                .iter()
                .filter(|it| !it.node.is_named_call() && it.node.kind() != "impl_item"))
            .map(|it| (it.path.clone(), is_major(it.node)))
            .collect(),
            defines: after
                .keys()
                .map(|name| last_name(name).to_owned())
                .filter(|name| calls.contains(name))
                .collect(),
            calls,
        }
    })
}

fn is_same_list(one: &str, other: &str) -> bool {
    let bare = |text: &str| text.replace(char::is_whitespace, "").replace(",)", ")");
    bare(one) == bare(other)
}

/// `None` unless the definition is a function.
fn parameters(definition: Node) -> Option<String> {
    let mut level = vec![definition];
    // As deep as `export const f = (…) => …` has them.
    for _ in 0..4 {
        let is_a_way_in = |node: &Node| {
            node.is_named()
                && node.field != Some("body")
                && !["body", "block", "call", "decorator", "argument", "object"]
                    .iter()
                    .any(|word| node.kind().ends_with(word) || node.kind().starts_with(word))
        };
        level = level
            .iter()
            .flat_map(Node::children)
            .filter(|node| is_a_way_in(node) && node.field != Some("receiver"))
            .collect();
        let lists = level.iter().filter(|node| {
            node.kind().contains("parameter")
                && !node.kind().contains("type_parameter")
                && node.field != Some("result")
        });
        let text =
            Vec::from_iter(lists.map(|node| String::from_utf8_lossy(node.text()))).join(", ");
        if !text.is_empty() {
            return Some(Vec::from_iter(text.split_whitespace()).join(" "));
        }
    }
    ["function", "method"]
        .iter()
        .any(|word| definition.kind().contains(word))
        .then(|| "()".to_owned())
}

/// How often each name stands before an opening bracket, outside comments and strings. Inside a macro, that
/// is all that tells a call.
fn calls<'a>(tree: &'a Tree) -> HashMap<&'a [u8], usize> {
    let (mut pending, mut counts, mut last) = (vec![tree.root()], HashMap::new(), None::<Node>);
    while let Some(node) = pending.pop() {
        if !node.is_atomic() {
            pending.extend(node.children().into_iter().rev());
            continue;
        }
        let name = last.replace(node).filter(|last| {
            node.text() == b"("
                && last.is_named()
                && last.text().iter().all(|byte| is_word_byte(*byte))
        });
        name.into_iter().for_each(|name| *counts.entry(name.text()).or_default() += 1);
    }
    counts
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
    fn lost_functions_and_new_calls_are_found_in_each_kind_of_syntax() {
        for (file, old) in [
            ("a.py", "def parse(a):\n    return a + one + two\n"),
            ("a.rs", "fn parse(a: u8) -> u8 { a + one + two }"),
            ("a.ts", "export const parse = (a) => a + one + two;"),
            ("a.go", "package p\nfunc parse(a int) int { return a + one + two }"),
            ("a.c", "int parse(a b) { return one + two; }"),
            ("a.rb", "def parse(a)\n  one + two\nend"),
            ("a.kt", "fun parse(a: Int) = one + two"),
            ("a.swift", "func parse(a: Int) { one + two }"),
        ] {
            let after = |new: &str| delta(file.as_ref(), [old.as_bytes(), new.as_bytes()]).unwrap();
            let fate = |new: &str| after(new).lost.pop().map(|(_, fate)| fate);
            assert!(
                fate(&old.replace("parse", "read")) == Some(Fate::Renamed("read".into())),
                "{file}"
            );
            assert!(
                matches!(fate(&old.replace("(a", "(z")), Some(Fate::Resigned(_)))
                    && fate("") == Some(Fate::Removed),
                "{file}"
            );
            assert!(fate(&old.replace("one", "load(1)")).is_none(), "{file}");
            assert_eq!(
                Vec::from_iter(after(&old.replace("one", "load(\"no(1)\")")).calls),
                ["load"],
                "{file}"
            );
        }
    }
}
