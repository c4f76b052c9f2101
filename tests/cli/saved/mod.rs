//! Files as people save them.

mod settings;
mod sources;
mod tasks;

/// A text in each way of saving it, with that way's name. It must fit Latin-1.
fn forms(text: &str) -> Vec<(&'static str, Vec<u8>)> {
    let windows = text.replace('\n', "\r\n");
    let marked = format!("\u{feff}{windows}");
    let utf16 =
        |text: &str, order: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(order).collect();
    vec![
        ("plain", text.into()),
        ("CRLF", windows.clone().into()),
        ("BOM", format!("\u{feff}{text}").into()),
        ("BOM and CRLF", marked.clone().into()),
        ("UTF-16LE", utf16(&marked, u16::to_le_bytes)),
        ("UTF-16BE", utf16(&marked, u16::to_be_bytes)),
        ("UTF-16LE without a BOM", utf16(&windows, u16::to_le_bytes)),
        ("Latin-1", text.chars().map(|letter| u8::try_from(letter).unwrap()).collect()),
        ("no final newline", text.trim_end().into()),
        ("blank lines", format!("\n\n{text}\n \n").into()),
    ]
}
