//! Finds what a definition is known by, along the paths that its language's file gives.

use std::borrow::Cow;

use super::Node;

/// What a definition is known by, without white space.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    pub name: Vec<u8>,
    /// The definition's kind and whatever else tells it from others of that name, such as its parameters. A zero
    /// byte separates the parts.
    pub signature: Vec<u8>,
}

impl Key {
    pub fn kind(&self) -> &[u8] {
        self.signature.split(|byte| *byte == 0).next().unwrap_or_default()
    }
}

fn without_whitespace(text: &[u8]) -> impl Iterator<Item = u8> {
    text.iter().copied().filter(|byte| !byte.is_ascii_whitespace())
}

pub(super) fn unquoted(text: &[u8]) -> &[u8] {
    match text {
        [first @ (b'"' | b'\''), inner @ .., last] if first == last => inner,
        _ => text,
    }
}

/// Returns a name without its quotes, in which `\u00e9` is the same as `é`.
fn unescaped(name: &[u8]) -> Cow<'_, [u8]> {
    if name.contains(&b'\\')
        && let Ok(text) = serde_json::from_slice::<String>(name)
    {
        return text.into_bytes().into();
    }
    unquoted(name).into()
}

fn first_word(text: &[u8]) -> &[u8] {
    let mut words = text.split(|byte| !byte.is_ascii_alphanumeric() && *byte != b':');
    words.find(|word| !word.is_empty()).unwrap_or_default()
}

impl Node<'_> {
    /// Whether the node is a call that stands for a definition, as a test with a title does.
    pub fn is_named_call(&self) -> bool {
        self.named_call_key().is_some()
    }

    fn named_call_key(&self) -> Option<Key> {
        let text = self.text();
        let (function, mut arguments) = self.language().named_calls.iter().find_map(|name| {
            let (opening, arguments) = text.strip_prefix(name.as_bytes())?.split_first()?;
            let is_call = b"( `".contains(opening);
            if is_call { Some((name.as_bytes(), arguments.trim_ascii_start())) } else { None }
        })?;
        // In `it.each(rows)("title", …)`, the title is an argument of the outer call.
        if function.ends_with(b".each") {
            let outer = self.select("arguments").or_else(|| self.select("#0.arguments"))?;
            arguments = outer.text().get(1..)?.trim_ascii_start();
        }
        if let Some(symbol) = arguments.strip_prefix(b":") {
            let name =
                symbol.iter().take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'_');
            return Some(Key { name: name.copied().collect(), signature: function.to_vec() });
        }
        let (quote, title) =
            arguments.split_first().filter(|(quote, _)| b"'\"`".contains(quote))?;
        let is_closing_quote =
            |&offset: &usize| title[offset] == *quote && !title[..offset].ends_with(b"\\");
        let end = (0..title.len()).find(is_closing_quote)?;
        Some(Key { name: title[..end].to_vec(), signature: function.to_vec() })
    }

    /// Whether the node's kind is that of a definition. This is much quicker than finding its key.
    pub(super) fn may_define_name(&self) -> bool {
        self.language().definitions.iter().any(|(pattern, _)| self.matches(pattern))
    }

    /// Returns what the node is known by, if it is a definition.
    pub fn key(&self) -> Option<Key> {
        let language = self.language();
        let is_wrapper = self.matches_any(&language.wrappers) && !self.is_group();
        if is_wrapper {
            // A wrapper that holds several definitions is none of them.
            let mut keys = self.children().into_iter().filter_map(|child| child.key());
            if let Some(key) = keys.next() {
                return if keys.next().is_none() { Some(key) } else { None };
            }
        }
        let paths = language
            .definitions
            .iter()
            .find(|(pattern, _)| self.is_named() && self.matches(pattern));
        let Some((name_path, signature_paths)) = paths.and_then(|(_, paths)| paths.split_first())
        else {
            let may_be_named_call = is_wrapper || self.is_call() && language.wrappers.is_empty();
            return if may_be_named_call { self.named_call_key() } else { None };
        };

        let mut signature = Vec::from(self.kind());
        for path in signature_paths {
            signature.push(0);
            match self.select(path.trim_end_matches('?')) {
                Some(part) => part.write_signature(&mut signature),
                None if path.ends_with('?') => {}
                None => return None,
            }
        }
        for prefix in &language.implied_prefixes {
            while let Some(start) = memchr::memmem::find(&signature, prefix.as_bytes()) {
                signature.drain(start..start + prefix.len());
            }
        }
        let name = self.select(name_path)?;
        Some(Key { name: without_whitespace(&unescaped(name.text())).collect(), signature })
    }

    /// Appends the node's text, without the parts that do not tell one overload from another.
    fn write_signature(&self, signature: &mut Vec<u8>) {
        let left_out = &self.language().not_in_signature;
        let mut pending = vec![*self];
        while let Some(node) = pending.pop() {
            if left_out.is_empty() || node.is_atomic() {
                signature.extend(without_whitespace(node.text()));
            } else {
                pending.extend(
                    node.children().into_iter().rev().filter(|child| !child.matches_any(left_out)),
                );
            }
        }
    }

    /// Follows the first of the paths that leads anywhere.
    fn select(&self, paths: &str) -> Option<Self> {
        paths.split('|').find_map(|path| self.follow(path))
    }

    /// Follows a path, whose steps `grammars/README.md` explains.
    fn follow(&self, path: &str) -> Option<Self> {
        let by_kind = |from: &Self, kind: &str| {
            from.children().into_iter().find(|child| child.kind() == kind)
        };
        path.split('.').filter(|step| !step.is_empty()).try_fold(*self, |from, step| {
            if let Some(kind) = step.strip_prefix('@') {
                by_kind(&from, kind)
            } else if let Some(kind) = step.strip_prefix('+') {
                by_kind(&from, kind).map(|_| from)
            } else if let Some(kind) = step.strip_prefix('<') {
                from.previous_sibling().filter(|sibling| sibling.kind() == kind)
            } else if let Some(index) = step.strip_prefix('#') {
                from.named_child(index.parse().ok()?)
            } else if let Some(word) = step.strip_prefix('^') {
                let starts_with_word = |child: &Self| {
                    child.named_child(0).is_some() && first_word(child.text()) == word.as_bytes()
                };
                from.children().into_iter().find(starts_with_word)
            } else if let Some(field) = step.strip_suffix('*') {
                std::iter::successors(from.child(field), |inner| inner.child(field)).last()
            } else {
                from.child(step)
            }
        })
    }
}
