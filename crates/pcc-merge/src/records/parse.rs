//! Reads a text into a tree of records, in which a heading or a block holds the records below it.

use std::borrow::Cow;

use crate::model::{Limit, MAX_DEPTH, Rules};
use crate::syntax::{LineFormat, Role};
use crate::text::{first_line, hash_of, is_blank};

#[derive(Clone)]
pub struct Record<'a> {
    pub role: Role,
    /// The blank lines before the record.
    pub gap: &'a [u8],
    /// The record's own lines, without its separator.
    pub text: Cow<'a, [u8]>,
    /// The record's name, or its first line if it has none.
    pub key: Vec<u8>,
    pub has_name: bool,
    /// A version or a port, which no other record may have.
    pub number: Option<&'a [u8]>,
    /// Whether the record is only a name and a set of words.
    pub is_word_set: bool,
    /// In a list with separators, how far before the end of the text the separator goes.
    pub separator_distance: Option<usize>,
    /// Whether the record has its separator, which the last of a list does not.
    pub has_separator: bool,
    /// These three come from the rule that matched the record, which explains them.
    pub goes_first: bool,
    pub goes_last: bool,
    pub first_is_special: bool,
    /// The text that tells a heading from those of other levels.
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
            key: first_line(text).trim_ascii().to_vec(),
            has_name: false,
            number: None,
            is_word_set: false,
            separator_distance: None,
            has_separator: false,
            goes_first: false,
            goes_last: false,
            first_is_special: false,
            level: b"",
            children: Vec::new(),
            ending: b"",
        }
    }

    /// Whether two records say the same, but for blank lines.
    pub fn has_same_content(&self, other: &Self) -> bool {
        self.text == other.text
            && self.ending.trim_ascii() == other.ending.trim_ascii()
            && self.children.len() == other.children.len()
            && self
                .children
                .iter()
                .zip(&other.children)
                .all(|(one, other)| one.has_same_content(other))
    }

    /// Returns a hash that is equal for records with the same content.
    pub fn content_hash(&self) -> u64 {
        hash_of((&self.text, self.children.iter().map(Self::content_hash).collect::<Vec<_>>()))
    }

    /// Returns what is equal for two additions that are versions of one record. A set of words may be added to in
    /// several places, so it is known by its whole text, as a comment is.
    pub fn identity(&self) -> &[u8] {
        if self.is_word_set || self.role == Role::Comment {
            self.text.trim_ascii()
        } else {
            &self.key
        }
    }

    pub fn is_container(&self) -> bool {
        matches!(self.role, Role::Heading | Role::Block)
    }

    /// Whether the record's number has a dot, as that of a release does.
    pub fn has_dotted_number(&self) -> bool {
        self.number.is_some_and(|number| number.contains(&b'.'))
    }
}

/// Parses a text whose lines all have a line ending. The whole file is a block with no text of its own.
pub fn parse<'a>(format: &LineFormat, text: &'a [u8], rules: &Rules) -> Result<Record<'a>, Limit> {
    let mut open = vec![Record::new(Role::Block, b"")];
    let mut gap_start = 0;
    let mut start = 0;
    while start < text.len() {
        let line_end = end_of_line(text, start);
        if is_blank(&text[start..line_end]) {
            start = line_end;
            continue;
        }
        rules.check_time()?;

        let (mut record, len) = first_record(format, &text[start..]);
        record.gap = &text[gap_start..start];
        let innermost = open.len() - 1;
        match record.role {
            Role::End if innermost > 0 => {
                open[innermost].ending = &text[gap_start..start + len];
                close_from(&mut open, innermost);
            }
            Role::End => open[0].children.push(Record { role: Role::Step, ..record }),
            Role::Heading => {
                let is_sibling =
                    |other: &Record| other.role == Role::Heading && other.level == record.level;
                if let Some(sibling) = open.iter().position(is_sibling) {
                    close_from(&mut open, sibling);
                }
                open.push(record);
            }
            Role::Block => open.push(record),
            _ => open[innermost].children.push(record),
        }
        if open.len() > MAX_DEPTH {
            return Err(Limit::Depth);
        }
        start += len;
        gap_start = start;
    }
    close_from(&mut open, 1);
    Ok(Record { ending: &text[gap_start..], ..open.swap_remove(0) })
}

/// Closes the open container at a depth and those inside it, which makes each a child of the one around it.
fn close_from(open: &mut Vec<Record>, depth: usize) {
    while open.len() > depth
        && let Some(innermost) = open.pop()
        && let Some(parent) = open.last_mut()
    {
        parent.children.push(innermost);
    }
}

/// Returns the offset after the line ending of the line that holds an offset.
fn end_of_line(text: &[u8], offset: usize) -> usize {
    memchr::memchr(b'\n', &text[offset..]).map_or(text.len(), |newline| offset + newline + 1)
}

/// Returns the record that a text begins with, and its length.
fn first_record<'a>(format: &LineFormat, text: &'a [u8]) -> (Record<'a>, usize) {
    let matched = format.records.iter().find_map(|rule| Some((rule, rule.pattern.find(text)?)));
    let Some((rule, found)) = matched else {
        let len = end_of_line(text, 0);
        let role = if format.is_prose { Role::Item } else { Role::Step };
        return (Record::new(role, &text[..len]), len);
    };

    let len = end_of_line(text, found.end().saturating_sub(1));
    // Finding the groups takes far longer than finding the match, and the commonest records have none.
    let captures = if rule.pattern.captures_len() > 1 { rule.pattern.captures(text) } else { None };
    let named = |name: &str| captures.as_ref()?.name(name);
    let group = |name: &str| named(name).map(|group| group.as_bytes());
    let mut record = Record {
        number: group("number"),
        level: group("level").unwrap_or_default(),
        is_word_set: group("words").is_some(),
        goes_first: rule.goes_first,
        goes_last: rule.goes_last,
        first_is_special: rule.first_is_special,
        ..Record::new(rule.role, &text[..len])
    };
    if let Some(separator) = named("separator") {
        record.text = [&text[..separator.start()], &text[separator.end()..len]].concat().into();
        record.key = record.text.trim_ascii().to_vec();
        record.separator_distance = Some(len - separator.end());
        record.has_separator = !separator.is_empty();
    }
    if let Some(name) = group("name") {
        record.key = format.normalize_name(name.trim_ascii());
        record.has_name = true;
        // A changelog's heading may be a link, and so have brackets.
        if format.is_prose && rule.role == Role::Heading {
            record.key.retain(|byte| !b"[]".contains(byte));
            record.key.make_ascii_lowercase();
        }
    }
    (record, len)
}
