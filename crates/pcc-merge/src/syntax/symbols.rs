//! The definitions of a text, by the names that people use for them, such as `Store::open`.

use std::ops::Range;

use pcc_core::claim::SYMBOL_SEPARATOR;

use super::{Key, Node, Tree};
use crate::text::{count_newlines, indent_before};

/// Data can nest without end, and nobody names a key that is deeper than this.
const MAX_SYMBOL_DEPTH: usize = 32;
/// In code, definitions are searched for this many levels below the previous one.
const MAX_DISTANCE: usize = 2;

#[derive(Clone)]
pub struct Symbol<'a> {
    /// The definition's name, after the names of those around it.
    pub path: String,
    /// The range of the definition with the comments and attributes above it.
    pub range: Range<usize>,
    pub node: Node<'a>,
}

impl Tree<'_> {
    /// Returns the symbols in the order of the text, each before those inside it. What a function defines is a part
    /// of that function, and no symbol.
    pub fn symbols(&self) -> Vec<Symbol<'_>> {
        let mut symbols = Vec::new();
        self.collect_symbols(self.root(), "", 0, 0, &mut symbols);
        symbols
    }

    /// `depth` is how far `parent` lies below the root, and `distance` how far below the nearest definition.
    fn collect_symbols<'a>(
        &self,
        parent: Node<'a>,
        outer_path: &str,
        depth: usize,
        distance: usize,
        symbols: &mut Vec<Symbol<'a>>,
    ) {
        if depth >= MAX_SYMBOL_DEPTH {
            return;
        }
        let holds_definitions = parent.is_unordered();
        let mut comments_above: Option<Range<usize>> = None;
        for node in parent.children().into_iter().filter(Node::is_named) {
            let range = node.range();
            let is_directly_above = |above: &Range<usize>| {
                let gap = self.text.get(above.end..range.start);
                gap.is_some_and(|gap| count_newlines(gap) < 2)
            };
            let start = comments_above
                .take()
                .filter(is_directly_above)
                .map_or(range.start, |above| above.start);

            if node.is_attached() || node.is_comment() {
                if node.is_attached() || indent_before(self.text, start).is_some() {
                    comments_above = Some(start..range.end);
                }
            } else if node.is_import() {
                continue;
            } else if holds_definitions && let Some(key) = node.key() {
                let name = display_name(node, &key);
                let path = if outer_path.is_empty() {
                    name
                } else {
                    [outer_path, &name].join(SYMBOL_SEPARATOR)
                };
                symbols.push(Symbol { path: path.clone(), range: start..range.end, node });
                self.collect_symbols(node, &path, depth + 1, 0, symbols);
            } else if !node.is_atomic()
                && !is_call_or_function(node)
                && !is_call_or_function(parent)
                && (self.language.is_data || distance < MAX_DISTANCE || node.is_unordered())
            {
                self.collect_symbols(node, outer_path, depth + 1, distance + 1, symbols);
            }
        }
    }
}

fn is_call_or_function(node: Node) -> bool {
    ["function", "method", "constructor", "call", "lambda"]
        .iter()
        .any(|word| node.kind().contains(word))
}

/// Returns a definition's name as people write it. A method that is defined outside its type has the type's name too.
fn display_name(node: Node, key: &Key) -> String {
    // The key has lost the spaces of a heading or a selector, so the text is preferred where it says the same.
    let heading =
        node.text().split(|byte| b"\n{".contains(byte)).next().unwrap_or_default().trim_ascii();
    let heading_is_name = heading.iter().filter(|byte| !byte.is_ascii_whitespace()).eq(&key.name);
    let name = String::from_utf8_lossy(if heading_is_name { heading } else { &key.name });

    let mut name = &*name;
    if node.language().is_data && name.starts_with('#') {
        name = name.trim_start_matches(['#', ' ']);
    }
    name = name.trim_matches(['"', '\'']);
    if let Some((without_type_arguments, rest)) = name.split_once('<')
        && rest.ends_with('>')
    {
        name = without_type_arguments;
    }

    if let Some((_, receiver)) = String::from_utf8_lossy(&key.signature).rsplit_once('\0')
        && node.has_child_field("receiver")
        && !node.is_named_call()
    {
        let type_name = receiver.trim_start_matches('*').split('[').next().unwrap_or_default();
        return [type_name, name].join(SYMBOL_SEPARATOR);
    }
    name.to_owned()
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
                tree.symbols().into_iter().map(|symbol| symbol.path).collect::<Vec<_>>().join(" "),
                wanted,
                "{file}"
            );
        }
    }
}
