//! Aligned columns.

use anstyle::Style;
use unicode_width::UnicodeWidthStr;

use super::output::{DIM, paint, width};
use crate::model::terminal;

pub type Cell = (Style, String);

pub fn plain(text: impl Into<String>) -> Cell {
    (Style::new(), text.into())
}

/// On a terminal, the last columns are left out where they would not fit.
pub fn render<const N: usize>(headings: [&str; N], rows: Vec<[Cell; N]>) -> String {
    let clean = |row: [Cell; N]| row.map(|(style, text)| (style, terminal::line(&text)));
    let rows: Vec<_> =
        [headings.map(|text| (DIM, text.to_owned()))].into_iter().chain(rows).map(clean).collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].1.width()).max().unwrap_or(0)
    });
    let room = width(std::io::stdout()).unwrap_or(usize::MAX);
    let fits =
        |count: &usize| widths[..*count].iter().map(|width| width + 2).sum::<usize>() - 2 <= room;
    let shown = (1..=N).rfind(fits).unwrap_or(1);
    let line = |row: &[Cell; N]| {
        let cells =
            row.iter().zip(widths).take(shown).map(|((style, text), width)| {
                paint(*style, text) + &" ".repeat(width - text.width())
            });
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}
