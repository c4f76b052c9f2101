//! A node of a parsed text, and the ways from it to other nodes.

use std::ops::Range;

use super::pattern::Pattern;
use super::{Language, Tree};

/// A node of a syntax tree. It is cheap to copy.
#[derive(Clone, Copy)]
pub struct Node<'a> {
    tree: &'a Tree<'a>,
    node: tree_sitter::Node<'a>,
    /// The node's role in its parent, such as `body` or `name`.
    pub field: Option<&'a str>,
    kind: &'a str,
    pub(super) parent_kind: &'a str,
}

impl<'a> Node<'a> {
    pub(super) fn root_of(tree: &'a Tree<'a>) -> Self {
        let node = tree.tree.root_node();
        Self { tree, node, field: None, kind: node.kind(), parent_kind: "" }
    }

    fn kind_of(&self, node: tree_sitter::Node<'a>) -> &'a str {
        let known = self.tree.language.names().kinds.get(usize::from(node.kind_id()));
        known.map_or_else(|| node.kind(), String::as_str)
    }

    fn wrap_child(&self, node: tree_sitter::Node<'a>, field: Option<&'a str>) -> Self {
        Self { tree: self.tree, node, field, kind: self.kind_of(node), parent_kind: self.kind }
    }

    fn child_at(&self, cursor: &tree_sitter::TreeCursor<'a>) -> Self {
        let fields = &self.tree.language.names().fields;
        let field = cursor.field_id().map(|id| &*fields[usize::from(id.get())]);
        self.wrap_child(cursor.node(), field)
    }

    pub fn language(&self) -> &'a Language {
        self.tree.language
    }

    pub fn kind(&self) -> &'a str {
        self.kind
    }

    /// Returns the text of the whole file.
    pub fn source(&self) -> &'a [u8] {
        self.tree.text
    }

    /// Returns the node's bytes without white space at either end, which some grammars include.
    pub fn range(&self) -> Range<usize> {
        let whole = self.tree.text.get(self.node.byte_range()).unwrap_or_default();
        let start = self.node.start_byte() + whole.len() - whole.trim_ascii_start().len();
        start..start + whole.trim_ascii().len()
    }

    pub fn text(&self) -> &'a [u8] {
        self.tree.text.get(self.range()).unwrap_or_default()
    }

    /// Whether the node is anything other than a keyword or punctuation.
    pub fn is_named(&self) -> bool {
        self.node.is_named()
    }

    pub fn is_leaf(&self) -> bool {
        self.node.child_count() == 0
    }

    pub(super) fn is_error(&self) -> bool {
        self.node.is_error()
    }

    pub fn children(&self) -> Vec<Self> {
        let count = self.node.child_count() as usize;
        if count == 0 {
            return Vec::new();
        }
        let mut cursor = self.node.walk();
        let mut children = Vec::with_capacity(count);
        let mut has_next = cursor.goto_first_child();
        while has_next {
            children.push(self.child_at(&cursor));
            has_next = children.len() < count && cursor.goto_next_sibling();
        }
        children
    }

    /// Returns the node's children, other than keywords, punctuation and comments.
    pub fn parts(&self) -> Vec<Self> {
        let mut children = self.children();
        children
            .retain(|child| child.is_named() && !child.is_comment() && !child.text().is_empty());
        children
    }

    /// Whether one of the node's children is in the given field.
    pub fn has_child_field(&self, field: &str) -> bool {
        self.children().iter().any(|child| child.field == Some(field))
    }

    /// Returns the child in a field. That child does not know its own field.
    pub fn child(&self, field: &str) -> Option<Self> {
        Some(self.wrap_child(self.node.child_by_field_name(field)?, None))
    }

    pub(super) fn named_child(&self, index: u32) -> Option<Self> {
        Some(self.wrap_child(self.node.named_child(index)?, None))
    }

    pub(super) fn previous_sibling(&self) -> Option<Self> {
        let node = self.node.prev_named_sibling()?;
        Some(Self { node, field: None, kind: self.kind_of(node), ..*self })
    }

    /// Returns the nodes around this one, from the nearest. They do not know their own fields and parents.
    pub fn ancestors(&self) -> impl Iterator<Item = Self> + use<'a> {
        let start = *self;
        std::iter::successors(self.node.parent(), tree_sitter::Node::parent).map(move |node| Self {
            node,
            field: None,
            kind: start.kind_of(node),
            parent_kind: "",
            ..start
        })
    }

    /// Returns this node and the nodes inside it that hold an offset, from the outermost.
    pub fn path_to(&self, offset: usize) -> impl Iterator<Item = Self> {
        let inner = move |node: &Self| {
            node.children().into_iter().find(|child| child.range().contains(&offset))
        };
        std::iter::successors(Some(*self), inner)
    }

    /// Visits this node and those inside it, in the order of the text. A visit returns whether to visit the children.
    pub fn visit(&self, mut visit: impl FnMut(Self) -> bool) {
        self.walk((), |node, ()| if visit(node) { Some(()) } else { None });
    }

    /// Visits this node and those inside it, in the order of the text. Each visit gets the state that the parent's
    /// visit returned, and returns `None` to leave out the node's children.
    pub fn walk<State>(&self, start: State, mut visit: impl FnMut(Self, &State) -> Option<State>) {
        let mut cursor = self.node.walk();
        let mut open: Vec<(Self, State)> = Vec::new();
        loop {
            let (node, inherited) = match open.last() {
                Some((parent, state)) => (parent.child_at(&cursor), state),
                None => (*self, &start),
            };
            if let Some(state) = visit(node, inherited)
                && cursor.goto_first_child()
            {
                open.push((node, state));
                continue;
            }
            while open.is_empty() || !cursor.goto_next_sibling() {
                if open.pop().is_none() {
                    return;
                }
                cursor.goto_parent();
            }
        }
    }

    pub(super) fn matches_any(&self, patterns: &[Pattern]) -> bool {
        patterns.iter().any(|pattern| self.matches(pattern))
    }

    pub(super) fn matches(&self, pattern: &Pattern) -> bool {
        let is_within = |outer: &Pattern| {
            let nearest =
                self.ancestors().find(|ancestor| Some(ancestor.kind) == outer.kind.as_deref());
            nearest.is_some_and(|ancestor| ancestor.matches(outer))
        };
        let has_second_child =
            |kind: &String| self.node.child(1).is_some_and(|second| second.kind() == kind);
        pattern.kind.as_ref().is_none_or(|kind| kind == self.kind)
            && pattern.parent_kind.as_ref().is_none_or(|kind| kind == self.parent_kind)
            && pattern.field.as_deref().is_none_or(|field| Some(field) == self.field)
            && pattern.has_field.as_ref().is_none_or(|field| self.child(field).is_some())
            && pattern.second_child_kind.as_ref().is_none_or(has_second_child)
            && pattern
                .starts_with
                .as_ref()
                .is_none_or(|start| self.text().starts_with(start.as_bytes()))
            && pattern.within.as_deref().is_none_or(is_within)
    }
}
