//! The questions about a node that its language's file in `grammars/` answers.

use super::keys::unquoted;
use super::names::ScopeKind;
use super::pattern::Pattern;
use super::{Language, Node};
use crate::text::contains_bytes;

impl<'a> Node<'a> {
    pub fn is_comment(&self) -> bool {
        self.kind().ends_with("comment") || self.kind() == "Comment"
    }

    /// Returns the operator of a unary or binary expression.
    pub fn operator(&self) -> Option<&'a [u8]> {
        self.children()
            .iter()
            .find(|child| matches!(child.field, Some("operator" | "operators")))
            .map(Self::text)
    }

    /// Whether an operand of the node has an operator of its own.
    pub fn has_compound_operand(&self) -> bool {
        self.children().iter().any(|child| child.operator().is_some())
    }

    /// Whether the node is an operation, an assignment or a conditional expression.
    pub fn has_operator(&self) -> bool {
        self.children().iter().any(|child| {
            matches!(child.field, Some("operator" | "operators" | "left" | "condition"))
        })
    }

    /// Whether the node is written for people, as a comment or a docstring is.
    pub fn is_prose(&self) -> bool {
        self.is_comment() || self.matches_any(&self.language().prose)
    }

    /// Whether the node is a string or the like, in which white space has a meaning of its own.
    pub fn is_literal(&self) -> bool {
        self.is_named()
            && (self.kind().contains("string") && self.kind() != "concatenated_string"
                || self.matches_any(&self.language().atomic))
    }

    /// Whether the node is merged as text, and never by its parts.
    pub fn is_atomic(&self) -> bool {
        self.is_leaf() || self.is_error() || self.is_comment() || self.is_literal()
    }

    pub fn is_identifier(&self) -> bool {
        self.is_named()
            && (self.kind().contains("identifier") && self.is_leaf()
                || self.matches_any(&self.language().identifiers))
    }

    /// Returns the language of the node's text, if that is not the file's.
    pub fn embedded_language(&self) -> Option<&'static Language> {
        let (_, name) =
            self.language().embedded.iter().find(|(pattern, _)| self.matches(pattern))?;
        Language::named(name)
    }

    /// Whether the node belongs to the node after it, as an attribute does.
    pub fn is_attached(&self) -> bool {
        self.matches_any(&self.language().attached)
    }

    pub fn is_import(&self) -> bool {
        self.is_named() && self.matches_any(&self.language().imports)
    }

    /// Whether the order of the definitions and imports in the node means nothing.
    pub fn is_unordered(&self) -> bool {
        self.matches_any(&self.language().unordered)
    }

    /// Whether the order of anything in the node means nothing.
    pub fn is_set(&self) -> bool {
        self.matches_any(&self.language().sets) || self.is_named_set()
    }

    /// Whether the node is a set only because of what it is the value of. Its items are then known by their first
    /// strings.
    pub fn is_named_set(&self) -> bool {
        let keys = &self.language().set_keys;
        let fits = |key: &String, name: &[u8]| match key.strip_prefix('*') {
            Some(word) => {
                let last_word = name.rsplit(|byte| *byte == b'_').next().unwrap_or_default();
                last_word.eq_ignore_ascii_case(word.as_bytes())
            }
            None => key.as_bytes() == name,
        };
        let is_value_of_set_key = || {
            !keys.is_empty()
                && (self.takes_commas() || self.is_sequence())
                && self.owner_names().any(|name| keys.iter().any(|key| fits(key, name)))
        };
        self.matches_any(&self.language().named_sets) || is_value_of_set_key()
    }

    /// Returns the first part of each of the nearest nodes that end in this one, such as the name whose value it is.
    pub fn owner_names(&self) -> impl Iterator<Item = &'a [u8]> {
        let end = self.range().end;
        self.ancestors()
            .take(3)
            .take_while(move |outer| outer.range().end <= end + 1)
            .filter_map(|outer| Some(outer.named_child(0)?.text()))
            .map(unquoted)
    }

    /// Whether the node is a list with commas between its items, however few it has.
    pub fn takes_commas(&self) -> bool {
        self.matches_any(&self.language().commas)
    }

    /// Whether the node is a list of items in order that has no commas.
    pub fn is_sequence(&self) -> bool {
        self.matches_any(&self.language().sequences)
    }

    /// Whether the node holds the arguments of one call, or other options that make one value together.
    pub fn holds_arguments(&self) -> bool {
        self.kind().ends_with("arguments")
            || self.kind() == "argument_list"
            || self.matches_any(&self.language().options)
    }

    /// Whether the node's children are statements that run in turn.
    pub fn is_block(&self) -> bool {
        self.matches_any(&self.language().blocks)
    }

    pub fn is_call(&self) -> bool {
        ["call", "call_expression", "invocation", "invocation_expression", "command"]
            .iter()
            .any(|ending| self.kind().ends_with(ending))
    }

    /// Whether the node is an element of a markup language.
    pub fn is_tag(&self) -> bool {
        self.matches_any(&self.language().tags)
    }

    /// Returns the kind of scope that the node opens, if it opens one.
    pub fn scope_kind(&self) -> Option<ScopeKind> {
        let language = self.language();
        if self.matches_any(&language.functions) {
            Some(ScopeKind::Function)
        } else if self.matches_any(&language.types) {
            Some(ScopeKind::Type)
        } else if self.matches_any(&language.scopes) {
            Some(ScopeKind::Block)
        } else {
            None
        }
    }

    /// Whether the node's members get numbers or arguments by their positions.
    pub fn is_positional(&self) -> bool {
        let is_in_file = |text: &String| contains_bytes(self.source(), text.as_bytes());
        self.language().positional.iter().any(|(pattern, required_texts)| {
            self.matches(pattern)
                && (required_texts.is_empty() || required_texts.iter().any(is_in_file))
        })
    }

    /// Whether, of two children that set the same thing, the later one wins.
    pub fn is_cascade(&self) -> bool {
        self.matches_any(&self.language().cascades)
    }

    /// Whether the node is an import whose place among the others can change what the file does.
    pub fn is_ordered_import(&self) -> bool {
        self.matches_any(&self.language().ordered_imports)
    }

    /// Whether the node has its meaning only before all other statements.
    pub fn is_leading(&self) -> bool {
        self.matches_any(&self.language().leading)
    }

    /// Whether the node is a list of parameters that a caller may give by name.
    pub fn has_named_parameters(&self) -> bool {
        self.matches_any(&self.language().named_parameters)
    }

    /// Whether the node takes in whatever stands after it, as a table of TOML does.
    pub fn is_trailing(&self) -> bool {
        self.matches_any(&self.language().trailing)
    }

    /// Whether the node is a member that every value or implementation of its type must have, unless it has a default.
    pub fn is_required(&self) -> bool {
        self.matches_any(&self.language().required)
    }

    /// Whether the node is the function that a call of its type runs.
    pub fn is_constructor(&self) -> bool {
        self.matches_any(&self.language().constructors)
    }

    /// Whether the node's name belongs to the scope around its owner, as that of an enumerator does in C.
    pub fn is_hoisted(&self) -> bool {
        self.matches_any(&self.language().hoisted)
    }

    /// Whether the node's number must differ from those of the like members of its owner, at any depth of grouping.
    pub fn is_numbered(&self) -> bool {
        self.matches_any(&self.language().numbered)
    }

    /// Whether the node must name every member of the type that it is about.
    pub fn is_exhaustive(&self) -> bool {
        self.matches_any(&self.language().exhaustive)
    }

    /// Whether the node may stand twice under one name.
    pub fn may_be_reopened(&self) -> bool {
        self.matches_any(&self.language().reopened)
    }

    /// Whether the language's formatter sets the node's lines in columns.
    pub fn is_aligned(&self) -> bool {
        self.matches_any(&self.language().aligned)
    }

    /// Whether the names in the node, other than those of types and values, are new variables.
    pub(super) fn declares_names(&self) -> bool {
        self.matches_any(&self.language().declarers)
    }

    /// Whether the names in the node are given a value, and are made by that if they do not exist.
    pub(super) fn assigns_names(&self) -> bool {
        self.matches_any(&self.language().assigners)
    }

    /// Whether the node is an arm of a `switch`, a `match` or a chain of `elif`.
    pub fn is_arm(&self) -> bool {
        self.is_named() && self.matches_any(&self.language().arms)
    }

    /// Whether the node is a list that the grammar nests, two items at a time.
    pub fn is_chain(&self) -> bool {
        self.matches_any(&self.language().chains)
    }

    /// Whether an item without a default may not follow one with a default in this list.
    pub fn has_defaults_last(&self) -> bool {
        self.matches_any(&self.language().defaults_last)
    }

    /// Whether the node is a member of an enum, so that no sibling should have its value.
    pub fn is_enum_member(&self) -> bool {
        self.matches_any(&self.language().distinct)
    }

    /// Whether the node applies to the siblings after it, as `private:` does.
    pub fn is_divider(&self) -> bool {
        self.matches_any(&self.language().dividers)
    }

    /// Whether the statement after the node is never reached.
    pub fn is_exit(&self) -> bool {
        let exits = &self.language().exits;
        let wraps_exit = || {
            self.named_child(1).is_none()
                && self.named_child(0).is_some_and(|only| {
                    only.range().start == self.range().start && only.matches_any(exits)
                })
        };
        self.is_named() && self.matches_any(exits) || !exits.is_empty() && wraps_exit()
    }

    /// Whether the node leaves its block on some runs, as Rust's `?` does.
    pub fn may_exit(&self) -> bool {
        self.matches_any(&self.language().conditional_exits)
    }

    /// Whether the node only brackets definitions, which belong to its parent.
    pub fn is_group(&self) -> bool {
        self.matches_any(&self.language().groups)
    }

    /// Whether the node says what the columns of its siblings are.
    pub fn is_header(&self) -> bool {
        self.matches_any(&self.language().headers)
    }

    /// Whether two such nodes, each written without knowledge of the other, add up to one that holds the contents
    /// of both.
    pub fn is_open(&self) -> bool {
        self.matches_any(&self.language().open)
    }

    /// Whether the node's parts make one value, so that a change to one bears on the others.
    pub fn is_indivisible(&self) -> bool {
        self.matches_any(&self.language().whole)
    }

    /// Whether the node's parent is of a kind that is a set.
    pub fn is_in_set(&self) -> bool {
        let matches_parent =
            |set: &Pattern| set.kind.as_deref() == Some(self.parent_kind) && set.within.is_none();
        self.language().sets.iter().any(matches_parent)
    }
}
