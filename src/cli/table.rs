//! Renders tables with aligned columns that fit the terminal.

use anstyle::Style;
use pcc_core::terminal;
use unicode_width::UnicodeWidthStr;

use super::output::{DIM, paint};

/// Rather than cut cells to fewer columns than this, a table leaves a column out.
const MIN_CUT_WIDTH: usize = 14;

pub type Cell = (Style, String);

pub fn plain(text: impl Into<String>) -> Cell {
    (Style::new(), text.into())
}

pub fn or_dash(text: Option<String>) -> Cell {
    text.map_or((DIM, "-".to_owned()), plain)
}

/// Returns a cell with a number, or with a dash for zero.
pub fn number(count: usize) -> Cell {
    if count > 0 { plain(count.to_string()) } else { or_dash(None) }
}

/// Renders a table. If it would not fit the terminal, long cells are cut, and then the last columns are left out.
pub fn render<const N: usize>(headings: [&str; N], rows: Vec<[Cell; N]>) -> String {
    render_without(headings, rows, &headings.into_iter().skip(1).rev().collect::<Vec<_>>())
}

/// Renders a table, or nothing at all if it has no rows, since a note then says so.
pub fn unless_empty<const N: usize>(headings: [&str; N], rows: Vec<[Cell; N]>) -> String {
    if rows.is_empty() { String::new() } else { render(headings, rows) }
}

/// Renders a table as [`render`] does, but leaves columns out in the order of `expendable`.
pub fn render_without<const N: usize>(
    headings: [&str; N],
    rows: Vec<[Cell; N]>,
    expendable: &[&str],
) -> String {
    let clean = |row: [Cell; N]| row.map(|(style, text)| (style, terminal::escape_line(&text)));
    let rows: Vec<_> =
        [headings.map(|text| (DIM, text.to_owned()))].into_iter().chain(rows).map(clean).collect();
    let mut widths: Vec<usize> = (0..N)
        .map(|column| rows.iter().map(|row| row[column].1.width()).max().unwrap_or(0))
        .collect();

    let room = super::screen::columns().unwrap_or(usize::MAX);
    let total_width = |widths: &[usize], max_column_width: usize| {
        widths
            .iter()
            .filter(|width| **width > 0)
            .map(|width| max_column_width.min(*width) + 2)
            .sum::<usize>()
            .saturating_sub(2)
    };
    for column in
        expendable.iter().filter_map(|name| headings.iter().position(|heading| heading == name))
    {
        if total_width(&widths, MIN_CUT_WIDTH) > room {
            widths[column] = 0;
        }
    }
    while total_width(&widths, usize::MAX) > room {
        if let Some(widest) = widths.iter_mut().max() {
            *widest -= 1;
        }
    }

    let line = |row: &[Cell; N]| {
        let cells = row.iter().zip(&widths).filter(|(_, width)| **width > 0).map(
            |((style, text), width)| {
                let text = cut(text, *width);
                paint(*style, &text) + &" ".repeat(width.saturating_sub(text.width()))
            },
        );
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

/// Shortens text that is wider than `width`, and ends it with an ellipsis.
fn cut(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.to_owned();
    }
    let ends = text.char_indices().map(|(at, _)| at).take_while(|at| text[..*at].width() < width);
    format!("{}…", &text[..ends.last().unwrap_or(0)])
}
