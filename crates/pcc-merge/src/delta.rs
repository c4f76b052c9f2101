//! What a change to one file means for the others: the functions that it took away, and those that it began to call.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;
use std::path::Path;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use crate::analysis::{Signature, is_function_or_type, with_trees};
use crate::outline::last_name;
use crate::syntax::{MEMBER_OPERATORS, Symbol, Tree};
use crate::text::{WordBag, is_word_byte, tokens};

/// An added definition is a removed one under a new name if their words are more similar than this.
const MIN_RENAME_SIMILARITY: f64 = 0.6;
/// How many added definitions are compared with each removed one.
const MAX_RENAME_CANDIDATES: usize = 200;

/// What happened to a definition that an old call no longer fits.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum BreakingChange {
    Removed,
    /// The definition has this new name.
    Renamed(String),
    /// The definition has this new signature.
    #[serde(rename = "Resigned")]
    SignatureChanged(String),
}

/// A definition that a change added.
#[derive(Clone, Serialize, Deserialize)]
pub struct AddedDefinition {
    pub symbol: String,
    /// What tells the definition from overloads of that name.
    pub overload: String,
    /// Whether the definition is a function or a type.
    #[serde(rename = "is_major")]
    pub is_function_or_type: bool,
}

/// The effects of a change to one file on the callers and the definitions in other files.
#[derive(Clone, Serialize, Deserialize)]
pub struct Delta {
    /// The functions and types that an old call no longer fits.
    pub lost: Vec<(String, BreakingChange)>,
    pub added: Vec<AddedDefinition>,
    /// The names that the file calls in more places than before, each with the words before its dot. The word is
    /// empty for a call without a dot.
    pub calls: BTreeMap<String, BTreeSet<String>>,
    /// The called names that the file defines itself.
    pub defines: BTreeSet<String>,
    /// If the file has any new call, its words that could name a type.
    pub mentions: BTreeSet<String>,
}

/// The symbols of a file by their paths. Overloads share a path.
type SymbolsByPath<'a> = BTreeMap<String, Vec<Symbol<'a>>>;

/// Compares the old text of a file with the new one. Returns `None` if they cannot be parsed.
pub fn delta(path: &Path, texts: [&[u8]; 2]) -> Option<Delta> {
    with_trees(path, texts, |old_tree, new_tree| {
        let old = symbols_by_path(old_tree);
        let new = symbols_by_path(new_tree);
        let added: Vec<&Symbol> = new
            .iter()
            .filter(|(path, _)| !old.contains_key(*path))
            .map(|(_, overloads)| &overloads[0])
            .collect();

        let mut lost = Vec::new();
        for (path, old_overloads) in &old {
            let change = match new.get(path) {
                Some(new_overloads) => breaking_signature_change(old_overloads, new_overloads),
                None => removal_or_rename(old_overloads, &added),
            };
            lost.extend(change.map(|change| (path.clone(), change)));
        }

        let calls = new_calls([old_tree, new_tree], &old, &new);
        let defined_names = new.keys().map(|path| last_name(path).to_owned());
        let mut mentions = BTreeSet::new();
        if !calls.is_empty() {
            mentions.extend(
                tokens(new_tree.text())
                    .filter(|token| token[0].is_ascii_uppercase())
                    .map(to_string),
            );
        }
        Delta {
            lost,
            added: added.into_iter().filter_map(AddedDefinition::from_symbol).collect(),
            defines: defined_names.filter(|name| calls.contains_key(name)).collect(),
            mentions,
            calls,
        }
    })
}

impl AddedDefinition {
    /// Returns `None` for an `impl` block or a test with a title, which define no name.
    fn from_symbol(symbol: &Symbol) -> Option<Self> {
        let node = symbol.node;
        if node.is_named_call() || node.children().iter().any(|child| child.kind() == "impl") {
            return None;
        }
        Some(Self {
            symbol: symbol.path.clone(),
            overload: node.key().map(|key| to_string(&key.signature)).unwrap_or_default(),
            is_function_or_type: is_function_or_type(node),
        })
    }
}

