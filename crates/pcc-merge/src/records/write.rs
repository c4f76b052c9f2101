//! Writes a tree of records as text.

use super::parse::Record;

pub fn to_text(file: &Record) -> Vec<u8> {
    let mut text = Vec::new();
    write_record(file, &mut text);
    text
}

fn write_record(record: &Record, output: &mut Vec<u8>) {
    output.extend(record.gap);
    output.extend(&*record.text);
    if let Some(distance) = record.separator_distance
        && record.has_separator
    {
        output.insert(output.len() - distance.min(record.text.len()), b',');
    }
    for child in &record.children {
        write_record(child, output);
    }
    output.extend(record.ending);
}
