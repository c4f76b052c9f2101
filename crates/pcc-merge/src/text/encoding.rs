//! How a text was saved: as binary data, with a byte order mark, or with CRLF line endings.

pub const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";
/// Git searches this many bytes for a zero byte.
const BINARY_PROBE_BYTES: usize = 8000;

/// Whether git treats a text as binary.
pub fn is_binary(text: &[u8]) -> bool {
    text[..text.len().min(BINARY_PROBE_BYTES)].contains(&0)
}

pub fn without_byte_order_mark(text: &[u8]) -> &[u8] {
    text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text)
}

/// Replaces each CRLF with LF.
pub fn to_lf(text: &[u8]) -> Vec<u8> {
    replace_all(text, b"\r\n", b"\n")
}

/// Replaces each LF with CRLF.
pub fn to_crlf(text: &[u8]) -> Vec<u8> {
    replace_all(text, b"\n", b"\r\n")
}

fn replace_all(text: &[u8], from: &[u8], to: &[u8]) -> Vec<u8> {
    let mut output = Vec::with_capacity(text.len());
    let mut copied = 0;
    for start in memchr::memmem::find_iter(text, from) {
        output.extend_from_slice(&text[copied..start]);
        output.extend_from_slice(to);
        copied = start + from.len();
    }
    output.extend_from_slice(&text[copied..]);
    output
}