fn to_string(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

fn symbols_by_path<'a>(tree: &'a Tree) -> SymbolsByPath<'a> {
    let mut by_path = SymbolsByPath::new();
    for symbol in tree.symbols() {
        by_path.entry(symbol.path.clone()).or_default().push(symbol);
    }
    by_path
}

fn have_same_text(one: &[Symbol], other: &[Symbol]) -> bool {
    one.iter().map(|symbol| symbol.node.text()).eq(other.iter().map(|symbol| symbol.node.text()))
}

/// Returns what happened to a path that the file no longer has, if it was a function or a type.
fn removal_or_rename(overloads: &[Symbol], added: &[&Symbol]) -> Option<BreakingChange> {
    let removed = overloads.iter().find(|symbol| is_function_or_type(symbol.node))?;
    let removed_words = WordBag::new(removed.node.text());
    let most_similar = added
        .iter()
        .take(MAX_RENAME_CANDIDATES)
        .filter(|symbol| symbol.node.kind() == overloads[0].node.kind())
        .map(|symbol| (symbol, WordBag::new(symbol.node.text()).similarity(&removed_words)))
        .max_by(|(_, one), (_, other)| one.total_cmp(other));
    match most_similar {
        Some((symbol, similarity)) if similarity > MIN_RENAME_SIMILARITY => {
            Some(BreakingChange::Renamed(symbol.path.clone()))
        }
        _ => Some(BreakingChange::Removed),
    }
}

/// Returns the new signature, if a call of one of the old overloads fits none of the new ones.
fn breaking_signature_change(old: &[Symbol], new: &[Symbol]) -> Option<BreakingChange> {
    if have_same_text(old, new) {
        return None;
    }
    let [old, new] = [old, new].map(|overloads| {
        overloads.iter().filter_map(|symbol| Signature::of(symbol.node)).collect::<Vec<_>>()
    });
    // What is no function any more may be another name for one.
    let newest = new.last()?;
    let breaks_calls = old.iter().any(|old| !new.iter().any(|new| new.accepts_calls_of(old)));
    if breaks_calls { Some(BreakingChange::SignatureChanged(newest.to_string())) } else { None }
}

/// Returns the names that the new tree calls more often than the old one, each with its receivers.
fn new_calls(
    [old_tree, new_tree]: [&Tree; 2],
    old: &SymbolsByPath,
    new: &SymbolsByPath,
) -> BTreeMap<String, BTreeSet<String>> {
    let count_definitions = |symbols: &SymbolsByPath, name: &[u8]| -> isize {
        let with_name = symbols.iter().filter(|(path, _)| last_name(path).as_bytes() == name);
        with_name.map(|(_, overloads)| overloads.len() as isize).sum()
    };

    let old_counts = count_calls(old_tree, &unchanged_ranges(old, new));
    let mut calls = BTreeMap::<String, BTreeSet<String>>::new();
    for (call, count) in count_calls(new_tree, &unchanged_ranges(new, old)) {
        let increase = count - old_counts.get(&call).copied().unwrap_or(0);
        // A definition's own name is followed by a bracket too.
        let is_only_new_definition = || {
            call.receiver.is_empty()
                && increase <= count_definitions(new, call.name) - count_definitions(old, call.name)
        };
        if increase > 0 && !is_only_new_definition() {
            calls.entry(to_string(call.name)).or_default().insert(to_string(call.receiver));
        }
    }
    calls
}

/// Returns the ranges of the symbols that the other version has word for word.
fn unchanged_ranges(symbols: &SymbolsByPath, other: &SymbolsByPath) -> HashSet<Range<usize>> {
    let mut ranges = HashSet::default();
    for (path, overloads) in symbols {
        if other.get(path).is_some_and(|others| have_same_text(overloads, others)) {
            ranges.extend(overloads.iter().map(|symbol| symbol.node.range()));
        }
    }
    ranges
}

#[derive(PartialEq, Eq, Hash)]
struct CalledName<'a> {
    /// The word before the dot, which is empty if there is no dot.
    receiver: &'a [u8],
    name: &'a [u8],
}

