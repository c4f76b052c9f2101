//! Turns bytes into text, and reads TOML and JSON from that. It never guesses an encoding.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8};
use serde::de::DeserializeOwned;

/// The most values that untrusted JSON may have. In memory, a value can take a hundred times the room that it takes as
/// text.
const MAX_JSON_VALUES: usize = 200_000;

/// The end of the message about a file that [`text`] refuses. The file's name goes before it.
pub const NOT_TEXT: &str = "is not text in UTF-8, or in UTF-16 with a byte order mark";

/// Decodes UTF-8, or UTF-16 with a byte order mark, and makes every line end in `\n`. Returns `None` for anything else.
pub fn text(bytes: &[u8]) -> Option<String> {
    // Despite its name, `UTF_8.decode` obeys any byte order mark and removes it. UTF-8 is only its default.
    let (text, _encoding, is_malformed) = UTF_8.decode(bytes);
    // NUL is valid in UTF-8, but it shows that the file is binary, or is UTF-16 without a mark.
    if is_malformed || text.contains('\0') {
        return None;
    }
    Some(text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// Decodes another program's file, in which git-pcc only looks something up. As in those programs, a malformed byte
/// becomes U+FFFD, and the rest of the file still counts. A byte order mark is obeyed as in [`text`].
pub fn lossy(bytes: &[u8]) -> Cow<'_, str> {
    UTF_8.decode(bytes).0
}

/// Whether the bytes begin with the byte order mark of UTF-16. Git takes such a text for binary.
pub fn is_utf16(bytes: &[u8]) -> bool {
    Encoding::for_bom(bytes).is_some_and(|(encoding, _)| encoding != UTF_8)
}

/// Parses JSON from a program that is not trusted, with a limit on the number of values. The library itself refuses
/// what is nested more than 128 deep.
pub fn json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    // Each value takes at least a byte, so a short text need not be counted.
    let may_have_too_many = bytes.len() > MAX_JSON_VALUES;
    if may_have_too_many && value_separators(bytes).nth(MAX_JSON_VALUES).is_some() {
        return Err(format!("it has more than {MAX_JSON_VALUES} values"));
    }
    serde_json::from_slice(bytes).map_err(|error| error.to_string())
}

/// Yields each `,`, `[` and `{` outside strings. There is about one for each value.
fn value_separators(bytes: &[u8]) -> impl Iterator<Item = &u8> {
    let mut is_in_a_string = false;
    let mut is_escaped = false;
    bytes.iter().filter(move |byte| {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' => is_escaped = true,
            b'"' => is_in_a_string = !is_in_a_string,
            b',' | b'[' | b'{' => return !is_in_a_string,
            _ => {}
        }
        false
    })
}

/// Parses a TOML file. The error names the line.
pub fn toml<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    let text = text(bytes).ok_or_else(|| format!("it {NOT_TEXT}"))?;
    toml::from_str(&text).map_err(|error| {
        let offset = error.span().map_or(0, |span| span.start);
        let line = memchr::memchr_iter(b'\n', &text.as_bytes()[..offset]).count() + 1;
        format!("line {line}: {}", error.message())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_separators_outside_strings_count_as_values() {
        let list = |item: &str, len| format!("[{}]", vec![item; len].join(","));
        let len = |text: String| {
            json::<Vec<serde_json::Value>>(text.as_bytes()).map(|values| values.len())
        };
        assert_eq!(len(list(r#""\",[{\\""#, MAX_JSON_VALUES)), Ok(MAX_JSON_VALUES));
        assert_eq!(
            len(list(r#""\\""#, MAX_JSON_VALUES + 1)).unwrap_err(),
            "it has more than 200000 values"
        );
    }

    #[test]
    fn every_usual_encoding_reads_the_same() {
        let windows = "café\r\nnext\r\n";
        let utf16 =
            |text: &str, order: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(order).collect();
        let marked = format!("\u{feff}{windows}");
        let saved: [Vec<u8>; 5] = [
            windows.into(),
            marked.clone().into(),
            utf16(&marked, u16::to_le_bytes),
            utf16(&marked, u16::to_be_bytes),
            "café\rnext\r".into(),
        ];
        for bytes in saved {
            assert_eq!(text(&bytes).as_deref(), Some("café\nnext\n"), "{bytes:?}");
        }
    }

    #[test]
    fn no_encoding_is_guessed() {
        assert_eq!(text(b"caf\xe9"), None);
        assert_eq!(text(b"a\0b\0"), None);
        assert_eq!(text(b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0"), None);
        assert_eq!(text(b"\xff\xfea\0b"), None);
    }
}
