//! The unique resources that an entry takes besides its name: a route, a flag, a port, a tag or a package. Two
//! additions that take the same resource cannot both be kept. Each resource is represented by a hash.

use std::collections::HashSet;

use super::{Entry, calls, identity, is_function_or_type};
use crate::syntax::{Key, Node, ScopeKind, VOCABULARY};
use crate::text::{contains_bytes, hash_of, is_word_byte, scan, words};

/// No more than this is read of an entry.
const MAX_HEADER_BYTES: usize = 4000;
/// How many levels of a grammar can lie between a definition and its members.
const MAX_MEMBER_DEPTH: usize = 3;

/// Returns a hash of each resource that an entry takes.
pub fn taken_by(entry: &Entry) -> HashSet<u64> {
    let mut resources = HashSet::new();
    let Some(node) = entry.node.filter(|node| !node.is_import()) else { return resources };
    let header = header_of(entry);

    resources.extend(named_in_strings(entry, node, header));
    if entry.key.is_none() {
        let names = identity::item_names(node).into_iter();
        let unique_names = names.filter(|(field, _)| !VOCABULARY.variant_keys.contains(field));
        resources.extend(unique_names.map(hash_of));
    }
    let singletons = node.language().singletons.iter();
    resources
        .extend(singletons.filter(|text| contains_bytes(header, text.as_bytes())).map(hash_of));
    resources.extend(member_names_and_numbers(node, header));
    if let Some(key) = &entry.key {
        resources.extend(other_spellings_of_key(key, node, header));
    }
    resources.extend(ports(entry, node, header).into_iter().map(|port| hash_of(("port", port))));
    resources
}

/// Returns the path that an entry is registered for, or that is its key.
pub fn route<'a>(entry: &Entry<'a>) -> Option<&'a [u8]> {
    let header = header_of(entry);
    let is_key = |string: &HeaderString| {
        string.text.starts_with(b"/") && header[1..].starts_with(string.text)
    };
    strings_in(header).find(|string| string.is_route() || is_key(string)).map(|string| string.text)
}

/// Whether a segment of a route stands for any text.
pub fn is_wildcard(segment: &[u8]) -> bool {
    segment.first().is_some_and(|byte| b"{:<*(".contains(byte))
}

/// Returns the name of the package, the variable or the other thing that an item of a set is about.
pub fn set_item_name(item: Node) -> Option<Vec<u8>> {
    let text = item.text();
    let value = text.strip_prefix(b"- ").unwrap_or(text);
    let is_data = item.language().is_data;
    let string = match value {
        // The rows of a parametrized test may begin alike.
        [b'(' | b'[', ..] => return None,
        [b'{', ..] if is_data => return None,
        [b'"' | b'\'', ..] => scan::first_string(value)?,
        _ if is_data => value,
        _ => scan::first_string(value)?,
    };

    let name = scan::without_version(string);
    let name = name.split(|byte| b"[=;".contains(byte)).next().unwrap_or_default().trim_ascii();
    let may_be_package = is_data || name.len() < string.len();
    Some(if may_be_package { scan::normalize_package_name(name) } else { name.to_vec() })
}

/// Returns an entry's text with its attributes, up to its first block or list of members.
fn header_of<'a>(entry: &Entry<'a>) -> &'a [u8] {
    let Some(root) = entry.node else { return b"" };
    let start = if entry.attributes_hash == 0 { entry.core.start } else { entry.leading.start };
    let mut end = entry.core.end.min(start + MAX_HEADER_BYTES);
    root.visit(|node| {
        if node.is_block() || node.scope_kind() == Some(ScopeKind::Type) && node.key().is_none() {
            end = end.min(node.range().start);
        }
        node.range().start < end
    });
    &root.source()[start..end.max(start)]
}

/// A string in the header of an entry.
struct HeaderString<'a> {
    text: &'a [u8],
    /// The function whose arguments the string is among, with its object.
    function: &'a [u8],
    is_first_argument: bool,
    /// The key whose value the string is.
    label: &'a [u8],
}

fn strings_in(header: &[u8]) -> impl Iterator<Item = HeaderString<'_>> {
    scan::string_ranges(header).into_iter().map(move |range| {
        let before = header[..range.start - 1].trim_ascii_end();
        let opening_bracket = memchr::memrchr(b'(', before);
        let before_value = before.strip_suffix(b"=").or(before.strip_suffix(b":"));
        HeaderString {
            text: &header[range],
            function: opening_bracket.map_or(b"", |bracket| path_at_end(&before[..bracket])),
            is_first_argument: before.ends_with(b"("),
            label: before_value.and_then(|text| words(text).last()).unwrap_or_default(),
        }
    })
}

/// Returns the dotted name that a text ends in.
fn path_at_end(text: &[u8]) -> &[u8] {
    let is_in_path = |byte: &&u8| is_word_byte(**byte) || b".:".contains(byte);
    &text[text.len() - text.iter().rev().take_while(is_in_path).count()..]
}

impl HeaderString<'_> {
    fn is_route(&self) -> bool {
        // A method may precede the path, as in `GET /users`.
        let path = self.text.rsplit(|byte| *byte == b' ').next().unwrap_or_default();
        let is_in_route_position =
            self.is_first_argument || matches!(self.label, b"path" | b"value");
        let is_path = path.starts_with(b"/") || path.ends_with(b"/") && !path.contains(&b':');
        is_in_route_position && is_path
    }

    fn is_flag(&self) -> bool {
        let after_dashes = self.text.strip_prefix(b"--").or(self.text.strip_prefix(b"-"));
        let looks_like_flag = after_dashes.is_some_and(|name| {
            name.first().is_some_and(u8::is_ascii_alphabetic) && !name.contains(&b' ')
        });
        looks_like_flag || matches!(self.label, b"short" | b"long")
    }

    /// Whether the string is the name by which a serializer or a framework knows the entry.
    fn is_alias(&self) -> bool {
        let attribute = words(self.function).last().unwrap_or_default();
        let is_name = self.is_first_argument || matches!(self.label, b"name" | b"rename");
        is_name && VOCABULARY.naming_attributes.contains(attribute)
    }
}