/// Counts the names before an opening bracket, outside comments, strings and the skipped ranges. Inside a macro, that
/// is all that tells a call.
fn count_calls<'a>(
    tree: &'a Tree,
    skipped: &HashSet<Range<usize>>,
) -> HashMap<CalledName<'a>, isize> {
    let mut counts = HashMap::new();
    let mut pending = vec![tree.root()];
    let mut last_three_tokens = [&[][..]; 3];
    let mut follows_name = false;
    while let Some(node) = pending.pop() {
        if skipped.contains(&node.range()) {
            follows_name = false;
            continue;
        }
        if !node.is_atomic() {
            pending.extend(node.children().into_iter().rev());
            continue;
        }

        let token = node.text();
        let [receiver, operator, name] = last_three_tokens;
        if follows_name && token == b"(" {
            let receiver = if MEMBER_OPERATORS.contains(&operator) { receiver } else { &[] };
            *counts.entry(CalledName { receiver, name }).or_default() += 1;
        }
        follows_name =
            node.is_named() && !token.is_empty() && token.iter().copied().all(is_word_byte);
        last_three_tokens = [operator, name, token];
    }
    counts
}

#[cfg(test)]
mod tests {
    use super::*;

    fn breaking_change(file: &str, old: &str, new: &str) -> Option<BreakingChange> {
        delta(file.as_ref(), [old, new].map(str::as_bytes))
            .unwrap()
            .lost
            .into_iter()
            .next()
            .map(|(_, change)| change)
    }

    #[test]
    fn lost_functions_and_new_calls_are_found_in_each_kind_of_syntax() {
        for (file, old, more) in [
            ("a.py", "def parse(a):\n    return a + one + two\n", "z"),
            ("a.rs", "fn parse(a: u8) -> u8 { a + one + two }", "z: u8"),
            ("a.ts", "export const parse = (a) => a + one + two;", "z"),
            ("a.go", "package p\nfunc parse(a int) int { return a + one + two }", "z"),
            ("a.c", "int parse(a b) { return one + two; }", "int z"),
            ("a.rb", "def parse(a)\n  one + two\nend", "z"),
            ("a.kt", "fun parse(a: Int) = one + two", "z: Int"),
            ("a.swift", "func parse(a: Int) { one + two }", "z: Int"),
        ] {
            let change = |from: &str, to: &str| breaking_change(file, old, &old.replace(from, to));
            assert!(
                change("parse", "read") == Some(BreakingChange::Renamed("read".into()))
                    && change(old, "") == Some(BreakingChange::Removed),
                "{file}"
            );
            assert!(
                matches!(
                    change("(a", &format!("({more}, a")),
                    Some(BreakingChange::SignatureChanged(_))
                ) && change("one", "load(1)").is_none(),
                "{file}"
            );
            let calls = delta(
                file.as_ref(),
                [old, &old.replace("one", "load(\"no(1)\")")].map(str::as_bytes),
            )
            .unwrap()
            .calls;
            assert_eq!(calls.keys().collect::<Vec<_>>(), ["load"], "{file}");
        }
    }

    #[test]
    fn only_a_change_that_a_caller_notices_counts() {
        for (file, old, new, breaks) in [
            ("a.py", "def f(s): 1", "def f(s, strict=False): 1", false),
            ("a.py", "def f(s): 1", "def f(s: str) -> int: 1", false),
            ("a.py", "def f(s): 1", "def g(s): 1\nf = g", false),
            ("a.rs", "fn f(a: u8) {}", "fn f(mut count: u8) {}", false),
            ("a.py", "def f(s): 1", "async def f(s): 1", true),
            ("a.py", "def f(a, b): 1", "def f(b, a): 1", true),
            ("a.py", "class A: pass", "class B: pass", true),
            ("a.rs", "fn f() -> u8 {}", "fn f() -> Option<u8> {}", true),
        ] {
            assert_eq!(breaking_change(file, old, new).is_some(), breaks, "{new}");
        }
    }
}
