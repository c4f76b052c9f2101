//! A seeded generator of paired edits to lists, whose right result is known without the engine.
//!
//! Each side adds, removes, changes or replaces items, and sometimes both make the same addition. Every item has a name
//! and a value that no other item has, so the result shows whether an item was doubled or got another's edit.
//! `PCC_PAIRS` sets the number of pairs, and `PCC_FIRST_PAIR` the seed of the first.

use std::collections::{BTreeMap, BTreeSet};

use crate::markers::{ConflictStyle, Markers};
use crate::model::{Allowed, Declined, Limit};
use crate::resolve::{Request, resolve};
use crate::text::{is_subsequence, tokens, words};

const QUICK_PAIRS: u64 = 2000;

/// A way to write a list.
struct Form {
    path: &'static str,
    /// What stands before the items, between them and after them.
    frame: [&'static str; 3],
    /// An item, with `NAME` and perhaps `VALUE` in it.
    item: &'static str,
    /// Whether the order of the items means nothing, so that independent edits must merge safely.
    is_keyed: bool,
}

const fn keyed(path: &'static str, frame: [&'static str; 3], item: &'static str) -> Form {
    Form { path, frame, item, is_keyed: true }
}

const fn ordered(path: &'static str, frame: [&'static str; 3], item: &'static str) -> Form {
    Form { path, frame, item, is_keyed: false }
}

const LINES: [&str; 3] = ["", "\n", "\n"];

const FORMS: [Form; 30] = [
    keyed("a.json", ["{\n", ",\n", "\n}\n"], "  \"NAME\": \"a VALUE\""),
    keyed("a.yml", LINES, "NAME:\n  size: VALUE"),
    keyed("a.toml", ["[a]\n", "\n", "\n"], "NAME = \"a VALUE\""),
    keyed("a.py", ["", "\n\n\n", "\n"], "def NAME():\n    return VALUE"),
    keyed("a.py", LINES, "NAME = f(VALUE)"),
    keyed("a.rs", LINES, "fn NAME() -> u8 { VALUE }"),
    keyed("a.java", ["class A {\n", "\n", "\n}\n"], "  int NAME() { return VALUE; }"),
    keyed(
        "a.xml",
        ["<resources>\n", "\n", "\n</resources>\n"],
        "  <string name=\"NAME\">VALUE</string>",
    ),
    keyed("a.tf", ["", "\n\n", "\n"], "variable \"NAME\" {\n  default = \"VALUE\"\n}"),
    keyed(".env", LINES, "NAME=VALUE"),
    keyed("requirements.txt", LINES, "NAME==VALUE"),
    keyed("Makefile", ["all:\n\n", "\n\n", "\n"], "NAME:\n\trun VALUE"),
    keyed(".gitignore", LINES, "NAME/"),
    keyed("CHANGELOG.rst", ["Unreleased\n----------\n\n", "\n", "\n"], "- NAME"),
    ordered("a.js", ["module.exports = {\n", ",\n", ",\n};\n"], "  NAME: VALUE"),
    ordered("a.js", ["module.exports = [\n", ",\n", ",\n];\n"], "  'NAME'"),
    ordered("a.js", ["const a = [\n", ",\n", ",\n];\n"], "  { name: 'NAME', role: VALUE }"),
    ordered("a.json", ["[\n", ",\n", "\n]\n"], "  { \"user\": \"NAME\", \"role\": \"VALUE\" }"),
    ordered(
        "a.json",
        ["[\n", ",\n", "\n]\n"],
        "  {\n    \"role\": \"VALUE\",\n    \"a\": 1,\n    \"id\": \"NAME\"\n  }",
    ),
    ordered("a.yml", ["steps:\n", "\n", "\n"], "  - run: make NAME\n    shell: VALUE"),
    ordered("a.yml", ["steps:\n", "\n", "\n"], "  - NAME"),
    ordered("a.py", ["ROWS = [\n", ",\n", ",\n]\n"], "    (\"NAME\", VALUE)"),
    ordered("a.py", ["f(", ", ", ")\n"], "NAME"),
    ordered("a.py", ["def f():\n", "\n", "\n"], "    NAME(VALUE)"),
    ordered("a.py", ["def f():\n", "\n", "\n"], "    grant(NAME, VALUE)"),
    ordered("a.go", ["package a\n\nfunc f() {\n", "\n", "\n}\n"], "\tmux.Handle(\"/NAME\", VALUE)"),
    ordered("a.rs", ["fn f() {\n", "\n", "\n}\n"], "    let NAME = VALUE;"),
    ordered(
        "a.tsx",
        ["const A = () => (\n  <main>\n", "\n", "\n  </main>\n);\n"],
        "    <NAME size={VALUE} />",
    ),
    ordered("a.sh", LINES, "NAME VALUE"),
    ordered("a.txt", LINES, "NAME VALUE"),
];

