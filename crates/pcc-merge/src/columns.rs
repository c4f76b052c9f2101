//! Sets a merged list of fields in columns again, where both sides had theirs so. It changes only spaces.

use crate::diff::lines;

/// A longer line is data, and no row of a table.
const MAX_LINE_BYTES: usize = 500;

/// `None` unless doing the same to each side's text would leave that as it is.
pub fn realigned(sides: [&[u8]; 2], merged: &[u8]) -> Option<Vec<u8>> {
    sides.iter().all(|side| aligned(side).as_deref() == Some(side)).then(|| aligned(merged))?
}

/// A name or a key with its indentation, what follows it, a tag and a comment, as far as the line has them.
fn cells(line: &str) -> Vec<&str> {
    let code = line.trim();
    let is_a_row = !code.starts_with(['/', '{', '}', ')']) && !code.ends_with(['{', '(']);
    let indent = line.len() - line.trim_start().len();
    let ends_the_name =
        |(at, _): &(usize, &str)| is_outside_strings(&code[..*at]) && !code[..*at].ends_with(',');
    let Some((end, _)) = code.match_indices(' ').find(ends_the_name).filter(|_| is_a_row) else {
        return vec![line];
    };
    let mut cells = vec![&line[..indent + end]];
    let mut rest = line[indent + end..].trim_start_matches(' ');
    for opening in [" `", " //"] {
        let mut places = rest.match_indices(opening).map(|(at, _)| at);
        let is_a_cell = |at: &usize| {
            is_outside_strings(&rest[..*at])
                && !rest.starts_with("//")
                && (opening == " //" || !rest[..*at].contains(['=', '/']))
        };
        if let Some(at) = places.find(is_a_cell) {
            cells.push(rest[..at].trim_end());
            rest = &rest[at + 1..];
        }
    }
    cells.push(rest);
    cells
}

fn is_outside_strings(before: &str) -> bool {
    ['"', '`'].iter().all(|quote| before.matches(*quote).count().is_multiple_of(2))
}

fn aligned(text: &[u8]) -> Option<Vec<u8>> {
    let lines: Vec<&str> =
        lines(text).into_iter().map(|line| str::from_utf8(line).ok()).collect::<Option<_>>()?;
    // Quotes that cannot be paired by counting could hide the inside of a string.
    if lines.iter().any(|line| {
        line.len() > MAX_LINE_BYTES
            || line.contains("\\\"")
            || line.contains("' '")
            || !is_outside_strings(line)
    }) {
        return None;
    }
    let rows: Vec<_> = lines.into_iter().map(cells).collect();
    let mut out = vec![String::new(); rows.len()];
    let indent = |row: &[&str]| row[0].len() - row[0].trim_start().len();
    for column in 0..4 {
        let is_padded = |row: &[&str]| column + 1 < row.len();
        let mut out = out.iter_mut();
        for run in rows
            .chunk_by(|one, next| is_padded(one) && is_padded(next) && indent(one) == indent(next))
        {
            let widest = run
                .iter()
                .filter(|row| is_padded(row))
                .map(|row| row[column].chars().count())
                .max();
            let width = widest.map_or(0, |widest| widest + 1);
            for (row, line) in run.iter().zip(&mut out) {
                *line += &format!("{:width$}", row.get(column).unwrap_or(&""));
            }
        }
    }
    Some(out.concat().into_bytes())
}
