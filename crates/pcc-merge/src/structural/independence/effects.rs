//! What some statements read, write and do, as far as their text tells.

use std::collections::HashSet;

use crate::analysis::calls;
use crate::syntax::{Access, MEMBER_OPERATORS, Name, Node, Owner, ScopeKind, VOCABULARY};
use crate::text::{is_word_byte, words};

/// A variable with the fields that lead into it, such as `order.total`. A field of `self` is a variable of its own.
type AccessPath<'a> = Vec<&'a [u8]>;

/// Whether a statement is from before a change or after it.
#[derive(Clone, Copy, PartialEq)]
pub enum CodeAge {
    Old,
    New,
}

#[derive(Default)]
pub struct Effects<'a> {
    reads: HashSet<AccessPath<'a>>,
    /// The variables that are declared or given a value.
    assigns: HashSet<AccessPath<'a>>,
    /// The objects and arguments of calls, which those calls may change.
    may_mutate: HashSet<AccessPath<'a>>,
    /// The objects of calls whose names say that they change them, as `app.use(…)` and `rows.add(…)` do.
    surely_mutates: HashSet<AccessPath<'a>>,
    uses_own_fields: bool,
    calls_own_method: bool,
    /// Every name in the statements as they are after the change.
    pub new_names: HashSet<&'a [u8]>,
    /// Whether a statement may leave the block.
    pub may_exit: bool,
    /// Whether a statement is a call that is made only for its effect.
    pub has_call_for_effect: bool,
    /// Whether a statement changes what any later statement does, as `cd` does.
    pub changes_context: bool,
    /// Whether a statement takes the next of something, as `next(rows)` does.
    pub advances: bool,
}

/// What the nodes around a node say of it.
#[derive(Clone, Copy)]
struct Surroundings {
    /// Whether the node's value is thrown away.
    is_statement: bool,
    /// Whether the node runs only when a function around it is called.
    is_deferred: bool,
    /// Whether the node is in a call that may change its arguments.
    is_in_mutating_call: bool,
}

/// The offsets of the arguments of the calls in a statement.
#[derive(Default)]
struct ArgumentOffsets {
    /// Where each argument ends that its call may change.
    mutable_ends: HashSet<usize>,
    /// Where each named argument starts. Its name is not a variable.
    keyword_starts: HashSet<usize>,
}

impl<'a> Effects<'a> {
    /// Whether these statements give a value to something that the others read or write.
    pub fn assigns_to(&self, other: &Self) -> bool {
        [&other.reads, &other.assigns, &other.may_mutate]
            .iter()
            .any(|paths| paths_overlap(&self.assigns, paths))
    }

    /// Whether these statements call a method that is named for changing an object which the others read.
    pub fn surely_writes_to(&self, other: &Self) -> bool {
        paths_overlap(&self.surely_mutates, &other.reads)
    }

    /// Whether these statements and the others give a value to the same thing.
    pub fn overwrites(&self, other: &Self) -> bool {
        paths_overlap(&self.assigns, &other.assigns)
    }

    /// Whether these statements may change, in any way, something that the others read or write.
    pub fn may_write_to(&self, other: &Self) -> bool {
        self.assigns_to(other)
            || self.calls_own_method && other.uses_own_fields
            || paths_overlap(&self.may_mutate, &other.reads)
            || paths_overlap(&self.may_mutate, &other.may_mutate)
    }

