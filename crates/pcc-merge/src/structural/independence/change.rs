//! Analyzes one side's change to one entry of a list, down to the statements in that entry which it concerns.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::ops::Range;
use std::time::Instant;

use super::effects::{CodeAge, Effects};
use crate::analysis::{Entry, SideChanges, holds_statements};
use crate::model::MAX_TIME;
use crate::structural::order::Change;
use crate::syntax::Node;
use crate::text::{diff_hunks, hash_of, unchanged_pairs};

/// A change together with what has been found out about it. Each finding costs a walk, and is made when first needed.
pub struct AnalyzedChange<'a> {
    pub change: Change<'a>,
    /// The numbers of the line conflicts that the change is in, in order.
    pub line_conflicts: Vec<usize>,
    line_changes: &'a SideChanges<'a>,
    statements: OnceCell<[Vec<Statement<'a>>; 2]>,
    effects: OnceCell<Effects<'a>>,
}

/// A simple statement, or a compound one without the statements inside it. The statement for an entry itself is
/// called the entry's *head*.
pub struct Statement<'a> {
    pub node: Node<'a>,
    pub tokens: Vec<&'a [u8]>,
    /// The index of the statement around this one. Only the head has none.
    outer: Option<usize>,
    pub is_changed: bool,
}

impl<'a> Statement<'a> {
    fn new(node: Node<'a>, outer: Option<usize>) -> Self {
        Self { node, tokens: Vec::new(), outer, is_changed: false }
    }
}

impl<'a> AnalyzedChange<'a> {
    pub fn new(change: Change<'a>, line_changes: &'a SideChanges<'a>) -> Self {
        let in_old =
            change.old.map(|old| line_changes.in_base_range(change.side, &old.full_range()));
        let in_new =
            change.new.map(|new| line_changes.in_side_range(change.side, &new.full_range()));
        let in_either = in_old.into_iter().chain(in_new).flatten();
        let mut line_conflicts: Vec<_> =
            in_either.filter_map(|lines| lines.line_conflict).collect();
        line_conflicts.sort_unstable();
        line_conflicts.dedup();
        Self {
            change,
            line_conflicts,
            line_changes,
            statements: OnceCell::new(),
            effects: OnceCell::new(),
        }
    }

    /// Returns the entry as it is now, or as it was if it is removed.
    pub fn entry(&self) -> &'a Entry<'a> {
        self.change.new.or(self.change.old).expect("a change has an old entry or a new one")
    }

    pub fn old_node(&self) -> Option<Node<'a>> {
        self.change.old?.node
    }

    pub fn new_node(&self) -> Option<Node<'a>> {
        self.change.new?.node
    }

    pub fn is_addition(&self) -> bool {
        self.change.old.is_none()
    }

    pub fn is_removal(&self) -> bool {
        self.change.new.is_none()
    }

    /// Whether the entry was edited where it is, as opposed to added, removed or moved.
    pub fn is_edit_in_place(&self) -> bool {
        !self.is_addition() && !self.is_removal() && !self.change.is_moved
    }

    pub fn changes_attributes(&self) -> bool {
        let attributes = |entry: Option<&Entry>| entry.map(|entry| entry.attributes_hash);
        self.is_edit_in_place() && attributes(self.change.old) != attributes(self.change.new)
    }

    /// Whether the change concerns the entry as a whole, so that its statements need not be compared.
    fn changes_whole_entry(&self) -> bool {
        !self.is_edit_in_place() || self.changes_attributes() || self.entry().node.is_none()
    }

    /// Whether more changed than comments, white space, quotes and separators.
    pub fn changes_code(&self) -> bool {
        !self.entry().is_comment()
            && (self.changes_whole_entry()
                || self.statements().iter().flatten().any(|statement| statement.is_changed))
    }

    /// Whether the entry changed outside the blocks and the lists of members in it.
    pub fn changes_head(&self) -> bool {
        self.changes_whole_entry() || self.heads().into_iter().flatten().any(|head| head.is_changed)
    }

    /// Returns the head of the old entry and that of the new one.
    pub fn heads(&self) -> [Option<&Statement<'a>>; 2] {
        self.statements().each_ref().map(|statements| statements.first())
    }

    /// Returns the tokens that the head has in only one of its versions.
    pub fn changed_head_tokens(&self) -> Vec<&'a [u8]> {
        let [old, new] = self.heads().map(|head| {
            head.into_iter().flat_map(|head| head.tokens.iter().copied()).collect::<HashSet<_>>()
        });
        old.symmetric_difference(&new).copied().collect()
    }

    /// Returns the statements of the new entry that differ from the old one's.
    pub fn changed_new_statements(&self) -> impl Iterator<Item = &Statement<'a>> {
        let [_, new] = self.statements();
        new.iter().filter(|statement| statement.is_changed)
    }

    /// Returns, for the old entry and for the new one, the head and then the statements that have changed lines.
    fn statements(&self) -> &[Vec<Statement<'a>>; 2] {
        self.statements.get_or_init(|| {
            let side = self.change.side;
            let mut old = statements_in(self.old_node(), |range| {
                self.line_changes
                    .in_base_range(side, range)
                    .iter()
                    .any(|lines| !lines.old_bytes.is_empty())
            });
            let mut new = statements_in(self.new_node(), |range| {
                self.line_changes
                    .in_side_range(side, range)
                    .iter()
                    .any(|lines| !lines.new_bytes.is_empty())
            });
            unmark_reformatted(&mut old, &mut new);
            [old, new]
        })
    }

    /// Returns what the changed code reads, writes and does, before and after the change.
    pub fn effects(&self) -> &Effects<'a> {
        self.effects.get_or_init(|| {
            let mut effects = Effects::default();
            if self.is_edit_in_place() {
                let [old, new] = self.statements();
                add_changed_statements(&mut effects, old, CodeAge::Old);
                add_changed_statements(&mut effects, new, CodeAge::New);
                return effects;
            }
            if let Some(node) = self.old_node() {
                effects.add_statement(node, CodeAge::Old);
            }
            if let Some(node) = self.new_node() {
                effects.add_statement(node, CodeAge::New);
            }
            effects
        })
    }
}

