//! Finds statements that a merge by lines has put after a `return`, or after another statement that leaves its block.

use crate::model::{Fault, SIDES};
use crate::syntax::{Node, Tree};
use crate::text::first_line;

/// Checks that each unreachable statement of the result is also unreachable on a side.
pub fn check(trees: &[Tree; 3], result: &Tree) -> Result<(), Fault> {
    let mut statements = unreachable_statements(result);
    for side in SIDES {
        if !statements.is_empty() {
            let on_side = unreachable_statements(&trees[side]);
            statements.retain(|statement| !on_side.contains(statement));
        }
    }
    super::fail_for(Fault::ChangeLost, statements.first().copied())
}

/// Returns the first line of each statement that directly follows an exit.
fn unreachable_statements<'a>(tree: &'a Tree) -> Vec<&'a [u8]> {
    let mut statements = Vec::new();
    tree.root().visit(|node| {
        if node.is_block() {
            let parts = node.parts();
            let mut from_exit = parts.iter().skip_while(|part| !part.is_exit());
            statements.extend(from_exit.nth(1).map(Node::text).map(first_line));
        }
        true
    });
    statements
}