#[derive(Clone, PartialEq)]
struct Item {
    name: String,
    value: String,
}

struct Pair {
    /// The base, ours and theirs.
    lists: [Vec<Item>; 3],
}

/// Generates words of letters alone, since numbers in a row would be taken for a series of codes.
struct Words {
    used: usize,
}

impl Words {
    fn next(&mut self, initial: char) -> String {
        self.used += 1;
        let letter = |at: usize| char::from(b'a' + (at % 26) as u8);
        format!("{initial}{}{}x", letter(self.used * 7), letter(self.used / 26))
    }

    fn item(&mut self) -> Item {
        Item { name: self.next('n'), value: self.next('v') }
    }
}

impl Pair {
    fn new(random: &mut fastrand::Rng, has_values: bool) -> Self {
        let mut words = Words { used: 0 };
        let base: Vec<_> = (0..random.usize(2..6)).map(|_| words.item()).collect();
        let shared = if random.u8(..3) == 0 { Some(words.item()) } else { None };
        let [ours, theirs] = [(); 2].map(|()| {
            let mut list = base.clone();
            let mut unused_shared = shared.clone();
            for _ in 0..random.usize(1..3) {
                let at = random.usize(..list.len());
                let is_old = base.contains(&list[at]);
                let new = unused_shared.take().unwrap_or_else(|| words.item());
                let is_shared = shared.as_ref() == Some(&new);
                match random.u8(..5) {
                    0 if is_old && list.len() > 2 && !is_shared => drop(list.remove(at)),
                    1 if is_old && has_values && !is_shared => list[at].value = new.value,
                    // A replacement may keep the old value, so that it looks like an edit of the name.
                    2 if is_old && !is_shared => list[at].name = new.name,
                    3 if is_old => list[at] = new,
                    _ => list.insert(random.usize(..=list.len()), new),
                }
            }
            list
        });
        Self { lists: [base, ours, theirs] }
    }

    /// Returns the items that the merge must have, or `None` if one side changed an item that the other changed or
    /// took away.
    fn expected(&self) -> Option<BTreeMap<&str, &str>> {
        let [base, ours, theirs] = self.lists.each_ref().map(|list| {
            list.iter().map(|item| (&*item.name, &*item.value)).collect::<BTreeMap<_, _>>()
        });
        let names: BTreeSet<&str> =
            base.keys().chain(ours.keys()).chain(theirs.keys()).copied().collect();
        let mut merged = BTreeMap::new();
        for name in names {
            let [old, our, their] = [&base, &ours, &theirs].map(|values| values.get(name).copied());
            let value = if our == their || their == old {
                our
            } else if our == old {
                their
            } else {
                return None;
            };
            merged.extend(value.map(|value| (name, value)));
        }
        Some(merged)
    }

    /// Whether both sides only added items and changed the values of different ones.
    fn only_adds_and_changes(&self) -> bool {
        let keeps_all = |list: &Vec<Item>| {
            self.lists[0].iter().all(|old| list.iter().any(|item| item.name == old.name))
        };
        self.lists.iter().all(keeps_all) && self.expected().is_some()
    }
}

impl Form {
    fn write(&self, list: &[Item]) -> String {
        let [before, between, after] = self.frame;
        let items: Vec<_> = list
            .iter()
            .map(|item| self.item.replace("NAME", &item.name).replace("VALUE", &item.value))
            .collect();
        format!("{before}{}{after}", items.join(between))
    }

