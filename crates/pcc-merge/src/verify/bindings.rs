//! Checks that each name in a merged text still refers to what it referred to on the side that wrote it.

use foldhash::{HashMap, HashSet};

use super::fail_for;
use crate::analysis::{LineMap, SideChanges};
use crate::model::{Fault, PerSide, Rules, SIDES};
use crate::syntax::{Access, Name, Names, Owner, ScopeKind, Tree};

/// Where a use of a name finds its binding.
#[derive(Clone, Copy, PartialEq)]
enum Binding {
    InScope {
        /// How many scopes lie between the use and the binding.
        distance: usize,
        is_before_use: bool,
        is_variable: bool,
    },
    /// The name is a member, and the type around the use has it.
    InOwnType,
    /// The name is a member, and something else in the file has a member of that name.
    Elsewhere,
    Unbound,
}

impl Binding {
    /// Whether a use that has this binding on its own side may have another one in the result.
    fn is_compatible_with(self, merged: Self) -> bool {
        match (self, merged) {
            (
                Self::InScope { distance, is_before_use: was_before, .. },
                Self::InScope { distance: merged_distance, is_before_use: is_before, .. },
            ) => distance == merged_distance && (is_before || !was_before),
            // The other side may have taken the name of a built-in for a variable of its own.
            (Self::Unbound, Self::InScope { is_variable, .. }) => !is_variable,
            (Self::Unbound, _) | (Self::Elsewhere, Self::InOwnType) => true,
            _ => self == merged,
        }
    }

    /// Whether both bindings are imports or definitions, of which a side may have moved one to another scope.
    fn may_have_moved_to(self, merged: Self) -> bool {
        [self, merged].iter().all(|binding| {
            matches!(binding, Self::InScope { is_variable: false, is_before_use: true, .. })
        })
    }
}

/// The names of one text, indexed by where they are bound.
struct Bindings<'a> {
    names: Names<'a>,
    /// For each scope and variable, the indexes of the names that bind it.
    variables: HashMap<(usize, &'a [u8]), Vec<usize>>,
    /// For each type's scope and member, the indexes of the names that bind it.
    members: HashMap<(usize, &'a [u8]), Vec<usize>>,
    member_names: HashSet<&'a [u8]>,
}

impl<'a> Bindings<'a> {
    fn new(tree: &'a Tree) -> Self {
        let mut bindings = Self {
            names: tree.root().names(),
            variables: HashMap::default(),
            members: HashMap::default(),
            member_names: HashSet::default(),
        };
        for (index, name) in bindings.names.all.iter().enumerate() {
            if name.access == Access::Use {
                continue;
            }
            let is_member = name.owner == Owner::SelfObject
                || bindings.names.scopes[name.scope].kind == ScopeKind::Type;
            if is_member {
                let scope = bindings.enclosing_type(name.scope);
                bindings.members.entry((scope, name.text)).or_default().push(index);
            }
            if is_member || name.access == Access::Key {
                bindings.member_names.insert(name.text);
            }
            if name.owner == Owner::Nothing && name.access != Access::Key {
                bindings.variables.entry((name.scope, name.text)).or_default().push(index);
            }
        }
        bindings
    }

    /// Returns a scope and those around it, from the innermost.
    fn enclosing_scopes(&self, scope: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(scope), |inner| self.names.scopes[*inner].parent)
    }

    fn enclosing_type(&self, scope: usize) -> usize {
        let mut scopes = self.enclosing_scopes(scope);
        scopes.find(|scope| self.names.scopes[*scope].kind == ScopeKind::Type).unwrap_or(0)
    }

    fn binding_of(&self, name: &Name) -> Binding {
        if name.owner == Owner::Nothing {
            for (distance, scope) in self.enclosing_scopes(name.scope).enumerate() {
                if let Some(binders) = self.variables.get(&(scope, name.text)) {
                    let first = &self.names.all[binders[0]];
                    return Binding::InScope {
                        distance,
                        is_before_use: first.start <= name.start,
                        is_variable: matches!(
                            first.access,
                            Access::Assignment | Access::Declaration
                        ),
                    };
                }
            }
            Binding::Unbound
        } else if name.owner == Owner::SelfObject
            && self.members.contains_key(&(self.enclosing_type(name.scope), name.text))
        {
            Binding::InOwnType
        } else if self.member_names.contains(name.text) {
            Binding::Elsewhere
        } else {
            Binding::Unbound
        }
    }

    fn index_of_name_at(&self, offset: usize) -> Option<usize> {
        self.names.all.binary_search_by_key(&offset, |name| name.start).ok()
    }
}

