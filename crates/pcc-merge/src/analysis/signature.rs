//! What a caller must know of a function, as far as its text tells.

use crate::syntax::Node;
use crate::text::{scan, tokens};

/// How far below a definition its parameters may be. They are this deep in `export const f = (…) => …`.
const MAX_PARAMETER_DEPTH: usize = 4;

/// The fields of a function that hold its return type.
pub const RETURN_TYPE_FIELDS: [&str; 4] = ["return_type", "returns", "result", "type"];

pub struct Signature {
    /// The parameters as they are written, on one line.
    parameter_list: String,
    return_type: Option<String>,
    is_async: bool,
}

impl Signature {
    /// Returns `None` unless the definition is a function.
    pub fn of(definition: Node) -> Option<Self> {
        let mut level = vec![definition];
        let mut return_type = None;
        for _ in 0..MAX_PARAMETER_DEPTH {
            level = level.iter().flat_map(Node::children).filter(may_lead_to_parameters).collect();
            if return_type.is_none() {
                return_type = level
                    .iter()
                    .find(|node| {
                        node.field.is_some_and(|field| RETURN_TYPE_FIELDS.contains(&field))
                    })
                    .map(|node| on_one_line(node.text()));
            }

            let lists: Vec<_> = level.iter().filter(|node| holds_parameters(node)).collect();
            if let Some(first) = lists.first() {
                let texts: Vec<_> = lists.iter().map(|list| on_one_line(list.text())).collect();
                let heading = &definition.text()[..first.range().start - definition.range().start];
                return Some(Self {
                    parameter_list: texts.join(", "),
                    return_type,
                    is_async: tokens(heading).any(|token| token == b"async"),
                });
            }
        }

        if !["function", "method"].iter().any(|word| definition.kind().contains(word)) {
            return None;
        }
        Some(Self { parameter_list: "()".to_owned(), return_type: None, is_async: false })
    }

    fn parameters(&self) -> Vec<&[u8]> {
        scan::split_top_level(self.parameter_list.trim_start_matches('(').as_bytes(), b",")
    }

    /// Whether every call of an older signature still fits this one. A renamed parameter, a new type hint or a new
    /// optional parameter leaves every call valid.
    pub fn accepts_calls_of(&self, older: &Self) -> bool {
        let old = older.parameters();
        let new = self.parameters();
        let count_required = |parameters: &[&[u8]]| {
            parameters.iter().filter(|parameter| !scan::is_optional(parameter)).count()
        };
        let still_fits = |(old_parameter, new_parameter): (&&[u8], &&[u8])| {
            let is_moved = new.contains(old_parameter);
            old_parameter == new_parameter
                || !is_moved
                    && agree_if_known(&declared_type(old_parameter), &declared_type(new_parameter))
        };
        count_required(&new) <= count_required(&old)
            && (old.len() <= new.len() || new.iter().any(|parameter| scan::is_variadic(parameter)))
            && old.iter().zip(&new).all(still_fits)
            && self.is_async == older.is_async
            && agree_if_known(&older.return_type, &self.return_type)
    }
}

impl std::fmt::Display for Signature {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        if self.is_async {
            formatter.write_str("async ")?;
        }
        formatter.write_str(&self.parameter_list)?;
        if let Some(return_type) = &self.return_type {
            write!(formatter, " -> {}", return_type.trim_start_matches([':', ' ']))?;
        }
        Ok(())
    }
}

/// Whether a node is the definition of a function or a type.
pub fn is_function_or_type(node: Node) -> bool {
    let is_type = |node: Node| {
        ["class", "struct", "enum", "interface", "trait", "type"]
            .iter()
            .any(|word| node.kind().starts_with(word))
    };
    let wraps_type =
        || node.children().into_iter().any(|child| is_type(child) && child.key().is_some());
    let is_variant_or_parameter = node.is_enum_member() || node.kind().ends_with("parameter");
    node.key().is_some()
        && !is_variant_or_parameter
        && (Signature::of(node).is_some() || is_type(node) || wraps_type())
}

fn may_lead_to_parameters(node: &Node) -> bool {
    let is_in_kind = |word: &&str| node.kind().ends_with(word) || node.kind().starts_with(word);
    node.is_named()
        && !matches!(node.field, Some("body" | "receiver"))
        && !["body", "block", "call", "decorator", "argument", "object"].iter().any(is_in_kind)
}

fn holds_parameters(node: &Node) -> bool {
    node.kind().contains("parameter")
        && !node.kind().contains("type_parameter")
        && node.field != Some("result")
}

/// Returns the text after a parameter's colon. Where the type has no colon, as in `int count`, it returns both words.
fn declared_type(parameter: &[u8]) -> Option<String> {
    let declaration =
        scan::split_assignment(parameter).map_or(parameter, |(left, _)| left).trim_ascii();
    match memchr::memchr(b':', declaration) {
        Some(colon) => Some(on_one_line(&declaration[colon + 1..])),
        None if declaration.contains(&b' ') => Some(on_one_line(declaration)),
        None => None,
    }
}

fn agree_if_known(one: &Option<String>, other: &Option<String>) -> bool {
    one.is_none() || other.is_none() || one == other
}

fn on_one_line(text: &[u8]) -> String {
    String::from_utf8_lossy(text).split_whitespace().collect::<Vec<_>>().join(" ")
}
