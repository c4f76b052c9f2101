//! A node of a parsed text, and what its language's file says of it.

use std::ops::Range;

use super::{Language, Tree};

#[derive(Clone, Copy)]
pub struct Node<'a> {
    tree: &'a Tree<'a>,
    node: tree_sitter::Node<'a>,
    /// Its role in its parent.
    pub field: Option<&'a str>,
    parent_kind: &'a str,
}

/// What a definition is known by, without white space.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    pub name: Vec<u8>,
    /// Its kind, and what else tells it from others of that name, such as parameters.
    pub signature: Vec<u8>,
}

impl Key {
    pub fn kind(&self) -> &[u8] {
        self.signature.split(|byte| *byte == 0).next().unwrap_or_default()
    }
}

fn lists(kinds: &[String], kind: &str) -> bool {
    kinds.iter().any(|listed| listed == kind)
}

impl<'a> Node<'a> {
    pub(super) fn root_of(tree: &'a Tree<'a>) -> Self {
        Self { tree, node: tree.tree.root_node(), field: None, parent_kind: "" }
    }

    pub fn language(&self) -> &'a Language {
        self.tree.language
    }

    pub fn kind(&self) -> &'a str {
        self.node.kind()
    }

    /// Without white space at either end, which some grammars count in.
    pub fn range(&self) -> Range<usize> {
        let whole = self.tree.text.get(self.node.byte_range()).unwrap_or_default();
        let start = self.node.start_byte() + whole.len() - whole.trim_ascii_start().len();
        start..start + whole.trim_ascii().len()
    }

    pub fn text(&self) -> &'a [u8] {
        self.tree.text.get(self.range()).unwrap_or_default()
    }

    pub fn children(&self) -> Vec<Self> {
        let (mut cursor, mut children) = (self.node.walk(), Vec::new());
        let mut has_one = cursor.goto_first_child();
        while has_one {
            children.push(Self {
                node: cursor.node(),
                field: cursor.field_name(),
                parent_kind: self.kind(),
                ..*self
            });
            has_one = cursor.goto_next_sibling();
        }
        children
    }

    /// False for keywords and punctuation.
    pub fn is_named(&self) -> bool {
        self.node.is_named()
    }

    pub fn is_comment(&self) -> bool {
        self.kind().ends_with("comment")
    }

    pub fn operator(&self) -> Option<&'a [u8]> {
        self.children()
            .iter()
            .find(|child| matches!(child.field, Some("operator" | "operators")))
            .map(Self::text)
    }

    pub fn has_a_compound_operand(&self) -> bool {
        self.children().iter().any(|child| child.operator().is_some())
    }

    pub fn has_an_operator(&self) -> bool {
        self.children().iter().any(|child| {
            matches!(child.field, Some("operator" | "operators" | "left" | "condition"))
        })
    }

    pub fn is_prose(&self) -> bool {
        self.is_comment() || lists(&self.tree.language.prose, self.kind())
    }

    /// Whether white space in it has a meaning of its own.
    pub fn is_literal(&self) -> bool {
        self.is_named()
            && (self.kind().contains("string") && self.kind() != "concatenated_string"
                || lists(&self.tree.language.atomic, self.kind()))
    }

    /// Whether it is merged as text, and never by its parts.
    pub fn is_atomic(&self) -> bool {
        self.node.child_count() == 0
            || self.node.is_error()
            || self.is_comment()
            || self.is_literal()
    }

    /// Whether it belongs to the node after it, as an attribute does.
    pub fn is_attached(&self) -> bool {
        lists(&self.tree.language.attached, self.kind())
    }

    pub fn is_import(&self) -> bool {
        self.is_named() && lists(&self.tree.language.imports, self.kind())
    }

    fn is_among(&self, kinds: &[String]) -> bool {
        kinds.iter().any(|listed| {
            listed == self.kind() || listed.split_once('>') == Some((self.parent_kind, self.kind()))
        })
    }

    /// Whether the order of the definitions and imports in it means nothing.
    pub fn is_unordered(&self) -> bool {
        self.is_among(&self.tree.language.unordered)
    }

    /// Whether the order of anything in it means nothing.
    pub fn is_set(&self) -> bool {
        self.is_among(&self.tree.language.sets)
    }

    pub fn is_in_a_set(&self) -> bool {
        lists(&self.tree.language.sets, self.parent_kind)
    }

    /// Whether it is a call that stands for a definition, as a test with a title does.
    pub fn is_named_call(&self) -> bool {
        self.named_call().is_some()
    }

    fn named_call(&self) -> Option<Key> {
        let text = self.text();
        let function = self
            .tree
            .language
            .named_calls
            .iter()
            .find_map(|name| text.strip_prefix(name.as_bytes()))?;
        let arguments =
            function.strip_prefix(b"(").or_else(|| function.strip_prefix(b" "))?.trim_ascii_start();
        let (quote, title) =
            arguments.split_first().filter(|(quote, _)| b"'\"`".contains(quote))?;
        let end = (0..title.len())
            .find(|at| title[*at] == *quote && (*at == 0 || title[at - 1] != b'\\'))?;
        Some(Key {
            name: title[..end].to_vec(),
            signature: text[..text.len() - function.len()].to_vec(),
        })
    }

    pub fn key(&self) -> Option<Key> {
        let language = self.tree.language;
        if lists(&language.wrappers, self.kind()) {
            // One that holds several definitions is none of them.
            let mut keys = self.children().into_iter().filter_map(|child| child.key());
            return keys.next().filter(|_| keys.next().is_none()).or_else(|| self.named_call());
        }
        let Some((name, rest)) = language
            .definitions
            .get(self.kind())
            .filter(|_| self.is_named())
            .and_then(|paths| paths.split_first())
        else {
            return self.named_call().filter(|_| self.kind() == "call");
        };
        let squeezed =
            |node: Self| node.text().iter().copied().filter(|byte| !byte.is_ascii_whitespace());
        let mut signature = Vec::from(self.kind());
        for path in rest {
            let part = self.select(path.trim_end_matches('?'));
            if part.is_none() && !path.ends_with('?') {
                return None;
            }
            signature.extend([0].into_iter().chain(part.into_iter().flat_map(squeezed)));
        }
        Some(Key { name: squeezed(self.select(name)?).collect(), signature })
    }

    fn select(&self, path: &str) -> Option<Self> {
        let by_field = |from: &Self, field: &str| {
            Some(Self { node: from.node.child_by_field_name(field)?, ..*from })
        };
        path.split('.').filter(|step| !step.is_empty()).try_fold(*self, |from, step| {
            if let Some(kind) = step.strip_prefix('@') {
                from.children().into_iter().find(|child| child.kind() == kind)
            } else if let Some(place) = step.strip_prefix('#') {
                Some(Self { node: from.node.named_child(place.parse().ok()?)?, ..from })
            } else if let Some(field) = step.strip_suffix('*') {
                std::iter::successors(by_field(&from, field), |inner| by_field(inner, field)).last()
            } else {
                by_field(&from, step)
            }
        })
    }
}
