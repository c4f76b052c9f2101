//! Tests input files in the encodings and line ends that people save them in.

mod settings;
mod sources;
mod tasks;

/// Encodes a text in each way that git-pcc would have to guess at. The text must fit Latin-1.
fn unmarked_forms(text: &str) -> Vec<(&'static str, Vec<u8>)> {
    vec![
        ("UTF-16LE without a BOM", text.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("Latin-1", text.chars().map(|letter| u8::try_from(letter).unwrap()).collect()),
    ]
}

fn all_forms(text: &str) -> Vec<(&'static str, Vec<u8>)> {
    [forms(text), unmarked_forms(text)].concat()
}

/// Encodes a text in each way that can be recognised without guessing, each with its name.
fn forms(text: &str) -> Vec<(&'static str, Vec<u8>)> {
    let windows = text.replace('\n', "\r\n");
    let marked = format!("\u{feff}{windows}");
    let utf16 =
        |text: &str, order: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(order).collect();
    vec![
        ("plain", text.into()),
        ("CRLF", windows.into()),
        ("BOM", format!("\u{feff}{text}").into()),
        ("BOM and CRLF", marked.clone().into()),
        ("UTF-16LE", utf16(&marked, u16::to_le_bytes)),
        ("UTF-16BE", utf16(&marked, u16::to_be_bytes)),
        ("no final newline", text.trim_end().into()),
        ("blank lines", format!("\n\n{text}\n \n").into()),
    ]
}
