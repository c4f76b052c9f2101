//! The definitions of a text, by the names that people use for them, such as `Store::open`.

use std::ops::Range;

use pcc_core::claim::SYMBOL_SEPARATOR as SEPARATOR;

use super::{Key, Node, Tree};

/// Data can nest without end, and nobody names a key that deep.
const MAX_DEPTH: usize = 32;

#[derive(Clone)]
pub struct Symbol<'a> {
    /// With the names of those around it.
    pub path: String,
    /// With the comments and attributes above it.
    pub range: Range<usize>,
    pub node: Node<'a>,
}

impl Tree<'_> {
    /// In the order of the text, each before those inside it. What a function defines is part of that function.
    pub fn symbols(&self) -> Vec<Symbol<'_>> {
        let mut found = Vec::new();
        self.collect(self.root(), "", (0, 0), &mut found);
        found
    }

    /// `distance` is how far `parent` lies below the last definition.
    fn collect<'a>(
        &self,
        parent: Node<'a>,
        outer: &str,
        (depth, distance): (usize, usize),
        found: &mut Vec<Symbol<'a>>,
    ) {
        let holds_definitions = parent.is_unordered();
        let mut above = None::<Range<usize>>;
        for node in
            parent.children().into_iter().filter(|node| node.is_named() && depth < MAX_DEPTH)
        {
            let range = node.range();
            let touches = |above: &Range<usize>| {
                self.text
                    .get(above.end..range.start)
                    .is_some_and(|gap| memchr::memchr_iter(b'\n', gap).count() < 2)
            };
            let start = above.take().filter(touches).map_or(range.start, |above| above.start);
            if node.is_attached() || node.is_comment() {
                above =
                    (node.is_attached() || self.starts_a_line(start)).then_some(start..range.end);
            } else if node.is_import() {
                continue;
            } else if let Some(key) = holds_definitions.then(|| node.key()).flatten() {
                let name = name_of(node, &key);
                let path = if outer.is_empty() { name } else { [outer, &name].join(SEPARATOR) };
                found.push(Symbol { path: path.clone(), range: start..range.end, node });
                self.collect(node, &path, (depth + 1, 0), found);
            } else if !node.is_atomic()
                && !node.is_a_call_or_function()
                && (self.language.is_data || distance < 2 || node.is_unordered())
                && !parent.is_a_call_or_function()
            {
                self.collect(node, outer, (depth + 1, distance + 1), found);
            }
        }
    }

    fn starts_a_line(&self, at: usize) -> bool {
        self.text[..at]
            .iter()
            .rfind(|byte| !b" \t".contains(byte))
            .is_none_or(|byte| *byte == b'\n')
    }
}

impl Node<'_> {
    fn is_a_call_or_function(&self) -> bool {
        ["function", "method", "constructor", "call", "lambda"]
            .iter()
            .any(|word| self.kind().contains(word))
    }
}

fn name_of(node: Node, key: &Key) -> String {
    let spaced = || {
        // The key has lost the spaces of a heading or a selector.
        let line = node.text().split(|byte| b"\n{".contains(byte)).next()?.trim_ascii();
        line.iter().filter(|byte| !byte.is_ascii_whitespace()).eq(&key.name).then_some(line)
    };
    let name = String::from_utf8_lossy(spaced().unwrap_or(&key.name));
    let name = name
        .strip_prefix("#")
        .filter(|_| node.language().is_data)
        .map_or(&*name, |rest| rest.trim_start_matches(['#', ' ']));
    let plain = |name: &str| {
        let name = name.trim_matches(['"', '\'']);
        name.split_once('<')
            .filter(|(_, rest)| rest.ends_with('>'))
            .map_or(name, |(bare, _)| bare)
            .to_owned()
    };
    let has_a_receiver =
        || node.children().iter().any(|it| it.field == Some("receiver")) && !node.is_named_call();
    match String::from_utf8_lossy(&key.signature).rsplit_once('\0').filter(|_| has_a_receiver()) {
        Some((_, owner)) => {
            [owner.trim_start_matches('*').split('[').next().unwrap_or_default(), &plain(name)]
                .join(SEPARATOR)
        }
        None => plain(name),
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, Instant};

    use crate::syntax::{Language, Tree};

    #[test]
    fn definitions_have_the_names_that_people_use() {
        for (file, text, wanted) in [
            (
                "a.rs",
                "use a::b;\nimpl<T> Store<T> { fn open() { S { field: 1 } } }\nstruct S { field: u8 }",
                "Store Store::open S S::field",
            ),
            (
                "a.py",
                "import os\nX = f(a=1)\nclass A:\n  @x\n  def f(self):\n    y = 1\n",
                "X A A::f",
            ),
            (
                "a.go",
                "package a\nfunc (s *Store[T]) Open() {}\ntype Store struct { n int }",
                "Store::Open Store Store::n",
            ),
            (
                "a.ts",
                "export class A { f() { return { k: 1 } } }\nexport const g = () => ({ k: 1 });",
                "A A::f g",
            ),
            ("a.java", "class A { int n; void f() {} }", "A A::n A::f"),
            ("a.cs", "namespace N { class A { void F() {} } }", "N N::A N::A::F"),
            ("a.cpp", "void A::f() {}\nclass B { void g(); };", "A::f B B::g"),
            ("a.c", "static int *f(void) { int n; }", "f"),
            ("a.rb", "module M\n  class A\n    def f; end\n  end\nend", "M M::A M::A::f"),
            ("a.php", "<?php class A { function f() {} }", "A A::f"),
            ("a.kt", "class A {\n  fun f() {}\n}", "A A::f"),
            ("a.swift", "class A { func f() {} }", "A A::f"),
            ("a.sh", "f() { :; }", "f"),
            ("a.css", "#a b { color: red; }", "#a b #a b::color"),
            ("a.json", r#"{"a": {"b": 1}}"#, "a a::b"),
            ("a.toml", "[a]\nb = 1\n", "a a::b"),
            ("a.yml", "a:\n  b: 1\n", "a a::b"),
            ("a.md", "# A b\n## C\n", "A b A b::C"),
        ] {
            let language = Language::of(file.as_ref()).unwrap();
            let tree =
                Tree::parse(language, text.as_bytes(), Instant::now() + Duration::from_secs(60))
                    .unwrap();
            assert_eq!(
                tree.symbols().into_iter().map(|it| it.path).collect::<Vec<_>>().join(" "),
                wanted,
                "{file}"
            );
        }
    }
}