    /// Reads the items from a text by their words alone.
    fn read(&self, text: &[u8]) -> Vec<Item> {
        let words_starting_with = |initial: u8| {
            let generated =
                words(text).filter(|word| word.len() == 4 && word[0] == initial && word[3] == b'x');
            generated.map(|word| String::from_utf8_lossy(word).into_owned()).collect::<Vec<_>>()
        };
        let values = words_starting_with(b'v').into_iter().chain(std::iter::repeat(String::new()));
        words_starting_with(b'n')
            .into_iter()
            .zip(values)
            .map(|(name, value)| Item { name, value })
            .collect()
    }
}

/// Returns what is wrong with a merge that left no conflict.
fn fault(form: &Form, pair: &Pair, text: &[u8]) -> Option<&'static str> {
    let Some(expected) = pair.expected() else { return Some("it resolved a true conflict") };
    let found = form.read(text);
    let has_values = form.item.contains("VALUE");
    let is_expected = |item: &Item| {
        expected.get(&*item.name).is_some_and(|value| !has_values || *value == item.value)
    };
    if found.len() != found.iter().map(|item| &item.name).collect::<BTreeSet<_>>().len() {
        return Some("an item is doubled");
    }
    if found.len() != expected.len() || !found.iter().all(is_expected) {
        return Some("an item is missing, is back, or has another's edit");
    }
    let keeps_the_order = |list: &Vec<Item>| {
        let kept =
            list.iter().map(|item| &item.name).filter(|name| expected.contains_key(name.as_str()));
        is_subsequence(kept, found.iter().map(|item| &item.name))
    };
    if !form.is_keyed && !form.item.contains(':') && !pair.lists[1..].iter().all(keeps_the_order) {
        return Some("a side's order is lost");
    }
    if tokens(form.write(&found).as_bytes()).ne(tokens(text)) {
        return Some("it is not well formed");
    }
    None
}

#[test]
fn no_item_is_doubled_and_no_edit_lands_on_another_item() {
    let setting = |name: &str| std::env::var(name).ok().map(|value| value.parse::<u64>().unwrap());
    let first = setting("PCC_FIRST_PAIR").unwrap_or(0);
    let count = setting("PCC_PAIRS").unwrap_or(QUICK_PAIRS);
    let markers = Markers { style: ConflictStyle::Merge, size: 7, labels: Default::default() };
    let mut resolved = [0; 2];
    let mut wrong = Vec::new();
    for seed in first..first + count {
        let form = &FORMS[seed as usize % FORMS.len()];
        let pair = Pair::new(&mut fastrand::Rng::with_seed(seed), form.item.contains("VALUE"));
        let texts = pair.lists.each_ref().map(|list| form.write(list));
        for (tier, allowed) in [Allowed::Safe, Allowed::Likely].into_iter().enumerate() {
            let texts = texts.each_ref().map(String::as_bytes);
            let request = Request {
                path: form.path.as_ref(),
                texts,
                line_merge_result: b"",
                markers: &markers,
                allowed,
            };
            let problem = match resolve(&request) {
                Ok(merged) => {
                    resolved[tier] += 1;
                    fault(form, &pair, &merged.text).map(|why| (why, merged.text))
                }
                Err(Declined::Limit(Limit::Panic)) => Some(("it panicked", Vec::new())),
                Err(_) if form.is_keyed && pair.only_adds_and_changes() => {
                    Some(("independent edits were left in conflict", Vec::new()))
                }
                Err(_) => None,
            };
            if let Some((why, text)) = problem {
                let [base, ours, theirs] = texts.map(String::from_utf8_lossy);
                let text = String::from_utf8_lossy(&text);
                wrong.push(format!(
                    "seed {seed}, tier {tier}, {}: {why}\n{base}--\n{ours}--\n{theirs}==\n{text}",
                    form.path
                ));
                break;
            }
        }
    }
    eprintln!(
        "{count} pairs: {} safe, {} with likely ones, {} wrong",
        resolved[0],
        resolved[1],
        wrong.len()
    );
    assert!(wrong.is_empty(), "{}", wrong[..wrong.len().min(30)].join("\n"));
    assert!(
        resolved[0] > count / 4 && resolved[1] > resolved[0],
        "too few pairs were merged to show anything"
    );
}
