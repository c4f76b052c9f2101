//! Reads text however an editor saved it, and TOML and JSON from that.

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use serde::de::DeserializeOwned;

/// In memory, a value can take a hundred times the room that it takes as text.
const MAX_JSON_VALUES: usize = 200_000;

/// Decodes UTF-8 or UTF-16, with or without a byte order mark, and makes every line end `\n`. Bytes
/// that are not UTF-8 are read as Windows-1252, which covers Latin-1. `None` if it is not text at all.
pub fn text(bytes: &[u8]) -> Option<String> {
    let (encoding, mark_len) = Encoding::for_bom(bytes).unwrap_or_else(|| (guess(bytes), 0));
    let bytes = &bytes[mark_len..];
    let text = if encoding == UTF_8 {
        let legacy = |bytes| WINDOWS_1252.decode_without_bom_handling(bytes).0;
        bytes
            .utf8_chunks()
            .flat_map(|chunk| [chunk.valid().into(), legacy(chunk.invalid())])
            .collect()
    } else {
        encoding.decode_without_bom_handling_and_without_replacement(bytes)?.into_owned()
    };
    (!text.contains('\0')).then(|| text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// UTF-16 shows itself by the zero half of its ASCII characters.
fn guess(bytes: &[u8]) -> &'static Encoding {
    let zeros = |start| bytes.iter().skip(start).step_by(2).filter(|byte| **byte == 0).count();
    match (zeros(0), zeros(1), bytes.len() / 8) {
        (even, odd, enough) if odd > enough && odd > even * 4 => UTF_16LE,
        (even, odd, enough) if even > enough && even > odd * 4 => UTF_16BE,
        _ => UTF_8,
    }
}

/// Git takes such a text for binary.
pub fn is_utf16(bytes: &[u8]) -> bool {
    let start = &bytes[..bytes.len().min(4096)];
    match Encoding::for_bom(start) {
        Some((encoding, _)) => encoding != UTF_8,
        None => guess(start) != UTF_8 && text(start).is_some(),
    }
}

/// JSON from a program that is not trusted. The library refuses what is nested more than 128 deep.
pub fn json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    if bytes.len() > MAX_JSON_VALUES && json_values(bytes).nth(MAX_JSON_VALUES).is_some() {
        return Err(format!("it has more than {MAX_JSON_VALUES} values"));
    }
    serde_json::from_slice(bytes).map_err(|error| error.to_string())
}

/// The signs outside strings that a value follows.
fn json_values(bytes: &[u8]) -> impl Iterator<Item = &u8> {
    let (mut is_in_a_string, mut is_escaped) = (false, false);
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

/// A TOML file. The error names the line.
pub fn toml<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    let text = text(bytes).ok_or("it is not text")?;
    toml::from_str(&text).map_err(|error| {
        let before = &text.as_bytes()[..error.span().map_or(0, |span| span.start)];
        format!("line {}: {}", memchr::memchr_iter(b'\n', before).count() + 1, error.message())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_signs_outside_strings_count_as_values() {
        let list = |item: &str, len| format!("[{}]", vec![item; len].join(","));
        let len = |text: String| json::<Vec<serde_json::Value>>(text.as_bytes()).map(|it| it.len());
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
        let saved: [Vec<u8>; 8] = [
            windows.into(),
            marked.clone().into(),
            utf16(&marked, u16::to_le_bytes),
            utf16(&marked, u16::to_be_bytes),
            utf16(windows, u16::to_le_bytes),
            utf16(windows, u16::to_be_bytes),
            b"caf\xe9\nnext\n".into(),
            "café\rnext\r".into(),
        ];
        for bytes in saved {
            assert_eq!(text(&bytes).as_deref(), Some("café\nnext\n"), "{bytes:?}");
        }
    }

    #[test]
    fn binary_is_not_text() {
        assert_eq!(text(b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0"), None);
        assert_eq!(text(b"\xff\xfea\0b"), None);
    }
}
