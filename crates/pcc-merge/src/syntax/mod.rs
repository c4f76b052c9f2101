//! Parses text, and says what the nodes mean. That meaning is data, in `grammars/`.
//!
//! This is the only module that uses tree-sitter. It never lets that library's types out, and compiles no query.

pub mod file_kinds;
mod keys;
mod language;
mod line_format;
mod meaning;
mod names;
mod node;
mod pattern;
pub mod shell;
mod symbols;
mod vocabulary;

use std::ops::{ControlFlow, Range};
use std::time::Instant;

use tree_sitter::{InputEdit, ParseOptions, Parser, Point};

pub(crate) use keys::Key;
pub use language::Language;
pub(crate) use line_format::{LineFormat, Role};
pub(crate) use names::{Access, MEMBER_OPERATORS, Name, Names, Owner, ScopeKind};
pub(crate) use node::Node;
pub(crate) use symbols::Symbol;
pub(crate) use vocabulary::VOCABULARY;

/// A parsed text.
pub(crate) struct Tree<'a> {
    language: &'a Language,
    text: &'a [u8],
    tree: tree_sitter::Tree,
}

/// Whole lines of an earlier text that became whole lines of a later one.
pub(crate) struct LineEdit {
    pub old_bytes: Range<usize>,
    pub old_rows: Range<usize>,
    pub new_len: usize,
    pub new_row_count: usize,
}

impl<'a> Tree<'a> {
    /// Returns `None` if the deadline passes.
    pub fn parse(language: &'a Language, text: &'a [u8], deadline: Instant) -> Option<Self> {
        Self::parse_reusing(language, text, None, deadline)
    }

    /// Parses only around the edits, which are in order and lead from this tree's text to the new one.
    pub fn reparse<'b>(
        &self,
        text: &'b [u8],
        edits: &[LineEdit],
        deadline: Instant,
    ) -> Option<Tree<'b>>
    where
        'a: 'b,
    {
        let mut old = self.tree.clone();
        for edit in edits.iter().rev() {
            old.edit(&InputEdit {
                start_byte: edit.old_bytes.start,
                old_end_byte: edit.old_bytes.end,
                new_end_byte: edit.old_bytes.start + edit.new_len,
                start_position: Point::new(edit.old_rows.start, 0),
                old_end_position: Point::new(edit.old_rows.end, 0),
                new_end_position: Point::new(edit.old_rows.start + edit.new_row_count, 0),
            });
        }
        // Those positions are wrong for a last line that has no line ending.
        let ends_in_newline = |edit: &LineEdit| {
            edit.old_bytes.end < self.text.len()
                || self.text.ends_with(b"\n") && text.ends_with(b"\n")
        };
        let reusable = if edits.last().is_none_or(ends_in_newline) { Some(&old) } else { None };
        Tree::parse_reusing(self.language, text, reusable, deadline)
    }

    fn parse_reusing(
        language: &'a Language,
        text: &'a [u8],
        old: Option<&tree_sitter::Tree>,
        deadline: Instant,
    ) -> Option<Self> {
        let mut parser = Parser::new();
        parser.set_language(&language.parser()).ok()?;
        let mut in_time = |_: &_| {
            if Instant::now() < deadline {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            }
        };
        let options = ParseOptions::new().progress_callback(&mut in_time);
        let tree = parser.parse_with_options(
            &mut |offset, _| text.get(offset..).unwrap_or_default(),
            old,
            Some(options),
        )?;
        Some(Self { language, text, tree })
    }

    pub fn text(&self) -> &'a [u8] {
        self.text
    }

    pub fn language(&self) -> &'a Language {
        self.language
    }

    pub fn root(&self) -> Node<'_> {
        Node::root_of(self)
    }

    /// Returns the number of syntax errors.
    pub fn error_count(&self) -> usize {
        let mut pending = vec![self.tree.root_node()];
        let mut count = 0;
        while let Some(node) = pending.pop() {
            let before = pending.len();
            if node.has_error() {
                pending.extend(node.children(&mut node.walk()).filter(|child| child.has_error()));
                // A missing token that the grammar hides has no node of its own.
                count += usize::from(node.is_error() || pending.len() == before);
            }
        }
        count
    }
}