/// Returns the routes, flags, aliases and registered names in the strings of a header.
fn named_in_strings(entry: &Entry, node: Node, header: &[u8]) -> Vec<u64> {
    let is_definition = is_function_or_type(node);
    let mut resources = Vec::new();
    for (index, string) in strings_in(header).enumerate() {
        let function: Vec<_> = words(string.function).collect();
        let registers_name = index == 0
            && entry.key.is_none()
            && string.is_first_argument
            && !function.is_empty()
            && header.starts_with(string.function)
            && !calls::only_reads(&function);
        let declares_flag = string.is_flag() && !is_definition && !function.is_empty();
        let is_struct_tag =
            VOCABULARY.naming_attributes.contains(string.label) && header.contains(&b'`');

        if string.is_route() {
            resources.extend(route_resources(&function, string.text));
        } else if declares_flag || string.is_alias() || registers_name {
            resources.push(hash_of((string.function, string.text)));
        } else if is_struct_tag
            && let Some(name) = words(string.text).next()
            && string.text.starts_with(name)
        {
            resources.push(hash_of((string.label, name)));
        }
    }
    resources
}

/// A route is taken for each method that it is registered for, whatever its wildcards are called.
fn route_resources(function: &[&[u8]], route: &[u8]) -> Vec<u64> {
    let segments: Vec<_> = route
        .split(|byte| *byte == b'/')
        .map(|segment| if is_wildcard(segment) { b"*" } else { segment })
        .collect();
    let (name, router) = match function {
        [router @ .., name] => (*name, router),
        [] => (&b""[..], function),
    };

    let for_method = |method: &[u8]| hash_of((router, method.to_ascii_lowercase(), &segments));
    if VOCABULARY.any_method_routes.contains(name) {
        VOCABULARY.route_methods.iter().map(for_method).collect()
    } else {
        vec![for_method(name.strip_suffix(b"Mapping").unwrap_or(name))]
    }
}

/// Returns the names that a definition's members put in the scope around it, and the numbers of its fields.
fn member_names_and_numbers(definition: Node, header: &[u8]) -> Vec<u64> {
    let is_scoped_enum = header.starts_with(b"enum class");
    let mut resources = Vec::new();
    definition.walk(0, |node, &depth| {
        if depth > 0 && !is_scoped_enum && node.is_hoisted() {
            resources.extend(node.key().map(|key| hash_of(("name", key.name))));
        }
        if depth < 2
            && node.is_numbered()
            && let Some((_, value)) = scan::split_assignment(node.text())
        {
            resources.extend(words(value).next().map(|number| hash_of(("number", number))));
        }
        let is_nested_scope = depth > 0 && node.scope_kind().is_some();
        if depth < MAX_MEMBER_DEPTH && !is_nested_scope { Some(depth + 1) } else { None }
    });
    resources
}

/// Returns what a key stands for that another key could also stand for: a tag in another case, a route with other
/// wildcards, or the implementation of a trait.
fn other_spellings_of_key(key: &Key, node: Node, header: &[u8]) -> Vec<u64> {
    let language = node.language();
    let mut resources = Vec::new();
    if node.is_tag() {
        resources.push(hash_of((key.name.to_ascii_lowercase(), &key.signature)));
    } else if language.is_data && key.name.starts_with(b"/") {
        resources.extend(route_resources(&[], &key.name));
    }

    // An attribute may derive what the other side implements by hand.
    let implementation_of = |trait_path: &[u8]| hash_of((&key.name, words(trait_path).last()));
    for opening in &language.set_attributes {
        if let Some(start) = memchr::memmem::find(header, opening.as_bytes()) {
            let derived = scan::split_top_level(&header[start + opening.len()..], b",");
            resources.extend(derived.into_iter().map(implementation_of));
        } else if node.may_be_reopened()
            && !key.signature.ends_with(b"\0")
            && !key.signature.contains(&b'<')
        {
            resources.push(implementation_of(&key.signature));
        }
    }
    resources
}

/// Returns the host's ports in an entry's list of ports, and the value of an entry that is named for a port.
fn ports<'a>(entry: &Entry, node: Node, header: &'a [u8]) -> Vec<&'a [u8]> {
    let mut ports = Vec::new();
    if node.language().is_data && scan::occurs_in(b"ports", header) {
        ports.extend(host_ports(header));
    }

    let is_named_for_port = |name: &[u8]| {
        let last_word = name.rsplit(|byte| b"_-".contains(byte)).next().unwrap_or_default();
        last_word.eq_ignore_ascii_case(b"port") || name.ends_with(b"Port")
    };
    if entry.name().is_some_and(is_named_for_port) {
        ports.extend(words(header).last().filter(|word| word.iter().all(u8::is_ascii_digit)));
    }
    ports
}

/// Returns the host's ports in mappings such as `8081:80`.
fn host_ports(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    // The host's port may be the default of a variable, as in `${PORT:-8081}:80`.
    let mappings = text.split(|byte| !byte.is_ascii_digit() && !b":}".contains(byte));
    let ports = mappings.filter_map(|mapping| mapping.rsplit(|byte| *byte == b':').nth(1));
    ports.map(|port| port.strip_suffix(b"}").unwrap_or(port)).filter(|port| port.len() > 1)
}
