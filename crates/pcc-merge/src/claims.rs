//! What an entry takes for itself besides its name: a route, a flag, a port, a tag or a package. Two additions that
//! claim the same thing cannot both stand.

use std::collections::HashSet;

use crate::diff::{hash_of, is_word_byte, words};
use crate::entry::Entry;
use crate::independence::only_reads;
use crate::syntax::names::ScopeKind;
use crate::syntax::{Node, VOCABULARY};
use crate::{delta, identity, items};

/// No more than this is read of an entry.
const MAX_HEAD_BYTES: usize = 4000;

/// How many levels of a grammar can lie between a definition and its members.
const MAX_MEMBER_DEPTH: usize = 3;

/// An entry's text with its attributes, up to its first block or function.
fn head<'a>(entry: &Entry<'a>) -> &'a [u8] {
    let Some(root) = entry.node else { return b"" };
    let start = if entry.attributes == 0 { entry.core.start } else { entry.above.start };
    let mut end = entry.core.end.min(start + MAX_HEAD_BYTES);
    root.walk((), |node, ()| {
        if node.is_a_block() || node.scope_kind() == Some(ScopeKind::Type) && node.key().is_none() {
            end = end.min(node.range().start);
        }
        (node.range().start < end).then_some(())
    });
    &root.source()[start..end.max(start)]
}

/// A string in the head of an entry.
struct Mention<'a> {
    text: &'a [u8],
    /// The function whose arguments it is among, with its object.
    function: &'a [u8],
    is_first_argument: bool,
    /// The key whose value it is.
    label: &'a [u8],
}

fn trailing_name(text: &[u8]) -> &[u8] {
    let is_in_it = |byte: &&u8| is_word_byte(**byte) || b".:".contains(byte);
    &text[text.len() - text.iter().rev().take_while(is_in_it).count()..]
}

fn mentions(head: &[u8]) -> impl Iterator<Item = Mention<'_>> {
    items::strings(head).into_iter().map(move |range| {
        let before = head[..range.start - 1].trim_ascii_end();
        let opening = memchr::memrchr(b'(', before);
        let label = before.strip_suffix(b"=").or(before.strip_suffix(b":"));
        Mention {
            text: &head[range],
            function: opening.map_or(b"", |at| trailing_name(&before[..at])),
            is_first_argument: before.ends_with(b"("),
            label: label.and_then(|it| words(it).last()).unwrap_or_default(),
        }
    })
}

impl Mention<'_> {
    fn route(&self) -> Option<&[u8]> {
        // A method may stand before it, as in `GET /users`.
        let path = self.text.rsplit(|byte| *byte == b' ').next()?;
        let is_in_place = self.is_first_argument || [&b"path"[..], b"value"].contains(&self.label);
        let is_a_path = path.starts_with(b"/") || path.ends_with(b"/") && !path.contains(&b':');
        (is_in_place && is_a_path).then_some(self.text)
    }

    fn is_a_flag(&self) -> bool {
        let name = self.text.strip_prefix(b"--").or(self.text.strip_prefix(b"-"));
        name.is_some_and(|it| {
            it.first().is_some_and(u8::is_ascii_alphabetic) && !it.contains(&b' ')
        }) || [&b"short"[..], b"long"].contains(&self.label)
    }

    /// Whether it is the name by which a serializer or a framework knows the entry.
    fn is_an_alias(&self) -> bool {
        let attribute = words(self.function).last().unwrap_or_default();
        let is_its_name = self.is_first_argument || [&b"name"[..], b"rename"].contains(&self.label);
        is_its_name && VOCABULARY.naming_attributes.has(attribute)
    }
}

/// Whether a part of a route stands for any text.
pub fn is_a_wildcard(segment: &[u8]) -> bool {
    segment.first().is_some_and(|byte| b"{:<*(".contains(byte))
}

/// The path that an entry is registered for, or that is its key.
pub fn route<'a>(entry: &Entry<'a>) -> Option<&'a [u8]> {
    let head = head(entry);
    let is_the_key = |it: &Mention| it.text.starts_with(b"/") && head[1..].starts_with(it.text);
    mentions(head).find(|it| it.route().is_some() || is_the_key(it)).map(|it| it.text)
}

/// The package, the variable or the other thing that an item of a set is about.
pub fn subject_of_an_item(item: Node) -> Option<Vec<u8>> {
    let text = item.text();
    let bare = text.strip_prefix(b"- ").unwrap_or(text);
    let is_data = item.language().is_data;
    let string = match bare {
        // The rows of a parametrized test may begin alike.
        [b'(' | b'[', ..] => return None,
        [b'{', ..] if is_data => return None,
        [b'"' | b'\'', ..] => items::first_string(bare)?,
        _ if is_data => bare,
        _ => items::first_string(bare)?,
    };
    let name = items::without_a_version(string);
    let name = name.split(|byte| b"[=;".contains(byte)).next().unwrap_or_default().trim_ascii();
    Some(if is_data || name.len() < string.len() { items::folded(name) } else { name.to_vec() })
}

