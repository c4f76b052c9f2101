//! Reads a text into a tree of records, in which a heading or a block holds those below it.

use std::borrow::Cow;

use crate::diff::hash_of;
use crate::syntax::LineFormat;
use crate::syntax::line_format::Role;
use crate::{Limit, MAX_DEPTH, Rules, items};

#[derive(Clone)]
pub struct Record<'a> {
    pub role: Role,
    /// The blank lines before it.
    pub gap: &'a [u8],
    /// Its own lines, without its separator.
    pub text: Cow<'a, [u8]>,
    /// Its name, or its first line if it has none.
    pub key: Vec<u8>,
    pub has_a_name: bool,
    /// A version or a port, which no other record may have.
    pub number: Option<&'a [u8]>,
    /// Whether it is only a name and a set of words.
    pub is_a_set: bool,
    /// How far before the end of its text the separator goes that it has unless it is the last of its list.
    pub separator: Option<usize>,
    pub has_its_separator: bool,
    pub goes_first: bool,
    pub goes_last: bool,
    pub first_is_special: bool,
    /// The sign that tells a heading from those of other levels.
    pub level: &'a [u8],
    pub children: Vec<Record<'a>>,
    /// The line that closes a block, or the blank lines at the end of a file.
    pub ending: &'a [u8],
}

impl<'a> Record<'a> {
    fn new(role: Role, text: &'a [u8]) -> Self {
        Self {
            role,
            gap: b"",
            text: text.into(),
            key: text[..line_end(text, 0)].trim_ascii().to_vec(),
            has_a_name: false,
            number: None,
            is_a_set: false,
            separator: None,
            has_its_separator: false,
            goes_first: false,
            goes_last: false,
            first_is_special: false,
            level: b"",
            children: Vec::new(),
            ending: b"",
        }
    }

    /// Whether it says the same as another, but for blank lines.
    pub fn is_like(&self, other: &Self) -> bool {
        self.text == other.text
            && self.ending.trim_ascii() == other.ending.trim_ascii()
            && self.children.len() == other.children.len()
            && self.children.iter().zip(&other.children).all(|(one, other)| one.is_like(other))
    }

    /// Equal for records that are alike.
    pub fn content_hash(&self) -> u64 {
        hash_of((&self.text, self.children.iter().map(Self::content_hash).collect::<Vec<_>>()))
    }

    /// Equal for two additions that are versions of one record. A set may be added to in several places.
    pub fn mark(&self) -> &[u8] {
        if self.is_a_set || self.role == Role::Comment { self.text.trim_ascii() } else { &self.key }
    }

    pub fn holds_others(&self) -> bool {
        matches!(self.role, Role::Heading | Role::Block)
    }
}

/// A text whose last line has its end.
pub fn ended(text: &[u8]) -> Cow<'_, [u8]> {
    if text.is_empty() || text.ends_with(b"\n") {
        text.into()
    } else {
        [text, b"\n"].concat().into()
    }
}

fn line_end(text: &[u8], from: usize) -> usize {
    memchr::memchr(b'\n', &text[from..]).map_or(text.len(), |at| from + at + 1)
}

/// The record that a text begins with, and its length.
fn first_record<'a>(format: &LineFormat, text: &'a [u8]) -> (Record<'a>, usize) {
    let found = format.records.iter().find_map(|rule| Some((rule, rule.pattern.captures(text)?)));
    let Some((rule, found)) = found else {
        let len = line_end(text, 0);
        let role = if format.is_prose { Role::Item } else { Role::Step };
        return (Record::new(role, &text[..len]), len);
    };
    let len = line_end(text, found.get_match().end().saturating_sub(1));
    let mut record = Record::new(rule.role, &text[..len]);
    let part = |name: &str| found.name(name).map(|it| it.as_bytes());
    if let Some(separator) = found.name("separator") {
        record.text = [&text[..separator.start()], &text[separator.end()..len]].concat().into();
        record.key = record.text.trim_ascii().to_vec();
        record.separator = Some(len - separator.end());
        record.has_its_separator = !separator.is_empty();
    }
    if let Some(name) = part("name").map(<[u8]>::trim_ascii) {
        record.key = if format.folds_names { items::folded(name) } else { name.to_vec() };
        record.has_a_name = true;
        // A changelog's heading may be a link, and so have brackets.
        if format.is_prose && rule.role == Role::Heading {
            record.key.retain(|byte| !b"[]".contains(byte));
            record.key.make_ascii_lowercase();
        }
    }
    record.number = part("number");
    record.level = part("level").unwrap_or_default();
    record.is_a_set = part("words").is_some();
    record.goes_first = rule.goes_first;
    record.goes_last = rule.goes_last;
    record.first_is_special = rule.first_is_special;
    (record, len)
}

/// The whole file is a block with no text of its own. Every line must have its end.
pub fn parse<'a>(format: &LineFormat, text: &'a [u8], rules: &Rules) -> Result<Record<'a>, Limit> {
    let mut open = vec![Record::new(Role::Block, b"")];
    let close = |open: &mut Vec<Record<'a>>, depth: usize| {
        while open.len() > depth
            && let Some(last) = open.pop()
            && let Some(parent) = open.last_mut()
        {
            parent.children.push(last);
        }
    };
    let mut gap_start = 0;
    let mut at = 0;
    while at < text.len() {
        let end = line_end(text, at);
        if text[at..end].trim_ascii().is_empty() {
            at = end;
            continue;
        }
        rules.check_time()?;
        let (mut record, len) = first_record(format, &text[at..]);
        record.gap = &text[gap_start..at];
        let depth = open.len();
        match record.role {
            Role::End if depth > 1 => {
                open[depth - 1].ending = &text[gap_start..at + len];
                close(&mut open, depth - 1);
            }
            Role::Heading | Role::Block => {
                let is_its_like =
                    |it: &Record| it.role == Role::Heading && it.level == record.level;
                if record.role == Role::Heading
                    && let Some(sibling) = open.iter().position(is_its_like)
                {
                    close(&mut open, sibling);
                }
                open.push(record);
            }
            Role::End => open[0].children.push(Record { role: Role::Step, ..record }),
            _ => open[depth - 1].children.push(record),
        }
        if open.len() > MAX_DEPTH {
            return Err(Limit::Depth);
        }
        at += len;
        gap_start = at;
    }
    close(&mut open, 1);
    Ok(Record { ending: &text[gap_start..], ..open.swap_remove(0) })
}
