//! Checks that each name in a merged text still stands for what it stood for on the side that wrote it.

use foldhash::{HashMap, HashMapExt};

use crate::Fault;
use crate::chunk::{OURS, THEIRS};
use crate::edits::{Edits, LineMap};
use crate::syntax::Tree;
use crate::syntax::names::{Access, Name, Names, Owner, ScopeKind};

/// Where a use of a name finds its binding.
#[derive(Clone, Copy, PartialEq)]
enum Binding {
    /// In a scope so many steps out from the use. It may stand before the use or after it.
    InScope {
        steps: usize,
        is_before: bool,
        is_a_variable: bool,
    },
    /// It is a member, and the type around the use has it.
    InItsType,
    /// It is a member, and something else in the file has one of that name.
    Elsewhere,
    None,
}

struct Bindings<'a> {
    names: Names<'a>,
    /// For each scope and name, the indexes of the names that bind it.
    variables: HashMap<(usize, &'a [u8]), Vec<usize>>,
    /// The same for members, by the scope of their type.
    members: HashMap<(usize, &'a [u8]), Vec<usize>>,
    member_names: foldhash::HashSet<&'a [u8]>,
}

impl<'a> Bindings<'a> {
    fn of(tree: &'a Tree) -> Self {
        let mut found = Self {
            names: tree.root().names(),
            variables: HashMap::new(),
            members: HashMap::new(),
            member_names: Default::default(),
        };
        for (index, name) in found.names.all.iter().enumerate() {
            if name.access == Access::Use {
                continue;
            }
            let is_in_a_type = found.names.scopes[name.scope].kind == ScopeKind::Type;
            if name.owner == Owner::Own || is_in_a_type {
                let scope = found.type_around(name.scope);
                found.members.entry((scope, name.text)).or_default().push(index);
            }
            if name.owner == Owner::Own || is_in_a_type || name.access == Access::Key {
                found.member_names.insert(name.text);
            }
            if name.owner == Owner::Nothing && name.access != Access::Key {
                found.variables.entry((name.scope, name.text)).or_default().push(index);
            }
        }
        found
    }

    fn scopes_around(&self, scope: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(scope), |inner| self.names.scopes[*inner].parent)
    }

    fn type_around(&self, scope: usize) -> usize {
        let mut around = self.scopes_around(scope);
        around.find(|it| self.names.scopes[*it].kind == ScopeKind::Type).unwrap_or(0)
    }

    fn binding(&self, name: &Name) -> Binding {
        if name.owner == Owner::Nothing {
            let in_scope = |(steps, scope): (usize, usize)| {
                let first = &self.names.all[self.variables.get(&(scope, name.text))?[0]];
                Some(Binding::InScope {
                    steps,
                    is_before: first.start <= name.start,
                    is_a_variable: matches!(first.access, Access::Assignment | Access::Declaration),
                })
            };
            let mut scopes = self.scopes_around(name.scope).enumerate();
            return scopes.find_map(in_scope).unwrap_or(Binding::None);
        }
        if name.owner == Owner::Own
            && self.members.contains_key(&(self.type_around(name.scope), name.text))
        {
            Binding::InItsType
        } else if self.member_names.contains(name.text) {
            Binding::Elsewhere
        } else {
            Binding::None
        }
    }

    fn at(&self, start: usize) -> Option<usize> {
        self.names.all.binary_search_by_key(&start, |name| name.start).ok()
    }
}

/// Whether a use that found one binding on its own side may find the other in the result.
fn is_kept(own: Binding, merged: Binding) -> bool {
    match (own, merged) {
        (
            Binding::InScope { steps, is_before, .. },
            Binding::InScope { steps: now, is_before: still, .. },
        ) => steps == now && (still || !is_before),
        // The other side has taken the name of a built-in thing for a variable of its own.
        (Binding::None, Binding::InScope { is_a_variable, .. }) => !is_a_variable,
        (Binding::None, _) | (Binding::Elsewhere, Binding::InItsType) => true,
        _ => own == merged,
    }
}

/// `to_result` leads from ours to the result, and from theirs.
pub fn check(
    sides: &[Tree; 3],
    edits: &Edits,
    result: &Tree,
    to_result: &[LineMap; 2],
) -> Result<(), Fault> {
    let merged = Bindings::of(result);
    // For each name of the result, the sides that have its line, and those for which that line is new.
    let mut origins = vec![Origin::default(); merged.names.all.len()];
    let mut unbound_on_a_side = foldhash::HashSet::default();
    let mut bound_on_a_side = foldhash::HashSet::default();
    for side in [OURS, THEIRS] {
        let own = Bindings::of(&sides[side]);
        for name in &own.names.all {
            let binding = own.binding(name);
            if name.owner == Owner::Nothing {
                let all = if binding == Binding::None {
                    &mut unbound_on_a_side
                } else {
                    &mut bound_on_a_side
                };
                all.insert(name.text);
            }
            let Some(index) = to_result[side - 1].follow(name.start).and_then(|at| merged.at(at))
            else {
                continue;
            };
            origins[index].sides += 1;
            if !edits.is_new(side, name.start) {
                continue;
            }
            origins[index].writer = Some(side);
            let now = &merged.names.all[index];
            if name.access == Access::Use
                && name.text != b"_"
                && !is_kept(binding, merged.binding(now))
            {
                origins[index].is_lost = true;
            }
        }
    }
    for (name, origin) in merged.names.all.iter().zip(&origins) {
        // A line that has edits of both sides stands on neither, so the names of the whole file are compared too.
        let is_newly_unbound = || {
            name.owner == Owner::Nothing
                && bound_on_a_side.contains(name.text)
                && !unbound_on_a_side.contains(name.text)
                && merged.binding(name) == Binding::None
        };
        if origin.is_lost && origin.sides == 1 || is_newly_unbound() {
            return Err(Fault::undefined(name.text));
        }
    }
    match bound_by_both(&merged, &origins) {
        Some(name) => Err(Fault::doubled(name)),
        None => Ok(()),
    }
}

#[derive(Clone, Default)]
struct Origin {
    /// How many of the two sides have its line.
    sides: usize,
    /// A side that wrote its line.
    writer: Option<usize>,
    /// Whether it has another binding than on that side.
    is_lost: bool,
}

/// A name that is new to a scope, and that each side bound there on a line of its own.
fn bound_by_both<'a>(merged: &Bindings<'a>, origins: &[Origin]) -> Option<&'a [u8]> {
    let is_doubled = |scope: usize, indexes: &[usize]| {
        let has = |access| indexes.iter().any(|it| merged.names.all[*it].access == access);
        let is_written_by = |side| indexes.iter().any(|it| origins[*it].writer == Some(side));
        let is_local =
            matches!(merged.names.scopes[scope].kind, ScopeKind::Function | ScopeKind::Block);
        let is_a_member = merged.names.all[indexes[0]].owner == Owner::Own;
        // A local variable may be assigned to any number of times, and definitions are told apart by their signatures.
        indexes.iter().all(|it| origins[*it].sides == 1 && origins[*it].writer.is_some())
            && is_written_by(OURS)
            && is_written_by(THEIRS)
            && (has(Access::Declaration)
                || has(Access::Import) && has(Access::Definition)
                || has(Access::Assignment) && (!is_local || is_a_member))
    };
    let all = merged.variables.iter().chain(&merged.members);
    all.filter(|((scope, name), indexes)| *name != b"_" && is_doubled(*scope, indexes))
        .map(|((_, name), _)| *name)
        .min()
}
