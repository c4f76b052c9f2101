//! The names that stand in a piece of code: where each is bound or used, and in which scope.

use super::Node;

/// Below a node that declares names, these fields hold types and values, whose names are only used.
const VALUE_FIELDS: [&str; 11] = [
    "alternative",
    "arguments",
    "body",
    "default_value",
    "index",
    "result",
    "return_type",
    "right",
    "subscript",
    "type",
    "value",
];

/// The signs that make a name a member of what stands before them.
pub const MEMBER_SIGNS: [&[u8]; 4] = [b"?.", b"->", b"::", b"."];

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Use,
    /// An assignment, which makes the variable or the field if there is none.
    Assignment,
    /// The declaration of a variable or a parameter.
    Declaration,
    /// The name of a function, a type, a field or another definition.
    Definition,
    /// The name of a member of something that is no scope, such as a key of an object.
    Key,
    Import,
}

/// What a name is a member of.
#[derive(Clone, Copy, PartialEq)]
pub enum Owner {
    Nothing,
    /// The object to which the code belongs, as in `self.size`.
    Own,
    Other,
}

pub struct Name<'a> {
    pub text: &'a [u8],
    /// Its place in the file.
    pub start: usize,
    pub access: Access,
    pub owner: Owner,
    /// The index of the innermost scope around it.
    pub scope: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub enum ScopeKind {
    /// The node whose names were asked for.
    Outermost,
    Type,
    Function,
    Block,
}

pub struct Scope {
    pub parent: Option<usize>,
    pub kind: ScopeKind,
}

pub struct Names<'a> {
    /// In the order of the text.
    pub all: Vec<Name<'a>>,
    pub scopes: Vec<Scope>,
}

/// What the nodes around a node say of the names in it.
#[derive(Clone, Copy)]
struct Context {
    scope: usize,
    access: Access,
    /// If the parent is a definition, the scope in which its name is bound.
    definition_scope: Option<usize>,
    /// Whether that name is only a key.
    defines_keys: bool,
    holds_definitions: bool,
    holds_keys: bool,
}

impl<'a> Node<'a> {
    pub fn names(&self) -> Names<'a> {
        let outermost = Scope { parent: None, kind: ScopeKind::Outermost };
        let mut names = Names { all: Vec::new(), scopes: vec![outermost] };
        let context = Context {
            scope: 0,
            access: Access::Use,
            definition_scope: None,
            defines_keys: false,
            holds_definitions: true,
            holds_keys: false,
        };
        self.walk(context, |node, outer| {
            let access = node.access(outer.access);
            if node.is_an_identifier() {
                // The parser makes up an empty name where one is missing.
                if !node.text().is_empty() {
                    names.all.push(node.name(access, outer));
                }
                return None;
            }
            if !node.is_named() || node.is_comment() {
                return None;
            }
            let mut scope = outer.scope;
            if let Some(kind) = node.scope_kind() {
                scope = names.scopes.len();
                names.scopes.push(Scope { parent: Some(outer.scope), kind });
            }
            let defines = outer.holds_definitions && node.may_define_a_name();
            Some(Context {
                scope,
                access,
                definition_scope: defines.then_some(outer.scope),
                defines_keys: outer.holds_keys,
                holds_definitions: !node.holds_arguments(),
                holds_keys: scope == outer.scope && node.takes_commas(),
            })
        });
        names
    }

    fn access(&self, inherited: Access) -> Access {
        if self.declares_names() {
            Access::Declaration
        } else if self.assigns_names() {
            Access::Assignment
        } else if self.is_import() {
            Access::Import
        } else if self.field.is_some_and(|field| VALUE_FIELDS.contains(&field)) || self.is_a_block()
        {
            Access::Use
        } else {
            inherited
        }
    }

    fn name(&self, mut access: Access, context: &Context) -> Name<'a> {
        let range = self.range();
        let before = self.source()[..range.start].trim_ascii_end();
        let after = &self.source()[range.end..];
        let owner = self.owner(before);
        let is_only_a_holder =
            after.starts_with(b"[") || MEMBER_SIGNS.iter().any(|sign| after.starts_with(sign));
        let mut scope = context.scope;
        if let Some(outer) = context.definition_scope
            && access != Access::Declaration
            && access != Access::Import
            && matches!(self.field, Some("name" | "key" | "property"))
        {
            access = if context.defines_keys { Access::Key } else { Access::Definition };
            scope = outer;
        } else if is_only_a_holder || owner == Owner::Other || self.kind() == "type_identifier" {
            access = Access::Use;
        }
        Name { text: self.text(), start: range.start, access, owner, scope }
    }

    fn owner(&self, before: &[u8]) -> Owner {
        let is_own = |prefix: &String| {
            let in_the_name = self.text().starts_with(prefix.as_bytes());
            let rest = before.strip_suffix(prefix.as_bytes());
            in_the_name
                || rest.is_some_and(|rest| {
                    rest.last().is_none_or(|byte| !byte.is_ascii_alphanumeric() && *byte != b'_')
                })
        };
        if self.language().field_prefixes.iter().any(is_own) {
            Owner::Own
        } else if MEMBER_SIGNS.iter().any(|sign| before.ends_with(sign)) && !before.ends_with(b"..")
        {
            Owner::Other
        } else {
            Owner::Nothing
        }
    }
}
