//! A node's children as the merge sees them: each with its comments, its attributes and its separator.

use std::ops::Range;

use crate::diff::{hash_of, line_ends, squeezed_hash};
use crate::syntax::{Key, Node};

/// Its parts follow each other in the text, and any but the core may be empty.
#[derive(Clone)]
pub struct Entry<'a> {
    /// `None` for text that the grammar gives no node.
    pub node: Option<Node<'a>>,
    /// White space.
    pub gap: Range<usize>,
    /// Comments and attributes above it.
    pub above: Range<usize>,
    pub core: Range<usize>,
    pub separator: Range<usize>,
    /// A comment on the line where it ends.
    pub beside: Range<usize>,
    pub key: Option<Key>,
    /// Of its core, without white space.
    pub hash: u64,
    /// A hash of the attributes above it, which is 0 if it has none.
    pub attributes: u64,
    /// Whether its place among its siblings means nothing.
    pub commutes: bool,
}

impl<'a> Entry<'a> {
    fn bare(node: Option<Node<'a>>, after: usize, core: Range<usize>) -> Self {
        let start = core.start;
        let end = core.end;
        Self {
            node,
            gap: after..start,
            above: start..start,
            core,
            separator: end..end,
            beside: end..end,
            key: None,
            hash: 0,
            attributes: 0,
            commutes: false,
        }
    }

    pub fn whole(&self) -> Range<usize> {
        self.above.start..self.beside.end
    }

    pub fn kind(&self) -> &'a str {
        self.node.map_or("", |node| node.kind())
    }

    pub fn field(&self) -> Option<&'a str> {
        self.node?.field
    }

    pub fn is_comment(&self) -> bool {
        self.node.is_some_and(|node| node.is_comment())
    }

    pub fn is_import(&self) -> bool {
        self.node.is_some_and(|node| node.is_import())
    }

    /// A keyword or a bracket.
    pub fn is_delimiter(&self) -> bool {
        self.node.is_none_or(|node| !node.is_named())
    }

    pub fn is_element(&self) -> bool {
        !self.is_delimiter() && !self.is_comment()
    }
}

/// A node's children, or all the links of a chain.
fn parts(parent: Node) -> Vec<Node> {
    if !parent.is_a_chain() {
        return parent.children();
    }
    let mut links = Vec::new();
    let mut pending = vec![parent];
    while let Some(node) = pending.pop() {
        if node.kind() == parent.kind() {
            pending.extend(node.children().into_iter().rev())
        } else {
            links.push(node)
        }
    }
    links
}

/// `range` is the parent's, and for the root the whole text.
pub fn entries<'a>(parent: Node<'a>, text: &[u8], range: Range<usize>) -> Vec<Entry<'a>> {
    let mut plain = Vec::new();
    let mut at = range.start;
    let children = parts(parent).into_iter().map(|child| (Some(child), child.range()));
    for (node, core) in
        children.filter(|(_, core)| !core.is_empty()).chain([(None, range.end..range.end)])
    {
        if core.start < at || core.end > range.end {
            continue;
        }
        let between = &text[at..core.start];
        if !between.trim_ascii().is_empty() {
            let start = core.start - between.trim_ascii_start().len();
            plain.push(Entry::bare(None, at, start..start + between.trim_ascii().len()));
            at = start + between.trim_ascii().len();
        }
        if node.is_some() {
            plain.push(Entry::bare(node, at, core.clone()));
            at = core.end;
        }
    }
    let is_set = parent.is_set();
    let is_unordered = parent.is_unordered();
    let mut list: Vec<Entry> = Vec::new();
    for mut entry in plain {
        let last = list.last_mut().filter(|last| last.is_element() && last.beside.is_empty());
        match last {
            Some(last)
                if entry.is_delimiter()
                    && last.separator.is_empty()
                    && [",", ";"].contains(&entry.kind()) =>
            {
                (last.separator.end, last.beside) = (entry.core.end, entry.beside);
                continue;
            }
            Some(last)
                if entry.is_comment()
                    && line_ends(&text[entry.gap.start..entry.core.end]) == 0
                    && ends_its_line(text, entry.core.end) =>
            {
                last.beside.end = entry.core.end;
                continue;
            }
            _ => {}
        }
        let belongs_below = |above: &mut Entry, below: &Entry| {
            let is_a_heading = above.is_comment()
                && line_ends(&text[below.gap.clone()]) == 1
                && starts_its_line(text, above.core.start);
            // A comment above an import is mostly about all of them, or about the file.
            above.node.is_some_and(|node| node.is_attached()) || is_a_heading && !below.is_import()
        };
        if entry.is_element() && !entry.node.is_some_and(|node| node.is_attached()) {
            while let Some(above) = list.pop_if(|above| belongs_below(above, &entry)) {
                if !above.is_comment() {
                    entry.attributes = hash_of((entry.attributes, above.hash));
                }
                entry.gap = above.gap;
                entry.above.start = above.above.start;
            }
        }
        entry.key = entry.node.and_then(|node| node.key());
        entry.hash = squeezed_hash(&text[entry.core.clone()]);
        let is_a_definition = entry.key.is_some()
            || entry.node.is_some_and(|node| node.is_a_group())
            || entry.is_import()
            || entry.is_comment();
        entry.commutes = is_set && !entry.is_delimiter()
            || is_unordered && is_a_definition
            || entry.node.is_some_and(|node| node.is_named_call());
        list.push(entry);
    }
    list
}

/// The white space before a place, if nothing else is on its line before it.
pub fn indent_at(text: &[u8], at: usize) -> Option<&[u8]> {
    let len = text[..at].iter().rev().take_while(|byte| b" \t".contains(byte)).count();
    (len == at || text[at - len - 1] == b'\n').then(|| &text[at - len..at])
}

fn starts_its_line(text: &[u8], at: usize) -> bool {
    indent_at(text, at).is_some()
}

fn ends_its_line(text: &[u8], at: usize) -> bool {
    text[at..].iter().find(|byte| !b" \t\r".contains(byte)).is_none_or(|byte| *byte == b'\n')
}