/// Where a name in the result came from.
#[derive(Clone, Default)]
struct Origin {
    /// How many of the two sides have the name's line.
    side_count: usize,
    /// A side that wrote that line.
    writing_side: Option<usize>,
    /// Whether the name has another binding than it had on that side.
    has_lost_binding: bool,
}

/// Checks the bindings of the result. `to_result` maps the offsets of each side to those of the result.
pub fn check(
    trees: &[Tree; 3],
    changes: &SideChanges,
    result: &Tree,
    to_result: &PerSide<LineMap>,
    rules: &Rules,
) -> Result<(), Fault> {
    let merged = Bindings::new(result);
    let mut origins = vec![Origin::default(); merged.names.all.len()];
    let mut unbound_on_a_side = HashSet::default();
    let mut bound_on_a_side = HashSet::default();

    for side in SIDES {
        let bindings = Bindings::new(&trees[side]);
        for name in &bindings.names.all {
            let binding = bindings.binding_of(name);
            if name.owner == Owner::Nothing && binding == Binding::Unbound {
                unbound_on_a_side.insert(name.text);
            } else if name.owner == Owner::Nothing {
                bound_on_a_side.insert(name.text);
            }

            let Some(offset) = to_result[side].new_offset(name.start) else { continue };
            let Some(index) = merged.index_of_name_at(offset) else { continue };
            let origin = &mut origins[index];
            origin.side_count += 1;
            if changes.is_on_new_line(side, name.start) {
                origin.writing_side = Some(side);
                let in_result = merged.binding_of(&merged.names.all[index]);
                origin.has_lost_binding |= name.access == Access::Use
                    && name.text != b"_"
                    && !binding.is_compatible_with(in_result)
                    && !(rules.is_for_testing() && binding.may_have_moved_to(in_result));
            }
        }
    }

    for (name, origin) in merged.names.all.iter().zip(&origins) {
        // A line that has edits of both sides is on neither, so the names of the whole file are compared too.
        let is_newly_unbound = || {
            name.owner == Owner::Nothing
                && bound_on_a_side.contains(name.text)
                && !unbound_on_a_side.contains(name.text)
                && merged.binding_of(name) == Binding::Unbound
        };
        if origin.has_lost_binding && origin.side_count == 1 || is_newly_unbound() {
            return Err(Fault::about(Fault::Undefined, name.text));
        }
    }
    fail_for(Fault::Doubled, name_bound_by_both_sides(&merged, &origins))
}

/// Finds a name that is new to a scope, and that each side bound there on a line of its own.
fn name_bound_by_both_sides<'a>(merged: &Bindings<'a>, origins: &[Origin]) -> Option<&'a [u8]> {
    let is_doubled = |scope: usize, binders: &[usize]| {
        let has = |access| binders.iter().any(|index| merged.names.all[*index].access == access);
        let is_written_by =
            |side| binders.iter().any(|index| origins[*index].writing_side == Some(side));
        let is_new = |index: &usize| {
            origins[*index].side_count == 1 && origins[*index].writing_side.is_some()
        };
        let is_local =
            matches!(merged.names.scopes[scope].kind, ScopeKind::Function | ScopeKind::Block);
        let is_member = merged.names.all[binders[0]].owner == Owner::SelfObject;

        // A local variable may be assigned to any number of times, and definitions are told apart by their signatures.
        binders.iter().all(is_new)
            && SIDES.into_iter().all(is_written_by)
            && (has(Access::Declaration)
                || has(Access::Import) && has(Access::Definition)
                || has(Access::Assignment) && (!is_local || is_member))
    };
    let bound = merged.variables.iter().chain(&merged.members);
    bound
        .filter(|((scope, name), binders)| *name != b"_" && is_doubled(*scope, binders))
        .map(|((_, name), _)| *name)
        .min()
}
