//! What some statements read, write and do, as far as their text tells.

use std::collections::HashSet;

use crate::diff::{is_word_byte, words};
use crate::syntax::names::{Access, MEMBER_SIGNS, Name, Owner, ScopeKind};
use crate::syntax::{Node, VOCABULARY};

/// A variable with the fields that lead into it, such as `order.total`. A field of `self` is a variable of its own.
type Path<'a> = Vec<&'a [u8]>;

#[derive(Default)]
pub struct Footprint<'a> {
    reads: HashSet<Path<'a>>,
    /// What is declared or given a value.
    assigns: HashSet<Path<'a>>,
    /// The objects and arguments of calls, which those calls may change.
    mutates: HashSet<Path<'a>>,
    /// The objects of calls whose names say that they change them, as `app.use(…)` and `rows.add(…)` do.
    surely_mutates: HashSet<Path<'a>>,
    uses_own_fields: bool,
    calls_own_method: bool,
    /// Every name in the statements as they are now.
    pub names: HashSet<&'a [u8]>,
    /// Whether one of them may leave the block.
    pub leaves: bool,
    /// Whether one of them is a call that is made only for its effect.
    pub has_effect: bool,
    /// Whether one of them changes what any later statement does, as `cd` does.
    pub changes_context: bool,
    /// Whether one of them takes the next of something, as `next(rows)` does.
    pub advances: bool,
}

/// Whether a path of one set is a path of the other, or leads into one.
fn overlap(one: &HashSet<Path>, other: &HashSet<Path>) -> bool {
    let leads_into = |paths: &HashSet<Path>, wholes: &HashSet<Path>| {
        paths.iter().any(|path| (1..=path.len()).any(|len| wholes.contains(&path[..len])))
    };
    !one.is_empty() && !other.is_empty() && (leads_into(one, other) || leads_into(other, one))
}

/// The first word of a name, such as `get` of `getUser`, `get_user` or `GetUser`.
fn verb(name: &[u8]) -> &[u8] {
    let ends_it = |at: &usize| {
        name[*at] == b'_' || name[*at].is_ascii_uppercase() && name[at - 1].is_ascii_lowercase()
    };
    &name[..(1..name.len()).find(ends_it).unwrap_or(name.len())]
}

fn says_that_it_writes(function: &[&[u8]]) -> bool {
    let mut rest = function.last().copied().unwrap_or_default();
    while !rest.is_empty() {
        let word = verb(rest);
        if VOCABULARY.writing_words.has(word.strip_prefix(b"_").unwrap_or(word)) {
            return true;
        }
        rest = &rest[word.len()..];
    }
    false
}

fn only_observes(function: &[&[u8]]) -> bool {
    function.iter().any(|name| VOCABULARY.observing_calls.has(verb(name)))
        && !says_that_it_writes(function)
}

/// Whether a call of this function changes neither its object nor its arguments.
pub fn only_reads(function: &[&[u8]]) -> bool {
    only_observes(function)
        || function.last().is_some_and(|name| VOCABULARY.reading_verbs.has(verb(name)))
            && !says_that_it_writes(function)
}

/// The path that begins with a name, and the text after that path.
fn path_from<'a>(name: &Name<'a>, source: &'a [u8]) -> (Path<'a>, &'a [u8]) {
    let mut path = vec![name.text];
    let mut rest = &source[name.start + name.text.len()..];
    while let Some(member) =
        MEMBER_SIGNS.iter().find_map(|sign| rest.trim_ascii_start().strip_prefix(*sign))
        && let len @ 1.. = member.iter().take_while(|byte| is_word_byte(**byte)).count()
    {
        path.push(&member[..len]);
        rest = &member[len..];
    }
    (path, rest)
}

