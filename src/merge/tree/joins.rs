//! Tells a resolution that puts independent definitions side by side from one that joins two edits inside a
//! statement or a block. The second kind is a guess: it is well-formed, but only running it shows whether it is right.

use std::collections::{BTreeSet, HashSet};

use crate::merge::chunk::{BASE, OURS, THEIRS};
use crate::merge::entry::Entry;
use crate::merge::matching::List;
use crate::merge::order::Slot;
use crate::merge::{Strategy, delta, items};
use crate::syntax::Node;

/// Each of one side's edits is compared with its neighbours on the other side. Past this many pairs, the
/// resolution counts as a guess without being examined further.
const MAX_PAIRS: usize = 10_000;

/// An entry that one side added, changed or removed.
struct Edit<'a, 'b> {
    /// Odd numbers stand for the base's entries, and even numbers for the gaps between them.
    place: usize,
    entry: &'b Entry<'a>,
    text: &'b [u8],
}

impl Edit<'_, '_> {
    fn is_next_to(&self, other: &Self) -> bool {
        match self.place.abs_diff(other.place) {
            // Two edits of one entry are judged when the merge goes into that entry.
            0 => self.place.is_multiple_of(2),
            1 => true,
            2 => !self.place.is_multiple_of(2),
            _ => false,
        }
    }

    /// Whether it is an import, a function or a type, none of which does anything where it stands.
    fn is_declaration(&self) -> bool {
        self.entry.is_import()
            || self.entry.key.is_some() && self.entry.node.is_some_and(delta::is_major)
    }

    fn reads(&self, other: &Self) -> bool {
        let Some(key) = other.entry.key.as_ref() else { return false };
        self.entry.key != other.entry.key && items::places_of(&key.name, self.text).next().is_some()
    }
}

/// Whether merging the children of `parent` into `slots`, with these strategies, joins edits that may depend on
/// each other.
pub fn is_guess(
    parent: Node,
    lists: &[List; 3],
    slots: &[Slot],
    strategies: &BTreeSet<Strategy>,
) -> bool {
    if parent.is_set() || parent.is_import() {
        return false;
    }
    // Named arguments may come in any order, but together they still make one call.
    let holds_definitions = parent.is_unordered() && !parent.kind().contains("argument");
    let is_a_close_call = |strategy: &Strategy| {
        !matches!(strategy, Strategy::Imports | Strategy::BothAdded | Strategy::NeighbouringMembers)
    };
    if !holds_definitions && strategies.iter().any(is_a_close_call) {
        return true;
    }
    if holds_definitions && parent.language().is_data {
        return false;
    }
    let are_independent = |one: &Edit, other: &Edit| {
        let pair = [one, other];
        if one.entry.hash == other.entry.hash || pair.iter().any(|it| it.entry.is_comment()) {
            true
        } else if holds_definitions {
            pair.iter().any(|it| it.is_declaration())
                || pair.iter().all(|it| it.entry.commutes) && !one.reads(other) && !other.reads(one)
        } else {
            pair.iter().all(|it| it.entry.commutes || it.entry.is_import())
        }
    };
    let [ours, theirs] = [OURS, THEIRS].map(|side| edits(lists, slots, side));
    let mut neighbours = ours.iter().flat_map(|one| {
        let first = theirs.partition_point(|other| other.place + 2 < one.place);
        let near = theirs[first..].iter().take_while(|other| other.place <= one.place + 2);
        near.filter(|other| one.is_next_to(other)).map(move |other| (one, other))
    });
    let has_dependent_pair =
        neighbours.by_ref().take(MAX_PAIRS).any(|(one, other)| !are_independent(one, other));
    has_dependent_pair || neighbours.next().is_some()
}

/// One side's edits to a list, in the order of the base.
fn edits<'a, 'b>(lists: &[List<'a, 'b>; 3], slots: &[Slot], side: usize) -> Vec<Edit<'a, 'b>> {
    let edit = |version: usize, index: usize, place: usize| {
        let entry = &lists[version].entries[index];
        Edit { place, entry, text: &lists[version].text[entry.core.clone()] }
    };
    let base = lists[BASE].entries;
    let mut found = Vec::new();
    let mut is_kept = vec![false; base.len()];
    let mut gap = 0;
    for slot in slots {
        let Slot::Entry(places) = slot else { continue };
        match (places[BASE], places[side]) {
            (Some(old), new) => {
                is_kept[old] = true;
                gap = 2 * old + 2;
                if let Some(new) = new
                    && lists[side].entries[new].hash != base[old].hash
                {
                    found.push(edit(side, new, 2 * old + 1));
                }
            }
            (None, Some(new)) => found.push(edit(side, new, gap)),
            (None, None) => {}
        }
    }
    let present: HashSet<u64> = lists[side].entries.iter().map(|entry| entry.hash).collect();
    for (old, entry) in base.iter().enumerate() {
        if !is_kept[old] && !present.contains(&entry.hash) {
            found.push(edit(BASE, old, 2 * old + 1));
        }
    }
    found.sort_by_key(|edit| edit.place);
    found
}

#[cfg(test)]
mod tests {
    use crate::merge::{Markers, Request, Style, resolve};

