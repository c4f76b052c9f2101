//! What a caller must know of a function, as far as its text tells.

use crate::diff::tokens;
use crate::items;
use crate::syntax::Node;

pub struct Signature {
    /// As written, on one line.
    list: String,
    returns: Option<String>,
    is_async: bool,
}

fn on_one_line(text: &[u8]) -> String {
    String::from_utf8_lossy(text).split_whitespace().collect::<Vec<_>>().join(" ")
}

impl Signature {
    /// `None` unless the definition is a function.
    pub fn of(definition: Node) -> Option<Self> {
        let is_a_way_in = |node: &Node| {
            let is_like =
                |word: &&str| node.kind().ends_with(word) || node.kind().starts_with(word);
            node.is_named()
                && !matches!(node.field, Some("body" | "receiver"))
                && !["body", "block", "call", "decorator", "argument", "object"].iter().any(is_like)
        };
        let is_a_list = |node: &&Node| {
            node.kind().contains("parameter")
                && !node.kind().contains("type_parameter")
                && node.field != Some("result")
        };
        let mut level = vec![definition];
        let mut returns = None;
        // As deep as `export const f = (…) => …` has them.
        for _ in 0..4 {
            level = level.iter().flat_map(Node::children).filter(is_a_way_in).collect();
            let result = level.iter().find(|node| {
                matches!(node.field, Some("return_type" | "returns" | "result" | "type"))
            });
            returns = returns.or(result.map(|node| on_one_line(node.text())));
            let lists: Vec<_> = level.iter().filter(is_a_list).collect();
            if let Some(first) = lists.first() {
                let list = lists
                    .iter()
                    .map(|node| on_one_line(node.text()))
                    .collect::<Vec<_>>()
                    .join(", ");
                let heading = &definition.text()[..first.range().start - definition.range().start];
                return Some(Self {
                    list,
                    returns,
                    is_async: tokens(heading).any(|word| word == b"async"),
                });
            }
        }
        ["function", "method"].iter().any(|word| definition.kind().contains(word)).then(|| Self {
            list: "()".to_owned(),
            returns: None,
            is_async: false,
        })
    }

    fn parameters(&self) -> Vec<&[u8]> {
        items::split(self.list.trim_start_matches('(').as_bytes(), b",")
    }

    /// A new name, a new type hint or a new optional parameter leaves every call as it is.
    pub fn takes_the_calls_of(&self, old: &Self) -> bool {
        let was = old.parameters();
        let now = self.parameters();
        let required = |all: &[&[u8]]| all.iter().filter(|it| !items::is_optional(it)).count();
        let kind = |parameter: &[u8]| {
            let bare =
                items::assignment(parameter).map_or(parameter, |(left, _)| left).trim_ascii();
            let typed = memchr::memchr(b':', bare)
                .map(|at| &bare[at + 1..])
                .or(bare.contains(&b' ').then_some(bare));
            typed.map(on_one_line)
        };
        let agree = |one: Option<String>, other: Option<String>| {
            one.zip(other).is_none_or(|(one, other)| one == other)
        };
        let fits = |(one, other): (&&[u8], &&[u8])| {
            one == other || !now.contains(one) && agree(kind(one), kind(other))
        };
        required(&now) <= required(&was)
            && (was.len() <= now.len() || now.iter().any(|it| items::is_variadic(it)))
            && was.iter().zip(&now).all(fits)
            && self.is_async == old.is_async
            && agree(old.returns.clone(), self.returns.clone())
    }
}

impl std::fmt::Display for Signature {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let returns = self
            .returns
            .as_ref()
            .map(|it| format!(" -> {}", it.trim_start_matches([':', ' '])))
            .unwrap_or_default();
        write!(out, "{}{}{returns}", if self.is_async { "async " } else { "" }, self.list)
    }
}
