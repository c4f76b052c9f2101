//! Reads text however an editor saved it.

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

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

/// A TOML file. The error names the line.
pub fn toml<T: serde::de::DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    let text = text(bytes).ok_or("it is not text")?;
    toml::from_str(&text).map_err(|error| {
        let before = &text.as_bytes()[..error.span().map_or(0, |span| span.start)];
        format!("line {}: {}", memchr::memchr_iter(b'\n', before).count() + 1, error.message())
    })
}

#[cfg(test)]
mod tests {
    use super::text;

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
