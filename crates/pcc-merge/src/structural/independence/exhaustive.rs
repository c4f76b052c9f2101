//! Finds new code that must name every member of a type, such as a `match`, a constructor's call or an implementation
//! of an interface. A member that the other side has added to that type would be missing from it.

use std::collections::HashSet;

use crate::analysis::SideChanges;
use crate::model::{BASE, SIDE_PAIRS, other_side};
use crate::syntax::{Node, ScopeKind, Tree};
use crate::text::{contains_bytes, scan, words};

/// The words by which a type's own code can refer to it.
const OWN_TYPE_WORDS: [&[u8]; 4] = [b"Self", b"cls", b"this", b"self"];
/// How many levels of a grammar can lie between a member and the definition of its type.
const MAX_LEVELS_TO_TYPE: usize = 3;

/// Whether one side gave a type a required member, and the other side's new code uses the type without it.
pub fn misses_new_member(trees: &[Tree; 3], changes: &SideChanges) -> bool {
    SIDE_PAIRS.into_iter().any(|(adding_side, using_side)| {
        let extended = names_of_extended_types(trees, changes, adding_side);
        !extended.is_empty()
            && changed_nodes(&trees[using_side], changes, using_side).into_iter().any(|node| {
                node.is_exhaustive()
                    && changes.is_on_new_line(using_side, node.range().start)
                    && names_used_in(node).iter().any(|name| extended.contains(name))
            })
    })
}

/// Returns the names of the old types to which a side added a required member, and the names of their variants.
fn names_of_extended_types(
    trees: &[Tree; 3],
    changes: &SideChanges,
    side: usize,
) -> HashSet<Vec<u8>> {
    let other_text = trees[other_side(side)].text();
    let mut names = HashSet::new();
    for node in changed_nodes(&trees[side], changes, side) {
        if !is_new_requirement(node, changes, side, other_text) {
            continue;
        }
        let Some(owner) = owning_type(node) else { continue };
        if let Some(key) = owner.key()
            && scan::occurs_in(&key.name, trees[BASE].text())
        {
            names.insert(key.name);
        }
        // A `match` may name only the variants.
        let siblings = node.ancestors().next().map(|list| list.parts()).unwrap_or_default();
        let variants = siblings.into_iter().filter(Node::is_enum_member);
        names.extend(variants.filter_map(|variant| Some(variant.key()?.name)));
    }
    names
}

/// Whether a node is a new required member, or a constructor with a new required parameter. What the other side has
/// too does not count, since it was not added without that side's knowledge.
fn is_new_requirement(node: Node, changes: &SideChanges, side: usize, other_text: &[u8]) -> bool {
    let is_new = |node: &Node| changes.is_on_new_line(side, node.range().start);
    if !node.is_constructor() {
        return node.is_required()
            && lacks_default(node)
            && is_new(&node)
            && !scan::occurs_in(node.text(), other_text);
    }

    let Some(list) = node.child("parameters") else { return false };
    let mut parameters = list.parts().into_iter();
    let Some(last_new) =
        parameters.rfind(|parameter| !scan::is_optional(parameter.text()) && is_new(parameter))
    else {
        return false;
    };
    !contains_bytes(other_text, &list.source()[list.range().start..last_new.range().end])
}

/// Returns the named nodes that have changed lines in them.
fn changed_nodes<'a>(tree: &'a Tree, changes: &SideChanges, side: usize) -> Vec<Node<'a>> {
    let mut nodes = Vec::new();
    tree.root().visit(|node| {
        let is_changed = node.is_named() && !changes.in_side_range(side, &node.range()).is_empty();
        if is_changed {
            nodes.push(node);
        }
        is_changed
    });
    nodes
}

fn lacks_default(member: Node) -> bool {
    let is_abstract = member.text().starts_with(b"@");
    let has_default = || member.child("body").is_some() || scan::is_optional(member.text());
    member.is_enum_member() || is_abstract || member.key().is_some() && !has_default()
}

/// Returns the definition of the type that a node is directly a member of.
fn owning_type(member: Node<'_>) -> Option<Node<'_>> {
    for outer in member.ancestors().take(MAX_LEVELS_TO_TYPE) {
        if outer.scope_kind() == Some(ScopeKind::Function) {
            return None;
        }
        if outer.key().is_some() {
            return Some(outer);
        }
    }
    None
}

/// Returns the words of a node. If it starts with `Self` or the like, that adds the names of the definitions around it.
fn names_used_in(node: Node) -> Vec<Vec<u8>> {
    let text = node.text();
    let mut names: Vec<_> = words(text).map(<[u8]>::to_vec).collect();
    let refers_to_own_type =
        words(text).next().is_some_and(|first| OWN_TYPE_WORDS.contains(&first))
            && !text.starts_with(b"self.")
            && !text.starts_with(b"cls.");
    if refers_to_own_type {
        names.extend(node.ancestors().filter_map(|outer| Some(outer.key()?.name)));
    }
    names
}
