//! What a language's file in `grammars/` says of a node.

use super::keys::unquoted;
use super::names::ScopeKind;
use super::{Language, Node};

impl<'a> Node<'a> {
    pub fn is_comment(&self) -> bool {
        self.kind().ends_with("comment") || self.kind() == "Comment"
    }

    pub fn operator(&self) -> Option<&'a [u8]> {
        self.children()
            .iter()
            .find(|child| matches!(child.field, Some("operator" | "operators")))
            .map(Self::text)
    }

    pub fn has_a_compound_operand(&self) -> bool {
        self.children().iter().any(|child| child.operator().is_some())
    }

    pub fn has_an_operator(&self) -> bool {
        self.children().iter().any(|child| {
            matches!(child.field, Some("operator" | "operators" | "left" | "condition"))
        })
    }

    /// Whether it is written for people, as a comment or a docstring is.
    pub fn is_prose(&self) -> bool {
        self.is_comment() || self.is_among(&self.language().prose)
    }

    /// Whether white space in it has a meaning of its own.
    pub fn is_literal(&self) -> bool {
        self.is_named()
            && (self.kind().contains("string") && self.kind() != "concatenated_string"
                || self.is_among(&self.language().atomic))
    }

    /// Whether it is merged as text, and never by its parts.
    pub fn is_atomic(&self) -> bool {
        self.is_a_leaf() || self.is_an_error() || self.is_comment() || self.is_literal()
    }

    pub fn is_an_identifier(&self) -> bool {
        self.is_named()
            && (self.kind().contains("identifier") && self.is_a_leaf()
                || self.is_among(&self.language().identifiers))
    }

    /// The language of its text, if that is not the file's.
    pub fn embedded_language(&self) -> Option<&'static Language> {
        let (_, name) = self.language().embedded.iter().find(|(pattern, _)| self.is(pattern))?;
        Language::named(name)
    }

    /// Whether it belongs to the node after it, as an attribute does.
    pub fn is_attached(&self) -> bool {
        self.is_among(&self.language().attached)
    }

    pub fn is_import(&self) -> bool {
        self.is_named() && self.is_among(&self.language().imports)
    }

    /// Whether the order of the definitions and imports in it means nothing.
    pub fn is_unordered(&self) -> bool {
        self.is_among(&self.language().unordered)
    }

    /// Whether the order of anything in it means nothing.
    pub fn is_set(&self) -> bool {
        self.is_among(&self.language().sets) || self.is_a_set_by_name()
    }

    /// Whether it is a set only because of what it is the value of. Its items are then known by their first strings.
    pub fn is_a_set_by_name(&self) -> bool {
        let keys = &self.language().set_keys;
        let has_such_a_key = || {
            !keys.is_empty()
                && (self.takes_commas() || self.is_a_sequence())
                && self.holders().any(|name| keys.iter().any(|key| key.as_bytes() == name))
        };
        self.is_among(&self.language().named_sets) || has_such_a_key()
    }

    /// What stands first in each of the nearest nodes that end in this one, such as the name that it is the value of.
    pub fn holders(&self) -> impl Iterator<Item = &'a [u8]> {
        let end = self.range().end;
        self.ancestors()
            .take(3)
            .take_while(move |outer| outer.range().end <= end + 1)
            .filter_map(|outer| Some(outer.named_child(0)?.text()))
            .map(unquoted)
    }

    /// Whether it is a list with commas between its items, however few it has.
    pub fn takes_commas(&self) -> bool {
        self.is_among(&self.language().commas)
    }

    /// Whether it is a list of items in order that has no commas.
    pub fn is_a_sequence(&self) -> bool {
        self.is_among(&self.language().sequences)
    }

    /// Whether it holds the arguments of one call, or other options that make one value together.
    pub fn holds_arguments(&self) -> bool {
        self.kind().ends_with("arguments")
            || self.kind() == "argument_list"
            || self.is_among(&self.language().options)
    }

    /// Whether its children are statements that run in turn.
    pub fn is_a_block(&self) -> bool {
        self.is_among(&self.language().blocks)
    }

    pub fn is_a_call(&self) -> bool {
        ["call", "call_expression", "invocation", "invocation_expression", "command"]
            .iter()
            .any(|ending| self.kind().ends_with(ending))
    }

    /// Whether it is an element of a markup language.
    pub fn is_a_tag(&self) -> bool {
        self.is_among(&self.language().tags)
    }

    pub fn scope_kind(&self) -> Option<ScopeKind> {
        let language = self.language();
        if self.is_among(&language.functions) {
            Some(ScopeKind::Function)
        } else if self.is_among(&language.types) {
            Some(ScopeKind::Type)
        } else {
            self.is_among(&language.scopes).then_some(ScopeKind::Block)
        }
    }

    /// Whether its members get numbers or arguments by their places.
    pub fn is_positional(&self) -> bool {
        let has = |sign: &String| memchr::memmem::find(self.source(), sign.as_bytes()).is_some();
        let mut lists = self.language().positional.iter();
        lists
            .any(|(pattern, signs)| self.is(pattern) && (signs.is_empty() || signs.iter().any(has)))
    }

    /// Whether, of two children that set the same thing, the later one wins.
    pub fn is_a_cascade(&self) -> bool {
        self.is_among(&self.language().cascades)
    }

    /// Whether it is an import whose place among the others can change what the file does.
    pub fn is_an_ordered_import(&self) -> bool {
        self.is_among(&self.language().ordered_imports)
    }

    /// Whether it has its meaning only before all other statements.
    pub fn is_leading(&self) -> bool {
        self.is_among(&self.language().leading)
    }

    /// Whether it is a list of parameters that a caller may give by name.
    pub fn has_named_parameters(&self) -> bool {
        self.is_among(&self.language().named_parameters)
    }

    /// Whether it takes in whatever stands after it, as a table of TOML does.
    pub fn is_trailing(&self) -> bool {
        self.is_among(&self.language().trailing)
    }

    /// Whether it is a member that every value or implementation of its type must have, unless it has a default.
    pub fn is_required(&self) -> bool {
        self.is_among(&self.language().required)
    }

    /// Whether it is the function that a call of its type runs.
    pub fn is_a_constructor(&self) -> bool {
        self.is_among(&self.language().constructors)
    }

    /// Whether its name belongs to the scope around its owner, as that of an enumerator does in C.
    pub fn is_hoisted(&self) -> bool {
        self.is_among(&self.language().hoisted)
    }

    /// Whether its number must differ from those of the like members of its owner, at any depth of grouping.
    pub fn is_numbered(&self) -> bool {
        self.is_among(&self.language().numbered)
    }

    /// Whether it must name every member of the type that it is about.
    pub fn is_exhaustive(&self) -> bool {
        self.is_among(&self.language().exhaustive)
    }

    /// Whether it may stand twice under one name.
    pub fn may_be_reopened(&self) -> bool {
        self.is_among(&self.language().reopened)
    }

    /// Whether the language's formatter sets its lines in columns.
    pub fn is_aligned(&self) -> bool {
        self.is_among(&self.language().aligned)
    }

    /// Whether the names in it, other than those of types and values, are new variables.
    pub(super) fn declares_names(&self) -> bool {
        self.is_among(&self.language().declarers)
    }

    /// Whether the names in it are given a value, and are made by that if they do not exist.
    pub(super) fn assigns_names(&self) -> bool {
        self.is_among(&self.language().assigners)
    }

    pub fn is_an_arm(&self) -> bool {
        self.is_named() && self.is_among(&self.language().arms)
    }

    /// Whether it is a list that the grammar nests, two items at a time.
    pub fn is_a_chain(&self) -> bool {
        self.is_among(&self.language().chains)
    }

    pub fn has_defaults_last(&self) -> bool {
        self.is_among(&self.language().defaults_last)
    }

    /// Whether no sibling should have its value.
    pub fn is_distinct(&self) -> bool {
        self.is_among(&self.language().distinct)
    }

    /// Whether it applies to the siblings after it, as `private:` does.
    pub fn is_a_divider(&self) -> bool {
        self.is_among(&self.language().dividers)
    }

    /// Whether the statement after it is never reached.
    pub fn is_an_exit(&self) -> bool {
        let exits = &self.language().exits;
        let holds_one = || {
            self.named_child(1).is_none()
                && self.named_child(0).is_some_and(|only| {
                    only.range().start == self.range().start && only.is_among(exits)
                })
        };
        self.is_named() && self.is_among(exits) || !exits.is_empty() && holds_one()
    }

    /// Whether it leaves its block on some runs, as Rust's `?` does.
    pub fn may_exit(&self) -> bool {
        self.is_among(&self.language().conditional_exits)
    }

    /// Whether it only brackets definitions, which belong to its parent.
    pub fn is_a_group(&self) -> bool {
        self.is_among(&self.language().groups)
    }

    /// Whether it says what the columns of its siblings are.
    pub fn is_a_header(&self) -> bool {
        self.is_among(&self.language().headers)
    }

    /// Whether two of it, each written with no sight of the other, add up to one that holds the contents of both.
    pub fn is_open(&self) -> bool {
        self.is_among(&self.language().open)
    }

    /// Whether its parts make one value, so that a change to one bears on the others.
    pub fn is_whole(&self) -> bool {
        self.is_among(&self.language().whole)
    }

    pub fn is_in_a_set(&self) -> bool {
        let is_the_parent = |set: &super::pattern::Pattern| {
            set.kind.as_deref() == Some(self.parent_kind) && set.within.is_none()
        };
        self.language().sets.iter().any(is_the_parent)
    }
}