/// Whether the text around a path gives it a value, or lends it to something that may.
fn is_written(before: &[u8], mut after: &[u8]) -> bool {
    while after.starts_with(b"[") {
        after = &after[memchr::memchr(b']', after).map_or(after.len(), |at| at + 1)..];
    }
    let after = after.trim_ascii_start();
    let before = before.trim_ascii_end();
    let signs = after.iter().take_while(|byte| b"+-*/%&|^?<>:".contains(byte)).count();
    let (operator, rest) = after.split_at(signs);
    let is_assigned = rest.starts_with(b"=")
        && !rest.starts_with(b"==")
        && !rest.starts_with(b"=>")
        && !matches!(operator, b"<" | b">");
    let lenders: [&[u8]; 9] =
        [b"++", b"--", b"(&", b", &", b"&mut", b" del", b" delete", b" out", b" ref"];
    is_assigned
        || matches!(operator, b"++" | b"--" | b"<<")
        || lenders.iter().any(|lender| before.ends_with(lender))
}

/// The names before a call's arguments.
fn function_of(call: Node<'_>) -> Path<'_> {
    let arguments = call.parts().into_iter().skip(1).last().map_or(call.range(), |it| it.range());
    let start = call.range().start;
    match call.child("name") {
        Some(name) if call.kind() == "command" => vec![name.text()],
        _ if arguments.start == start => words(call.text()).take(1).collect(),
        _ => {
            let head = &call.source()[start..arguments.start];
            let first_call = head.split(|byte| *byte == b'(').next().unwrap_or_default();
            words(first_call).chain(words(head).last()).collect()
        }
    }
}

/// What the nodes around a node say of it.
#[derive(Clone, Copy)]
struct Position {
    /// Whether its value is thrown away.
    is_a_statement: bool,
    /// Whether it runs only when a function around it is called.
    is_deferred: bool,
    /// Whether it is an argument of a call that may change its arguments.
    is_lent: bool,
}

impl<'a> Footprint<'a> {
    /// Whether these statements give a value to something that the others read or write.
    pub fn assigns_to(&self, other: &Self) -> bool {
        [&other.reads, &other.assigns, &other.mutates].iter().any(|it| overlap(&self.assigns, it))
    }

    /// Whether these statements call a method that is named for changing an object which the others read.
    pub fn surely_writes_to(&self, other: &Self) -> bool {
        overlap(&self.surely_mutates, &other.reads)
    }

    /// Whether these statements and the others give a value to the same thing.
    pub fn overwrites(&self, other: &Self) -> bool {
        overlap(&self.assigns, &other.assigns)
    }

    /// Whether these statements may change, in any way, something that the others read or write.
    pub fn may_write_to(&self, other: &Self) -> bool {
        self.assigns_to(other)
            || self.calls_own_method && other.uses_own_fields
            || [&other.reads, &other.mutates].iter().any(|it| overlap(&self.mutates, it))
    }

    /// Notes the head of a compound statement, on which the statements inside it depend.
    pub fn add_condition(&mut self, tokens: &[&'a [u8]]) {
        let is_a_sign = |token: &[u8]| MEMBER_SIGNS.contains(&token);
        let mut path: Path = Vec::new();
        for (at, token) in tokens.iter().enumerate() {
            if token.first().is_some_and(|byte| is_word_byte(*byte)) {
                if !["self", "this"].iter().any(|own| own.as_bytes() == *token) {
                    path.push(token);
                }
                if !tokens.get(at + 1).is_some_and(|next| is_a_sign(next)) && !path.is_empty() {
                    self.reads.insert(std::mem::take(&mut path));
                }
            }
        }
    }

    /// Notes a statement and all that is inside it. `is_new` is false for a statement as it was before the change.
    pub fn add(&mut self, statement: Node<'a>, is_new: bool) {
        let lent = self.add_effects(statement);
        let source = statement.source();
        let names = statement.names();
        let is_local = |name: &&Name| name.scope != 0 && name.access == Access::Declaration;
        let locals: HashSet<&[u8]> = names.all.iter().filter(is_local).map(|it| it.text).collect();
        for name in &names.all {
            if name.owner == Owner::Nothing && locals.contains(name.text) {
                continue;
            }
            if is_new {
                self.names.insert(name.text);
            }
            let is_only_self = name.text == b"self" || name.text == b"this";
            self.uses_own_fields |= is_only_self || name.owner == Owner::Own;
            if name.owner == Owner::Other || is_only_self || name.access == Access::Key {
                continue;
            }
            let (mut path, after) = path_from(name, source);
            // In a module of Node.js, these two are one object.
            if path.starts_with(&[b"module", b"exports"]) {
                path.remove(0);
            }
            let is_a_value = !name.text[0].is_ascii_uppercase();
            if after.starts_with(b"(") && name.access == Access::Use {
                let may_write = !only_reads(&path);
                if path.len() == 1 {
                    self.calls_own_method |= may_write && name.owner == Owner::Own;
                    // A function may keep something from one call to the next.
                    if may_write && is_a_value {
                        self.mutates.insert(path.clone());
                    }
                } else {
                    let is_named_for_writing = says_that_it_writes(&path);
                    path.pop();
                    if is_named_for_writing && is_a_value {
                        self.surely_mutates.insert(path.clone());
                    }
                    if may_write && is_a_value {
                        self.mutates.insert(path.clone());
                    }
                }
            } else if !matches!(name.access, Access::Use | Access::Definition)
                || name.access == Access::Definition && name.scope == 0
                || is_written(&source[..name.start], after) && !lent.keywords.contains(&name.start)
            {
                self.assigns.insert(path.clone());
            } else if is_a_value && lent.ends.contains(&(source.len() - after.len())) {
                self.mutates.insert(path.clone());
            }
            if !lent.keywords.contains(&name.start) {
                self.reads.insert(path);
            }
        }
    }

    fn add_effects(&mut self, statement: Node<'a>) -> Arguments {
        let mut arguments = Arguments::default();
        let start = Position { is_a_statement: true, is_deferred: false, is_lent: false };
        statement.walk(start, |node, outer| {
            if !node.is_named() || node.is_prose() {
                return None;
            }
            if node.is_literal() {
                self.add_placeholders(node.text());
            }
            if !outer.is_deferred {
                self.leaves |= node.is_an_exit() || node.may_exit();
            }
            let mut is_lent = outer.is_lent;
            if node.is_a_call() {
                let function = function_of(node);
                is_lent = !only_reads(&function);
                if !outer.is_deferred {
                    self.add_call(&function, outer.is_a_statement);
                }
            } else if node.holds_arguments() || node.kind() == "token_tree" {
                for argument in node.parts() {
                    if argument.key().is_some() {
                        arguments.keywords.insert(argument.range().start);
                    }
                    if is_lent {
                        arguments.ends.insert(argument.range().end);
                    }
                }
            }
            let passes_it_on =
                ["statement", "await", "await_expression", "try_expression", "clause"]
                    .iter()
                    .any(|ending| node.kind().ends_with(ending))
                    && !node.is_an_exit();
            Some(Position {
                is_a_statement: node.is_a_block() || outer.is_a_statement && passes_it_on,
                is_deferred: outer.is_deferred || node.scope_kind() == Some(ScopeKind::Function),
                is_lent,
            })
        });
        arguments
    }

    fn add_call(&mut self, function: &[&[u8]], is_a_statement: bool) {
        let name = function.last().copied().unwrap_or_default();
        self.leaves |= VOCABULARY.ending_calls.has(name);
        self.changes_context |= VOCABULARY.context_calls.has(name);
        self.advances |= VOCABULARY.advancing_calls.has(verb(name));
        self.has_effect |= is_a_statement && !only_observes(function);
    }

    /// Notes the names in a format string, such as `"{name}"`, which the grammar does not show.
    fn add_placeholders(&mut self, string: &'a [u8]) {
        for part in string.split(|byte| b"{$".contains(byte)).skip(1) {
            if let len @ 1.. = part.iter().take_while(|byte| is_word_byte(**byte)).count() {
                self.reads.insert(vec![&part[..len]]);
            }
        }
    }
}

/// The places of the arguments of calls.
#[derive(Default)]
struct Arguments {
    /// Where each argument ends that its call may change.
    ends: HashSet<usize>,
    /// Where each named argument starts. Its name is not a variable.
    keywords: HashSet<usize>,
}
