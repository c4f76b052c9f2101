//! A node's children as the merge sees them. Each child is an *entry*, together with its comments, its attributes
//! and its separator.

use std::ops::Range;

use crate::syntax::{Key, Node, ScopeKind};
use crate::text::{
    count_newlines, hash_of, hash_without_whitespace, indent_before, offset_in, words,
};

/// One child of a node. Its five ranges follow each other in the text, and any but the core may be empty.
#[derive(Clone)]
pub struct Entry<'a> {
    /// This is `None` for text that the grammar gives no node.
    pub node: Option<Node<'a>>,
    /// The white space before the entry.
    pub gap: Range<usize>,
    /// The comments and attributes above the node.
    pub leading: Range<usize>,
    /// The node's own text.
    pub core: Range<usize>,
    /// The comma or semicolon after the node.
    pub separator: Range<usize>,
    /// A comment on the line where the node ends.
    pub trailing_comment: Range<usize>,
    pub key: Option<Key>,
    /// A hash of the core, without its white space.
    pub hash: u64,
    /// A hash of the attributes above the node, which is 0 if it has none.
    pub attributes_hash: u64,
    /// Whether the entry's position among its siblings means nothing.
    pub commutes: bool,
}

impl<'a> Entry<'a> {
    /// Makes an entry that has only a gap and a core.
    fn new(node: Option<Node<'a>>, gap_start: usize, core: Range<usize>) -> Self {
        Self {
            node,
            gap: gap_start..core.start,
            leading: core.start..core.start,
            separator: core.end..core.end,
            trailing_comment: core.end..core.end,
            core,
            key: None,
            hash: 0,
            attributes_hash: 0,
            commutes: false,
        }
    }

    /// Returns the range of everything but the gap.
    pub fn full_range(&self) -> Range<usize> {
        self.leading.start..self.trailing_comment.end
    }

    pub fn kind(&self) -> &'a str {
        self.node.map_or("", |node| node.kind())
    }

    pub fn field(&self) -> Option<&'a str> {
        self.node?.field
    }

    /// Returns the name that the entry defines.
    pub fn name(&self) -> Option<&[u8]> {
        self.key.as_ref().map(|key| &key.name[..])
    }

    /// Whether the entry has a node, and that node passes a test.
    pub fn node_is(&self, test: impl FnOnce(&Node<'a>) -> bool) -> bool {
        self.node.as_ref().is_some_and(test)
    }

    /// Whether the entry gives a variable a new value that it computes from the old one, as `text = trim(text)` does.
    pub fn is_update(&self) -> bool {
        let Some((node, name)) = self.node.zip(self.name()) else { return false };
        let last_word = words(name).last();
        !self.commutes
            && node.scope_kind().is_none()
            && words(node.text()).filter(|word| Some(*word) == last_word).count() > 1
    }

    pub fn is_comment(&self) -> bool {
        self.node_is(Node::is_comment)
    }

    pub fn is_import(&self) -> bool {
        self.node_is(Node::is_import)
    }

    /// Whether the entry is a keyword or punctuation, such as a bracket.
    pub fn is_delimiter(&self) -> bool {
        !self.node_is(Node::is_named)
    }

    pub fn is_keyword(&self) -> bool {
        self.is_delimiter() && self.kind().starts_with(char::is_alphabetic)
    }

    /// Whether the entry is a real member of its list, and neither a delimiter nor a comment.
    pub fn is_element(&self) -> bool {
        !self.is_delimiter() && !self.is_comment()
    }

    /// Makes the next child this entry's separator or trailing comment if it is one, and returns whether it was.
    fn attach_following(&mut self, next: &Self, text: &[u8]) -> bool {
        if !self.is_element() || !self.trailing_comment.is_empty() {
            return false;
        }
        if next.is_delimiter() && self.separator.is_empty() && matches!(next.kind(), "," | ";") {
            self.separator.end = next.core.end;
            self.trailing_comment = next.trailing_comment.clone();
            return true;
        }
        let is_trailing_comment = next.is_comment()
            && !text[next.gap.start..next.core.end].contains(&b'\n')
            && is_at_line_end(text, next.core.end);
        if is_trailing_comment {
            self.trailing_comment.end = next.core.end;
        }
        is_trailing_comment
    }

    /// Whether this entry is an attribute or a comment that belongs to the entry below it.
    fn belongs_to(&self, below: &Self, text: &[u8]) -> bool {
        let is_comment_directly_above = self.is_comment()
            && count_newlines(&text[below.gap.clone()]) == 1
            && indent_before(text, self.core.start).is_some();
        // A comment above an import is mostly about all of them, or about the file.
        self.node_is(Node::is_attached) || is_comment_directly_above && !below.is_import()
    }
}