    /// Records the head of a compound statement, on which the statements inside it depend.
    pub fn add_condition(&mut self, tokens: &[&'a [u8]]) {
        let mut path = AccessPath::new();
        for (index, token) in tokens.iter().enumerate() {
            if !token.first().copied().is_some_and(is_word_byte) {
                continue;
            }
            if !is_self(token) {
                path.push(token);
            }
            let path_continues =
                tokens.get(index + 1).is_some_and(|next| MEMBER_OPERATORS.contains(next));
            if !path_continues && !path.is_empty() {
                self.reads.insert(std::mem::take(&mut path));
            }
        }
    }

    /// Records a statement and all that is inside it.
    pub fn add_statement(&mut self, statement: Node<'a>, age: CodeAge) {
        let arguments = self.add_control_flow(statement);
        let names = statement.names().all;
        let locals: HashSet<&[u8]> = names
            .iter()
            .filter(|name| name.scope != 0 && name.access == Access::Declaration)
            .map(|name| name.text)
            .collect();

        for name in &names {
            if name.owner == Owner::Nothing && locals.contains(name.text) {
                continue;
            }
            if age == CodeAge::New {
                self.new_names.insert(name.text);
            }
            self.uses_own_fields |= is_self(name.text) || name.owner == Owner::SelfObject;
            if name.owner != Owner::OtherObject && !is_self(name.text) && name.access != Access::Key
            {
                self.add_access(name, statement.source(), &arguments);
            }
        }
    }

    /// Records the reading, writing or calling of the path that starts with a name.
    fn add_access(&mut self, name: &Name<'a>, source: &'a [u8], arguments: &ArgumentOffsets) {
        let (mut path, after) = path_starting_at(name, source);
        // In a module of Node.js, `module.exports` and `exports` are one object.
        if path.starts_with(&[b"module", b"exports"]) {
            path.remove(0);
        }
        let is_value = !name.text[0].is_ascii_uppercase();
        let is_keyword_argument = arguments.keyword_starts.contains(&name.start);
        let is_bound = match name.access {
            Access::Use => false,
            Access::Definition => name.scope == 0,
            _ => true,
        };

        if after.starts_with(b"(") && name.access == Access::Use {
            let may_write = !calls::only_reads(&path);
            if path.len() == 1 {
                self.calls_own_method |= may_write && name.owner == Owner::SelfObject;
            } else {
                let is_named_for_writing = calls::is_named_for_writing(&path);
                // Without the method's name, the path is that of its object.
                path.pop();
                if is_named_for_writing && is_value {
                    self.surely_mutates.insert(path.clone());
                }
            }
            // A method may change its object, and a function may keep something from one call to the next.
            if may_write && is_value {
                self.may_mutate.insert(path.clone());
            }
        } else if is_bound || is_written(&source[..name.start], after) && !is_keyword_argument {
            self.assigns.insert(path.clone());
        } else if is_value && arguments.mutable_ends.contains(&(source.len() - after.len())) {
            self.may_mutate.insert(path.clone());
        }

        if !is_keyword_argument {
            self.reads.insert(path);
        }
    }

    /// Records the exits, calls and format strings of a statement, and returns where the calls' arguments are.
    fn add_control_flow(&mut self, statement: Node<'a>) -> ArgumentOffsets {
        let mut arguments = ArgumentOffsets::default();
        let outermost =
            Surroundings { is_statement: true, is_deferred: false, is_in_mutating_call: false };
        statement.walk(outermost, |node, outer| {
            if !node.is_named() || node.is_prose() {
                return None;
            }
            if node.is_literal() {
                self.add_placeholders(node.text());
            }
            if !outer.is_deferred {
                self.may_exit |= node.is_exit() || node.may_exit();
            }

            let mut is_in_mutating_call = outer.is_in_mutating_call;
            if node.is_call() {
                let function = called_function(node);
                is_in_mutating_call = !calls::only_reads(&function);
                if !outer.is_deferred {
                    self.add_call(&function, outer.is_statement);
                }
            } else if node.holds_arguments() || node.kind() == "token_tree" {
                for argument in node.parts() {
                    if argument.key().is_some() {
                        arguments.keyword_starts.insert(argument.range().start);
                    }
                    if is_in_mutating_call {
                        arguments.mutable_ends.insert(argument.range().end);
                    }
                }
            }

            Some(Surroundings {
                is_statement: node.is_block() || outer.is_statement && only_wraps_value(node),
                is_deferred: outer.is_deferred || node.scope_kind() == Some(ScopeKind::Function),
                is_in_mutating_call,
            })
        });
        arguments
    }

    fn add_call(&mut self, function: &[&[u8]], is_statement: bool) {
        let name = function.last().copied().unwrap_or_default();
        self.may_exit |= VOCABULARY.ending_calls.contains(name);
        self.changes_context |= VOCABULARY.context_calls.contains(name);
        self.advances |= VOCABULARY.advancing_calls.contains(calls::first_word(name));
        self.has_call_for_effect |= is_statement && !calls::only_observes(function);
    }

    /// Records the names in a format string, such as `"{name}"`, which the grammar does not show.
    fn add_placeholders(&mut self, string: &'a [u8]) {
        for after_opening in string.split(|byte| b"{$".contains(byte)).skip(1) {
            if let Some(name) = word_at_start(after_opening) {
                self.reads.insert(vec![name]);
            }
        }
    }
}

fn is_self(name: &[u8]) -> bool {
    matches!(name, b"self" | b"this")
}

/// Whether a node's child has its value thrown away if the node does, as with `await` or an expression statement.
fn only_wraps_value(node: Node) -> bool {
    let endings = ["statement", "await", "await_expression", "try_expression", "clause"];
    endings.iter().any(|ending| node.kind().ends_with(ending)) && !node.is_exit()
}

/// Whether a path of one set is a path of the other, or leads into one.
fn paths_overlap(one: &HashSet<AccessPath>, other: &HashSet<AccessPath>) -> bool {
    let has_prefix_in = |paths: &HashSet<AccessPath>, prefixes: &HashSet<AccessPath>| {
        paths.iter().any(|path| (1..=path.len()).any(|len| prefixes.contains(&path[..len])))
    };
    !one.is_empty() && !other.is_empty() && (has_prefix_in(one, other) || has_prefix_in(other, one))
}

fn word_at_start(text: &[u8]) -> Option<&[u8]> {
    let len = text.iter().take_while(|byte| is_word_byte(**byte)).count();
    if len == 0 { None } else { Some(&text[..len]) }
}

/// Returns the path that begins with a name, and the text after that path.
fn path_starting_at<'a>(name: &Name<'a>, source: &'a [u8]) -> (AccessPath<'a>, &'a [u8]) {
    let mut path = vec![name.text];
    let mut rest = &source[name.start + name.text.len()..];
    while let Some(after_operator) =
        MEMBER_OPERATORS.iter().find_map(|operator| rest.trim_ascii_start().strip_prefix(*operator))
        && let Some(member) = word_at_start(after_operator)
    {
        path.push(member);
        rest = &after_operator[member.len()..];
    }
    (path, rest)
}