/// The ports of the host in mappings such as `8081:80`.
fn host_ports(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    // The host's port may be the default of a variable, as in `${PORT:-8081}:80`.
    let mappings = text.split(|byte| !byte.is_ascii_digit() && !b":}".contains(byte));
    let ports = mappings.filter_map(|mapping| mapping.rsplit(|byte| *byte == b':').nth(1));
    ports.map(|port| port.strip_suffix(b"}").unwrap_or(port)).filter(|port| port.len() > 1)
}

/// A route is claimed for each method that it is registered for, whatever its wildcards are called.
fn of_a_route(function: &[&[u8]], route: &[u8]) -> Vec<u64> {
    let segments = route.split(|byte| *byte == b'/');
    let shape: Vec<_> = segments.map(|it| if is_a_wildcard(it) { b"*" } else { it }).collect();
    let (name, router) =
        function.split_last().map_or((&b""[..], function), |(name, rest)| (*name, rest));
    let claim = |method: &[u8]| hash_of((router, method.to_ascii_lowercase(), &shape));
    if VOCABULARY.any_method_routes.has(name) {
        VOCABULARY.route_methods.iter().map(claim).collect()
    } else {
        vec![claim(name.strip_suffix(b"Mapping").unwrap_or(name))]
    }
}

/// The names and numbers that an entry takes besides its own key, or under another spelling of it.
fn of_names(entry: &Entry, node: Node, head: &[u8]) -> Vec<u64> {
    let language = node.language();
    let is_taken = |sign: &&String| memchr::memmem::find(head, sign.as_bytes()).is_some();
    let mut claims: Vec<_> = language.singletons.iter().filter(is_taken).map(hash_of).collect();
    let is_scoped = head.starts_with(b"enum class");
    node.walk(0, |inner, depth| {
        if *depth > 0 && !is_scoped && inner.is_hoisted() {
            claims.extend(inner.key().map(|key| hash_of(("name", key.name))));
        }
        if *depth < 2 && inner.is_numbered() {
            let value = items::assignment(inner.text()).and_then(|(_, value)| words(value).next());
            claims.extend(value.map(|number| hash_of(("number", number))));
        }
        let is_nested = *depth > 0 && inner.scope_kind().is_some();
        (*depth < MAX_MEMBER_DEPTH && !is_nested).then_some(depth + 1)
    });
    let Some(key) = &entry.key else { return claims };
    if node.is_a_tag() {
        claims.push(hash_of((key.name.to_ascii_lowercase(), &key.signature)));
    } else if language.is_data && key.name.starts_with(b"/") {
        claims.extend(of_a_route(&[], &key.name));
    }
    // An attribute may derive what the other side implements by hand.
    for opening in &language.set_attributes {
        if let Some(at) = memchr::memmem::find(head, opening.as_bytes()) {
            let derived = items::split(&head[at + opening.len()..], b",");
            claims.extend(derived.into_iter().map(|it| hash_of((&key.name, words(it).last()))));
        } else if node.may_be_reopened()
            && !key.signature.ends_with(b"\0")
            && !key.signature.contains(&b'<')
        {
            claims.push(hash_of((&key.name, words(&key.signature).last())));
        }
    }
    claims
}

/// A hash of each thing that an entry claims.
pub fn of(entry: &Entry) -> HashSet<u64> {
    let Some(node) = entry.node else { return HashSet::new() };
    if entry.is_import() {
        return HashSet::new();
    }
    let mut claims = HashSet::new();
    let head = head(entry);
    let is_major = delta::is_major(node);
    for (at, mention) in mentions(head).enumerate() {
        let function = Vec::from_iter(words(mention.function));
        let registers_it = at == 0
            && entry.key.is_none()
            && mention.is_first_argument
            && !function.is_empty()
            && head.starts_with(mention.function)
            && !only_reads(&function);
        let struct_tag = VOCABULARY.naming_attributes.has(mention.label) && head.contains(&b'`');
        if let Some(route) = mention.route() {
            claims.extend(of_a_route(&function, route));
        } else if mention.is_a_flag() && !is_major && !function.is_empty()
            || mention.is_an_alias()
            || registers_it
        {
            claims.insert(hash_of((mention.function, mention.text)));
        } else if struct_tag
            && let Some(name) = words(mention.text).next()
            && mention.text.starts_with(name)
        {
            claims.insert(hash_of((mention.label, name)));
        }
    }
    if entry.key.is_none() {
        let names = identity::names_of_an_item(node).into_iter();
        claims.extend(names.filter(|(field, _)| !VOCABULARY.variant_keys.has(field)).map(hash_of));
    }
    if node.language().is_data && items::places_of(b"ports", head).next().is_some() {
        claims.extend(host_ports(head).map(|port| hash_of(("port", port))));
    }
    claims.extend(of_names(entry, node, head));
    let is_a_port = |word: &[u8]| word.eq_ignore_ascii_case(b"port");
    if let Some(key) = &entry.key
        && (key.name.rsplit(|byte| b"_-".contains(byte)).next().is_some_and(is_a_port)
            || key.name.ends_with(b"Port"))
        && let Some(port) = words(head).last().filter(|it| it.iter().all(u8::is_ascii_digit))
    {
        claims.insert(hash_of(("port", port)));
    }
    claims
}