fn add_changed_statements<'a>(
    effects: &mut Effects<'a>,
    statements: &[Statement<'a>],
    age: CodeAge,
) {
    for statement in statements.iter().filter(|statement| statement.is_changed) {
        let enclosing = std::iter::successors(statement.outer, |index| statements[*index].outer);
        // A changed statement has been added with all that is inside it.
        if enclosing.clone().any(|index| statements[index].is_changed) {
            continue;
        }
        effects.add_statement(statement.node, age);
        for index in enclosing {
            effects.add_condition(&statements[index].tokens);
        }
    }
}

/// What a node inherits from its parent while statements are collected.
#[derive(Clone, Copy)]
struct Enclosing {
    /// The index of the statement that the parent is a part of.
    statement: usize,
    holds_statements: bool,
}

/// Returns the head of a node, and then the statements inside it that have changed lines.
fn statements_in<'a>(
    root: Option<Node<'a>>,
    has_changed_lines: impl Fn(&Range<usize>) -> bool,
) -> Vec<Statement<'a>> {
    let Some(root) = root else { return Vec::new() };
    let mut statements = vec![Statement::new(root, None)];
    root.walk(Enclosing { statement: 0, holds_statements: false }, |node, enclosing| {
        if node.is_prose() {
            return None;
        }
        let mut current = enclosing.statement;
        if enclosing.holds_statements && node.is_named() {
            if !has_changed_lines(&node.range()) {
                return None;
            }
            statements.push(Statement::new(node, Some(current)));
            current = statements.len() - 1;
        }
        if !node.is_atomic() {
            return Some(Enclosing {
                statement: current,
                holds_statements: holds_statements(node),
            });
        }

        let is_block_brace = enclosing.holds_statements && matches!(node.kind(), "{" | "}");
        if !is_block_brace && !matches!(node.kind(), "," | ";") {
            let statement = &mut statements[current];
            match plain_string_contents(node.text()) {
                Some(contents) => statement.tokens.extend([b"\"", contents]),
                None => statement.tokens.push(node.text()),
            }
            statement.is_changed |= has_changed_lines(&node.range());
        }
        None
    });
    statements
}

/// Returns the contents of a string that means the same in either kind of quotes.
fn plain_string_contents(token: &[u8]) -> Option<&[u8]> {
    let [b'"' | b'\'', contents @ .., b'"' | b'\''] = token else { return None };
    if contents.iter().any(|byte| b"$#\\".contains(byte)) { None } else { Some(contents) }
}

/// Marks as unchanged the statements whose lines changed while their tokens did not.
fn unmark_reformatted<'a>(old: &mut [Statement<'a>], new: &mut [Statement<'a>]) {
    let [old_head, old @ ..] = old else { return };
    let [new_head, new @ ..] = new else { return };
    old_head.is_changed = old_head.tokens != new_head.tokens;
    new_head.is_changed = old_head.is_changed;

    let [mut old, mut new] = [old, new].map(|statements| {
        statements.iter_mut().filter(|statement| statement.is_changed).collect::<Vec<_>>()
    });
    // A statement that went into another block, or out of one, has changed too.
    let hashes = |statements: &[&mut Statement]| -> Vec<u64> {
        statements
            .iter()
            .map(|statement| hash_of((&statement.tokens, statement.outer == Some(0))))
            .collect()
    };
    let hunks = diff_hunks(&hashes(&old), &hashes(&new), Instant::now() + MAX_TIME);
    for (in_old, in_new) in unchanged_pairs(&hunks, old.len()) {
        old[in_old].is_changed = false;
        new[in_new].is_changed = false;
    }
}