/// Whether the text around a path gives it a value, or passes it by reference to something that may.
fn is_written(before: &[u8], mut after: &[u8]) -> bool {
    const WRITING_PREFIXES: [&[u8]; 9] =
        [b"++", b"--", b"(&", b", &", b"&mut", b" del", b" delete", b" out", b" ref"];

    while after.starts_with(b"[") {
        after = &after[memchr::memchr(b']', after).map_or(after.len(), |bracket| bracket + 1)..];
    }
    let after = after.trim_ascii_start();
    let operator_len = after.iter().take_while(|byte| b"+-*/%&|^?<>:".contains(byte)).count();
    let (operator, rest) = after.split_at(operator_len);
    let is_assigned = rest.starts_with(b"=")
        && !rest.starts_with(b"==")
        && !rest.starts_with(b"=>")
        && !matches!(operator, b"<" | b">");

    is_assigned
        || matches!(operator, b"++" | b"--" | b"<<")
        || WRITING_PREFIXES.iter().any(|prefix| before.trim_ascii_end().ends_with(prefix))
}

/// Returns the names before a call's arguments. For a chain of calls, those are the first call's and the last name.
fn called_function(call: Node<'_>) -> AccessPath<'_> {
    if call.kind() == "command"
        && let Some(name) = call.child("name")
    {
        return vec![name.text()];
    }
    let start = call.range().start;
    let arguments_start = match call.parts()[..] {
        [_, .., arguments] => arguments.range().start,
        _ => start,
    };
    if arguments_start == start {
        return words(call.text()).take(1).collect();
    }

    let before_arguments = &call.source()[start..arguments_start];
    let first_function = before_arguments.split(|byte| *byte == b'(').next().unwrap_or_default();
    words(first_function).chain(words(before_arguments).last()).collect()
}
