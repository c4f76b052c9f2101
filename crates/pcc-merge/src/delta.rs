//! What a change to one file means for the others: the functions that it took away, and those that it began to call.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;
use std::path::Path;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use crate::diff::{Bag, is_word_byte, tokens};
use crate::outline::{last_name, with_trees};
use crate::signature::Signature;
use crate::syntax::{Node, Symbol, Tree};

/// How alike two definitions' words must be for one to be the other, renamed.
const RENAME_LIKENESS: f64 = 0.6;
const MAX_COMPARED: usize = 200;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Fate {
    Removed,
    Renamed(String),
    /// Its new signature.
    Resigned(String),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Added {
    pub symbol: String,
    /// What tells it from overloads of that name.
    pub overload: String,
    /// Whether it is a function or a type.
    pub is_major: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Delta {
    /// Functions and types that an old call no longer fits.
    pub lost: Vec<(String, Fate)>,
    pub added: Vec<Added>,
    /// The names that it calls in more places than before, each with the words that stand before its dot, or none.
    pub calls: BTreeMap<String, BTreeSet<String>>,
    /// Those of them that it defines itself.
    pub defines: BTreeSet<String>,
    /// With any such call, its words that could name a type.
    pub mentions: BTreeSet<String>,
}

type ByPath<'a> = BTreeMap<String, Vec<Symbol<'a>>>;

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// Whether a definition is a function or a type.
pub(super) fn is_major(node: Node) -> bool {
    let is_a_type = |node: Node| {
        ["class", "struct", "enum", "interface", "trait", "type"]
            .iter()
            .any(|word| node.kind().starts_with(word))
    };
    let holds_a_type = || node.children().into_iter().any(|it| is_a_type(it) && it.key().is_some());
    let is_a_member_of_one = node.is_distinct() || node.kind().ends_with("parameter");
    node.key().is_some()
        && !is_a_member_of_one
        && (Signature::of(node).is_some() || is_a_type(node) || holds_a_type())
}

fn signatures(all: &[Symbol]) -> Vec<Signature> {
    all.iter().filter_map(|it| Signature::of(it.node)).collect()
}

fn are_alike(was: &[Symbol], now: &[Symbol]) -> bool {
    was.iter().map(|it| it.node.text()).eq(now.iter().map(|it| it.node.text()))
}

/// Where those of `own` stand that the other version has too.
fn unchanged(own: &ByPath, other: &ByPath) -> HashSet<Range<usize>> {
    let same =
        own.iter().filter(|(path, all)| other.get(*path).is_some_and(|it| are_alike(all, it)));
    same.flat_map(|(_, all)| all).map(|it| it.node.range()).collect()
}

fn fate(was: &[Symbol], now: Option<&Vec<Symbol>>, fresh: &[&Symbol]) -> Option<Fate> {
    let Some(now) = now else {
        let bag = Bag::of(was.iter().find(|it| is_major(it.node))?.node.text());
        let alike = fresh
            .iter()
            .take(MAX_COMPARED)
            .filter(|it| it.node.kind() == was[0].node.kind())
            .map(|it| (Bag::of(it.node.text()).likeness(&bag), it));
        let best = alike
            .filter(|(likeness, _)| *likeness > RENAME_LIKENESS)
            .max_by(|one, other| one.0.total_cmp(&other.0));
        return Some(best.map_or(Fate::Removed, |(_, it)| Fate::Renamed(it.path.clone())));
    };
    if are_alike(was, now) {
        return None;
    }
    // What is no function any more may be another name for one.
    let now = signatures(now);
    let last = now.last().filter(|_| {
        signatures(was).iter().any(|old| now.iter().all(|new| !new.takes_the_calls_of(old)))
    })?;
    Some(Fate::Resigned(last.to_string()))
}

pub fn delta(path: &Path, texts: [&[u8]; 2]) -> Option<Delta> {
    with_trees(path, texts, |old, new| {
        let [before, after] = [old, new].map(|tree| {
            let mut all = ByPath::new();
            tree.symbols()
                .into_iter()
                .for_each(|it| all.entry(it.path.clone()).or_default().push(it));
            all
        });
        let fresh: Vec<&Symbol> = after
            .iter()
            .filter(|(name, _)| !before.contains_key(*name))
            .map(|(_, all)| &all[0])
            .collect();
        let old_uses = calls(old, &unchanged(&before, &after));
        let mut calls = BTreeMap::<String, BTreeSet<String>>::new();
        // A definition's own name stands before a bracket too.
        let defined = |symbols: &ByPath, name: &[u8]| {
            symbols
                .iter()
                .filter(|(path, _)| last_name(path).as_bytes() == name)
                .map(|(_, all)| all.len() as isize)
                .sum::<isize>()
        };
        for ((owner, name), count) in self::calls(new, &unchanged(&after, &before)) {
            let more = count - old_uses.get(&(owner, name)).copied().unwrap_or(0);
            if more > 0
                && (!owner.is_empty() || more > defined(&after, name) - defined(&before, name))
            {
                calls.entry(text(name)).or_default().insert(text(owner));
            }
        }
        let added = |it: &&Symbol| Added {
            symbol: it.path.clone(),
            overload: it.node.key().map(|key| text(&key.signature)).unwrap_or_default(),
            is_major: is_major(it.node),
        };
        Delta {
            lost: before
                .iter()
                .filter_map(|(name, was)| Some((name.clone(), fate(was, after.get(name), &fresh)?)))
                .collect(),
            // An `impl` block, or a test with a title, defines no name.
            added: fresh
                .iter()
                .filter(|it| {
                    !it.node.is_named_call()
                        && it.node.children().iter().all(|child| child.kind() != "impl")
                })
                .map(added)
                .collect(),
            defines: after
                .keys()
                .map(|name| last_name(name).to_owned())
                .filter(|name| calls.contains_key(name))
                .collect(),
            mentions: tokens(new.text())
                .filter(|word| word[0].is_ascii_uppercase() && !calls.is_empty())
                .map(text)
                .collect(),
            calls,
        }
    })
}

/// How often each name stands before an opening bracket, outside comments and strings, by what it is called on.
/// Inside a macro, that is all that tells a call.
fn calls<'a>(
    tree: &'a Tree,
    passed_over: &HashSet<Range<usize>>,
) -> HashMap<(&'a [u8], &'a [u8]), isize> {
    let mut pending = vec![tree.root()];
    let mut counts = HashMap::new();
    let mut last = [&[][..]; 3];
    let mut was_a_name = false;
    while let Some(node) = pending.pop() {
        if passed_over.contains(&node.range()) {
            was_a_name = false;
            continue;
        }
        if !node.is_atomic() {
            pending.extend(node.children().into_iter().rev());
            continue;
        }
        if was_a_name && node.text() == b"(" {
            let owner = if matches!(last[1], b"." | b"::" | b"->" | b"?.") { last[0] } else { &[] };
            *counts.entry((owner, last[2])).or_default() += 1;
        }
        was_a_name = node.is_named()
            && !node.text().is_empty()
            && node.text().iter().all(|byte| is_word_byte(*byte));
        last = [last[1], last[2], node.text()];
    }
    counts
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fate_of(file: &str, old: &str, new: &str) -> Option<Fate> {
        delta(file.as_ref(), [old, new].map(str::as_bytes))
            .unwrap()
            .lost
            .into_iter()
            .next()
            .map(|(_, fate)| fate)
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
            let fate = |from: &str, to: &str| fate_of(file, old, &old.replace(from, to));
            assert!(
                fate("parse", "read") == Some(Fate::Renamed("read".into()))
                    && fate(old, "") == Some(Fate::Removed),
                "{file}"
            );
            assert!(
                matches!(fate("(a", &format!("({more}, a")), Some(Fate::Resigned(_)))
                    && fate("one", "load(1)").is_none(),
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
            assert_eq!(fate_of(file, old, new).is_some(), breaks, "{new}");
        }
    }
}
