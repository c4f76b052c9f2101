//! Lists the names in a piece of code: where each is bound or used, and in which scope.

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

/// The operators that make a name a member of what precedes them.
pub const MEMBER_OPERATORS: [&[u8]; 4] = [b"?.", b"->", b"::", b"."];

/// What an occurrence of a name does with it.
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
    SelfObject,
    OtherObject,
}

/// One occurrence of a name.
pub struct Name<'a> {
    pub text: &'a [u8],
    /// The name's offset in the file.
    pub start: usize,
    pub access: Access,
    pub owner: Owner,
    /// The index of the innermost scope around the name.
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
    /// The names, in the order of the text.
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
    /// Whether the parent's children can be definitions, which the arguments of a call cannot.
    holds_definitions: bool,
    /// Whether those definitions are only keys, as in an object.
    holds_keys: bool,
}

impl<'a> Node<'a> {
    /// Returns the names in the node, and the scopes that they are in.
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
            if node.is_identifier() {
                // The parser makes up an empty name where one is missing.
                if !node.text().is_empty() {
                    names.all.push(node.name_in_context(access, outer));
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
            let is_definition = outer.holds_definitions && node.may_define_name();
            Some(Context {
                scope,
                access,
                definition_scope: if is_definition { Some(outer.scope) } else { None },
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
        } else if self.field.is_some_and(|field| VALUE_FIELDS.contains(&field)) || self.is_block() {
            Access::Use
        } else {
            inherited
        }
    }

    fn name_in_context(&self, mut access: Access, context: &Context) -> Name<'a> {
        let range = self.range();
        let before = self.source()[..range.start].trim_ascii_end();
        let after = &self.source()[range.end..];
        let owner = self.owner(before);
        // In `a.b = 1` and `a[0] = 1`, `a` itself is only used.
        let is_container = after.starts_with(b"[")
            || MEMBER_OPERATORS.iter().any(|operator| after.starts_with(operator));
        let mut scope = context.scope;
        if let Some(outer) = context.definition_scope
            && access != Access::Declaration
            && access != Access::Import
            && matches!(self.field, Some("name" | "key" | "property"))
        {
            access = if context.defines_keys { Access::Key } else { Access::Definition };
            scope = outer;
        } else if is_container || owner == Owner::OtherObject || self.kind() == "type_identifier" {
            access = Access::Use;
        }
        Name { text: self.text(), start: range.start, access, owner, scope }
    }

    fn owner(&self, before: &[u8]) -> Owner {
        let is_self_prefix = |prefix: &String| {
            let is_part_of_name = self.text().starts_with(prefix.as_bytes());
            let rest = before.strip_suffix(prefix.as_bytes());
            is_part_of_name
                || rest.is_some_and(|rest| {
                    rest.last().is_none_or(|byte| !byte.is_ascii_alphanumeric() && *byte != b'_')
                })
        };
        if self.language().field_prefixes.iter().any(is_self_prefix) {
            Owner::SelfObject
        } else if MEMBER_OPERATORS.iter().any(|operator| before.ends_with(operator))
            && !before.ends_with(b"..")
        {
            Owner::OtherObject
        } else {
            Owner::Nothing
        }
    }
}