/// The entries of one version of a node, with the text of that version's file.
pub struct EntryList<'a, 'b> {
    pub text: &'b [u8],
    pub entries: &'b [Entry<'a>],
}

impl<'a, 'b> EntryList<'a, 'b> {
    pub fn core_text(&self, entry: &Entry) -> &'b [u8] {
        &self.text[entry.core.clone()]
    }

    pub fn elements(&self) -> impl DoubleEndedIterator<Item = &'b Entry<'a>> + use<'a, 'b> {
        self.entries.iter().filter(|entry| entry.is_element())
    }

    pub fn has_commas(&self) -> bool {
        self.entries.iter().any(|entry| self.text[entry.separator.clone()].ends_with(b","))
    }
}

/// Returns the entries of a node. `range` is the node's own range, or for the root the whole text.
pub fn entries_of<'a>(parent: Node<'a>, text: &[u8], range: Range<usize>) -> Vec<Entry<'a>> {
    let is_set = parent.is_set();
    let is_unordered = parent.is_unordered();

    let mut entries: Vec<Entry> = Vec::new();
    for mut entry in one_entry_per_child(parent, text, range) {
        if entries.last_mut().is_some_and(|last| last.attach_following(&entry, text)) {
            continue;
        }
        if entry.is_element() && !entry.node_is(Node::is_attached) {
            while let Some(above) = entries.pop_if(|above| above.belongs_to(&entry, text)) {
                if !above.is_comment() {
                    entry.attributes_hash = hash_of((entry.attributes_hash, above.hash));
                }
                entry.gap = above.gap;
                entry.leading.start = above.leading.start;
            }
        }

        entry.key = entry.node.and_then(|node| node.key());
        entry.hash = hash_without_whitespace(&text[entry.core.clone()]);
        let is_definition = entry.key.is_some()
            || entry.node_is(Node::is_group)
            || entry.is_import()
            || entry.is_comment();
        entry.commutes = is_set && !entry.is_delimiter()
            || is_unordered && is_definition
            || entry.node_is(Node::is_named_call);
        entries.push(entry);
    }
    entries
}

/// Returns an entry for each child, and for any text between children that the grammar gives no node.
fn one_entry_per_child<'a>(parent: Node<'a>, text: &[u8], range: Range<usize>) -> Vec<Entry<'a>> {
    let entry_for_text_in = |between: Range<usize>| {
        let content = text[between.clone()].trim_ascii();
        if content.is_empty() {
            return None;
        }
        let start = offset_in(text, content);
        Some(Entry::new(None, between.start, start..start + content.len()))
    };

    let mut entries = Vec::new();
    let mut offset = range.start;
    for child in flattened_children(parent) {
        let core = child.range();
        if core.is_empty() || core.start < offset || core.end > range.end {
            continue;
        }
        if let Some(entry) = entry_for_text_in(offset..core.start) {
            offset = entry.core.end;
            entries.push(entry);
        }
        entries.push(Entry::new(Some(child), offset, core.clone()));
        offset = core.end;
    }
    entries.extend(entry_for_text_in(offset..range.end));
    entries
}

/// Returns a node's children. For a list that the grammar nests two items at a time, it returns all the items.
fn flattened_children(parent: Node) -> Vec<Node> {
    if !parent.is_chain() {
        return parent.children();
    }
    let mut children = Vec::new();
    let mut pending = vec![parent];
    while let Some(node) = pending.pop() {
        if node.kind() == parent.kind() {
            pending.extend(node.children().into_iter().rev());
        } else {
            children.push(node);
        }
    }
    children
}

fn is_at_line_end(text: &[u8], offset: usize) -> bool {
    text[offset..].iter().find(|byte| !b" \t\r".contains(byte)).is_none_or(|byte| *byte == b'\n')
}

/// Whether each child of a node is a statement or a member of its own, and not a part of one value.
pub fn holds_statements(node: Node) -> bool {
    let is_value = || node.takes_commas() && node.scope_kind() != Some(ScopeKind::Type);
    node.is_block()
        || node.is_unordered()
            && !node.holds_arguments()
            && (node.language().is_data || !is_value())
}
