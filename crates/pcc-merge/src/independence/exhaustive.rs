//! Finds new code that must name every member of a type, such as a `match`, a constructor's call or an implementation
//! of an interface. A member that the other side has added to that type would be missing from it.

use std::collections::HashSet;

use crate::chunk::{BASE, OURS, THEIRS};
use crate::diff::words;
use crate::edits::Edits;
use crate::items;
use crate::syntax::names::ScopeKind;
use crate::syntax::{Node, Tree};

/// The words by which a type's own code can call it.
const OWN_TYPE: [&[u8]; 4] = [b"Self", b"cls", b"this", b"self"];

/// Whether one side gave a type a member that it needs, and the other side's new code uses the type without it.
pub fn misses_a_new_member(trees: &[Tree; 3], edits: &Edits) -> bool {
    [(OURS, THEIRS), (THEIRS, OURS)].into_iter().any(|(adder, user)| {
        let mut grown = HashSet::new();
        visit_changed(&trees[adder], edits, adder, |node| {
            // What the other side has too was not added without its knowledge.
            let is_its_own = |part: Node| {
                edits.is_new(adder, part.range().start)
                    && items::places_of(part.text(), trees[user].text()).next().is_none()
            };
            let is_needed = if node.is_a_constructor() {
                node.child("parameters").is_some_and(|list| {
                    let is_required = |it: &Node| {
                        !items::is_optional(it.text()) && edits.is_new(adder, it.range().start)
                    };
                    let last = list.parts().into_iter().rfind(is_required);
                    let through_it =
                        last.map(|it| &list.source()[list.range().start..it.range().end]);
                    through_it
                        .is_some_and(|it| memchr::memmem::find(trees[user].text(), it).is_none())
                })
            } else {
                node.is_required() && lacks_a_default(node) && is_its_own(node)
            };
            if is_needed && let Some(owner) = owner_of(node) {
                grown.extend(
                    owner
                        .key()
                        .map(|key| key.name)
                        .filter(|it| items::places_of(it, trees[BASE].text()).next().is_some()),
                );
                // A `match` may name only the variants.
                let siblings = node.ancestors().next().map(|list| list.parts()).unwrap_or_default();
                let variants = siblings.into_iter().filter(Node::is_distinct);
                grown.extend(variants.filter_map(|it| Some(it.key()?.name)));
            }
        });
        let mut is_missed = false;
        if !grown.is_empty() {
            visit_changed(&trees[user], edits, user, |node| {
                if node.is_exhaustive() && edits.is_new(user, node.range().start) {
                    is_missed |= types_named_in(node).iter().any(|name| grown.contains(name));
                }
            });
        }
        is_missed
    })
}

fn visit_changed<'a>(tree: &'a Tree, edits: &Edits, side: usize, mut visit: impl FnMut(Node<'a>)) {
    tree.root().walk((), |node, ()| {
        let is_changed = node.is_named() && !edits.in_new(side, &node.range()).is_empty();
        is_changed.then(|| visit(node))
    });
}

fn lacks_a_default(member: Node) -> bool {
    let is_abstract = member.text().starts_with(b"@");
    let has_a_default = || member.child("body").is_some() || items::is_optional(member.text());
    member.is_distinct() || is_abstract || member.key().is_some() && !has_a_default()
}

/// The definition of the type that a node is directly a member of.
fn owner_of(member: Node<'_>) -> Option<Node<'_>> {
    let mut outer = member.ancestors().take(3);
    let owner =
        outer.find(|it| it.scope_kind() == Some(ScopeKind::Function) || it.key().is_some())?;
    (owner.scope_kind() != Some(ScopeKind::Function)).then_some(owner)
}

fn types_named_in(node: Node) -> Vec<Vec<u8>> {
    let mut names: Vec<_> = words(node.text()).map(<[u8]>::to_vec).collect();
    let is_its_own = names.first().is_some_and(|first| OWN_TYPE.contains(&&first[..]));
    if is_its_own && !node.text().starts_with(b"self.") && !node.text().starts_with(b"cls.") {
        names.extend(node.ancestors().filter_map(|outer| Some(outer.key()?.name)));
    }
    names
}
