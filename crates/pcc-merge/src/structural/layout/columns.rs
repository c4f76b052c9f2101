//! Sets a merged list of fields in columns again, where both sides had theirs in columns. It changes only spaces.

/// A longer line is data, and no row of a table.
const MAX_LINE_BYTES: usize = 500;
/// A row has at most a name, a type or value, a tag and a comment.
const MAX_COLUMNS: usize = 4;

/// Returns the merged text in columns, unless aligning a side's text in the same way would change that text.
pub fn realign(sides: [&[u8]; 2], merged: &[u8]) -> Option<Vec<u8>> {
    let sides_are_aligned = sides.iter().all(|side| align(side).as_deref() == Some(side));
    if sides_are_aligned { align(merged) } else { None }
}

fn align(text: &[u8]) -> Option<Vec<u8>> {
    let lines: Vec<&str> = str::from_utf8(text).ok()?.split_inclusive('\n').collect();
    // Quotes that cannot be paired by counting could hide the inside of a string.
    let has_unclear_quotes =
        |line: &str| line.contains("\\\"") || line.contains("' '") || !has_paired_quotes(line);
    if lines.iter().any(|line| line.len() > MAX_LINE_BYTES || has_unclear_quotes(line)) {
        return None;
    }

    let rows: Vec<_> = lines.into_iter().map(split_cells).collect();
    let indent = |row: &[&str]| row[0].len() - row[0].trim_start().len();
    let mut aligned_lines = vec![String::new(); rows.len()];
    for column in 0..MAX_COLUMNS {
        let is_padded = |row: &[&str]| column + 1 < row.len();
        let blocks = rows
            .chunk_by(|row, next| is_padded(row) && is_padded(next) && indent(row) == indent(next));
        let mut remaining_lines = aligned_lines.iter_mut();
        for block in blocks {
            let padded_rows = block.iter().filter(|row| is_padded(row));
            let width = padded_rows.map(|row| row[column].chars().count() + 1).max().unwrap_or(0);
            for (row, line) in block.iter().zip(&mut remaining_lines) {
                line.push_str(&format!("{:width$}", row.get(column).unwrap_or(&"")));
            }
        }
    }
    Some(aligned_lines.concat().into_bytes())
}

/// Splits a line into its indented name or key, what follows that, a tag and a comment, as far as it has them.
fn split_cells(line: &str) -> Vec<&str> {
    let code = line.trim();
    if code.starts_with(['/', '{', '}', ')']) || code.ends_with(['{', '(']) {
        return vec![line];
    }
    let mut spaces = code.match_indices(' ').map(|(offset, _)| offset);
    let Some(name_len) =
        spaces.find(|&end| has_paired_quotes(&code[..end]) && !code[..end].ends_with(','))
    else {
        return vec![line];
    };

    let indent = line.len() - line.trim_start().len();
    let (name, rest) = line.split_at(indent + name_len);
    let mut cells = vec![name];
    let mut rest = rest.trim_start_matches(' ');
    for opening in [" `", " //"] {
        let starts_cell = |&offset: &usize| {
            has_paired_quotes(&rest[..offset])
                && !rest.starts_with("//")
                && (opening == " //" || !rest[..offset].contains(['=', '/']))
        };
        if let Some(offset) =
            rest.match_indices(opening).map(|(offset, _)| offset).find(starts_cell)
        {
            cells.push(rest[..offset].trim_end());
            rest = &rest[offset + 1..];
        }
    }
    cells.push(rest);
    cells
}

/// Whether every string in a text is closed, so that the text ends outside all strings.
fn has_paired_quotes(text: &str) -> bool {
    ['"', '`'].iter().all(|quote| text.matches(*quote).count().is_multiple_of(2))
}
