//! Finds secrets in text and blanks them, also in a stream that splits one between two pieces.

use std::collections::BTreeSet;
use std::sync::Arc;

use memchr::memmem;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

const REDACTED: &str = "[redacted]";
/// Anything shorter turns up in ordinary text.
pub const MIN_SECRET: usize = 8;
/// The same, for one line of a secret that has several.
const MIN_LINE: usize = 16;

/// Each secret's name, and a form in which it may appear; the longest first.
#[derive(Clone, Default)]
pub struct Redactor(Arc<Vec<(String, String)>>);

/// No form holds a line end, so text can be cleaned a line at a time.
fn forms(value: &str) -> BTreeSet<String> {
    let value = value.trim();
    let least = if value.contains('\n') { MIN_LINE } else { MIN_SECRET };
    // The first and last lines of a PEM file are the same in every one.
    let lines =
        value.lines().map(str::trim).filter(|it| it.len() >= least && !it.starts_with("-----"));
    let in_json = |line: &str| {
        let quoted = Value::from(line).to_string();
        quoted[1..quoted.len() - 1].to_owned()
    };
    lines.flat_map(|line| [line.to_owned(), in_json(line)]).collect()
}

impl Redactor {
    /// From names and values.
    pub fn new<'a>(secrets: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let named = |(name, value): (&'a str, _)| {
            forms(value).into_iter().map(move |form| (name.to_owned(), form))
        };
        let mut all: Vec<_> = secrets.into_iter().flat_map(named).collect();
        all.sort_by_key(|(_, form)| std::cmp::Reverse(form.len()));
        Self(Arc::new(all))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn text(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, (_, form)| text.replace(form, REDACTED))
    }

    /// With each of its texts cleaned. `None` if it no longer fits its type then.
    pub fn record<T: Serialize + DeserializeOwned>(&self, record: &T) -> Option<T> {
        let mut value = serde_json::to_value(record).ok()?;
        self.clean(&mut value);
        serde_json::from_value(value).ok()
    }

    fn clean(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.text(text),
            Value::Array(items) => items.iter_mut().for_each(|it| self.clean(it)),
            Value::Object(fields) => fields.values_mut().for_each(|it| self.clean(it)),
            _ => {}
        }
    }

    pub fn stream(&self) -> StreamRedactor {
        StreamRedactor { redactor: self.clone(), held: Vec::new(), found: BTreeSet::new() }
    }
}

/// Holds back only what may turn out to be the start of a secret.
pub struct StreamRedactor {
    redactor: Redactor,
    held: Vec<u8>,
    /// The names of the secrets that it has met.
    pub found: BTreeSet<String>,
}

impl StreamRedactor {
    pub fn push(&mut self, piece: &[u8]) -> Vec<u8> {
        let mut bytes = std::mem::take(&mut self.held);
        bytes.extend(piece);
        for (name, form) in self.redactor.0.iter() {
            let places = Vec::from_iter(memmem::find_iter(&bytes, form));
            if !places.is_empty() {
                let starts = [0].into_iter().chain(places.iter().map(|at| at + form.len()));
                let ends = places.iter().copied().chain([bytes.len()]);
                bytes = starts
                    .zip(ends)
                    .map(|(start, end)| &bytes[start..end])
                    .collect::<Vec<_>>()
                    .join(REDACTED.as_bytes());
                self.found.insert(name.clone());
            }
        }
        let begun = |(_, form): &(String, String)| {
            (1..form.len()).rev().find(|len| bytes.ends_with(&form.as_bytes()[..*len]))
        };
        let doubtful = self.redactor.0.iter().filter_map(begun).max().unwrap_or(0);
        self.held = bytes.split_off(bytes.len() - doubtful);
        bytes
    }

    /// What was held back, once the stream has ended.
    pub fn finish(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.held)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_blanked_wherever_the_stream_is_cut() {
        let redactor = Redactor::new([("A", "hunter\"2hunter")]);
        let text = r#"hunt hunter"2hunter "hunter\"2hunter" hunter"#;
        for cut in 0..text.len() {
            let mut sieve = redactor.stream();
            let (first, second) = text.as_bytes().split_at(cut);
            assert_eq!(
                [sieve.push(first), sieve.push(second), sieve.finish()].concat(),
                br#"hunt [redacted] "[redacted]" hunter"#
            );
            assert_eq!(Vec::from_iter(sieve.found), ["A"]);
        }
    }

    #[test]
    fn each_long_line_of_a_key_file_counts_but_not_its_frame() {
        let redactor = Redactor::new([(
            "KEY",
            "-----BEGIN PRIVATE KEY-----\r\nMIIEvQIBADANBgkqhkiG\r\nAQ==\r\n",
        )]);
        assert_eq!(
            redactor.text("-----BEGIN PRIVATE KEY----- MIIEvQIBADANBgkqhkiG AQ=="),
            "-----BEGIN PRIVATE KEY----- [redacted] AQ=="
        );
        assert!(Redactor::new([("PIN", "1234")]).is_empty());
    }
}
