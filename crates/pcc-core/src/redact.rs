//! Finds secrets in text and replaces them with `[redacted]`, also in a stream that splits a secret between two chunks.

use std::collections::BTreeSet;
use std::sync::Arc;

use memchr::memmem;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

const REDACTED: &str = "[redacted]";
/// The length of the shortest secret that is redacted. Anything shorter turns up in ordinary text.
pub const MIN_SECRET_BYTES: usize = 8;
/// The length of the shortest line that is redacted, in a secret that has several lines.
const MIN_LINE_BYTES: usize = 16;

/// One form in which a secret may appear in text.
struct Pattern {
    secret_name: String,
    text: String,
}

/// Redacts a fixed set of secrets. It is cheap to clone.
#[derive(Clone, Default)]
pub struct Redactor {
    /// The longest pattern is first, so that one which contains another is redacted whole.
    patterns: Arc<Vec<Pattern>>,
}

/// Returns the forms in which a secret may appear: each of its lines, as it is and as JSON escapes it. No form holds a
/// line end, so text can be redacted a line at a time.
fn forms_of(secret: &str) -> BTreeSet<String> {
    let secret = secret.trim();
    let min_bytes = if secret.contains('\n') { MIN_LINE_BYTES } else { MIN_SECRET_BYTES };

    let mut forms = BTreeSet::new();
    for line in secret.lines().map(str::trim) {
        // The first and last lines of a PEM file are the same in every one.
        if line.len() < min_bytes || line.starts_with("-----") {
            continue;
        }
        let quoted = Value::from(line).to_string();
        forms.insert(quoted[1..quoted.len() - 1].to_owned());
        forms.insert(line.to_owned());
    }
    forms
}

impl Redactor {
    /// Creates a redactor from the name and the value of each secret.
    pub fn new<'a>(secrets: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let mut patterns = Vec::new();
        for (name, value) in secrets {
            for text in forms_of(value) {
                patterns.push(Pattern { secret_name: name.to_owned(), text });
            }
        }
        patterns.sort_by_key(|pattern| std::cmp::Reverse(pattern.text.len()));
        Self { patterns: Arc::new(patterns) }
    }

    pub fn is_empty(&self) -> bool {
        self.patterns.is_empty()
    }

    pub fn redact(&self, text: &str) -> String {
        let mut redacted = text.to_owned();
        for pattern in self.patterns.iter() {
            redacted = redacted.replace(&pattern.text, REDACTED);
        }
        redacted
    }

    /// Returns a copy of a record with every string in it redacted, or `None` if that no longer fits the record's type.
    pub fn redact_record<T: Serialize + DeserializeOwned>(&self, record: &T) -> Option<T> {
        let mut value = serde_json::to_value(record).ok()?;
        self.redact_json(&mut value);
        serde_json::from_value(value).ok()
    }

    fn redact_json(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.redact(text),
            Value::Array(items) => {
                for item in items {
                    self.redact_json(item);
                }
            }
            Value::Object(fields) => {
                for field in fields.values_mut() {
                    self.redact_json(field);
                }
            }
            _ => {}
        }
    }

    /// Starts redacting one stream.
    pub fn stream(&self) -> StreamRedactor {
        StreamRedactor { redactor: self.clone(), held: Vec::new(), found: BTreeSet::new() }
    }
}

/// Replaces each occurrence of `secret`, or returns `None` if there is none.
fn redact_bytes(bytes: &[u8], secret: &str) -> Option<Vec<u8>> {
    let mut redacted = Vec::new();
    let mut copied_up_to = 0;
    for start in memmem::find_iter(bytes, secret) {
        redacted.extend(&bytes[copied_up_to..start]);
        redacted.extend(REDACTED.as_bytes());
        copied_up_to = start + secret.len();
    }
    if copied_up_to == 0 {
        return None;
    }
    redacted.extend(&bytes[copied_up_to..]);
    Some(redacted)
}

/// Redacts a stream that arrives in chunks. It holds back only what may turn out to be the start of a secret.
pub struct StreamRedactor {
    redactor: Redactor,
    held: Vec<u8>,
    /// The names of the secrets that have been redacted so far.
    pub found: BTreeSet<String>,
}

impl StreamRedactor {
    /// Takes the next chunk, and returns the bytes that are now safe to pass on.
    pub fn push(&mut self, chunk: &[u8]) -> Vec<u8> {
        let mut bytes = std::mem::take(&mut self.held);
        bytes.extend(chunk);
        for pattern in self.redactor.patterns.iter() {
            if let Some(redacted) = redact_bytes(&bytes, &pattern.text) {
                bytes = redacted;
                self.found.insert(pattern.secret_name.clone());
            }
        }

        let partial_match_len = |pattern: &Pattern| {
            let secret = pattern.text.as_bytes();
            (1..secret.len()).rev().find(|len| bytes.ends_with(&secret[..*len]))
        };
        let held_len =
            self.redactor.patterns.iter().filter_map(partial_match_len).max().unwrap_or(0);
        self.held = bytes.split_off(bytes.len() - held_len);
        bytes
    }

    /// Returns what was held back, once the stream has ended.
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
            let mut stream = redactor.stream();
            let (first, second) = text.as_bytes().split_at(cut);
            assert_eq!(
                [stream.push(first), stream.push(second), stream.finish()].concat(),
                br#"hunt [redacted] "[redacted]" hunter"#
            );
            assert_eq!(stream.found, BTreeSet::from(["A".to_owned()]));
        }
    }

    #[test]
    fn each_long_line_of_a_key_file_counts_but_not_its_frame() {
        let redactor = Redactor::new([(
            "KEY",
            "-----BEGIN PRIVATE KEY-----\r\nMIIEvQIBADANBgkqhkiG\r\nAQ==\r\n",
        )]);
        assert_eq!(
            redactor.redact("-----BEGIN PRIVATE KEY----- MIIEvQIBADANBgkqhkiG AQ=="),
            "-----BEGIN PRIVATE KEY----- [redacted] AQ=="
        );
        assert!(Redactor::new([("PIN", "1234")]).is_empty());
    }
}