    /// Each side replaces one piece of the base's text.
    fn is_guess(file: &str, base: &str, ours: (&str, &str), theirs: (&str, &str)) -> bool {
        let sides = [ours, theirs].map(|(old, new)| base.replacen(old, new, 1));
        let labels = ["base", "ours", "theirs"].map(String::from);
        let request = Request {
            path: file.as_ref(),
            texts: [base, &sides[0], &sides[1]].map(str::as_bytes),
            by_git: b"",
            markers: &Markers { style: Style::Merge, size: 7, labels },
            min_confidence: None,
        };
        let Ok(resolved) = resolve(&request) else { panic!("unresolved: {sides:?}") };
        resolved.is_guess
    }

    #[test]
    fn independent_additions_are_no_guess() {
        for (file, base, anchor, ours, theirs) in [
            ("a.sh", "f() { :; }\n", "}\n", "g() { :; }\n", "h() { :; }\n"),
            (
                "a.py",
                "def f():\n    pass\n",
                "pass\n",
                "def g():\n    f()\n",
                "def h():\n    f()\n",
            ),
            ("a.py", "import os\n\nos.sync()\n", "os\n", "import re\n", "import sys\n"),
            ("a.py", "A = 1\n", "1\n", "B = A\n", "C = A\n"),
            ("a.py", "from a import b\n", "import b", ", c", ", d"),
            (
                "a.py",
                "def f():\n    return {\n        'a': 1,\n    }\n",
                "1,\n",
                "        'b': 2,\n",
                "        'c': 3,\n",
            ),
            (
                "a.py",
                "class A:\n    x = 1\n",
                "1\n",
                "    def g(s): pass\n",
                "    def h(s): pass\n",
            ),
            ("a.js", "module.exports = {\n  a: 1,\n};\n", "1,\n", "  b: 2,\n", "  c: 3,\n"),
            (
                "a.js",
                "describe('a', () => {\n  it('b', f);\n});\n",
                "f);\n",
                "  it('c', g);\n",
                "  it('d', h);\n",
            ),
            ("a.rs", "struct A {\n    a: u8,\n}\n", "u8,\n", "    b: u8,\n", "    c: u8,\n"),
            ("a.rs", "use a::b;\n", "b;\n", "use c::d;\n", "use e::f;\n"),
            ("a.go", "package a\n\nimport (\n\t\"io\"\n)\n", "io\"\n", "\t\"os\"\n", "\t\"fmt\"\n"),
            (
                "a.java",
                "class A {\n  void f() {}\n}\n",
                "{}\n",
                "  void g() {}\n",
                "  void h() {}\n",
            ),
            ("a.json", "{\n  \"a\": 1\n}\n", "1", ",\n  \"b\": 2", ",\n  \"c\": 3"),
            ("a.toml", "[a]\nb = 1\n", "1\n", "c = 2\n", "d = 3\n"),
            ("a.yml", "a:\n  b: 1\n", "1\n", "  c: 2\n", "  d: 3\n"),
            ("a.md", "# A\n\n- b\n", "b\n", "- c\n", "- d\n"),
        ] {
            let [ours, theirs] = [ours, theirs].map(|added| format!("{anchor}{added}"));
            assert!(!is_guess(file, base, (anchor, &ours), (anchor, &theirs)), "{file}: {ours}");
        }
    }

    #[test]
    fn edits_to_neighbouring_definitions_are_no_guess() {
        for (file, base) in [
            ("a.sh", "f() { echo one; }\ng() { echo two; }\n"),
            ("a.py", "A = one\nB = two\n"),
            ("a.toml", "a = 'one'\nb = 'two'\n"),
        ] {
            assert!(!is_guess(file, base, ("one", "three"), ("two", "four")), "{file}");
        }
    }

    #[test]
    fn edits_joined_in_a_statement_or_a_block_are_a_guess() {
        let function = "def f(p):\n    a = p\n    b = 5\n";
        for (file, base, ours, theirs) in [
            ("a.py", function, ("a = p", "a = p * 100"), ("b = 5", "b = a + 5")),
            ("a.py", function, ("b = 5", "b = 500"), ("5\n", "5\n    pay(b)\n")),
            ("a.py", "a = p\nb = 5\n", ("a = p", "a = p * 100"), ("b = 5", "b = a + 5")),
            ("a.py", "pay(price, 5)\n", ("price", "cents"), ("5", "6")),
            ("a.py", "pay(a=one, b=two)\n", ("one", "three"), ("two", "four")),
            ("a.sh", "cd build\nrm -r old\n", ("build", "src"), ("old", "new")),
            ("a.js", "function f() {\n  let a = 1;\n  g(2);\n}\n", ("1", "100"), ("2", "a")),
            ("a.go", "package a\nfunc f() {\n\ta := 1\n\tg(2)\n}\n", ("1", "100"), ("2", "a")),
            ("a.rs", "fn f() {\n    let a = 1;\n    let b = 2;\n}\n", ("1", "100"), ("2", "a")),
            ("a.rb", "def f\n  a = 1\n  b = 2\nend\n", ("1", "100"), ("2", "a")),
            ("a.lua", "a = 1\nb = 2\n", ("1", "100"), ("2", "a")),
        ] {
            assert!(is_guess(file, base, ours, theirs), "{file}: {ours:?} and {theirs:?}");
        }
    }
}
