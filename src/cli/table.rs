//! Aligned columns.

use anstyle::Style;
use pcc_core::terminal;
use unicode_width::UnicodeWidthStr;

use super::output::{DIM, paint};

const SHORTEST_CUT: usize = 14;

pub type Cell = (Style, String);

pub fn plain(text: impl Into<String>) -> Cell {
    (Style::new(), text.into())
}

pub fn or_dash(text: Option<String>) -> Cell {
    text.map_or((DIM, "-".to_owned()), plain)
}

/// A dash for zero.
pub fn number(count: usize) -> Cell {
    or_dash((count > 0).then(|| count.to_string()))
}

/// On a terminal, long cells are cut, and then the last columns are left out, where they would not fit.
pub fn render<const N: usize>(headings: [&str; N], rows: Vec<[Cell; N]>) -> String {
    render_without(headings, rows, &headings.into_iter().skip(1).rev().collect::<Vec<_>>())
}

/// Nothing at all without rows, since a note then says so.
pub fn unless_empty<const N: usize>(headings: [&str; N], rows: Vec<[Cell; N]>) -> String {
    if rows.is_empty() { String::new() } else { render(headings, rows) }
}

/// As [`render`], leaving columns out in the order of `expendable`.
pub fn render_without<const N: usize>(
    headings: [&str; N],
    rows: Vec<[Cell; N]>,
    expendable: &[&str],
) -> String {
    let clean = |row: [Cell; N]| row.map(|(style, text)| (style, terminal::line(&text)));
    let rows: Vec<_> =
        [headings.map(|text| (DIM, text.to_owned()))].into_iter().chain(rows).map(clean).collect();
    let mut widths: Vec<usize> = (0..N)
        .map(|column| rows.iter().map(|row| row[column].1.width()).max().unwrap_or(0))
        .collect();
    let room = super::screen::columns().unwrap_or(usize::MAX);
    let total = |widths: &[usize], most: usize| {
        widths
            .iter()
            .filter(|width| **width > 0)
            .map(|width| most.min(*width) + 2)
            .sum::<usize>()
            .saturating_sub(2)
    };
    for column in
        expendable.iter().filter_map(|name| headings.iter().position(|heading| heading == name))
    {
        if total(&widths, SHORTEST_CUT) > room {
            widths[column] = 0;
        }
    }
    while total(&widths, usize::MAX) > room {
        widths.iter_mut().max().into_iter().for_each(|widest| *widest -= 1);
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

fn cut(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.to_owned();
    }
    let ends = text.char_indices().map(|(at, _)| at).take_while(|at| text[..*at].width() < width);
    format!("{}…", &text[..ends.last().unwrap_or(0)])
}
