//! Writes a tree of records as text.

use super::parse::Record;

pub fn text_of(file: &Record) -> Vec<u8> {
    let mut text = Vec::new();
    write(file, &mut text);
    text
}

fn write(record: &Record, out: &mut Vec<u8>) {
    out.extend(record.gap);
    out.extend(&*record.text);
    if let Some(distance) = record.separator
        && record.has_its_separator
    {
        out.insert(out.len() - distance.min(record.text.len()), b',');
    }
    for child in &record.children {
        write(child, out);
    }
    out.extend(record.ending);
}
